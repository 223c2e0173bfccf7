//! Refuses an agreement that shows nothing.

use std::fmt::Display;

use crate::support::error::{Error, Result, clip};
use crate::tensor::{Scalar, Tensor, Tolerance};

pub(super) const NOTHING_COMPARED: &str = "check::nothing_compared";

/// `agreed` has all results of a run that agrees with another.
pub fn require_evidence<'t>(
    agreed: impl IntoIterator<Item = (impl Display, &'t Tensor)>,
    tolerance: Tolerance,
) -> Result<()> {
    let agreed = Vec::from_iter(agreed);
    if agreed.iter().all(|(_, array)| array.count() == 0) {
        return Err(Error::input("the module gives no element to compare")
            .with_code(NOTHING_COMPARED)
            .with_help("return the values that are to be checked"));
    }
    refuse_all_nan(agreed, tolerance)
}

/// NaNs match each other, so such a result is unchecked, however the others compare.
pub(super) fn refuse_all_nan<'t>(
    agreed: impl IntoIterator<Item = (impl Display, &'t Tensor)>,
    tolerance: Tolerance,
) -> Result<()> {
    let all_nan = agreed.into_iter().filter(|(_, array)| array.is_all_nan());
    let names = Vec::from_iter(all_nan.map(|(name, _)| name.to_string()));
    if names.is_empty() || tolerance.allows_all_nan {
        return Ok(());
    }
    let verb = if names.len() == 1 { "is" } else { "are" };
    let names = clip(&names.join(", "), 400);
    Err(Error::input(format!(
        "{names} {verb} all NaN on both sides, so the agreement shows nothing"
    ))
    .with_code(NOTHING_COMPARED)
    .with_help("give inputs that make numbers, or pass --allow-nan where NaN is the right result"))
}

/// Results that are all infinite or within the default absolute tolerance agree with almost anything.
pub(super) fn refuse_all_negligible(results: &[Tensor], tolerance: Tolerance) -> Result<()> {
    let is_negligible = |array: &Tensor| {
        let (_, atol) = tolerance.for_element(array.element());
        let sizes = || array.scalars().map(Scalar::magnitude);
        atol > 0.0
            && sizes().all(|size| size.is_infinite() || size <= atol)
            && sizes().any(|size| size > 0.0)
    };
    if tolerance.atol.is_some() || !results.iter().all(is_negligible) {
        return Ok(());
    }
    Err(Error::input(
        "every result is infinite or within the absolute tolerance of zero, so the agreement \
         shows nothing",
    )
    .with_code(NOTHING_COMPARED)
    .with_help("give other inputs, or a smaller --atol"))
}
