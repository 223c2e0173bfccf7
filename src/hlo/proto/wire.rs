//! Protobuf's wire format a field at a time, for what prost hides: wrappers and unknown fields.

use super::schema::{FieldType, Schema};
use crate::hlo::{MOST_NESTING, OpaqueField};

#[derive(Clone, Copy)]
pub enum Payload<'a> {
    Varint(u64),
    Fixed(&'a [u8]),
    Bytes(&'a [u8]),
}

#[derive(Clone, Copy)]
pub struct RawField<'a> {
    pub number: u32,
    pub payload: Payload<'a>,
    /// With its key.
    pub encoded: &'a [u8],
}

pub(super) fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    Some(
        bytes
            .split_off(..length)?
            .iter()
            .rev()
            .fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)),
    )
}

/// A message's fields, up to its end or to the first that is malformed.
pub fn fields(mut bytes: &[u8]) -> impl Iterator<Item = RawField<'_>> {
    std::iter::from_fn(move || {
        let mut rest = bytes;
        let key = take_varint(&mut rest)?;
        let payload = match key & 7 {
            0 => Payload::Varint(take_varint(&mut rest)?),
            1 => Payload::Fixed(rest.split_off(..8)?),
            5 => Payload::Fixed(rest.split_off(..4)?),
            2 => {
                let length = take_varint(&mut rest)?.try_into().ok()?;
                Payload::Bytes(rest.split_off(..length)?)
            }
            _ => return None,
        };
        let number = u32::try_from(key >> 3).ok().filter(|&number| number > 0)?;
        Some(RawField {
            number,
            payload,
            encoded: bytes.split_off(..bytes.len() - rest.len())?,
        })
    })
}

/// Whether its fields end where it does, as those of a message that was cut short do not.
pub fn is_whole(message: &[u8]) -> bool {
    fields(message)
        .map(|field| field.encoded.len())
        .sum::<usize>()
        == message.len()
}

/// The contents of each length-delimited field with this number.
pub fn children(message: &[u8], number: u32) -> impl Iterator<Item = &[u8]> {
    fields(message).filter_map(move |field| match field.payload {
        Payload::Bytes(bytes) if field.number == number => Some(bytes),
        _ => None,
    })
}

pub(super) fn put_varint(out: &mut Vec<u8>, value: u64) {
    prost::encoding::encode_varint(value, out);
}

/// Starts a length-delimited field. The caller appends `length` bytes.
pub(super) fn put_header(out: &mut Vec<u8>, number: u32, length: usize) {
    put_varint(out, u64::from(number) << 3 | 2);
    put_varint(out, length as u64);
}

pub fn put_bytes(out: &mut Vec<u8>, number: u32, bytes: &[u8]) {
    put_header(out, number, bytes.len());
    out.extend_from_slice(bytes);
}

/// The fields of a message, and of those inside it, that the IR has no place for.
/// Deferred messages are left to whoever decodes them.
pub(super) fn opaque_fields(schema: &Schema, message: &[u8]) -> Vec<OpaqueField> {
    let mut found = Vec::new();
    collect(schema, message, 0, &mut found);
    found
}

fn collect(schema: &Schema, message: &[u8], depth: usize, found: &mut Vec<OpaqueField>) {
    for raw in fields(message) {
        let kept = |name, unknown| OpaqueField {
            name,
            unknown,
            encoded: raw.encoded.to_vec(),
        };
        match (schema.field(raw.number), raw.payload) {
            (None, _) if schema.retired.contains(&raw.number) => {}
            (None, _) => found.push(kept(format!("{} field {}", schema.name, raw.number), true)),
            (Some(field), _) if field.is_opaque => {
                found.push(kept(format!("{}.{}", schema.name, field.name()), false))
            }
            (Some(field), Payload::Bytes(bytes)) if depth <= MOST_NESTING => {
                let (FieldType::Message(inner), before) = (field.of_type, found.len()) else {
                    continue;
                };
                collect(inner(), bytes, depth + 1, found);
                // Protobuf merges a second copy of a single message into the first, but adds one to
                // a list.
                for nested in &mut found[before..] {
                    let encoded = std::mem::take(&mut nested.encoded);
                    if !field.is_repeated && !encoded.is_empty() {
                        put_bytes(&mut nested.encoded, raw.number, &encoded);
                    }
                }
            }
            _ => {}
        }
    }
}
