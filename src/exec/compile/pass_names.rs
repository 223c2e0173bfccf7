//! Refuses the names of passes that a compiler does not have. XLA would ignore them.

use std::path::Path;

use super::pass_log::PassLog;
use super::{BuildOptions, flags};
use crate::backends::{Backend, XlaFlag};
use crate::components::{self, Component};
use crate::exec::lower::DISABLED_PASSES;
use crate::exec::read::Program;
use crate::support::error::{Error, Result, closest};
use crate::support::mapping::Bytes;
use crate::support::memo;

const ONLY_PASSES: &str = "xla_enable_hlo_passes_only";

pub(in crate::exec) fn check_pass_names(backend: &dyn Backend, given: &[XlaFlag]) -> Result<()> {
    let compiler = backend.describe();
    let (Some(library), true) = (&compiler.library, compiler.schema.is_xla()) else {
        return Ok(());
    };
    let environment = flags::environment();
    let lists = environment
        .iter()
        .chain(given)
        .filter(|flag| [DISABLED_PASSES, ONLY_PASSES].contains(&&*flag.name));
    for flag in lists {
        // Newer releases take a pipeline before a name, and the number of a run after it.
        let names = flag
            .value
            .split(',')
            .filter_map(|name| name.rsplit('/').next()?.split(':').next());
        for name in names.filter(|name| !name.is_empty() && !name.starts_with('@')) {
            // XLA_FLAGS is set for all of a machine's compilers.
            let in_gpu_plugin = || {
                let plugin = components::find_any(&[Component::Cuda13, Component::Cuda12])
                    .ok()
                    .flatten();
                !given.contains(flag)
                    && plugin.is_some_and(|plugin| has_literal(&plugin.path, name))
            };
            let usual = usual_passes(backend)?;
            let near = closest(name, usual.iter().map(String::as_str));
            let is_misspelt = near.is_some_and(|near| {
                near != name && near.replace('_', "-") == name.replace('_', "-")
            });
            if near == Some(name) || !is_misspelt && (has_literal(library, name) || in_gpu_plugin())
            {
                continue;
            }
            return Err(Error::usage(format!(
                "{} names `{name}`, and {} has no such pass",
                flag.name, compiler.title
            ))
            .with_help("`xlatool compile --time-passes --json` lists those that run on a module")
            .suggesting(name, usual.iter().map(String::as_str)));
        }
    }
    Ok(())
}

/// Those that run on any module.
fn usual_passes(backend: &dyn Backend) -> Result<Vec<String>> {
    const SMALLEST: &str =
        "HloModule m\nENTRY main {\n x = f32[2] parameter(0)\n ROOT y = f32[2] negate(x)\n}";
    let compiler = backend.describe();
    let identity = format!(
        "{} {} {}",
        compiler.digest,
        compiler.is_gpu,
        flags::environment_text()
    );
    memo::remembered("passes-1", &identity, || {
        let program = Program::from_module(crate::hlo::text::parse(SMALLEST)?)?;
        let log = PassLog::record(backend, &program, &BuildOptions::default(), None)?;
        let names = log.names(true);
        log.outcome.map(|_| names).or_else(|error| {
            if error.fault() == crate::support::error::Fault::Input {
                Ok(Vec::new())
            } else {
                Err(error)
            }
        })
    })
}

/// A pass that runs only on some modules still has its name in the library.
fn has_literal(library: &Path, name: &str) -> bool {
    let image = std::fs::File::open(library).and_then(|file| Bytes::of_file(&file, u64::MAX, true));
    let literal = format!("\0{name}\0");
    // The linker keeps only the longer of two literals that end alike.
    let literal = if name.contains(['-', '_']) {
        &literal[1..]
    } else {
        &literal
    };
    image
        .ok()
        .flatten()
        .is_none_or(|image| memchr::memmem::find(&image, literal.as_bytes()).is_some())
}
