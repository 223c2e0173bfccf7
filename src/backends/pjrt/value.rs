//! Named values: a client's options, and the attributes of plugins, devices and executables.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::sys::{self, Headed, Span};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Text(String),
    Integer(i64),
    Integers(Vec<i64>),
    Float(f32),
    Flag(bool),
}

pub type Attributes = BTreeMap<String, Value>;

/// The result points into `name` and `value`.
pub(super) fn lend(name: &str, value: &Value) -> Headed<sys::NamedValue> {
    let (kind, value, value_size) = match value {
        Value::Text(text) => (0, text.as_ptr() as u64, text.len()),
        Value::Integer(number) => (1, number.cast_unsigned(), 1),
        Value::Integers(list) => (2, list.as_ptr() as u64, list.len()),
        Value::Float(number) => (3, number.to_bits().into(), 1),
        Value::Flag(flag) => (4, (*flag).into(), 1),
    };
    Headed::new(sys::NamedValue { name: name.as_bytes().into(), kind, value, value_size })
}

/// # Safety
/// The names and values must point at valid data of the kinds that they state.
pub(super) unsafe fn read_all(list: &[Headed<sys::NamedValue>]) -> Attributes {
    let read = |&Headed { fields: sys::NamedValue { ref name, kind, value, value_size: len }, .. }| {
        // SAFETY: passed on to the caller.
        unsafe {
            let value = match kind {
                0 => Value::Text(Span { data: value as *const u8, len }.text()),
                1 => Value::Integer(u64::cast_signed(value)),
                2 => Value::Integers(Span { data: value as *const i64, len }.slice().to_vec()),
                3 => Value::Float(f32::from_bits(value as u32)),
                4 => Value::Flag(value as u8 != 0),
                _ => return None,
            };
            Some((name.text(), value))
        }
    };
    list.iter().filter_map(read).collect()
}
