//! A node pool: one NodePool, one EC2NodeClass, and any NodeOverlays.

mod apply;
mod delete;
mod import;
mod network;
mod overlays;
mod refresh;

use kcluster_core::ownership::Marks;
use kcluster_core::render::names::{self, mark};
use kcluster_core::render::{node_class, node_pool};
use kcluster_core::spec::cluster_ref::ClusterRef;
use kcluster_core::spec::ids::Uid;
use kcluster_core::spec::node::NodeSpec;
use kcluster_core::spec::pool::PoolSpec;
use kcluster_core::spec::requirement::key;
use kcluster_core::spec::tags::Tags;
use serde_json::{Value, json};

pub use self::apply::apply;
pub use self::delete::delete;
pub use self::refresh::refresh;
use super::{Context, own_role};
use crate::aws::instance::{self, Instance};
use crate::aws::{Aws, instance_profile};
use crate::kube::{Kube, karpenter, object};
use crate::reconcile::wait::{self, Poll};
use crate::reconcile::{Owned, Pass, Result, belongs_to};

/// What messages call it.
pub const WHAT: &str = "node pool";

/// For the plan of a create: the labels and annotations of the NodePool that had the name when this command first looked.
/// `None` also if Kubernetes cannot be asked, since the apply looks again.
pub async fn at_start(context: &Context, NodeSpec { cluster, name, .. }: &NodeSpec) -> Option<Tags> {
    let list = async {
        let pools = object::list(&context.kube(&cluster.name, &cluster.info)?, karpenter::NODE_POOLS, "").await?;
        let lasting = pools.iter().filter(|pool| !pool.is_being_deleted());
        Ok(lasting.filter_map(|pool| Some((pool.text("/metadata/name")?.to_owned(), pool.marks()))).collect())
    };
    context.pools_at_start.get(cluster.name.clone(), list).await.ok()?.get(&**name).cloned()
}

/// Only its objects in AWS have places where others put things too.
pub fn owned(PoolSpec { node, efa, .. }: &PoolSpec, tags: &Tags) -> Owned {
    Owned {
        tag_keys: tags
            .keys()
            .filter(|_| node.role.is_some() || node.creates_placement_group || *efa)
            .cloned()
            .collect(),
        attachments: own_role::attachments(node),
    }
}

/// From EC2, so that a plan can tell without Kubernetes.
pub async fn count_nodes(aws: &Aws, node: &NodeSpec) -> Result<usize> {
    let cluster_tag = names::kubernetes_tag(&node.cluster.name);
    let is_own = |found: &&Instance| found.tags.contains_key(&cluster_tag);
    Ok(instance::with_tag(aws, key::NODE_POOL, &node.name).await?.iter().filter(is_own).count())
}

/// Karpenter 1.14 gives no reason while a profile is missing, and launches nodes that cannot join with one that has no role.
pub async fn await_profile(aws: &Aws, node: &NodeSpec) -> Result<()> {
    let Some(profile) = &node.instance_profile else { return Ok(()) };
    let name = profile.name();
    wait::until(|| async {
        // Whoever may not read the profile can still use it.
        Ok(match instance_profile::role_arn(aws, name).await {
            Ok(None) => {
                Poll::Waiting(format!("the instance profile {name} to exist and have a role; check instance_profile"))
            }
            _ => Poll::Done(()),
        })
    })
    .await
}

/// The two objects of one pool, in one cluster.
pub struct Pool<'a> {
    kube: Kube,
    name: &'a str,
}

impl<'a> Pool<'a> {
    pub fn new(context: &Context, cluster: &ClusterRef, name: &'a str) -> Result<Self> {
        Ok(Self { kube: context.kube(&cluster.name, &cluster.info)?, name })
    }

    pub fn patient(self) -> Self {
        Self { kube: self.kube.patient(), ..self }
    }

    pub fn batched(self) -> Self {
        Self { kube: self.kube.batched(), ..self }
    }

    pub async fn await_kinds(&self) -> Result<()> {
        wait::until(|| async {
            Ok(match karpenter::kinds_are_served(&self.kube).await? {
                true => Poll::Done(()),
                false => Poll::Waiting(
                    "Karpenter's v1 CRDs: install its chart, and give this pool depends_on for the release".to_owned(),
                ),
            })
        })
        .await
    }

    /// The marks of the NodePool or, without one, of the EC2NodeClass.
    pub async fn marks(&self) -> Result<Marks> {
        for address in [karpenter::node_pool(self.name), karpenter::node_class(self.name)] {
            if let Some(found) = object::find(&self.kube, &address).await?.filter(|found| !found.is_being_deleted()) {
                return Ok(Marks::from_tags(&found.marks()));
            }
        }
        Ok(Marks::default())
    }

