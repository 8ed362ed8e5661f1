//! The settings of groups and pools that go to EC2 as they are. Each is declared, rendered and read back here.

use kcluster_schema::Change::ReplacesNodes;
use kcluster_schema::{Attribute as A, Type};
use serde_json::{Value, json};

use crate::config::output::LAUNCH;
use crate::config::reader::Reader;
use crate::translate::Source;

#[derive(Clone, Debug, PartialEq)]
pub struct InstanceOptions {
    pub detailed_monitoring: bool,
    pub metadata_hop_limit: i32,
}

impl Default for InstanceOptions {
    fn default() -> Self {
        Self { detailed_monitoring: false, metadata_hop_limit: 1 }
    }
}

impl InstanceOptions {
    pub fn attributes() -> impl Iterator<Item = A> {
        let defaults = Self::default();
        let attributes = [
            A::optional("detailed_monitoring", Type::Bool, "CloudWatch's metrics for every minute, at a charge.")
                .default(defaults.detailed_monitoring),
            A::optional("metadata_hop_limit", Type::Number, "Above 1, pods can use the node's role.")
                .default(defaults.metadata_hop_limit),
        ];
        attributes.into_iter().map(|attribute| attribute.effect(ReplacesNodes, LAUNCH))
    }

    pub fn read(root: &Reader) -> Self {
        Self {
            detailed_monitoring: root.at("detailed_monitoring").flag().unwrap_or_default(),
            metadata_hop_limit: root.at("metadata_hop_limit").integer(1..=64).unwrap_or_default(),
        }
    }

    /// By attribute, for import and for a launch template's digests. Those are stored in AWS, so these keys never
    /// change, and a new one must be null unless its setting is used.
    pub fn settings(&self) -> Value {
        // No `..`, so that a new field cannot be forgotten here.
        let Self { detailed_monitoring, metadata_hop_limit } = self;
        json!({
            "detailed_monitoring": detailed_monitoring.then_some(true),
            "metadata_hop_limit": metadata_hop_limit,
        })
    }

    /// The fields of an EC2NodeClass that the provider decides only once it has set them.
    pub const OPTIONAL_FIELDS: &[&str] = &["/spec/detailedMonitoring"];

    /// Their part of an EC2NodeClass's `spec`.
    pub fn node_class(&self) -> Value {
        json!({
            "detailedMonitoring": self.detailed_monitoring.then_some(true),
            "metadataOptions": { "httpPutResponseHopLimit": self.metadata_hop_limit },
        })
    }

    pub fn settings_of_node_class(class: &Source) -> Value {
        json!({
            "detailed_monitoring": class.flag("spec.detailedMonitoring").filter(|is_on| *is_on),
            "metadata_hop_limit": class.integer("spec.metadataOptions.httpPutResponseHopLimit"),
        })
    }
}
