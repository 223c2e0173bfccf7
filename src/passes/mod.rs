//! Transformations of HLO modules.
