//! A control-plane member: a network interface, a volume, and an Auto Scaling group of one that joins them.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use itertools::Itertools;
use serde_json::json;

use super::issuer::Issuer;
use super::launch_template::LaunchTemplate;
use super::names::{self, mark};
use super::node::Disk;
use super::scaling_group::{GroupTags, ScalingGroup};
use super::{control_plane_role, load_balancer, role, user_data};
use crate::spec::cluster_ref::ClusterRef;
use crate::spec::group::Size;
use crate::spec::ids::PrincipalArn;
use crate::spec::image::Image;
use crate::spec::node::NodeSpec;
use crate::spec::rotation::Stage;
use crate::spec::self_managed::{ControlPlane, SelfManaged};
use crate::spec::tags::Tags;

/// What AWS has given a member, and what outlives its instances.
#[derive(Clone, Debug)]
pub struct MemberResources {
    pub zone: String,
    pub interface: String,
    pub address: Ipv4Addr,
    /// The instance that its volume is attached to.
    pub holder: Option<String>,
    /// Its volume is to be filled from its peers.
    pub is_joining: bool,
}

impl MemberResources {
    /// For rendering what does not depend on them.
    pub const STAND_IN: Self = Self {
        zone: String::new(),
        interface: String::new(),
        address: Ipv4Addr::UNSPECIFIED,
        holder: None,
        is_joining: false,
    };
}

/// The values of [`mark::FIRST_BOOT`].
pub mod first_boot {
    pub const NEW_STORE: &str = "true";
    pub const JOIN: &str = "join";

    /// `id` tells one restore from another of the same backup.
    pub fn restore(id: &str, members: usize, bucket_and_key: &str) -> String {
        format!("restore {id} {members} {bucket_and_key}")
    }
}

/// All that the members are rendered from.
pub struct Members<'a> {
    pub cluster: &'a ClusterRef,
    pub settings: &'a SelfManaged,
    pub creator: &'a PrincipalArn,
    pub all_resources: &'a [MemberResources],
    pub image: &'a Image,
    /// The user's.
    pub tags: &'a Tags,
}

/// A member in the terms of a group's node, whose rules for images and disks it shares.
pub fn as_node(cluster: &ClusterRef, control_plane: &ControlPlane) -> NodeSpec {
    let instance_profile = control_plane_role::name(&cluster.scope, &cluster.name);
    NodeSpec {
        cluster: ClusterRef { instance_profile, security_group_ids: BTreeSet::new(), ..cluster.clone() },
        image: control_plane.member.image.clone(),
        root_volume: control_plane.member.root_volume.clone(),
        labels: control_plane.member.labels.clone(),
        ..NodeSpec::default()
    }
}

pub fn etcd_disk(control_plane: &ControlPlane) -> Disk {
    Disk::new("/dev/sdf", &control_plane.etcd_volume, ControlPlane::ETCD_GIB)
}

impl Members<'_> {
    pub fn render(&self, index: usize, resources: &MemberResources) -> (LaunchTemplate, ScalingGroup) {
        let (cluster, control_plane) = (self.cluster, &self.settings.control_plane);
        let mut node = as_node(cluster, control_plane);
        if self.overlap().is_some() {
            // What nodes are to trust changes as a stage ends, which must not replace the members again.
            node.cluster.info.certificate_authority.clear();
        }
        let mut tags = names::cluster_tags(&cluster.name, self.tags);
        tags.insert(mark::MEMBER.to_owned(), index.to_string());
        tags.entry("Name".to_owned()).or_insert_with(|| format!("{}-control-plane-{index}", cluster.name));

        let incidental = [
            ("peers", json!(self.all_resources.iter().map(|resources| resources.address).collect_vec())),
            ("program", json!(user_data::MEMBER_PROGRAM.sha256)),
            ("etcd_gib", json!(etcd_disk(control_plane).size)),
            ("program_secret", json!(names::program(&cluster.name, &cluster.uid))),
        ];
        let user_data = user_data::for_member(&node, self.boot_settings(index), &incidental);
        let template = LaunchTemplate {
            compressed: true,
            interface: Some(resources.interface.clone()),
            tags: tags.clone(),
            ..LaunchTemplate::new(&node, Some(&control_plane.member.instance_type), self.image, &user_data, self.tags)
        };
        tags.insert(names::kubernetes_tag(&cluster.name), "owned".to_owned());
        // The members' own policy lets them attach a volume only to an instance with this tag.
        tags.insert(mark::UID.to_owned(), cluster.uid.to_string());
        let group = ScalingGroup {
            size: Size { min: 1, max: 1, desired: Some(1) },
            subnets: BTreeSet::new(),
            zone: Some(resources.zone.clone()),
            mix: None,
            reservations: BTreeSet::new(),
            max_instance_lifetime: 0,
            hook_timeout: 0,
            warm_pool: None,
            target_groups: BTreeSet::new(),
            tags: GroupTags { propagated: tags, group_only: Tags::new() },
        };
        (template, group)
    }

    /// The stage of a key rotation, while it has two sets of keys. Members take those from the secret.
    fn overlap(&self) -> Option<Stage> {
        self.settings.key_rotation.filter(|stage| *stage != Stage::Distrust)
    }

    fn boot_settings(&self, index: usize) -> serde_json::Value {
        let (ClusterRef { name, uid, scope, info, .. }, settings) = (self.cluster, self.settings);
        let member = &settings.control_plane.member;
        // Both load balancers are in one domain, so the public one can come and go without a new certificate.
        let internal = load_balancer::internal_host(info);
        let balancers = internal.split_once('.').map(|(_, domain)| format!("*.{domain}"));
        json!({
            "index": index,
            "uid": uid,
            "secret": names::secret(name, uid),
            "partition": scope.region.partition().id,
            "names": balancers.into_iter().chain(settings.api.additional_names.iter().map(ToString::to_string)).collect_vec(),
            "service_cidr": settings.network.service_cidr,
            "pod_cidr": settings.network.pod_range(),
            "node_role": role::arn(scope, &role::node_role_name(scope, name)),
            "creator": self.creator.canonical(),
            "feature_gates": member.feature_gates,
            "args": member.args,
            "files": member.files,
            "key_rotation": self.overlap(),
            "issuer": settings.issuer_bucket.as_ref().map(|bucket| Issuer::new(scope, name, bucket).url),
        })
    }
}
