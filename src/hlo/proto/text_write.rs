//! A binary proto in protobuf's text format.

use std::fmt::Write;

use super::file::find_module;
use super::invalid;
use super::schema::{Described, Field, FieldType, Schema};
use super::wire::{self, Payload};
use super::xla_hlo::{HloModuleProto, HloModuleProtoWithConfig, HloSnapshot};
use crate::hlo::numeric::little_endian;
use crate::hlo::quoting::Quoted;
use crate::hlo::{ElementType, MOST_NESTING};
use crate::support::error::{Error, Result};

/// Refuses unknown fields, since text needs their names.
pub fn binary_to_text(bytes: &[u8]) -> Result<String> {
    let schema = [
        HloModuleProto::schema(),
        HloModuleProtoWithConfig::schema(),
        HloSnapshot::schema(),
    ][find_module(bytes)?.0];
    let mut out = String::new();
    write_message(&mut out, schema, bytes, 0)?;
    Ok(out)
}

fn write_message(out: &mut String, schema: &Schema, message: &[u8], depth: usize) -> Result<()> {
    if depth > MOST_NESTING {
        return Err(invalid("it is nested too deeply"));
    }
    let indent = "  ".repeat(depth);
    let mut fields: Vec<_> = wire::fields(message)
        .filter(|raw| !schema.retired.contains(&raw.number))
        .collect();
    fields.sort_by_key(|raw| raw.number);
    for copies in fields.chunk_by(|a, b| a.number == b.number) {
        let number = copies[0].number;
        let field = schema.field(number).ok_or_else(|| {
            Error::input(format!(
                "the unknown {} field {number} has no name in text",
                schema.name
            ))
            .with_code("proto::unknown_field")
        })?;
        let name = field.name();
        let Some(inner) = field.of_type.schema() else {
            for value in copies.iter().flat_map(|raw| scalars(field, raw.payload)) {
                let _ = writeln!(out, "{indent}{name}: {value}");
            }
            continue;
        };
        // Copies of a single message merge, and text may name it only once.
        for copies in copies.chunks(if field.is_repeated { 1 } else { copies.len() }) {
            let merged: Vec<&[u8]> = copies
                .iter()
                .flat_map(|raw| wire::children(raw.encoded, number))
                .collect();
            let _ = writeln!(out, "{indent}{name} {{");
            write_message(out, inner, &merged.concat(), depth + 1)?;
            let _ = writeln!(out, "{indent}}}");
        }
    }
    Ok(())
}

/// The value in a field, or the values packed in it.
fn scalars<'a>(field: &'a Field, payload: Payload<'a>) -> Box<dyn Iterator<Item = String> + 'a> {
    let spell = |bits: u64| match field.of_type {
        FieldType::Bool => (bits != 0).to_string(),
        FieldType::Float => format!("{:?}", f32::from_bits(bits as u32)).to_lowercase(),
        FieldType::Double => format!("{:?}", f64::from_bits(bits)).to_lowercase(),
        FieldType::Uint32 | FieldType::Uint64 => bits.to_string(),
        FieldType::Enum(names) => (names.iter().find(|(_, number)| *number == bits as i32))
            .map_or_else(|| (bits as i32).to_string(), |(name, _)| (*name).to_owned()),
        FieldType::ElementType => match ElementType::from_number(bits as i32) {
            Some(ElementType::Opaque) => "OPAQUE_TYPE".to_owned(),
            Some(found) => found.name().to_uppercase(),
            None => (bits as i32).to_string(),
        },
        _ => (bits as i64).to_string(),
    };
    match (payload, field.of_type) {
        (Payload::Bytes(bytes), FieldType::String | FieldType::Bytes) => {
            Box::new([Quoted(bytes).to_string()].into_iter())
        }
        (Payload::Bytes(bytes) | Payload::Fixed(bytes), FieldType::Float) => {
            Box::new(bytes.chunks(4).map(little_endian).map(spell))
        }
        (Payload::Bytes(bytes), FieldType::Double) | (Payload::Fixed(bytes), _) => {
            Box::new(bytes.chunks(8).map(little_endian).map(spell))
        }
        (Payload::Bytes(mut bytes), _) => {
            Box::new(std::iter::from_fn(move || wire::take_varint(&mut bytes)).map(spell))
        }
        (Payload::Varint(bits), _) => Box::new([spell(bits)].into_iter()),
    }
}
