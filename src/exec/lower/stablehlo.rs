//! Lowers StableHLO text, with no MLIR library wherever it can.

use std::borrow::Cow;

use super::{hlo, platform};
use crate::backends::{Backend, CodeFormat, CompileOptions, Description, Grid, Job};
use crate::customcall::{Kernels, Needs};
use crate::exec::read::{Program, entry};
use crate::hlo::Module;
use crate::passes::lowering;
use crate::stablehlo::{self, Version, opaque_constants, scan};
use crate::support::error::Result;
use crate::worker;

pub(super) fn lower(
    program: &Program,
    compiler: &Description,
    kernels: &Kernels,
) -> Result<(Job, Needs)> {
    let (text, needs) = kernels.prepare_mlir(program.source.text()?, platform(compiler))?;
    Ok((job(&text, program.outline.grid, compiler)?, needs))
}

/// For text whose custom calls are ready.
pub(super) fn job(text: &str, grid: Grid, compiler: &Description) -> Result<Job> {
    let text = match compiler.stablehlo_version {
        Some(version) => for_version(text, version)?,
        None => Cow::Borrowed(text),
    };
    let uses_shardy = ["sdy.mesh", "mesh<"]
        .iter()
        .any(|sign| scan::find_outside_strings(&text, sign).next().is_some());
    // XLA starts at `main`, and our entry may be the only function under another name.
    let entry = scan::entry_function(&text)?;
    let mut edits = scan::Edits::default();
    if entry.name != "main" {
        let main = if entry.name_piece.text.starts_with('@') {
            "@main"
        } else {
            "\"main\""
        };
        edits.replace(entry.name_piece.span(), main);
    }
    let options = CompileOptions {
        uses_shardy,
        ..CompileOptions::new(grid)
    };
    Ok(Job {
        format: CodeFormat::Mlir,
        code: edits.apply(&text).into_bytes(),
        options,
    })
}

pub(super) fn for_iree(text: &str) -> Result<String> {
    /// The last one before `fma`, `exp2` and `log2`, which IREE does not know.
    const VERSION: Version = [1, 20, 0];
    Ok(for_version(text, VERSION)?.into_owned())
}

fn for_version(text: &str, version: Version) -> Result<Cow<'_, str>> {
    stablehlo::lower(text, version, &|module| {
        lowering::expand_newer_ops(module, version)
    })
}

/// Has the compiler convert the text with its constants hidden, so that it folds none and HLO's
/// remedies apply.
pub(super) fn as_hlo(job: &Job, backend: &dyn Backend) -> Result<Job> {
    let hidden = opaque_constants::hide(&String::from_utf8_lossy(&job.code));
    let mut module: Module = match backend.convert(&Job { code: hidden.into_bytes(), ..job.clone() }) {
        Ok(module) => module,
        // If the text itself is at fault, this error points at it.
        Err(_) => backend.convert(job).inspect(|_| {
            worker::note(
                "warning: the plugin needs this module's constants to convert it, and may fold them wrongly; \
                 `xlatool parse --to hlo` converts it safely",
            );
        })?,
    };
    opaque_constants::reveal(&mut module)?;
    entry::flatten(&mut module);
    hlo::job(module, job.options.clone(), backend.describe())
}
