//! Turns a [`Module`] into an `HloModuleProto`, an instruction at a time.

use prost::Message;
use prost::bytes::Bytes;
use rustc_hash::FxHashMap;

use super::values::encode_all;
use super::xla_data::{ProgramShapeProto, ShapeProto};
use super::xla_hlo::*;
use super::{attributes, wire};
use crate::hlo::names::{self, Uniquer};
use crate::hlo::{
    CompId, InstrId, Instruction, Module, OpaqueField, Opcode, StackFrames, UnknownAttribute,
};
use crate::support::error::{Error, Result};

const INSTRUCTIONS_FIELD: u32 = 2;
const COMPUTATIONS_FIELD: u32 = 3;

/// Refuses what a proto cannot hold: elided constants and unknown attributes. See [`losses`] for
/// the rest.
/// Its ids have 32 bits, as an XLA from before mid-2025 needs them.
pub fn encode(module: &Module) -> Result<Vec<u8>> {
    let mut first_ids = vec![0; module.id_limit()];
    let mut next = 1;
    for (id, computation) in module.computations() {
        first_ids[id.index()] = next;
        next += computation.id_limit() as i64;
    }
    encode_from(module, first_ids)
}

/// As [`encode`], with the ids that today's XLA would give: the high half is the computation's.
pub fn encode_with_large_ids(module: &Module) -> Result<Vec<u8>> {
    let first_ids = (1..=module.id_limit() as i64).map(|computation| computation << 32);
    encode_from(module, first_ids.collect())
}

fn encode_from(module: &Module, first_ids: Vec<i64>) -> Result<Vec<u8>> {
    let mut encoder = Encoder::new(module, first_ids);
    let order = module.post_order();
    let mut out = encoder.header(&order)?.encode_to_vec();
    for &id in &order {
        // In place, since one computation can be most of a large module.
        let start = out.len();
        let mut key = Vec::new();
        encoder.computation(id, &mut out)?;
        wire::put_header(&mut key, COMPUTATIONS_FIELD, out.len() - start);
        out.splice(start..start, key);
    }
    append_opaque(&mut out, &module.header.opaque_fields)?;
    if out.len() > i32::MAX as usize {
        return Err(Error::input(format!(
            "the module takes {} bytes as a proto, and protobuf's limit is 2 GiB",
            out.len()
        ))
        .with_help("pass large constants as parameters"));
    }
    Ok(out)
}

/// What a bare `HloModuleProto` has no field for, and [`encode`] leaves out. XLA takes these from
/// its compile options.
pub fn losses(module: &Module) -> Vec<String> {
    let header = &module.header;
    let settings = [
        ("replica_count", header.replica_count != 1),
        ("num_partitions", header.num_partitions != 1),
        ("alias_passthrough_params", header.alias_passthrough_params),
        (
            "allow_spmd_sharding_propagation_to_parameters",
            header
                .allow_spmd_sharding_propagation_to_parameters
                .contains(&true),
        ),
        (
            "allow_spmd_sharding_propagation_to_output",
            header
                .allow_spmd_sharding_propagation_to_output
                .contains(&true),
        ),
    ];
    let metadata = module
        .instructions()
        .filter_map(|instruction| instruction.metadata());
    let mut lost: Vec<_> = (settings
        .into_iter()
        .filter(|&(_, is_set)| is_set)
        .map(|(name, _)| name.to_owned()))
    .chain(
        metadata
            .flat_map(|metadata| &metadata.unknown)
            .map(|unknown| format!("metadata.{}", unknown.name)),
    )
    .collect();
    lost.sort();
    lost.dedup();
    lost
}

fn refuse_unknown(unknown: &[UnknownAttribute]) -> Result<()> {
    let names: Vec<_> = unknown
        .iter()
        .map(|each| format!("`{}`", each.name))
        .collect();
    if names.is_empty() {
        return Ok(());
    }
    Err(Error::input(format!(
        "a proto has no field for the unknown attribute {}",
        names.join(", ")
    ))
    .with_code("proto::unknown_attribute")
    .with_help(
        "remove it or correct its name; if a newer XLA wrote it, dump the module as a proto",
    ))
}

fn append_opaque(out: &mut Vec<u8>, fields: &[OpaqueField]) -> Result<()> {
    if let Some(lost) = fields
        .iter()
        .find(|field| field.unknown && field.encoded.is_empty())
    {
        return Err(
            Error::input(format!("the unknown {} cannot be carried over", lost.name))
                .with_code("proto::unknown_field"),
        );
    }
    fields
        .iter()
        .for_each(|field| out.extend_from_slice(&field.encoded));
    Ok(())
}

