//! Admitting IAM identities to a self-managed cluster.

use serde_json::Value;

use crate::aws::instance_profile;
use crate::kube::Kube;
use crate::kube::object::{self, Address, Object};
use crate::lifecycle::Context;
use crate::reconcile::wait::{self, PROPAGATION, Poll, retrying};
use crate::reconcile::{Error, Owned, Pass, Result};
use crate::render::access::{self, MAPPING_FIELDS, MAPPING_KIND, MAPPINGS};
use crate::render::names::mark;
use crate::spec::cluster_ref::ClusterRef;
use crate::spec::fault::Faults;
use crate::spec::ids::Uid;
use crate::spec::node::NodeSpec;

pub async fn reconcile_definition(kube: &Kube, pass: &Pass) -> Result<()> {
    let definition = access::definition();
    object::reconcile(kube, pass, &Address::of(&definition), &definition, &[]).await?;
    wait::until(|| async {
        let is_ready = !pass.repairs() || object::is_served(kube, MAPPINGS).await?;
        Ok(if is_ready {
            Poll::Done(())
        } else {
            Poll::Waiting("the API server to serve IAMIdentityMappings".to_owned())
        })
    })
    .await
}

pub async fn grant(kube: &Kube, pass: &Pass, mappings: &[Value]) -> Result<()> {
    for mapping in mappings {
        object::reconcile(kube, pass, &Address::of(mapping), mapping, &MAPPING_FIELDS).await?;
    }
    Ok(())
}

pub async fn mappings(kube: &Kube, owner: &Uid) -> Result<Vec<Object>> {
    object::list(kube, MAPPINGS, &format!("{}={owner}", mark::UID)).await
}

/// Removes the owner's mappings that are not among `kept`.
pub async fn revoke_others(kube: &Kube, pass: &Pass, kept: &[Value]) -> Result<()> {
    for found in mappings(kube, &pass.owner).await? {
        if !kept.iter().any(|mapping| Address::of(mapping) == found.address(MAPPING_KIND)) {
            let difference = format!("{} still has access", found.text("/spec/arn").unwrap_or_default());
            pass.mend(difference, object::remove(kube, MAPPING_KIND, &found)).await?;
        }
    }
    Ok(())
}

/// Whether a group or a pool brings a role that its cluster does not know. On EKS that is the user's to admit.
pub fn has_own_role(node: &NodeSpec) -> bool {
    node.instance_profile.is_some() && node.cluster.site.kubeadm.is_some()
}

/// An earlier role stays admitted until the resource goes, because nodes may still be starting with it.
pub async fn admit_nodes(context: &Context, pass: &Pass, node: &NodeSpec) -> Result<()> {
    let Some(profile) = node.instance_profile.as_ref().filter(|_| has_own_role(node)) else { return Ok(()) };
    let find_role = || async {
        let role = instance_profile::role_arn(&context.aws, profile.name()).await?.and_then(|arn| arn.parse().ok());
        role.ok_or_else(|| {
            let detail =
                format!("There is no instance profile {profile} with a role in it. Correct the name, or add a role.");
            Error::refused("instance_profile", "No such instance profile", detail)
        })
    };
    let kube = context.kube(&node.cluster.name, &node.cluster.site)?;
    if !pass.repairs() {
        // A restore can take the mapping away. Whatever else is wrong, the cluster's refresh or the next apply says.
        let survey = async { grant(&kube.batched(), pass, &[access::node(&pass.owner, &find_role().await?)]).await };
        return survey.await.or_else(|error| if matches!(error, Error::Aws { .. }) { Err(error) } else { Ok(()) });
    }
    let role = retrying(PROPAGATION / 4, |error| matches!(error, Error::Refused(_)), find_role).await?;
    grant(&kube.patient(), pass, &[access::node(&pass.owner, &role)]).await
}

/// For a group or a pool that has no nodes any more.
pub async fn dismiss_nodes(context: &Context, owner: &Uid, cluster: &ClusterRef, warnings: &mut Faults) -> Result<()> {
    if super::cluster::is_gone(&context.aws, cluster).await? {
        return Ok(());
    }
    let kube = context.kube(&cluster.name, &cluster.site)?.patient();
    match revoke_others(&kube, &Pass::repair(owner.clone(), Owned::default()), &[]).await {
        // A control plane that is broken must not keep its groups, and so itself, from being destroyed.
        Err(error) if error.is_shut_out() || matches!(error, Error::Kubernetes { status: 500.., .. }) => {
            let detail = format!(
                "Cause: {}\n\nIf the cluster stays, run: kubectl delete iamidentitymappings -l {}={owner}",
                error.explained(),
                mark::UID
            );
            warnings.warn("instance_profile", "The role may still join the cluster", detail);
            Ok(())
        }
        outcome => outcome,
    }
}
