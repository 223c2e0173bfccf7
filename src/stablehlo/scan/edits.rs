//! Changes to a text, collected in any order and applied in one pass.

use std::ops::Range;

/// Sorted by span.
#[derive(Debug, Default)]
pub struct Edits(Vec<(Range<usize>, String)>);

impl Edits {
    /// Spans must not overlap.
    pub fn replace(&mut self, span: Range<usize>, text: impl Into<String>) {
        let index = self
            .0
            .partition_point(|(other, _)| (other.start, other.end) <= (span.start, span.end));
        self.0.insert(index, (span, text.into()));
    }

    /// Insertions at one offset keep their order.
    pub fn insert(&mut self, offset: usize, text: impl Into<String>) {
        self.replace(offset..offset, text);
    }

    pub fn delete(&mut self, span: Range<usize>) {
        self.replace(span, "");
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn apply(&self, text: &str) -> String {
        let mut edited = String::with_capacity(
            text.len() + self.0.iter().map(|(_, new)| new.len()).sum::<usize>(),
        );
        let mut copied = 0;
        for (span, new) in &self.0 {
            edited.push_str(&text[copied..span.start.max(copied)]);
            edited.push_str(new);
            copied = span.end.max(copied);
        }
        edited + &text[copied..]
    }

    /// Where an offset into the edited text was before. Inside a replacement, that is its start.
    pub fn original_offset(&self, edited: usize) -> usize {
        let mut old = 0;
        let mut new = 0;
        for (range, replacement) in &self.0 {
            let start = new + range.start.saturating_sub(old);
            if edited < start {
                break;
            }
            if edited < start + replacement.len() {
                return range.start;
            }
            (old, new) = (range.end, start + replacement.len());
        }
        old + (edited - new)
    }
}
