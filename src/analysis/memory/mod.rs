//! What holds a device's memory: the peak, the buffers that make it, and where they come from.

mod assignment;
mod buffer;
mod donation;
mod liveness;
mod page;
mod roles;
pub mod tables;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::origin::{Origins, Provenance};
use crate::formats;
use crate::formats::dump::{DumpedModule, Stage};
use crate::hlo::{self, Module, Opcode};
use crate::source::{Format, Source};
use crate::support::error::Result;
pub use assignment::Kind;
use assignment::{Allocation, Space};
use buffer::Describer;
pub use buffer::{Buffer, By};
use liveness::{Liveness, Step};
pub use page::{Heading, page};

/// Advice is only worth its line for a buffer with this share of the peak.
const NOTABLE_SHARE: f64 = 0.001;
const NOTABLE_BYTES: u64 = 1 << 20;

/// The field names are those of `memory --json`.
#[derive(Serialize)]
pub struct Usage {
    pub module: String,
    /// All that XLA allocates on one device for a run, which is what must fit.
    pub peak_bytes: u64,
    pub argument_bytes: u64,
    /// Those that take no argument's place.
    pub result_bytes: u64,
    pub temporary_bytes: u64,
    pub constant_bytes: u64,
    /// Offloaded, and no part of the peak.
    pub host_bytes: u64,
    /// In a TPU's small memories, and no part of the peak.
    pub on_chip_bytes: u64,
    /// XLA computes some values twice to lower the peak, beyond what the program asks for.
    pub is_rematerialized: bool,
    /// Where the most is in use.
    pub peak_at: PeakStep,
    /// Those that are live there, largest first.
    pub buffers: Vec<Buffer>,
    /// Arguments that a result of their shape could take the place of.
    pub donatable: Vec<Buffer>,
    pub copies_in_loops: Vec<Buffer>,
    #[serde(skip)]
    all_buffers: Vec<Buffer>,
    /// The instruction of each.
    #[serde(skip)]
    step_names: Vec<String>,
}

#[derive(Serialize)]
pub struct PeakStep {
    pub step: usize,
    pub steps: usize,
    pub live_bytes: u64,
    pub instruction: String,
    #[serde(flatten)]
    pub provenance: Provenance,
}

#[derive(Serialize)]
pub struct Group {
    pub key: String,
    pub bytes: u64,
    pub buffers: usize,
    /// Of a role: its parts, largest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<Group>,
}

impl Usage {
    /// `None` for a dump without a buffer assignment.
    pub fn of_dump(dumped: &DumpedModule) -> Result<Option<Self>> {
        if let Some((module, text)) = dumped.assignment_text() {
            let source = Source::read(&text)?;
            let placed = |error: crate::support::error::Error| error.in_source(&source);
            let module = formats::read_hlo(&Source::read(module)?)?;
            return Self::of_text(&module, source.text()?)
                .map(Some)
                .map_err(placed);
        }
        match dumped.proto(Stage::Optimized) {
            Some(proto) => Self::of_proto(&Source::read(proto)?),
            None => Ok(None),
        }
    }

    /// From the text of a dump's buffer assignment.
    pub fn of_text(module: &Module, assignment: &str) -> Result<Self> {
        Self::new(module, &assignment::from_text(assignment, module)?)
    }

    /// `None` for a file that is no `HloProto` with a buffer assignment.
    pub fn of_proto(source: &Source) -> Result<Option<Self>> {
        let read_module = || formats::read_hlo(source);
        let found = match source.format()? {
            Format::HloProto => assignment::from_proto(source.bytes(), read_module),
            Format::HloProtoText => {
                assignment::from_proto(&hlo::proto::text_to_binary(source.text()?)?, read_module)
            }
            _ => Ok(None),
        };
        let usage = |(module, allocations): (Module, Vec<_>)| Self::new(&module, &allocations);
        found
            .and_then(|found| found.map(usage).transpose())
            .map_err(|error| error.in_source(source))
    }

