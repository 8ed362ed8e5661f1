//! Asks EC2 what the provider's identity may do. A dry run makes nothing.

use aws_sdk_ec2::types::{self, ResourceType};
use kcluster_core::render::launch_template::LaunchTemplate;

use super::data;
use crate::aws::call::Answer;
use crate::aws::{Aws, ec2_tags};

pub async fn may_create_template(aws: &Aws, contents: &LaunchTemplate) -> bool {
    let request = aws.ec2.create_launch_template().dry_run(true).launch_template_name("kcluster-dry-run");
    let request = request
        .launch_template_data(data::request(contents))
        .tag_specifications(tags(contents, ResourceType::LaunchTemplate));
    request.send().await.action("ec2:CreateLaunchTemplate").is_err_and(|error| error.has_code(&["DryRunOperation"]))
}

/// With all that policies usually have conditions on: the image, the type, the tags, IMDSv2 and encryption.
pub async fn is_denied_launch(aws: &Aws, contents: &LaunchTemplate, subnet: &str) -> bool {
    let metadata = types::InstanceMetadataOptionsRequest::builder()
        .http_tokens("required".into())
        .http_put_response_hop_limit(contents.options.metadata_hop_limit);
    let disks = contents.disks.iter().map(|disk| {
        let volume = types::EbsBlockDevice::builder().volume_size(disk.size).volume_type(disk.kind.as_str().into());
        let volume = volume.set_iops(disk.iops).set_kms_key_id(disk.kms_key.clone()).encrypted(true);
        let volume = volume.set_snapshot_id(disk.snapshot.clone());
        types::BlockDeviceMapping::builder().device_name(&disk.device).ebs(volume.build()).build()
    });
    let tagged = [ResourceType::Instance, ResourceType::Volume, ResourceType::NetworkInterface];
    let request = (aws.ec2.run_instances().dry_run(true).min_count(1).max_count(1))
        .image_id(&*contents.image)
        .set_instance_type(contents.instance_type.as_deref().map(Into::into))
        .iam_instance_profile(
            types::IamInstanceProfileSpecification::builder().name(&contents.instance_profile).build(),
        )
        .subnet_id(subnet)
        .set_security_group_ids(Some(contents.security_groups.iter().map(ToString::to_string).collect()))
        .metadata_options(metadata.build())
        .set_block_device_mappings(Some(disks.collect()))
        .set_tag_specifications(Some(tagged.map(|kind| tags(contents, kind)).into()));
    request.send().await.action("ec2:RunInstances").is_err_and(|error| error.denied_action().is_some())
}

fn tags(contents: &LaunchTemplate, kind: ResourceType) -> types::TagSpecification {
    types::TagSpecification::builder().resource_type(kind).set_tags(ec2_tags::list(&contents.tags)).build()
}
