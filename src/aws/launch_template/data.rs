//! A version's contents, to and from EC2's form.

use std::collections::BTreeSet;

use aws_sdk_ec2::types::builders::RequestLaunchTemplateDataBuilder;
use aws_sdk_ec2::types::{self, RequestLaunchTemplateData, ResourceType, ResponseLaunchTemplateData};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kcluster_core::instance_options::InstanceOptions;
use kcluster_core::render::launch_template::{Efa, LaunchTemplate};
use kcluster_core::render::node::Disk;
use kcluster_core::render::user_data;

use crate::aws::ec2_tags;

pub fn request(contents: &LaunchTemplate) -> RequestLaunchTemplateData {
    let switch = |on: bool| if on { "enabled" } else { "disabled" };
    let metadata = types::LaunchTemplateInstanceMetadataOptionsRequest::builder()
        .http_endpoint("enabled".into())
        .http_tokens("required".into())
        .http_put_response_hop_limit(contents.options.metadata_hop_limit)
        .http_protocol_ipv6(switch(contents.metadata_over_ipv6).into())
        // An account can turn this on by default, and EC2 then refuses tag keys with a slash.
        .instance_metadata_tags("disabled".into());
    // EC2 refuses tags for a kind of object that the launch does not make.
    let new_interface = contents.interface.is_none().then_some(ResourceType::NetworkInterface);
    // EKS tries a launch before its Auto Scaling group has the provider's tags, and an account may demand those.
    let instance = contents.is_managed.then_some(ResourceType::Instance);
    let tagged = [ResourceType::Volume].into_iter().chain(new_interface).chain(instance).map(|kind| {
        types::LaunchTemplateTagSpecificationRequest::builder()
            .resource_type(kind)
            .set_tags(ec2_tags::list(&contents.tags))
            .build()
    });
    let profile =
        types::LaunchTemplateIamInstanceProfileSpecificationRequest::builder().name(&contents.instance_profile);
    let instance_type =
        contents.instance_type.as_deref().filter(|_| !contents.is_managed || contents.capacity_block.is_some());
    let monitoring = types::LaunchTemplatesMonitoringRequest::builder().enabled(true);
    let data = with_capacity(RequestLaunchTemplateData::builder(), contents)
        .image_id(&*contents.image)
        .set_instance_type(instance_type.map(Into::into))
        .user_data(BASE64_STANDARD.encode(contents.user_data_bytes()))
        .set_key_name(contents.ssh_key.as_ref().map(ToString::to_string))
        .set_iam_instance_profile((!contents.is_managed).then(|| profile.build()))
        .set_monitoring(contents.options.detailed_monitoring.then(|| monitoring.build()))
        .metadata_options(metadata.build())
        .set_block_device_mappings(Some(contents.disks.iter().map(mapping).collect()))
        .set_tag_specifications(Some(tagged.collect()));
    let interface = types::LaunchTemplateInstanceNetworkInterfaceSpecificationRequest::builder().device_index(0);
    if let Some(id) = &contents.interface {
        return data.network_interfaces(interface.network_interface_id(id).build()).build();
    }
    // EC2 takes security groups either for the instance or on an interface, never both.
    let own_group = contents.efa.as_ref().map(|efa| efa.security_group.clone());
    let groups = Some(contents.security_groups.iter().map(ToString::to_string).chain(own_group).collect::<Vec<_>>());
    if contents.public_ip.is_none() && contents.efa.is_none() && !contents.ipv6_address {
        return data.set_security_group_ids(groups).build();
    }
    let interface = interface.delete_on_termination(true).set_groups(groups);
    let mut first = interface.clone();
    if contents.ipv6_address {
        first = first.ipv6_address_count(1).primary_ipv6(true);
    }
    let Some(efa) = &contents.efa else {
        return data.network_interfaces(first.set_associate_public_ip_address(contents.public_ip).build()).build();
    };
    // The first card needs an interface even if it takes no adapter.
    let cards: BTreeSet<i32> = efa.cards.keys().copied().chain([0]).collect();
    let on_card = |card: &i32| {
        let kind = efa.cards.get(card).map(|kind| (*kind).to_owned());
        let adapter = if *card == 0 { first.clone() } else { interface.clone() };
        let adapter = adapter.set_interface_type(kind).network_card_index(*card).device_index(1.min(*card));
        // EC2 refuses the setting, even as false, beside a second interface.
        adapter.set_associate_public_ip_address(contents.public_ip.filter(|_| cards.len() == 1)).build()
    };
    data.set_network_interfaces(Some(cards.iter().map(on_card).collect())).build()
}

