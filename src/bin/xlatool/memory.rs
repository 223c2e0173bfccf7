//! `xlatool memory`: whether a program fits, and what holds its memory.

use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use xlatool::analysis::memory::{self, Buffer, Group, Usage};
use xlatool::analysis::origin::{Grouping, keep_end};
use xlatool::backends::cuda;
use xlatool::backends::device::Device;
use xlatool::backends::target::gpu::GpuTarget;
use xlatool::customcall::Purpose;
use xlatool::exec::{self, Compilation, Program, placement};
use xlatool::formats::dump::{DumpedModule, Stage};
use xlatool::source::Source;
use xlatool::support::error::{Error, Result};
use xlatool::support::settings::Size;
use xlatool::support::table::{Table, printable};
use xlatool::worker;

use crate::dump_args::DumpArgs;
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
    /// The device to compile for [default: as dumped, else cpu].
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
    #[arg(long, value_name = "N", default_value_t = 10)]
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

#[derive(Serialize)]
struct Report {
    /// `None` for a dump that does not say.
    device: Option<String>,
    /// `None` when the assignment is a dump's own.
    plugin: Option<String>,
    capacity_bytes: Option<u64>,
    fits: Option<bool>,
    /// It was compiled without autotuning.
    is_estimate: bool,
    #[serde(flatten)]
    usage: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<Group>>,
}

impl Report {
    fn new(usage: Usage, device: Option<String>, capacity_bytes: Option<u64>) -> Self {
        let fits = capacity_bytes.map(|capacity| usage.peak_bytes <= capacity);
        Self {
            device,
            plugin: None,
            capacity_bytes,
            fits,
            is_estimate: false,
            usage,
            groups: None,
        }
    }
}

