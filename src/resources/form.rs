//! The blocks that a configuration can hold, for those who write one.

use super::{cluster, group, pool, provider};
use crate::plugin::{Block, Value};
use crate::spec::fault::Faults;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Provider,
    ClusterData,
    Cluster,
    Group,
    Pool,
}

impl Form {
    pub fn schema(self) -> &'static Block {
        match self {
            Self::Provider => &provider::SCHEMA,
            Self::ClusterData => &cluster::data_source::SCHEMA,
            Self::Cluster => &cluster::schema::SCHEMA,
            Self::Group => &group::schema::SCHEMA,
            Self::Pool => &pool::schema::SCHEMA,
        }
    }

    /// What `validate` would say.
    pub fn faults(self, configuration: &Value) -> Faults {
        match self {
            Self::Provider => provider::parse(configuration).1,
            Self::ClusterData => cluster::data_source::parse(configuration).1,
            Self::Cluster => cluster::parse(configuration).1,
            Self::Group => group::schema::validate(configuration),
            Self::Pool => pool::schema::parse(configuration).1,
        }
    }
}
