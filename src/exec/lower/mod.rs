//! Lowers a program to what one compiler understands and gets right, or refuses it.
//!
//! Invariant: a compiler is never handed a field that it would silently drop.

mod hlo;
mod host_transfers;
pub(super) mod optimized;
mod shardings;
mod stablehlo;

use super::read::stored::StoredExecutable;
use super::read::{Code, Program};
use crate::backends::{Backend, CodeFormat, CompileOptions, Compiler, Description, Job};
use crate::customcall::{Kernels, Needs, Platform};
use crate::formats::{self, Language};
use crate::source::Source;
use crate::support::error::{Error, Result};

/// The flag that lists passes to leave out. Lowering adds to what the user lists.
pub(super) const DISABLED_PASSES: &str = "xla_disable_hlo_passes";

pub(super) struct Lowered<'p> {
    pub program: &'p Program,
    pub input: Input<'p>,
    /// The kernels to register first.
    pub needs: Needs,
    /// The text that the compiler reads, where the program had to be converted for it.
    converted: Option<Source>,
}

pub(super) enum Input<'p> {
    Job(Job),
    Stored(&'p StoredExecutable),
    /// A backend's own file.
    Bare(&'p [u8]),
}

impl Lowered<'_> {
    /// What the compiler's errors point into.
    pub fn source(&self) -> &Source {
        self.converted.as_ref().unwrap_or(&self.program.source)
    }
}

/// With `reoptimize`, an optimized module is compiled anew even where it could run as it is.
pub(super) fn lower<'p>(
    program: &'p Program,
    compiler: &Description,
    kernels: &Kernels,
    reoptimize: bool,
) -> Result<Lowered<'p>> {
    let plain = |input, needs| Lowered {
        program,
        input,
        needs,
        converted: None,
    };
    let as_job = |(job, needs)| plain(Input::Job(job), needs);
    let lowered = match (&program.code, compiler.compiler) {
        (Code::Vmfb, Compiler::Iree) => {
            Ok(plain(Input::Bare(program.source.bytes()), Needs::default()))
        }
        (_, Compiler::Iree) => for_iree(program),
        (Code::Hlo(module), _) => {
            hlo::lower(module, program, compiler, kernels, reoptimize).map(as_job)
        }
        (Code::Stablehlo, _) => stablehlo::lower(program, compiler, kernels).map(as_job),
        (Code::Executable(stored), _) => {
            Ok(plain(Input::Stored(stored), stored.header.needs.clone()))
        }
        (Code::Vmfb, _) => Err(Error::usage(format!(
            "it was compiled by IREE, which {} does not run",
            compiler.device
        ))
        .with_help("name the driver that it was built for, such as --device iree:local-task")),
    };
    lowered.map_err(|error| error.in_source(&program.source))
}

/// The rest of the lowering, which needs the running backend. It is left until the cache has
/// missed.
pub(super) fn finish(job: &Job, backend: &dyn Backend) -> Result<Option<Job>> {
    let is_at_risk = job.format == CodeFormat::Mlir && backend.describe().has_known_faults();
    is_at_risk
        .then(|| stablehlo::as_hlo(job, backend))
        .transpose()
}

pub(super) fn platform(compiler: &Description) -> Platform {
    if compiler.is_gpu {
        Platform::Gpu
    } else {
        Platform::Cpu
    }
}

fn for_iree(program: &Program) -> Result<Lowered<'_>> {
    let grid = program.outline.grid;
    if grid.replicas > 1 || grid.is_per_partition {
        return Err(
            Error::input("IREE runs one program on one device").with_help("use --device cpu")
        );
    }
    let converted = match program.code {
        Code::Stablehlo => None,
        _ => {
            let text = formats::write(&*program.module()?, Language::Stablehlo)?;
            Some(Source::from_bytes(
                &format!("{} (as StableHLO)", program.source.name()),
                text,
            )?)
        }
    };
    let text = converted.as_ref().unwrap_or(&program.source).text()?;
    let code = stablehlo::for_iree(text)?.into_bytes();
    let job = Job {
        format: CodeFormat::Mlir,
        code,
        options: CompileOptions::new(grid),
    };
    Ok(Lowered {
        program,
        input: Input::Job(job),
        needs: Needs::default(),
        converted,
    })
}
