//! What both kinds of cluster do alike.

pub mod eks;
pub mod import;

use itertools::Itertools;

use super::ownership::new_uid;
use super::record::{Ledger, Record};
use super::{Context, self_managed};
use crate::aws::{self, Aws};
use crate::checks;
use crate::checks::role::DEFAULT_POLICY_QUOTA;
use crate::reconcile::{Error, Owned, Result};
use crate::render::names::{self, mark};
use crate::render::{control_plane_role, role};
use crate::spec::cluster::{ClusterSpec, Kind};
use crate::spec::cluster_ref::{ClusterRef, Site};
use crate::spec::fault::Faults;
use crate::spec::ids::{ClusterName, Uid};
use crate::spec::tags::Tags;

/// `tags` are the user's with the provider's defaults, if both are known.
pub async fn check(aws: &Aws, spec: &ClusterSpec, tags: Option<&Tags>, faults: &mut Faults) -> Result<()> {
    checks::cluster::partition(spec, &aws.scope.region, faults);
    check_roles(aws, spec, faults).await?;
    let Some(tags) = tags else { return Ok(()) };
    checks::cluster::tags(tags, "tags", faults);
    let (later, why) = match spec.kind {
        Kind::Eks(_) => (1, "the provider's two marks of ownership"),
        Kind::SelfManaged(_) => (5, "the provider's six names and marks"),
    };
    checks::limits::tag_count(&names::cluster_tags(&spec.name, tags), later, why, faults);
    Ok(())
}

/// `tags` are the user's with the provider's defaults.
pub fn owned(spec: &ClusterSpec, tags: &Tags) -> Owned {
    let of_members = spec.self_managed().into_iter().flat_map(|settings| &settings.control_plane.policy_arns);
    let policies = spec.node_role.policy_arns.iter().chain(of_members);
    Owned { tag_keys: tags.keys().cloned().collect(), attachments: policies.map(ToString::to_string).collect() }
}

async fn check_roles(aws: &Aws, spec: &ClusterSpec, faults: &mut Faults) -> Result<()> {
    let (scope, nodes) = (&aws.scope, &spec.node_role);
    let roles = match &spec.kind {
        // Measured with all that it may come to hold.
        Kind::Eks(_) => vec![("node_role", role::eks_node_role(scope, &spec.name, nodes, true), &nodes.policy_arns)],
        Kind::SelfManaged(settings) => vec![
            ("node_role", role::kubeadm_node_role(scope, spec, settings), &nodes.policy_arns),
            (
                "control_plane",
                control_plane_role::role(scope, spec, settings, &new_uid()),
                &settings.control_plane.policy_arns,
            ),
        ],
    };
    for (block, role, added) in roles {
        let may_exceed = role.policy_arns.len() > DEFAULT_POLICY_QUOTA;
        let quota = if may_exceed { aws::managed_policy::quota(aws).await? } else { None };
        checks::role::attached_policies(role.policy_arns.len(), block, quota.unwrap_or(DEFAULT_POLICY_QUOTA), faults);
        checks::role::inline_policies(role.inline_policies.values().flatten(), block, faults);
        // One of the account's own may be made by the same apply.
        for arn in added.iter().filter(|arn| arn.starts_with(&scope.managed_policy_arn(""))).collect_vec() {
            if !aws::managed_policy::exists(aws, arn).await? {
                checks::role::missing_policy(arn, block, faults);
            }
        }
    }
    Ok(())
}

/// A cluster that this provider has set up, from AWS alone, for those who have no state of it.
pub async fn look_up(aws: &Aws, name: &ClusterName) -> Result<(Record, Site)> {
    let missing = |cause: &str| {
        let detail = format!(
            "{cause} {name} in {} of account {}. Check the name, or apply its kcluster first.",
            aws.scope.region, aws.scope.account
        );
        Error::refused("name", "No such cluster", detail)
    };
    let record = Record::find(aws, name).await?.filter(|record| record.finished.is_some());
    let record = record.ok_or_else(|| missing("This provider has not set up a cluster called"))?;
    let site = match &record.eks {
        Some(settings) => eks::find_site(aws, name, settings).await?,
        None => record.built().map(|built| built.site.clone()),
    };
    Ok((record, site.ok_or_else(|| missing("There is no running cluster called"))?))
}

