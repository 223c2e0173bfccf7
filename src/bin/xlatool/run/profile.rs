//! A profile for people.

use xlatool::analysis::origin::{Grouping, keep_end};
use xlatool::diagnose::profile::TimeGroup;
use xlatool::exec::timing::show_ms;
use xlatool::exec::{Accounts, Bound, InstructionTime, ProfileReport};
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
        "\n{table}\n{}Bound: {}. With a source line: {}.\n",
        accounts(profile),
        bounds.join(", "),
        share_of(&|row| row.provenance.source.is_some()),
    )
}

/// How the rows add up to the time of an execution.
fn accounts(profile: &ProfileReport) -> String {
    let Accounts {
        measured_ms,
        tracer_ms,
        overlap_ms,
        unexplained_ms,
    } = profile.accounts;
    let named_ms: f64 = profile.instructions.iter().map(|row| row.ms).sum();
    let line = |sign: &str, ms: f64, what: &str| format!("{sign} {:>8}  {what}\n", show_ms(ms));
    let count = profile.instructions.len();
    let mut text = line(" ", named_ms, &format!("{count} instructions"));
    let others_ms = profile.recorded.device_ms - named_ms;
    for (sign, ms, what) in [
        ("+", others_ms, "kernels and copies of no instruction"),
        ("-", overlap_ms, "run side by side"),
    ] {
        if ms > measured_ms / 1000.0 {
            text += &line(sign, ms, what);
        }
    }
    let share = 100.0 * unexplained_ms / measured_ms;
    let gaps = format!("not explained ({share:.1}%): launching, steering loops, waiting");
    let tracer = show_ms(tracer_ms);
    let whole = format!("one execution, without the {tracer} that the tracer adds");
    text + &line("+", unexplained_ms, &gaps) + &line("=", measured_ms, &whole) + "\n"
}

fn name(bound: Bound) -> &'static str {
    match bound {
        Bound::Compute => "compute",
        Bound::Memory => "memory",
        Bound::Launch => "launches",
    }
}
