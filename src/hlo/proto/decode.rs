//! Turns an `HloModuleProto` into a [`Module`], an instruction at a time.
//!
//! Invariant: as in XLA, everything must come after what it refers to, so the result has no cycle.

use prost::bytes::Bytes;
use rustc_hash::FxHashMap;

use super::schema::Described;
use super::values::decode_all;
use super::xla_data::{Payload, ShapeProto};
use super::xla_hlo::*;
use super::{attributes, convert, invalid, known, message, wire};
use crate::hlo::*;
use crate::support::error::{Result, clip};

/// Modules in the recovery tables of modules in recovery tables.
const MOST_MODULE_NESTING: usize = 3;

/// Opcodes from before `compare` had a direction.
const OLD_COMPARISONS: [(&str, Direction); 6] = [
    ("equal-to", Direction::Eq),
    ("not-equal-to", Direction::Ne),
    ("greater-than-or-equal-to", Direction::Ge),
    ("greater-than", Direction::Gt),
    ("less-than-or-equal-to", Direction::Le),
    ("less-than", Direction::Lt),
];

struct Decoder {
    module: Module,
    computations: FxHashMap<i64, CompId>,
    schedules: FxHashMap<i64, Vec<i64>>,
    payloads: Vec<Vec<u8>>,
    /// Shapes by their bytes, so that each is built once.
    shapes: FxHashMap<Bytes, Shape>,
}

pub(super) fn decode_module(bytes: Bytes, depth: usize) -> Result<Module> {
    if depth > MOST_MODULE_NESTING {
        return Err(invalid("its recovery modules are nested too deeply"));
    }
    let mut proto: HloModuleProto = message(bytes.clone())?;
    let mut module = Module::new(std::mem::take(&mut proto.name));
    module.header = header(&mut proto, depth)?;
    module.header.opaque_fields = wire::opaque_fields(HloModuleProto::schema(), &bytes);
    let sequences = proto.schedule.unwrap_or_default().sequences.into_iter();
    let schedules = sequences
        .map(|entry| (entry.key, entry.value.unwrap_or_default().instruction_ids))
        .collect();
    let mut decoder = Decoder {
        module,
        computations: Default::default(),
        schedules,
        payloads: proto.payloads,
        shapes: Default::default(),
    };
    for bytes in proto.computations {
        decoder.computation(bytes)?;
    }
    let by_id = decoder
        .computations
        .get(&proto.entry_computation_id)
        .copied();
    let entry = by_id.or_else(|| decoder.module.find(&proto.entry_computation_name));
    decoder
        .module
        .set_entry(entry.ok_or_else(|| invalid("the entry computation is missing"))?);
    Ok(decoder.module)
}

fn header(proto: &mut HloModuleProto, depth: usize) -> Result<Header> {
    let frames = proto.stack_frame_index.take().unwrap_or_default();
    let mut header = Header {
        is_scheduled: proto.schedule.is_some(),
        entry_layout: proto
            .host_program_shape
            .take()
            .map(Signature::try_from)
            .transpose()?,
        frontend_attributes: proto.frontend_attributes.take().unwrap_or_default().into(),
        spmd_parameter_shardings: convert(std::mem::take(&mut proto.spmd_parameters_shardings))?,
        spmd_output_sharding: proto
            .spmd_output_sharding
            .take()
            .map(Sharding::try_from)
            .transpose()?,
        stack_frames: StackFrames {
            file_names: frames.file_names,
            function_names: frames.function_names,
            locations: decode_all(frames.file_locations),
            frames: decode_all(frames.stack_frames),
        },
        backend_config: std::mem::take(&mut proto.backend_config),
        ..Header::default()
    };
    for alias in proto.input_output_alias.take().unwrap_or_default().entries {
        header.aliases.push(Alias {
            output_index: alias.output_shape_index,
            parameter: alias.parameter_number,
            parameter_index: alias.parameter_shape_index,
            kind: AliasKind::from_number(alias.kind).unwrap_or(AliasKind::May),
        });
    }
    for donor in proto.buffer_donor.take().unwrap_or_default().entries {
        header
            .donors
            .push((donor.parameter_number, donor.parameter_shape_index));
    }
    for entry in proto
        .original_value_recovery_table
        .take()
        .unwrap_or_default()
        .entries
    {
        header.recoveries.push(Recovery {
            old: entry.old_original_array.unwrap_or_default().into(),
            new: entry.new_original_array.unwrap_or_default().into(),
            module: entry
                .recovery_module
                .map(|bytes| decode_module(bytes, depth + 1))
                .transpose()?,
        });
    }
    for entry in std::mem::take(&mut proto.debug_attributes) {
        let logs = entry.debug_attributes.into_iter().map(|log| {
            let mode = known(LogMode::from_number, log.log_mode, "log mode")?;
            Ok(DebugLog {
                mode,
                callback_id: log.callback_id,
                op_id: log.op_id,
                partitioned: log.partitioned,
            })
        });
        header.debug_logs.push((
            entry.original_array.unwrap_or_default().into(),
            logs.collect::<Result<_>>()?,
        ));
    }
    Ok(header)
}

