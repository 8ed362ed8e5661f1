//! Nodes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;
use k8s_openapi::api::core::v1;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kcluster_core::render::names::{EXCLUDED_LABEL, mark};
use kcluster_core::render::sharing::GPU;
use kcluster_core::render::user_data::Registered;
use kcluster_core::repair::{HARDWARE_CONDITION, Vitals};
use kcluster_core::spec::hardware::Accelerator;
use kcluster_core::spec::quantity::Quantity as Amount;
use serde_json::{Value, json};

use super::Kube;
use crate::reconcile::wait::{PROPAGATION, retrying};
use crate::reconcile::{Error, Result};

const NODES: &str = "/api/v1/nodes";
const UNSCHEDULABLE: &str = "unschedulable";

#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    /// `None` when it is Ready.
    pub not_ready_because: Option<String>,
    /// Its kubelet no longer reports, and so will never say that a pod has stopped.
    pub is_silent: bool,
    /// The resources of which it offers any.
    pub allocatable: BTreeSet<String>,
    /// How much of `nvidia.com/gpu` it offers.
    pub gpus: i64,
    pub vitals: Vitals,
    pub labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    taints: Vec<v1::Taint>,
    pub is_unschedulable: bool,
    uid: Option<String>,
    revision: Option<String>,
}

/// By the instance in their provider id. Names say nothing: EC2 reuses them.
pub type Nodes = HashMap<String, Node>;

pub async fn by_instance(kube: &Kube, label_selector: &str) -> Result<Nodes> {
    let nodes: Vec<v1::Node> = kube.list(NODES, label_selector).await?;
    Ok(nodes.into_iter().filter_map(entry).collect())
}

fn entry(node: v1::Node) -> Option<(String, Node)> {
    let (metadata, spec, status) = (node.metadata, node.spec?, node.status.unwrap_or_default());
    let instance = spec.provider_id?.strip_prefix("aws://")?.rsplit('/').next()?.to_owned();
    let condition = |kind: &str| status.conditions.iter().flatten().find(|found| found.type_ == kind).cloned();
    let (ready, fault) = (condition("Ready"), condition(HARDWARE_CONDITION).filter(|found| found.status == "False"));
    let is_silent = ready.as_ref().is_none_or(|ready| ready.status == "Unknown");
    let since = ready.as_ref().and_then(|ready| ready.last_transition_time.clone()).or(metadata.creation_timestamp);
    let vitals = Vitals {
        is_ready: ready.as_ref().is_some_and(|ready| ready.status == "True"),
        since: since.map_or(0, |time| time.0.as_second()),
        lost: lost_accelerator(&status.capacity, &status.allocatable),
        fault: fault.map(|fault| fault.reason.unwrap_or_else(|| HARDWARE_CONDITION.to_owned())),
    };
    let not_ready_because = match ready {
        Some(ready) if ready.status == "True" => None,
        ready => {
            Some(ready.and_then(|ready| ready.message).unwrap_or_else(|| "its kubelet has reported nothing".to_owned()))
        }
    };
    let gpus = status.allocatable.as_ref().and_then(|all| all.get(GPU)?.0.parse::<Amount>().ok());
    let allocatable =
        status.allocatable.into_iter().flatten().filter(|(_, amount)| amount.0 != "0").map(|(name, _)| name);
    let node = Node {
        name: metadata.name?,
        not_ready_because,
        is_silent,
        vitals,
        allocatable: allocatable.collect(),
        gpus: gpus.map_or(0, |amount| amount.value().round() as i64),
        labels: metadata.labels.unwrap_or_default(),
        annotations: metadata.annotations.unwrap_or_default(),
        taints: spec.taints.unwrap_or_default(),
        is_unschedulable: spec.unschedulable.unwrap_or_default(),
        uid: metadata.uid,
        revision: metadata.resource_version,
    };
    Some((instance, node))
}

type Resources = Option<BTreeMap<String, Quantity>>;

/// The kubelet leaves an unhealthy device out of what is allocatable. A plugin that begins to share GPUs leaves the
/// old name at 0, which is no loss.
fn lost_accelerator(capacity: &Resources, allocatable: &Resources) -> Option<String> {
    let count = |all: &Resources, name: &str| all.as_ref()?.get(name)?.0.parse::<i64>().ok();
    let offers_another_form = |name: &str| {
        let mut offered = allocatable.iter().flatten().filter(|(_, amount)| amount.0 != "0");
        offered.any(|(other, _)| other != name && other.starts_with("nvidia.com/"))
    };
    let is_lost = |name: &&str| match count(allocatable, name) {
        Some(0) => !offers_another_form(name),
        offered => offered.is_some() && offered < count(capacity, name),
    };
    [Accelerator::Nvidia, Accelerator::Neuron]
        .into_iter()
        .filter_map(Accelerator::resource)
        .find(is_lost)
        .map(str::to_owned)
}

impl Node {
    pub fn was_cordoned_by_provider(&self) -> bool {
        self.annotations.contains_key(mark::CORDONED)
    }

    pub fn is_marked_outdated(&self) -> bool {
        self.taints.iter().any(|taint| taint.key == mark::OUTDATED)
    }

    /// The labels and taints that the provider last patched on, if it has.
    pub fn patched_to(&self) -> Option<Registered> {
        serde_json::from_str(self.annotations.get(mark::REGISTRATION)?).ok()
    }
}

