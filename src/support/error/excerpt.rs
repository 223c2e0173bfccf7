//! The few lines of a source that an error points at, cut short for display.

use std::ops::Range;

use miette::{MietteError, MietteSpanContents, SourceSpan, SpanContents};
use serde::{Deserialize, Serialize};

use super::{Document, Place, printable};

/// Bytes kept on each side of a label's start.
const REACH: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Excerpt {
    place: Place,
    /// The windows' text, in file order, each ending in a newline.
    text: String,
    windows: Vec<Window>,
    /// Where each label lies in `text`, in the labels' order.
    spans: Vec<Range<usize>>,
}

/// A part of one line.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Window {
    in_source: Range<usize>,
    /// Where it starts in the excerpt's text.
    offset: usize,
    line: usize,
    column: usize,
}

impl Excerpt {
    /// `None` for a binary source, or when there is no label.
    pub(super) fn cut(
        source: &impl Document,
        labels: impl Iterator<Item = Range<usize>>,
    ) -> Option<Self> {
        let whole = source.readable_text().filter(|text| !text.is_empty())?;
        let mut labels: Vec<(usize, Range<usize>)> = labels
            .map(|span| {
                whole.floor_char_boundary(span.start)
                    ..whole.floor_char_boundary(span.end.max(span.start))
            })
            .enumerate()
            .collect();
        let place = source.place(labels.first()?.1.start);
        let mut excerpt = Self {
            place,
            text: String::new(),
            windows: Vec::new(),
            spans: vec![0..0; labels.len()],
        };
        labels.sort_by_key(|(_, span)| span.start);
        for (index, span) in labels {
            if excerpt
                .windows
                .last()
                .is_none_or(|window| span.start > window.in_source.end)
            {
                excerpt.add_window(source, whole, span.start);
            }
            let window = excerpt.windows.last()?;
            let moved =
                |at: usize| window.offset + at.min(window.in_source.end) - window.in_source.start;
            excerpt.spans[index] = moved(span.start)..moved(span.end);
        }
        Some(excerpt)
    }

    fn add_window(&mut self, source: &impl Document, whole: &str, at: usize) {
        let from = whole.ceil_char_boundary(at.saturating_sub(REACH));
        let to = whole.floor_char_boundary(at + REACH);
        let start = whole[from..at]
            .rfind('\n')
            .map_or(from, |newline| from + newline + 1);
        let end = whole[at..to]
            .find(['\r', '\n'])
            .map_or(to, |newline| at + newline);
        let Place { line, column, .. } = source.place(start);
        self.windows.push(Window {
            in_source: start..end,
            offset: self.text.len(),
            line,
            column,
        });
        // Control bytes from a file must not reach the terminal. One byte for one keeps the
        // offsets.
        self.text.extend(
            whole[start..end]
                .chars()
                .map(|c| if c.is_ascii_control() { ' ' } else { c }),
        );
        self.text.push_str(" \n");
    }

    pub(super) fn place(&self) -> Place {
        self.place.clone()
    }

    pub(super) fn spans(&self) -> &[Range<usize>] {
        &self.spans
    }
}

impl miette::SourceCode for Excerpt {
    fn read_span<'a>(
        &'a self,
        span: &SourceSpan,
        lines_before: usize,
        _lines_after: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let holding = |at: usize| {
            self.windows
                .iter()
                .rposition(|window| window.offset <= at)
                .unwrap_or(0)
        };
        let first = holding(span.offset());
        let last = holding(span.offset() + span.len());
        let windows = &self.windows[first..=last];
        // Refusing makes miette show distant lines apart, each with its own number.
        if windows
            .windows(2)
            .any(|pair| pair[0].line + 1 != pair[1].line)
        {
            return Err(MietteError::OutOfBounds);
        }
        let start = windows[0].offset;
        let end = self
            .windows
            .get(last + 1)
            .map_or(self.text.len(), |next| next.offset);
        // miette asks without context when it wants a label's own position.
        let skipped = if lines_before == 0 {
            self.text[start..span.offset().max(start)].chars().count()
        } else {
            0
        };
        Ok(Box::new(MietteSpanContents::new_named(
            printable(&self.place.file).into_owned(),
            &self.text.as_bytes()[start..end],
            (start..end).into(),
            windows[0].line - 1,
            windows[0].column - 1 + skipped,
            windows.len(),
        )))
    }
}
