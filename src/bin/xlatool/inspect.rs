//! `xlatool inspect`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use indicatif::HumanBytes;
use serde::Serialize;
use xlatool::analysis::capture::summarize;
use xlatool::analysis::inspect::{
    self, CollectiveInstruction, CostGroup, Inspection, ModuleSummary, RowFormat, metric,
};
use xlatool::analysis::origin::{Grouping, keep_end};
use xlatool::analysis::time::Estimate;
use xlatool::backends::device::Device;
use xlatool::backends::target::gpu::GpuTarget;
use xlatool::diagnose::time::{OnCards, estimate_on};
use xlatool::exec::{Program, ReadOptions};
use xlatool::formats;
use xlatool::formats::capture::{self, Capture};
use xlatool::formats::dump::{self, DumpedModule, Stage};
use xlatool::hlo::{Joined, Module};
use xlatool::source::Source;
use xlatool::support::error::{Error, Result};
use xlatool::support::table::{Table, printable};

use crate::dump_args::DumpArgs;
use crate::gate_args::GateArgs;
use crate::shape_args::ShapeArgs;
use crate::target_args::TopologyArgs;
use crate::{capture_report, given_flags, instructions, terminal};

/// Show a module's signature, opcodes, flops, bytes, custom calls, collectives and fingerprint, the
/// modules of a dump folder, or the compile times and recompilations of a capture.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xlatool inspect model.hlo
  xlatool inspect model.mlir --json | jq .flops
  xlatool inspect dump/
  xlatool inspect dump/ --module train_step --collectives
  xlatool inspect model.hlo --by line
  xlatool inspect model.hlo --target h100
  xlatool inspect corpus/ --instructions --json | jq 'select(.opcode == \"dot\")'
  xlatool inspect run1 --baseline xla-baseline.json")]
pub struct Inspect {
    /// The module in any format, a dump folder, a capture, or `-` for standard input.
    file: PathBuf,
    /// More files and folders, for --instructions.
    #[arg(value_name = "PATH", requires = "instructions")]
    more: Vec<PathBuf>,
    /// Print one JSON object, with every list in full; with --instructions, one on each line.
    #[arg(long)]
    json: bool,
    /// Print a row for every instruction of every module, as CSV or with --json.
    #[arg(long, conflicts_with_all = ["top", "collectives", "by", "target", "baseline"])]
    instructions: bool,
    /// Print CSV, as --instructions does by default.
    #[arg(long, requires = "instructions", conflicts_with = "json")]
    csv: bool,
    /// How many rows to show [default: 10 instructions or sums, and all collectives or modules].
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// List each collective, and why it is there. In a dump folder or with --target, those of the optimized module.
    #[arg(long)]
    collectives: bool,
    /// Sum the costs.
    #[arg(long)]
    by: Option<Grouping>,
    /// Estimate the time on a card that need not be here, such as h100.
    #[arg(short, long, value_name = "CARD", conflicts_with = "baseline")]
    target: Option<GpuTarget>,
    #[command(flatten)]
    topology: TopologyArgs,
    #[command(flatten)]
    shapes: ShapeArgs,
    #[command(flatten)]
    dump: DumpArgs,
    #[command(flatten)]
    gate: GateArgs,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    inspection: Inspection,
    #[serde(skip_serializing_if = "Option::is_none")]
    collective_instructions: Option<Vec<CollectiveInstruction>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<CostGroup>>,
    #[serde(flatten)]
    time: Option<Estimate>,
}