impl Memory {
    pub fn run(self) -> Result<ExitCode> {
        let source = self.dump.read(&self.file)?;
        let mut report = match self.as_dumped(&source)? {
            Some(report) => report,
            None => self.compiled(source)?,
        };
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

    /// `None` unless the file has an assignment, and no flag asks for another compilation.
    fn as_dumped(&self, source: &Source) -> Result<Option<Report>> {
        let is_earlier_stage = self
            .dump
            .selection()
            .stage
            .is_some_and(|stage| stage != Stage::Optimized);
        if self.device.is_some()
            || self.target.is_some()
            || is_earlier_stage
            || self.compiler.changes_the_code()
            || self.program.changes_the_code()
        {
            return Ok(None);
        }
        let dumped = source
            .path()
            .and_then(DumpedModule::around)
            .map(|(dumped, _)| dumped);
        let usage = match &dumped {
            Some(dumped) => Usage::of_dump(dumped)?,
            None => Usage::of_proto(source)?,
        };
        let config = dumped.and_then(|dumped| dumped.companion("gpu_target_config.pbtxt"));
        let card = config.as_deref().map(GpuTarget::read).transpose()?;
        if usage.is_none()
            && let Some(config) = &config
        {
            terminal::note(format!(
                "note: the dump has no buffer assignment; for its own card, add --target {}",
                config.display()
            ));
        }
        let capacity = card.as_ref().and_then(GpuTarget::memory_bytes);
        Ok(usage
            .map(|usage| Report::new(usage, card.map(|card| card.title().to_owned()), capacity)))
    }

    fn compiled(&self, source: Source) -> Result<Report> {
        let default = if self.target.is_some() {
            &Device::CUDA
        } else {
            &Device::CPU
        };
        let device = self
            .compiler
            .with_plugin(self.device.as_ref().unwrap_or(default))?;
        let options = self
            .compiler
            .build_options(self.program.kernels()?.for_purpose(Purpose::Inspecting));
        let program = Program::read(source, &self.program.read_options(&device, Vec::new()))?;
        self.program.check_shapes(&program)?;
        let backend = &*match &self.target {
            Some(target) => self.topology.backend(&device, target, &program)?,
            None => exec::compiler_for(
                &program,
                &placement::faithful_device(&program, &device, &options)?,
            )?,
        };
        let usage = Compilation {
            program: &program,
            backend,
            options: &options,
            timeout: self.compiler.timeout,
        }
        .memory()?;
        let (name, capacity) = match &self.target {
            Some(target) => (target.title().to_owned(), target.memory_bytes()),
            None if device.is_nvidia() => {
                let card = worker::isolate(None, || cuda::card(device.ordinal()))?;
                (card.name, Some(card.memory_bytes as u64))
            }
            None => (backend.describe().device.clone(), None),
        };
        Ok(Report {
            plugin: Some(backend.describe().title.clone()),
            is_estimate: self
                .target
                .as_ref()
                .is_some_and(|target| target.autotuning.is_none()),
            ..Report::new(usage, Some(name), capacity)
        })
    }

    fn describe(&self, report: &Report) -> String {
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

pub fn buffer_table(buffers: &[Buffer], most: usize) -> String {
    let mut table = Table::new(&[
        "      size",
        "shape",
        "kind",
        "instruction",
        "scope",
        "source",
    ]);
    for buffer in buffers.iter().take(most) {
        let padding = Some(buffer.padding_bytes).filter(|&bytes| bytes > 0);
        let end_of = |text: &Option<String>| keep_end(text.as_deref().unwrap_or_default(), 44);
        table.row([
            format!("{:>10}", Size(buffer.bytes).to_string()),
            buffer.shape.clone()
                + &padding
                    .map(|bytes| format!(" + {} padding", Size(bytes)))
                    .unwrap_or_default(),
            format!("{:?}", buffer.kind).to_lowercase(),
            keep_both_ends(buffer.name.as_ref().unwrap_or(&buffer.instruction)),
            end_of(&buffer.provenance.scope),
            end_of(&buffer.provenance.source),
        ]);
    }
    table.to_string() + &rest(buffers.iter().skip(most).map(|buffer| buffer.bytes))
}

/// A weight and the optimizer's copies of it differ only in how their names start.
fn keep_both_ends(name: &str) -> String {
    const START: usize = 22;
    const END: usize = 26;
    let (start, rest) = name.split_at(name.floor_char_boundary(START));
    start.to_owned() + &keep_end(rest, END)
}

fn group_table(groups: &[Group], by: Grouping, most: usize) -> String {
    let mut table = Table::new(&[by.name(), "size", "buffers"]).numbers_from(1);
    for group in groups.iter().take(most) {
        table.row([
            keep_end(&group.key, 100),
            Size(group.bytes).to_string(),
            group.buffers.to_string(),
        ]);
    }
    table.to_string() + &rest(groups.iter().skip(most).map(|group| group.bytes))
}

fn rest(sizes: impl ExactSizeIterator<Item = u64>) -> String {
    match sizes.len() {
        0 => String::new(),
        more => format!(
            "and {more} more, {}\n",
            Size(sizes.fold(0, u64::saturating_add))
        ),
    }
}

/// Adds the largest buffers to an error that says that a run is out of memory.
pub fn explain_exhaustion(
    error: Error,
    program: &Program,
    device: &Device,
    options: &exec::RunOptions,
) -> Error {
    const SHOWN: usize = 5;
    let message = error.message().to_lowercase();
    if !["out of memory", "resource_exhausted", "bad_alloc"]
        .iter()
        .any(|words| message.contains(words))
    {
        return error;
    }
    let usage = exec::compiler_for(program, device).and_then(|backend| {
        Compilation {
            program,
            backend: &*backend,
            options: &options.build,
            timeout: options.timeout,
        }
        .memory()
    });
    match usage {
        Ok(usage) => error.with_help(format!(
            "it needs {} on each device; `xlatool memory` tells more. The largest buffers at its peak:\n{}",
            Size(usage.peak_bytes),
            buffer_table(&usage.buffers, SHOWN).trim_end()
        )),
        Err(_) => error,
    }
}
