//! `xlatool compile`: compiles a module, and stores or shows what the compiler made.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use xlatool::backends::device::Device;
use xlatool::backends::target::Target;
use xlatool::backends::target::gpu::GpuTarget;
use xlatool::backends::{Property, iree};
use xlatool::customcall::Purpose;
use xlatool::exec::timing::show_ms;
use xlatool::exec::{Compilation, CompileReport, Destination, Program};
use xlatool::hlo::Joined;
use xlatool::support::error::{Error, Result};
use xlatool::support::files;
use xlatool::support::settings::Size;
use xlatool::support::table::Table;
use xlatool::tensor::ArrayType;

use crate::dump_args::DumpArgs;
use crate::module_io::output_file;
use crate::runtime_args::{CompilerArgs, ProgramArgs};
use crate::target_args::TopologyArgs;
use crate::{pass_report, terminal};

const EXAMPLES: &str = "\
Examples:
  xlatool compile model.hlo -o model.exe                   then: xlatool run model.exe
  xlatool compile model.mlir --emit optimized-hlo
  xlatool compile model.mlir --time-passes
  xlatool compile model.mlir --emit passes -o stages
  xlatool compile model.hlo --device cuda:0 --emit ptx -o model.ptx
  xlatool compile model.hlo --target h100 --emit report --json
  xlatool compile model.hlo --target gfx942:xnack- --emit hsaco -o kernels";

/// Compile a module for a device or a target, without running it.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Compile {
    /// A module, a capture or a dump; `-` is standard input.
    file: PathBuf,
    /// Where to write; standard output by default. For hsaco and passes, a folder.
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// A device as `run` takes it [default: XLATOOL_DEVICE, else cpu].
    #[arg(short, long)]
    device: Option<Device>,
    /// Compile with no card present. With XLA: a card such as h100, or a dump's
    /// gpu_target_config.pbtxt. With IREE: host, vulkan, sm_90, or an AMD key such as gfx942:xnack-.
    #[arg(short, long, value_parser = any_target)]
    target: Option<AnyTarget>,
    #[command(flatten)]
    topology: TopologyArgs,
    /// What to write [default: executable, or vmfb with IREE].
    #[arg(long, value_name = "KIND")]
    emit: Option<Emit>,
    /// Show where compiling spends its time: passes, autotuning, and each kernel with its line.
    #[arg(long, conflicts_with = "emit")]
    time_passes: bool,
    /// Write the report, the passes or their times as JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    program: ProgramArgs,
    #[command(flatten)]
    compiler: CompilerArgs,
    #[command(flatten)]
    dump: DumpArgs,
}

#[derive(Clone)]
enum AnyTarget {
    Xla(GpuTarget),
    Iree(Target),
}