/// A computation's instructions by the low half of their ids, which is all that XLA compares.
#[derive(Default)]
struct Ids(FxHashMap<u32, InstrId>);

impl Ids {
    fn get(&self, id: i64) -> Result<InstrId> {
        self.0
            .get(&(id as u32))
            .copied()
            .ok_or_else(|| invalid(format!("no instruction with id {id} comes before its use")))
    }

    fn all(&self, ids: &[i64]) -> Result<Vec<InstrId>> {
        ids.iter().map(|&id| self.get(id)).collect()
    }
}

fn opcode_named(name: &str) -> Result<Opcode> {
    let is_word = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    Opcode::from_name(name)
        .or(is_word.then_some(Opcode::Unknown))
        .ok_or_else(|| {
            invalid(format!(
                "the opcode `{}` is unknown",
                clip(name, 100).escape_debug()
            ))
        })
}

/// An unknown op may give any field a meaning, so those that have no place on it are kept as they
/// are.
fn fields_of_unknown_op(bytes: &[u8]) -> impl Iterator<Item = OpaqueField> {
    const HELD: &str = "name opcode shape metadata dimensions id operand_ids \
                        control_predecessor_ids called_computation_ids sharding backend_config \
                        backend_config_payload parameter_replication frontend_attributes \
                        statistics_viz original_value";
    let schema = HloInstructionProto::schema();
    wire::fields(bytes).filter_map(move |raw| {
        let name = schema.field(raw.number)?.name();
        let is_empty = matches!(raw.payload, wire::Payload::Bytes([]));
        let is_held = HELD.split(' ').any(|held| held == name);
        let name = format!("{}.{name}", schema.name);
        (!is_empty && !is_held).then(|| OpaqueField {
            name,
            unknown: true,
            encoded: raw.encoded.to_vec(),
        })
    })
}

impl Decoder {
    fn computation(&mut self, bytes: Bytes) -> Result<()> {
        let proto: HloComputationProto = message(bytes.clone())?;
        let mut computation = Computation::new(&proto.name);
        let mut ids = Ids::default();
        computation.execution_thread =
            Some(proto.execution_thread).filter(|thread| !["", MAIN_THREAD].contains(&&**thread));
        computation.backend_config = proto.backend_config;
        computation.opaque_fields = wire::opaque_fields(HloComputationProto::schema(), &bytes);
        let within = || format!("in computation `{}`", clip(&proto.name, 100).escape_debug());
        for bytes in proto.instructions {
            let mut each: HloInstructionProto =
                message(bytes.clone()).map_err(|error| error.context(within()))?;
            let instruction = self
                .instruction(&computation, &ids, &mut each, &bytes)
                .map_err(|error| {
                    error.context(format!(
                        "{}, instruction `{}`",
                        within(),
                        clip(&each.name, 100).escape_debug()
                    ))
                })?;
            if ids
                .0
                .insert(each.id as u32, computation.add(instruction))
                .is_some()
            {
                return Err(
                    invalid(format!("two instructions have the id {}", each.id)).context(within())
                );
            }
        }
        computation.set_root(
            ids.get(proto.root_id)
                .map_err(|_| invalid("the root is missing").context(within()))?,
        );
        if let Some(sequence) = self.schedules.remove(&proto.id) {
            let order = ids
                .all(&sequence)
                .map_err(|error| error.context(within()))?;
            if computation.post_order_from(order.iter().copied()) != order
                || order.len() != computation.ids().len()
            {
                return Err(invalid(
                    "the schedule must list each instruction once, after its operands",
                )
                .context(within()));
            }
            computation.set_order(order);
        }
        match self
            .computations
            .insert(proto.id, self.module.add(computation))
        {
            Some(_) => Err(invalid(format!(
                "two computations have the id {}",
                proto.id
            ))),
            None => Ok(()),
        }
    }

