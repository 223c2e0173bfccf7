//! Exact conversions between numbers and the bits of XLA's element types.
//!
//! Invariant: `f64` holds every value of every narrower type, so decoding never
//! rounds and encoding rounds once, to the nearest value with ties to even.

use crate::hlo::ElementType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatFormat {
    exponent_bits: u32,
    mantissa_bits: u32,
    bias: i32,
    specials: SpecialValues,
}

/// Which bit patterns are not ordinary numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum SpecialValues {
    /// The top exponent holds the infinities and the NaNs.
    Ieee,
    /// No infinity; a magnitude of all ones is NaN.
    TopIsNan,
    /// No infinity; the pattern of negative zero is NaN.
    NegativeZeroIsNan,
    /// Every pattern is a number, so overflow saturates.
    None,
    /// No sign, zero or infinity; all ones is NaN.
    PowersOfTwo,
}

impl FloatFormat {
    /// `None` unless `element` is a real floating-point type.
    pub fn of(element: ElementType) -> Option<Self> {
        let (exponent_bits, mantissa_bits, bias, specials) = match element {
            ElementType::F64 => (11, 52, 1023, SpecialValues::Ieee),
            ElementType::F32 => (8, 23, 127, SpecialValues::Ieee),
            ElementType::BF16 => (8, 7, 127, SpecialValues::Ieee),
            ElementType::F16 => (5, 10, 15, SpecialValues::Ieee),
            ElementType::F8E5M2 => (5, 2, 15, SpecialValues::Ieee),
            ElementType::F8E4M3 => (4, 3, 7, SpecialValues::Ieee),
            ElementType::F8E3M4 => (3, 4, 3, SpecialValues::Ieee),
            ElementType::F8E4M3FN => (4, 3, 7, SpecialValues::TopIsNan),
            ElementType::F8E5M2FNUZ => (5, 2, 16, SpecialValues::NegativeZeroIsNan),
            ElementType::F8E4M3FNUZ => (4, 3, 8, SpecialValues::NegativeZeroIsNan),
            ElementType::F8E4M3B11FNUZ => (4, 3, 11, SpecialValues::NegativeZeroIsNan),
            ElementType::F8E8M0FNU => (8, 0, 127, SpecialValues::PowersOfTwo),
            ElementType::F6E3M2FN => (3, 2, 3, SpecialValues::None),
            ElementType::F6E2M3FN => (2, 3, 1, SpecialValues::None),
            ElementType::F4E2M1FN => (2, 1, 1, SpecialValues::None),
            _ => return None,
        };
        Some(Self {
            exponent_bits,
            mantissa_bits,
            bias,
            specials,
        })
    }

    pub fn exponent_bits(self) -> u32 {
        self.exponent_bits
    }

    /// Without the implicit leading one.
    pub fn mantissa_bits(self) -> u32 {
        self.mantissa_bits
    }

    pub fn has_infinity(self) -> bool {
        self.specials == SpecialValues::Ieee
    }

    /// The largest finite value.
    pub fn max(self) -> f64 {
        self.decode(self.max_magnitude())
    }

    /// The gap between 1 and the next value.
    pub fn epsilon(self) -> f64 {
        power_of_two(-(self.mantissa_bits as i32))
    }

    /// The value of a bit pattern. Bits above the type's width are ignored, and so is a NaN's
    /// payload.
    pub fn decode(self, bits: u64) -> f64 {
        match self.mantissa_bits {
            52 => return f64::from_bits(bits),
            23 => return f64::from(f32::from_bits(bits as u32)),
            _ => {}
        }
        let magnitude = bits & (self.sign_bit() - 1);
        if self.specials == SpecialValues::PowersOfTwo {
            return if magnitude > self.max_magnitude() {
                f64::NAN
            } else {
                power_of_two(magnitude as i32 - self.bias)
            };
        }
        let negative = bits & self.sign_bit() != 0;
        let exponent = magnitude >> self.mantissa_bits;
        let mantissa = magnitude & (self.implicit_one() - 1);
        let value = if magnitude > self.max_magnitude() {
            if self.has_infinity() && mantissa == 0 {
                f64::INFINITY
            } else {
                f64::NAN
            }
        } else if negative && magnitude == 0 && self.specials == SpecialValues::NegativeZeroIsNan {
            f64::NAN
        } else {
            let significand = if exponent == 0 {
                mantissa
            } else {
                mantissa | self.implicit_one()
            };
            significand as f64
                * power_of_two(exponent.max(1) as i32 - self.bias - self.mantissa_bits as i32)
        };
        value.copysign(if negative { -1.0 } else { 1.0 })
    }

    /// The bits nearest to `value`, as XLA's `convert` gives them: too large a value becomes
    /// infinity, else NaN, else the largest finite value, whichever the type has first.
    pub fn encode(self, value: f64) -> u64 {
        match self.mantissa_bits {
            52 => return value.to_bits(),
            23 => return u64::from((value as f32).to_bits()),
            _ => {}
        }
        let sign = if value.is_sign_negative() {
            self.sign_bit()
        } else {
            0
        };
        let max = self.max_magnitude();
        let magnitude = self.rounded_magnitude(value);
        match self.specials {
            SpecialValues::Ieee if value.is_nan() => sign | (max + 1) | self.implicit_one() >> 1,
            SpecialValues::Ieee | SpecialValues::TopIsNan => sign | magnitude.min(max + 1),
            SpecialValues::NegativeZeroIsNan if magnitude > max => self.sign_bit(),
            SpecialValues::NegativeZeroIsNan if magnitude == 0 => 0,
            SpecialValues::None if value.is_nan() => sign ^ self.sign_bit(),
            SpecialValues::NegativeZeroIsNan | SpecialValues::None => sign | magnitude.min(max),
            SpecialValues::PowersOfTwo if value > 0.0 => magnitude.min(max + 1),
            SpecialValues::PowersOfTwo => max + 1,
        }
    }