fn any_target(text: &str) -> Result<AnyTarget> {
    match text.parse() {
        Ok(target) => Ok(AnyTarget::Iree(target)),
        Err(error)
            if ["sm", "gfx", "amdgcn"]
                .iter()
                .any(|start| text.starts_with(start))
                && !std::path::Path::new(text).exists() =>
        {
            Err(error)
        }
        Err(_) => text.parse().map(AnyTarget::Xla).map_err(|error: Error| {
            Error::usage(format!(
                "{}; IREE takes host, vulkan, sm_90, gfx942 and the like",
                error.message()
            ))
        }),
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Emit {
    /// A file that `xlatool run` takes.
    Executable,
    /// The module after XLA's passes.
    OptimizedHlo,
    /// The optimized LLVM IR of the kernels.
    Llvm,
    /// The PTX of the kernels, on an NVIDIA card.
    Ptx,
    /// Cost, memory use, and each array's layout, sharding and memory kind.
    Report,
    /// The passes that change the module. With -o DIR, the module after each, for `diff`.
    Passes,
    /// An IREE module, which `xlatool run --device iree:DRIVER` takes.
    Vmfb,
    /// An AMD code object for each kernel.
    Hsaco,
}

impl Compile {
    pub fn run(self) -> Result<ExitCode> {
        self.program.refuse_unused_seed()?;
        let (cards, target) = self.targets()?;
        let device = self.compiler.route.device(match &self.target {
            Some(AnyTarget::Xla(_)) => Some(&Device::CUDA),
            _ => self.device.as_ref(),
        })?;
        let emit = self.emit(target)?;
        let purpose = match (cards, emit) {
            (None, _) => Purpose::Running,
            (Some(_), Emit::Executable) => Purpose::Storing,
            (Some(_), _) => Purpose::Inspecting,
        };
        let options = self
            .compiler
            .build_options(self.program.kernels.read()?.for_purpose(purpose));
        let mut read = self.program.read_options(&device);
        read.platform = match target {
            Some(Target::Cuda(_)) => "cuda",
            Some(Target::Amdgpu(_)) => "rocm",
            _ => read.platform,
        };
        let program = Program::read(self.dump.read(&self.file)?, &read)?;
        self.program.check_shapes(&program)?;
        ProgramArgs::refuse_unused_shapes(&[&program])?;
        let destination = match (cards, target) {
            (Some(cards), _) => Destination::Cards(&device, cards, self.topology.topology),
            (_, Some(target)) => Destination::Iree(target),
            _ => Destination::LikeDevice(&device),
        };
        self.write(
            &Compilation::new(&program, destination, &options, self.compiler.timeout)?,
            emit,
        )?;
        Ok(ExitCode::SUCCESS)
    }

    fn write(&self, compilation: &Compilation<'_>, emit: Emit) -> Result<()> {
        let product = match emit {
            Emit::Report if self.time_passes => return self.time_passes(compilation),
            Emit::Passes => {
                let folder = output_file(&self.output);
                let earlier = folder.map(pass_report::earlier_stages).transpose()?;
                let (_dump, stages) = compilation.stages()?;
                if let Some((folder, earlier)) = folder.zip(earlier) {
                    pass_report::write_stages(&stages, folder, earlier)?;
                }
                match self.json {
                    true => terminal::json(&serde_json::json!({"stages": stages}))?.into(),
                    false => pass_report::stages(&stages).into(),
                }
            }
            Emit::Executable => compilation.executable()?,
            Emit::OptimizedHlo => compilation.optimized_hlo()?.into(),
            Emit::Llvm => compilation.llvm()?.into(),
            Emit::Ptx => compilation.ptx()?.into(),
            Emit::Report if self.json => terminal::json(&compilation.report()?)?.into(),
            Emit::Report => describe(&compilation.report()?).into(),
            Emit::Vmfb => compilation.code()?,
            Emit::Hsaco => self.write_code_objects(&compilation.code()?)?.into(),
        };
        match emit {
            // `-o` is their folder, and the product is its listing.
            Emit::Hsaco | Emit::Passes => terminal::emit(None, &product),
            _ => terminal::emit(self.output.as_deref(), &product),
        }
    }

    fn time_passes(&self, compilation: &Compilation<'_>) -> Result<()> {
        let times = compilation.pass_times()?;
        let text = match self.json {
            true => terminal::json(&times)?,
            false => pass_report::times(&times),
        };
        terminal::emit(self.output.as_deref(), text.as_bytes())?;
        Error::all(times.timeout)
    }

    /// The cards for XLA, or the target for IREE.
    fn targets(&self) -> Result<(Option<&GpuTarget>, Option<Target>)> {
        let for_iree = match &self.target {
            Some(AnyTarget::Xla(_)) if self.device.is_some() => {
                return Err(Error::usage("a --target card stands in for --device")
                    .with_help("leave one of them out"));
            }
            Some(AnyTarget::Xla(cards)) => return Ok((Some(cards), None)),
            Some(AnyTarget::Iree(_))
                if self.topology.topology.is_some() || self.compiler.route.plugin.is_some() =>
            {
                return Err(Error::usage("IREE takes neither --topology nor --plugin")
                    .with_help("for XLA, name a card: --target h100"));
            }
            Some(AnyTarget::Iree(target)) => Some(*target),
            None => None,
        };
        let target = match (&self.device, for_iree) {
            (None, Some(target)) => Some(target),
            (named, _) => Device::or_default(named.as_ref())?.iree_target(for_iree)?,
        };
        Ok((None, target))
    }

    fn emit(&self, target: Option<Target>) -> Result<Emit> {
        let default = if self.json || self.time_passes {
            Emit::Report
        } else if target.is_some() {
            Emit::Vmfb
        } else {
            Emit::Executable
        };
        let emit = self.emit.unwrap_or(default);
        let is_for_terminal = self.output.is_none() && std::io::stdout().is_terminal();
        let (fault, fix) = match (emit, target) {
            _ if self.json && ![Emit::Report, Emit::Passes].contains(&emit) => {
                ("--json goes with a report", "use --emit report")
            }
            (Emit::Executable | Emit::Vmfb, _) if is_for_terminal => (
                "compiled code cannot be printed on a terminal",
                "name a file with -o",
            ),
            (Emit::Hsaco, Some(Target::Amdgpu(_))) if output_file(&self.output).is_none() => {
                ("code objects go into a folder", "name it with -o")
            }
            (Emit::Hsaco, Some(Target::Amdgpu(_))) | (Emit::Vmfb, Some(_)) => return Ok(emit),
            (Emit::Hsaco, _) => (
                "code objects are for AMD cards",
                "add a --target such as gfx942",
            ),
            (Emit::Vmfb, None) => ("a vmfb needs a target", "add --target host, or another"),
            (_, Some(_)) => (
                "IREE emits only vmfb and hsaco",
                "the other kinds come from XLA: use --device, or a card such as --target h100",
            ),
            (_, None) => return Ok(emit),
        };
        Err(Error::usage(fault).with_help(fix))
    }

    /// Gives their paths, one a line.
    fn write_code_objects(&self, vmfb: &[u8]) -> Result<String> {
        let folder = self.output.clone().unwrap_or_default();
        let objects = iree::code_objects(vmfb);
        if objects.is_empty() {
            return Err(Error::input(
                "the module has no AMD kernel: it computes nothing, or was compiled for another \
                 target",
            ));
        }
        let names: Vec<String> = objects
            .iter()
            .map(|object| format!("{}.hsaco", object.name))
            .collect();
        let is_foreign = |name: &String| name.ends_with(".hsaco") && !names.contains(name);
        if let Some(other) = files::names_in(&folder).into_iter().find(is_foreign) {
            return Err(Error::usage(format!(
                "{} holds {other}, a kernel of another module",
                folder.display()
            ))
            .with_help("remove it, or give -o a new folder"));
        }
        files::create_folder(&folder)?;
        let mut replacements = files::Replacements::default();
        let mut listing = String::new();
        for (object, name) in objects.iter().zip(names) {
            let path = folder.join(name);
            replacements.prepare(&path, object.bytes)?;
            listing += &format!("{}\n", path.display());
        }
        replacements.commit(terminal::note).map(|()| listing)
    }
}

fn describe(report: &CompileReport) -> String {
    let mut figures = Table::new(&["on each device", ""]).numbers_from(1);
    for (name, value) in &report.cost {
        if let Property::Float(value @ 1.0..) = value {
            figures.row([name.clone(), format!("{value:.0}")]);
        }
    }
    let memory = report.memory;
    let uses = [
        ("arguments", memory.argument_bytes),
        ("outputs", memory.output_bytes),
        ("aliased", memory.alias_bytes),
        ("temporaries", memory.temporary_bytes),
        ("code", memory.code_bytes),
    ];
    for (name, bytes) in uses {
        figures.row([
            format!("memory for {name}"),
            Size(bytes.max(0) as u64).to_string(),
        ]);
    }
    let mut arrays = Table::new(&["array", "shape", "shard", "layout", "sharding", "memory"]);
    for array in report.parameters.iter().chain(&report.outputs) {
        arrays.row([
            array.names().to_string(),
            ArrayType(array.element_type, &array.shape).to_string(),
            format!("[{}]", Joined(&array.shard_shape, ",")),
            format!("{{{}}}", Joined(&array.minor_to_major, ",")),
            array.sharding.clone().unwrap_or_else(|| "-".to_owned()),
            array.memory_kind.clone() + if array.donated { ", donated" } else { "" },
        ]);
    }
    let CompileReport {
        module,
        device,
        plugin,
        ..
    } = report;
    format!(
        "{module} for {device}, compiled by {plugin} in {}\n\n{figures}\n{arrays}",
        show_ms(report.compile_ms)
    )
}