    /// The class goes first, so that the pool never launches from a stale one. `before` are the manifests in state.
    /// `overlays` is `None` for a pool that cannot have any, so that none is looked for.
    pub async fn reconcile(
        &self,
        pass: &Pass,
        class: &Value,
        pool: &Value,
        overlays: Option<&[Value]>,
        before: &[Value],
    ) -> Result<()> {
        let manifests = || [class, pool].into_iter().chain(before);
        let of_class = managed_fields(&node_class::MANAGED_FIELDS, &node_class::optional_fields(), manifests());
        let of_pool = managed_fields(&node_pool::MANAGED_FIELDS, &node_pool::OPTIONAL_FIELDS, manifests());
        let (class_address, pool_address) = (karpenter::node_class(self.name), karpenter::node_pool(self.name));
        // Changing the class of a NodePool that is someone else's would change their nodes.
        if pass.is_apply()
            && let Some(found) = object::find_lasting(&self.kube, &pool_address).await?
        {
            pass.claim(&pool_address.to_string(), &found.marks())?;
        }
        object::reconcile(&self.kube, pass, &class_address, class, &of_class).await?;
        if let Some(overlays) = overlays {
            self.reconcile_overlays(pass, overlays).await?;
        }
        object::reconcile(&self.kube, pass, &pool_address, pool, &of_pool).await
    }

    pub async fn await_ready(&self) -> Result<()> {
        wait::until(|| async {
            for address in [karpenter::node_class(self.name), karpenter::node_pool(self.name)] {
                let found = object::find(&self.kube, &address).await?;
                if let Some(cause) =
                    found.as_ref().map_or(Some("it has been deleted".to_owned()), karpenter::not_ready_because)
                {
                    return Ok(Poll::Waiting(format!("{address} to be Ready: {cause}")));
                }
            }
            Ok(Poll::Done(()))
        })
        .await
    }

    /// Marks both objects: a class whose pool is being destroyed must not pass for an unfinished create's.
    /// `wait_for_ready` is noted here for an import, and not in the manifest, so that no plan shows it as drift.
    pub async fn finish(&self, attempt: &Uid, wait_for_ready: bool) -> Result<()> {
        let finisher = self.marks().await?.finished.unwrap_or_else(|| attempt.clone()).to_string();
        let (pool, class) = (karpenter::node_pool(self.name), karpenter::node_class(self.name));
        for (address, waits) in [(pool, wait_for_ready), (class, true)] {
            let Some(marks) = object::find(&self.kube, &address).await?.map(|found| found.marks()) else { continue };
            if !marks.contains_key(mark::FINISHED) || marks.contains_key(mark::WAIT_FOR_READY) == waits {
                let finished = marks.get(mark::FINISHED).unwrap_or(&finisher);
                let annotations =
                    json!({ mark::FINISHED: finished, mark::WAIT_FOR_READY: (!waits).then_some("false") });
                object::patch_metadata(&self.kube, &address, json!({ "annotations": annotations })).await?;
            }
        }
        Ok(())
    }

    /// Returns only when the pool's instances are gone, because the controller may be destroyed next.
    /// `and_then` runs before the class goes, so that a refresh finds the resource until all has.
    pub async fn delete(&self, owner: &Uid, and_then: impl Future<Output = Result<()>>) -> Result<()> {
        let address = karpenter::node_pool(self.name);
        let is_anothers =
            object::find(&self.kube, &address).await?.is_some_and(|found| !belongs_to(&found.marks(), owner));
        if !is_anothers {
            object::delete(&self.kube, owner, &address).await?;
            wait::until(|| async {
                let claims = karpenter::node_claims(&self.kube, self.name).await?;
                Ok(claims.first().map_or(Poll::Done(()), |first| {
                    Poll::Waiting(format!(
                        "Karpenter to end {} NodeClaims, among them {first}; the controller must be running, \
                         and a pod that cannot be evicted holds its node",
                        claims.len()
                    ))
                }))
            })
            .await?;
        }
        and_then.await?;
        object::delete(&self.kube, owner, &karpenter::node_class(self.name)).await
    }
}

/// An optional field is left to others unless one of these manifests has it.
fn managed_fields<'a>(
    always: &[&'static str],
    optional: &[&'static str],
    manifests: impl Iterator<Item = &'a Value> + Clone,
) -> Vec<&'static str> {
    let is_set = |field: &&str| manifests.clone().any(|manifest| manifest.pointer(field).is_some());
    always.iter().copied().chain(optional.iter().copied().filter(is_set)).collect()
}
