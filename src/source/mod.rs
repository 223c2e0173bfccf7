//! Turns a file into text or bytes, and tells its format from its content.
//!
//! Invariant: knows no IR.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::error::{Error, Place, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    HloText,
    /// A binary `HloModuleProto`, `HloProto` or `HloSnapshot`.
    HloProto,
    /// One of those in protobuf's text format.
    HloProtoText,
    MlirText,
    /// MLIR bytecode, portable artifacts included.
    MlirBytecode,
    /// A serialized `jax.export.Exported`.
    JaxExport,
    /// What `xlatool compile` stores.
    Executable,
    /// An IREE module.
    Vmfb,
}

/// The first bytes of a stored executable.
pub const EXECUTABLE_MAGIC: &[u8] = b"\x89XLATOOL-EXE\n";

pub struct Source {
    name: String,
    path: Option<PathBuf>,
    content: Result<String, Vec<u8>>,
    line_starts: OnceLock<Vec<usize>>,
}

impl Source {
    /// Reads a file, or standard input for `-`.
    pub fn read(path: &Path) -> Result<Self> {
        let failed = |error| Error::input(format!("cannot read {}: {error}", path.display()));
        if path == Path::new("-") {
            let mut bytes = Vec::new();
            std::io::stdin().read_to_end(&mut bytes).map_err(failed)?;
            return Self::from_bytes("<stdin>", bytes);
        }
        let source = Self::from_bytes(&path.to_string_lossy(), std::fs::read(path).map_err(failed)?)?;
        Ok(Self { path: Some(path.to_owned()), ..source })
    }

    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self> {
        let content = String::from_utf8(bytes).map_err(|error| error.into_bytes());
        Ok(Self { name: name.to_owned(), path: None, content, line_starts: OnceLock::new() })
    }

    pub fn from_text(name: &str, text: impl Into<String>) -> Self {
        Self { name: name.to_owned(), path: None, content: Ok(text.into()), line_starts: OnceLock::new() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// `None` for standard input and for text made in memory.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub fn bytes(&self) -> &[u8] {
        self.content.as_ref().map_or_else(|bytes| bytes.as_slice(), |text| text.as_bytes())
    }

    /// The text that all spans refer to.
    pub fn text(&self) -> Result<&str> {
        self.content.as_deref().map_err(|_| Error::input(format!("{} is not text", self.name)))
    }

    pub fn format(&self) -> Result<Format> {
        let bytes = self.bytes();
        let has = |word: &str| memchr::memmem::find(bytes, word.as_bytes()).is_some();
        Ok(match () {
            () if bytes.starts_with(EXECUTABLE_MAGIC) => Format::Executable,
            () if bytes.starts_with(b"ML\xefR") => Format::MlirBytecode,
            () if self.content.is_err() || bytes.contains(&0x1a) => Format::HloProto,
            () if has("HloModule") => Format::HloText,
            () if has("func.func") => Format::MlirText,
            () => Format::HloText,
        })
    }

    /// Stores `text`, an edited copy of [`Source::text`], the way this source was stored.
    pub fn encode_like_original(&self, text: &str) -> Result<Vec<u8>> {
        Ok(text.as_bytes().to_vec())
    }

    /// The line and column of a byte offset into the text.
    pub fn place(&self, offset: usize) -> Place {
        let bytes = self.bytes();
        let offset = offset.min(bytes.len());
        let starts = self
            .line_starts
            .get_or_init(|| std::iter::once(0).chain(memchr::memchr_iter(b'\n', bytes).map(|at| at + 1)).collect());
        let line = starts.partition_point(|&start| start <= offset);
        let column = bytes[starts[line - 1]..offset].iter().filter(|&&byte| byte & 0xc0 != 0x80).count() + 1;
        Place { file: self.name.clone(), line, column }
    }
}
