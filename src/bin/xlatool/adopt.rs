//! `xlatool adopt`: makes an old library work on today's JAX.

use std::path::PathBuf;
use std::process::ExitCode;

use xlatool::customcall::adopt::ImportReport;
use xlatool::support::error::{Error, Result};

use crate::terminal::{self, count};

/// Write and build a package that makes an old JAX library work, unchanged, on today's JAX.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xlatool adopt py:celerite2.jax -o compat
  python -c 'import compat, celerite2.jax'")]
pub struct Adopt {
    /// The modules that register the library's kernels. They are imported, so their code runs.
    #[arg(required = true, value_name = "py:MODULE", value_parser = python_module)]
    modules: Vec<String>,
    /// The package's folder. Its name is the one to import.
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

pub fn python_module(text: &str) -> Result<String, String> {
    let name = text.strip_prefix("py:").filter(|name| !name.is_empty());
    name.map(str::to_owned)
        .ok_or_else(|| format!("write a Python module as py:{text}"))
}

impl Adopt {
    pub fn run(self) -> Result<ExitCode> {
        let package = self
            .output
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let is_word = package.chars().all(|c| c.is_alphanumeric() || c == '_');
        if !is_word || !package.starts_with(|c: char| !c.is_numeric()) {
            return Err(
                Error::usage(format!("Python cannot import a package called `{package}`"))
                    .with_help("end -o in a name of letters, digits and `_`"),
            );
        }
        let survey = ImportReport::of(&self.modules)?;
        let targets = survey.write_package(&self.output)?;
        for line in &survey.unsupplied {
            terminal::note(format!("warning: {line}"));
        }
        if survey.kernels.is_empty() {
            terminal::note(
                "note: the import registered no kernel; those that the library registers later \
                 get a trampoline then",
            );
        }
        terminal::note(format!(
            "{} holds {} and the names that JAX has removed: `import {package}` before the library",
            self.output.display(),
            count(targets, "trampoline"),
        ));
        Ok(ExitCode::SUCCESS)
    }
}
