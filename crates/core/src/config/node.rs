//! The settings that groups and pools share, and their mapping to a spec.

use kcluster_schema::Change::{self, ChangesNoObject, InPlace, ReplacesNodes, ReplacesResource, ReplacesSomeNodes};
use kcluster_schema::{Attribute as A, Block, Type};

use super::output::{
    BOOT, EVERYTHING, HARDWARE, LAUNCH, LAUNCH_TEMPLATE, NODE_CLASS, NODE_POOL, REGISTRATION, USER_DATA,
};
use super::reader::Reader;
use super::{cluster_ref, common, host};
use crate::instance_options::InstanceOptions;
use crate::spec::cluster::RoleSettings;
use crate::spec::kubelet::Kubelet;
use crate::spec::node::NodeSpec;
use crate::spec::sharing::Sharing;
use crate::spec::volume::Volume;

pub const TIMEOUT: &str = "20m";

/// The changes that a group and a pool take differently.
pub struct Changes {
    /// And of taints.
    pub of_labels: Change,
    pub of_tags: Change,
    pub of_self_test: Change,
}

pub fn block(description: &str, Changes { of_labels, of_tags, of_self_test }: Changes) -> Block {
    let identity = [
        A::required(
            "cluster",
            Type::Map,
            "The `ref` of a `kcluster` resource or data source. A new cluster replaces the resource.",
        )
        .keys(cluster_ref::effects()),
        A::required("name", Type::String, "Unique in the cluster, at most 63 characters.")
            .effect(ReplacesResource, HARDWARE),
    ];
    let placement = [
        A::optional(
            "subnets",
            Type::Set,
            "Ids, or the names of the cluster's subnets (on EKS, their `Name` tags). Default: its private subnets, else those that give a public address, else all.",
        ).effect(ReplacesSomeNodes, &[NODE_CLASS]),
        A::optional("zones", Type::Set, "Keeps only the subnets in these availability zones.").effect(ReplacesSomeNodes, &[NODE_CLASS]),
    ];
    let per_node = [
        A::optional(
            "os",
            Type::String,
            "On EKS `al2023`, the default, or `bottlerocket`. On a self-managed cluster `ubuntu`.",
        ).effect(ReplacesNodes, EVERYTHING),
        A::optional(
            "image",
            Type::String,
            "`ami-…`, `OWNER/NAME` or `ssm:/path`. Default: AWS's or Canonical's image for the version, OS, architecture and accelerator. \
             It stays pinned until what chose it changes.",
        ).effect(ReplacesNodes, LAUNCH),
        A::optional(
            "image_release",
            Type::String,
            "A release of the default image (`v20260115`; `1.52.0` for Bottlerocket), or `latest` to have a plan show each newer image. Taking `latest` away keeps the image.",
        ).effect(ReplacesNodes, LAUNCH),
        A::optional("kubernetes_version", Type::String, "Holds nodes up to three minor versions behind the cluster.").effect(ReplacesNodes, LAUNCH),
        A::optional("public_ip", Type::Bool, "Whether nodes get a public address. Default: as the subnet says.").effect(ReplacesNodes, LAUNCH),
        A::optional(
            "pre_join_script",
            Type::String,
            "Runs as root before the kubelet starts, which its failure prevents; under bash unless it has a `#!` line. Not on Bottlerocket. Keep secrets out of it.",
        ).effect(ReplacesNodes, USER_DATA),
        A::optional(
            "extra_user_data",
            Type::String,
            "More settings: a nodeadm NodeConfig for `al2023`, TOML for `bottlerocket`, cloud-config for `ubuntu`.",
        ).effect(ReplacesNodes, USER_DATA),
        A::optional(
            "instance_store",
            Type::String,
            "`raid0` puts images and pods on the local NVMe disks; `none` leaves those alone. Default: `raid0` where there are any.",
        ).effect(ReplacesNodes, BOOT),
        A::optional("security_group_ids", Type::Set, "Security groups, beside the cluster's.").effect(ReplacesNodes, LAUNCH),
        A::optional(
            "instance_profile",
            Type::String,
            "The name or ARN of a profile of your own. On EKS its role needs an access entry of your own; a self-managed cluster admits it, so let only EC2 assume it.",
        ).effect(ReplacesNodes, LAUNCH),
        A::optional("placement_group", Type::String, "The name of an existing placement group.").effect(ReplacesNodes, LAUNCH),
        A::optional("create_placement_group", Type::Bool, "Makes a cluster placement group for the nodes, which must be in one zone.").effect(ReplacesNodes, LAUNCH).default(false),
    ];
    let marks = [
        A::optional("labels", Type::Map, "Labels of the nodes.").effect(of_labels, REGISTRATION),
        A::optional(
            "taints",
            Type::Set,
            "Each `key[=value]:Effect`. A node gets one for each key and effect; yours wins over the provider's.",
        )
        .effect(of_labels, REGISTRATION),
        A::optional("tags", Type::Map, "Tags on instances, volumes and network interfaces.").effect(of_tags, LAUNCH),
    ];
    let computed = [
        A::computed("effective_taints", Type::Set, "The taints that nodes get, each in one spelling."),
        A::computed("effective_labels", Type::Map, "The labels that nodes get from this resource."),
        A::computed("role_arn", Type::String, "The role that `role` makes."),
        A::computed(
            "user_data",
            Type::String,
            "The user data, as plain text. For a pool on EKS, the part that Karpenter adds its own to.",
        )
        .sensitive(),
    ];
    let skip_checks = A::optional(
        "skip_checks",
        Type::Set,
        "The names of [checks](../guides/checks.md#warnings) and [preflight checks](../guides/preflight.md) to leave out.",
    ).effect(ChangesNoObject, &[]);
    let accelerator = [
        A::optional("kind", Type::String, "`nvidia`, `neuron` or `none`. Default: worked out from the instance types.")
            .effect(ReplacesNodes, HARDWARE),
        A::optional(
            "driver_version",
            Type::String,
            "NVIDIA on Ubuntu: the branch `535`, `580` or `595`. Default: chosen at boot by the GPU.",
        )
        .effect(ReplacesNodes, BOOT),
        A::optional("taint", Type::Bool, "Add `nvidia.com/gpu:NoSchedule` or `aws.amazon.com/neuron:NoSchedule`.")
            .effect(of_labels, REGISTRATION)
            .default(true),
        A::optional(
            "self_test",
            Type::Bool,
            "[Tests NVIDIA GPUs](../guides/gpus.md#the-self-test) before a new node joins. Default: on, where it can run.",
        )
        .effect(of_self_test, USER_DATA),
        A::optional("time_slices", Type::Number, "Offers each GPU, or each MIG instance, so many times as `nvidia.com/gpu`.")
            .effect(ReplacesNodes, EVERYTHING),
        A::optional(
            "mig_profile",
            Type::String,
            "Splits each GPU into as many MIG instances of this profile as fit, such as `1g.10gb`. Each is one `nvidia.com/gpu`.",
        )
        .effect(ReplacesNodes, EVERYTHING),
    ];
    let reservations = [
        A::optional(
            "ids",
            Type::Set,
            "Capacity reservations or capacity blocks; their zones and market type follow. A group launches nowhere else, and takes one, or several blocks beside `resource_group_arn`. A pool's `capacity_types` then defaults to `reserved`.",
        ),
        A::optional(
            "tags",
            Type::Map,
            "Also those that have all these tags; `*` is any value. A group looks them up at each plan.",
        ),
        A::optional(
            "resource_group_arn",
            Type::String,
            "For a group: a resource group of reservations. With capacity blocks, list those in `ids` too, and the group [moves from one to the next](../guides/gpus.md#from-one-capacity-block-to-the-next).",
        )
        .effect(InPlace, &[LAUNCH_TEMPLATE]),
    ];
    let role = [
        A::optional("policy_arns", Type::Set, "Managed policies to attach."),
        A::optional("inline_policy", Type::String, "A policy document, or a list of statements, in JSON."),
        A::optional("permissions_boundary", Type::String, "The ARN of the role's permissions boundary."),
    ];
    let role = Block::new(
        "An IAM role for these nodes alone, with the rights that every node needs, and admitted to the cluster. It has nothing of the \
         cluster's `node_role`. Adding or removing the block replaces the nodes.",
        role.map(|attribute| attribute.effect(InPlace, &[])),
    );
    let snapshot = A::optional(
        "snapshot_id",
        Type::String,
        "Bottlerocket: a snapshot of a data disk, whose images then need no pull.",
    );
    let kubelet = [
        A::optional(
            "max_pods",
            Type::Number,
            "The most pods on a node. Default: as many as the VPC CNI has addresses for, or 110 with another plugin.",
        ),
        A::optional(
            "kube_reserved",
            Type::Map,
            "Kept for Kubernetes's daemons: `cpu`, `memory`, `ephemeral-storage`, `pid`. Defaults on Ubuntu: 100m, 384Mi and 1Gi; the memory grows with the most pods under the VPC CNI, or with a `max_pods` above 110.",
        ),
        A::optional(
            "system_reserved",
            Type::Map,
            "Kept for the operating system: `cpu`, `memory`, `ephemeral-storage`, `pid`.",
        ),
        A::optional(
            "eviction_hard",
            Type::Map,
            "A quantity or a percentage for each signal, such as `memory.available`.",
        ),
        A::optional(
            "config",
            Type::String,
            "Any other fields of a KubeletConfiguration, in YAML or JSON. They are checked against the version and the OS.",
        )
        .effect(ReplacesNodes, USER_DATA),
    ];
    let block = Block::new(description, identity)
        .attributes(placement)
        .attributes(per_node)
        .attributes(InstanceOptions::attributes())
        .attributes(marks)
        .attributes([skip_checks])
        .attributes(computed)
        .attributes(common::attributes())
        .settings("accelerator", Block::new("GPUs and other accelerators.", accelerator))
        .settings(
            "root_volume",
            Block::new(
                "Always encrypted. On Bottlerocket, the data disk.",
                common::volume_attributes(Volume::DEFAULT_SIZE),
            )
            .attributes([snapshot])
            .effect(ReplacesNodes, LAUNCH),
        )
        .settings(
            "capacity_reservation",
            Block::new("Launch into reserved capacity. A running instance is not moved into it.", reservations)
                .effect(ReplacesSomeNodes, &[LAUNCH_TEMPLATE, NODE_POOL, NODE_CLASS]),
        )
        .settings("kubelet", Block::new("Settings of the kubelet.", kubelet).effect(ReplacesNodes, BOOT))
        .switch("role", role);
    host::extend(block).settings("timeouts", common::timeouts_block(TIMEOUT))
}

