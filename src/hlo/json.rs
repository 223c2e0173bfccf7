//! A module as JSON, for scripts. Plain values are JSON's own; the others are strings of HLO text.

use serde_json::{Map, Value as Json, json};

use super::text::{PrintOptions, attribute_text};
use super::{Attr, Computation, InstrId, Metadata, Module, Value};

/// Raised when a key changes its meaning or goes away.
const VERSION: u32 = 1;

pub fn to_json(module: &Module, options: &PrintOptions) -> String {
    let mut module = module.clone();
    module.mend_names();
    let header = &module.header;
    let signature = module.entry_signature();
    let aliases = header.aliases.iter().map(|alias| {
        json!({
            "output_index": alias.output_index,
            "parameter": alias.parameter,
            "parameter_index": alias.parameter_index,
            "kind": alias.kind.name(),
        })
    });
    let head = json!({
        "version": VERSION,
        "name": module.name,
        "entry": module.entry().name,
        "parameters": signature.parameters.iter().map(|shape| format!("{shape:#}")).collect::<Vec<_>>(),
        "result": format!("{:#}", signature.result),
        "is_scheduled": header.is_scheduled,
        "replica_count": header.replica_count,
        "num_partitions": header.num_partitions,
        "input_output_alias": aliases.collect::<Vec<_>>(),
        "buffer_donor": header.donors.iter().map(|(parameter, index)| json!({"parameter": parameter, "parameter_index": index})).collect::<Vec<_>>(),
        "alias_passthrough_params": header.alias_passthrough_params,
        "allow_spmd_sharding_propagation_to_parameters": header.allow_spmd_sharding_propagation_to_parameters,
        "allow_spmd_sharding_propagation_to_output": header.allow_spmd_sharding_propagation_to_output,
        "frontend_attributes": header.frontend_attributes,
        "unknown": header.unknown_attributes.iter().map(|each| (each.name.clone(), json!(each.value))).collect::<Map<_, _>>(),
    });
    // An instruction at a time and one to a line, since a tree of them all takes many times the
    // memory.
    let computations = module.post_order().into_iter().map(|id| {
        let computation = &module[id];
        let head = json!({
            "name": computation.name,
            "root": computation[computation.root()].name(),
            "execution_thread": computation.execution_thread.as_deref().unwrap_or(super::MAIN_THREAD),
        });
        let instructions =
            computation.post_order().into_iter().map(|id| instruction(&module, computation, id, options).to_string());
        with_list(&head, "instructions", instructions)
    });
    with_list(&head, "computations", computations) + "\n"
}

/// An object's text with one more key, whose value is a list of ready texts.
fn with_list(object: &Json, key: &str, items: impl Iterator<Item = String>) -> String {
    let mut text = object.to_string();
    text.pop();
    text += &format!(",\"{key}\":[");
    for (index, item) in items.enumerate() {
        text.extend([if index > 0 { ",\n" } else { "\n" }, &item]);
    }
    text + "]}"
}

fn instruction(
    module: &Module,
    computation: &Computation,
    id: InstrId,
    options: &PrintOptions,
) -> Json {
    let instruction = &computation[id];
    let mut attributes = Map::new();
    let names = |ids: &[InstrId]| {
        ids.iter()
            .map(|&id| computation[id].name())
            .collect::<Json>()
    };
    for (attr, value) in instruction
        .attributes()
        .filter(|(attr, _)| options.metadata || !attr.is_annotation())
    {
        let value = match value {
            Value::Bool(value) => json!(value),
            Value::Int(value) => json!(value),
            Value::Float(value) => json!(value.0 as f32),
            Value::Text(text) => json!(text),
            Value::Bytes(bytes) => {
                str::from_utf8(bytes).map_or_else(|_| json!(bytes), |text| json!(text))
            }
            Value::Bools(values) => json!(values),
            Value::Ints(values) => json!(values),
            Value::IntLists(lists) => json!(lists),
            Value::Pairs(pairs) => json!(pairs),
            Value::Computation(callee) => json!(module[*callee].name),
            Value::Computations(callees) => callees
                .iter()
                .map(|&callee| module[callee].name.as_str())
                .collect(),
            Value::Instructions(ids) => names(ids),
            Value::Frontend(pairs) => json!(**pairs),
            Value::Metadata(value) => metadata(module, value),
            Value::Unknown(unknown) => {
                attributes.extend(
                    unknown
                        .iter()
                        .map(|each| (each.name.clone(), json!(each.value))),
                );
                continue;
            }
            _ if attr == Attr::OpaqueFields => continue,
            _ => json!(attribute_text(module, computation, id, attr, options)),
        };
        attributes.insert(attr.name().to_owned(), value);
    }
    json!({
        "name": instruction.name(),
        "opcode": instruction.opcode_name(),
        "shape": format!("{:#}", instruction.shape),
        "element_type": instruction.shape.element_type(),
        "dimensions": instruction.shape.dimensions().iter().map(|&size| (size >= 0).then_some(size)).collect::<Vec<_>>(),
        "operands": names(&instruction.operands),
        "attributes": attributes,
    })
}

fn metadata(module: &Module, metadata: &Metadata) -> Json {
    let (file, line) = module.header.stack_frames.source_of(metadata).unzip();
    json!({"op_type": metadata.op_type, "op_name": metadata.op_name, "source_file": file, "source_line": line})
}
