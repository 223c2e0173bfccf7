//! Elementary functions from older ones, in forms that neither cancel near zero nor overflow early.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2, LOG2_E};

use super::term::Term;
use crate::hlo::Direction::{Eq, Ge, Gt, Lt};
use crate::hlo::{ElementType, Opcode};

/// From here on, a square swallows the 1 that is added to it, even in `f64`.
const LARGE: f64 = (1_u64 << 28) as f64;

/// Types narrower than `f32` are computed in that, as XLA does.
pub(super) fn function<'f, 'c>(opcode: Opcode, x: Term<'f, 'c>) -> Term<'f, 'c> {
    let element = x.element();
    if element.is_complex() {
        return of_complex(opcode, x);
    }
    let wide = if element == ElementType::F64 {
        x
    } else {
        x.convert(ElementType::F32)
    };
    of_real(opcode, wide).convert(element)
}

fn of_real<'f, 'c>(opcode: Opcode, x: Term<'f, 'c>) -> Term<'f, 'c> {
    let one = || x.constant(1.0);
    match opcode {
        Opcode::Acos => ((one() - x) * (x + 1.0)).sqrt().binary(Opcode::Atan2, x),
        Opcode::Asin => x.binary(Opcode::Atan2, ((one() - x) * (x + 1.0)).sqrt()),
        Opcode::Acosh => acosh(x),
        Opcode::Asinh => asinh(x),
        Opcode::Atanh => atanh(x),
        Opcode::Cosh => cosh(x),
        Opcode::Sinh => sinh(x),
        Opcode::Exp2 => x.constant(2.0).binary(Opcode::Power, x),
        _ => log2(x),
    }
}

/// The inverse functions are Kahan's, which have the right side of each branch cut.
fn of_complex<'f, 'c>(opcode: Opcode, z: Term<'f, 'c>) -> Term<'f, 'c> {
    let (x, y) = z.parts();
    // Real arithmetic keeps the sign of a zero imaginary part.
    let root_of_sum = || (x + 1.0).complex(y).sqrt().parts();
    let root_of_difference = || (x.constant(1.0) - x).complex(-y).sqrt().parts();
    match opcode {
        Opcode::Acos => {
            let ((a, b), (c, d)) = (root_of_difference(), root_of_sum());
            (a.binary(Opcode::Atan2, c) * 2.0).complex(asinh(c * b - d * a))
        }
        Opcode::Asin => {
            let ((a, b), (c, d)) = (root_of_difference(), root_of_sum());
            x.binary(Opcode::Atan2, a * c - b * d)
                .complex(asinh(a * d - b * c))
        }
        Opcode::Acosh => {
            let ((a, b), (c, d)) = ((x - 1.0).complex(y).sqrt().parts(), root_of_sum());
            asinh(a * c + b * d).complex(b.binary(Opcode::Atan2, c) * 2.0)
        }
        Opcode::Asinh => {
            let (real, imaginary) = of_complex(Opcode::Asin, y.complex(x)).parts();
            imaginary.complex(real)
        }
        Opcode::Atanh => complex_atanh(x, y),
        Opcode::Cosh => (cosh(x) * y.unary(Opcode::Cos)).complex(sinh(x) * y.unary(Opcode::Sin)),
        Opcode::Sinh => (sinh(x) * y.unary(Opcode::Cos)).complex(cosh(x) * y.unary(Opcode::Sin)),
        Opcode::Exp2 => (x * LN_2).complex(y * LN_2).unary(Opcode::Exp),
        _ => {
            let (real, imaginary) = z.unary(Opcode::Log).parts();
            (real * LOG2_E).complex(imaginary * LOG2_E)
        }
    }
}

