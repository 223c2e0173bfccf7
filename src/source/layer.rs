//! A text after each step of cleaning, with the way back to the original.

use std::ops::Range;

use crate::support::mapping::Text;

/// A range of the text, and what takes its place.
pub(super) type Replacement = (Range<usize>, &'static str);

pub(super) struct Layers {
    original: Text,
    /// The result of the last step, when there was one.
    cleaned: Option<String>,
    steps: Vec<Step>,
}

struct Step {
    /// The length of the text after it.
    length: usize,
    /// Where each replacement lies after the step, and where it lay before.
    moves: Vec<(Range<usize>, Range<usize>)>,
}

impl Layers {
    pub(super) fn new(original: Text) -> Self {
        Self {
            original,
            cleaned: None,
            steps: Vec::new(),
        }
    }

    pub(super) fn original(&self) -> &str {
        &self.original
    }

    pub(super) fn cleaned(&self) -> &str {
        self.cleaned.as_deref().unwrap_or(&self.original)
    }

    pub(super) fn is_untouched(&self) -> bool {
        self.steps.is_empty()
    }

    /// Applies replacements that are in order and apart.
    pub(super) fn apply(&mut self, mut replacements: Vec<Replacement>) {
        replacements.retain(|(range, _)| !range.is_empty());
        if replacements.is_empty() {
            return;
        }
        let before = self.cleaned();
        let mut after = String::with_capacity(before.len());
        let mut moves = Vec::new();
        let mut copied = 0;
        for (range, new) in replacements {
            after.push_str(&before[copied..range.start]);
            copied = range.end;
            moves.push((after.len()..after.len() + new.len(), range));
            after.push_str(new);
        }
        after.push_str(&before[copied..]);
        self.steps.push(Step {
            length: after.len(),
            moves,
        });
        self.cleaned = Some(after);
    }

    /// An offset goes past what was removed right before it, except at the very end.
    pub(super) fn to_original(&self, offset: usize) -> usize {
        let is_end = offset >= self.cleaned().len();
        self.steps
            .iter()
            .rev()
            .fold(offset.min(self.cleaned().len()), |offset, step| {
                let is_end = is_end || offset == step.length;
                let passed = step.moves.partition_point(|(after, _)| {
                    after.start < offset || after.end == offset && !is_end
                });
                passed.checked_sub(1).map_or(offset, |last| {
                    let (after, before) = &step.moves[last];
                    before.end + offset.saturating_sub(after.end)
                })
            })
    }
}
