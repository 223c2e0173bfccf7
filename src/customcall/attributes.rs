//! The attributes of a typed call, as XLA hands them to a handler.

use std::collections::BTreeMap;

use crate::hlo::ElementType;
use crate::hlo::numeric::{self, FloatFormat};
use crate::stablehlo::Type;
use crate::stablehlo::scan::{self, DEEPEST_NESTING, Dictionary, Lexer, Piece};
use crate::support::error::{Error, Result};

/// Sorted by name, as a call frame has them.
pub type FfiAttributes = BTreeMap<String, FfiValue>;

/// Numbers are held as their bits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FfiValue {
    Scalar(ElementType, u64),
    Array(ElementType, Vec<u64>),
    String(Vec<u8>),
    Dictionary(FfiAttributes),
}

const LONGEST_ARRAY: usize = 1 << 20;

/// Reads an MLIR dictionary. Errors have no labels, since the text may have been unescaped.
pub fn parse(config: &[u8]) -> Result<FfiAttributes> {
    let text = str::from_utf8(config).map_err(|_| Error::input("it is not text"))?;
    if text.trim().is_empty() {
        return Ok(FfiAttributes::new());
    }
    dictionary(Piece { text, start: 0 }, 0).map_err(|error| Error::input(error.message()))
}

/// An MLIR attribute for a number of XLA's FFI, given as its bits.
pub fn spell_scalar(element: ElementType, bits: u64) -> String {
    match element {
        ElementType::Pred => (bits != 0).to_string(),
        _ => format!(
            "{} : {}",
            spell_number(element, bits),
            element.mlir_name().unwrap_or_default()
        ),
    }
}

pub fn spell_array(element: ElementType, items: &[u64]) -> String {
    let items: Vec<_> = items
        .iter()
        .map(|&bits| spell_number(element, bits))
        .collect();
    let (count, element) = (items.len(), element.mlir_name().unwrap_or_default());
    format!("dense<[{}]> : tensor<{count}x{element}>", items.join(", "))
}

fn spell_number(element: ElementType, bits: u64) -> String {
    let digits = 2 * element.byte_width();
    let decimal = match element {
        ElementType::F32 => format!("{:?}", f32::from_bits(bits as u32)),
        ElementType::F64 => format!("{:?}", f64::from_bits(bits)),
        _ => return numeric::integer(element, bits).to_string(),
    };
    // MLIR wants a point in a decimal float, and has no word for NaN or infinity.
    match decimal.contains('.') && self::bits(element, &decimal) == Some(bits) {
        true => decimal,
        false => format!("0x{bits:0digits$X}"),
    }
}

fn dictionary(piece: Piece<'_>, depth: usize) -> Result<FfiAttributes> {
    if depth > DEEPEST_NESTING {
        return Err(Error::input(format!(
            "dictionaries are nested more than {DEEPEST_NESTING} deep"
        )));
    }
    let entry = |entry: &scan::Attribute<'_>| {
        let value = match entry.value.text.as_bytes().first() {
            Some(b'{') => Some(FfiValue::Dictionary(dictionary(entry.value, depth + 1)?)),
            Some(b'"') => Some(FfiValue::String(entry.bytes()?.into_owned())),
            _ => numbers(entry.value),
        };
        let unsupported = || {
            Error::input(format!(
                "XLA cannot pass `{}` to a handler",
                entry.piece.text
            ))
        };
        Ok((entry.name.to_string(), value.ok_or_else(unsupported)?))
    };
    Dictionary::parse(piece)?
        .entries
        .iter()
        .map(entry)
        .collect()
}

fn numbers(value: Piece<'_>) -> Option<FfiValue> {
    if let Some(inside) = value.text.strip_prefix("array<") {
        let inside = inside.strip_suffix('>')?;
        let (element, items) = inside.split_once(':').unwrap_or((inside, ""));
        let element = number_type(element).filter(|&element| element != ElementType::Pred)?;
        return Some(FfiValue::Array(element, list(element, items)?));
    }
    if value.text.starts_with("dense<") {
        return dense(value);
    }
    let (literal, element) = match value.text.split_once(':') {
        Some((literal, element)) => (literal.trim(), number_type(element)?),
        None if matches!(value.text, "true" | "false") => (value.text, ElementType::Pred),
        None if value.text.contains('.') => (value.text, ElementType::F64),
        None => (value.text, ElementType::S64),
    };
    Some(FfiValue::Scalar(element, bits(element, literal)?))
}

fn dense(value: Piece<'_>) -> Option<FfiValue> {
    let (element, items) = dense_items(value, |name| Some((number_type(name)?, 1)))?;
    Some(FfiValue::Array(element, items))
}

