//! Buffers, and their sums, as tables for people.

use super::{Buffer, By, Group};
use crate::analysis::origin::{Grouping, keep_end};
use crate::support::settings::Size;
use crate::support::table::Table;

pub fn buffer_table(buffers: &[Buffer], most: usize) -> String {
    let mut table = Table::new(&[
        "      size",
        "shape",
        "kind",
        "instruction",
        "scope",
        "source",
    ]);
    for buffer in buffers.iter().take(most) {
        let padding = Some(buffer.padding_bytes).filter(|&bytes| bytes > 0);
        let end_of = |text: &Option<String>| keep_end(text.as_deref().unwrap_or_default(), 44);
        table.row([
            format!("{:>10}", Size(buffer.bytes).to_string()),
            buffer.shape.clone()
                + &padding
                    .map(|bytes| format!(" + {} padding", Size(bytes)))
                    .unwrap_or_default(),
            format!("{:?}", buffer.kind).to_lowercase(),
            keep_both_ends(buffer.name.as_ref().unwrap_or(&buffer.instruction)),
            end_of(&buffer.provenance.scope),
            end_of(&buffer.provenance.source),
        ]);
    }
    table.to_string() + &rest(buffers.iter().skip(most).map(|buffer| buffer.bytes))
}

/// A weight and the optimizer's copies of it differ only in how their names start.
fn keep_both_ends(name: &str) -> String {
    const START: usize = 22;
    const END: usize = 26;
    let (start, rest) = name.split_at(name.floor_char_boundary(START));
    start.to_owned() + &keep_end(rest, END)
}

pub fn group_table(groups: &[Group], by: By, most: usize) -> String {
    const MOST_PARTS: usize = 3;
    let heading = by.grouping().map_or("role", Grouping::name);
    let mut table = Table::new(&[heading, "size", "buffers"]).numbers_from(1);
    let mut row = |indent: &str, group: &Group| {
        table.row([
            format!("{indent}{}", keep_end(&group.key, 100)),
            Size(group.bytes).to_string(),
            group.buffers.to_string(),
        ])
    };
    for group in groups.iter().take(most) {
        row("", group);
        let is_notable =
            |part: &&Group| part.key != group.key && part.bytes > groups[0].bytes / 100;
        for part in group.parts.iter().filter(is_notable).take(MOST_PARTS) {
            row("  ", part);
        }
    }
    table.to_string() + &rest(groups.iter().skip(most).map(|group| group.bytes))
}

fn rest(sizes: impl ExactSizeIterator<Item = u64>) -> String {
    match sizes.len() {
        0 => String::new(),
        more => format!(
            "and {more} more, {}\n",
            Size(sizes.fold(0, u64::saturating_add))
        ),
    }
}
