//! What holds a device's memory: the peak, the buffers that make it, and where they come from.

mod assignment;
mod liveness;
mod page;
pub mod tables;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::origin::{self, Grouping, Origins, Provenance};
use crate::formats;
use crate::formats::dump::{DumpedModule, Stage};
use crate::hlo::{self, Module, Opcode, Shape};
use crate::source::{Format, Source};
use crate::support::error::Result;
use assignment::Allocation;
pub use assignment::Kind;
use liveness::Step;
pub use page::page;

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
    /// Where the most is in use.
    pub peak_at: Moment,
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
pub struct Moment {
    pub step: usize,
    pub steps: usize,
    pub live_bytes: u64,
    pub instruction: String,
    #[serde(flatten)]
    pub provenance: Provenance,
}

#[derive(Clone, Serialize)]
pub struct Buffer {
    pub bytes: u64,
    /// Of `bytes`, what its layout adds to its elements.
    pub padding_bytes: u64,
    pub shape: String,
    pub kind: Kind,
    pub instruction: String,
    pub op: String,
    /// JAX's name for an argument.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(flatten)]
    pub provenance: Provenance,
    pub first_step: usize,
    pub last_step: usize,
}

#[derive(Serialize)]
pub struct Group {
    pub key: String,
    pub bytes: u64,
    pub buffers: usize,
}

