//! Prepares, compiles, runs and times programs.

pub mod worker;
