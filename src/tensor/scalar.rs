//! One element of any type, held exactly.

use std::fmt;

use serde::{Serialize, Serializer};

use super::Tensor;
use crate::hlo::ElementType;
use crate::hlo::numeric::{self, FloatFormat, little_endian};
use crate::support::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Bool(bool),
    Integer(i128),
    Float(f64),
    Complex(f64, f64),
}

impl Scalar {
    pub fn magnitude(self) -> f64 {
        let (real, imaginary) = self.parts();
        real.hypot(imaginary)
    }

    pub(super) fn load(element: ElementType, bytes: &[u8]) -> Self {
        if let Some(format) = FloatFormat::of(element.real_part()) {
            let (real, imaginary) = bytes.split_at(element.real_part().byte_width());
            let real = format.decode(little_endian(real));
            return match imaginary {
                [] => Self::Float(real),
                _ => Self::Complex(real, format.decode(little_endian(imaginary))),
            };
        }
        match (element, little_endian(bytes)) {
            (ElementType::Pred, bits) => Self::Bool(bits != 0),
            (_, bits) => Self::Integer(numeric::integer(element, bits)),
        }
    }

    /// Floats are rounded. A value that the type has nothing near to is an error.
    pub(super) fn store(self, element: ElementType, out: &mut [u8]) -> Result<()> {
        let refuse = |why: String| {
            Err(Error::input(format!(
                "{self} does not fit in {element}, {why}"
            )))
        };
        let (real, imaginary) = self.parts();
        if imaginary != 0.0 && !element.is_complex() {
            return refuse("which has no imaginary part".to_owned());
        }
        if let Some(format) = FloatFormat::of(element.real_part()) {
            for (value, out) in [real, imaginary]
                .into_iter()
                .zip(out.chunks_mut(element.real_part().byte_width()))
            {
                let bits = format.encode(value);
                if format.overflows(value) || value.is_infinite() && !format.has_infinity() {
                    return refuse(format!(
                        "whose largest value is {}",
                        Self::Float(format.max())
                    ));
                }
                if format.decode(bits).is_nan() != value.is_nan() {
                    return refuse("which has no such value".to_owned());
                }
                store_bits(bits, out);
            }
        } else if let Some((least, greatest)) = element.integer_range() {
            let integer = match self {
                Self::Integer(integer) => Some(integer),
                _ => (real.fract() == 0.0).then_some(real as i128),
            };
            match integer.filter(|integer| (least..=greatest).contains(integer)) {
                Some(integer) => store_bits(integer as u64 & value_mask(element), out),
                None => {
                    return refuse(format!(
                        "which holds the integers from {least} to {greatest}"
                    ));
                }
            }
        }
        Ok(())
    }

    /// The real and the imaginary part.
    pub fn parts(self) -> (f64, f64) {
        match self {
            Self::Bool(value) => (f64::from(value), 0.0),
            Self::Integer(value) => (value as f64, 0.0),
            Self::Float(value) => (value, 0.0),
            Self::Complex(real, imaginary) => (real, imaginary),
        }
    }

    /// The value with the fewest digits that is the same in `element`: 0.1 for an `f32`'s
    /// 0.100000001490116.
    pub(crate) fn shortest(self, element: ElementType) -> Self {
        let Some(format) = FloatFormat::of(element.real_part()) else {
            return self;
        };
        let shorten = |value: f64| {
            // Rounding 448 to 450 would be shorter, and would mislead.
            let fewest = if (10.0..1e7).contains(&value.abs()) {
                value.abs().log10() as usize
            } else {
                0
            };
            (fewest..17)
                .filter_map(|digits| format!("{value:.digits$e}").parse().ok())
                .find(|&short| {
                    format.encode(short) == format.encode(value) && !format.overflows(short)
                })
                .unwrap_or(value)
        };
        match self {
            Self::Float(value) => Self::Float(shorten(value)),
            Self::Complex(real, imaginary) => Self::Complex(shorten(real), shorten(imaginary)),
            other => other,
        }
    }
}

pub(super) fn value_mask(element: ElementType) -> u64 {
    u64::MAX >> (64 - element.bit_width())
}

fn store_bits(bits: u64, out: &mut [u8]) {
    out.copy_from_slice(&bits.to_le_bytes()[..out.len()]);
}

impl Tensor {
    /// Widens the elements from `start` on into `out`, much faster than [`Tensor::get`] would.
    /// For real floating-point types only.
    pub(super) fn widen(&self, format: FloatFormat, start: usize, out: &mut [f64]) {
        fn each<const WIDTH: usize>(
            bytes: &[u8],
            out: &mut [f64],
            widen: impl Fn([u8; WIDTH]) -> f64,
        ) {
            out.iter_mut()
                .zip(bytes.as_chunks().0)
                .for_each(|(out, &element)| *out = widen(element));
        }
        let bytes = &self.bytes()[start * self.element.byte_width()..];
        match self.element {
            ElementType::F64 => each(bytes, out, f64::from_le_bytes),
            ElementType::F32 => each(bytes, out, |bytes| f32::from_le_bytes(bytes).into()),
            ElementType::BF16 => each(bytes, out, |[low, high]| {
                f32::from_le_bytes([0, 0, low, high]).into()
            }),
            ElementType::F16 => each(bytes, out, |bytes| {
                format.decode(u16::from_le_bytes(bytes).into())
            }),
            _ => each(bytes, out, |[byte]| format.decode(byte.into())),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bool(value) => write!(out, "{value}"),
            Self::Integer(value) => write!(out, "{value}"),
            Self::Float(value) if value.is_nan() => out.write_str("nan"),
            Self::Float(value) if value == 0.0 || (1e-4..1e9).contains(&value.abs()) => {
                write!(out, "{value}")
            }
            Self::Float(value) => write!(out, "{value:e}"),
            Self::Complex(real, imaginary) => {
                let sign = if imaginary.is_sign_negative() {
                    '-'
                } else {
                    '+'
                };
                write!(
                    out,
                    "{}{sign}{}j",
                    Self::Float(real),
                    Self::Float(imaginary.abs())
                )
            }
        }
    }
}

/// JSON has no NaN or infinity, so those are strings. A complex number is a pair.
impl Serialize for Scalar {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Bool(value) => serializer.serialize_bool(value),
            Self::Integer(value) if value < 0 => serializer.serialize_i64(value as i64),
            Self::Integer(value) => serializer.serialize_u64(value as u64),
            Self::Float(value) if value.is_finite() => serializer.serialize_f64(value),
            Self::Float(_) => serializer.collect_str(self),
            Self::Complex(real, imaginary) => {
                [Self::Float(real), Self::Float(imaginary)].serialize(serializer)
            }
        }
    }
}