/// It is odd in each part, and the formula cancels only for a negative one.
fn complex_atanh<'f, 'c>(x: Term<'f, 'c>, y: Term<'f, 'c>) -> Term<'f, 'c> {
    let (a, b) = (x.abs(), y.abs());
    let below = x.constant(1.0) - a;
    let real = (a * 4.0 / (below * below + b * b)).unary(Opcode::Log1p) * 0.25;
    let imaginary = (b * 2.0).binary(Opcode::Atan2, below * (a + 1.0) - b * b) * 0.5;
    // At the pole, the square of a small `b` would underflow.
    let is_at_pole = a.is(Eq, 1.0).binary(Opcode::And, b.is(Lt, 1.0 / LARGE));
    let real = is_at_pole.select((x.constant(LN_2) - b.unary(Opcode::Log)) * 0.5, real);
    // Far out the squares would overflow, and it is `1 / z + i pi / 2`.
    let size = a.binary(Opcode::Maximum, b);
    // The select also keeps the compiler from joining the two divisions.
    let scaled = |part: Term<'f, 'c>| size.is_finite().select(part / size, x.constant(1.0));
    let (p, q) = (scaled(a), scaled(b));
    let inverse = p / (size * (p * p + q * q));
    let is_far = size.is(Gt, LARGE * LARGE);
    let real = is_far.select(inverse, real);
    let imaginary = is_far.select(x.constant(FRAC_PI_2), imaginary);
    real.with_sign_of(x).complex(imaginary.with_sign_of(y))
}

/// Half of `exp(|x|)` and half of `exp(-|x|)`. The first is finite a little beyond where `exp` is.
fn half_exponentials<'f, 'c>(x: Term<'f, 'c>) -> (Term<'f, 'c>, Term<'f, 'c>) {
    let root = (x.abs() * 0.5).unary(Opcode::Exp);
    // A select keeps the compiler from moving the factor out of the product.
    let rising = root * root.is_finite().select(root * 0.5, root);
    (rising, x.constant(0.25) / rising)
}

fn cosh<'f, 'c>(x: Term<'f, 'c>) -> Term<'f, 'c> {
    let (rising, falling) = half_exponentials(x);
    rising + falling
}

fn sinh<'f, 'c>(x: Term<'f, 'c>) -> Term<'f, 'c> {
    let (rising, falling) = half_exponentials(x);
    let grown = x.unary(Opcode::Expm1);
    let near_zero = (grown + grown / (grown + 1.0)) * 0.5;
    x.abs()
        .is(Lt, 1.0)
        .select(near_zero, x.unary(Opcode::Sign) * (rising - falling))
}

fn asinh<'f, 'c>(x: Term<'f, 'c>) -> Term<'f, 'c> {
    let size = x.abs();
    let square = size * size;
    let usual = (size + square / ((square + 1.0).sqrt() + 1.0)).unary(Opcode::Log1p);
    x.unary(Opcode::Sign)
        * size
            .is(Gt, LARGE)
            .select(size.unary(Opcode::Log) + LN_2, usual)
}

fn acosh<'f, 'c>(x: Term<'f, 'c>) -> Term<'f, 'c> {
    let above = x - 1.0;
    let usual = (above + above.sqrt() * (x + 1.0).sqrt()).unary(Opcode::Log1p);
    x.is(Gt, LARGE).select(x.unary(Opcode::Log) + LN_2, usual)
}

fn atanh<'f, 'c>(x: Term<'f, 'c>) -> Term<'f, 'c> {
    (x.unary(Opcode::Log1p) - (-x).unary(Opcode::Log1p)) * 0.5
}

/// The exponent is taken out of the bits, so that a power of two gives a whole number.
fn log2<'f, 'c>(x: Term<'f, 'c>) -> Term<'f, 'c> {
    let (mantissa_bits, least_normal) = match x.element() {
        ElementType::F64 => (f64::MANTISSA_DIGITS - 1, f64::MIN_POSITIVE),
        _ => (f32::MANTISSA_DIGITS - 1, f32::MIN_POSITIVE.into()),
    };
    let is_normal = x.is(Ge, least_normal).binary(Opcode::And, x.is_finite());
    // What remains lies between the square roots of a half and of two.
    let shifted = x.bits() - x.constant(FRAC_1_SQRT_2).bits();
    let exponent = shifted.with_bits(Opcode::ShiftRightArithmetic, mantissa_bits.into());
    let exponent = is_normal.select(exponent, exponent.constant(0.0));
    let remainder =
        (x.bits() - exponent.with_bits(Opcode::ShiftLeft, mantissa_bits.into())).as_float();
    remainder.unary(Opcode::Log) * LOG2_E + exponent.convert(x.element())
}
