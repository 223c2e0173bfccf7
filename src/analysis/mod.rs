//! Statistics, diff, extract, reduce and graphs.

pub mod extract;
pub mod reduce;
mod subgraph;
