//! The flags that say what `run` holds its results against.

use std::path::{Path, PathBuf};

use xlatool::diagnose::Reference;
use xlatool::diagnose::checks::Checks;
use xlatool::diagnose::expected::{Expectation, Expected};
use xlatool::formats::capture::NonFinite;
use xlatool::support::error::Result;
use xlatool::tensor::Tolerance;

use crate::runtime_args::not_negative;

#[derive(clap::Args)]
#[command(next_help_heading = "Checks",  group = clap::ArgGroup::new("traced").multiple(true))]
pub struct CheckArgs {
    /// What a result should be, such as @out0.npy. One for each result, in order, or one @want.npz
    /// for all. `_` skips a result.
    #[arg(long, value_name = "SPEC")]
    expect: Vec<Expectation>,
    /// Leave the results that --expect has no array for unchecked.
    #[arg(long, requires = "expect")]
    expect_partial: bool,
    /// Compare the results with those of another device, without --plugin and --xla-flag; or of the
    /// program op by op on one device: `unoptimized` in its own types, `exact` in f64.
    #[arg(long, value_name = "REFERENCE")]
    reference: Option<Reference>,
    /// The relative tolerance [default: by element type].
    #[arg(long, value_parser = not_negative)]
    rtol: Option<f64>,
    /// The absolute tolerance [default: by element type].
    #[arg(long, value_parser = not_negative)]
    atol: Option<f64>,
    /// Accept a result that is all NaN on both sides.
    #[arg(long)]
    allow_nan: bool,
    /// When the reference differs, name the instruction where that starts. With `exact`, rank the
    /// source lines by the error that each adds.
    #[arg(long, requires = "reference", group = "traced")]
    localize: bool,
    /// When a result has a NaN, name the instruction that makes it, and the overflow behind that.
    #[arg(long, group = "traced")]
    find_nan: bool,
    /// The same for an infinity.
    #[arg(long, group = "traced", conflicts_with = "find_nan")]
    find_inf: bool,
    /// Write that instruction into this folder, with its real operands.
    #[arg(long, value_name = "DIR", requires = "traced")]
    save_repro: Option<PathBuf>,
    /// Compare this many executions bit for bit.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..))]
    check_determinism: Option<u32>,
}

impl CheckArgs {
    pub fn determinism_runs(&self) -> usize {
        self.check_determinism.unwrap_or(0) as usize
    }

    pub fn expected_files(&self) -> Vec<&Path> {
        self.expect.iter().filter_map(Expectation::file).collect()
    }

    pub fn read(&self) -> Result<Checks<'_>> {
        let tolerance = Tolerance {
            rtol: self.rtol,
            atol: self.atol,
            allows_all_nan: self.allow_nan,
        };
        Ok(Checks {
            expected: Expected::read(&self.expect, self.expect_partial, tolerance)?,
            reference: self.reference.clone(),
            tolerance,
            localize: self.localize,
            sought: match (self.find_nan, self.find_inf) {
                (true, _) => Some(NonFinite::Nan),
                (_, true) => Some(NonFinite::Inf),
                _ => None,
            },
            save_repro: self.save_repro.clone(),
        })
    }
}
