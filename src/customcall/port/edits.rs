//! Replacements in one file's text, which may be built from the replacements inside them.

use std::ops::Range;

use crate::customcall::sources::SourceFile;

pub struct Edits<'f> {
    file: &'f SourceFile,
    replacements: Vec<(Range<usize>, String)>,
}

impl<'f> Edits<'f> {
    pub fn new(file: &'f SourceFile) -> Self {
        Self {
            file,
            replacements: Vec::new(),
        }
    }

    /// The text of `span` as edited so far.
    pub fn text(&self, span: Range<usize>) -> String {
        let is_whole = span == (0..self.file.text.len());
        let inner = self
            .replacements
            .iter()
            .filter(|(inner, _)| is_whole || is_inside(inner, &span));
        let mut inner = Vec::from_iter(inner);
        inner.sort_by_key(|(inner, _)| (inner.start, inner.end));
        let (mut text, mut done) = (String::new(), span.start);
        for (inner, new) in inner {
            text += &self.file.text[done..inner.start.max(done)];
            text += new;
            done = done.max(inner.end);
        }
        text + &self.file.text[done..span.end]
    }

    /// Takes the place of the edits inside `span`.
    pub fn replace(&mut self, span: Range<usize>, text: impl Into<String>) {
        self.replacements
            .retain(|(inner, _)| !is_inside(inner, &span));
        self.replacements.push((span, text.into()));
    }

    pub fn insert(&mut self, offset: usize, text: impl Into<String>) {
        self.replacements.push((offset..offset, text.into()));
    }

    /// Before the earlier insertions at the same place.
    pub fn insert_first(&mut self, offset: usize, text: String) {
        self.replacements.insert(0, (offset..offset, text));
    }

    pub fn delete_lines(&mut self, span: Range<usize>) {
        self.replace(
            self.file.line_start(span.start)..self.file.line_end(span.end),
            "",
        );
    }

    pub fn finish(self) -> SourceFile {
        self.file.with_text(self.text(0..self.file.text.len()))
    }
}

/// An insertion at either end of a span is beside it.
fn is_inside(inner: &Range<usize>, outer: &Range<usize>) -> bool {
    let is_beside = inner.is_empty() && [outer.start, outer.end].contains(&inner.start);
    outer.start <= inner.start && inner.end <= outer.end && !is_beside
}
