//! Protobuf's text format (`.pbtxt`), turned into the binary format by the messages' schemas.

use super::schema::{Described, Field, FieldType, Schema};
use super::xla_hlo::*;
use super::{ProtoFile, decode_file, wire};
use crate::hlo::quoting::{string_length, unescape};
use crate::hlo::{ElementType, MOST_NESTING, OpaqueField};
use crate::support::error::{Error, Result, clip};

/// Fields that XLA once wrote and now ignores. The schemas know only their numbers.
const RETIRED: &[&str] = &[
    "format",
    "creation_pass_id",
    "logical_creation_pass_id",
    "preserve_layout",
    "dynamic_parameter_binding",
    "async_group_id",
    "root_name",
];

/// Where wrappers have more than a module needs, such as a buffer assignment or compiler options.
const PARTLY_DECLARED: &[&str] = &[
    "HloProto",
    "HloModuleConfigProto",
    "HloUnoptimizedSnapshot",
    "HloInputs",
];

pub fn decode_text(text: &str) -> Result<ProtoFile> {
    let (bytes, unknown) = translate(text)?;
    let mut file = decode_file(&bytes)?;
    let lost = unknown.into_iter().map(|name| OpaqueField {
        name,
        unknown: true,
        encoded: Vec::new(),
    });
    file.module.header.opaque_fields.extend(lost);
    Ok(file)
}

/// Refuses unknown fields, since text does not tell their numbers.
pub fn text_to_binary(text: &str) -> Result<Vec<u8>> {
    match translate(text)? {
        (bytes, unknown) if unknown.is_empty() => Ok(bytes),
        (_, unknown) => Err(Error::input(format!(
            "the unknown {} cannot be carried over",
            unknown.join(", ")
        ))
        .with_code("proto::unknown_field")),
    }
}

fn translate(text: &str) -> Result<(Vec<u8>, Vec<String>)> {
    let has = |field: &str| text.lines().any(|line| starts_field(line, field));
    let wrapper = match () {
        () if has("config") => HloModuleProtoWithConfig::schema(),
        () if has("partitions") => HloUnoptimizedSnapshot::schema(),
        () => HloProto::schema(),
    };
    // Loggers put a line of their own before the message.
    let mut at = 0;
    for line in text.split_inclusive('\n') {
        let mut schemas = [HloModuleProto::schema(), HloSnapshot::schema(), wrapper].into_iter();
        if let Some(schema) = schemas.find(|schema| {
            schema
                .fields
                .iter()
                .any(|field| starts_field(line, field.name()))
        }) {
            let mut reader = Reader {
                text,
                at,
                unknown: Vec::new(),
            };
            return Ok((reader.fields(Some(schema), 0, 0)?, reader.unknown));
        }
        at += line.len();
    }
    Err(Error::input("the text holds no HLO proto"))
}

fn starts_field(line: &str, name: &str) -> bool {
    line.trim_start()
        .strip_prefix(name)
        .is_some_and(|rest| rest.trim_start().starts_with([':', '{', '<']))
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    unknown: Vec<String>,
}

impl<'a> Reader<'a> {
    /// Moves past space and comments; 0 at the end.
    fn peek(&mut self) -> u8 {
        loop {
            let rest = &self.text.as_bytes()[self.at..];
            match rest.first().copied().unwrap_or(0) {
                b'#' => self.at += memchr::memchr(b'\n', rest).unwrap_or(rest.len()),
                byte if byte.is_ascii_whitespace() => self.at += 1,
                byte => return byte,
            }
        }
    }

    fn eat(&mut self, byte: u8) -> bool {
        if self.peek() != byte {
            return false;
        }
        self.at += 1;
        true
    }

