//! Turns a compiler's refusal into an error that points at the user's file.

use crate::backends::{Compiler, Description, Job};
use crate::source::{Source, line_start};
use crate::support::error::Error;

pub(super) fn explain(
    refusal: &Error,
    job: &Job,
    compiler: &Description,
    source: &Source,
) -> Error {
    const SIGNS_OF_AGE: [&str; 4] = [
        "Unknown opcode",
        "unregistered operation",
        "is unknown",
        "unknown attribute",
    ];
    // Only a plugin's refusals come as bare text.
    if compiler.compiler == Compiler::Iree || refusal.help().is_some() {
        return refusal.clone().in_source(source);
    }
    // jaxlib ends every complaint about MLIR with a guess that the module is too new.
    let message = refusal.message().trim_start_matches("UNKNOWN: ");
    let message = message
        .split_once("\n<unknown>:0: error: Failed to parse using StableHLO")
        .map_or(message, |(complaint, _)| complaint);
    if message.contains("compile option") || message.contains("While setting option") {
        return Error::usage(message)
            .with_help("--xla-flag takes the names and values of XLA's DebugOptions");
    }
    let error = pointed(message, &job.code, source).unwrap_or_else(|| Error::input(message));
    let error = match SIGNS_OF_AGE.iter().any(|sign| message.contains(sign)) {
        true => error.with_help(
            "if the spelling is right, the program is newer than this compiler; --device and \
             --plugin choose another",
        ),
        false => error,
    };
    error
        .context("the compiler refuses it")
        .with_code("compile::refused")
        .in_source(source)
}

/// MLIR's first complaint, `-:LINE:COLUMN: error: ...`, if preparing the text left that line as it
/// was.
fn pointed(message: &str, code: &[u8], source: &Source) -> Option<Error> {
    let (position, complaint) = message
        .lines()
        .next()?
        .strip_prefix("-:")?
        .split_once(": error: ")?;
    let (line, column) = position.split_once(':')?;
    let line = line.parse::<usize>().ok()?.checked_sub(1)?;
    let column = column.parse::<usize>().ok()?.checked_sub(1)?;
    let text = source.text().ok()?;
    let start = line_start(text, line);
    let own = text[start..]
        .split('\n')
        .next()
        .filter(|own| code.split(|&byte| byte == b'\n').nth(line) == Some(own.as_bytes()))?;
    let word = own.get(column..)?.split([' ', ',', '(']).next()?;
    Some(Error::input(complaint).with_label(start + column..start + column + word.len(), ""))
}
