//! A profile for people.

use xlatool::analysis::origin::{Grouping, keep_end};
use xlatool::diagnose::profile::TimeGroup;
use xlatool::exec::timing::show_ms;
use xlatool::exec::{Bound, InstructionTime, ProfileReport};
use xlatool::support::error::clip;
use xlatool::support::table::Table;

const MOST_ROWS: usize = 20;

pub fn text(profile: &ProfileReport, groups: Option<(&[TimeGroup], Grouping)>) -> String {
    let total_ms = profile.recorded.device_ms;
    let percent = |share: f64| format!("{:.1}%", 100.0 * share);
    let time = |ms: f64| {
        [
            format!("{:>8}", show_ms(ms)),
            format!("{:>6}", percent(ms / total_ms)),
        ]
    };
    let table = match groups {
        Some((groups, by)) => {
            let mut table = Table::new(&["    time", " share", "instructions", by.name()]);
            for group in groups.iter().take(MOST_ROWS) {
                table.row(time(group.ms).into_iter().chain([
                    format!("{:>12}", group.instructions),
                    keep_end(&group.key, 100),
                ]));
            }
            table
        }
        None => {
            let mut table = Table::new(&[
                "    time",
                " share",
                "instruction",
                "launches",
                "of peak flops",
                "of peak bytes",
                "bound by",
                "source",
            ]);
            for row in profile.instructions.iter().take(MOST_ROWS) {
                let share =
                    |share: Option<f64>| format!("{:>13}", share.map_or("-".to_owned(), percent));
                table.row(time(row.ms).into_iter().chain([
                    clip(&row.instruction, 40),
                    format!("{:>8.0}", row.launches),
                    share(row.compute_share),
                    share(row.memory_share),
                    row.bound.map_or("-", name).to_owned(),
                    row.provenance.brief(),
                ]));
            }
            table
        }
    };
    let share_of = |counts: &dyn Fn(&InstructionTime) -> bool| {
        let rows = profile.instructions.iter().filter(|row| counts(row));
        percent(rows.fold(0.0, |sum, row| sum + row.ms) / total_ms)
    };
    let bounds = [Bound::Compute, Bound::Memory, Bound::Launch].map(|bound| {
        format!(
            "{} by {}",
            share_of(&|row| row.bound == Some(bound)),
            name(bound)
        )
    });
    format!(
        "\n{table}\n{} instructions take {} in one execution. Bound: {}. With a source line: {}.\n",
        profile.instructions.len(),
        show_ms(total_ms),
        bounds.join(", "),
        share_of(&|row| row.provenance.source.is_some()),
    )
}

fn name(bound: Bound) -> &'static str {
    match bound {
        Bound::Compute => "compute",
        Bound::Memory => "memory",
        Bound::Launch => "launches",
    }
}
