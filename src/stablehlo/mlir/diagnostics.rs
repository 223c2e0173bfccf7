//! Turns MLIR's diagnostics into errors that point into the user's text.

use std::cell::RefCell;
use std::rc::Rc;

use melior::Context;
use melior::ir::Location;

use super::raw::{self, Report, identifier_text};
use crate::stablehlo::input::{Input, Position};
use crate::support::error::Error;

pub struct Diagnostics(Rc<RefCell<Vec<Report>>>);

/// Where a location lies in the text that was parsed, which has no file name.
pub fn position(location: Location) -> Option<Position> {
    let parsed = location.is_file_line_col_range()
        && matches!(
            &*identifier_text(location.file_line_col_range_filename()),
            "" | "-"
        );
    parsed.then(|| {
        (
            location.file_line_col_range_start_line(),
            location.file_line_col_range_start_column(),
        )
    })
}

impl Diagnostics {
    pub fn attach(context: &Context) -> Self {
        let reports = Rc::new(RefCell::new(Vec::new()));
        let shared = Rc::clone(&reports);
        raw::on_error(context, move |report| shared.borrow_mut().push(report));
        Self(reports)
    }

    /// All that was reported since the last call; `otherwise` says what the module did, should that
    /// be nothing.
    pub fn error(&self, input: &Input, otherwise: &str) -> Error {
        let mut reports = self.0.take();
        // An op that fails to infer its type says so after giving the reason.
        reports.dedup_by(|later, first| {
            later.position == first.position && later.message.contains("failed to infer")
        });
        let errors = reports.into_iter().map(|report| {
            let span = |report: &Report| input.span(report.position?);
            let mut error =
                Error::input(report.message.as_str()).with_code(crate::stablehlo::INVALID);
            let placed = span(&report);
            let mut unplaced = Vec::new();
            if let Some(span) = placed.clone() {
                error = error.with_label(span, "");
            }
            for note in report
                .notes
                .iter()
                .filter(|note| !note.message.starts_with("see current operation"))
            {
                match span(note).filter(|_| placed.is_some()) {
                    Some(span) => error = error.with_label(span, note.message.as_str()),
                    None => unplaced.push(note.message.as_str()),
                }
            }
            if unplaced.is_empty() {
                error
            } else {
                error.with_help(unplaced.join("\n"))
            }
        });
        Error::all(errors)
            .err()
            .unwrap_or_else(|| Error::input(format!("the module {otherwise}")))
    }
}