fn computation_id(id: CompId) -> i64 {
    id.index() as i64 + 1
}

struct Encoder<'a> {
    module: &'a Module,
    /// XLA demands names that are unique in the whole module. These differ from the IR's.
    computation_names: FxHashMap<CompId, String>,
    instruction_names: FxHashMap<(CompId, InstrId), String>,
    is_fused: Vec<bool>,
    /// For each computation, the id from which its instructions count.
    first_ids: Vec<i64>,
    /// By [`Shape::address`](crate::hlo::Shape::address).
    shapes: FxHashMap<usize, Bytes>,
}

impl<'a> Encoder<'a> {
    fn new(module: &'a Module, first_ids: Vec<i64>) -> Self {
        let mut encoder = Self {
            module,
            computation_names: Default::default(),
            instruction_names: Default::default(),
            is_fused: vec![false; module.id_limit()],
            first_ids,
            shapes: Default::default(),
        };
        let may_clash = !names::are_in_order(module.instructions().map(Instruction::name));
        let mut computations = Uniquer::default();
        let mut instructions = Uniquer::default();
        for (owner, computation) in module.computations() {
            encoder.computation_names.extend(
                computations
                    .rename(&computation.name)
                    .map(|name| (owner, name)),
            );
            for (id, instruction) in computation.instructions() {
                if may_clash && let Some(name) = instructions.rename(instruction.name()) {
                    encoder.instruction_names.insert((owner, id), name);
                }
                if let (Opcode::Fusion, Some(fused)) = (instruction.opcode, instruction.calls()) {
                    encoder.is_fused[fused.index()] = true;
                }
            }
        }
        encoder
    }

    fn instruction_id(&self, owner: CompId, id: InstrId) -> i64 {
        self.first_ids[owner.index()] + id.index() as i64
    }

    fn computation_name(&self, id: CompId) -> String {
        self.computation_names
            .get(&id)
            .unwrap_or(&self.module[id].name)
            .clone()
    }

    fn instruction_name(&self, owner: CompId, id: InstrId) -> &str {
        self.instruction_names
            .get(&(owner, id))
            .map_or(self.module[owner][id].name(), String::as_str)
    }

    fn header(&self, order: &[CompId]) -> Result<HloModuleProto> {
        let module = self.module;
        let header = &self.module.header;
        refuse_unknown(&header.unknown_attributes).map_err(|error| {
            error.at(
                header
                    .unknown_attributes
                    .first()
                    .and_then(|first| header.span(&first.name)),
                "",
            )
        })?;
        let alias = |alias: &crate::hlo::Alias| AliasEntryProto {
            output_shape_index: alias.output_index.clone(),
            parameter_number: alias.parameter,
            parameter_shape_index: alias.parameter_index.clone(),
            kind: alias.kind.number(),
        };
        let donor = |(parameter_number, parameter_shape_index)| BufferDonorEntryProto {
            parameter_number,
            parameter_shape_index,
        };
        let sequence = |&owner: &CompId| {
            let instruction_ids = module[owner]
                .post_order()
                .into_iter()
                .map(|id| self.instruction_id(owner, id))
                .collect();
            SequencesEntry {
                key: computation_id(owner),
                value: Some(InstructionSequence { instruction_ids }),
            }
        };
        let scheduled = order.iter().filter(|id| !self.is_fused[id.index()]);
        Ok(HloModuleProto {
            name: module.name.clone(),
            entry_computation_name: self.computation_name(module.entry_id()),
            entry_computation_id: computation_id(module.entry_id()),
            host_program_shape: Some((&module.entry_signature()).into()),
            schedule: header.is_scheduled.then(|| HloScheduleProto {
                sequences: scheduled.map(sequence).collect(),
            }),
            input_output_alias: Some(HloInputOutputAliasProto {
                entries: header.aliases.iter().map(alias).collect(),
            }),
            buffer_donor: Some(HloBufferDonorProto {
                entries: header.donors.iter().cloned().map(donor).collect(),
            }),
            spmd_output_sharding: header.spmd_output_sharding.as_ref().map(Into::into),
            spmd_parameters_shardings: encode_all(&header.spmd_parameter_shardings),
            frontend_attributes: Some((&header.frontend_attributes).into()),
            backend_config: header.backend_config.clone(),
            ..debug_tables(module)?
        })
    }

