//! The one error type: whose fault it is, what went wrong, where, and the fix.
//!
//! Invariant: an error owns all that it needs to be shown, and serializes, so it
//! outlives its source and crosses from a worker process to its parent.

mod excerpt;

use std::fmt::{self, Display};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::table::{printable, printable_lines};
use excerpt::Excerpt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Who is at fault. The value is the process's exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fault {
    Input = 1,
    Usage = 2,
    Environment = 3,
    Crash = 4,
}

/// A position in a file; lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub file: String,
    pub line: usize,
    pub column: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Details {
    fault: Fault,
    message: String,
    code: Option<String>,
    help: Option<String>,
    /// Byte ranges in the source's text. The first is the error's place.
    labels: Vec<(Range<usize>, String)>,
    file: Option<String>,
    excerpt: Option<Excerpt>,
    related: Vec<Error>,
}

/// A file that an error can point into.
pub trait Document {
    fn name(&self) -> &str;
    /// `None` for a binary file.
    fn readable_text(&self) -> Option<&str>;
    fn place(&self, offset: usize) -> Place;
}

impl<T: Document> Document for std::sync::Arc<T> {
    fn name(&self) -> &str {
        T::name(self)
    }

    fn readable_text(&self) -> Option<&str> {
        T::readable_text(self)
    }

    fn place(&self, offset: usize) -> Place {
        T::place(self, offset)
    }
}

impl Error {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            fault,
            message: message.into(),
            code: None,
            help: None,
            labels: Vec::new(),
            file: None,
            excerpt: None,
            related: Vec::new(),
        }))
    }

    pub fn input(message: impl Into<String>) -> Self {
        Self::new(Fault::Input, message)
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Fault::Usage, message)
    }

    pub fn environment(message: impl Into<String>) -> Self {
        Self::new(Fault::Environment, message)
    }

    /// The first error, with the others shown after it; `Ok` when there is none.
    pub fn all(errors: impl IntoIterator<Item = Error>) -> Result<()> {
        let mut errors = errors.into_iter();
        let Some(mut first) = errors.next() else {
            return Ok(());
        };
        first.0.related.extend(errors);
        Err(first)
    }

    /// Sets a stable name such as `verify::transpose_c2`.
    pub fn with_code(mut self, code: impl Into<String>) -> Self {
        self.0.code = Some(code.into());
        self
    }

    /// Says how to fix it.
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Replaces the help with the candidate that `word` is likely a misspelling of, if there is
    /// one.
    pub fn suggesting<'a>(self, word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        match closest(word, candidates) {
            Some(candidate) => self.with_help(format!("did you mean `{candidate}`?")),
            None => self,
        }
    }

    /// Points at bytes of a text that [`Error::in_source`] names later.
    pub fn with_label(mut self, span: Range<usize>, text: impl Into<String>) -> Self {
        self.0.labels.push((span, text.into()));
        self
    }

    /// [`Error::with_label`] for what has a span only if it came from text.
    pub fn at(self, span: Option<Range<usize>>, text: impl Into<String>) -> Self {
        match span {
            Some(span) => self.with_label(span, text),
            None => self,
        }
    }

    pub fn with_fault(mut self, fault: Fault) -> Self {
        self.0.fault = fault;
        self
    }

    /// Puts what was being done in front of the message.
    pub fn context(mut self, doing: impl Display) -> Self {
        self.0.message = format!("{doing}: {}", self.0.message);
        self
    }

    /// Ties the error to the file that its labels refer to. The first call wins.
    pub fn in_source(mut self, source: &impl Document) -> Self {
        if self.0.file.is_none() {
            self.0.file = Some(source.name().to_owned());
            self.0.excerpt =
                Excerpt::cut(source, self.0.labels.iter().map(|(span, _)| span.clone()));
        }
        self.0.related = std::mem::take(&mut self.0.related)
            .into_iter()
            .map(|e| e.in_source(source))
            .collect();
        self
    }

    pub fn fault(&self) -> Fault {
        self.0.fault
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn code(&self) -> Option<&str> {
        self.0.code.as_deref()
    }

    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    pub fn labels(&self) -> &[(Range<usize>, String)] {
        &self.0.labels
    }

    pub fn file(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    pub fn place(&self) -> Option<Place> {
        self.0.excerpt.as_ref().map(Excerpt::place)
    }

    /// This error and those that [`Error::all`] joined to it, one by one.
    pub fn into_list(mut self) -> Vec<Error> {
        let related = std::mem::take(&mut self.0.related);
        std::iter::once(self)
            .chain(related.into_iter().flat_map(Error::into_list))
            .collect()
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_WORD: usize = 200;
    if word.len() > LONGEST_WORD {
        return None;
    }
    let reach = (word.len() / 3).max(1);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= reach)
        .map(|candidate| (strsim::osa_distance(word, candidate), candidate))
        .filter(|&(distance, _)| distance <= reach)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

/// Keeps the start and the end of a text that may quote a huge input.
pub fn clip(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(most * 3 / 4);
    let tail = text.ceil_char_boundary(text.len() - most / 4);
    format!("{} … {}", &text[..head], &text[tail..])
}

/// Messages quote users' files, whose escape codes must not reach the terminal.
fn shown(text: &str, most: usize) -> String {
    printable_lines(&clip(text, most))
}

const LONGEST_MESSAGE: usize = 3000;
const LONGEST_LABEL: usize = 300;

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // An excerpt names the file itself.
        if let (Some(file), None) = (&self.0.file, &self.0.excerpt) {
            write!(out, "{}: ", printable(file))?;
        }
        out.write_str(&shown(&self.0.message, LONGEST_MESSAGE))
    }
}

impl std::error::Error for Error {}

impl miette::Diagnostic for Error {
    fn code(&self) -> Option<Box<dyn Display + '_>> {
        Some(Box::new(self.0.code.as_ref()?))
    }

    fn help(&self) -> Option<Box<dyn Display + '_>> {
        Some(Box::new(shown(self.0.help.as_ref()?, LONGEST_MESSAGE)))
    }

    fn source_code(&self) -> Option<&dyn miette::SourceCode> {
        Some(self.0.excerpt.as_ref()?)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = miette::LabeledSpan> + '_>> {
        let spans = self.0.excerpt.as_ref()?.spans();
        Some(Box::new(spans.iter().zip(&self.0.labels).enumerate().map(
            |(index, (span, (_, text)))| {
                let text = (!text.is_empty()).then(|| shown(text, LONGEST_LABEL));
                match index {
                    0 => miette::LabeledSpan::new_primary_with_span(text, span.clone()),
                    _ => miette::LabeledSpan::new_with_span(text, span.clone()),
                }
            },
        )))
    }
}
