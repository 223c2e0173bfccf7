//! Turns a [`Module`] into JSON.

use serde::Serialize;
use serde_json::{Map, Value as Json, json};

use super::schema::{self, Bytes};
use crate::hlo::text::{PrintOptions, attribute_text, debug_tables_text};
use crate::hlo::{
    Attr, Computation, InstrId, MAIN_THREAD, Metadata, Module, UnknownAttribute, Value,
};

/// An instruction at a time and one to a line, since a tree of them all takes many times the memory.
pub fn to_json(module: &Module, options: &PrintOptions) -> String {
    let mut module = module.clone();
    module.mend_names();
    let computations = module.post_order().into_iter().map(|id| {
        let computation = &module[id];
        let thread = computation.execution_thread.as_deref();
        let head = schema::Computation {
            name: computation.name.clone(),
            root: computation[computation.root()].name().to_owned(),
            execution_thread: Some(thread.unwrap_or(MAIN_THREAD).to_owned()),
            backend_config: Bytes(computation.backend_config.clone()),
            unknown: unknown(&computation.unknown_attributes),
            proto_fields: computation.opaque_fields.clone(),
            instructions: Vec::new(),
        };
        let order = computation.post_order().into_iter();
        let instructions = order.map(|id| text_of(&instruction(&module, computation, id, options)));
        with_list(&head, "instructions", instructions)
    });
    with_list(&head(&module, options), "computations", computations) + "\n"
}

fn head(module: &Module, options: &PrintOptions) -> schema::Module {
    let header = &module.header;
    let signature = module.entry_signature();
    let aliases = header.aliases.iter().map(|alias| schema::Alias {
        output_index: alias.output_index.clone(),
        parameter: alias.parameter,
        parameter_index: alias.parameter_index.clone(),
        kind: alias.kind.name().to_owned(),
    });
    let donors = header.donors.iter().map(|(number, index)| schema::Donor {
        parameter: *number,
        parameter_index: index.clone(),
    });
    let (stack_frames, debug_tables) = match options.metadata {
        true => (header.stack_frames.clone(), debug_tables_text(module)),
        false => Default::default(),
    };
    let parameters = signature.parameters.iter();
    let shardings = header.spmd_parameter_shardings.iter();
    schema::Module {
        format: Some("xlatool-hlo".to_owned()),
        version: schema::VERSION,
        name: module.name.clone(),
        entry: module.entry().name.clone(),
        parameters: Some(parameters.map(|shape| format!("{shape:#}")).collect()),
        result: Some(format!("{:#}", signature.result)),
        has_entry_layout: header.entry_layout.is_some(),
        is_scheduled: header.is_scheduled,
        replica_count: Some(header.replica_count),
        num_partitions: Some(header.num_partitions),
        input_output_alias: aliases.collect(),
        buffer_donor: donors.collect(),
        alias_passthrough_params: header.alias_passthrough_params,
        allow_spmd_sharding_propagation_to_parameters: header
            .allow_spmd_sharding_propagation_to_parameters
            .clone(),
        allow_spmd_sharding_propagation_to_output: header
            .allow_spmd_sharding_propagation_to_output
            .clone(),
        frontend_attributes: header.frontend_attributes.clone(),
        unknown: unknown(&header.unknown_attributes),
        backend_config: Bytes(header.backend_config.clone()),
        spmd_parameter_shardings: shardings.map(|each| format!("{each:#}")).collect(),
        spmd_output_sharding: (header.spmd_output_sharding.as_ref()).map(|it| format!("{it:#}")),
        stack_frames,
        debug_tables,
        proto_fields: header.opaque_fields.clone(),
        computations: Vec::new(),
    }
}

fn text_of(object: &impl Serialize) -> String {
    // Only a map whose keys are no strings can fail.
    serde_json::to_string(object).unwrap_or_default()
}

/// An object's text with one more key, whose value is a list of ready texts.
fn with_list(object: &impl Serialize, key: &str, items: impl Iterator<Item = String>) -> String {
    let mut text = text_of(object);
    text.pop();
    text += &format!(",\"{key}\":[");
    for (index, item) in items.enumerate() {
        text.extend([if index > 0 { ",\n" } else { "\n" }, &item]);
    }
    text + "]}"
}

fn unknown(attributes: &[UnknownAttribute]) -> Map<String, Json> {
    let entry = |each: &UnknownAttribute| (each.name.clone(), json!(each.value));
    attributes.iter().map(entry).collect()
}

fn instruction(
    module: &Module,
    computation: &Computation,
    id: InstrId,
    options: &PrintOptions,
) -> schema::Instruction {
    let instruction = &computation[id];
    let names = |ids: &[InstrId]| -> Vec<String> {
        let name = |&id: &InstrId| computation[id].name().to_owned();
        ids.iter().map(name).collect()
    };
    let mut attributes = Map::new();
    for (attr, value) in instruction.attributes() {
        let value = match value {
            _ if attr.is_annotation() && !options.metadata => continue,
            _ if matches!(attr, Attr::OpaqueFields | Attr::UnknownOpcode) => continue,
            Value::Bool(value) => json!(value),
            Value::Int(value) => json!(value),
            Value::Float(value) if (value.0 as f32).is_finite() => json!(value.0 as f32),
            Value::Text(text) => json!(text),
            Value::Bytes(bytes) => json!(Bytes(bytes.clone())),
            Value::Bools(values) => json!(values),
            Value::Ints(values) => json!(values),
            Value::IntLists(lists) => json!(lists),
            Value::Pairs(pairs) => json!(pairs),
            Value::Computation(callee) => json!(module[*callee].name),
            Value::Computations(callees) => callees
                .iter()
                .map(|&callee| module[callee].name.as_str())
                .collect(),
            Value::Instructions(ids) => json!(names(ids)),
            Value::Frontend(pairs) => json!(**pairs),
            Value::Metadata(value) => json!(metadata(module, value)),
            Value::Unknown(list) => {
                attributes.extend(unknown(list));
                continue;
            }
            _ => json!(attribute_text(module, computation, id, attr, options)),
        };
        attributes.insert(attr.name().to_owned(), value);
    }
    let shape = &instruction.shape;
    schema::Instruction {
        name: instruction.name().to_owned(),
        opcode: instruction.opcode_name().to_owned(),
        shape: format!("{shape:#}"),
        element_type: Some(shape.element_type().name().to_owned()),
        dimensions: Some(schema::dimensions(shape)),
        operands: names(&instruction.operands),
        attributes,
        proto_fields: instruction.opaque_fields().to_vec(),
    }
}

fn metadata(module: &Module, metadata: &Metadata) -> schema::Metadata {
    let (file, line) = module.header.stack_frames.source_of(metadata).unzip();
    let mut stored = schema::Metadata {
        op_type: metadata.op_type.clone(),
        op_name: metadata.op_name.clone(),
        source_file: file.map(str::to_owned),
        source_line: line,
        stated_source: None,
        source_end_line: metadata.source_end_line,
        source_column: metadata.source_column,
        source_end_column: metadata.source_end_column,
        stack_frame_id: metadata.stack_frame_id,
        profile_types: metadata.profile_types.clone(),
        deduplicated_name: metadata.deduplicated_name.clone(),
        scheduling_name: metadata.scheduling_name.clone(),
        payload: metadata.payload.clone().map(Bytes),
        unknown: unknown(&metadata.unknown),
    };
    if stored.own_source() != (&metadata.source_file, metadata.source_line) {
        stored.stated_source = Some((metadata.source_file.clone(), metadata.source_line));
    }
    stored
}
