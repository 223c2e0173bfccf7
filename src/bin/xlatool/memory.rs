//! `xlatool memory`: whether a program fits, and what holds its memory.

use std::path::PathBuf;
use std::process::ExitCode;

use xlatool::analysis::memory::tables::{buffer_table, group_table};
use xlatool::analysis::memory::{self, Buffer};
use xlatool::analysis::origin::Grouping;
use xlatool::backends::device::Device;
use xlatool::backends::target::gpu::GpuTarget;
use xlatool::customcall::Purpose;
use xlatool::diagnose::memory::MemoryReport;
use xlatool::exec::{Destination, Program};
use xlatool::formats::dump::Stage;
use xlatool::source::Source;
use xlatool::support::error::{Error, Result};
use xlatool::support::settings::Size;
use xlatool::support::table::printable;

use crate::dump_args::DumpArgs;
use crate::given_flags::{self, KERNELS};
use crate::runtime_args::{CompilerArgs, ProgramArgs};
use crate::target_args::TopologyArgs;
use crate::terminal::{self, count};

/// Show a program's peak memory on one device, the buffers that make it, and their source lines.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xlatool memory dump/ --module train_step               from the dump's own buffer assignment
  xlatool memory llama.hlo --target h100 --topology 64x8    with no GPU
  xlatool memory model.mlir --by scope -o memory.html
  xlatool memory model.hlo --target a100 --limit 60G     exits with 1 above that")]
pub struct Memory {
    /// A module or a dump folder; `-` is standard input.
    file: PathBuf,
    /// The device to compile for [default: as dumped, else XLATOOL_DEVICE, else cpu].
    #[arg(short, long, conflicts_with = "target")]
    device: Option<Device>,
    /// Compile for a card that need not be here, such as h100, or for a dump's
    /// gpu_target_config.pbtxt.
    #[arg(short, long, value_name = "CARD")]
    target: Option<GpuTarget>,
    #[command(flatten)]
    topology: TopologyArgs,
    /// Sum the buffers at the peak.
    #[arg(long)]
    by: Option<Grouping>,
    /// How many rows to show.
    #[arg(long, value_name = "N", default_value_t = 10, conflicts_with = "json")]
    top: usize,
    /// Exit with 1 if the peak is above this, such as 60G.
    #[arg(long, value_name = "SIZE")]
    limit: Option<Size>,
    /// Write a page that charts memory over the program.
    #[arg(short, long, value_name = "PAGE.html")]
    output: Option<PathBuf>,
    /// Print one JSON object, with every list in full.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    program: ProgramArgs,
    #[command(flatten)]
    compiler: CompilerArgs,
    #[command(flatten)]
    dump: DumpArgs,
}

impl Memory {
    pub fn run(self) -> Result<ExitCode> {
        self.program.refuse_unused_seed()?;
        let mut report = self.report(self.dump.read(&self.file)?)?;
        report.groups = self.by.map(|by| report.usage.groups(by));
        if let Some(path) = &self.output {
            let by = self.by.unwrap_or_else(|| report.usage.finest_grouping());
            terminal::emit(
                Some(path),
                memory::page(&report.usage, by, report.capacity_bytes).as_bytes(),
            )?;
        }
        match self.json {
            true => terminal::print_json(&report)?,
            false => terminal::print(self.describe(&report))?,
        }
        match self.limit.filter(|limit| report.usage.peak_bytes > limit.0) {
            Some(limit) => Err(Error::input(format!(
                "the peak of {} is above the limit of {limit}",
                Size(report.usage.peak_bytes)
            ))
            .with_code("memory::limit")),
            None => Ok(ExitCode::SUCCESS),
        }
    }

    fn asks_to_compile(&self) -> bool {
        let stage = self.dump.selection().stage;
        self.device.is_some()
            || self.target.is_some()
            || stage.is_some_and(|stage| stage != Stage::Optimized)
            || self.compiler.changes_the_code()
            || self.program.changes_the_code()
    }

