//! Applies a user's PDL patterns, with MLIR's greedy driver.
//!
//! The library's pass does nothing, and succeeds, on a file that it cannot read. So the file is
//! verified here, and a result is compared with what the driver gives when nothing matches.

use std::path::Path;
use std::time::Duration;

use super::{print, run_pipeline, syntax, verify};
use crate::source::{Format, Source};
use crate::support::error::{Error, Result};
use crate::support::files::{self, ScratchFolder};
use crate::worker;

/// Patterns that undo each other never end.
const USUAL_LIMIT: Duration = Duration::from_secs(60);

const MATCHES_NOTHING: &str = r#"pdl.pattern : benefit(1) {
  %op = pdl.operation "xlatool.none"
  pdl.rewrite %op { pdl.erase %op }
}"#;

pub struct Patterns {
    pub name: String,
    /// Holds the verified text, and a pattern that matches nothing.
    folder: ScratchFolder,
    /// The names of the ops that it mentions.
    ops: Vec<String>,
}

impl Patterns {
    pub fn read(path: &Path) -> Result<Self> {
        let given = Source::read(path)?;
        let refuse = |message: &str| Error::input(message).with_code("patterns::invalid");
        let text = given.text()?;
        let find = |wanted: &[&str]| syntax::tokens(text).find(|(_, it)| wanted.contains(it));
        if find(&["pdl.pattern", "\"pdl.pattern\""]).is_none() {
            let help = "a pattern starts as in `pdl.pattern @name : benefit(1) {`";
            let error = refuse("the file holds no PDL pattern").with_help(help);
            return Err(error.in_source(&given));
        }
        let native = [
            "pdl.apply_native_constraint",
            "apply_native_constraint",
            "pdl.apply_native_rewrite",
            "apply_native_rewrite",
            "with",
        ];
        let is_native = |&(at, token): &(usize, &str)| {
            // Only `pdl.rewrite` has a string after `with`.
            let has_string = || text[at + token.len()..].trim_start().starts_with('"');
            native.contains(&token) && (token != "with" || has_string())
        };
        if let Some((at, token)) = syntax::tokens(text).find(is_native) {
            let error = refuse("a pattern cannot call C++ here")
                .with_label(at..at + token.len(), "")
                .with_help("write such a rewrite as a program, for --passes exec=COMMAND");
            return Err(error.in_source(&given));
        }
        // A file that starts with a nameless pattern is not known for MLIR.
        let source = match given.format().is_ok_and(|it| it == Format::MlirText) {
            true => &given,
            false => &Source::from_text(given.name(), format!("module {{ {text}\n}}")),
        };
        verify(source)?;
        let printed = print(source)?;
        let tokens: Vec<&str> = syntax::tokens(&printed).map(|(_, it)| it).collect();
        let is_op = |pair: &&[&str]| pair[0] == "operation" && pair[1].starts_with('"');
        let ops = tokens.windows(2).filter(is_op);
        let ops = ops.map(|pair| syntax::unquote_text(pair[1]));
        let ops = Vec::from_iter(std::collections::BTreeSet::from_iter(ops));
        let folder = files::scratch_folder()?;
        files::write_atomic(&folder.path().join("given"), printed.as_bytes())?;
        files::write_atomic(&folder.path().join("none"), MATCHES_NOTHING.as_bytes())?;
        Ok(Self {
            name: given.name().to_owned(),
            folder,
            ops,
        })
    }

    /// The rewritten module's text; `None` if no pattern matched.
    pub fn apply(&self, source: &Source, timeout: Option<Duration>) -> Result<Option<String>> {
        let run = |file: &str| {
            let path = self.folder.path().join(file);
            let path = path.display();
            let pass = "iree-preprocessing-apply-pdl-patterns";
            run_pipeline(source, &format!("{pass}{{patterns-file=\"{path}\"}}"))
        };
        // The driver also folds, and removes dead ops.
        let untouched = run("none")?;
        let limit = timeout.unwrap_or(USUAL_LIMIT);
        let rewritten = worker::isolate(Some(limit), || run("given")).map_err(|error| {
            let error = error.context(format!("applying {}", self.name));
            match error.code() {
                Some(worker::TIMEOUT) => error.with_help(
                    "a pattern may match its own result for ever; if none does, raise --timeout",
                ),
                _ => error,
            }
        })?;
        if rewritten == untouched {
            return Ok(None);
        }
        let result =
            Source::from_text(&format!("{} after {}", source.name(), self.name), rewritten);
        verify(&result)?;
        Ok(Some(result.text()?.to_owned()))
    }

    pub fn no_match(&self) -> Error {
        Error::input(format!("no pattern of {} matches", self.name))
            .with_code("patterns::no_match")
            .with_help(format!(
                "they name {}; `xlatool parse --to stablehlo` shows the ops that they are tried on",
                self.ops.join(", ")
            ))
    }
}
