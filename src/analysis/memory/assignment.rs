//! XLA's buffer assignment, from its text or its proto: where each value lies.

use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::hlo::proto::wire::{self, Payload};
use crate::hlo::{Module, Opcode};
use crate::passes::lowering::is_for_tpu;
use crate::support::error::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Space {
    Device,
    Host,
    /// A TPU's small memories beside its main one, such as VMEM.
    Chip,
}

impl Space {
    /// A GPU has colours too, all of them in its main memory.
    fn of_color(color: i64, is_tpu: bool) -> Self {
        match color {
            5 => Self::Host,
            1.. if is_tpu => Self::Chip,
            _ => Self::Device,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Argument,
    Result,
    Constant,
    Temporary,
}

/// One block that the runtime allocates, and holds for the whole run.
pub struct Allocation {
    pub bytes: u64,
    pub kind: Kind,
    /// Of an argument: whether a result takes its place.
    pub is_donated: bool,
    pub space: Space,
    pub values: Vec<Value>,
}

pub struct Value {
    pub instruction: String,
    /// Into the instruction's tuples.
    pub index: Vec<i64>,
    pub offset: u64,
    pub bytes: u64,
}

fn kind(is_parameter: bool, is_constant: bool, is_live_out: bool) -> Kind {
    match () {
        () if is_parameter => Kind::Argument,
        () if is_constant => Kind::Constant,
        () if is_live_out => Kind::Result,
        () => Kind::Temporary,
    }
}

/// Reads the `*-buffer-assignment.txt` of a module.
pub fn from_text(text: &str, module: &Module) -> Result<Vec<Allocation>> {
    let mut allocations: Vec<Allocation> = Vec::new();
    let mut is_thread_local = false;
    let mut start = 0;
    let is_tpu = is_for_tpu(module);
    for line in text.split_inclusive('\n') {
        let unreadable = || {
            Error::input("this is not a line of a buffer assignment")
                .with_label(start..start + line.trim_end().len(), "")
        };
        if line.starts_with("Total bytes used") {
            return Ok(allocations);
        } else if line.starts_with("allocation ") {
            is_thread_local = line.contains(", thread-local");
            if !is_thread_local {
                allocations.push(allocation(line, is_tpu).ok_or_else(unreadable)?);
            }
        } else if let Some(rest) = line.trim_start().strip_prefix("value: <")
            && !is_thread_local
        {
            let values = &mut allocations.last_mut().ok_or_else(unreadable)?.values;
            values.push(value(rest).ok_or_else(unreadable)?);
        }
        start += line.len();
    }
    // Newer releases write no last line, so only the module can tell what is missing.
    if !text.ends_with('\n') || allocations.is_empty() || lacks_a_value(&allocations, module) {
        return Err(cut_short());
    }
    Ok(allocations)
}

fn cut_short() -> Error {
    Error::input("the buffer assignment is cut short, or is of another module")
        .with_help("dump the program again")
}

/// Whether an instruction that always has a buffer of its own has none.
fn lacks_a_value(allocations: &[Allocation], module: &Module) -> bool {
    let values = allocations.iter().flat_map(|each| &each.values);
    let assigned: FxHashSet<&str> = values.map(|value| &*value.instruction).collect();
    let mut pending = vec![module.entry_id()];
    let mut seen = FxHashSet::default();
    while let Some(id) = pending.pop() {
        for (_, instruction) in module[id].instructions() {
            let has_buffer = match instruction.opcode {
                Opcode::While | Opcode::Conditional | Opcode::Call => {
                    pending.extend(instruction.callees().filter(|&callee| seen.insert(callee)));
                    false
                }
                Opcode::Parameter | Opcode::Tuple => id == module.entry_id(),
                Opcode::Fusion | Opcode::Copy | Opcode::Dot | Opcode::Convolution => true,
                Opcode::CustomCall | Opcode::Sort => true,
                other => other.is_elementwise(),
            };
            if has_buffer
                && instruction.shape.byte_size() > 0
                && !assigned.contains(instruction.name())
            {
                return true;
            }
        }
    }
    false
}

fn number_after(text: &str, word: &str) -> Option<u64> {
    let rest = text.split_once(word)?.1;
    rest.split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

/// `allocation 0: size 64, parameter 0, shape |f32[16]| at ShapeIndex {}, maybe-live-out:`
fn allocation(line: &str, is_tpu: bool) -> Option<Allocation> {
    let is_live_out = line.contains("maybe-live-out");
    Some(Allocation {
        bytes: number_after(line, " size ")?,
        kind: kind(
            line.contains(", parameter "),
            line.contains(", constant"),
            is_live_out,
        ),
        is_donated: is_live_out,
        space: Space::of_color(number_after(line, ", color ").unwrap_or(0) as i64, is_tpu),
        values: Vec::new(),
    })
}

/// `31 while.3{1} (phi) @0> (size=8192,offset=0): f32[2048]{0}`
fn value(rest: &str) -> Option<Value> {
    let named = rest.split([' ', '>']).nth(1)?;
    let (instruction, index) = named.split_once('{').unwrap_or((named, ""));
    let index = index
        .trim_end_matches('}')
        .split_terminator(',')
        .map(|part| part.parse().ok());
    Some(Value {
        instruction: instruction.to_owned(),
        index: index.collect::<Option<_>>()?,
        offset: number_after(rest, "offset=")?,
        bytes: number_after(rest, "size=")?,
    })
}

/// Reads an `HloProto`. `None` when it has no assignment, and its module is then not read.
pub fn from_proto(
    bytes: &[u8],
    read_module: impl FnOnce() -> Result<Module>,
) -> Result<Option<(Module, Vec<Allocation>)>> {
    const MODULE: u32 = 1;
    const ASSIGNMENT: u32 = 3;
    if !wire::is_whole(bytes) {
        return Err(
            Error::input("the proto is damaged or cut short").with_help("dump the program again")
        );
    }
    let module = wire::children(bytes, MODULE).next().unwrap_or_default();
    let names = instruction_names(module);
    if names.is_empty() {
        return Ok(None);
    }
    let Some(assignment) = wire::children(bytes, ASSIGNMENT).next() else {
        return Ok(None);
    };
    let damaged = |why: String| Error::input(format!("the buffer assignment is damaged: {why}"));
    let assignment =
        AssignmentProto::decode(assignment).map_err(|error| damaged(error.to_string()))?;
    let module = read_module()?;
    let is_tpu = is_for_tpu(&module);
    let places: FxHashMap<i64, &Location> = assignment
        .buffers
        .iter()
        .filter_map(|buffer| Some((buffer.id, buffer.defined_at.as_ref()?)))
        .collect();
    let value = |assigned: &Assigned| {
        let place = places.get(&assigned.buffer)?;
        Some(Value {
            instruction: (*names.get(&place.instruction)?).to_owned(),
            index: place.index.clone(),
            offset: assigned.offset,
            bytes: assigned.size,
        })
    };
    let allocation = |proto: &AllocationProto| {
        let values = proto.assigned.iter().map(value).collect::<Option<_>>();
        Ok(Allocation {
            bytes: proto.size,
            kind: kind(proto.is_parameter, proto.is_constant, proto.is_live_out),
            is_donated: proto.is_live_out,
            space: Space::of_color(proto.color, is_tpu),
            values: values.ok_or_else(|| {
                damaged("it names an instruction that the module lacks".to_owned())
            })?,
        })
    };
    let shared = assignment
        .allocations
        .iter()
        .filter(|proto| !proto.is_thread_local);
    let allocations = shared.map(allocation).collect::<Result<_>>()?;
    Ok(Some((module, allocations)))
}

fn instruction_names(module: &[u8]) -> FxHashMap<u64, &str> {
    const COMPUTATIONS: u32 = 3;
    const INSTRUCTIONS: u32 = 2;
    const NAME: u32 = 1;
    const ID: u32 = 35;
    let instructions = wire::children(module, COMPUTATIONS)
        .flat_map(|computation| wire::children(computation, INSTRUCTIONS));
    let entry = |instruction| {
        let id = wire::fields(instruction).find_map(|field| match field.payload {
            Payload::Varint(id) if field.number == ID => Some(id),
            _ => None,
        });
        Some((
            id.unwrap_or(0),
            str::from_utf8(wire::children(instruction, NAME).next()?).ok()?,
        ))
    };
    instructions.filter_map(entry).collect()
}

#[derive(Message)]
struct AssignmentProto {
    #[prost(message, repeated, tag = "1")]
    buffers: Vec<BufferProto>,
    #[prost(message, repeated, tag = "3")]
    allocations: Vec<AllocationProto>,
}

#[derive(Message)]
struct BufferProto {
    #[prost(int64, tag = "1")]
    id: i64,
    #[prost(message, optional, tag = "3")]
    defined_at: Option<Location>,
}

#[derive(Message)]
struct Location {
    #[prost(int64, repeated, tag = "3")]
    index: Vec<i64>,
    #[prost(uint64, tag = "4")]
    instruction: u64,
}

#[derive(Message)]
struct AllocationProto {
    #[prost(uint64, tag = "2")]
    size: u64,
    #[prost(bool, tag = "3")]
    is_thread_local: bool,
    #[prost(bool, tag = "5")]
    is_parameter: bool,
    #[prost(bool, tag = "7")]
    is_live_out: bool,
    #[prost(int64, tag = "8")]
    color: i64,
    #[prost(message, repeated, tag = "9")]
    assigned: Vec<Assigned>,
    #[prost(bool, tag = "12")]
    is_constant: bool,
}

#[derive(Message)]
struct Assigned {
    #[prost(int64, tag = "1")]
    buffer: i64,
    #[prost(uint64, tag = "2")]
    offset: u64,
    #[prost(uint64, tag = "3")]
    size: u64,
}
