//! The `knode_pool` resource.

mod consequences;
mod import;
pub(super) mod schema;

use async_trait::async_trait;

use self::schema::{SCHEMA, parse};
use super::attempt::Attempt;
use super::common::{self, tags_all_of, uid_of};
use super::memo::{Memo, Pending};
use super::node::{self, Stage};
use super::provider::Session;
use super::report::settle;
use crate::checks;
use crate::lifecycle::access::{self, Admission};
use crate::lifecycle::pool::{Design, Pool};
use crate::lifecycle::{self, cluster::is_gone};
use crate::plugin::{Block, Call, Diagnostics, Object, Outcome, Plan, Resource, Value};
use crate::reconcile::{Owned, Pass, wait};
use crate::render::yaml;
use crate::spec::fault::{Draft, Faults};
use crate::spec::pool::PoolSpec;

const WHAT: &str = "node pool";

pub struct PoolResource;

#[async_trait]
impl Resource<Session> for PoolResource {
    fn type_names(&self) -> &'static [&'static str] {
        &["knode_pool", "kcluster_node_pool"]
    }

    fn schema(&self) -> &Block {
        &SCHEMA
    }

    fn validate(&self, config: &Value) -> Diagnostics {
        parse(config).1.into()
    }

    async fn plan(&self, session: &Session, call: &Call, prior: Option<&Object>, config: &Value) -> Outcome<Plan> {
        let mut planned = common::in_prior_spelling(&SCHEMA, prior, config, parse);
        let (draft, faults) = parse(&planned);
        let mut faults = faults.without_warnings();
        let tags = session.tags_all(&draft.spec.node.tags, &draft.gaps);
        let memo = Memo::of_prior(prior)?;
        let applied = prior.and_then(|prior| prior.state.get("user_data").as_str());
        let design = match session.connected() {
            Some(context) => {
                Design::new(&context.aws, &draft, tags.as_ref(), (&memo.pins, applied), &mut faults).await?
            }
            None => Design::default(),
        };
        let known = prior.map(|prior| parse(&prior.state).0.spec.startup_taints).unwrap_or_default();
        checks::pool::startup_taints(&draft.spec, &known, &mut faults);
        let mut faults = common::unless_unchanged(faults, prior, &draft, tags.as_ref(), parse);
        let replaces = node::replaces(prior, &planned);
        planned.merge(outputs(&draft, &design, Stage::Plan));
        planned.merge(common::planned(prior, tags.as_ref()));
        if let Some((prior, context)) =
            prior.zip(session.connected()).filter(|(prior, _)| prior.state != planned && !faults.has_errors())
        {
            consequences::warn(&context.aws, (&prior.state, &planned), &design, &replaces, &mut faults).await?;
        }
        settle(call, faults)?;
        Ok(Plan { object: memo.with(planned), replaces })
    }

    async fn apply(&self, session: &Session, call: &Call, prior: Option<&Value>, planned: &Object) -> Outcome<Object> {
        let context = session.context()?;
        let (draft, tags) = (parse(&planned.state).0, tags_all_of(&planned.state));
        let (spec, node) = (&draft.spec, &draft.spec.node);
        let mut attempt = Attempt::new(call, prior, planned)?;

        let mut faults = Faults::default();
        let held = (&attempt.memo.pins, prior.and_then(|prior| prior.get("user_data").as_str()));
        let design = Design::new(&context.aws, &draft, Some(&tags), held, &mut faults).await?;
        settle(call, faults.without_warnings())?;
        let ((class, node_pool), images) = design
            .node_class
            .as_ref()
            .zip(design.node_pool.as_ref())
            .zip(design.images.as_ref())
            .ok_or_else(common::incomplete)?;

        let (operation, limit) = attempt.limit(&spec.timeouts);
        wait::within(operation, limit, async {
            let pool = Pool::new(context, &node.cluster, &node.name)?.patient();
            pool.await_kinds().await?;
            attempt.memo.has_admitted_role |= access::has_own_role(node);
            let pass = attempt.begin(&pool.marks().await?, WHAT, &node::import_id(node), &Owned::default())?;
            if attempt.memo.pending == Some(Pending::Imported) {
                pool.adopt(&pass.owner).await?;
            }
            let admission = Admission::of(&context.aws, node).await?;
            pool.reconcile(&pass, class, node_pool).await?;
            admission.grant(context, &pass).await?;
            attempt.memo.pins = lifecycle::node::pins(images);
            attempt.converged(&outputs(&draft, &design, Stage::Apply), Owned::default());
            if spec.wait_for_ready {
                pool.await_ready().await?;
            }
            pool.finish(&attempt.id).await
        })
        .await?;
        Ok(attempt.finished())
    }

    async fn delete(&self, session: &Session, call: &Call, prior: &Object) -> Outcome<()> {
        let context = session.context()?;
        let (spec, uid, memo) = (parse(&prior.state).0.spec, uid_of(&prior.state)?, Memo::of(prior)?);
        let cluster = &spec.node.cluster;
        common::same_scope(context, cluster)?;
        let mut warnings = Faults::default();
        let delete = async {
            if is_gone(&context.aws, cluster).await? {
                return Ok(());
            }
            let pool = Pool::new(context, cluster, &spec.node.name)?.patient();
            if pool.marks().await?.taken_over_from(memo.attempt.as_ref()) {
                return Ok(());
            }
            if memo.pending == Some(Pending::Imported) {
                pool.adopt(&uid).await?;
            }
            let dismiss = async {
                if memo.may_have_admitted_role(&spec.node) {
                    access::dismiss_nodes(context, &uid, cluster, &mut warnings).await
                } else {
                    Ok(())
                }
            };
            pool.delete(&uid, dismiss).await
        };
        wait::within("delete", spec.timeouts.delete, delete).await?;
        settle(call, warnings)
    }

    async fn read(&self, session: &Session, call: &Call, prior: &Object) -> Outcome<Option<Object>> {
        let (mut state, mut memo) = (prior.state.clone(), Memo::of(prior)?);
        let Some(context) = session.connected() else { return Ok(Some(prior.clone())) };
        let (aws, draft, uid) = (&*context.aws, parse(&state).0, uid_of(&state)?);
        let node = &draft.spec.node;
        common::same_scope(context, &node.cluster)?;

        let manifests =
            applied_manifest(&state, "node_class_manifest").zip(applied_manifest(&state, "node_pool_manifest"));
        let pass = Pass::survey(uid.clone(), Owned::default());
        let exists = async {
            let pool = Pool::new(context, &node.cluster, &node.name)?.batched();
            match &manifests {
                _ if memo.pending == Some(Pending::Imported) => {
                    Ok(pool.live().await?.inspect(|live| import::show_as_found(&mut state, live)).is_some())
                }
                Some((class, node_pool)) => {
                    pool.reconcile(&pass, class, node_pool).await?;
                    Ok(pass.saw_own_object() || (memo.may_have_remnants() && pool.marks().await?.uid.is_none()))
                }
                None => pool.marks().await.map(|marks| marks.uid == Some(uid)),
            }
        };
        match exists.await {
            Ok(true) => access::survey_nodes(context, &pass, node).await?,
            Ok(false) => return Ok(None),
            Err(error) if !error.is_from_kubernetes() => return Err(error.into()),
            Err(_) if is_gone(aws, &node.cluster).await? => return Ok(None),
            Err(error) => {
                let detail = format!("The plan goes by what was last known. Cause: {}", error.explained());
                call.report(Faults::warning("", "The node pool was not refreshed", detail).into());
                return Ok(Some(prior.clone()));
            }
        }
        let mut drift = pass.drift();
        if memo.pending != Some(Pending::Imported) {
            // The plan reports whatever is at fault.
            let design =
                Design::new(aws, &draft, Some(&tags_all_of(&state)), (&memo.pins, None), &mut Faults::default())
                    .await?;
            if let Some(hardware) = design.hardware {
                drift.extend(lifecycle::node::unpin_outdated(aws, node, hardware.accelerator, &mut memo.pins).await?);
            }
        }
        state.set("drift", memo.drift(drift));
        Ok(Some(memo.with(state)))
    }

    async fn import(&self, session: &Session, _: &Call, id: &str) -> Outcome<Object> {
        Box::pin(import::import(session, id)).await
    }
}

/// A create that failed early has none.
fn applied_manifest(state: &Value, attribute: &str) -> Option<serde_json::Value> {
    serde_saphyr::from_str(state.get(attribute).as_str()?).ok()
}

fn outputs(Draft { spec, gaps }: &Draft<PoolSpec>, design: &Design, stage: Stage) -> Value {
    let images = design.images.as_ref().filter(|images| images.values().all(|chosen| stage.knows(chosen)));
    let ids = images.map(|images| {
        Value::map(images.iter().map(|(architecture, chosen)| (architecture.as_str(), &*chosen.image.id)))
    });
    let mut outputs =
        node::outputs(&spec.node, gaps, design.labels.as_ref(), design.taints.as_ref(), design.user_data.as_deref());
    outputs.set("image_ids", Value::or_unknown(ids));
    outputs.set("node_pool_manifest", Value::or_unknown(design.node_pool.as_ref().map(yaml)));
    outputs.set("node_class_manifest", Value::or_unknown(images.and(design.node_class.as_ref()).map(yaml)));
    outputs
}