/// Notes what it sets, so that [`uncordon`] lifts nothing that another has set.
pub async fn cordon(kube: &Kube, node: &Node) -> Result<()> {
    edit(kube, node, |node| {
        let lacking =
            [(UNSCHEDULABLE, !node.is_unschedulable), (EXCLUDED_LABEL, !node.labels.contains_key(EXCLUDED_LABEL))];
        let earlier = node.annotations.get(mark::CORDONED).into_iter().flat_map(|set| set.split_whitespace());
        let set = lacking.iter().filter(|(_, lacks)| *lacks).map(|(what, _)| *what).chain(earlier).unique().join(" ");
        let label = node.labels.get(EXCLUDED_LABEL).cloned().unwrap_or_default();
        json!({
            "metadata": { "labels": { EXCLUDED_LABEL: label }, "annotations": { mark::CORDONED: set } },
            "spec": { UNSCHEDULABLE: true },
        })
    })
    .await
}

/// Has the scheduler prefer other nodes, so that a pod that a roll evicts need not move again.
pub async fn mark_outdated(kube: &Kube, node: &Node) -> Result<()> {
    let taint = json!({ "key": mark::OUTDATED, "effect": "PreferNoSchedule" });
    edit(kube, node, |node| json!({ "spec": { "taints": other_taints(node).chain([taint.clone()]).collect_vec() } }))
        .await
}

fn other_taints(node: &Node) -> impl Iterator<Item = Value> {
    node.taints.iter().filter(|taint| taint.key != mark::OUTDATED).map(|taint| json!(taint))
}

/// Undoes [`cordon`] and [`mark_outdated`].
pub async fn uncordon(kube: &Kube, node: &Node) -> Result<()> {
    edit(kube, node, |node| {
        let was_set = |what| node.annotations.get(mark::CORDONED).is_some_and(|set| set.contains(what));
        let label = node.labels.get(EXCLUDED_LABEL).filter(|_| !was_set(EXCLUDED_LABEL));
        json!({
            "metadata": { "labels": { EXCLUDED_LABEL: label }, "annotations": { mark::CORDONED: null } },
            "spec": {
                UNSCHEDULABLE: node.is_unschedulable && !was_set(UNSCHEDULABLE),
                "taints": other_taints(node).collect_vec(),
            },
        })
    })
    .await
}

/// Makes only the changes from `had` to `wanted`: what others have added, changed or taken off stays so.
pub async fn reregister(kube: &Kube, node: &Node, had: &Registered, wanted: &Registered) -> Result<()> {
    edit(kube, node, |node| {
        let slot = |taint: &v1::Taint| format!("{}:{}", taint.key, taint.effect);
        let held = node.taints.iter().map(|taint| (slot(taint), taint.value.clone().unwrap_or_default())).collect();
        let changes = changes(&had.taints, &wanted.taints, &held);
        let kept = node.taints.iter().filter(|taint| !changes.contains_key(&slot(taint))).map(|taint| json!(taint));
        let added = changes.iter().filter_map(|(slot, value)| {
            let (key, effect) = slot.split_once(':')?;
            Some(json!({ "key": key, "value": (*value)?, "effect": effect }))
        });
        json!({
            "metadata": {
                "labels": self::changes(&had.labels, &wanted.labels, &node.labels),
                "annotations": { mark::REGISTRATION: json!(wanted).to_string() },
            },
            "spec": { "taints": kept.chain(added).collect_vec() },
        })
    })
    .await
}

type Entries = BTreeMap<String, String>;

/// The new value of each entry to set, and `None` for each to remove.
fn changes<'a>(had: &'a Entries, wanted: &'a Entries, held: &Entries) -> BTreeMap<&'a String, Option<&'a String>> {
    let removed = had.iter().filter(|(key, value)| !wanted.contains_key(*key) && held.get(*key) == Some(value));
    let set = wanted.iter().filter(|(key, value)| had.get(*key) != Some(value));
    removed.map(|(key, _)| (key, None)).chain(set.map(|(key, value)| (key, Some(value)))).collect()
}

pub async fn delete(kube: &Kube, node: &Node) -> Result<()> {
    kube.delete(&format!("{NODES}/{}", node.name), &json!(node.uid)).await
}

/// Sends a merge patch that holds only for the revision that it was made from. A Node that is gone needs none.
async fn edit(kube: &Kube, node: &Node, patch: impl Fn(&Node) -> Value) -> Result<()> {
    let path = format!("{NODES}/{}", node.name);
    let send = |from: &Node| {
        let (mut patch, path) = (patch(from), format!("{path}?fieldManager=kcluster"));
        patch["metadata"]["resourceVersion"] = json!(from.revision);
        async move { kube.patch(&path, "application/merge-patch+json", &patch).await.map(drop) }
    };
    let is_stale = |error: &Error| matches!(error, Error::Kubernetes { status: 404 | 409, .. });
    let send_anew = || async {
        match kube.get(&path).await?.and_then(entry).filter(|(_, now)| now.uid == node.uid) {
            Some((_, now)) => send(&now).await,
            None => Ok(()),
        }
    };
    match send(node).await {
        Err(error) if is_stale(&error) => retrying(PROPAGATION, is_stale, send_anew).await,
        outcome => outcome,
    }
}