/// Whether the cluster no longer exists, and so neither does anything in it.
pub async fn is_gone(aws: &Aws, cluster: &ClusterRef) -> Result<bool> {
    if cluster.site.kubeadm.is_some() {
        // One that has lost only its volumes can be restored.
        let (volumes, interfaces) =
            tokio::try_join!(aws::volume::find(aws, &cluster.uid), aws::vpc::interface::find(aws, &cluster.uid))?;
        return Ok(volumes.is_empty() && interfaces.is_empty());
    }
    Ok(eks::running_eks(aws, &cluster.name).await?.is_none_or(|eks| eks.site.endpoint != cluster.site.endpoint))
}

/// `remembered` is what the state knows of a self-managed cluster, in case its record is missing.
pub async fn delete(
    context: &Context,
    spec: &ClusterSpec,
    (owner, failed_attempt): (&Uid, Option<&Uid>),
    remembered: Option<&Ledger>,
    faults: &mut Faults,
) -> Result<()> {
    let (aws, name) = (&*context.aws, &spec.name);
    let mut record = Record::find(aws, name).await?;
    let name_is_anothers = record.take_if(|record| record.uid != *owner).is_some();
    if record.as_ref().is_some_and(|record| record.marks().taken_over_from(failed_attempt)) {
        return Ok(());
    }
    let never_finished = record.as_ref().is_some_and(|record| record.finished.is_none());
    if spec.deletion_protection {
        refuse_unless_unfinished(name, record.as_ref())?;
    }
    // Instances carry only the cluster's name, so under another's record they are that cluster's.
    if !name_is_anothers {
        refuse_while_in_use(aws, owner, name).await?;
    }
    if spec.eks().is_some() {
        eks::detach(context, spec, owner, record.as_ref(), faults).await?;
    } else {
        let ledger = record.as_ref().and_then(|record| record.self_managed.as_ref()).or(remembered);
        self_managed::teardown(context, spec, owner, ledger.filter(|_| !never_finished && !name_is_anothers), faults)
            .await?;
    }
    if record.is_some() {
        aws::parameter::delete(aws, &names::record(name)).await?;
    }
    Ok(())
}

/// For a cluster that has `deletion_protection`. A create that failed must be replaceable, since a tainted resource
/// cannot be updated to lift the protection.
pub fn refuse_unless_unfinished(name: &ClusterName, record: Option<&Record>) -> Result<()> {
    if record.is_some_and(|record| record.finished.is_none()) {
        return Ok(());
    }
    let detail = format!(
        "The cluster {name} has deletion_protection. To destroy or replace it, first apply with that set to false. \
         If it is tainted, `tofu untaint` (or terraform untaint) keeps it."
    );
    Err(Error::refused("deletion_protection", "The cluster is protected", detail))
}

/// Groups and pools in other root modules are not destroyed first, and their nodes would be locked out.
async fn refuse_while_in_use(aws: &Aws, owner: &Uid, cluster: &ClusterName) -> Result<()> {
    let mut users = aws::scaling_group::with_tag(aws, mark::CLUSTER_UID, owner)
        .await?
        .into_iter()
        .map(|group| group.name)
        .collect_vec();
    let instances = aws::instance::with_tag(aws, mark::CLUSTER, cluster).await?.into_iter();
    users.extend(instances.filter(|instance| !instance.tags.contains_key(mark::MEMBER)).map(|instance| instance.id));
    if users.is_empty() {
        return Ok(());
    }
    let detail = format!(
        "{} Auto Scaling groups and instances still belong to the cluster, among them {}. Destroy their groups and pools first.",
        users.len(),
        users.iter().take(5).join(", ")
    );
    Err(Error::refused("", "The cluster still has nodes", detail))
}
