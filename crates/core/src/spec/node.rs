//! The settings that groups and pools share.

use std::collections::{BTreeMap, BTreeSet};

use super::check::Check;
use super::cluster::RoleSettings;
use super::cluster_ref::ClusterRef;
use super::extra_user_data::ExtraUserData;
use super::hardware::{Accelerator, Architecture, DriverBranch, InstanceStore};
use super::host::Host;
use super::ids::{
    InstanceProfile, NodeSetName, PlacementGroupName, ReservationId, ResourceGroupArn, SecurityGroupId, SubnetChoice,
    Zone,
};
use super::image::{ImageSource, Os, Release};
use super::kubelet::Kubelet;
use super::label::Labels;
use super::script::Script;
use super::sharing::Sharing;
use super::tags::{Selector, Tags};
use super::taint::Taints;
use super::version::Version;
use super::volume::{ExtraVolume, Volume};
use super::warm_pool::WarmState;
use crate::instance_options::InstanceOptions;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeSpec {
    pub cluster: ClusterRef,
    pub name: NodeSetName,
    pub is_pool: bool,
    pub os: Option<Os>,
    pub image: Option<ImageSource>,
    /// A pool's, in place of `image`.
    pub images: BTreeMap<Architecture, ImageSource>,
    pub image_release: Option<Release>,
    pub kubernetes_version: Option<Version>,
    pub subnets: BTreeSet<SubnetChoice>,
    pub zones: BTreeSet<Zone>,
    pub public_ip: Option<bool>,
    pub labels: Labels,
    pub taints: Taints,
    pub tags: Tags,
    /// `None`: worked out from the instance types.
    pub accelerator: Option<Accelerator>,
    pub accelerator_taint: bool,
    pub driver_version: Option<DriverBranch>,
    /// `None`: where it can run.
    pub self_test: Option<bool>,
    pub sharing: Sharing,
    /// That of a group's warm pool.
    pub warm_state: Option<WarmState>,
    pub instance_store: Option<InstanceStore>,
    pub reservations: BTreeSet<ReservationId>,
    pub reservation_tags: Selector,
    pub reservation_group: Option<ResourceGroupArn>,
    pub placement_group: Option<PlacementGroupName>,
    pub creates_placement_group: bool,
    pub root_volume: Volume,
    /// In order of device.
    pub volumes: Vec<ExtraVolume>,
    pub host: Host,
    /// No attribute: that of the cluster's key pair, once it has been looked up for a pool.
    pub public_key: Option<String>,
    pub options: InstanceOptions,
    pub kubelet: Kubelet,
    pub pre_join_script: Option<Script>,
    pub extra_user_data: Option<ExtraUserData>,
    pub security_group_ids: BTreeSet<SecurityGroupId>,
    pub instance_profile: Option<InstanceProfile>,
    pub role: Option<RoleSettings>,
    pub skip_checks: BTreeSet<Check>,
}

impl NodeSpec {
    pub fn os(&self) -> Os {
        self.os.unwrap_or(self.cluster.info.operating_systems()[0])
    }

    pub fn version(&self) -> Version {
        self.kubernetes_version.unwrap_or(self.cluster.info.version)
    }

    /// The attribute that [`Self::version`] comes from.
    pub fn version_attribute(&self) -> &'static str {
        if self.kubernetes_version.is_some() { "kubernetes_version" } else { "cluster.kubernetes_version" }
    }

    pub fn security_groups(&self) -> BTreeSet<SecurityGroupId> {
        &self.cluster.security_group_ids | &self.security_group_ids
    }

    /// Whether the user's script or extra user data has this word, which is in lower case.
    pub fn mentions(&self, word: &str) -> bool {
        let extra = self.extra_user_data.as_ref().map(|extra| match extra {
            ExtraUserData::NodeConfig(spec) => spec.to_string(),
            ExtraUserData::Bottlerocket(settings) => settings.to_string(),
            ExtraUserData::CloudConfig(text) => text.clone(),
        });
        let script = self.pre_join_script.as_ref().map(Script::as_str);
        script.into_iter().chain(extra.as_deref()).any(|text| text.to_lowercase().contains(word))
    }

    pub fn is_reserved(&self) -> bool {
        !self.reservations.is_empty() || !self.reservation_tags.is_empty() || self.reservation_group.is_some()
    }

    /// The resource group through which a group launches into the capacity blocks that it lists.
    pub fn capacity_blocks(&self) -> Option<&ResourceGroupArn> {
        self.reservation_group.as_ref().filter(|_| !self.reservations.is_empty())
    }

    /// With the one of `images` as its `image`.
    pub fn for_architecture(&self, architecture: Architecture) -> Self {
        Self { image: self.images.get(&architecture).or(self.image.as_ref()).cloned(), ..self.clone() }
    }

    /// The device of each volume that is mounted, by path.
    pub fn mounts(&self) -> BTreeMap<&str, &str> {
        self.volumes.iter().filter_map(|extra| Some((extra.mount_path.as_ref()?.folder(), &*extra.device))).collect()
    }
}
