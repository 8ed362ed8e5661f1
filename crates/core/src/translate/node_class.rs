//! A pool's settings, from an EC2NodeClass.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::source::{Source, Verdict};
use super::{ALWAYS_ENCRYPTED, ONLY_LINUX, merge, owned, user_data};
use crate::instance_options::InstanceOptions;
use crate::render::efa::ADAPTER_ONLY;
use crate::spec::image::Os;
use crate::spec::quantity::Quantity;
use crate::spec::tags::TagKey;
use crate::spec::volume::Volume;

const GIB: f64 = (1 << 30) as f64;

pub fn settings(class: &Source) -> Value {
    class
        .leave_out("spec.role", "Nodes get the cluster's node role. Give its policies in node_role {}, or in role {}.");
    class.expect("spec.metadataOptions.httpEndpoint", "enabled", "Nodes need instance metadata to join.");
    class.expect("spec.metadataOptions.httpTokens", "required", "Nodes always require IMDSv2.");
    class.expect("spec.metadataOptions.httpProtocolIPv6", "disabled", "It follows the cluster's address family.");
    let mut tags = class.map("spec.tags");
    tags.retain(|key, _| {
        let refusal = key.parse::<TagKey>().err();
        refusal.inspect(|cause| class.note(Verdict::LeftOut, "spec.tags", &cause.0)).is_none()
    });
    let raid = class.take_as("spec.instanceStorePolicy", |policy| (policy == "RAID0").then_some(()));
    let has_one_subnet_term = class.peek("spec.subnetSelectorTerms")[1].is_null();
    let (subnets, subnet_tags) = selected(
        class,
        "spec.subnetSelectorTerms",
        has_one_subnet_term,
        "A pool takes ids in subnets, or one term of tags in subnet_tags. With neither, it gets the cluster's subnets.",
    );
    let (security_groups, security_group_tags) = selected(
        class,
        "spec.securityGroupSelectorTerms",
        true,
        "Beside the cluster's groups, a pool takes security_group_ids and one term of tags in security_group_tags.",
    );
    let (reservations, reservation_tags) = selected(
        class,
        "spec.capacityReservationSelectorTerms",
        true,
        "A pool takes ids and one term of tags in capacity_reservation {}.",
    );
    class.leave_out("spec.placementGroupSelector.id", "Give the group's name in placement_group.");
    let mut settings = json!({
        "subnets": subnets,
        "subnet_tags": subnet_tags,
        "security_group_ids": security_groups,
        "security_group_tags": security_group_tags,
        "capacity_reservation": { "ids": reservations, "tags": reservation_tags },
        "placement_group": class.text("spec.placementGroupSelector.name"),
        "efa": efa(class),
        "instance_profile": class.text("spec.instanceProfile"),
        "public_ip": class.flag("spec.associatePublicIPAddress"),
        "instance_store": raid.is_none().then_some("none"),
        "kubelet": user_data::kubelet(class, "spec.kubelet"),
        "tags": tags,
    });
    merge(&mut settings, InstanceOptions::settings_of_node_class(class));
    merge(&mut settings, image(class));
    let (mut added, lost) = user_data::of_pool(&class.text("spec.userData").unwrap_or_default());
    let mounts = added.as_object_mut().and_then(|added| added.remove("mounts")).unwrap_or_default();
    let is_bottlerocket = settings["os"] == Os::Bottlerocket.as_str();
    merge(&mut settings, volumes(class, is_bottlerocket, &mounts));
    for part in lost {
        class.note(Verdict::LeftOut, "spec.userData", &format!("No setting takes {part}."));
    }
    // Ubuntu's kubelet goes by its user data. The class only tells Karpenter what to reckon with.
    if added["os"] == Os::Ubuntu.as_str() {
        settings["kubelet"] = Value::Null;
    }
    merge(&mut settings, added);
    // Karpenter lets the class's own fields win.
    let of_user_data = owned::take(class, "spec.userData", &mut settings);
    owned::combine(of_user_data, settings)
}

/// A list of interfaces without an adapter is left where it is.
fn efa(class: &Source) -> Option<bool> {
    const PATH: &str = "spec.networkInterfaces";
    let has_adapter = |all: &Value| all.as_array()?.iter().find(|one| one["interfaceType"] == ADAPTER_ONLY).map(drop);
    class.take_as(PATH, has_adapter)?;
    let reason = "With efa, a node gets one interface with an address, every adapter that its type takes, and a security \
                  group for them. Keep the pool in one zone, and to types with the same network cards.";
    class.note(Verdict::Changed, PATH, reason);
    Some(true)
}

/// The ids in a list of terms, and the first term of tags if the setting `takes_tags`.
fn selected(
    class: &Source,
    path: &str,
    takes_tags: bool,
    otherwise: &str,
) -> (Vec<String>, Option<BTreeMap<String, String>>) {
    let (mut ids, mut tags) = (Vec::new(), None);
    for term in class.items(path) {
        if let Some(id) = term.text("id") {
            ids.push(id);
        } else if takes_tags && tags.is_none() && term.has("tags") {
            tags = Some(term.map("tags"));
        } else {
            term.leave_out("", otherwise);
        }
    }
    (ids, tags)
}

