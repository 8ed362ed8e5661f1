//! Refreshing a group.

use super::held_version;
use super::schema::parse;
use crate::lifecycle::group::{self, Design, Found, Running};
use crate::lifecycle::{Context, access, efa, image};
use crate::plugin::{Object, Outcome};
use crate::reconcile::Pass;
use crate::render::scaling_group::hook_timeout;
use crate::resources::common::{self, tags_all_of, uid_of};
use crate::resources::memo::{Memo, Pending};
use crate::spec::fault::Faults;

/// `None` when nothing of the resource is left.
pub async fn refresh(context: &Context, prior: &Object) -> Outcome<Option<Object>> {
    let (mut state, mut memo) = (prior.state.clone(), Memo::of(prior)?);
    let (aws, spec, uid) = (&*context.aws, parse(&state).0.spec, uid_of(&state)?);
    let node = &spec.node;
    common::same_scope(context, &node.cluster)?;

    let found = Found::for_refresh(context, &node.cluster.name, &node.name).await?;
    if found.marks().taken_over_from(memo.attempt.as_ref()) {
        return Ok(None);
    }
    if let Some(group) = found.own_group(&uid) {
        // A roll or a drain has moved the bounds.
        if !group::is_rolling(group) {
            state.set("min_size", group.min);
            state.set("max_size", group.max);
        }
        if !state.get("desired_size").is_null() {
            state.set("desired_size", group::own_size(group));
        }
    }
    let design = match memo.pending {
        Some(Pending::Imported) => Design::default(),
        // The plan reports whatever is at fault.
        _ => {
            Design::new(aws, &parse(&state).0, Some(&tags_all_of(&state)), &memo.held(), &mut Faults::default()).await?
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
    memo.seen = None;
    if let Some(version) = version.as_ref().filter(|_| design.complete().is_some()) {
        memo.seen = Running::new(context, &spec, &found, &pass.owner).survey(&pass, &design, version).await?;
        access::survey_nodes(context, &pass, node).await?;
    }
    if memo.pending.is_none() && memo.hook_timeout != hook_timeout(&spec) {
        pass.note(format!("Auto Scaling group {} lacks its lifecycle hook", found.name));
    }
    let mut drift = pass.drift();
    if let Some((hardware, images)) = design.hardware.as_ref().zip(design.images.as_ref()) {
        let (newer, notes) = image::refresh(aws, node, (hardware.accelerator, images), &mut memo.pins).await?;
        memo.newer = newer;
        drift.extend(notes);
    }
    if let Some(chosen) = design.image().filter(|chosen| state.get("image_id").as_str() == Some(&chosen.image.id)) {
        state.set("image_name", chosen.image.name.as_str());
    }
    let has_source = |source: &String| design.image().is_none_or(|chosen| chosen.source == *source);
    memo.template = version.filter(|version| has_source(&version.image_source)).map(|version| version.digest);
    state.set("launch_template_id", found.template.map(|template| template.id));
    state.set("drift", memo.drift(drift));
    Ok(Some(memo.with(state)))
}
