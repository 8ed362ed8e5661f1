//! Refreshing a pool.

use super::schema::parse;
use super::{applied, applied_manifest, import, outputs};
use crate::lifecycle::cluster::is_gone;
use crate::lifecycle::pool::{Design, Pool};
use crate::lifecycle::{Context, access, image};
use crate::plugin::{Call, Object, Outcome};
use crate::reconcile::{Owned, Pass};
use crate::resources::common::{self, tags_all_of, uid_of};
use crate::resources::memo::{Memo, Pending};
use crate::spec::fault::Faults;

/// `None` when nothing of the resource is left.
pub async fn refresh(context: &Context, call: &Call, prior: &Object) -> Outcome<Option<Object>> {
    let (mut state, mut memo) = (prior.state.clone(), Memo::of(prior)?);
    let (aws, draft, uid) = (&*context.aws, parse(&state).0, uid_of(&state)?);
    let node = &draft.spec.node;
    common::same_scope(context, &node.cluster)?;

    // The plan reports whatever is at fault.
    let applied = applied(Some(&state), memo.pins.clone());
    let design = Design::new(aws, &draft, Some(&tags_all_of(&state)), &applied, &mut Faults::default()).await?;
    let mut of_images = Vec::new();
    if let Some((hardware, images)) = design.hardware.as_ref().zip(design.images.as_ref()) {
        (memo.newer, of_images) = image::refresh(aws, node, (hardware.accelerator, images), &mut memo.pins).await?;
    }
    let outputs = outputs(&draft, &design);
    if outputs.get("image_ids") == state.get("image_ids") {
        state.set("image_names", outputs.get("image_names").clone());
    }

    let manifests = applied_manifest(&state, "node_class_manifest").zip(applied_manifest(&state, "node_pool_manifest"));
    let pass = Pass::survey(uid.clone(), Owned::default());
    let exists = async {
        let pool = Pool::new(context, &node.cluster, &node.name)?.batched();
        match &manifests {
            _ if memo.pending == Some(Pending::Imported) => {
                Ok(pool.live().await?.inspect(|live| import::show_as_found(&mut state, live)).is_some())
            }
            _ if pool.marks().await?.taken_over_from(memo.attempt.as_ref()) => Ok(false),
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
            return Ok(Some(memo.with(state)));
        }
    }
    state.set("drift", memo.drift(pass.drift().into_iter().chain(of_images)));
    Ok(Some(memo.with(state)))
}
