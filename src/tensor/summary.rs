//! A line that tells what a tensor holds.

use std::fmt;

use serde::Serialize;

use super::{Scalar, Tensor};
use crate::hlo::numeric::FloatFormat;

const FIRST_VALUES: usize = 8;

/// Shows as `f32[4,100] [0.5, -1.25, ...] min -3 max 2.5 mean 0.01, 2 NaN`.
#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub shape: String,
    pub count: usize,
    /// The first few elements, in C order.
    pub first: Vec<Scalar>,
    /// Of the finite elements; `None` when there are none, and for complex types.
    pub min: Option<Scalar>,
    pub max: Option<Scalar>,
    pub mean: Option<f64>,
    pub nan_count: usize,
    pub infinity_count: usize,
}

impl Tensor {
    pub fn summary(&self) -> Summary {
        let mut summary = Summary {
            shape: self.ty().to_string(),
            count: self.count(),
            first: self
                .scalars()
                .take(FIRST_VALUES)
                .map(|value| value.shortest(self.element))
                .collect(),
            min: None,
            max: None,
            mean: None,
            nan_count: 0,
            infinity_count: 0,
        };
        if let Some(format) = FloatFormat::of(self.element) {
            summary.measure_floats(self, format);
        } else if self.element.is_complex() {
            for (real, imaginary) in self.scalars().map(Scalar::parts) {
                summary.nan_count += usize::from(real.is_nan() || imaginary.is_nan());
                summary.infinity_count +=
                    usize::from(real.is_infinite() || imaginary.is_infinite());
            }
        } else if self.count() > 0 {
            summary.measure_integers(self);
        }
        summary
    }
}

impl Summary {
    fn measure_floats(&mut self, tensor: &Tensor, format: FloatFormat) {
        // Independent lanes let the loop use vector instructions.
        const LANES: usize = 8;
        const BLOCK: usize = 1024;
        let mut min = [f64::INFINITY; LANES];
        let mut max = [f64::NEG_INFINITY; LANES];
        let mut sum = [0.0; LANES];
        let mut block = [0.0; BLOCK];
        for start in (0..self.count).step_by(BLOCK) {
            let length = BLOCK.min(self.count - start);
            tensor.widen(format, start, &mut block[..length]);
            if !block[..length]
                .iter()
                .fold(true, |all, value| all & value.is_finite())
            {
                for value in block[..length]
                    .iter_mut()
                    .filter(|value| !value.is_finite())
                {
                    *if value.is_nan() {
                        &mut self.nan_count
                    } else {
                        &mut self.infinity_count
                    } += 1;
                    *value = f64::NAN;
                }
            }
            block[length..].fill(f64::NAN);
            for values in block.as_chunks::<LANES>().0 {
                for (lane, &value) in values.iter().enumerate() {
                    min[lane] = if value < min[lane] { value } else { min[lane] };
                    max[lane] = if value > max[lane] { value } else { max[lane] };
                    sum[lane] += if value.is_nan() { 0.0 } else { value };
                }
            }
        }
        let finite = self.count - self.nan_count - self.infinity_count;
        if finite > 0 {
            let shown = |value| Scalar::Float(value).shortest(tensor.element);
            self.min = min.into_iter().reduce(f64::min).map(shown);
            self.max = max.into_iter().reduce(f64::max).map(shown);
            self.mean = Some(sum.iter().sum::<f64>() / finite as f64);
        }
    }

    fn measure_integers(&mut self, tensor: &Tensor) {
        let mut min = i128::MAX;
        let mut max = i128::MIN;
        let mut sum = 0;
        for value in tensor.scalars() {
            let value = if let Scalar::Integer(value) = value {
                value
            } else {
                i128::from(value == Scalar::Bool(true))
            };
            (min, max, sum) = (min.min(value), max.max(value), sum + value);
        }
        (self.min, self.max) = (Some(Scalar::Integer(min)), Some(Scalar::Integer(max)));
        self.mean = Some(sum as f64 / self.count as f64);
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.shape)?;
        let first = self
            .first
            .iter()
            .map(Scalar::to_string)
            .collect::<Vec<_>>()
            .join(", ");
        match self.count {
            0 => return Ok(()),
            1 if self.shape.ends_with("[]") => return write!(out, " {first}"),
            count if count <= FIRST_VALUES => return write!(out, " [{first}]"),
            _ => write!(out, " [{first}, ...]")?,
        }
        if let (Some(min), Some(max), Some(mean)) = (self.min, self.max, self.mean) {
            write!(out, " min {min} max {max} mean {}", rounded(mean))?;
        }
        for (count, what) in [(self.nan_count, "NaN"), (self.infinity_count, "infinite")] {
            if count > 0 {
                write!(out, ", {count} {what}")?;
            }
        }
        Ok(())
    }
}

/// To four significant digits.
pub(super) fn rounded(value: f64) -> Scalar {
    Scalar::Float(format!("{value:.3e}").parse().unwrap_or(value))
}
