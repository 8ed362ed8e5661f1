//! All that the provider decides without I/O: specs, checks, rendering, the steps of a roll, and the way back from
//! objects to settings. `docs/architecture.md` explains the layers.

// First, for its macros.
#[macro_use]
pub mod spec;

mod catalog;
pub mod checks;
pub mod config;
pub mod consequences;
pub mod convert;
mod error;
pub mod instance_options;
pub mod ownership;
pub mod preflight;
pub mod render;
pub mod repair;
pub mod resolve;
pub mod roll;
#[cfg(test)]
mod testing;
pub mod translate;

pub use catalog::{Catalog, Surroundings};
pub use error::{Error, Result};
