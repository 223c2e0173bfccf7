//! Tells whether two tensors agree, and where they differ most.

use std::fmt;

use serde::Serialize;

use super::summary::rounded;
use super::{Scalar, Tensor, joined};
use crate::hlo::ElementType;
use crate::hlo::numeric::FloatFormat;
use crate::support::error::{Error, Result};

/// Elements agree when `|got - want| <= atol + rtol * |want|`. What is `None` has the type's
/// default.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tolerance {
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
    /// A check accepts a result that is all NaN on both sides.
    pub allows_all_nan: bool,
}

impl Tolerance {
    /// The relative and the absolute tolerance. Integers are always compared exactly.
    pub fn for_element(self, element: ElementType) -> (f64, f64) {
        let (rtol, atol) = match (element.real_part(), FloatFormat::of(element)) {
            (ElementType::F64, _) => (1e-9, 1e-10),
            (ElementType::F32, _) => (1e-4, 1e-5),
            (ElementType::F16, _) => (5e-3, 1e-3),
            (ElementType::BF16, _) => (2e-2, 1e-2),
            (ElementType::F8E8M0FNU, _) => (0.0, 0.0),
            // One step in the last place, among normal and among subnormal numbers.
            (_, Some(format)) => (format.epsilon(), format.decode(1)),
            (_, None) => return (0.0, 0.0),
        };
        (self.rtol.unwrap_or(rtol), self.atol.unwrap_or(atol))
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub count: usize,
    pub mismatches: usize,
    pub rtol: f64,
    pub atol: f64,
    /// The element that is furthest off for its tolerance; `None` when all are equal.
    pub worst: Option<Difference>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub index: Vec<usize>,
    pub got: Scalar,
    pub want: Scalar,
    pub absolute_error: Scalar,
    pub relative_error: Scalar,
}

impl Comparison {
    pub fn agrees(&self) -> bool {
        self.mismatches == 0
    }
}

/// NaNs match each other, and an infinity only itself. Differing types or dimensions are an error.
pub fn compare(got: &Tensor, want: &Tensor, tolerance: Tolerance) -> Result<Comparison> {
    if got.ty() != want.ty() {
        return Err(Error::input(format!(
            "it is {}, but {} was expected",
            got.ty(),
            want.ty()
        )));
    }
    let (rtol, atol) = tolerance.for_element(got.element);
    let mut comparison = Comparison {
        count: got.count(),
        mismatches: 0,
        rtol,
        atol,
        worst: None,
    };
    if got.bytes() == want.bytes() {
        return Ok(comparison);
    }
    // Ranked by how many tolerances off it is, then by its error.
    let mut worst = None;
    let mut worst_rank = (0.0, 0.0);
    let mut judge = |position: usize, (error, size): (f64, f64)| {
        let allowed = if error.is_finite() && size.is_finite() {
            atol + rtol * size
        } else {
            0.0
        };
        comparison.mismatches += usize::from(error > allowed);
        if error > 0.0 && (error / allowed, error) > worst_rank {
            (worst, worst_rank) = (Some((position, error, size)), (error / allowed, error));
        }
    };
    if let Some(format) = FloatFormat::of(got.element) {
        const BLOCK: usize = 1024;
        let mut left = [0.0; BLOCK];
        let mut right = [0.0; BLOCK];
        for start in (0..got.count()).step_by(BLOCK) {
            got.widen(format, start, &mut left);
            want.widen(format, start, &mut right);
            for at in 0..BLOCK.min(got.count() - start) {
                judge(start + at, (distance(left[at], right[at]), right[at].abs()));
            }
        }
    } else {
        got.scalars()
            .zip(want.scalars())
            .enumerate()
            .for_each(|(at, (got, want))| judge(at, error_and_size(got, want)));
    }
    comparison.worst = worst.map(|(position, error, size)| Difference {
        index: got.index_of(position),
        got: got.get(position).shortest(got.element),
        want: want.get(position).shortest(got.element),
        absolute_error: rounded(error),
        relative_error: rounded(if error.is_finite() {
            error / size
        } else {
            error
        }),
    });
    Ok(comparison)
}

/// Describes the first result that is not as expected.
pub fn first_difference(
    results: &[Tensor],
    expected: &[Tensor],
    tolerance: Tolerance,
) -> Option<String> {
    if results.len() != expected.len() {
        return Some(format!(
            "expected {} results, found {}",
            expected.len(),
            results.len()
        ));
    }
    results
        .iter()
        .zip(expected)
        .enumerate()
        .find_map(|(index, (got, want))| match compare(got, want, tolerance) {
            Ok(comparison) => {
                (!comparison.agrees()).then(|| format!("result {index}: {comparison}"))
            }
            Err(error) => Some(format!("result {index}: {}", error.message())),
        })
}

/// Never NaN.
fn distance(got: f64, want: f64) -> f64 {
    match (got - want).abs() {
        distance if !distance.is_nan() => distance,
        _ if got == want || got.is_nan() && want.is_nan() => 0.0,
        _ => f64::INFINITY,
    }
}

fn error_and_size(got: Scalar, want: Scalar) -> (f64, f64) {
    let left = got.parts();
    let right = want.parts();
    let error = match (got, want) {
        // An `f64` cannot tell large neighbours apart.
        (Scalar::Integer(got), Scalar::Integer(want)) => got.abs_diff(want) as f64,
        _ if (left.0.is_nan() || left.1.is_nan()) && (right.0.is_nan() || right.1.is_nan()) => 0.0,
        _ => distance(left.0, right.0).hypot(distance(left.1, right.1)),
    };
    (error, right.0.hypot(right.1))
}

impl fmt::Display for Comparison {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(worst) = &self.worst else {
            return write!(out, "all {} elements are equal", self.count);
        };
        match self.mismatches {
            0 => write!(out, "all {} elements agree", self.count)?,
            mismatches => write!(out, "{mismatches} of {} elements differ", self.count)?,
        }
        write!(
            out,
            " (rtol {}, atol {}); worst at [{}]: got {}, expected {}, error {} ({} relative)",
            rounded(self.rtol),
            rounded(self.atol),
            joined(&worst.index),
            worst.got,
            worst.want,
            worst.absolute_error,
            worst.relative_error
        )
    }
}
