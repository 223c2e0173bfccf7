//! Puts a ranking into words: the worst line, and what to change there.

use super::{ErrorSource, Errors, NOT_FINITE, Ranking, wider_type};
use crate::hlo::ElementType;
use crate::support::error::Error;

impl ErrorSource {
    /// Its line, or else its instruction.
    pub fn place(&self) -> String {
        let line = self.provenance.source.clone();
        line.unwrap_or_else(|| format!("`{}`", self.instruction))
    }
}

impl Ranking {
    /// Why rounding does not account for the error of the run, if it does not.
    pub fn doubt(&self) -> Option<String> {
        // Fusing changes how a program rounds, but only by a small factor.
        const MOST_FACTOR: f64 = 4.0;
        let Errors {
            of_run,
            of_rounding,
            ..
        } = self.errors;
        (of_run / MOST_FACTOR > of_rounding).then(|| {
            format!(
                "the error of this run is {}, and that of its own types, op by op, only {}, so \
                 the cause is the optimizer",
                show_error(of_run),
                show_error(of_rounding)
            )
        })
    }

    /// Names the worst line, and says how to compute it in a wider type.
    pub fn finding(&self) -> Option<Error> {
        let worst = self.sources.first()?;
        let (place, op, own) = (worst.place(), &worst.op, worst.element_type);
        let cause = match worst.error {
            NOT_FINITE => format!("{place} makes a NaN or an infinity, by its {op} in {own}"),
            _ => format!("{place} adds the most error, by its {op} in {own}"),
        };
        let wide = wider_type(own);
        let chosen = self.sources.iter().filter(|source| source.widen);
        let places = list_places(chosen.map(ErrorSource::place));
        let [before, after] = [self.errors.of_rounding, self.errors.widened.error].map(show_error);
        let falls = format!("with {places} in {wide}, the error falls from {before} to {after}");
        let (remedy, help) = match (places.is_empty(), self.errors.widened.exceeds_tolerance) {
            (true, _) if worst.error == NOT_FINITE => (
                format!("with the worst lines in {wide}, a NaN or an infinity remains"),
                "--find-inf and --find-nan show its operands",
            ),
            (true, _) => (
                format!("the worst lines in {wide} would not halve the error of {before}"),
                "compute all of the program in a wider type, or allow more with --rtol and --atol",
            ),
            (false, true) => (
                format!("{falls}, which still exceeds the tolerance"),
                how_to_widen(wide),
            ),
            (false, false) => (
                format!("{falls}, and the results agree"),
                how_to_widen(wide),
            ),
        };
        let finding = Error::input(format!("{cause}\n{remedy}"));
        Some(finding.with_code("run::lost_precision").with_help(help))
    }
}

/// Such as `model.py:6, 5, loss.py:28`.
fn list_places(places: impl Iterator<Item = String>) -> String {
    let mut list = Vec::new();
    let mut last_file = String::new();
    for place in places {
        let (file, line) = place.rsplit_once(':').unwrap_or((&place, &place));
        list.push(if file == last_file { line } else { &place }.to_owned());
        last_file = file.to_owned();
    }
    list.join(", ")
}

fn how_to_widen(wide: ElementType) -> &'static str {
    match wide {
        ElementType::F64 => {
            "in Python, set jax_enable_x64 and cast the operands there with \
             `.astype(jnp.float64)`; on a GPU, first try `precision=\"highest\"` for a product"
        }
        _ => {
            "in Python, cast the operands there with `.astype(jnp.float32)`, a loop's carry too, \
             and cast back only after the last of those lines; give a flax layer \
             `dtype=jnp.float32`"
        }
    }
}

pub fn show_error(error: f64) -> String {
    match error {
        NOT_FINITE => "NaN or inf".to_owned(),
        0.0 => "0".to_owned(),
        _ => format!("{error:.1e}"),
    }
}
