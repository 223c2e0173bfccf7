//! Named values: a client's options, and the attributes of plugins, devices and executables.

use super::sys::{self, Headed, Span};
use crate::backends::contract::{Attribute, Attributes};

/// The result points into `name` and `value`.
pub(super) fn lend(name: &str, value: &Attribute) -> Headed<sys::NamedValue> {
    let (kind, value, value_size) = match value {
        Attribute::Text(text) => (0, text.as_ptr() as u64, text.len()),
        Attribute::Integer(number) => (1, number.cast_unsigned(), 1),
        Attribute::Integers(list) => (2, list.as_ptr() as u64, list.len()),
        Attribute::Float(number) => (3, number.to_bits().into(), 1),
        Attribute::Flag(flag) => (4, (*flag).into(), 1),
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
                0 => Attribute::Text(Span { data: value as *const u8, len }.text()),
                1 => Attribute::Integer(u64::cast_signed(value)),
                2 => Attribute::Integers(Span { data: value as *const i64, len }.slice().to_vec()),
                3 => Attribute::Float(f32::from_bits(value as u32)),
                4 => Attribute::Flag(value as u8 != 0),
                _ => return None,
            };
            Some((name.text(), value))
        }
    };
    list.iter().filter_map(read).collect()
}
