//! Turns a file into text or bytes, and tells its format from its content.
//!
//! Invariant: knows no IR.
//! Invariant: spans refer to the cleaned text, and places to the file as the user sees it.
//! Invariant: a file is read once, so a later change to it changes nothing here.

mod compression;
mod detect;
mod encoding;
mod format;
mod layer;
mod lines;
mod markup;
mod opening;
mod restore;
mod several;
pub(crate) mod yaml;

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use encoding_rs::{Encoding, UTF_8};

use crate::support::error::{Document, Error, Place, Result, closest};
use crate::support::mapping::{Bytes, Text, read_limited};
use crate::support::{files, inputs, settings};
use compression::Compression;
pub(crate) use format::BYTECODE_MAGIC;
pub use format::{EXECUTABLE_MAGIC, Format};
use layer::Layers;
use lines::Lines;
pub(crate) use opening::starts_as_module;
pub(crate) use several::hlo_spans;

/// The file behind `-`, if there is one.
pub const STDIN: &str = "/dev/stdin";

pub struct Source {
    name: String,
    path: Option<PathBuf>,
    compression: Option<Compression>,
    content: Content,
    /// Of the original text.
    lines: OnceLock<Lines>,
    /// The file of several modules that this one is part of, and where it starts in that text.
    whole: Option<(Arc<Source>, usize)>,
}

enum Content {
    Text(Layers, &'static Encoding),
    Binary(Bytes),
}

impl Source {
    /// Reads a file, or standard input for `-`.
    pub fn read(path: &Path) -> Result<Self> {
        let limit = settings::get().module_limit().0;
        let (name, bytes) = if path == Path::new("-") {
            inputs::record(Path::new(STDIN))?;
            let bytes = read_limited(std::io::stdin(), limit);
            ("<stdin>".into(), bytes.map(|bytes| bytes.map(Bytes::Owned)))
        } else {
            let bytes = files::open(path)?.and_then(|file| Bytes::copy_of_file(&file, limit));
            (path.to_string_lossy(), bytes)
        };
        let bytes = bytes
            .map_err(|error| unreadable(path, &error))?
            .ok_or_else(|| too_large(&name))?;
        Ok(Self {
            path: (path != Path::new("-")).then(|| path.to_owned()),
            ..Self::decode(&name, bytes)?
        })
    }

    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self> {
        Self::decode(name, Bytes::Owned(bytes))
    }

    /// The text is taken as it is.
    pub fn from_text(name: &str, text: impl Into<String>) -> Self {
        Self::new(
            name,
            None,
            Content::Text(Layers::new(Text::from(text.into())), UTF_8),
        )
    }

    fn new(name: &str, compression: Option<Compression>, content: Content) -> Self {
        Self {
            name: name.to_owned(),
            path: None,
            compression,
            content,
            lines: OnceLock::new(),
            whole: None,
        }
    }

    fn decode(name: &str, bytes: Bytes) -> Result<Self> {
        let compression = Compression::of(&bytes);
        let bytes = match compression {
            Some(compression) => Bytes::Owned(compression.expand(name, &bytes)?),
            None => bytes,
        };
        let in_file = |error: Error| error.context(name);
        let content = match encoding::of(&bytes) {
            Some(encoding) => {
                let text = encoding::decode(bytes, encoding).map_err(in_file)?;
                Content::Text(markup::remove(text).map_err(in_file)?, encoding)
            }
            None => Content::Binary(bytes),
        };
        Ok(Self::new(name, compression, content))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// `None` for standard input and for text made in memory.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The decompressed content; for text, the bytes of [`Source::text`].
    pub fn bytes(&self) -> &[u8] {
        match &self.content {
            Content::Text(layers, _) => layers.cleaned().as_bytes(),
            Content::Binary(bytes) => bytes,
        }
    }

    /// The text that all spans refer to: without fences, log prefixes and the like, and with `\n`
    /// for line ends.
    pub fn text(&self) -> Result<&str> {
        Ok(self.layers()?.0.cleaned())
    }

    /// The text as an editor shows the file, for diffs.
    pub fn original_text(&self) -> Result<&str> {
        Ok(self.layers()?.0.original())
    }

    fn layers(&self) -> Result<(&Layers, &'static Encoding)> {
        match &self.content {
            Content::Text(layers, encoding) => Ok((layers, *encoding)),
            Content::Binary(_) => Err(Error::input(format!("{} is not text", self.name))),
        }
    }

    pub fn format(&self) -> Result<Format> {
        let format = match &self.content {
            Content::Text(layers, _) => detect::of_text(layers.cleaned()),
            Content::Binary(bytes) => detect::of_binary(bytes),
        };
        format.map_err(|error| error.in_source(self))
    }

    /// [`Source::original_text`] with the changes that turn [`Source::text`] into `edited`.
    pub fn restore(&self, edited: &str) -> Result<String> {
        Ok(restore::apply(self.layers()?.0, edited))
    }

    /// Stores `text`, an edited copy of [`Source::text`], the way this source was stored:
    /// with its encoding, compression and line ends, and the text around it.
    pub fn encode_like_original(&self, text: &str) -> Result<Vec<u8>> {
        let bytes = encoding::encode(self.restore(text)?, self.layers()?.1);
        self.compress_like_original(bytes)
    }

    pub fn compress_like_original(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        match self.compression {
            Some(compression) => compression.shrink(&self.name, &bytes),
            None => Ok(bytes),
        }
    }

    fn parts(&self) -> Vec<several::Part<'_>> {
        match (self.text(), self.format()) {
            (Ok(text), Ok(format)) => several::parts(text, format),
            _ => Vec::new(),
        }
    }

