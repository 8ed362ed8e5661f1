//! Rules for the settings that groups and pools share.

use kcluster_schema::{Diagnostics, Unresolved};

use super::{arns, cluster, host, kubelet, kubelet_config, labels, user_data, volume};
use crate::spec::check::Check;
use crate::spec::image::{ImageSource, Os, Release};
use crate::spec::node::NodeSpec;
use crate::spec::partition::Scope;
use crate::spec::policy::Policy;
use crate::spec::taint::UNREGISTERED;
use crate::spec::version::Version;
use crate::spec::volume::Volume;

/// The rules that need nothing but the configuration.
pub(super) fn configuration(node: &NodeSpec, unresolved: &Unresolved, diagnostics: &mut Diagnostics) {
    labels::not_the_providers(&node.labels, "labels", diagnostics);
    for taint in node.taints.iter().filter(|taint| *taint.key == *UNREGISTERED) {
        let detail =
            format!("Only Karpenter adds and removes {taint}. If you set it, nodes may keep it forever. Remove it.");
        diagnostics.error("taints", "Reserved taint", detail);
    }
    if node.options.metadata_hop_limit > 1 && runs(Check::MetadataHopLimit, node, unresolved) {
        let detail = "With a hop limit above 1, every pod can use the node's IAM role. Prefer EKS Pod Identity or IAM \
            roles for service accounts, and leave the limit at 1; or accept this with skip_checks = \
            [\"metadata-hop-limit\"].";
        diagnostics.warn("metadata_hop_limit", "Pods can use the node's role", detail);
    }
    kubelet::settings(node, unresolved, diagnostics);
    version(node, unresolved, diagnostics);
    release(node, unresolved, diagnostics);
    volume::settings(&node.root_volume, Volume::DEFAULT_SIZE, "root_volume", unresolved, diagnostics);
    volume::further(node, unresolved, diagnostics);
    host::settings(node, unresolved, diagnostics);
    kubelet_config::check(node, unresolved, diagnostics);
    let conflicts = [
        ("role", "instance_profile", node.role.is_some() && node.instance_profile.is_some()),
        ("images", "image", !node.images.is_empty() && node.image.is_some()),
        ("create_placement_group", "placement_group", node.creates_placement_group && node.placement_group.is_some()),
        (
            "capacity_reservation.resource_group_arn",
            "tags",
            node.reservation_group.is_some() && !node.reservation_tags.is_empty(),
        ),
    ];
    for (attribute, other, _) in conflicts.into_iter().filter(|(_, _, are_both_set)| *are_both_set) {
        diagnostics.error(
            attribute,
            "Conflicting settings",
            format!("{attribute} takes the place of {other}. Keep one."),
        );
    }
    user_data::is_readable(node, diagnostics);
    if unresolved.is_known(&["os"]) {
        user_data::fits_os(node, unresolved, diagnostics);
    }
    if unresolved.is_known(&["os", "cluster.kind"]) && !node.cluster.info.operating_systems().contains(&node.os()) {
        let detail = match node.os() {
            Os::Ubuntu => {
                "The provider's Ubuntu nodes join only self-managed clusters. On EKS use al2023 or bottlerocket."
                    .to_owned()
            }
            os => format!("{os} joins only EKS. On a self-managed cluster use ubuntu, or leave os out."),
        };
        diagnostics.error("os", "OS for another kind of cluster", detail);
    }
}

pub(super) fn runs(check: Check, node: &NodeSpec, unresolved: &Unresolved) -> bool {
    unresolved.is_known(&["skip_checks"]) && !node.skip_checks.contains(&check)
}

fn version(node: &NodeSpec, unresolved: &Unresolved, diagnostics: &mut Diagnostics) {
    let Some(held) = node.kubernetes_version else { return };
    cluster::supported("kubernetes_version", held, diagnostics);
    let (running, cluster) = (node.cluster.info.version, node.cluster.info.version.series());
    if node.os() == Os::Ubuntu && held.patch.is_none() {
        diagnostics.error(
            "kubernetes_version",
            "No exact Kubernetes version",
            format!("Ubuntu nodes fetch one exact release. Give it in full, as in \"{held}.0\"."),
        );
    } else if running.patch.is_some() && held.minor == running.minor && held > running {
        diagnostics.error(
            "kubernetes_version",
            "Version skew",
            format!("Nodes on {held} would be newer than the cluster's {running}. Choose that, or an older one."),
        );
    }
    if unresolved.is_known(&["cluster.kubernetes_version"]) && !held.serves(cluster) {
        let detail = format!(
            "Nodes on {held} cannot join a cluster on {cluster}: they may be up to {} minor versions older, and never \
             newer. Choose a version in that range, or leave it out.",
            Version::MAX_SKEW
        );
        diagnostics.error("kubernetes_version", "Version skew", detail);
    }
}

fn release(node: &NodeSpec, unresolved: &Unresolved, diagnostics: &mut Diagnostics) {
    let detail = match (&node.image_release, node.image.as_ref().or(node.images.values().next())) {
        (Some(Release::Exact(_)), Some(_)) => {
            "image_release selects a release of the default image, so it cannot be combined with image. Remove one of \
             the two."
        }
        (Some(Release::Latest), Some(ImageSource::Id(_))) => {
            "image is a fixed id, so there is no later release to follow. Remove image_release, or image."
        }
        (Some(Release::Exact(release)), None) if unresolved.is_known(&["os"]) => {
            match (node.os(), release.matches('.').count() == 2) {
                (Os::Bottlerocket, false) => "Bottlerocket's releases are versions. Write one such as 1.52.0.",
                (Os::Al2023, true) => "The releases of al2023 are dates. Write one such as v20260115.",
                (Os::Ubuntu, true) => "The releases of ubuntu are dates. Write one such as 20260115.",
                _ => return,
            }
        }
        _ => return,
    };
    diagnostics.error("image_release", "Invalid image_release", detail);
}

pub fn scope(node: &NodeSpec, scope: &Scope, diagnostics: &mut Diagnostics) {
    cluster::same_scope("cluster", &node.cluster.scope, scope, diagnostics);
    arns::in_partition(&scope.region, "instance_profile", node.instance_profile.as_deref(), diagnostics);
    arns::in_region(&scope.region, "root_volume.kms_key_id", node.root_volume.kms_key.as_deref(), diagnostics);
    arns::in_region(
        &scope.region,
        "volume",
        node.volumes.iter().filter_map(|extra| extra.volume.kms_key.as_deref()),
        diagnostics,
    );
    arns::in_region(
        &scope.region,
        "capacity_reservation.resource_group_arn",
        node.reservation_group.as_deref(),
        diagnostics,
    );
    if let Some(role) = &node.role {
        arns::in_partition(&scope.region, "role.policy_arns", role.policy_arns.iter().map(|arn| &**arn), diagnostics);
        arns::in_partition(
            &scope.region,
            "role.permissions_boundary",
            role.permissions_boundary.as_deref(),
            diagnostics,
        );
        arns::in_partition(
            &scope.region,
            "role.inline_policy",
            role.inline_policy.iter().flat_map(Policy::resources),
            diagnostics,
        );
    }
}