/// The bytes of a small constant, `dense<...> : tensor<...>`, however it is spelled.
pub fn constant_bytes(value: Piece<'_>) -> Option<Vec<u8>> {
    let (element, items) = dense_items(value, |name| match name.strip_prefix("complex<") {
        Some(part) => Some((number_type(part.strip_suffix('>')?)?, 2)),
        None => Some((number_type(name)?, 1)),
    })?;
    let bytes = |bits: u64| bits.to_le_bytes().into_iter().take(element.byte_width());
    Some(items.into_iter().flat_map(bytes).collect())
}

/// The dimensions that a layout lists, from minor to major.
pub fn layout(value: Piece<'_>) -> Option<Vec<i64>> {
    let (_, items) = dense_items(value, |_| Some((ElementType::S64, 1)))?;
    Some(items.into_iter().map(|axis| axis as i64).collect())
}

/// `numbers_of` gives, for an element type, the type of its numbers and how many it has.
fn dense_items(
    value: Piece<'_>,
    numbers_of: impl Fn(&str) -> Option<(ElementType, usize)>,
) -> Option<(ElementType, Vec<u64>)> {
    let mut lexer = Lexer::new(value);
    lexer.expect("dense").ok()?;
    let group = lexer.group().ok()?.text;
    let inside = group[1..group.len() - 1].trim();
    lexer.expect(":").ok()?;
    let Type::Tensor(tensor) = Type::read(lexer.item().ok()?).ok()? else {
        return None;
    };
    let (element, parts) =
        numbers_of(&tensor.element).filter(|&(element, _)| element != ElementType::Pred)?;
    let count = tensor.element_count()?.checked_mul(parts)?;
    let mut items = match inside.strip_prefix("\"0x") {
        Some(hex) => {
            let item = |digits: &[u8]| {
                let big_endian = u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?;
                Some(big_endian.swap_bytes() >> (64 - element.bit_width()))
            };
            hex.strip_suffix('"')?
                .as_bytes()
                .chunks(2 * element.byte_width())
                .map(item)
                .collect::<Option<_>>()?
        }
        None => list(element, &inside.replace(['[', ']', '(', ')'], ""))?,
    };
    if items.len() == 1 && count <= LONGEST_ARRAY {
        items.resize(count, items[0]);
    }
    (items.len() == count).then_some((element, items))
}

fn list(element: ElementType, items: &str) -> Option<Vec<u64>> {
    items
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
        .map(|item| bits(element, item))
        .collect()
}

fn number_type(name: &str) -> Option<ElementType> {
    use ElementType::*;
    let element = ElementType::from_mlir_name(name.trim())?;
    [Pred, S8, S16, S32, S64, U8, U16, U32, U64, F32, F64]
        .contains(&element)
        .then_some(element)
}

fn bits(element: ElementType, literal: &str) -> Option<u64> {
    let width = element.byte_width() as u32 * 8;
    let integer = match (literal, literal.split_once("0x"), FloatFormat::of(element)) {
        ("true" | "false", ..) => i128::from(literal == "true"),
        (_, Some((sign @ ("" | "-"), digits)), _) => {
            i128::from_str_radix(&format!("{sign}{digits}"), 16).ok()?
        }
        (_, _, Some(format)) => return Some(format.encode(literal.parse().ok()?)),
        _ if element == ElementType::Pred => i128::from(literal.parse::<i8>().ok()? != 0),
        _ => literal.parse().ok()?,
    };
    (-(1 << (width - 1))..1 << width)
        .contains(&integer)
        .then_some(integer as u64 & (u64::MAX >> (64 - width)))
}

#[test]
fn reads_every_spelling_of_numbers() {
    use ElementType::*;
    let text = r#"{a = -1 : i8, b = 2.5, c = 0x7F800000 : f32, d = array<i64: 1, 2>, e = dense<7> : tensor<2xui8>,
        f = dense<"0x01000200"> : tensor<2xi16>, g = dense<[[1.0], [2.0]]> : tensor<2x1xf32>, h = {i = true}}"#;
    let expected = [
        FfiValue::Scalar(S8, 0xff),
        FfiValue::Scalar(F64, 2.5_f64.to_bits()),
        FfiValue::Scalar(F32, f32::INFINITY.to_bits().into()),
        FfiValue::Array(S64, vec![1, 2]),
        FfiValue::Array(U8, vec![7, 7]),
        FfiValue::Array(S16, vec![1, 2]),
        FfiValue::Array(F32, vec![1_f32.to_bits().into(), 2_f32.to_bits().into()]),
        FfiValue::Dictionary([("i".to_owned(), FfiValue::Scalar(Pred, 1))].into()),
    ];
    assert_eq!(
        parse(text.as_bytes())
            .unwrap()
            .into_values()
            .collect::<Vec<_>>(),
        expected
    );
    assert!(parse(b"{a = 300 : i8}").is_err());
}
