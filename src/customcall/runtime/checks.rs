//! The assertions of StableHLO's test programs, which XLA does not implement.

use crate::customcall::attributes::{FfiAttributes, FfiValue};
use crate::customcall::ffi::frame::Frame;
use crate::hlo::ElementType;
use crate::hlo::numeric::{self, FloatFormat, little_endian};
use crate::support::error::{Error, Result};
use crate::tensor::{self, Tensor};

pub const NAMES: [&str; 4] = [
    "check.expect_eq",
    "check.expect_close",
    "check.expect_almost_eq",
    "check.eq",
];
/// The one that gives its answer and asserts nothing.
pub const QUESTION: &str = "check.eq";

const DEFAULT_ULPS: u64 = 3;
const DEFAULT_TOLERANCE: f64 = 1e-3;

/// When two floats agree. Under every rule NaNs match each other, and integers must be equal.
#[derive(Clone, Copy)]
enum Rule {
    Equal,
    Ulps(u64, u64),
    Within(f64),
}

pub fn run(name: &str, frame: &Frame<'_>) -> Result<()> {
    let [actual, expected] = frame.operands()[..] else {
        return Err(Error::input(format!(
            "{name} takes two operands: the actual value and the expected one"
        )));
    };
    let actual = actual.tensor()?;
    let expected = expected.tensor()?;
    if (actual.element(), actual.dims()) != (expected.element(), expected.dims()) {
        return Err(Error::input(format!(
            "{name} compares {} with {}",
            actual.ty(),
            expected.ty()
        )));
    }
    let rule = Rule::of(name, &frame.attributes());
    let mut mismatches = rule.mismatches(&actual, &expected);
    let first = mismatches.next();
    if name == QUESTION {
        return match frame.results()[..] {
            [answer] if answer.element == ElementType::Pred && answer.count() == 1 => {
                answer.write(&[first.is_none().into()])
            }
            _ => Err(Error::input(format!("{name} gives one boolean"))),
        };
    }
    if frame.results().iter().any(|result| result.byte_size() > 0) {
        return Err(Error::input(format!("{name} has no result")));
    }
    let Some(first) = first else { return Ok(()) };
    let how = match rule {
        Rule::Equal => String::new(),
        Rule::Ulps(0, most) => format!(" by more than {most} ULP"),
        Rule::Ulps(least, most) => format!(" by other than {least} to {most} ULP"),
        Rule::Within(tolerance) => format!(" by more than {tolerance}"),
    };
    let exact = |tensor: &Tensor| match tensor.get(first) {
        tensor::Scalar::Float(value) => value.to_string(),
        other => other.to_string(),
    };
    Err(Error::input(format!(
        "{name} failed: {} of {} elements of {} differ{how}; the first, at {:?}, is {} and should \
         be {}",
        mismatches.count() + 1,
        actual.count(),
        actual.ty(),
        actual.index_of(first),
        exact(&actual),
        exact(&expected),
    )))
}

impl Rule {
    fn of(name: &str, attributes: &FfiAttributes) -> Self {
        let number = |name: &str| match *attributes.get(name)? {
            FfiValue::Scalar(element, bits) => Some(
                FloatFormat::of(element).map_or(numeric::integer(element, bits) as f64, |format| {
                    format.decode(bits)
                }),
            ),
            _ => None,
        };
        let ulps = |name, default| number(name).map_or(default, |ulps| ulps as u64);
        match name {
            "check.expect_close" => Self::Ulps(
                ulps("min_ulp_difference", 0),
                ulps("max_ulp_difference", DEFAULT_ULPS),
            ),
            "check.expect_almost_eq" => {
                Self::Within(number("tolerance").unwrap_or(DEFAULT_TOLERANCE))
            }
            _ => Self::Equal,
        }
    }

    /// The positions of the elements that disagree.
    fn mismatches(self, actual: &Tensor, expected: &Tensor) -> impl Iterator<Item = usize> {
        let element = actual.element();
        let part = actual.element().real_part();
        let width = element.byte_width().max(1);
        let format = FloatFormat::of(part);
        let agree = move |a: &[u8], b: &[u8]| match format {
            Some(format) => {
                let mut parts = a.chunks(part.byte_width()).zip(b.chunks(part.byte_width()));
                parts.all(|(a, b)| self.accepts(format, little_endian(a), little_endian(b)))
            }
            None if element == ElementType::Pred => (a[0] != 0) == (b[0] != 0),
            None => a == b,
        };
        let pairs = actual
            .bytes()
            .chunks(width)
            .zip(expected.bytes().chunks(width));
        pairs
            .enumerate()
            .filter(move |(_, (a, b))| !agree(a, b))
            .map(|(position, _)| position)
    }

    fn accepts(self, format: FloatFormat, a: u64, b: u64) -> bool {
        let x = format.decode(a);
        let y = format.decode(b);
        let sign = 1_u64 << (format.exponent_bits() + format.mantissa_bits());
        let ordinal =
            |bits: u64| i128::from(bits & (sign - 1)) * if bits & sign == 0 { 1 } else { -1 };
        match self {
            _ if !x.is_finite() || !y.is_finite() => x == y || x.is_nan() && y.is_nan(),
            Self::Equal => x == y,
            Self::Ulps(least, most) => {
                (least.into()..=most.into()).contains(&ordinal(a).abs_diff(ordinal(b)))
            }
            Self::Within(tolerance) => (x - y).abs() <= tolerance,
        }
    }
}