impl Inspect {
    pub fn run(self) -> Result<ExitCode> {
        const USUAL_ROWS: usize = 10;
        let mut selection = self.dump.selection();
        if self.instructions {
            let paths = [std::slice::from_ref(&self.file), &self.more].concat();
            let format = if self.json {
                RowFormat::JsonLines
            } else {
                RowFormat::Csv
            };
            instructions::print(&paths, &selection, &self.shapes, format)?;
            return Ok(ExitCode::SUCCESS);
        }
        let is_plain =
            selection.is_empty() && !self.collectives && self.by.is_none() && self.target.is_none();
        if self.gate.baseline.is_some() || (is_plain && capture::is_capture(&self.file)) {
            return self.show_capture().map(|()| ExitCode::SUCCESS);
        }
        if is_plain && let dumped @ [_, ..] = &dump::modules(&self.file)[..] {
            given_flags::refuse(&["shape"], "on the list of a dump's modules")?;
            let (modules, errors) = inspect::overview(dumped);
            self.show_overview(modules)?;
            return Error::all(errors).map(|()| ExitCode::SUCCESS);
        }
        if self.collectives && selection.stage.is_none() && self.file.is_dir() {
            // Most collectives do not exist before partitioning.
            selection.stage = Some(Stage::Optimized);
            if selection.file(&self.file).is_err() {
                selection.stage = None;
            }
        }
        let source = self.shapes.apply(selection.read(&self.file)?)?;
        let module = formats::read_hlo(&source)?;
        let is_compiled_here = self.target.is_some() && !module.header.is_scheduled;
        let own = (self.collectives && !is_compiled_here).then(|| collectives(&module, &source));
        let (time, compiled) = self
            .on_cards(source)?
            .map(|cards| (cards.time, cards.collectives))
            .unzip();
        let report = Report {
            inspection: inspect::inspect(&module, self.top.unwrap_or(USUAL_ROWS)),
            collective_instructions: compiled.flatten().or(own),
            groups: self.by.map(|by| inspect::cost_groups(&module, by)),
            time,
        };
        let mut tables = Vec::new();
        if let Some(rows) = &report.collective_instructions {
            tables.push(collective_table(rows, self.top.unwrap_or(usize::MAX)));
        }
        if let Some((groups, by)) = report.groups.as_ref().zip(self.by) {
            tables.push(group_table(groups, by, self.top.unwrap_or(USUAL_ROWS)));
        }
        if tables.is_empty() {
            tables.push(report.inspection.to_string());
        }
        tables.extend(report.time.as_ref().map(Estimate::to_string));
        match self.json {
            true => terminal::print_json(&report)?,
            false => terminal::print(tables.join("\n"))?,
        }
        Ok(ExitCode::SUCCESS)
    }

    fn on_cards(&self, source: Source) -> Result<Option<OnCards>> {
        let Some(target) = &self.target else {
            return Ok(None);
        };
        let options = ReadOptions {
            // Nothing runs, so the values of constants do not matter.
            fill_elided: true,
            platform: Device::CUDA.jax_platform(),
            ..ReadOptions::default()
        };
        let program = Program::read(source, &options)?;
        estimate_on(&program, target, self.topology.topology, self.collectives).map(Some)
    }

    fn show_capture(&self) -> Result<()> {
        let capture = Capture::read(&self.file)?;
        if let Some(baseline) = &self.gate.baseline {
            return self.gate.run(&capture, baseline, self.json);
        }
        let summary = summarize(&capture)?;
        match self.json {
            true => terminal::print_json(&summary),
            false => terminal::print(capture_report::text(
                &summary,
                self.top.unwrap_or(usize::MAX),
            )),
        }
    }

    fn show_overview(&self, modules: Vec<ModuleSummary>) -> Result<()> {
        if self.json {
            given_flags::refuse(&["top"], "with --json, which lists every module")?;
            return terminal::print_json(&serde_json::json!({"version": 1, "modules": modules}));
        }
        let heading = [
            "module",
            "number",
            "peak memory",
            "flops",
            "bytes accessed",
            "instructions",
            "collectives",
            "devices",
        ];
        let mut table = Table::new(&heading).numbers_from(1);
        for module in modules.iter().take(self.top.unwrap_or(usize::MAX)) {
            table.row([
                module.name.clone(),
                module
                    .number
                    .map(|number| number.to_string())
                    .unwrap_or_default(),
                module
                    .peak_bytes
                    .map_or("-".to_owned(), |bytes| HumanBytes(bytes).to_string()),
                metric(module.cost.flops),
                HumanBytes(module.cost.bytes).to_string(),
                module.instructions.to_string(),
                module.collectives.to_string(),
                module.devices.to_string(),
            ]);
        }
        terminal::print(table.to_string())
    }
}

