//! Refuses the names of passes that a compiler does not have. XLA would ignore them.

use super::pass_log::{PassLog, without_counter};
use super::xla_flags::{self, ONLY_PASSES};
use crate::backends::{XlaFlag, has_literal};
use crate::components::{self, Component};
use crate::exec::lower::DISABLED_PASSES;
use crate::exec::plan::{BuildOptions, Plan};
use crate::exec::read::Program;
use crate::support::error::{Error, Result, closest};
use crate::support::memo;

pub(in crate::exec) fn check_pass_names(plan: &Plan<'_>, given: &[XlaFlag]) -> Result<()> {
    let compiler = plan.compiler();
    if !compiler.schema.is_xla() {
        return Ok(());
    }
    let environment = xla_flags::environment();
    let lists = environment
        .iter()
        .chain(given)
        .filter(|flag| [DISABLED_PASSES, ONLY_PASSES].contains(&&*flag.name));
    for flag in lists {
        // Newer releases take a pipeline before a name, and the number of a run after it.
        let names = flag
            .value
            .split(',')
            .filter_map(|name| name.rsplit('/').next()?.split(':').next())
            .map(without_counter);
        for name in names.filter(|name| !name.is_empty() && !name.starts_with('@')) {
            // XLA_FLAGS is set for all of a machine's compilers.
            let in_gpu_plugin = || {
                let plugin = components::find_any(&[Component::Cuda13, Component::Cuda12])
                    .ok()
                    .flatten();
                !given.contains(flag)
                    && plugin.is_some_and(|plugin| has_literal(&plugin.path, name))
            };
            let usual = usual_passes(plan)?;
            let near = closest(name, usual.iter().map(String::as_str));
            let is_misspelt = near.is_some_and(|near| {
                near != name && near.replace('_', "-") == name.replace('_', "-")
            });
            // A pass that runs only on some modules still has its name in the library.
            if near == Some(name) || !is_misspelt && (compiler.has_literal(name) || in_gpu_plugin())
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
fn usual_passes(beside: &Plan<'_>) -> Result<Vec<String>> {
    const SMALLEST: &str =
        "HloModule m\nENTRY main {\n x = f32[2] parameter(0)\n ROOT y = f32[2] negate(x)\n}";
    let compiler = beside.compiler();
    let identity = format!(
        "{} {} {}",
        compiler.digest,
        compiler.is_gpu,
        xla_flags::text()
    );
    memo::remembered("passes-2", &identity, || {
        let program = Program::from_module(crate::hlo::text::parse(SMALLEST)?)?;
        let options = BuildOptions::default();
        let log = PassLog::record(&beside.with(&program, &options)?, &options, None)?;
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
