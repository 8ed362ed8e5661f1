//! Finds out the settings of a pool that exists, and takes over one that the provider did not make.

use itertools::Itertools;
use kcluster_core::render::names::mark;
use kcluster_core::render::{node_class, node_pool, yaml};
use kcluster_core::resolve::pool::applied_manifest;
use kcluster_core::spec::cluster_ref::ClusterRef;
use kcluster_core::spec::ids::Uid;
use kcluster_core::spec::image::Pins;
use kcluster_core::translate;
use serde_json::{Value, json};

use super::{Pool, managed_fields};
use crate::kube::karpenter;
use crate::kube::object::{self, Object};
use crate::reconcile::{Error, Result};

/// A NodePool, and the class that it launches from, whatever its name.
pub struct Live {
    pool: Object,
    class: Option<Object>,
}

impl Pool<'_> {
    pub async fn live(&self) -> Result<Option<Live>> {
        let found = object::find(&self.kube, &karpenter::node_pool(self.name)).await?;
        let Some(pool) = found.filter(|pool| !pool.is_being_deleted()) else { return Ok(None) };
        let class = karpenter::node_class(pool.text(karpenter::CLASS_NAME).unwrap_or(self.name));
        Ok(Some(Live { class: object::find(&self.kube, &class).await?, pool }))
    }

    /// The class of the pool's name is to be the pool's alone, so no other nodes may depend on it.
    pub async fn refuse_if_class_is_shared(&self) -> Result<()> {
        let (name, users) = (self.name, karpenter::users_of(&self.kube, self.name).await?);
        let others = users.iter().filter(|user| *user != name).join(", ");
        let class = object::find(&self.kube, &karpenter::node_class(name)).await?;
        let detail = if !others.is_empty() {
            format!(
                "The EC2NodeClass {name} also serves {others}, whose nodes would change with it. \
                 Import and apply those first, which gives each a class of its own."
            )
        } else if users.is_empty() && class.is_some_and(|class| !class.marks().contains_key(mark::UID)) {
            format!("The pool's class must be called {name}, and an unused EC2NodeClass has that name. Delete it.")
        } else {
            return Ok(());
        };
        Err(Error::refused("name", "The pool cannot be taken over", detail))
    }

    /// Marks those of the two objects that are nobody's, and as finished, so that no create takes them for its own.
    pub async fn adopt(&self, owner: &Uid) -> Result<()> {
        for address in [karpenter::node_class(self.name), karpenter::node_pool(self.name)] {
            if object::find(&self.kube, &address).await?.is_some_and(|found| !found.marks().contains_key(mark::UID)) {
                self.refuse_if_class_is_shared().await?;
                let marks = json!({ "labels": { mark::UID: owner }, "annotations": { mark::FINISHED: owner } });
                object::patch_metadata(&self.kube, &address, marks).await?;
            }
        }
        Ok(())
    }
}

impl Live {
    /// A create can be killed between the two marks of [`Pool::finish`].
    pub fn is_finished(&self) -> bool {
        self.class.iter().chain([&self.pool]).all(|object| object.marks().contains_key(mark::FINISHED))
    }

    /// Empty unless the provider made the class.
    pub fn pins(&self) -> Pins {
        let marks = self.class.as_ref().map(Object::marks).unwrap_or_default();
        marks.get(mark::IMAGE_PINS).and_then(|pins| serde_json::from_str(pins).ok()).unwrap_or_default()
    }

    pub fn node_class(&self) -> &Value {
        self.class.as_ref().map_or(&Value::Null, Object::json)
    }

    pub fn node_pool(&self) -> &Value {
        self.pool.json()
    }

    pub fn user_data(&self) -> Option<&str> {
        self.class.as_ref()?.text("/spec/userData")
    }

    pub fn lacks_raid(&self) -> bool {
        self.class.as_ref().is_some_and(|class| class.text("/spec/instanceStorePolicy").is_none())
    }

    /// All is spelled out. What no setting can say shows in a plan, as a change to the manifests.
    pub fn settings(&self, cluster: &ClusterRef) -> Value {
        translate::pool::settings(cluster, self.pool.json(), self.class.as_ref().map(Object::json))
    }

    /// Makes the manifests in the state say what the objects do, so that a plan shows all that an apply would change.
    pub fn show_as_found(&self, state: &mut kcluster_schema::Value) {
        let (class, pool) = self
            .manifests(applied_manifest(state, "node_class_manifest"), applied_manifest(state, "node_pool_manifest"));
        state.set("node_class_manifest", class.as_ref().map(yaml));
        state.set("node_pool_manifest", yaml(&pool));
    }

    /// The class's and the pool's manifests, changed to say what the objects do.
    fn manifests(&self, class: Option<Value>, pool: Option<Value>) -> (Option<Value>, Value) {
        let of_class = managed_fields(&node_class::MANAGED_FIELDS, &node_class::optional_fields(), class.iter());
        let of_pool = managed_fields(&node_pool::MANAGED_FIELDS, &node_pool::OPTIONAL_FIELDS, pool.iter());
        let overlaid = |live: &Object, manifest: Option<Value>, fields| {
            let mut manifest = live.overlaid_on(manifest.unwrap_or_default(), fields);
            manifest["metadata"]["name"] = json!(live.text("/metadata/name"));
            manifest
        };
        // A class of another name is left behind, so the nodes lose even what the provider does not manage.
        let is_left = |live: &Object| live.text("/metadata/name") != self.pool.text("/metadata/name");
        let class_fields = |live| if is_left(live) { &["/spec"][..] } else { &of_class[..] };
        (
            self.class.as_ref().map(|live| overlaid(live, class, class_fields(live))),
            overlaid(&self.pool, pool, &of_pool[..]),
        )
    }
}
