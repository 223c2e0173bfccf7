//! Named values: a client's options, and the attributes of plugins, devices and executables.

use super::sys::{self, Headed, Span};
use crate::backends::contract::{Properties, Property};

/// The result points into `name` and `value`.
pub(super) fn lend(name: &str, value: &Property) -> Headed<sys::NamedValue> {
    let (kind, value, value_size) = match value {
        Property::Text(text) => (0, text.as_ptr() as u64, text.len()),
        Property::Integer(number) => (1, number.cast_unsigned(), 1),
        Property::Integers(list) => (2, list.as_ptr() as u64, list.len()),
        Property::Float(number) => (3, number.to_bits().into(), 1),
        Property::Flag(flag) => (4, (*flag).into(), 1),
    };
    Headed::new(sys::NamedValue {
        name: name.as_bytes().into(),
        kind,
        value,
        value_size,
    })
}

/// # Safety
/// The names and values must point at valid data of the kinds that they state.
pub(super) unsafe fn read_all(list: &[Headed<sys::NamedValue>]) -> Properties {
    let read = |&Headed {
                    fields:
                        sys::NamedValue {
                            ref name,
                            kind,
                            value,
                            value_size: len,
                        },
                    ..
                }| {
        // SAFETY: passed on to the caller.
        unsafe {
            let value = match kind {
                0 => Property::Text(
                    Span {
                        data: value as *const u8,
                        len,
                    }
                    .text(),
                ),
                1 => Property::Integer(u64::cast_signed(value)),
                2 => Property::Integers(
                    Span {
                        data: value as *const i64,
                        len,
                    }
                    .slice()
                    .to_vec(),
                ),
                3 => Property::Float(f32::from_bits(value as u32)),
                4 => Property::Flag(value as u8 != 0),
                _ => return None,
            };
            Some((name.text(), value))
        }
    };
    list.iter().filter_map(read).collect()
}
