//! MLIR attributes.

use std::fmt::{self, Display, Write};

use serde::{Deserialize, Serialize};

use super::{TensorType, Type, element_type};
use crate::hlo::ElementType;
use crate::hlo::numeric::{FloatFormat, little_endian};
use crate::stablehlo::scan;
use crate::stablehlo::syntax::{self, Cursor, join};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MlirAttr {
    Unit,
    Bool(bool),
    /// With its type, which is empty in a record's field.
    Int(i64, String),
    Float(f64, String),
    String(#[serde(with = "serde_bytes")] Vec<u8>),
    Symbol(String),
    Type(Type),
    List(Vec<MlirAttr>),
    Dict(MlirAttrs),
    /// `array<i64: 1, 2>`, with its element type.
    Array(String, Vec<i64>),
    Dense(Dense),
    /// `#stablehlo<kind CASE>`.
    Enum(String, String),
    /// `#stablehlo.kind<field = value, ...>`. A kind of another dialect starts with that dialect.
    Record(String, MlirAttrs),
    /// Any other, as MLIR prints it.
    Raw(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MlirAttrs(pub Vec<(String, MlirAttr)>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dense {
    pub ty: TensorType,
    /// Little-endian and row-major, at least a byte an element. One element stands for all.
    #[serde(with = "serde_bytes")]
    pub data: Vec<u8>,
}

const RECORDS: [&str; 12] = [
    "axis_ref",
    "channel_handle",
    "chlo.ragged_dot",
    "dot",
    "dot_algorithm",
    "gather",
    "mesh",
    "mesh_axis",
    "output_operand_alias",
    "replica_group_mesh_axes",
    "result_accuracy",
    "scatter",
];

impl MlirAttr {
    pub fn int(value: i64) -> Self {
        Self::Int(value, "i64".to_owned())
    }

    pub fn int32(value: i64) -> Self {
        Self::Int(value, "i32".to_owned())
    }

    pub fn string(bytes: impl AsRef<[u8]>) -> Self {
        Self::String(bytes.as_ref().to_vec())
    }

    pub fn array(values: impl Into<Vec<i64>>) -> Self {
        Self::Array("i64".to_owned(), values.into())
    }

    pub fn case(kind: &str, case: &str) -> Self {
        Self::Enum(kind.to_owned(), case.to_owned())
    }

    /// A record's integer field.
    pub fn number(value: i64) -> Self {
        Self::Int(value, String::new())
    }

    /// A record's list field.
    pub fn numbers(values: &[i64]) -> Self {
        Self::List(values.iter().copied().map(Self::number).collect())
    }

    pub fn record<'n>(kind: &str, fields: impl IntoIterator<Item = (&'n str, MlirAttr)>) -> Self {
        Self::Record(kind.to_owned(), fields.into_iter().collect())
    }

    /// Reads an array, a symbol, one of StableHLO's own attributes or a field of one. What has no
    /// structure here stays raw.
    pub fn parse(text: &str) -> Self {
        let structured = || {
            let mut cursor = Cursor::new(text, 0);
            let attr = match cursor.item()? {
                "#stablehlo" => cursor
                    .group('<')?
                    .split_once(' ')
                    .map(|(kind, case)| Self::case(kind, case))?,
                "array" => {
                    let inside = cursor.group('<')?;
                    let (element, values) = inside.split_once(':').unwrap_or((inside, ""));
                    let values = syntax::split(values)
                        .into_iter()
                        .map(|value| Self::parse(value).as_int());
                    Self::Array(element.to_owned(), values.collect::<Option<_>>()?)
                }
                "unit" => Self::Unit,
                "true" => Self::Bool(true),
                "false" => Self::Bool(false),
                list if list.starts_with('[') => Self::List(
                    syntax::split(&list[1..list.len() - 1])
                        .into_iter()
                        .map(Self::parse)
                        .collect(),
                ),
                string if string.starts_with('"') => Self::String(syntax::unquote(string)),
                symbol if symbol.starts_with('@') => {
                    Self::Symbol(syntax::unquote_text(&symbol[1..]))
                }
                word => match word
                    .strip_prefix("#stablehlo.")
                    .or(word.strip_prefix('#'))
                    .filter(|kind| RECORDS.contains(kind))
                {
                    Some(kind) => {
                        let fields = syntax::entries(cursor.group('<')?);
                        Self::record(
                            kind,
                            fields
                                .into_iter()
                                .map(|(name, value)| (name, Self::parse(value))),
                        )
                    }
                    None => Self::number(word.parse().ok()?),
                },
            };
            cursor.rest().is_empty().then_some(attr)
        };
        structured().unwrap_or_else(|| Self::Raw(text.to_owned()))
    }

    pub fn as_int(&self) -> Option<i64> {
        match self {
            Self::Int(value, _) => Some(*value),
            Self::Bool(value) => Some(i64::from(*value)),
            _ => None,
        }
    }

    /// The numbers of an array, a list or a dense tensor.
    pub fn as_ints(&self) -> Option<Vec<i64>> {
        match self {
            Self::Array(_, values) => Some(values.clone()),
            Self::List(items) => items.iter().map(Self::as_int).collect(),
            Self::Dense(dense) => dense.ints(),
            _ => None,
        }
    }

    /// The text of a string, a symbol, an enum's case or a raw attribute.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::String(bytes) => std::str::from_utf8(bytes).ok(),
            Self::Symbol(text) | Self::Enum(_, text) | Self::Raw(text) => Some(text),
            _ => None,
        }
    }

    /// Empty for what is no list.
    pub fn items(&self) -> &[MlirAttr] {
        if let Self::List(items) = self {
            items
        } else {
            &[]
        }
    }

    pub fn fields(&self) -> Option<&MlirAttrs> {
        if let Self::Dict(fields) | Self::Record(_, fields) = self {
            Some(fields)
        } else {
            None
        }
    }
}

