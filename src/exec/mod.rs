//! Prepares, compiles, runs and times programs.
