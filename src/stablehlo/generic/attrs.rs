//! Reads attributes as MLIR prints them.

use crate::hlo::ElementType;
use crate::hlo::numeric::FloatFormat;
use crate::stablehlo::dialects::Resources;
use crate::stablehlo::syntax::{self, Cursor};
use crate::stablehlo::tree::{Dense, MlirAttr, MlirAttrs, TensorType, Type, element_type};

/// The inside of a dictionary.
pub fn dictionary(text: &str, resources: &Resources) -> MlirAttrs {
    let entry = |(name, value)| (syntax::unquote_text(name), attribute(value, resources));
    MlirAttrs(syntax::entries(text).into_iter().map(entry).collect())
}

fn attribute(text: &str, resources: &Resources) -> MlirAttr {
    const TYPES: [&str; 4] = ["(", "!", "tensor<", "tuple<"];
    let inside = |open, close| text.strip_prefix(open)?.strip_suffix(close);
    if text.is_empty() {
        MlirAttr::Unit
    } else if let Some(items) = inside('[', ']') {
        let items = syntax::split(items).into_iter();
        MlirAttr::List(items.map(|item| attribute(item, resources)).collect())
    } else if let Some(entries) = inside('{', '}') {
        MlirAttr::Dict(dictionary(entries, resources))
    } else if TYPES.iter().any(|start| text.starts_with(start)) || element_type(text).is_some() {
        MlirAttr::Type(Type::parse(text))
    } else if let Some(number) = number(text) {
        number
    } else {
        dense(text, resources).map_or_else(|| MlirAttr::parse(text), MlirAttr::Dense)
    }
}

fn number(text: &str) -> Option<MlirAttr> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || first == '-') {
        return None;
    }
    // A list leaves these two types out.
    let usual = if text.contains('.') { "f64" } else { "i64" };
    let (value, ty) = text.split_once(" : ").unwrap_or((text, usual));
    match element_type(ty).and_then(FloatFormat::of) {
        Some(format) => {
            let value = format.decode(float_bits(value, format)?);
            Some(MlirAttr::Float(value, ty.to_owned()))
        }
        None => Some(MlirAttr::Int(
            value.parse::<i128>().ok()? as i64,
            ty.to_owned(),
        )),
    }
}

fn float_bits(text: &str, format: FloatFormat) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => Some(format.encode(text.parse().ok()?)),
    }
}

fn dense(text: &str, resources: &Resources) -> Option<Dense> {
    let mut cursor = Cursor::new(text, 0);
    let (kind, values) = (cursor.item()?, cursor.group('<')?);
    cursor.expect(":")?;
    let Type::Tensor(ty) = Type::parse(cursor.rest()) else {
        return None;
    };
    let data = match (kind, values.strip_prefix("\"0x")) {
        ("dense", Some(digits)) => stored(digits.strip_suffix('"')?, &ty)?,
        ("dense", None) => listed(values, element_type(&ty.element)?)?,
        ("dense_resource", _) => stored(resources.get(values)?, &ty)?,
        _ => return None,
    };
    Some(Dense { ty, data })
}

fn stored(digits: &str, ty: &TensorType) -> Option<Vec<u8>> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let byte = |pair: &[u8]| Some((digit(pair[0])? << 4 | digit(pair[1])?) as u8);
    let bytes: Vec<u8> = digits
        .as_bytes()
        .chunks_exact(2)
        .map(byte)
        .collect::<Option<_>>()?;
    let count = ty.element_count()?;
    // Older versions of MLIR store a boolean in a bit.
    if ty.element == "i1" && bytes.len() == count.div_ceil(8) {
        return Some((0..count).map(|at| bytes[at / 8] >> (at % 8) & 1).collect());
    }
    (bytes.len() == count * element_type(&ty.element)?.byte_width()).then_some(bytes)
}

fn listed(values: &str, element: ElementType) -> Option<Vec<u8>> {
    let part = element.real_part();
    let words = values.split(['[', ']', '(', ')', ',', ' ']);
    let mut data = Vec::new();
    for word in words.filter(|word| !word.is_empty()) {
        let bits = match (word, FloatFormat::of(part)) {
            (_, Some(format)) => float_bits(word, format)?,
            ("true" | "false", _) => u64::from(word == "true"),
            _ => word.parse::<i128>().ok()? as u64 & u64::MAX >> (64 - part.bit_width()),
        };
        data.extend(&bits.to_le_bytes()[..part.byte_width()]);
    }
    Some(data)
}
