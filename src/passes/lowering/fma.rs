//! `a * b + c` with one rounding, from ops that each round.
//!
//! The exact sum is kept as two numbers, and the smaller is rounded to odd before the last addition
//! (Boldo and Melquiond, 2008). Every product is exact, so a compiler that fuses one changes
//! nothing.

use super::term::Term;
use crate::hlo::{Direction, ElementType, Opcode};

pub(super) fn fma<'f, 'c>(a: Term<'f, 'c>, b: Term<'f, 'c>, c: Term<'f, 'c>) -> Term<'f, 'c> {
    let element = a.element();
    if element == ElementType::F64 {
        return scaled(a, b, c);
    }
    // The wider type holds the product exactly, and has two bits to spare for the rounding.
    let wider = if element.bit_width() < 16 {
        ElementType::F32
    } else {
        ElementType::F64
    };
    let sum = add_to_odd(a.convert(wider) * b.convert(wider), c.convert(wider));
    if element == ElementType::F32 || wider == ElementType::F32 {
        return sum.convert(element);
    }
    // XLA goes from f64 to a 16-bit type through f32, so that step must round to odd too.
    let nearest = sum.convert(ElementType::F32);
    let error = (sum - nearest.convert(wider))
        .unary(Opcode::Sign)
        .convert(ElementType::F32);
    to_odd(nearest, error).convert(element)
}

/// The halves of a tiny product would underflow, and those of a huge one overflow. Powers of two
/// move the operands away from both ends, and change no digit.
fn scaled<'f, 'c>(a: Term<'f, 'c>, b: Term<'f, 'c>, c: Term<'f, 'c>) -> Term<'f, 'c> {
    let is_below = |x: Term<'f, 'c>, power: i32| x.abs().is(Direction::Lt, 2f64.powi(power));
    let is_above = |x: Term<'f, 'c>, power: i32| x.abs().is(Direction::Gt, 2f64.powi(power));
    let times =
        |x: Term<'f, 'c>, when: Term<'f, 'c>, power: i32| when.select(x * 2f64.powi(power), x);
    let is_ordered = a.abs().compare(Direction::Le, b.abs());
    let (small, large) = (is_ordered.select(a, b), is_ordered.select(b, a));
    let is_lopsided = is_below(small, -500)
        .binary(Opcode::And, is_above(large, 0))
        .binary(Opcode::Or, is_above(large, 1000));
    let (small, large) = (
        times(small, is_lopsided, 250),
        times(large, is_lopsided, -250),
    );

    let is_tiny = is_below(a * b, -800).binary(Opcode::And, is_below(c, -600));
    let is_huge = is_above(a * b, 1000);
    // Beside a huge product, a small addend only breaks a tie, and its size does not matter.
    let shrinks_addend = is_huge.binary(Opcode::And, is_above(c, 0));
    let c = times(times(c, is_tiny, 400), shrinks_addend, -64);
    let sum = in_halves(times(small, is_tiny, 400), times(large, is_huge, -64), c);
    times(times(sum, is_tiny, -400), is_huge, 64)
}

fn in_halves<'f, 'c>(a: Term<'f, 'c>, b: Term<'f, 'c>, c: Term<'f, 'c>) -> Term<'f, 'c> {
    let (a_high, a_low) = halves(a);
    let (b_high, b_low) = halves(b);
    let high = a_high * b_high;
    let middle = a_high * b_low + a_low * b_high;
    let product = high + middle;
    let product_error = high - product + middle + a_low * b_low;
    let (sum, sum_error) = add_exactly(product, c);
    let exact = sum + add_to_odd(sum_error, product_error);
    // Infinities, NaNs and the sign of a zero come out right the plain way.
    let is_ordinary = exact
        .is_finite()
        .binary(Opcode::And, product.is(Direction::Ne, 0.0));
    is_ordinary.select(exact, a * b + c)
}

/// Two `f64`s of 26 bits each that add up to `x`.
fn halves<'f, 'c>(x: Term<'f, 'c>) -> (Term<'f, 'c>, Term<'f, 'c>) {
    const LOW_BITS: u32 = 27;
    let rounded = x.bits().with_bits(Opcode::Add, 1 << (LOW_BITS - 1));
    let high = rounded
        .with_bits(Opcode::And, u64::MAX << LOW_BITS)
        .as_float();
    (high, x - high)
}

/// The rounded sum, and what the rounding lost.
fn add_exactly<'f, 'c>(a: Term<'f, 'c>, b: Term<'f, 'c>) -> (Term<'f, 'c>, Term<'f, 'c>) {
    let is_larger = a.abs().compare(Direction::Ge, b.abs());
    let larger = is_larger.select(a, b);
    let smaller = is_larger.select(b, a);
    let sum = larger + smaller;
    (sum, smaller - (sum - larger))
}

fn add_to_odd<'f, 'c>(a: Term<'f, 'c>, b: Term<'f, 'c>) -> Term<'f, 'c> {
    let (sum, error) = add_exactly(a, b);
    to_odd(sum, error)
}

/// Of the two neighbours of `nearest + error`, the one whose last bit is set.
fn to_odd<'f, 'c>(nearest: Term<'f, 'c>, error: Term<'f, 'c>) -> Term<'f, 'c> {
    let bits = nearest.bits();
    let sign_position = u64::from(bits.element().bit_width() - 1);
    // All ones if the signs differ, which steps toward zero.
    let step = bits
        .binary(Opcode::Xor, error.bits())
        .with_bits(Opcode::ShiftRightArithmetic, sign_position);
    let odd = (bits + step).with_bits(Opcode::Or, 1).as_float();
    let is_inexact = error
        .abs()
        .is(Direction::Gt, 0.0)
        .binary(Opcode::And, nearest.is_finite());
    is_inexact.select(odd, nearest)
}
