//! Seeded values for arrays that the user did not give.
//!
//! Invariant: the values depend on the arguments alone, not on the machine or its cores.

use std::sync::{Mutex, PoisonError};

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::scalar::value_mask;
use super::{Scalar, Tensor};
use crate::hlo::ElementType;
use crate::hlo::numeric::FloatFormat;
use crate::support::error::Result;
use crate::support::parallel;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fill {
    /// Floats from -0.5 to 0.5 (wider for types too coarse for that), and integers from 0 to 9.
    Default,
    /// Whole numbers between two bounds, both included, as far as the type reaches.
    Integers(i64, i64),
    /// Floats between two bounds. Integer types get the whole numbers between them.
    Uniform(f64, f64),
    /// No value twice, as far as the type has enough of them.
    Distinct,
    /// One value, or the nearest that the type has: infinity gives an integer type's greatest.
    Constant(f64),
}

/// Different seeds give unrelated values, even when they are neighbours.
pub fn generate(element: ElementType, dims: &[usize], fill: Fill, seed: u64) -> Result<Tensor> {
    if !element.is_array() {
        return Tensor::zeros(element, dims);
    }
    let part = element.real_part();
    let format = FloatFormat::of(element.real_part());
    let fill = match fill {
        Fill::Constant(value) => {
            return Tensor::from_scalars(element, dims, &[nearest(part, value)]);
        }
        Fill::Distinct => return distinct(element, dims, seed),
        Fill::Default if part == ElementType::F8E8M0FNU => Fill::Uniform(0.25, 4.0),
        Fill::Default if format.is_some() && part.bit_width() < 8 => Fill::Uniform(-2.0, 2.0),
        Fill::Default if format.is_some() => Fill::Uniform(-0.5, 0.5),
        Fill::Default if part.bit_width() < 8 => Fill::Integers(i64::MIN, i64::MAX),
        Fill::Default => Fill::Integers(0, 9),
        other => other,
    };
    let (low, high) = match fill {
        Fill::Integers(low, high) => (i128::from(low), i128::from(high)),
        Fill::Uniform(low, high) => (low.ceil() as i64 as i128, high.floor() as i64 as i128),
        _ => (0, 0),
    };
    let (least, greatest) = part.integer_range().unwrap_or((i128::MIN, i128::MAX));
    let low = low.clamp(least, greatest);
    let choices = (high.clamp(low, greatest) - low + 1) as u128;
    let integer =
        |random: u64| (low as i64).wrapping_add(((u128::from(random) * choices) >> 64) as i64);
    let width = part.byte_width();
    Tensor::build(element, dims, |out| {
        match (format, fill) {
            (Some(format), Fill::Uniform(low, high)) => {
                let step = (high - low) / (1u64 << 53) as f64;
                let float = |random: u64| low + (random >> 11) as i64 as f64 * step;
                match part {
                    ElementType::F32 => scatter(out, width, seed, |random| {
                        (float(random) as f32).to_bits().into()
                    }),
                    ElementType::BF16 => scatter(out, width, seed, |random| {
                        let value = float(random);
                        normal_bf16(value).unwrap_or_else(|| format.encode(value))
                    }),
                    _ => scatter(out, width, seed, |random| format.encode(float(random))),
                }
            }
            (Some(format), _) => scatter(out, width, seed, |random| {
                format.encode(integer(random) as f64)
            }),
            (None, _) => {
                let mask = value_mask(part);
                scatter(out, width, seed, |random| integer(random) as u64 & mask);
            }
        }
        Ok(())
    })
}

/// What [`FloatFormat::encode`] gives, in a few steps. Large models are billions of these.
#[inline]
fn normal_bf16(value: f64) -> Option<u64> {
    const DROPPED: u32 = 52 - 7;
    const BIAS: u64 = (1023 - 127) << 7;
    const NORMAL: std::ops::Range<u64> = 0x0080..0x7f80;
    let bits = value.abs().to_bits();
    let to_even = (1 << (DROPPED - 1)) - 1 + (bits >> DROPPED & 1);
    let magnitude = ((bits + to_even) >> DROPPED).wrapping_sub(BIAS);
    let sign = value.to_bits() >> 63 << 15;
    NORMAL.contains(&magnitude).then_some(sign | magnitude)
}

