//! `xlatool memory`: whether a program fits, and what holds its memory.

use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use xlatool::analysis::memory::tables::{buffer_table, group_table};
use xlatool::analysis::memory::{Buffer, By};
use xlatool::backends::device::Device;
use xlatool::backends::target::gpu::GpuTarget;
use xlatool::customcall::Purpose;
use xlatool::diagnose::largest::{forgo_rematerialization, largest};
use xlatool::diagnose::memory::MemoryReport;
use xlatool::exec::{Destination, Program};
use xlatool::formats::dump::{Selection, Stage};
use xlatool::source::Source;
use xlatool::support::error::Result;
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
  xlatool memory model.mlir --by role -o memory.html
  xlatool memory step.export --target h100 --largest batch
  xlatool memory model.hlo --target a100 --limit 60G     exits with 1 above that")]
pub struct Memory {
    /// A module, a capture or a dump; `-` is standard input.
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
    by: Option<By>,
    /// Find the greatest size of an export's symbolic dimension that fits the card or --limit.
    #[arg(long, value_name = "DIM")]
    largest: Option<String>,
    /// How many rows to show.
    #[arg(long, value_name = "N", default_value_t = 10, conflicts_with = "json")]
    top: usize,
    /// Exit with 1 if the peak exceeds this size, such as 60G.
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
        let selection = Selection {
            prefers_largest: true,
            ..self.dump.selection()
        };
        let source = selection.read(&self.file)?;
        let Some(dimension) = &self.largest else {
            let mut report = self.report(source)?;
            report.groups = self.by.map(|by| report.usage.groups(by));
            self.show(&report, &report, "")?;
            return report.check(self.limit).map(|()| ExitCode::SUCCESS);
        };
        let device = self.device()?;
        let options = self.program.read_options(&device);
        let limit = self.limit.map(|limit| limit.0);
        let mut found = largest(&source, &options, dimension, limit, |program| {
            self.compile(program, &device)
        })?;
        found.report.groups = self.by.map(|by| found.report.usage.groups(by));
        let (name, largest) = (printable(dimension), found.largest);
        let budget = Size(found.budget_bytes);
        let answer = match &found.refusal {
            Some(refusal) => format!(
                "The largest {name} is {largest}. It fits into {budget}, but the next size is \
                 refused: {}\n\n",
                printable(refusal)
            ),
            None => format!("The largest size of {name} that fits into {budget} is {largest}.\n\n"),
        };
        self.show(&found.report, &found, &answer)?;
        Ok(ExitCode::SUCCESS)
    }

    fn show(&self, report: &MemoryReport, json: &impl Serialize, opening: &str) -> Result<()> {
        if let Some(path) = &self.output {
            terminal::emit(Some(path), report.page(self.by).as_bytes())?;
        }
        match self.json {
            true => terminal::print_json(json),
            false => terminal::print(opening.to_owned() + &self.describe(report)),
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
        let device = self.device()?;
        let program = Program::read(source, &self.program.read_options(&device))?;
        self.program.check_shapes(&program)?;
        ProgramArgs::refuse_unused_shapes(&[&program])?;
        self.compile(&program, &device)
    }

    fn device(&self) -> Result<Device> {
        let for_cards = self.target.as_ref().map(|_| &Device::CUDA);
        self.compiler
            .route
            .device(for_cards.or(self.device.as_ref()))
    }

    fn compile(&self, program: &Program, device: &Device) -> Result<MemoryReport> {
        let kernels = self
            .program
            .kernels
            .read()?
            .for_purpose(Purpose::Inspecting);
        let destination = match &self.target {
            Some(target) => Destination::Cards(device, target, self.topology.topology),
            None => Destination::LikeDevice(device),
        };
        let mut options = self.compiler.build_options(kernels);
        if self.largest.is_some()
            && self
                .target
                .as_ref()
                .is_some_and(|card| card.autotuning.is_none())
        {
            forgo_rematerialization(program, &mut options)?;
        }
        MemoryReport::compiled(program, destination, &options, self.compiler.timeout)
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
        text += format!(
            "  {:<12}{:>11}  {}",
            "peak",
            Size(usage.peak_bytes).to_string(),
            report.verdict().unwrap_or_default()
        )
        .trim_end();
        let totals = [
            ("arguments", usage.argument_bytes),
            ("results", usage.result_bytes),
            ("temporaries", usage.temporary_bytes),
            ("constants", usage.constant_bytes),
            ("on the host", usage.host_bytes),
            ("on the chip", usage.on_chip_bytes),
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
                "\nDonating {} could save up to {}, since results have the same shapes (jit's \
                 donate_argnums):\n{}",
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