fn with_capacity(
    data: RequestLaunchTemplateDataBuilder,
    contents: &LaunchTemplate,
) -> RequestLaunchTemplateDataBuilder {
    let placement = contents
        .placement_group
        .as_ref()
        .map(|name| types::LaunchTemplatePlacementRequest::builder().group_name(&**name).build());
    let in_market = contents.capacity_block.as_deref().or(contents.capacity_blocks.as_deref());
    let reserved = in_market.or(contents.reservation.as_deref()).map(|name| {
        let target = types::CapacityReservationTarget::builder();
        let target = match name.starts_with("arn:") {
            true => target.capacity_reservation_resource_group_arn(name),
            false => target.capacity_reservation_id(name),
        };
        // Or a launch that a resource group has no room for would be on demand.
        let only = (name.starts_with("arn:") && in_market.is_none())
            .then_some(types::CapacityReservationPreference::CapacityReservationsOnly);
        types::LaunchTemplateCapacityReservationSpecificationRequest::builder()
            .set_capacity_reservation_preference(only)
            .capacity_reservation_target(target.build())
            .build()
    });
    let market = match contents.is_interruptible {
        true => types::MarketType::InterruptibleCapacityReservation,
        false => types::MarketType::CapacityBlock,
    };
    let market = types::LaunchTemplateInstanceMarketOptionsRequest::builder().market_type(market);
    data.set_placement(placement)
        .set_capacity_reservation_specification(reserved)
        .set_instance_market_options(in_market.map(|_| market.build()))
}

fn mapping(disk: &Disk) -> types::LaunchTemplateBlockDeviceMappingRequest {
    let volume = types::LaunchTemplateEbsBlockDeviceRequest::builder()
        .volume_size(disk.size)
        .volume_type(disk.kind.as_str().into())
        .set_iops(disk.iops)
        .set_throughput(disk.throughput)
        .set_kms_key_id(disk.kms_key.clone())
        .set_snapshot_id(disk.snapshot.clone())
        .encrypted(true)
        .delete_on_termination(true);
    types::LaunchTemplateBlockDeviceMappingRequest::builder().device_name(&disk.device).ebs(volume.build()).build()
}

pub fn user_data(data: &ResponseLaunchTemplateData) -> Option<String> {
    user_data::unpacked(&BASE64_STANDARD.decode(data.user_data()?).ok()?)
}

/// As far as settings show in it. An adapter's cards and security group are not told apart.
pub fn read(data: &ResponseLaunchTemplateData) -> Option<LaunchTemplate> {
    let interfaces = data.network_interfaces();
    let groups = data.security_group_ids().iter().chain(interfaces.iter().flat_map(|interface| interface.groups()));
    let has_efa =
        interfaces.iter().any(|interface| interface.interface_type().is_some_and(|kind| kind.starts_with("efa")));
    let block = data.capacity_reservation_specification().and_then(|wish| wish.capacity_reservation_target());
    let market = data.instance_market_options().and_then(|options| options.market_type());
    let disk = |mapping: &types::LaunchTemplateBlockDeviceMapping| {
        let volume = mapping.ebs()?;
        Some(Disk {
            device: mapping.device_name.clone()?,
            size: volume.volume_size?,
            kind: volume.volume_type()?.as_str().parse().ok()?,
            iops: volume.iops,
            throughput: volume.throughput,
            kms_key: volume.kms_key_id.clone(),
            snapshot: volume.snapshot_id.clone(),
        })
    };
    let mut disks: Vec<Disk> = data.block_device_mappings().iter().filter_map(disk).collect();
    let profile = data.iam_instance_profile().and_then(|profile| profile.name.clone());
    disks.sort_by(|a, b| a.device.cmp(&b.device));
    Some(LaunchTemplate {
        image: data.image_id()?.parse().ok()?,
        instance_type: data.instance_type().and_then(|name| name.as_str().parse().ok()),
        user_data: user_data(data)?,
        efa: has_efa.then(Efa::default),
        placement_group: data.placement().and_then(|placement| placement.group_name()?.parse().ok()),
        capacity_block: block
            .filter(|_| market.is_some())
            .and_then(|target| target.capacity_reservation_id()?.parse().ok()),
        capacity_blocks: block
            .filter(|_| market.is_some())
            .and_then(|target| target.capacity_reservation_resource_group_arn.clone()),
        reservation: block.filter(|_| market.is_none()).and_then(|target| {
            target.capacity_reservation_id.clone().or(target.capacity_reservation_resource_group_arn.clone())
        }),
        is_managed: profile.is_none(),
        options: InstanceOptions {
            detailed_monitoring: data.monitoring().is_some_and(|monitoring| monitoring.enabled == Some(true)),
            metadata_hop_limit: data.metadata_options()?.http_put_response_hop_limit?,
        },
        is_interruptible: market == Some(&types::MarketType::InterruptibleCapacityReservation),
        instance_profile: profile.unwrap_or_default(),
        security_groups: groups.filter_map(|id| id.parse().ok()).collect(),
        public_ip: interfaces.iter().find_map(|interface| interface.associate_public_ip_address),
        disks,
        tags: ec2_tags::read(data.tag_specifications().first()?.tags()),
        ..LaunchTemplate::default()
    })
}
