//! Large boolean constants, which MLIR prints in hexadecimal: once a bit each, now a byte each.
//!
//! No version reads the other's form, and all read a list.

use super::scan::{self, Edits};
use super::syntax::Cursor;
use super::tree::Type;

/// Adds the edits that write such constants as lists. `keeps_bytes` spares those that have a byte
/// for each value.
pub fn spell_out(text: &str, keeps_bytes: bool, edits: &mut Edits) {
    const START: &str = "dense<";
    for at in scan::find_outside_strings(text, START)
        .filter(|&at| text[at + START.len()..].starts_with("\"0x"))
    {
        let mut cursor = Cursor::new(text, at + START.len());
        let Some(hex) = cursor.item() else { continue };
        let span = cursor.at - hex.len()..cursor.at;
        if let Some(list) = list(
            hex.trim_matches('"').trim_start_matches("0x"),
            cursor,
            keeps_bytes,
        ) {
            edits.replace(span, list);
        }
    }
}

/// `cursor` stands after the digits.
fn list(hex: &str, mut cursor: Cursor<'_>, keeps_bytes: bool) -> Option<String> {
    cursor.expect(">")?;
    cursor.expect(":")?;
    let Type::Tensor(tensor) = Type::parse(cursor.term()?) else {
        return None;
    };
    let count = tensor
        .element_count()
        .filter(|&count| tensor.element == "i1" && count > 1)?;
    let is_packed = hex.len() == 2 * count.div_ceil(8);
    if !is_packed && (keeps_bytes || hex.len() != 2 * count) {
        return None;
    }
    let byte = |index: usize| u8::from_str_radix(hex.get(2 * index..2 * index + 2)?, 16).ok();
    // The number of values in a list of each depth, the innermost first.
    let lengths: Vec<usize> = (0..tensor.dims.len())
        .rev()
        .map(|axis| tensor.dims[axis..].iter().product::<i64>() as usize)
        .collect();
    let brackets_at = |position: usize| {
        lengths
            .iter()
            .take_while(|&&length| position.is_multiple_of(length))
            .count()
    };
    let mut list = String::with_capacity(2 * count);
    for position in 0..count {
        let value = if is_packed {
            byte(position / 8)? >> (position % 8) & 1
        } else {
            byte(position)?
        };
        list.extend(std::iter::repeat_n('[', brackets_at(position)));
        list.push(if value == 0 { '0' } else { '1' });
        list.extend(std::iter::repeat_n(']', brackets_at(position + 1)));
        list.push(',');
    }
    list.pop();
    Some(list)
}
