//! StableHLO.
