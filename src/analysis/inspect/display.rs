//! An [`Inspection`] for people.

use std::fmt::{self, Display, Formatter};

use indicatif::HumanBytes;

use super::{Array, Inspection};
use crate::support::error::clip;

/// Longer lists end with a count of the rest.
const MOST_ROWS: usize = 16;
const WIDEST_CELL: usize = 60;

impl Display for Inspection {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}", self.name.escape_debug())?;
        table(
            out,
            "",
            self.summary()
                .into_iter()
                .map(|(name, value)| vec![name.to_owned(), value]),
            usize::MAX,
        )?;
        table(
            out,
            "Parameters",
            self.parameters.iter().map(array),
            MOST_ROWS,
        )?;
        table(out, "Results", self.results.iter().map(array), MOST_ROWS)?;
        table(
            out,
            "Opcodes",
            self.opcodes
                .iter()
                .map(|(opcode, count)| vec![opcode.to_string(), count.to_string()]),
            MOST_ROWS,
        )?;
        let work = (self.cost.flops as f64 + self.cost.transcendentals as f64).max(1.0);
        let costliest = self.costliest.iter().map(|each| {
            let own = each.cost.flops.saturating_add(each.cost.transcendentals);
            vec![
                format!("{:5.1}%", 100.0 * own as f64 / work),
                metric(own),
                if each.executions > 1 {
                    format!("x{}", each.executions)
                } else {
                    String::new()
                },
                each.name.clone(),
                format!("{} {}", each.opcode, each.shape),
                each.source
                    .clone()
                    .or(each.op_name.clone())
                    .unwrap_or_default(),
            ]
        });
        table(out, "Costliest instructions", costliest, usize::MAX)?;
        let calls = self.custom_calls.iter().map(|call| {
            let kind = if call.builtin {
                "built in".to_owned()
            } else {
                format!("API version {}", call.api_version)
            };
            vec![call.target.clone(), format!("x{}", call.count), kind]
        });
        table(
            out,
            "Custom calls (only the arithmetic of cuBLAS and cuDNN is counted)",
            calls,
            usize::MAX,
        )?;
        let collectives = self.collectives.iter().map(|each| {
            let groups = each
                .group_size
                .map(|size| format!("groups of {size}"))
                .unwrap_or_default();
            vec![
                each.opcode.to_owned(),
                groups,
                format!("x{}", each.executions),
                HumanBytes(each.bytes).to_string(),
            ]
        });
        table(out, "Collectives", collectives, usize::MAX)
    }
}

impl Inspection {
    fn summary(&self) -> Vec<(&str, String)> {
        let note = |count: usize, text: &str| {
            if count > 0 {
                format!(" ({text}: {count})")
            } else {
                String::new()
            }
        };
        let scheduled = if self.is_scheduled { ", scheduled" } else { "" };
        vec![
            ("fingerprint", self.fingerprint.clone()),
            ("instructions", format!("{}{scheduled}", self.instructions)),
            ("computations", self.computations.to_string()),
            (
                "replicas x partitions",
                format!("{} x {}", self.replica_count, self.num_partitions),
            ),
            (
                "flops",
                metric(self.cost.flops)
                    + &note(self.unknown_loops, "loops of unknown length, counted once"),
            ),
            ("transcendentals", metric(self.cost.transcendentals)),
            ("bytes accessed", HumanBytes(self.cost.bytes).to_string()),
            ("parameters", HumanBytes(self.parameter_bytes).to_string()),
            ("results", HumanBytes(self.result_bytes).to_string()),
            (
                "constants",
                HumanBytes(self.constant_bytes).to_string()
                    + &note(self.elided_constants, "elided"),
            ),
        ]
    }
}

fn array(array: &Array) -> Vec<String> {
    vec![
        array.name.clone(),
        array.shape.clone(),
        array.sharding.clone().unwrap_or_default(),
    ]
}

pub fn metric(count: u64) -> String {
    match count.checked_ilog10().unwrap_or(0) / 3 {
        0 => count.to_string(),
        power => format!(
            "{:.2} {}",
            count as f64 / 1000_f64.powi(power as i32),
            ["k", "M", "G", "T", "P", "E"][power as usize - 1]
        ),
    }
}

/// Aligned columns under a title. Nothing when there are no rows.
fn table(
    out: &mut Formatter<'_>,
    title: &str,
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    most: usize,
) -> fmt::Result {
    let hidden = rows.len().saturating_sub(most);
    let printable = |cell: String| clip(&cell, WIDEST_CELL).replace(char::is_control, " ");
    let rows: Vec<Vec<_>> = rows
        .take(most)
        .map(|row| row.into_iter().map(printable).collect())
        .collect();
    let Some(first) = rows.first() else {
        return Ok(());
    };
    if !title.is_empty() {
        writeln!(out, "\n{title}")?;
    }
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<_> = (0..first.len()).map(width).collect();
    for row in &rows {
        let cells = row
            .iter()
            .zip(&widths)
            .filter(|&(_, &width)| width > 0)
            .map(|(cell, &width)| format!("{cell:width$}"));
        writeln!(out, "  {}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    if hidden > 0 {
        writeln!(out, "  and {hidden} more")
    } else {
        Ok(())
    }
}
