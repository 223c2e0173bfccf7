//! Lowers a program to what one compiler understands, or refuses it. Only `plan` comes here.
//!
//! Invariant: a compiler is never handed a field that it would silently drop.

mod hlo;
mod host_transfers;
mod optimized;
mod shardings;
mod stablehlo;

use super::read::stored::StoredExecutable;
use super::read::{Code, Program};
use crate::backends::{CodeFormat, CompileOptions, Compiler, Description, Job};
use crate::customcall::{Kernels, Needs, Purpose};
use crate::formats::{self, Language};
use crate::hlo::{Instruction, Module, Shape};
use crate::passes::lowering::{PARTITIONED_IN_PYTHON, stand_in_for_attention};
use crate::source::Source;
use crate::support::error::{Error, Result};
use crate::worker;
pub(super) use hlo::verify_after;
pub(super) use stablehlo::for_version;

/// The flag that lists passes to leave out. Lowering adds to what the user lists.
pub const DISABLED_PASSES: &str = "xla_disable_hlo_passes";

pub(super) struct Lowered<'p> {
    pub input: Input<'p>,
    /// The kernels to register first.
    pub needs: Needs,
    /// What was done to the program, in order.
    pub steps: Vec<String>,
    /// The text that the compiler reads, where the program had to be converted for it.
    pub converted: Option<Source>,
}

pub(super) enum Input<'p> {
    Job(Job),
    Stored(&'p StoredExecutable),
    /// A backend's own file.
    Bare(&'p [u8]),
}

/// One program's way to one compiler.
struct Lowering<'a> {
    program: &'a Program,
    compiler: &'a Description,
    kernels: &'a Kernels,
    needs: Needs,
    steps: Vec<String>,
}

/// With `reoptimize`, an optimized module is compiled anew even where it could run as it is.
pub(super) fn lower<'p>(
    program: &'p Program,
    compiler: &Description,
    kernels: &Kernels,
    reoptimize: bool,
) -> Result<Lowered<'p>> {
    let mut lowering = Lowering {
        program,
        compiler,
        kernels,
        needs: Needs::default(),
        steps: Vec::new(),
    };
    let mut converted = None;
    let input = match (&program.code, compiler.compiler) {
        (Code::Vmfb, Compiler::Iree) => Ok(Input::Bare(program.source.bytes())),
        (_, Compiler::Iree) => lowering.for_iree(&mut converted).map(Input::Job),
        _ if let Some(module) = lowering.with_attention_stand_ins()? => {
            lowering.hlo(&module, reoptimize).map(Input::Job)
        }
        (Code::Hlo(module), _) => lowering.hlo(module, reoptimize).map(Input::Job),
        (Code::Stablehlo, _) if lowering.needs_whole_results() => program
            .module()
            .and_then(|module| lowering.hlo(&module, reoptimize))
            .map(Input::Job),
        (Code::Stablehlo, _) => lowering.stablehlo().map(Input::Job),
        (Code::Executable(stored), _) => {
            lowering.needs = stored.header.needs.clone();
            Ok(Input::Stored(stored))
        }
        (Code::Vmfb, _) => Err(Error::usage(format!(
            "it was compiled by IREE, which {} does not run",
            compiler.device
        ))
        .with_help("name the driver that it was built for, such as --device iree:local-task")),
    };
    let mut input = input.map_err(|error| error.in_source(&program.source))?;
    if let Input::Job(job) = &mut input
        && lowering.may_send_packed_integers()
    {
        job.options.widens_collectives = true;
        let step =
            "send 2-bit integers between devices as bytes, since jaxlib overruns packed arrays";
        lowering.steps.push(step.to_owned());
    }
    Ok(Lowered {
        input,
        needs: lowering.needs,
        steps: lowering.steps,
        converted,
    })
}

impl Lowering<'_> {
    /// jaxlib aborts when a result's sharding spans fewer devices than the program.
    fn needs_whole_results(&self) -> bool {
        let grid = self.program.signature.grid;
        let is_sharded = grid.partitions > 1 && !grid.is_per_partition;
        self.compiler.compiler == Compiler::Jaxlib && is_sharded && grid.replicas > 1
    }

    fn may_send_packed_integers(&self) -> bool {
        let is_narrow = |array: &Shape| {
            let element = array.element_type();
            element.is_integer() && element.bit_width() < 4
        };
        let has_narrow = |each: &Instruction| each.shape.leaves().into_iter().any(is_narrow);
        self.compiler.is_default
            && self.program.signature.grid.devices() > 1
            && match &self.program.code {
                Code::Hlo(module) => module.instructions().any(has_narrow),
                _ => (self.program.source.text())
                    .is_ok_and(|text| text.contains("i2>") || text.contains("ui1>")),
            }
    }

    fn with_attention_stand_ins(&mut self) -> Result<Option<Module>> {
        let is_in_python = |call: &Instruction| call.custom_call_target() == PARTITIONED_IN_PYTHON;
        let may_have_some = self.kernels.purpose() == Purpose::Inspecting
            && match &self.program.code {
                Code::Hlo(module) => module.instructions().any(is_in_python),
                Code::Stablehlo => self.program.source.text()?.contains(PARTITIONED_IN_PYTHON),
                Code::Executable(_) | Code::Vmfb => false,
            };
        if !may_have_some {
            return Ok(None);
        }
        let mut module = self.program.module()?.into_owned();
        if !stand_in_for_attention(&mut module)? {
            return Ok(None);
        }
        const STEP: &str = "stand in for sharded cuDNN attention";
        verify_after(&module, STEP)?;
        self.steps.push(STEP.to_owned());
        worker::note(
            "note: JAX partitions cuDNN's attention in Python, so a stand-in takes its place: it \
             has the same arrays, but neither its workspace nor its time",
        );
        Ok(Some(module))
    }

    fn calls_step(&self) -> String {
        let targets: Vec<&str> = self.needs.targets().collect();
        format!("bind custom calls to their kernels: {}", targets.join(", "))
    }

    fn for_iree(&mut self, converted: &mut Option<Source>) -> Result<Job> {
        let program = self.program;
        let grid = program.signature.grid;
        if grid.replicas > 1 || grid.is_per_partition {
            return Err(
                Error::input("IREE runs one program on one device").with_help("use --device cpu")
            );
        }
        if !matches!(program.code, Code::Stablehlo) {
            let text = formats::write(&*program.module()?, Language::Stablehlo)?;
            let name = format!("{} (as StableHLO)", program.source.name());
            *converted = Some(Source::from_bytes(&name, text)?);
            self.steps
                .push("convert to StableHLO, which is all that IREE reads".to_owned());
        }
        let text = converted.as_ref().unwrap_or(&program.source).text()?;
        Ok(Job {
            format: CodeFormat::Mlir,
            code: self.text_for_iree(text)?.into_bytes(),
            options: CompileOptions::new(grid),
        })
    }
}
