//! The size of an array, and how far apart two are.

use super::Tensor;
use crate::hlo::numeric::FloatFormat;

const BLOCK: usize = 1024;

impl Tensor {
    /// Of those of its finite elements that differ in an array of the same type. Zero for
    /// integers.
    pub fn norm_where_unlike(&self, other: &Self) -> f64 {
        let square = |own: f64, other| {
            if own.is_finite() && own != other {
                own * own
            } else {
                0.0
            }
        };
        self.sum_with(other, square).map_or(0.0, f64::sqrt)
    }

    /// To an array of the same type. For floats, the norm of the difference, which is infinite if
    /// their NaNs or infinities differ. For integers, how many elements differ.
    pub fn distance(&self, other: &Self) -> f64 {
        if self.bytes() == other.bytes() {
            return 0.0;
        }
        let square = |own: f64, other: f64| match own - other {
            _ if own == other || own.is_nan() && other.is_nan() => 0.0,
            difference if difference.is_nan() => f64::INFINITY,
            difference => difference * difference,
        };
        self.sum_with(other, square)
            .map(f64::sqrt)
            .unwrap_or_else(|| {
                let [own, other] =
                    [self, other].map(|each| each.bytes().chunks(each.element.byte_width()));
                own.zip(other).filter(|(own, other)| own != other).count() as f64
            })
    }

    /// Over pairs of real numbers. `None` for integers.
    fn sum_with(&self, other: &Self, term: impl Fn(f64, f64) -> f64) -> Option<f64> {
        if self.element.is_complex() {
            let pairs = self
                .scalars()
                .zip(other.scalars())
                .map(|(own, other)| (own.parts(), other.parts()));
            return Some(
                pairs
                    .map(|(own, other)| term(own.0, other.0) + term(own.1, other.1))
                    .sum(),
            );
        }
        let format = FloatFormat::of(self.element)?;
        let (mut left, mut right, mut sum) = ([0.0; BLOCK], [0.0; BLOCK], 0.0);
        for start in (0..self.count()).step_by(BLOCK) {
            self.widen(format, start, &mut left);
            other.widen(format, start, &mut right);
            sum += (0..BLOCK.min(self.count() - start))
                .map(|at| term(left[at], right[at]))
                .sum::<f64>();
        }
        Some(sum)
    }
}