fn nearest(element: ElementType, value: f64) -> Scalar {
    match (element.integer_range(), FloatFormat::of(element)) {
        (Some((least, greatest)), _) => {
            Scalar::Integer((value.round() as i128).clamp(least, greatest))
        }
        (_, Some(format)) if element == ElementType::F8E8M0FNU => {
            Scalar::Float(value.clamp(format.decode(0), format.max()))
        }
        (_, Some(format)) if value.is_finite() || !format.has_infinity() => {
            Scalar::Float(value.clamp(-format.max(), format.max()))
        }
        _ => Scalar::Float(value),
    }
}

fn generator(seed: u64, stream: u64) -> Rng {
    let scramble = |number| Rng::with_seed(number).u64(..);
    Rng::with_seed(scramble(scramble(seed) ^ stream))
}

/// Sets every element to `bits` of a random number, on all cores.
fn scatter(out: &mut [u8], width: usize, seed: u64, bits: impl Fn(u64) -> u64 + Sync) {
    const PIECE: usize = 2 << 20;
    fn fill<const WIDTH: usize>(out: &mut [u8], mut random: Rng, bits: impl Fn(u64) -> u64) {
        for element in out.as_chunks_mut::<WIDTH>().0 {
            element.copy_from_slice(&bits(random.u64(..)).to_le_bytes()[..WIDTH]);
        }
    }
    let pieces: Vec<_> = (0..).zip(out.chunks_mut(PIECE).map(Mutex::new)).collect();
    parallel::map(&pieces, |(stream, piece)| {
        let mut piece = piece.lock().unwrap_or_else(PoisonError::into_inner);
        let random = generator(seed, *stream);
        match width {
            1 => fill::<1>(&mut piece, random, &bits),
            2 => fill::<2>(&mut piece, random, &bits),
            4 => fill::<4>(&mut piece, random, &bits),
            _ => fill::<8>(&mut piece, random, &bits),
        }
    });
}

fn distinct(element: ElementType, dims: &[usize], seed: u64) -> Result<Tensor> {
    let part = element.real_part();
    let width = part.byte_width();
    Tensor::build(element, dims, |out| {
        let count = out.len() / width;
        let mut random = generator(seed, 0);
        for position in 0..count {
            let bits = match FloatFormat::of(part) {
                Some(format) => distinct_float(part, format, position as u64, count as u64),
                None => position as u64 & value_mask(part),
            };
            // Fisher and Yates's shuffle, from the inside out.
            let other = random.u64(..=position as u64) as usize;
            out.copy_within(other * width..(other + 1) * width, position * width);
            out[other * width..][..width].copy_from_slice(&bits.to_le_bytes()[..width]);
        }
        Ok(())
    })
}

/// The bits of one of `count` normal numbers of both signs, from 1/16 to 1 when there is room.
/// Subnormal ones are left out, because some devices take them all for zero.
fn distinct_float(element: ElementType, format: FloatFormat, position: u64, count: u64) -> u64 {
    let signs = if element == ElementType::F8E8M0FNU {
        1
    } else {
        2
    };
    let magnitudes = count.div_ceil(signs);
    let smallest_normal = 1 << format.mantissa_bits();
    let stride = (4 * smallest_normal / magnitudes).max(1);
    let first = format
        .encode(1.0)
        .saturating_sub(magnitudes * stride)
        .max(smallest_normal);
    let magnitude = first + position / signs * stride % (format.encode(format.max()) + 1 - first);
    magnitude | (position % signs) << (element.bit_width() - 1)
}

#[test]
fn the_short_way_to_bf16_rounds_as_the_general_one() {
    let format = FloatFormat::of(ElementType::BF16).unwrap();
    let mut random = Rng::with_seed(1);
    let ties = (0..1 << 16).map(|high: u32| f64::from(f32::from_bits(high << 16 | 0x8000)));
    for value in ties.chain((0..100_000).map(|_| random.f64() - 0.5)) {
        let general = format.encode(value);
        assert_eq!(normal_bf16(value).unwrap_or(general), general, "{value}");
    }
}
