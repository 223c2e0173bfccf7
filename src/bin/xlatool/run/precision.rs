//! The lines that lose precision, for people.

use xlatool::diagnose::precision::{ErrorSource, show_error};
use xlatool::support::error::clip;
use xlatool::support::table::Table;

pub fn text(sources: &[ErrorSource], not_widened: &[String]) -> String {
    let unmeasured = not_widened.join(", ");
    match (sources, not_widened) {
        ([], []) => return "\nNo line's rounding changes the results.\n".to_owned(),
        ([], _) => {
            return format!("\nOnly {unmeasured} can add error, and that is not measured.\n");
        }
        _ => {}
    }
    let mut table = Table::new(&["error added", "source", "worst instruction", "op", "type"]);
    for source in sources {
        table.row([
            format!("{:>11}", show_error(source.error)),
            source.provenance.brief(),
            clip(&source.instruction, 40),
            source.op.clone(),
            source.element_type.to_string(),
        ]);
    }
    format!("\n{table}")
}