impl Buffer {
    /// Arguments have no line and no scope, so they stand together.
    fn key(&self, by: Grouping) -> &str {
        match &*self.op {
            "parameter" if by != Grouping::Op => "(arguments)",
            op => by.key(op, &self.provenance),
        }
    }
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
        let allocations = match source.format()? {
            Format::HloProto => assignment::from_proto(source.bytes()),
            Format::HloProtoText => {
                assignment::from_proto(&hlo::proto::text_to_binary(source.text()?)?)
            }
            _ => Ok(None),
        };
        let usage =
            |allocations: Vec<Allocation>| Self::new(&formats::read_hlo(source)?, &allocations);
        allocations
            .and_then(|found| found.map(usage).transpose())
            .map_err(|error| error.in_source(source))
    }

    fn new(module: &Module, allocations: &[Allocation]) -> Result<Self> {
        let (steps, spans) = liveness::analyze(module, allocations)?;
        let at = |step: &Step| &module[step.computation][step.instruction];
        let origins = Origins::new(module);
        let provenance = |step: &Step| origins.of(step.computation, step.instruction);
        let end = steps.len() - 1;
        let mut all_buffers = Vec::new();
        let mut copies_in_loops = Vec::new();
        let mut results: BTreeMap<String, usize> = BTreeMap::new();
        // One instruction may write thousands of buffers.
        let mut writers = vec![None; steps.len()];
        for span in &spans {
            let step = &steps[span.writer];
            let instruction = at(step);
            let (op, provenance, is_loop_copy) = writers[span.writer].get_or_insert_with(|| {
                let is_loop_copy = step.is_in_loop && is_copy(module, instruction);
                (
                    origin::op_of(module, instruction),
                    provenance(step),
                    is_loop_copy,
                )
            });
            let shape = instruction
                .shape
                .at(&span.value.index)
                .unwrap_or(&instruction.shape);
            let is_argument = instruction.opcode == Opcode::Parameter;
            let kind = match allocations[span.allocation].kind {
                Kind::Argument if is_argument => Kind::Argument,
                Kind::Argument | Kind::Result if span.last == end => Kind::Result,
                Kind::Constant => Kind::Constant,
                _ => Kind::Temporary,
            };
            let name = instruction
                .metadata()
                .map(|metadata| metadata.op_name.clone());
            let buffer = Buffer {
                bytes: span.value.bytes,
                padding_bytes: span.value.bytes.saturating_sub(unpadded_bytes(shape)),
                shape: shape.with_layout(None).to_string(),
                kind,
                instruction: instruction.name().to_owned(),
                op: (*op).to_owned(),
                name: name.filter(|name| is_argument && !name.is_empty()),
                provenance: Provenance::clone(provenance),
                first_step: span.first,
                last_step: span.last,
            };
            if kind == Kind::Result && allocations[span.allocation].kind == Kind::Result {
                *results.entry(buffer.shape.clone()).or_default() += 1;
            }
            if *is_loop_copy {
                copies_in_loops.push(buffer.clone());
            }
            all_buffers.push((buffer, allocations[span.allocation].is_donated));
        }
        all_buffers.sort_by_key(|(buffer, _)| (Reverse(buffer.bytes), buffer.first_step));

        let total = |counts: &dyn Fn(&Allocation) -> bool| {
            allocations
                .iter()
                .filter(|each| counts(each))
                .map(|each| each.bytes)
                .fold(0, u64::saturating_add)
        };
        let of_kind = |kind| total(&|each| each.kind == kind && !each.is_on_host);
        let peak_bytes = total(&|each| !each.is_on_host);
        let is_notable = |buffer: &Buffer| {
            buffer.bytes >= NOTABLE_BYTES.max((peak_bytes as f64 * NOTABLE_SHARE) as u64)
        };
        let mut takes_a_result = |buffer: &Buffer| match results.get_mut(&buffer.shape) {
            Some(left @ 1..) => {
                *left -= 1;
                true
            }
            _ => false,
        };
        let kept = all_buffers
            .iter()
            .filter(|(buffer, is_donated)| buffer.kind == Kind::Argument && !is_donated);
        let donatable = kept
            .map(|(buffer, _)| buffer)
            .filter(|buffer| is_notable(buffer) && takes_a_result(buffer));
        let donatable = donatable.cloned().collect();
        copies_in_loops.retain(is_notable);
        copies_in_loops.sort_by_key(|buffer| Reverse(buffer.bytes));

        let all_buffers: Vec<Buffer> = all_buffers.into_iter().map(|(buffer, _)| buffer).collect();
        let (step, live_bytes) = fullest_step(&all_buffers, steps.len());
        let is_live = |buffer: &&Buffer| (buffer.first_step..=buffer.last_step).contains(&step);
        Ok(Self {
            module: module.name.clone(),
            peak_bytes,
            argument_bytes: of_kind(Kind::Argument),
            result_bytes: of_kind(Kind::Result),
            temporary_bytes: of_kind(Kind::Temporary),
            constant_bytes: of_kind(Kind::Constant),
            host_bytes: total(&|each| each.is_on_host),
            peak_at: Moment {
                step,
                steps: steps.len(),
                live_bytes,
                instruction: at(&steps[step]).name().to_owned(),
                provenance: provenance(&steps[step]),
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
    pub fn finest_grouping(&self) -> Grouping {
        let made = || self.all_buffers.iter().map(|buffer| &buffer.provenance);
        if made().any(|each| each.source.is_some()) {
            Grouping::Line
        } else if made().any(|each| each.scope.is_some()) {
            Grouping::Scope
        } else {
            Grouping::Op
        }
    }

    /// The buffers at the peak, summed. The largest sum comes first.
    pub fn groups(&self, by: Grouping) -> Vec<Group> {
        let sums = origin::sum_by_key(
            self.buffers
                .iter()
                .map(|buffer| (buffer.key(by), u128::from(buffer.bytes))),
        );
        let group = |(key, bytes, buffers): (&str, u128, usize)| Group {
            key: key.to_owned(),
            bytes: bytes.try_into().unwrap_or(u64::MAX),
            buffers,
        };
        let mut groups: Vec<Group> = sums.into_iter().map(group).collect();
        groups.sort_by_key(|group| Reverse(group.bytes));
        groups
    }
}

fn unpadded_bytes(shape: &Shape) -> u64 {
    let bits = shape
        .element_count()
        .saturating_mul(shape.element_type().bit_width().into());
    if shape.element_type() == hlo::ElementType::Pred {
        shape.element_count()
    } else {
        bits.div_ceil(8)
    }
}

/// Backends wrap a lone copy in a fusion.
fn is_copy(module: &Module, instruction: &hlo::Instruction) -> bool {
    match instruction
        .calls()
        .filter(|_| instruction.opcode == Opcode::Fusion)
    {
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
