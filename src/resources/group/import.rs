//! Importing a group.

use serde_json::json;

use super::schema::{SCHEMA, parse};
use super::{WHAT, outputs};
use crate::aws::Aws;
use crate::lifecycle::group::{Design, Found};
use crate::lifecycle::{self, access, efa};
use crate::plugin::{Object, Outcome, Value};
use crate::reconcile::Result;
use crate::resources::common::tags_all_of;
use crate::resources::memo::{Memo, Pending};
use crate::resources::node::{Import, Stage};
use crate::resources::provider::Session;
use crate::spec::tags::Tags;
use crate::translate;

pub async fn import(session: &Session, id: &str) -> Outcome<Object> {
    let context = session.context()?;
    let (aws, import) = (&*context.aws, Import::look_up(context, &SCHEMA, id).await?);
    let found = Found::observe(aws, &import.cluster.name, &import.name).await?;
    let uid = found.marks().uid.ok_or_else(|| import.missing(WHAT))?;
    let mut memo = Memo { pending: Some(Pending::Imported), efa_group: efa::find(aws, &uid).await?, ..Memo::default() };
    let Some(((version, mut template), group)) = found.contents(aws).await?.zip(found.lasting_group()) else {
        return Ok(memo.with(import.state(&json!({}), &uid)));
    };
    if let Some(adapters) = &mut template.efa {
        adapters.security_group = memo.efa_group.clone().unwrap_or_default();
    }
    let mut settings = translate::group::settings(&import.cluster, &import.name, &template, &group.settings());
    let images = lifecycle::node::image_of(aws, &version).await?;
    import.name_image(&mut settings, &images);
    memo.pins = lifecycle::node::pins(&images);
    let (held, no_tags) = (&memo, &Tags::new());
    let render = |configuration: Value| async move {
        let design = design(aws, &configuration, no_tags, held).await?;
        Ok(design
            .map(|design| (design.image().map(|image| image.source.clone()), design.template, design.scaling_group)))
    };
    import.simplify(&mut settings, render).await?;

    let mut state = import.state(&settings, &uid);
    session.part_tags(&mut state);
    let (draft, design) =
        (parse(&state).0, design(aws, &state, &tags_all_of(&state), &memo).await?.unwrap_or_default());
    state.merge(outputs(&draft, &design, Stage::Apply).filled_from(&Value::Null));
    state.set("user_data", version.user_data);
    state.set("image_id", version.image_id);
    state.set("launch_template_version", version.number);
    memo.has_admitted_role = access::has_own_role(&draft.spec.node);
    if let Some(wanted) = design.complete() {
        (memo.owned, memo.pending) =
            (wanted.owned().as_imported(), (!found.is_finished()).then_some(Pending::Unfinished));
    }
    Ok(memo.with(state))
}

/// `None` if the configuration is at fault.
async fn design(aws: &Aws, configuration: &Value, tags: &Tags, memo: &Memo) -> Result<Option<Design>> {
    let (draft, mut faults) = parse(configuration);
    let design = Design::new(aws, &draft, Some(tags), memo.held(), &mut faults).await?;
    Ok((!faults.has_errors()).then_some(design))
}
