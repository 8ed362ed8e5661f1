//! Persistent volumes, as far as a drain must wait for them.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::api::storage::v1::VolumeAttachment;

use super::Kube;
use crate::reconcile::Result;

pub struct Attachment {
    pub node: String,
    /// The PersistentVolume.
    pub volume: String,
}

/// Those of the whole cluster: they cannot be selected by node.
pub async fn attachments(kube: &Kube) -> Result<Vec<Attachment>> {
    let all: Vec<VolumeAttachment> = kube.list("/apis/storage.k8s.io/v1/volumeattachments", "").await?;
    let attachment = |VolumeAttachment { spec, .. }| {
        Some(Attachment { node: spec.node_name, volume: spec.source.persistent_volume_name? })
    };
    Ok(all.into_iter().filter_map(attachment).collect())
}

/// The PersistentVolume that a claim is bound to.
pub async fn of_claim(kube: &Kube, namespace: &str, name: &str) -> Result<Option<String>> {
    let path = format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}");
    Ok(kube.get::<PersistentVolumeClaim>(&path).await?.and_then(|claim| claim.spec?.volume_name))
}
