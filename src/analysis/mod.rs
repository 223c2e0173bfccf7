//! Statistics, diff, extract, reduce and graphs.

pub mod capture;
pub mod diff;
pub mod extract;
pub mod graph;
pub mod inspect;
mod lineage;
pub mod lint;
pub mod memory;
pub mod origin;
pub mod selection;
pub mod split;
mod structure;
pub(crate) mod subgraph;
pub mod time;