impl MlirAttrs {
    pub fn get(&self, name: &str) -> Option<&MlirAttr> {
        self.0
            .iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value)
    }

    pub fn set(&mut self, name: &str, value: MlirAttr) {
        self.remove(name);
        self.0.push((name.to_owned(), value));
    }

    pub fn remove(&mut self, name: &str) -> Option<MlirAttr> {
        Some(
            self.0
                .remove(self.0.iter().position(|(key, _)| key == name)?)
                .1,
        )
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        self.get(name)?.as_int()
    }

    /// Empty when absent, as StableHLO leaves out empty lists.
    pub fn ints(&self, name: &str) -> Vec<i64> {
        self.get(name)
            .and_then(MlirAttr::as_ints)
            .unwrap_or_default()
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_text()
    }

    /// Whether it is `true`, or present as a unit attribute.
    pub fn flag(&self, name: &str) -> bool {
        matches!(self.get(name), Some(MlirAttr::Unit | MlirAttr::Bool(true)))
    }

    /// Empty when absent.
    pub fn items(&self, name: &str) -> &[MlirAttr] {
        self.get(name).map_or(&[], MlirAttr::items)
    }

    /// The fields of a record or a dictionary; empty when absent.
    pub fn fields(&self, name: &str) -> &MlirAttrs {
        static NONE: MlirAttrs = MlirAttrs(Vec::new());
        self.get(name).and_then(MlirAttr::fields).unwrap_or(&NONE)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &MlirAttr)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }
}

impl<'n> FromIterator<(&'n str, MlirAttr)> for MlirAttrs {
    fn from_iter<I: IntoIterator<Item = (&'n str, MlirAttr)>>(entries: I) -> Self {
        Self(
            entries
                .into_iter()
                .map(|(name, value)| (name.to_owned(), value))
                .collect(),
        )
    }
}

impl Dense {
    /// The most elements that [`Dense::ints`] spells out of a splat.
    const LONGEST_SPLAT: usize = 1 << 20;

    pub fn from_ints(ty: TensorType, values: &[i64]) -> Self {
        let width = element_type(&ty.element).map_or(8, ElementType::byte_width);
        Self {
            ty,
            data: values
                .iter()
                .flat_map(|value| value.to_le_bytes().into_iter().take(width))
                .collect(),
        }
    }

    /// A table of `i64` with `columns` columns.
    pub fn table(values: &[i64], columns: usize) -> Self {
        let rows = values.len().checked_div(columns).unwrap_or(0);
        Self::from_ints(
            TensorType::new([rows as i64, columns as i64], "i64"),
            values,
        )
    }

    /// Whether one stored element stands for several.
    pub fn is_splat(&self) -> bool {
        element_type(&self.ty.element)
            .is_some_and(|element| self.data.len() == element.byte_width())
            && self.ty.element_count() != Some(1)
    }