    fn computation(&mut self, owner: CompId, out: &mut Vec<u8>) -> Result<()> {
        let computation = &self.module[owner];
        refuse_unknown(&computation.unknown_attributes)
            .map_err(|error| error.at(computation.span.clone(), ""))?;
        let parameter_names = computation
            .parameters()
            .into_iter()
            .map(|id| self.instruction_name(owner, id).to_owned())
            .collect();
        let proto = HloComputationProto {
            name: self.computation_name(owner),
            instructions: Vec::new(),
            program_shape: Some(ProgramShapeProto {
                parameter_names,
                ..(&computation.signature()).into()
            }),
            id: computation_id(owner),
            root_id: self.instruction_id(owner, computation.root()),
            is_fusion_computation: self.is_fused[owner.index()],
            execution_thread: computation.execution_thread.clone().unwrap_or_default(),
            backend_config: computation.backend_config.clone(),
        };
        out.extend(proto.encode_to_vec());
        for id in computation.post_order() {
            self.instruction(owner, id, out).map_err(|error| {
                let instruction = &computation[id];
                error
                    .context(format!(
                        "{} `{}`",
                        instruction.opcode_name(),
                        instruction.name()
                    ))
                    .at(instruction.name_span(), "")
            })?;
        }
        append_opaque(out, &computation.opaque_fields)
    }

    fn instruction(&mut self, owner: CompId, id: InstrId, out: &mut Vec<u8>) -> Result<()> {
        let computation = &self.module[owner];
        let instruction = &computation[id];
        refuse_unknown(instruction.unknown_attributes())?;
        let first_id = self.first_ids[owner.index()];
        let ids = |ids: &[InstrId]| ids.iter().map(|id| first_id + id.index() as i64).collect();
        let encode_shape = || ShapeProto::from(&instruction.shape).encode_to_vec().into();
        let mut proto = HloInstructionProto {
            shape: Some(
                self.shapes
                    .entry(instruction.shape.address())
                    .or_insert_with(encode_shape)
                    .clone(),
            ),
            name: self.instruction_name(owner, id).to_owned(),
            opcode: instruction.opcode_name().to_owned(),
            id: self.instruction_id(owner, id),
            operand_ids: ids(&instruction.operands),
            control_predecessor_ids: ids(instruction.control_predecessors()),
            called_computation_ids: instruction.callees().map(computation_id).collect(),
            ..HloInstructionProto::default()
        };
        match instruction.opcode {
            // A proto has the body before the condition.
            Opcode::While => proto.called_computation_ids.reverse(),
            // XLA finds these through the start, and aborts on an id that it cannot check against
            // one.
            Opcode::AsyncUpdate | Opcode::AsyncDone => proto.called_computation_ids.clear(),
            _ => {}
        }
        attributes::encode(computation, instruction, &mut proto)?;
        let mut opaque = Vec::new();
        append_opaque(&mut opaque, instruction.opaque_fields())?;
        wire::put_header(out, INSTRUCTIONS_FIELD, proto.encoded_len() + opaque.len());
        proto
            .encode(out)
            .map_err(|error| Error::input(error.to_string()))?;
        out.append(&mut opaque);
        Ok(())
    }
}

/// A module's message with only the tables for debuggers filled in.
fn debug_tables(module: &Module) -> Result<HloModuleProto> {
    let header = &module.header;
    let mut proto = HloModuleProto::default();
    if header.stack_frames != StackFrames::default() {
        proto.stack_frame_index = Some(StackFrameIndexProto {
            file_names: header.stack_frames.file_names.clone(),
            function_names: header.stack_frames.function_names.clone(),
            file_locations: encode_all(&header.stack_frames.locations),
            stack_frames: encode_all(&header.stack_frames.frames),
        });
    }
    for recovery in &header.recoveries {
        proto
            .original_value_recovery_table
            .get_or_insert_default()
            .entries
            .push(RecoveryEntry {
                old_original_array: Some((&recovery.old).into()),
                new_original_array: Some((&recovery.new).into()),
                recovery_module: recovery
                    .module
                    .as_ref()
                    .map(encode)
                    .transpose()?
                    .map(Bytes::from),
            });
    }
    for (array, logs) in &header.debug_logs {
        let logs = logs.iter().map(|log| DebugAttributesProto {
            log_mode: log.mode.number(),
            callback_id: log.callback_id,
            op_id: log.op_id,
            partitioned: log.partitioned,
        });
        let entry = DebugAttributeTableEntryProto {
            original_array: Some(array.into()),
            debug_attributes: logs.collect(),
        };
        proto.debug_attributes.push(entry);
    }
    Ok(proto)
}