fn collectives(module: &Module, source: &Source) -> Vec<CollectiveInstruction> {
    let dumped = source
        .path()
        .and_then(DumpedModule::around)
        .map(|(dumped, _)| dumped);
    let read = |file: &Path| formats::read_hlo(&Source::read(file).ok()?).ok();
    let first_stage = dumped
        .as_ref()
        .and_then(|dumped| read(dumped.file(Stage::Before)?));
    let mut meshes: Vec<_> = first_stage
        .iter()
        .chain([module])
        .flat_map(inspect::meshes)
        .collect();
    let original = dumped
        .as_ref()
        .and_then(|dumped| Source::read(dumped.stablehlo()?).ok());
    let texts = original
        .iter()
        .chain([source])
        .filter_map(|each| each.text().ok());
    meshes.extend(texts.flat_map(inspect::meshes_in_text));
    if module.header.num_partitions > 1 && !module.header.is_scheduled {
        terminal::note(
            "note: the partitioner may add more; --target CARD lists them too, as does the module \
             that `xlatool compile --emit optimized-hlo` gives",
        );
    }
    let propagated = dumped.and_then(|dumped| read(&dumped.propagated()?));
    inspect::collective_instructions(module, &meshes, propagated.as_ref())
}

fn collective_table(rows: &[CollectiveInstruction], most: usize) -> String {
    const MOST_DEVICES: usize = 4;
    const MOST_EXPLAINED: usize = 3;
    let mut table = Table::new(&[
        "instruction",
        "op",
        "bytes",
        "times",
        "group",
        "mesh axes",
        "by",
        "pass",
        "tensor",
        "source",
    ]);
    for row in rows.iter().take(most) {
        let devices = match &row.first_group[..] {
            [] => String::new(),
            few if few.len() <= MOST_DEVICES => format!(" {{{}}}", Joined(few, ",")),
            many => format!(" {{{},…}}", Joined(&many[..MOST_DEVICES - 1], ",")),
        };
        table.row([
            row.instruction.clone(),
            row.opcode.clone(),
            HumanBytes(row.bytes).to_string(),
            row.executions.to_string(),
            format!("{}{devices}", row.group_size),
            row.mesh_axes
                .as_ref()
                .map_or("-".to_owned(), |axes| axes.join(",")),
            row.inserted
                .map_or(
                    "-",
                    |inserted| if inserted { "partitioner" } else { "program" },
                )
                .to_owned(),
            row.pass.unwrap_or("-").to_owned(),
            match &row.tensors[..] {
                [] => String::new(),
                [only] => keep_end(&only.name, 40),
                [first, rest @ ..] => format!("{} +{}", keep_end(&first.name, 37), rest.len()),
            },
            keep_end(&row.provenance.brief(), 40),
        ]);
    }
    if rows.is_empty() {
        "no collectives\n".to_owned()
    } else {
        table.to_string()
            + &rows
                .iter()
                .take(most.min(MOST_EXPLAINED))
                .map(explanation)
                .collect::<String>()
    }
}

fn explanation(row: &CollectiveInstruction) -> String {
    const MOST_TENSORS: usize = 4;
    let place = row
        .provenance
        .source
        .as_ref()
        .map(|source| format!(" at {source}"));
    let mut lines = vec![format!(
        "{}{}: {}",
        row.instruction,
        place.unwrap_or_default(),
        row.reason
    )];
    lines.extend(row.tensors.iter().take(MOST_TENSORS).map(|tensor| {
        format!(
            "  {} {}: {} -> {}",
            tensor.name, tensor.shape, tensor.sharding_before, tensor.sharding_after
        )
    }));
    lines
        .iter()
        .fold("\n".to_owned(), |text, line| text + &printable(line) + "\n")
}

fn group_table(groups: &[CostGroup], by: Grouping, most: usize) -> String {
    let flops: f64 = groups.iter().map(|group| group.cost.flops as f64).sum();
    let mut table = Table::new(&[
        by.name(),
        "flops",
        "share",
        "bytes accessed",
        "instructions",
    ])
    .numbers_from(1);
    for CostGroup {
        key,
        instructions,
        cost,
    } in groups.iter().take(most)
    {
        table.row([
            keep_end(key, 100),
            metric(cost.flops),
            format!("{:.1}%", 100.0 * cost.flops as f64 / flops.max(1.0)),
            HumanBytes(cost.bytes).to_string(),
            instructions.to_string(),
        ]);
    }
    table.to_string()
}
