//! The provider block, the resources and the data sources: their schemas, and the mapping between
//! Terraform's values and the layers below.

mod attempt;
mod cluster;
mod cluster_ref;
mod common;
mod consequence;
mod credentials;
mod form;
mod group;
mod health;
mod memo;
mod names;
mod node;
mod pool;
mod provider;
mod reader;
mod report;

#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod properties;

pub use form::Form;
pub use provider::Kcluster;

/// What configurations name as the provider's `source`.
pub const PROVIDER_ADDRESS: &str = "terraform.local/kcluster/kcluster";