    /// The names of the modules in a text, in order. One without a name has an empty one.
    pub fn module_names(&self) -> Vec<&str> {
        self.parts().iter().map(|part| part.name).collect()
    }

    /// Each module of a text that holds several; else the source itself.
    pub fn into_modules(self) -> Vec<Self> {
        let spans: Vec<_> = self.parts().into_iter().map(|part| part.span).collect();
        if spans.len() < 2 {
            return vec![self];
        }
        let whole = Arc::new(self);
        let module = |span: std::ops::Range<usize>| {
            let text = whole.text().unwrap_or_default()[span.clone()].to_owned();
            let content = Content::Text(markup::remove_log(text.into()), UTF_8);
            Self {
                whole: Some((whole.clone(), span.start)),
                ..Self::new(&whole.name, None, content)
            }
        };
        spans.into_iter().map(module).collect()
    }

    /// Where a byte offset into the text lies in the user's file.
    pub fn place(&self, offset: usize) -> Place {
        let (bytes, offset) = match &self.content {
            Content::Text(layers, _) => (layers.original().as_bytes(), layers.to_original(offset)),
            Content::Binary(bytes) => (&bytes[..], offset.min(bytes.len())),
        };
        if let Some((whole, start)) = &self.whole {
            return whole.place(start + offset);
        }
        let lines = self.lines.get_or_init(|| Lines::of(bytes));
        let (line, column) = lines.locate(bytes, offset);
        Place {
            file: self.name.clone(),
            line,
            column,
        }
    }
}

/// The start of a file, decompressed.
pub(crate) fn head(path: &Path) -> std::io::Result<Vec<u8>> {
    const HEAD_BYTES: u64 = 16 << 10;
    let mut file = BufReader::new(File::open(path)?);
    let mut head = Vec::new();
    match Compression::of(file.fill_buf()?) {
        Some(compression) => compression
            .decoder(file)?
            .take(HEAD_BYTES)
            .read_to_end(&mut head)?,
        None => file.take(HEAD_BYTES).read_to_end(&mut head)?,
    };
    Ok(head)
}

fn unreadable(path: &Path, error: &std::io::Error) -> Error {
    const MOST_NEIGHBOURS: usize = 10_000;
    let refusal = files::cannot_read(path, error);
    let (Some(name), std::io::ErrorKind::NotFound) = (path.file_name(), error.kind()) else {
        return refusal;
    };
    let entries = path
        .with_file_name(".")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .take(MOST_NEIGHBOURS);
    let neighbours: Vec<_> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    let name = name.to_string_lossy();
    match closest(&name, neighbours.iter().map(String::as_str)).filter(|near| *near != name) {
        Some(near) => refusal.with_help(format!(
            "did you mean {}?",
            path.with_file_name(near).display()
        )),
        None => refusal,
    }
}

fn too_large(name: &str) -> Error {
    Error::input(format!(
        "{name} holds more than the limit of {}",
        settings::get().module_limit()
    ))
    .with_code("limit::module_size")
    .with_help("--max-module-size raises the limit")
}

/// Where a line starts in `text`, counting lines from 0.
pub(crate) fn line_start(text: &str, line: usize) -> usize {
    text.split_inclusive('\n').take(line).map(str::len).sum()
}

impl Document for Source {
    fn name(&self) -> &str {
        self.name()
    }

    fn readable_text(&self) -> Option<&str> {
        self.text().ok()
    }

    fn place(&self, offset: usize) -> Place {
        self.place(offset)
    }
}
