//! What the commands that turn one module into another share.

use std::path::{Path, PathBuf};

use xlatool::formats::{self, Language};
use xlatool::hlo::{Module, proto, verify};
use xlatool::source::{Format, STDIN, Source};
use xlatool::support::error::{Error, Result};
use xlatool::support::inputs;

use crate::dump_args::DumpArgs;
use crate::terminal;

#[derive(clap::Args)]
pub struct ModuleOptions {
    /// Write here instead of stdout.
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// The language to write [default: that of the input; as text on stdout].
    #[arg(long, value_enum, value_name = "LANGUAGE")]
    to: Option<Language>,
    /// Let floating-point types stand in for each other, as XLA does for a TPU.
    #[arg(long)]
    allow_mixed_precision: bool,
}

impl ModuleOptions {
    /// Unknown opcodes and attributes are carried along, and their instructions are left as they
    /// are.
    pub fn verify_options(&self) -> verify::Options {
        verify::Options {
            mixed_precision: self.allow_mixed_precision,
            unknown_attributes: true,
            unknown_opcodes: true,
        }
    }

    pub fn read_verified(&self, source: &Source) -> Result<Module> {
        formats::read_verified(source, self.verify_options())
    }

    /// `None` for standard output.
    pub fn file(&self) -> Option<&Path> {
        output_file(&self.output)
    }

    /// A binary input gives a binary file, but text on stdout.
    pub fn language(&self, source: &Source) -> Result<Language> {
        let same = Language::of(source)?;
        let default = if self.file().is_some() {
            same
        } else {
            same.as_text()
        };
        Ok(self.to.unwrap_or(default))
    }

    /// Whether an input that is an export stays one.
    pub fn keeps_export(&self) -> bool {
        match self.to {
            Some(language) => language == Language::Export,
            None => self.file().is_some(),
        }
    }

    pub fn stated_language(&self) -> Option<Language> {
        self.to
    }
}

pub fn output_file(output: &Option<PathBuf>) -> Option<&Path> {
    output.as_deref().filter(|path| *path != Path::new("-"))
}

/// A module that `-o` may replace, as long as the whole file comes back in its own form.
pub struct Editable {
    pub source: Source,
    /// `None` if the module is only a part of what the user named.
    file: Option<PathBuf>,
}

impl Editable {
    pub fn read(path: &Path, dump: &DumpArgs) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        let file = if is_stdin { Path::new(STDIN) } else { path };
        inputs::allow_replacing(file);
        let source = dump.read(path)?;
        let is_wrapped = source.format()? == Format::HloProto && proto::is_wrapped(source.bytes());
        let is_named = source.path() == Some(path) || is_stdin && dump.selection().is_empty();
        let is_whole = is_named && !is_wrapped;
        if !is_whole {
            inputs::protect(file).map_err(|error| {
                error
                    .with_help("the module is only a part of that file, so write it somewhere else")
            })?;
        }
        Ok(Self {
            source,
            file: is_whole.then(|| file.to_owned()),
        })
    }

    /// For an output that is in another form, or leaves something out.
    pub fn protect(&self) -> Result<()> {
        let help = "the output does not hold all that the input does, in the same form; write it \
                    somewhere else";
        let outcome = self.file.as_deref().map_or(Ok(()), inputs::protect);
        outcome.map_err(|error| error.with_help(help))
    }

    /// A file that is edited in place keeps its compression.
    pub fn write(&self, output: Option<&Path>, mut content: Vec<u8>) -> Result<()> {
        if let (Some(output), Some(file)) = (output, &self.file)
            && inputs::is_same_file(output, file)
        {
            content = self.source.compress_like_original(content)?;
        }
        terminal::emit(output, &content)
    }
}

pub fn export_with_fixed_shapes() -> Error {
    Error::usage("an export states its symbolic shapes, so --shape cannot give one back")
        .with_help("write the module alone, with --to bytecode or --to stablehlo")
}

/// Where the inputs of the module at `output` go.
pub fn arrays_beside(output: &Path) -> Result<PathBuf> {
    let arrays = output.with_extension("npz");
    if arrays == output {
        return Err(Error::usage(format!(
            "the module and its inputs would both go to {}",
            output.display()
        ))
        .with_help("give -o another ending"));
    }
    inputs::reserve_output(&arrays).map(|()| arrays)
}
