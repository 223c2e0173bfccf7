//! A source file, as text that can be edited and stored again as it was.

use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::support::error::Result;
use crate::support::files;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Python,
    Cython,
    C,
    /// With CUDA and HIP.
    Cpp,
}

impl Language {
    pub fn of(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()? {
            "py" => Self::Python,
            "pyx" | "pxd" | "pxi" => Self::Cython,
            "c" => Self::C,
            "cc" | "cpp" | "cxx" | "cu" | "hip" | "h" | "hh" | "hpp" | "hxx" | "cuh" | "inl"
            | "inc" | "ipp" | "tpp" | "tcc" => Self::Cpp,
            _ => return None,
        })
    }

    pub fn has_python(self) -> bool {
        matches!(self, Self::Python | Self::Cython)
    }
}

#[derive(Clone)]
pub struct SourceFile {
    pub path: PathBuf,
    pub language: Language,
    /// Lines end in a line feed, however they are stored.
    pub text: String,
    has_crlf: bool,
    /// Any other file can be searched, but its text cannot be stored again.
    pub is_utf8: bool,
}

impl SourceFile {
    pub fn read(path: &Path, language: Language) -> Result<Self> {
        let bytes = files::read(path)?;
        let text = String::from_utf8_lossy(&bytes).into_owned();
        let is_utf8 = text.as_bytes() == bytes;
        let has_crlf =
            text.contains('\n') && text.matches("\r\n").count() == text.matches('\n').count();
        let text = if has_crlf {
            text.replace("\r\n", "\n")
        } else {
            text
        };
        Ok(Self {
            has_crlf,
            is_utf8,
            ..Self::new(path.to_owned(), language, text)
        })
    }

    pub fn new(path: PathBuf, language: Language, text: String) -> Self {
        Self {
            path,
            language,
            text,
            has_crlf: false,
            is_utf8: true,
        }
    }

    pub fn with_text(&self, text: String) -> Self {
        Self {
            path: self.path.clone(),
            text,
            ..*self
        }
    }

    /// The text with the file's own line ends.
    pub fn stored_text(&self) -> String {
        let line_end = if self.has_crlf { "\r\n" } else { "\n" };
        self.text.replace('\n', line_end)
    }

    /// Counts from 1.
    pub fn line(&self, offset: usize) -> usize {
        1 + memchr::memchr_iter(b'\n', &self.text.as_bytes()[..offset]).count()
    }

    pub fn line_start(&self, offset: usize) -> usize {
        self.text[..offset].rfind('\n').map_or(0, |end| end + 1)
    }

    /// The start of the next line.
    pub fn line_end(&self, offset: usize) -> usize {
        self.text[offset..]
            .find('\n')
            .map_or(self.text.len(), |end| offset + end + 1)
    }

    pub fn indentation(&self, offset: usize) -> &str {
        let line = &self.text[self.line_start(offset)..];
        &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
    }

    /// Whether only a comment shares the lines of `span`.
    pub fn is_alone(&self, span: Range<usize>) -> bool {
        let after = self.text[span.end..self.line_end(span.end)].trim();
        let before = self.text[self.line_start(span.start)..span.start].trim();
        before.is_empty() && (after.is_empty() || after.starts_with('#'))
    }

    /// The number of leading folders that two files share, and more for the same file.
    pub fn closeness(&self, other: &Self) -> usize {
        let pairs = self.path.components().zip(other.path.components());
        pairs.take_while(|(mine, theirs)| mine == theirs).count()
    }
}
