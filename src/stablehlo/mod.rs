//! StableHLO.

pub mod scan;
