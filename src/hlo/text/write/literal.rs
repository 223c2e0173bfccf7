//! The values of constants, in the fewest digits that read back to the same bits.

use std::fmt::{self, Display, Write};

use rustc_hash::FxHashMap;

use crate::hlo::numeric::{FloatFormat, little_endian};
use crate::hlo::{ElementType, Literal};

/// An array without elements may still ask for any number of braces.
const MOST_EMPTY_ROWS: i64 = 1000;

/// The values alone, as in a `constant`.
impl Display for Literal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        write(&mut text, self, None)?;
        out.write_str(&text)
    }
}

pub(super) fn write_shaped(
    out: &mut String,
    literal: &Literal,
    most_elements: Option<u64>,
) -> fmt::Result {
    if literal.shape().is_tuple() {
        return write_tuple(out, literal, |out, element| {
            write_shaped(out, element, most_elements)
        });
    }
    write!(out, "{:#} ", literal.shape())?;
    write(out, literal, most_elements)
}

fn write_tuple(
    out: &mut String,
    tuple: &Literal,
    element: impl Fn(&mut String, &Literal) -> fmt::Result,
) -> fmt::Result {
    out.push('(');
    for (index, each) in tuple.tuple_elements().iter().enumerate() {
        out.push_str(if index > 0 { ", " } else { "" });
        element(out, each)?;
    }
    out.write_char(')')
}

pub(super) fn write(
    out: &mut String,
    literal: &Literal,
    most_elements: Option<u64>,
) -> fmt::Result {
    let shape = literal.shape();
    if shape.is_tuple() && literal.tuple_elements().len() == shape.tuple_elements().len() {
        return write_tuple(out, literal, |out, element| {
            write(out, element, most_elements)
        });
    }
    if shape.is_token() {
        return out.write_str("token");
    }
    // The dimensions outside the first empty one, whose innermost items are then `{}`.
    let outer = shape
        .dimensions()
        .split(|&size| size == 0)
        .next()
        .unwrap_or_default();
    let items = outer
        .iter()
        .fold(1_i64, |items, &size| items.saturating_mul(size));
    let is_hollow = outer.len() < shape.rank();
    let is_too_long = match is_hollow {
        true => items > MOST_EMPTY_ROWS,
        false => shape.rank() > 0 && most_elements.is_some_and(|most| shape.element_count() > most),
    };
    let bytes = match literal.bytes() {
        Some(bytes) if !is_too_long && shape.is_array() => bytes,
        _ => return out.write_str("{...}"),
    };
    let mut elements = Elements::new(shape.element_type());
    let width = shape.element_type().byte_width();
    let mut index = vec![0; outer.len()];
    let mut opening = outer.len();
    for item in 0..items as usize {
        (0..opening).for_each(|_| out.push('{'));
        if is_hollow {
            out.push_str("{}")
        } else {
            elements.write(out, &bytes[item * width..][..width])?
        }
        opening = 0;
        for (position, &size) in index.iter_mut().zip(outer).rev() {
            *position += 1;
            if *position < size {
                out.push_str(", ");
                break;
            }
            *position = 0;
            opening += 1;
            out.push('}');
        }
    }
    Ok(())
}

struct Elements {
    element_type: ElementType,
    format: Option<FloatFormat>,
    /// The narrow floats met so far, whose digits take a search.
    spelled: FxHashMap<u64, String>,
}

impl Elements {
    fn new(element_type: ElementType) -> Self {
        Self {
            element_type,
            format: FloatFormat::of(element_type.real_part()),
            spelled: FxHashMap::default(),
        }
    }

    fn write(&mut self, out: &mut String, bytes: &[u8]) -> fmt::Result {
        let unused = 64 - self.element_type.real_part().bit_width();
        match self.format {
            None if self.element_type == ElementType::Pred => write!(out, "{}", bytes[0] != 0),
            None if self.element_type.is_signed() => {
                write!(out, "{}", (little_endian(bytes) as i64) << unused >> unused)
            }
            None => write!(out, "{}", little_endian(bytes)),
            Some(format) if self.element_type.is_complex() => {
                let (real, imaginary) = bytes.split_at(bytes.len() / 2);
                for (before, part) in [("(", real), (", ", imaginary)] {
                    out.push_str(before);
                    self.write_float(out, format, little_endian(part))?;
                }
                out.write_char(')')
            }
            Some(format) => self.write_float(out, format, little_endian(bytes)),
        }
    }

    fn write_float(&mut self, out: &mut String, format: FloatFormat, bits: u64) -> fmt::Result {
        let value = format.decode(bits);
        if value.is_nan() {
            let positive = format.encode(f64::NAN);
            let mantissa = (1 << format.mantissa_bits()) - 1;
            out.push_str(if (bits ^ positive) & !mantissa == 0 {
                "nan"
            } else {
                "-nan"
            });
            return if (bits ^ positive) & mantissa == 0 {
                Ok(())
            } else {
                write!(out, "({:#x})", bits & mantissa)
            };
        }
        match self.element_type.real_part() {
            ElementType::F64 => write_number(out, value),
            ElementType::F32 => write_f32(out, value as f32),
            _ => out.write_str(self.spelled.entry(bits).or_insert_with(|| {
                let mut rounded =
                    (0..17).filter_map(|digits| format!("{value:.digits$e}").parse::<f64>().ok());
                let is_exact =
                    |near: &f64| format.encode(*near) == bits && !format.overflows(*near);
                let mut text = String::new();
                let _ = write_number(
                    &mut text,
                    if value.fract() == 0.0 && value.abs() < 1e5 {
                        value
                    } else {
                        rounded.find(is_exact).unwrap_or(value)
                    },
                );
                text
            })),
        }
    }
}

pub(super) fn write_f32(out: &mut String, value: f32) -> fmt::Result {
    /// Readers go through `f64`, and the shortest digits of this one value then round to its
    /// neighbour.
    const DOUBLE_ROUNDED: u32 = 0x15ae_43fd;
    match value {
        _ if value.is_nan() => out.write_str("nan"),
        _ if value.abs().to_bits() == DOUBLE_ROUNDED => write!(out, "{value:.8e}"),
        _ => write_number(out, value),
    }
}

fn write_number(out: &mut String, value: impl fmt::Debug) -> fmt::Result {
    let start = out.len();
    write!(out, "{value:?}")?;
    // XLA reads `-0` as an integer, and loses its sign.
    if out.ends_with(".0") && &out[start..] != "-0.0" {
        out.truncate(out.len() - 2);
    }
    Ok(())
}
