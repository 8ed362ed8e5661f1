//! Importing a cluster.

use super::outputs::Outputs;
use super::schema::{SCHEMA, parse};
use crate::lifecycle::{self, cluster, self_managed};
use crate::plugin::{Call, Diagnostics, Object, Outcome, Value};
use crate::resources::common::tags_all_of;
use crate::resources::memo::{Memo, Pending};
use crate::resources::provider::Session;
use crate::spec::fault::{Faults, Gaps};
use crate::spec::ids::ClusterName;
use crate::translate::merge;

pub async fn import(session: &Session, call: &Call, id: &str) -> Outcome<Object> {
    let name: ClusterName = id.parse().map_err(|cause| Diagnostics::error("Invalid import id", format!("{cause}")))?;
    let context = session.context()?;
    let (aws, outputs) = (&*context.aws, Outputs::look_up(context, &name).await?);
    let state_of = |settings: &serde_json::Value| {
        let mut state = SCHEMA.without_defaults(&Value::from_json(settings.clone()));
        state.merge(outputs.values(&Gaps::default()));
        state
    };
    let mut settings = cluster::import::settings(aws, &name, &outputs.record).await?;
    let mut memo = Memo { ledger: outputs.record.self_managed.clone(), ..Memo::default() };
    if let Some(ledger) = &outputs.record.self_managed {
        let (more, images) = self_managed::import::from_aws(aws, &outputs.cluster_ref(), ledger).await?;
        merge(&mut settings, more);
        (memo.pins, memo.pending) = (lifecycle::image::pins(&images), images.is_empty().then_some(Pending::Imported));
        let spec = parse(&state_of(&settings)).0.spec;
        match self_managed::import::from_kubernetes(context, &spec, &outputs.record.uid, &outputs.site).await {
            Err(error) if error.is_from_kubernetes() => {
                let detail = format!(
                    "A generated configuration lacks admin_principal_arns and addon blocks, so add those before you apply. Cause: {}",
                    error.explained()
                );
                call.report(
                    Faults::single("", "Administrators and add-ons were not imported", detail).into_warnings().into(),
                );
                memo.pending = Some(Pending::Imported);
            }
            more => merge(&mut settings, more?),
        }
    }
    let mut state = state_of(&settings);
    session.part_tags(&mut state);
    memo.owned = cluster::owned(&parse(&state).0.spec, &tags_all_of(&state)).as_imported();
    Ok(memo.with(state))
}