    fn instruction(
        &mut self,
        computation: &Computation,
        ids: &Ids,
        proto: &mut HloInstructionProto,
        bytes: &[u8],
    ) -> Result<Instruction> {
        if let Some((_, direction)) = OLD_COMPARISONS
            .iter()
            .find(|(name, _)| *name == proto.opcode)
        {
            (proto.opcode, proto.comparison_direction) =
                (Opcode::Compare.to_string(), direction.to_string());
        }
        let opcode = opcode_named(&proto.opcode)?;
        let mut opaque = wire::opaque_fields(HloInstructionProto::schema(), bytes);
        if opcode == Opcode::Unknown {
            opaque.extend(fields_of_unknown_op(bytes));
        }
        let shape = self.shape(
            proto
                .shape
                .take()
                .ok_or_else(|| invalid("it has no shape"))?,
            &mut opaque,
        )?;
        let mut instruction =
            Instruction::new(opcode, shape, ids.all(&proto.operand_ids)?).named(&proto.name);
        if let Some(payload) = proto.backend_config_payload.take() {
            proto.backend_config = self.payload(payload)?;
        }
        if let Some(payload) = proto
            .metadata
            .as_mut()
            .and_then(|metadata| metadata.metadata_payload.as_mut())
        {
            payload.value = Some(self.payload(std::mem::take(payload))?);
        }
        attributes::decode(computation, &mut instruction, proto)?;
        self.callees(&mut instruction, &proto.called_computation_ids)?;
        instruction.set(
            attr::CONTROL_PREDECESSORS,
            ids.all(&proto.control_predecessor_ids)?,
        );
        instruction.set(attr::OPAQUE_FIELDS, opaque);
        Ok(instruction)
    }

    fn shape(&mut self, bytes: Bytes, opaque: &mut Vec<OpaqueField>) -> Result<Shape> {
        if let Some(shape) = self.shapes.get(&bytes) {
            return Ok(shape.clone());
        }
        let shape = Shape::try_from(message::<ShapeProto>(bytes.clone())?)?;
        let unknown = wire::opaque_fields(ShapeProto::schema(), &bytes);
        if unknown.is_empty() {
            self.shapes.insert(bytes, shape.clone());
        }
        opaque.extend(unknown.into_iter().map(|mut field| {
            const SHAPE_FIELD: u32 = 3;
            let inner = std::mem::take(&mut field.encoded);
            if !inner.is_empty() {
                wire::put_bytes(&mut field.encoded, SHAPE_FIELD, &inner);
            }
            field
        }));
        Ok(shape)
    }

    fn payload(&self, payload: Payload) -> Result<Vec<u8>> {
        let Some(id) = payload.id else {
            return Ok(payload.value.unwrap_or_default());
        };
        let shared = usize::try_from(id)
            .ok()
            .and_then(|index| self.payloads.get(index));
        shared
            .cloned()
            .ok_or_else(|| invalid(format!("the module has no payload {id}")))
    }

    fn callees(&self, instruction: &mut Instruction, ids: &[i64]) -> Result<()> {
        let find = |id| {
            self.computations
                .get(id)
                .copied()
                .ok_or_else(|| invalid(format!("no computation with id {id} comes before its use")))
        };
        let mut callees = ids.iter().map(find).collect::<Result<Vec<_>>>()?;
        let opcode = instruction.opcode;
        if let Some(attr) = opcode
            .attributes()
            .find(|attr| attr.kind() == Kind::Computations)
        {
            instruction.set_value(attr, callees.into());
            return Ok(());
        }
        if opcode == Opcode::While {
            // A proto has the body before the condition.
            callees.reverse();
        }
        let places: Vec<_> = opcode
            .required_attributes()
            .iter()
            .filter(|attr| attr.kind() == Kind::Computation)
            .collect();
        // Older protos repeat the start's computation on its updates and its done.
        if callees.len() != places.len()
            && !matches!(opcode, Opcode::AsyncUpdate | Opcode::AsyncDone)
        {
            return Err(invalid(format!(
                "{opcode} calls {} computations, found {}",
                places.len(),
                callees.len()
            )));
        }
        places
            .into_iter()
            .zip(callees)
            .for_each(|(&attr, callee)| instruction.set_value(attr, callee.into()));
        Ok(())
    }
}