    fn new(module: &Module, allocations: &[Allocation]) -> Result<Self> {
        let Liveness {
            steps,
            spans,
            written,
        } = liveness::analyze(module, allocations)?;
        let at = |step: &Step| &module[step.computation][step.instruction];
        let origins = Origins::new(module);
        let mut describer = Describer::new(&origins, allocations, &steps, &written);
        let mut all_buffers = Vec::new();
        let mut results: BTreeMap<String, usize> = BTreeMap::new();
        let mut not_donated = Vec::new();
        for span in &spans {
            let (buffer, allocation) = (describer.buffer(span), &allocations[span.allocation]);
            if buffer.kind == Kind::Result && allocation.kind == Kind::Result {
                *results.entry(buffer.shape.clone()).or_default() += 1;
            }
            if buffer.kind == Kind::Argument && !allocation.is_donated {
                not_donated.push((at(&steps[span.writer]).parameter_number(), buffer.clone()));
            }
            all_buffers.push(buffer);
        }
        all_buffers.sort_by_key(|buffer| (Reverse(buffer.bytes), buffer.first_step));
        let is_loop_copy: Vec<bool> = (steps
            .iter()
            .map(|step| step.is_in_loop && is_copy(module, at(step))))
        .collect();
        let copies = written.iter().filter(|span| is_loop_copy[span.writer]);
        let mut copies_in_loops: Vec<Buffer> = copies.map(|span| describer.buffer(span)).collect();

        let total = |counts: &dyn Fn(&Allocation) -> bool| {
            allocations
                .iter()
                .filter(|each| counts(each))
                .map(|each| each.bytes)
                .fold(0, u64::saturating_add)
        };
        let of_kind = |kind| total(&|each| each.kind == kind && each.space == Space::Device);
        let peak_bytes = total(&|each| each.space == Space::Device);
        let is_notable = |buffer: &Buffer| {
            buffer.bytes >= NOTABLE_BYTES.max((peak_bytes as f64 * NOTABLE_SHARE) as u64)
        };
        not_donated.sort_by_key(|&(number, _)| number);
        let arguments = not_donated.into_iter().map(|(_, buffer)| buffer);
        let mut donatable = donation::donatable(arguments, results);
        donatable.retain(is_notable);
        copies_in_loops.retain(is_notable);
        copies_in_loops.sort_by_key(|buffer| Reverse(buffer.bytes));

        let (step, live_bytes) = fullest_step(&all_buffers, steps.len());
        let is_live = |buffer: &&Buffer| (buffer.first_step..=buffer.last_step).contains(&step);
        Ok(Self {
            module: module.name.clone(),
            peak_bytes,
            argument_bytes: of_kind(Kind::Argument),
            result_bytes: of_kind(Kind::Result),
            temporary_bytes: of_kind(Kind::Temporary),
            constant_bytes: of_kind(Kind::Constant),
            host_bytes: total(&|each| each.space == Space::Host),
            on_chip_bytes: total(&|each| each.space == Space::Chip),
            is_rematerialized: steps.iter().any(|step| at(step).name().contains(".remat")),
            peak_at: PeakStep {
                step,
                steps: steps.len(),
                live_bytes,
                instruction: at(&steps[step]).name().to_owned(),
                provenance: origins.of(steps[step].computation, steps[step].instruction),
            },
            buffers: all_buffers.iter().filter(is_live).cloned().collect(),
            donatable,
            copies_in_loops,
            all_buffers,
            step_names: steps
                .iter()
                .map(|step| at(step).name().to_owned())
                .collect(),
        })
    }

    /// The finest grouping that the module's metadata allows.
    pub fn finest_grouping(&self) -> By {
        let made = || self.all_buffers.iter().map(|buffer| &buffer.provenance);
        if made().any(|each| each.source.is_some()) {
            By::Line
        } else if made().any(|each| each.scope.is_some()) {
            By::Scope
        } else {
            By::Op
        }
    }

    /// The buffers at the peak, summed. The largest sum comes first.
    pub fn groups(&self, by: By) -> Vec<Group> {
        let summed = |buffers: &[&Buffer]| sums(buffers, Buffer::part_of_role, |_| Vec::new());
        let buffers: Vec<&Buffer> = self.buffers.iter().collect();
        match by {
            By::Role => sums(&buffers, |buffer| buffer.key(by), summed),
            _ => sums(&buffers, |buffer| buffer.key(by), |_| Vec::new()),
        }
    }
}

fn sums(
    buffers: &[&Buffer],
    key: impl Fn(&Buffer) -> &str,
    parts: impl Fn(&[&Buffer]) -> Vec<Group>,
) -> Vec<Group> {
    let mut members: BTreeMap<&str, Vec<&Buffer>> = BTreeMap::new();
    for &buffer in buffers {
        members.entry(key(buffer)).or_default().push(buffer);
    }
    let group = |(key, members): (&str, Vec<&Buffer>)| Group {
        key: key.to_owned(),
        bytes: (members.iter().map(|buffer| buffer.bytes)).fold(0, u64::saturating_add),
        buffers: members.len(),
        parts: parts(&members),
    };
    let mut groups: Vec<Group> = members.into_iter().map(group).collect();
    groups.sort_by_key(|group| Reverse(group.bytes));
    groups
}

/// Backends wrap a lone copy in a fusion.
fn is_copy(module: &Module, instruction: &hlo::Instruction) -> bool {
    match instruction.fused_computation() {
        Some(callee) => {
            let opcodes = || module[callee].instructions().map(|(_, each)| each.opcode);
            let only_copies = opcodes()
                .all(|opcode| matches!(opcode, Opcode::Parameter | Opcode::Copy | Opcode::Tuple));
            only_copies && opcodes().any(|opcode| opcode == Opcode::Copy)
        }
        None => instruction.opcode == Opcode::Copy,
    }
}

/// The first step with the most bytes live, and those bytes.
fn fullest_step(buffers: &[Buffer], steps: usize) -> (usize, u64) {
    let mut changes = vec![0_i128; steps + 1];
    for buffer in buffers {
        changes[buffer.first_step] += i128::from(buffer.bytes);
        changes[buffer.last_step + 1] -= i128::from(buffer.bytes);
    }
    let mut live = 0;
    let mut fullest = (0, 0);
    for (step, change) in changes[..steps].iter().enumerate() {
        live += change;
        if live > fullest.1 {
            fullest = (step, live);
        }
    }
    (fullest.0, fullest.1.try_into().unwrap_or(u64::MAX))
}
