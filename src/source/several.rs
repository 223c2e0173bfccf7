//! Finds the modules of a log, or of a file to which several were appended.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::{Format, markup, opening};

pub(super) struct Part<'t> {
    /// Empty when it has none.
    pub name: &'t str,
    /// With the lines of the log that follow it.
    pub span: Range<usize>,
}

pub(super) fn parts(text: &str, format: Format) -> Vec<Part<'_>> {
    let starts = match format {
        Format::HloText => hlo_starts(text),
        Format::MlirText => mlir_starts(text),
        _ => Vec::new(),
    };
    let ends = starts.iter().skip(1).map(|&(start, _)| start);
    let part = |(&(start, name), end)| Part {
        name,
        span: start..end,
    };
    starts
        .iter()
        .zip(ends.chain([text.len()]))
        .map(part)
        .collect()
}

/// Each module of HLO text without the log that follows it. One module is all of the text.
pub fn hlo_spans(text: &str) -> Vec<Range<usize>> {
    let parts = parts(text, Format::HloText);
    if parts.len() < 2 {
        return std::iter::once(0..text.len()).collect();
    }
    let trimmed = |Part { span, .. }| {
        let last_brace = text[span.clone()].rfind("\n}");
        span.start..last_brace.map_or(span.end, |at| span.start + at + 2)
    };
    parts.into_iter().map(trimmed).collect()
}

fn hlo_starts(text: &str) -> Vec<(usize, &str)> {
    const HEADER: &str = "HloModule ";
    const LONGEST_PREFIX: usize = 400;
    let start = |at: usize| {
        let before = &text.as_bytes()[at.saturating_sub(LONGEST_PREFIX)..at];
        let prefix = before.rsplit(|&byte| byte == b'\n').next()?;
        let is_quoted = prefix.contains(&b'"') || prefix.windows(2).any(|pair| pair == b"//");
        let is_header = !is_quoted && opening::unmistakable(&text[at..]).is_some();
        is_header.then(|| (at, opening::word(&text[at + HEADER.len()..]).0))
    };
    memchr::memmem::find_iter(text.as_bytes(), HEADER)
        .filter_map(start)
        .collect()
}

/// MLIR prints aliases both before and after a module. Those after it end where a line of the log
/// comes, or where one is defined again.
fn mlir_starts(text: &str) -> Vec<(usize, &str)> {
    let mut starts = Vec::new();
    let mut aliases = FxHashSet::default();
    let mut next = Some(0);
    let mut is_after_module = false;
    for (at, line) in markup::lines(text) {
        let is_opening = opening::unmistakable(line) == Some(Format::MlirText);
        if is_opening && line.starts_with(['#', '!']) {
            let is_new = aliases.insert(opening::word(&line[1..]).0);
            if next.is_none() && !(is_new && is_after_module) {
                next = Some(at);
                aliases = FxHashSet::from_iter([opening::word(&line[1..]).0]);
            }
        } else if is_opening && line.starts_with("module") {
            let name = opening::word(line).1.strip_prefix('@').unwrap_or_default();
            starts.push((next.take().unwrap_or(at), opening::word(name).0));
            is_after_module = false;
        } else if !line.trim().is_empty() {
            is_after_module = line.starts_with('}');
        }
    }
    starts
}