    fn report(&self, source: Source) -> Result<MemoryReport> {
        if !self.asks_to_compile()
            && let Some(report) = MemoryReport::as_dumped(&source)?
        {
            let for_compiling = [KERNELS, &["fill_elided", "export_platforms"]].concat();
            given_flags::refuse(
                &for_compiling,
                "where a dump's own buffer assignment is read",
            )
            .map_err(|error| {
                error.with_help("leave it out, or compile the module with --device")
            })?;
            if self.compiler.route.explain {
                terminal::note(format_args!(
                    "{} is not compiled: its dump has a buffer assignment",
                    source.name()
                ));
            }
            return Ok(report);
        }
        let for_cards = self.target.as_ref().map(|_| &Device::CUDA);
        let device = self
            .compiler
            .route
            .device(for_cards.or(self.device.as_ref()))?;
        let kernels = self
            .program
            .kernels
            .read()?
            .for_purpose(Purpose::Inspecting);
        let program = Program::read(source, &self.program.read_options(&device))?;
        self.program.check_shapes(&program)?;
        ProgramArgs::refuse_unused_shapes(&[&program])?;
        let destination = match &self.target {
            Some(target) => Destination::Cards(&device, target, self.topology.topology),
            None => Destination::LikeDevice(&device),
        };
        MemoryReport::compiled(
            &program,
            destination,
            &self.compiler.build_options(kernels),
            self.compiler.timeout,
        )
    }

    fn describe(&self, report: &MemoryReport) -> String {
        let usage = &report.usage;
        let device = report
            .device
            .as_ref()
            .map(|device| format!(" on {}", printable(device)))
            .unwrap_or_default();
        let compiler = report
            .plugin
            .as_ref()
            .map_or("as dumped".to_owned(), |plugin| format!("by {plugin}"));
        let mut text = format!("{}{device}, {compiler}\n", printable(&usage.module));
        let verdict = report
            .capacity_bytes
            .map(|capacity| verdict(usage.peak_bytes, capacity));
        text += format!(
            "  {:<12}{:>11}  {}",
            "peak",
            Size(usage.peak_bytes).to_string(),
            verdict.unwrap_or_default()
        )
        .trim_end();
        let totals = [
            ("arguments", usage.argument_bytes),
            ("results", usage.result_bytes),
            ("temporaries", usage.temporary_bytes),
            ("constants", usage.constant_bytes),
            ("on the host", usage.host_bytes),
        ];
        for (name, bytes) in totals.into_iter().filter(|&(_, bytes)| bytes > 0) {
            text += &format!("\n  {name:<12}{:>11}", Size(bytes).to_string());
        }
        let at = &usage.peak_at;
        let place = format!("{} {}", at.instruction, at.provenance.brief());
        text += &format!(
            "\n\nThe most is live at step {} of {}, {}: {}\n",
            at.step,
            at.steps,
            printable(place.trim()),
            Size(at.live_bytes)
        );
        text += &match (&report.groups, self.by) {
            (Some(groups), Some(by)) => group_table(groups, by, self.top),
            _ => buffer_table(&usage.buffers, self.top),
        };
        let total = |buffers: &[Buffer]| Size(buffers.iter().map(|buffer| buffer.bytes).sum());
        const MOST_ADVISED: usize = 3;
        if let arguments @ [_, ..] = &usage.donatable[..] {
            text += &format!(
                "\nDonating {} could save up to {}, since results have the same shapes (jit's donate_argnums):\n{}",
                count(arguments.len(), "argument"),
                total(arguments),
                buffer_table(arguments, MOST_ADVISED)
            );
        }
        if let copies @ [_, ..] = &usage.copies_in_loops[..] {
            text += &format!(
                "\nLoops copy {} on each trip:\n{}",
                total(copies),
                buffer_table(copies, MOST_ADVISED)
            );
        }
        text
    }
}

fn verdict(peak: u64, capacity: u64) -> String {
    /// What JAX takes of a card unless it is told otherwise.
    const JAX_PERCENT: f64 = 75.0;
    let percent = 100.0 * peak as f64 / capacity as f64;
    let share = format!("{percent:.0}% of the card's {}", Size(capacity));
    match percent {
        ..=JAX_PERCENT => format!("fits: {share}"),
        ..=100.0 => {
            format!("fits: {share}, if XLA_PYTHON_CLIENT_MEM_FRACTION allows more than JAX's 0.75")
        }
        _ => format!("does not fit: {share}"),
    }
}