    /// Whether `value` is finite and rounds to something past the largest finite value.
    pub fn overflows(self, value: f64) -> bool {
        value.is_finite()
            && self.mantissa_bits < 52
            && self.rounded_magnitude(value) > self.max_magnitude()
    }

    /// The exponent and mantissa fields of `value`, as if the exponent had no upper end.
    fn rounded_magnitude(self, value: f64) -> u64 {
        let bits = value.abs().to_bits();
        let exponent = (bits >> 52) as i32 - 1023 + self.bias;
        let significand = bits & ((1 << 52) - 1) | 1 << 52;
        if self.specials == SpecialValues::PowersOfTwo {
            return if exponent < 0 {
                0
            } else {
                exponent as u64 + (significand >> 51 & 1)
            };
        }
        let dropped = (52 - self.mantissa_bits + (1 - exponent).max(0) as u32).min(63);
        let rounded =
            (significand + (1 << (dropped - 1)) - 1 + (significand >> dropped & 1)) >> dropped;
        // The implicit one adds the last step of the exponent, and a carry out of the mantissa one
        // more.
        (((exponent - 1).max(0) as u64) << self.mantissa_bits) + rounded
    }

    fn max_magnitude(self) -> u64 {
        let all_ones = self.sign_bit() - 1;
        match self.specials {
            SpecialValues::Ieee => all_ones - self.implicit_one(),
            SpecialValues::TopIsNan | SpecialValues::PowersOfTwo => all_ones - 1,
            SpecialValues::NegativeZeroIsNan | SpecialValues::None => all_ones,
        }
    }

    fn sign_bit(self) -> u64 {
        1 << (self.exponent_bits + self.mantissa_bits)
    }

    fn implicit_one(self) -> u64 {
        1 << self.mantissa_bits
    }
}

/// The number in up to eight bytes.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

/// The integer in the low bits of `bits`, as many as `element` has.
pub fn integer(element: ElementType, bits: u64) -> i128 {
    let unused = 64 - element.bit_width().clamp(1, 64);
    if element.is_signed() {
        ((bits << unused) as i64 >> unused).into()
    } else {
        (bits << unused >> unused).into()
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

#[cfg(test)]
mod tests {
    use super::*;
    use ElementType::*;

    const NARROW: [(ElementType, f64); 13] = [
        (BF16, 3.3895313892515355e38),
        (F16, 65504.0),
        (F8E5M2, 57344.0),
        (F8E4M3, 240.0),
        (F8E3M4, 15.5),
        (F8E4M3FN, 448.0),
        (F8E5M2FNUZ, 57344.0),
        (F8E4M3FNUZ, 240.0),
        (F8E4M3B11FNUZ, 30.0),
        (F8E8M0FNU, 1.7014118346046923e38),
        (F6E3M2FN, 28.0),
        (F6E2M3FN, 7.5),
        (F4E2M1FN, 6.0),
    ];

    fn format(element: ElementType) -> FloatFormat {
        FloatFormat::of(element).unwrap()
    }

    #[test]
    fn every_number_round_trips() {
        for (element, max) in NARROW {
            let format = format(element);
            assert_eq!(format.max(), max, "{element:?}");
            let patterns = if element == F8E8M0FNU {
                256
            } else {
                format.sign_bit() * 2
            };
            for bits in (0..patterns).filter(|&bits| !format.decode(bits).is_nan()) {
                assert_eq!(format.encode(format.decode(bits)), bits, "{element:?}");
            }
            assert_eq!(
                format.decode(format.encode(f64::NAN)).is_nan(),
                format.specials != SpecialValues::None,
                "{element:?}"
            );
        }
    }

    #[test]
    fn ties_go_to_even() {
        for (element, _) in NARROW
            .into_iter()
            .filter(|&(element, _)| element != F8E8M0FNU)
        {
            let format = format(element);
            for low in 0..format.max_magnitude() {
                let middle = (format.decode(low) + format.decode(low + 1)) / 2.0;
                let around = [middle.next_down(), middle, middle.next_up()]
                    .map(|value| format.encode(value));
                assert_eq!(around, [low, low + (low & 1), low + 1], "{element:?}");
            }
        }
    }

    #[test]
    fn each_type_has_its_own_special_values() {
        assert_eq!(format(F16).encode(-65520.0), 0xfc00);
        assert_eq!(format(F16).encode(f64::NAN), 0x7e00);
        assert_eq!(format(F8E4M3FN).encode(464.0), 0x7e);
        assert_eq!(format(F8E4M3FN).encode(465.0), 0x7f);
        assert_eq!(format(F8E4M3FNUZ).encode(-0.0), 0);
        assert_eq!(format(F8E4M3FNUZ).encode(f64::INFINITY), 0x80);
        assert_eq!(format(F4E2M1FN).encode(f64::NEG_INFINITY), 0xf);
        assert_eq!(
            [0.0, -1.0, 1.0, 1.5].map(|value| format(F8E8M0FNU).encode(value)),
            [255, 255, 127, 128]
        );
        assert!(
            format(F32).overflows(1e39)
                && !format(F16).overflows(65519.0)
                && !format(F64).overflows(f64::MAX)
        );
    }
}
