//! Carries edits of the cleaned text over to the original, so that all else stays as it was.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

use super::layer::Layers;

pub(super) fn apply(layers: &Layers, edited: &str) -> String {
    if layers.is_untouched() {
        return edited.to_owned();
    }
    let original = layers.original();
    let cleaned = layers.cleaned();
    let line_end = match original.find('\n') {
        Some(at) if original[..at].ends_with('\r') => "\r\n",
        None if original.contains('\r') => "\r",
        _ => "\n",
    };
    // What follows the module must stay on a line of its own.
    let lost_line_end = cleaned.ends_with('\n') && !edited.ends_with('\n');
    let edited = if lost_line_end {
        &format!("{edited}\n")
    } else {
        edited
    };

    let mut restored = String::with_capacity(original.len());
    let mut copied = 0;
    for (old, new) in changes(cleaned, edited) {
        let start = layers.to_original(old.start).max(copied);
        restored.push_str(&original[copied..start]);
        copied = layers.to_original(old.end).max(start);
        // The original has no prefix after the module's last line end, and neither may the result.
        let prefix = line_prefix(layers, old.start);
        if old.start == cleaned.len() && cleaned.ends_with('\n') {
            restored.push_str(prefix);
        }
        restored.push_str(&new.replace('\n', &format!("{line_end}{prefix}")));
        if old.end == cleaned.len() && new.ends_with('\n') {
            restored.truncate(restored.len() - prefix.len());
        }
    }
    restored + &original[copied..]
}

/// What was removed from the start of the line that holds `offset`. The first line's may be more
/// than a prefix.
fn line_prefix(layers: &Layers, offset: usize) -> &str {
    let cleaned = layers.cleaned();
    let cleaned = cleaned.strip_suffix('\n').unwrap_or(cleaned);
    let Some(previous_end) = cleaned[..offset.min(cleaned.len())]
        .rfind('\n')
        .or_else(|| cleaned.find('\n'))
    else {
        return "";
    };
    let before = &layers.original()[..layers.to_original(previous_end + 1)];
    before
        .rfind(['\n', '\r'])
        .map_or("", |at| &before[at + 1..])
}

/// The ranges of `old` that differ, in order, each with its new text.
fn changes<'a>(old: &str, new: &'a str) -> Vec<(Range<usize>, &'a str)> {
    /// After this long the differences are still right, only coarser.
    const PATIENCE: Duration = Duration::from_secs(2);
    let old_lines: Vec<_> = old.split_inclusive('\n').collect();
    let new_lines: Vec<_> = new.split_inclusive('\n').collect();
    let starts = |lines: &[&str]| {
        let ends = lines.iter().scan(0, |end, line| {
            *end += line.len();
            Some(*end)
        });
        std::iter::once(0).chain(ends).collect::<Vec<_>>()
    };
    let old_starts = starts(&old_lines);
    let new_starts = starts(&new_lines);
    let deadline = Some(Instant::now() + PATIENCE);
    let mut changes = Vec::new();
    for operation in
        similar::capture_diff_slices_deadline(Algorithm::Myers, &old_lines, &new_lines, deadline)
    {
        let (tag, from, to) = operation.as_tag_tuple();
        let mut push = |from: Range<usize>, to: Range<usize>| {
            let new = &new[new_starts[to.start]..new_starts[to.end]];
            changes.push(narrow(
                old,
                old_starts[from.start]..old_starts[from.end],
                new,
            ));
        };
        match tag {
            DiffTag::Equal => {}
            _ if from.len() == to.len() => from
                .zip(to)
                .for_each(|(from, to)| push(from..from + 1, to..to + 1)),
            _ => push(from, to),
        }
    }
    changes
}

/// Leaves out what both sides start and end with.
fn narrow<'a>(text: &str, old: Range<usize>, new: &'a str) -> (Range<usize>, &'a str) {
    fn shared(left: impl Iterator<Item = char>, right: impl Iterator<Item = char>) -> usize {
        left.zip(right)
            .take_while(|(left, right)| left == right)
            .map(|(c, _)| c.len_utf8())
            .sum()
    }
    let head = shared(text[old.clone()].chars(), new.chars());
    let tail = shared(
        text[old.start + head..old.end].chars().rev(),
        new[head..].chars().rev(),
    );
    (
        old.start + head..old.end - tail,
        &new[head..new.len() - tail],
    )
}
