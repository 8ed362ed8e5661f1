//! The `kinstance_group` resource.

mod consequences;
mod import;
pub(super) mod schema;

use async_trait::async_trait;

use self::consequences::Change;
use self::schema::{SCHEMA, parse};
use super::attempt::Attempt;
use super::common::{self, tags_all_of, uid_of};
use super::memo::{Memo, Pending};
use super::node::{self, Stage};
use super::provider::Session;
use super::report::settle;
use crate::lifecycle::access::{self, Admission};
use crate::lifecycle::group::{Design, Found, Running};
use crate::lifecycle::{self, efa};
use crate::plugin::{Block, Call, Diagnostics, Object, Outcome, Plan, Resource, Value};
use crate::reconcile::{Pass, carries_uid, wait};
use crate::render::launch_template::LaunchTemplate;
use crate::render::names;
use crate::spec::fault::{Draft, Faults};
use crate::spec::group::GroupSpec;

const WHAT: &str = "instance group";

pub struct GroupResource;

#[async_trait]
impl Resource<Session> for GroupResource {
    fn type_names(&self) -> &'static [&'static str] {
        &["kinstance_group", "kcluster_instance_group"]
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
        let design = match session.connected() {
            Some(context) => Design::new(&context.aws, &draft, tags.as_ref(), memo.held(), &mut faults).await?,
            None => Design::default(),
        };
        let replaces = node::replaces(prior, &planned);
        planned.merge(outputs(&draft, &design, Stage::Plan));
        planned.merge(common::planned(prior, tags.as_ref()));

        let held = |name| prior.map(|prior| prior.state.get(name).clone()).filter(|value| !value.is_null());
        let digest = design
            .template
            .as_ref()
            .filter(|_| design.image().is_some_and(|image| image.is_fixed))
            .map(|template| template.digest());
        let template_stays = digest.is_some() && digest == memo.template;
        planned.set("launch_template_id", Value::or_unknown(held("launch_template_id")));
        planned.set(
            "launch_template_version",
            Value::or_unknown(held("launch_template_version").filter(|_| template_stays)),
        );
        let mut faults = common::unless_unchanged(faults, prior, &draft, tags.as_ref(), parse);
        if let Some((Object { state: prior, .. }, context)) =
            prior.zip(session.connected()).filter(|(prior, _)| prior.state != planned && !faults.has_errors())
        {
            let change = Change { prior, planned: &planned, draft: &draft, design: &design, replaces: &replaces };
            change.warn(&context.aws, &mut faults).await?;
        }
        settle(call, faults)?;
        Ok(Plan { object: memo.with(planned), replaces })
    }

    async fn apply(&self, session: &Session, call: &Call, prior: Option<&Value>, planned: &Object) -> Outcome<Object> {
        let context = session.context()?;
        let (aws, draft, tags) = (&*context.aws, parse(&planned.state).0, tags_all_of(&planned.state));
        let (spec, node) = (&draft.spec, &draft.spec.node);
        let mut attempt = Attempt::new(call, prior, planned)?;
        let was_unfinished = attempt.memo.pending == Some(Pending::Unfinished);

        let mut faults = Faults::default();
        let mut design = Design::new(aws, &draft, Some(&tags), attempt.memo.held(), &mut faults).await?;
        lifecycle::group::check_at_apply(aws, spec, &mut faults).await?;
        settle(call, faults.without_warnings())?;
        let (owned, pins) =
            (design.complete().map(|wanted| wanted.owned()), design.images.as_ref().map(lifecycle::node::pins));
        let (owned, pins) = owned.zip(pins).ok_or_else(common::incomplete)?;

        let (operation, limit) = attempt.limit(&spec.timeouts);
        wait::within(operation, limit, async {
            let found = Found::observe(aws, &node.cluster.name, &node.name).await?;
            attempt.memo.has_admitted_role |= access::has_own_role(node);
            let mut marks = found.marks();
            if spec.efa {
                attempt.memo.efa_group.get_or_insert_default();
                if attempt.is_create() && marks.uid.is_none() {
                    marks.uid = efa::unfinished_owner(aws, node).await?;
                }
            }
            let pass = attempt.begin(&marks, WHAT, &node::import_id(node), &owned)?;
            let admission = Admission::of(aws, node).await?;
            if let Some(LaunchTemplate { efa: Some(adapters), tags, .. }) = &mut design.template {
                attempt.memo.efa_group = efa::reconcile(aws, &pass, node, tags).await?;
                adapters.security_group = attempt.memo.efa_group.clone().unwrap_or_default();
            }
            let running = Running::new(context, spec, &found, &pass.owner);
            if let Some(group) = &mut design.scaling_group {
                group.size = running.reserve().await?;
            }
            let Some(wanted) = design.complete() else { return Ok(()) };
            let version = found.converge(aws, &pass, &wanted, prior.and_then(held_version)).await?;
            admission.grant(context, &pass).await?;
            // Until this is done the state keeps the prior settings, so that a plan names what is left to roll out.
            let was_off = prior.is_some_and(|prior| !parse(prior).0.spec.rolls);
            running.update(&pass, &wanted, design.equipment, was_unfinished || was_off).await?;
            if !spec.efa && attempt.memo.efa_group.is_some() && efa::release(aws, &pass.owner).await? {
                attempt.memo.efa_group = None;
            }

            let mut outputs = outputs(&draft, &design, Stage::Apply);
            outputs.set("launch_template_id", version.template_id.as_str());
            outputs.set("launch_template_version", version.number);
            (attempt.memo.template, attempt.memo.pins) = (Some(version.digest), pins);
            attempt.converged(&outputs, owned);

            // An update that adds no instance does not wait: a node that is sick for other reasons must not block it.
            let before = running.size_before();
            let count = spec.size.desired.unwrap_or(before.min(spec.size.max).max(spec.size.min));
            if let Some(id) = design.awaited_reservations.first().filter(|_| count > 0) {
                let detail = format!(
                    "No instance can launch until {id} starts, so apply does not wait. Auto Scaling keeps trying."
                );
                let warning = Faults::warning("capacity_reservation.ids", "The reservation has not started", detail);
                call.report(warning.into());
            } else if spec.wait_for_nodes && count > 0 && (prior.is_none() || was_unfinished || count > before) {
                running.joining(design.equipment)?.await_nodes(count).await?;
            }
            found.finish(aws, &version.template_id, &attempt.id).await
        })
        .await?;
        Ok(attempt.finished())
    }

    async fn delete(&self, session: &Session, call: &Call, prior: &Object) -> Outcome<()> {
        let context = session.context()?;
        let (spec, uid, memo) = (parse(&prior.state).0.spec, uid_of(&prior.state)?, Memo::of(prior)?);
        common::same_scope(context, &spec.node.cluster)?;
        let mut warnings = Faults::default();
        let delete = async {
            let found = Found::observe(&context.aws, &spec.node.cluster.name, &spec.node.name).await?;
            if found.marks().taken_over_from(memo.attempt.as_ref()) {
                return Ok(());
            }
            Running::new(context, &spec, &found, &uid).drain_all(&mut warnings).await?;
            let what_instances_used = async {
                if spec.efa || memo.efa_group.is_some() {
                    efa::delete(&context.aws, &uid).await?;
                }
                if memo.may_have_admitted_role(&spec.node) {
                    access::dismiss_nodes(context, &uid, &spec.node.cluster, &mut warnings).await?;
                }
                Ok(())
            };
            found.delete(&context.aws, &uid, what_instances_used).await
        };
        let deleted = wait::within("delete", spec.timeouts.delete, delete).await;
        call.report(warnings.into());
        Ok(deleted?)
    }

    async fn read(&self, session: &Session, _: &Call, prior: &Object) -> Outcome<Option<Object>> {
        let (mut state, mut memo) = (prior.state.clone(), Memo::of(prior)?);
        let Some(context) = session.connected() else { return Ok(Some(prior.clone())) };
        let (aws, spec, uid) = (&*context.aws, parse(&state).0.spec, uid_of(&state)?);
        let node = &spec.node;
        common::same_scope(context, &node.cluster)?;

        let found = Found::for_refresh(context, &node.cluster.name, &node.name).await?;
        if let Some(group) =
            found.lasting_group().filter(|group| carries_uid(&group.tags, &uid) && !lifecycle::group::is_rolling(group))
        {
            state.set("min_size", group.min);
            state.set("max_size", group.max);
            if !state.get("desired_size").is_null() {
                state.set("desired_size", group.desired);
            }
        }
        let design = match memo.pending {
            Some(Pending::Imported) => Design::default(),
            // The plan reports whatever is at fault.
            _ => {
                Design::new(aws, &parse(&state).0, Some(&tags_all_of(&state)), memo.held(), &mut Faults::default())
                    .await?
            }
        };
        let pass = Pass::survey(uid, memo.owned.clone());
        let version = found.survey(aws, &pass, design.complete().as_ref(), held_version(&state)).await?;
        let has_remnants = memo.may_have_remnants() && found.template.is_none() && found.group.is_none();
        if !(pass.saw_own_object() || has_remnants) {
            return Ok(None);
        }
        if let Some(template) = design.template.as_ref().filter(|template| template.efa.is_some()) {
            memo.efa_group = Some(efa::reconcile(aws, &pass, node, &template.tags).await?.unwrap_or_default());
        }
        if let Some((wanted, version)) = design.complete().zip(version.as_ref()) {
            Running::new(context, &spec, &found, &pass.owner)
                .survey(&pass, &wanted.standard(), Some(version.number))
                .await?;
            access::survey_nodes(context, &pass, node).await?;
        }
        memo.template = version.map(|version| version.digest);
        state.set("launch_template_id", found.template.map(|template| template.id));
        let mut drift = pass.drift();
        if let Some(hardware) = &design.hardware {
            drift.extend(lifecycle::node::unpin_outdated(aws, node, hardware.accelerator, &mut memo.pins).await?);
        }
        state.set("drift", memo.drift(drift));
        Ok(Some(memo.with(state)))
    }

    async fn import(&self, session: &Session, _: &Call, id: &str) -> Outcome<Object> {
        Box::pin(import::import(session, id)).await
    }
}

fn held_version(state: &Value) -> Option<i64> {
    match state.get("launch_template_version") {
        Value::Integer(number) => Some(*number),
        _ => None,
    }
}

fn outputs(Draft { spec, gaps }: &Draft<GroupSpec>, design: &Design, stage: Stage) -> Value {
    let (node, cluster) = (&spec.node, &spec.node.cluster);
    let name = gaps
        .settled(&["name", "cluster.name", "cluster.region"])
        .then(|| names::of_group(&cluster.scope.region, &cluster.name, &node.name));
    let architecture = design.hardware.as_ref().and_then(|hardware| hardware.architectures.first());
    let image = design.image().filter(|chosen| stage.knows(chosen));
    let mut outputs =
        node::outputs(node, gaps, design.labels.as_ref(), design.taints.as_ref(), design.user_data.as_deref());
    outputs.set("autoscaling_group_name", Value::or_unknown(name));
    outputs.set("architecture", Value::or_unknown(architecture.map(|architecture| architecture.as_str())));
    outputs.set("image_id", Value::or_unknown(image.map(|chosen| &*chosen.image.id)));
    outputs
}
