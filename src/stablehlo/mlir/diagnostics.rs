//! Turns MLIR's diagnostics into errors that point into the user's text.

use crate::stablehlo::input::{Input, Position};
use crate::support::error::Error;

/// A diagnostic, copied while its handler runs.
pub struct Diagnostic {
    pub message: String,
    pub position: Option<Position>,
    pub notes: Vec<Diagnostic>,
}

/// `otherwise` says what the module did, should MLIR have reported nothing.
pub fn error(mut diagnostics: Vec<Diagnostic>, input: &Input, otherwise: &str) -> Error {
    // An op that fails to infer its type says so after giving the reason.
    diagnostics.dedup_by(|later, first| {
        later.position == first.position && later.message.contains("failed to infer")
    });
    Error::all(diagnostics.iter().map(|each| labelled(each, input)))
        .err()
        .unwrap_or_else(|| Error::input(format!("the module {otherwise}")))
}

fn labelled(diagnostic: &Diagnostic, input: &Input) -> Error {
    let span = |diagnostic: &Diagnostic| input.span(diagnostic.position?);
    let place = span(diagnostic);
    let mut error = Error::input(diagnostic.message.as_str())
        .with_code(crate::stablehlo::INVALID)
        .at(place.clone(), "");
    let mut unplaced = Vec::new();
    for note in &diagnostic.notes {
        match (&place, span(note)) {
            _ if note.message.starts_with("see current operation") => {}
            (Some(_), Some(span)) => error = error.with_label(span, note.message.as_str()),
            _ => unplaced.push(note.message.as_str()),
        }
    }
    if unplaced.is_empty() {
        error
    } else {
        error.with_help(unplaced.join("\n"))
    }
}
