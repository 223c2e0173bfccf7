//! The passes of XLA that a bisection may leave out.

use crate::backends::XlaFlag;
use crate::diagnose::trial::Trial;
use crate::exec::{self, DISABLED_PASSES};
use crate::support::error::{Error, Result};

/// Parts of the names of passes without which XLA gives wrong numbers, or code that never ends, and
/// no error. Where any other pass is needed, the compiler says so.
const NEEDED: [&str; 12] = [
    "copy-insertion",
    "layout-assignment",
    "layout_normalization",
    "flatten-call-graph",
    "sub-byte-size-setter",
    "float-normalization",
    "dynamic_padder",
    "comparison-expander",
    "stable-sort-expander",
    "fusion-wrapper",
    "config-assigner",
    "convert_triton_gemm_config",
];
/// It runs the transformations that a program has registered, which are none here. No flag reaches
/// it, since XLA gives it a new number each time.
const USERS_TRANSFORMS: &str = "apply-xla-transforms";

pub struct Passes {
    /// Those that run and may be left out, in their order.
    pub optional: Vec<String>,
    /// The optional passes that change the module.
    pub active: Vec<String>,
    /// Those that change the module, and that it needs to be valid.
    pub kept: Vec<String>,
    disabled_by_user: Vec<String>,
}

impl Passes {
    pub fn of(trial: &Trial<'_>) -> Result<Self> {
        let disabled_by_user = exec::disabled_passes(trial.program, &trial.options.build.flags)?;
        let log = trial.compiling(|compilation| compilation.pass_log())?;
        let mut names = log.names(false);
        names.retain(|name| !disabled_by_user.contains(name) && name != USERS_TRANSFORMS);
        if names.is_empty() {
            log.outcome?;
            return Err(Error::usage("XLA runs no pass on this module")
                .with_help("an optimized module goes through the passes with --reoptimize"));
        }
        // A compilation that fails does not tell which passes change the module.
        let stages = log
            .outcome
            .and_then(|_| trial.compiling(|compilation| compilation.stages()));
        let is_active = |name: &String| {
            let in_file_name = name.replace(['/', '\\', '[', ']', ' '], "_");
            match &stages {
                Ok((_folder, stages)) => stages.iter().any(|stage| stage.pass == in_file_name),
                Err(_) => true,
            }
        };
        let (needed, optional): (Vec<_>, Vec<_>) = names
            .into_iter()
            .partition(|name| NEEDED.iter().any(|part| name.contains(part)));
        Ok(Self {
            active: optional.clone().into_iter().filter(is_active).collect(),
            kept: needed.into_iter().filter(is_active).collect(),
            optional,
            disabled_by_user,
        })
    }

    /// The flag that leaves out `chosen`. It replaces the user's own list, so it repeats that.
    pub fn without(&self, chosen: &[String]) -> XlaFlag {
        let all = [&self.disabled_by_user, chosen].concat();
        XlaFlag::new(DISABLED_PASSES, &all.join(","))
    }
}