pub fn read(root: &Reader) -> NodeSpec {
    let (accelerator, kubelet) = (root.at("accelerator"), root.at("kubelet"));
    if root.at("os").is_null() && root.at("cluster").key("kind").is_unknown() {
        root.at("os").note_unresolved();
    }
    if root.at("role").is_unknown() {
        root.at("instance_profile").note_unresolved();
    }
    let reserved = root.at("capacity_reservation");
    NodeSpec {
        is_pool: false,
        images: Default::default(),
        public_key: None,
        cluster: cluster_ref::read(&root.at("cluster")),
        name: root.at("name").parse().unwrap_or_default(),
        os: root.at("os").optional(),
        image: root.at("image").optional(),
        image_release: root.at("image_release").optional(),
        kubernetes_version: root.at("kubernetes_version").optional(),
        subnets: root.at("subnets").each(),
        zones: root.at("zones").each(),
        public_ip: root.at("public_ip").flag(),
        labels: root.at("labels").entries(Reader::parse),
        taints: root.at("taints").taints(),
        tags: root.at("tags").tags(),
        accelerator: accelerator.at("kind").optional(),
        accelerator_taint: accelerator.at("taint").flag().unwrap_or_default(),
        driver_version: accelerator.at("driver_version").optional(),
        self_test: accelerator.at("self_test").flag(),
        sharing: Sharing {
            time_slices: accelerator.at("time_slices").integer(1..=1000).filter(|slices| *slices > 1),
            mig_profile: accelerator.at("mig_profile").optional(),
        },
        warm_state: None,
        creates_placement_group: root.at("create_placement_group").flag().unwrap_or_default(),
        instance_store: root.at("instance_store").optional(),
        reservations: reserved.at("ids").each(),
        reservation_tags: reserved.at("tags").entries(Reader::parse),
        reservation_group: reserved.at("resource_group_arn").optional(),
        placement_group: root.at("placement_group").optional(),
        volumes: host::volumes(&root.at("volume")),
        host: host::read(root),
        options: InstanceOptions::read(root),
        root_volume: common::volume(&root.at("root_volume")),
        kubelet: Kubelet {
            max_pods: kubelet.at("max_pods").integer(1..=10_000),
            kube_reserved: kubelet.at("kube_reserved").entries(Reader::parse),
            system_reserved: kubelet.at("system_reserved").entries(Reader::parse),
            eviction_hard: kubelet.at("eviction_hard").entries(Reader::parse),
            config: kubelet.at("config").optional().unwrap_or_default(),
        },
        pre_join_script: root.at("pre_join_script").optional(),
        extra_user_data: root.at("extra_user_data").optional(),
        security_group_ids: root.at("security_group_ids").each(),
        instance_profile: root.at("instance_profile").optional(),
        role: root.at("role").block().map(|block| RoleSettings {
            policy_arns: block.at("policy_arns").each(),
            inline_policy: block.at("inline_policy").optional(),
            permissions_boundary: block.at("permissions_boundary").optional(),
        }),
        skip_checks: root.at("skip_checks").each(),
    }
}