/// What a term of `amiSelectorTerms` that is no alias selects, as `image` takes it.
pub fn selected_image(term: &Source) -> Option<String> {
    term.leave_out("tags", "Images are not chosen by tags. Nodes get the default image, unless you set image.");
    let Some(name) = term.text("name") else {
        return term.text("id").or_else(|| Some(format!("ssm:{}", term.text("ssmParameter")?)));
    };
    let owner = term.text("owner").unwrap_or_else(|| {
        let owner = if pattern!(r"^\*?(amazon-eks-|bottlerocket-)").is_match(&name) { "amazon" } else { "self" };
        let reason = format!("Without one, Karpenter looks in both self and amazon. image looks only in {owner}.");
        term.note(Verdict::Changed, "owner", &reason);
        owner.to_owned()
    });
    Some(format!("{owner}/{name}"))
}

fn image(class: &Source) -> Value {
    let (mut family, mut settings) = (class.text("spec.amiFamily"), json!({}));
    let terms = class.items("spec.amiSelectorTerms");
    for term in terms.iter().skip(1) {
        term.leave_out("", "A pool takes one image, or in images one for each architecture.");
    }
    if let Some(term) = terms.first() {
        if let Some(alias) = term.text("alias") {
            let (name, release) = alias.split_once('@').unwrap_or((&alias, "latest"));
            settings["image_release"] = json!(if name == "al2" { "latest" } else { release });
            family = Some(name.to_owned());
        } else {
            settings["image"] = json!(selected_image(term));
        }
    }
    let family = family.unwrap_or_default().to_lowercase();
    if family.starts_with("windows") {
        class.note(Verdict::Refused, "spec.amiSelectorTerms", ONLY_LINUX);
    } else if family == "al2" {
        class.note(
            Verdict::Changed,
            "spec.amiSelectorTerms",
            "Amazon Linux 2 has no current images. Nodes get al2023.",
        );
        settings["image"] = Value::Null;
    } else if family == "custom" {
        let reason = "With a Custom family the user data joins the node. The provider does that itself, \
                      so the image must suit os, and a script must not join.";
        class.note(Verdict::Changed, "spec.amiFamily", reason);
    } else if !family.is_empty() && family.parse::<Os>().is_err() {
        let reason = format!("The provider has no family {family}, so nodes get its default os.");
        class.note(Verdict::Changed, "spec.amiSelectorTerms", &reason);
    }
    settings["os"] = json!(family.parse::<Os>().ok());
    settings
}

/// `root_volume` and `volume`. `mounts` has device names by path.
fn volumes(class: &Source, is_bottlerocket: bool, mounts: &Value) -> Value {
    let devices: &[&str] = if is_bottlerocket { &["/dev/xvdb"] } else { &["/dev/xvda", "/dev/sda1"] };
    let mut mappings = class.items("spec.blockDeviceMappings");
    let root = mappings.iter().position(|mapping| devices.iter().any(|device| mapping.peek("deviceName") == *device));
    let root = root.or_else(|| mappings.iter().position(|mapping| mapping.peek("rootVolume") == true));
    let root = root.map(|index| mappings.remove(index)).map(|root| {
        root.ignore(&["deviceName", "rootVolume"]);
        if !is_bottlerocket {
            root.leave_out("ebs.snapshotID", "The root disk comes from the image.");
        }
        volume(&root)
    });
    let other = |mapping: &Source| {
        mapping.expect("rootVolume", false, "Pods use the disk of root_volume.");
        let (device, mut settings) = (json!(mapping.text("deviceName")), volume(mapping));
        if settings["type"] == "gp3" {
            for (name, default) in [("iops", Volume::GP3_IOPS), ("throughput", Volume::GP3_THROUGHPUT)] {
                if settings[name] == default {
                    settings[name] = Value::Null;
                }
            }
        }
        let mount = mounts.as_object().into_iter().flatten().find(|(_, mounted)| **mounted == device);
        merge(&mut settings, json!({ "device_name": device, "mount_path": mount.map(|(path, _)| path) }));
        settings
    };
    json!({ "root_volume": root, "volume": Vec::from_iter(mappings.iter().map(other)) })
}

fn volume(mapping: &Source) -> Value {
    mapping.expect("ebs.encrypted", true, ALWAYS_ENCRYPTED);
    mapping.expect("ebs.deleteOnTermination", true, "Volumes always go with their instance.");
    let size = mapping.take_as("ebs.volumeSize", |size| size.as_str()?.parse::<Quantity>().ok());
    mapping.leave_out("ebs.volumeSize", "This is not a size such as 100Gi. Correct it, and convert again.");
    json!({
        "size": size.map(|bytes| (bytes.value() / GIB).ceil() as i64),
        "type": mapping.text("ebs.volumeType"),
        "iops": mapping.integer("ebs.iops"),
        "throughput": mapping.integer("ebs.throughput"),
        "kms_key_id": mapping.text("ebs.kmsKeyID"),
        "snapshot_id": mapping.text("ebs.snapshotID"),
    })
}
