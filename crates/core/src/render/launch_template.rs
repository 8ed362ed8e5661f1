//! The contents of one launch template version.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::names::{self, mark};
use super::node::{self, Disk};
use super::role;
use super::user_data::UserData;
use crate::instance_options::InstanceOptions;
use crate::spec::digest;
use crate::spec::ids::{ImageId, InstanceType, KeyName, PlacementGroupName, ReservationId, SecurityGroupId};
use crate::spec::image::Image;
use crate::spec::node::NodeSpec;
use crate::spec::tags::Tags;
use crate::translate::merge;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LaunchTemplate {
    pub image: ImageId,
    pub instance_type: Option<InstanceType>,
    pub user_data: String,
    /// See [`UserData::settings_digest`].
    pub settings_digest: String,
    /// The digest of `rolling_update.trigger`. EC2 gets it only in the version's description.
    pub trigger: Option<String>,
    /// Whether EC2 gets the user data gzipped.
    pub compressed: bool,
    pub ssh_key: Option<KeyName>,
    /// An existing network interface, which brings its own subnet and security groups.
    pub interface: Option<String>,
    pub efa: Option<Efa>,
    pub placement_group: Option<PlacementGroupName>,
    /// Or an interruptible reservation.
    pub capacity_block: Option<ReservationId>,
    pub is_interruptible: bool,
    /// In place of `capacity_block`: the ARN of a resource group of them.
    pub capacity_blocks: Option<String>,
    /// For a managed group, whose Auto Scaling group is not the provider's to aim: an id, or a resource group's ARN.
    pub reservation: Option<String>,
    /// EKS then takes the role and the instance types from the node group.
    pub is_managed: bool,
    pub options: InstanceOptions,
    pub instance_profile: String,
    pub security_groups: BTreeSet<SecurityGroupId>,
    pub public_ip: Option<bool>,
    pub disks: Vec<Disk>,
    pub metadata_over_ipv6: bool,
    /// Whether to ask for one, in case the subnet assigns none by itself.
    pub ipv6_address: bool,
    /// For volumes and network interfaces. Instances get theirs from the Auto Scaling group.
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Efa {
    /// The type of interface on each network card.
    pub cards: BTreeMap<i32, &'static str>,
    /// Empty until it is made.
    pub security_group: String,
}

impl LaunchTemplate {
    pub fn new(
        node: &NodeSpec,
        instance_type: Option<&InstanceType>,
        image: &Image,
        user_data: &UserData,
        user_tags: &Tags,
    ) -> Self {
        Self {
            image: image.id.clone(),
            instance_type: instance_type.cloned(),
            compressed: super::user_data::is_compressed(node, &user_data.text),
            ssh_key: node.cluster.info.ssh_key().cloned(),
            placement_group: super::placement_group::name(node),
            options: node.options.clone(),
            user_data: user_data.text.clone(),
            settings_digest: user_data.settings_digest.clone(),
            instance_profile: role::profile_name(node),
            security_groups: node.security_groups(),
            public_ip: node.public_ip,
            disks: node::disks(node, image),
            metadata_over_ipv6: node.cluster.info.is_ipv6(),
            ipv6_address: node.cluster.info.is_ipv6(),
            tags: group_tags(node, user_tags),
            ..Self::default()
        }
    }

    /// What EC2 is given, before base64.
    pub fn user_data_bytes(&self) -> Vec<u8> {
        if self.compressed { super::user_data::gzip(&self.user_data) } else { self.user_data.clone().into_bytes() }
    }

    /// Equal for equal contents.
    pub fn digest(&self) -> String {
        let mut contents = super::without_empty(self.hashed());
        contents.sort_all_objects();
        digest(&contents.to_string())
    }

    /// Leaves out all that running instances can keep or be given: while it stays the same, none is replaced.
    pub fn node_digest(&self) -> String {
        let (user_data, tags) = Default::default();
        let (instance_type, interface, capacity_block) = (None, None, None);
        let (compressed, is_interruptible, ipv6_address) = (false, false, false);
        Self {
            user_data,
            compressed,
            tags,
            instance_type,
            interface,
            capacity_block,
            capacity_blocks: None,
            is_interruptible,
            ipv6_address,
            ..self.clone()
        }
        .digest()
    }

    /// While it stays the same, so does the version. EKS would replace every node for a new one, whatever is in it.
    pub fn version_digest(&self) -> String {
        if self.is_managed { self.node_digest() } else { self.digest() }
    }

    /// The digests are stored in AWS, so these keys never change. A new key must be null unless its setting is used.
    fn hashed(&self) -> Value {
        // No `..`, so that a new field cannot be forgotten here.
        let Self {
            image,
            instance_type,
            user_data,
            settings_digest,
            trigger,
            compressed,
            ssh_key,
            interface,
            efa,
            placement_group,
            capacity_block,
            is_interruptible,
            capacity_blocks,
            reservation,
            is_managed,
            options,
            instance_profile,
            security_groups,
            public_ip,
            disks,
            metadata_over_ipv6,
            ipv6_address,
            tags,
        } = self;
        let mut hashed = json!({
            "image": image,
            "instance_type": instance_type,
            "user_data": user_data,
            "essence": settings_digest,
            "trigger": trigger,
            "compressed": compressed.then_some(true),
            "ssh_key": ssh_key,
            "interface": interface,
            "efa": efa.as_ref().map(|Efa { cards, security_group }| json!({ "cards": cards, "security_group": security_group })),
            "placement_group": placement_group,
            "capacity_block": capacity_block,
            "is_interruptible": is_interruptible.then_some(true),
            "capacity_blocks": capacity_blocks,
            "reservation": reservation,
            "is_managed": is_managed.then_some(true),
            "instance_profile": instance_profile,
            "security_groups": security_groups,
            "public_ip": public_ip,
            "disks": disks,
            "metadata_over_ipv6": metadata_over_ipv6,
            "ipv6_address": ipv6_address.then_some(true),
            "tags": tags,
        });
        merge(&mut hashed, options.settings());
        hashed
    }
}

/// The tags on all that a group makes.
pub fn group_tags(node: &NodeSpec, user_tags: &Tags) -> Tags {
    let mut tags = names::cluster_tags(&node.cluster.name, user_tags);
    tags.insert(mark::GROUP.to_owned(), node.name.to_string());
    tags.entry("Name".to_owned()).or_insert_with(|| format!("{}-{}", node.cluster.name, node.name));
    tags
}
