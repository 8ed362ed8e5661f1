//! Karpenter's EC2NodeClass. Every field that the API server would default is written out.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value, json};

use super::node::{self, Disk};
use super::{efa, names, placement_group, reserved_memory, role, without_empty};
use crate::instance_options::InstanceOptions;
use crate::spec::hardware::Equipment;
use crate::spec::ids::SubnetId;
use crate::spec::image::{Image, Os};
use crate::spec::kubelet::Kubelet;
use crate::spec::node::NodeSpec;
use crate::spec::pool::PoolSpec;
use crate::spec::tags::{Selector, Tags};
use crate::translate::merge;

/// The fields that the provider decides, even when it leaves them out.
pub const MANAGED_FIELDS: [&str; 14] = [
    "/spec/instanceStorePolicy",
    "/spec/capacityReservationSelectorTerms",
    "/spec/amiFamily",
    "/spec/amiSelectorTerms",
    "/spec/subnetSelectorTerms",
    "/spec/securityGroupSelectorTerms",
    "/spec/role",
    "/spec/instanceProfile",
    "/spec/associatePublicIPAddress",
    "/spec/blockDeviceMappings",
    "/spec/metadataOptions",
    "/spec/kubelet",
    "/spec/userData",
    "/spec/tags",
];

/// Those that it decides only once it has set them: a pool that was imported may have them from before.
pub fn optional_fields() -> Vec<&'static str> {
    [InstanceOptions::OPTIONAL_FIELDS, &["/spec/placementGroupSelector", "/spec/networkInterfaces"]].concat()
}

pub fn manifest(
    pool: &PoolSpec,
    equipment: Equipment,
    images: &[&Image],
    subnets: &BTreeSet<SubnetId>,
    user_data: &str,
    user_tags: &Tags,
) -> Value {
    let node = &pool.node;
    let by_id = |id: &str| json!({ "id": id });
    let by_tags = |tags: &Selector| (!tags.is_empty()).then(|| json!({ "tags": tags }));
    let subnets =
        by_tags(&pool.subnet_tags).map_or_else(|| subnets.iter().map(|id| by_id(id)).collect(), |term| vec![term]);
    let security_groups =
        node.security_groups().into_iter().map(|id| by_id(&id)).chain(by_tags(&pool.security_group_tags));
    let security_groups = security_groups.chain(pool.efa.then(|| json!({ "name": efa::security_group_name(node) })));
    let reservations = node.reservations.iter().map(|id| by_id(id)).chain(by_tags(&node.reservation_tags));
    // One list of disks serves every architecture, so it must fit the largest image.
    let disks = images.iter().map(|image| (node::disks(node, image), image.data_device(node.os())));
    let (disks, data_device) =
        disks.max_by_key(|(disks, _)| disks.iter().map(|disk| disk.size).sum::<i32>()).unwrap_or_default();
    let family = match node.os() {
        Os::Al2023 => "AL2023",
        Os::Bottlerocket => "Bottlerocket",
        Os::Ubuntu => "Custom",
    };
    let mut manifest = json!({
        "apiVersion": "karpenter.k8s.aws/v1",
        "kind": "EC2NodeClass",
        "metadata": { "name": node.name, "labels": pool.object_labels },
        "spec": {
            "amiFamily": family,
            "amiSelectorTerms": images.iter().map(|image| by_id(&image.id)).collect_vec(),
            "subnetSelectorTerms": subnets,
            "securityGroupSelectorTerms": security_groups.collect_vec(),
            "instanceProfile": role::profile_name(node),
            // EC2 refuses the setting, even as false, beside a second interface.
            "associatePublicIPAddress": node.public_ip.filter(|_| !pool.efa),
            "blockDeviceMappings": disks.iter().map(|disk| mapping(disk, disk.device == data_device)).collect_vec(),
            "instanceStorePolicy": equipment.raid.then_some("RAID0"),
            "capacityReservationSelectorTerms": reservations.collect_vec(),
            "placementGroupSelector": { "name": placement_group::name(node) },
            "metadataOptions": {
                "httpEndpoint": "enabled",
                "httpProtocolIPv6": if node.cluster.info.is_ipv6() { "enabled" } else { "disabled" },
                "httpTokens": "required",
            },
            "kubelet": kubelet(node, user_data),
            "userData": (!user_data.is_empty()).then_some(user_data),
            "tags": names::cluster_tags(&node.cluster.name, user_tags),
        },
    });
    merge(&mut manifest["spec"], node.options.node_class());
    without_empty(manifest)
}

/// The rest of `kubelet.config` is in the user data. Karpenter reckons with the one field, and would overwrite the other.
fn kubelet(node: &NodeSpec, user_data: &str) -> Kubelet {
    let mut kubelet = reserved_memory::for_karpenter(node, user_data);
    kubelet.config.0.retain(|field, _| ["podsPerCore", "clusterDNS"].contains(&field.as_str()));
    kubelet
}

/// Karpenter takes a node's ephemeral storage from the mapping marked `rootVolume`.
fn mapping(disk: &Disk, holds_pods: bool) -> Value {
    json!({
        "deviceName": disk.device,
        "rootVolume": holds_pods.then_some(true),
        "ebs": {
            "volumeSize": format!("{}Gi", disk.size),
            "volumeType": disk.kind,
            "iops": disk.iops,
            "throughput": disk.throughput,
            "kmsKeyID": disk.kms_key,
            "snapshotID": disk.snapshot,
            "encrypted": true,
            "deleteOnTermination": true,
        },
    })
}