    fn word(&mut self) -> &'a str {
        self.peek();
        let rest = &self.text[self.at..];
        let length = rest
            .bytes()
            .take_while(|byte| byte.is_ascii_alphanumeric() || b"_.+-".contains(byte))
            .count();
        self.at += length;
        &rest[..length]
    }

    fn expected(&self, start: usize, what: &str) -> Error {
        Error::input(format!("expected {what}"))
            .with_code("proto::syntax")
            .with_label(start..self.at, "")
    }

    /// The fields up to `close`, or up to the end if that is 0. Without a schema they are only
    /// skipped.
    fn fields(&mut self, schema: Option<&Schema>, close: u8, depth: usize) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        while if close == 0 {
            self.peek() != 0 || self.at < self.text.len()
        } else {
            !self.eat(close)
        } {
            let name = self.field_name()?;
            let field =
                schema.and_then(|schema| schema.fields.iter().find(|field| field.name() == name));
            if let (Some(schema), None) = (schema, field)
                && !RETIRED.contains(&name)
                && !PARTLY_DECLARED.contains(&schema.name)
            {
                let unknown = format!("{}.{}", schema.name, clip(name, 100));
                self.unknown.extend(
                    (self.unknown.len() < 100 && !self.unknown.contains(&unknown))
                        .then_some(unknown),
                );
            }
            self.eat(b':');
            if self.eat(b'[') {
                while !self.eat(b']') {
                    self.value(field, depth, &mut out)?;
                    self.eat(b',');
                }
            } else {
                self.value(field, depth, &mut out)?;
            }
            _ = self.eat(b',') || self.eat(b';');
        }
        Ok(out)
    }

    /// A plain name, or an extension's in brackets.
    fn field_name(&mut self) -> Result<&'a str> {
        let start = self.at;
        let name = self.word();
        if name.is_empty()
            && self.peek() == b'['
            && let Some(length) = self.text[self.at..].find(']')
        {
            self.at += length + 1;
            return Ok(&self.text[start..self.at]);
        }
        if name.is_empty() {
            Err(self.expected(self.at, "a field's name or `}`"))
        } else {
            Ok(name)
        }
    }

    fn value(&mut self, field: Option<&Field>, depth: usize, out: &mut Vec<u8>) -> Result<()> {
        let first = self.peek();
        let start = self.at;
        let (bytes, fits) = match first {
            b'{' | b'<' if depth >= MOST_NESTING => {
                return Err(
                    self.expected(start, &format!("at most {MOST_NESTING} levels of nesting"))
                );
            }
            b'{' | b'<' => {
                self.at += 1;
                let schema = field.and_then(|field| field.of_type.schema());
                (
                    self.fields(schema, if first == b'{' { b'}' } else { b'>' }, depth + 1)?,
                    schema.is_some(),
                )
            }
            b'"' | b'\'' => (
                self.strings()?,
                field.is_some_and(|field| {
                    matches!(field.of_type, FieldType::String | FieldType::Bytes)
                }),
            ),
            _ => {
                let word = self.word();
                let stored = field
                    .map_or(Some(()), |field| put_scalar(out, field, word))
                    .filter(|()| !word.is_empty());
                return stored.ok_or_else(|| self.wrong_value(start, field));
            }
        };
        match field {
            Some(field) if fits => wire::put_bytes(out, field.number, &bytes),
            Some(_) => return Err(self.wrong_value(start, field)),
            None => {}
        }
        Ok(())
    }

    fn wrong_value(&self, start: usize, field: Option<&Field>) -> Error {
        self.expected(
            start,
            &field.map_or("a value".to_owned(), |field| {
                format!("a value that `{}` can hold", field.name())
            }),
        )
    }

    /// Strings side by side are one.
    fn strings(&mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while matches!(self.peek(), b'"' | b'\'') {
            let start = self.at;
            let rest = &self.text.as_bytes()[self.at..];
            self.at +=
                string_length(rest).ok_or_else(|| self.expected(start, "the string to end"))?;
            bytes.extend_from_slice(
                &unescape(&rest[1..self.at - start - 1])
                    .map_err(|_| self.expected(start, "valid escapes"))?,
            );
        }
        Ok(bytes)
    }
}

fn put_scalar(out: &mut Vec<u8>, field: &Field, word: &str) -> Option<()> {
    let real = || {
        word.parse::<f64>()
            .or_else(|_| word.trim_end_matches('f').parse())
            .ok()
    };
    let integer = || match word.strip_prefix("0x") {
        Some(digits) => i128::from_str_radix(digits, 16).ok(),
        None => word.parse().ok(),
    };
    let value = match field.of_type {
        FieldType::Float | FieldType::Double => {
            let is_double = matches!(field.of_type, FieldType::Double);
            wire::put_varint(
                out,
                u64::from(field.number) << 3 | if is_double { 1 } else { 5 },
            );
            if is_double {
                out.extend(real()?.to_le_bytes())
            } else {
                out.extend(word.parse().unwrap_or(real()? as f32).to_le_bytes())
            }
            return Some(());
        }
        FieldType::Bool => {
            ["false", "true", "False", "True", "f", "t", "0", "1"]
                .iter()
                .position(|each| *each == word)? as i128
                % 2
        }
        FieldType::Int32 => i32::try_from(integer()?).ok()?.into(),
        FieldType::Int64 => i64::try_from(integer()?).ok()?.into(),
        FieldType::Uint32 => u32::try_from(integer()?).ok()?.into(),
        FieldType::Uint64 => u64::try_from(integer()?).ok()?.into(),
        FieldType::Enum(names) => names
            .iter()
            .find(|(name, _)| *name == word)
            .map(|&(_, number)| number.into())
            .or_else(integer)?,
        FieldType::ElementType if word == "PRIMITIVE_TYPE_INVALID" => 0,
        FieldType::ElementType => {
            let named =
                ElementType::from_name(&word.trim_end_matches("_TYPE").to_ascii_lowercase());
            named.map(|found| found.number().into()).or_else(integer)?
        }
        FieldType::String | FieldType::Bytes | FieldType::Message(_) | FieldType::Deferred(_) => {
            return None;
        }
    };
    wire::put_varint(out, u64::from(field.number) << 3);
    wire::put_varint(out, value as u64);
    Some(())
}