    /// Every element, if they are integers or booleans.
    pub fn ints(&self) -> Option<Vec<i64>> {
        let element = element_type(&self.ty.element)
            .filter(|element| !element.is_float() && !element.is_complex())?;
        let read = |bytes: &[u8]| wrap(little_endian(bytes) as i64, element);
        let stored: Vec<i64> = self.data.chunks(element.byte_width()).map(read).collect();
        if !self.is_splat() {
            return Some(stored);
        }
        Some(vec![
            stored[0];
            self.ty
                .element_count()
                .filter(|&count| count <= Self::LONGEST_SPLAT)?
        ])
    }
}

/// Cuts a number to an integer type's width.
pub fn wrap(value: i64, element: ElementType) -> i64 {
    crate::hlo::numeric::integer(element, value as u64) as i64
}

impl Display for Dense {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("dense<")?;
        if self.ty.element_count() == Some(0) {
        } else if self.ty.element == "i1" {
            // MLIR's versions disagree on whether hexadecimal booleans are packed.
            write_booleans(
                out,
                if self.data.len() == 1 {
                    &[]
                } else {
                    &self.ty.dims
                },
                &self.data,
            )?;
        } else {
            let digit = |nibble: u8| b"0123456789ABCDEF"[nibble as usize] as char;
            let hex: String = self
                .data
                .iter()
                .flat_map(|byte| [digit(byte >> 4), digit(byte & 15)])
                .collect();
            write!(out, "\"0x{hex}\"")?;
        }
        write!(out, "> : {}", self.ty)
    }
}

fn write_booleans(out: &mut fmt::Formatter<'_>, dims: &[i64], data: &[u8]) -> fmt::Result {
    let Some((&size, inner)) = dims.split_first() else {
        return write!(out, "{}", data.iter().any(|&byte| byte != 0));
    };
    out.write_char('[')?;
    for (index, row) in data
        .chunks((data.len() / size.max(1) as usize).max(1))
        .enumerate()
    {
        out.write_str(if index == 0 { "" } else { ", " })?;
        write_booleans(out, inner, row)?;
    }
    out.write_char(']')
}

/// MLIR wants a point in a float, and the bits of one that is not finite.
pub fn float_text(value: f64, element: &str) -> String {
    if !value.is_finite() {
        let bits = element_type(element)
            .and_then(FloatFormat::of)
            .map_or(value.to_bits(), |format| format.encode(value));
        return format!("0x{bits:X}");
    }
    let text = format!("{value:e}");
    if text.contains('.') {
        text
    } else {
        text.replace('e', ".0e")
    }
}

impl Display for MlirAttr {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unit => out.write_str("unit"),
            Self::Bool(value) => value.fmt(out),
            Self::Int(value, ty) if ty.is_empty() => value.fmt(out),
            Self::Int(value, ty) if ty.starts_with('u') => write!(out, "{} : {ty}", *value as u64),
            Self::Int(value, ty) => write!(out, "{value} : {ty}"),
            Self::Float(value, ty) if ty.is_empty() => out.write_str(&float_text(*value, "f64")),
            Self::Float(value, ty) => write!(out, "{} : {ty}", float_text(*value, ty)),
            Self::String(bytes) => out.write_str(&syntax::quote(bytes)),
            Self::Symbol(name) => write!(out, "@{}", scan::symbol(name)),
            Self::Type(ty) => ty.fmt(out),
            Self::List(items) => write!(out, "[{}]", join(items)),
            Self::Dict(entries) => write!(out, "{{{entries}}}"),
            Self::Array(element, values) if values.is_empty() => write!(out, "array<{element}>"),
            Self::Array(element, values) if element == "i1" => {
                write!(
                    out,
                    "array<i1: {}>",
                    join(values.iter().map(|&value| value != 0))
                )
            }
            Self::Array(element, values) => write!(out, "array<{element}: {}>", join(values)),
            Self::Dense(dense) => dense.fmt(out),
            Self::Enum(kind, case) => write!(out, "#stablehlo<{kind} {case}>"),
            Self::Record(kind, fields) if kind.contains('.') => write!(out, "#{kind}<{fields}>"),
            Self::Record(kind, fields) => write!(out, "#stablehlo.{kind}<{fields}>"),
            Self::Raw(text) => out.write_str(text),
        }
    }
}

impl Display for MlirAttrs {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, value)) in self.iter().enumerate() {
            write!(
                out,
                "{}{}",
                if index == 0 { "" } else { ", " },
                scan::symbol(name)
            )?;
            if *value != MlirAttr::Unit {
                write!(out, " = {value}")?;
            }
        }
        Ok(())
    }
}
