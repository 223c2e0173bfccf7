//! Turns the compiler's messages into one error that names what IREE lacks.

use std::ops::Range;

use super::embedding::BUFFER_NAME;
use crate::backends::target::Target;
use crate::source::line_start;
use crate::support::error::{Error, clip};

pub(super) fn is_link_failure(errors: &[String]) -> bool {
    errors.iter().any(|error| error.contains("failed to link"))
}

/// The later messages only repeat that the first one's pass failed.
pub(super) fn explain(errors: &[String], text: &str, target: Target) -> Error {
    let first = errors.first().map_or("it gives no reason", String::as_str);
    let line = first.lines().next().unwrap_or(first);
    let message = line
        .split_once("error: ")
        .map_or(line, |(_, message)| message);
    let between =
        |before: &str, after: char| Some(message.split_once(before)?.1.split_once(after)?.0);
    let span = span(first, text);
    let lacks = |what: String| {
        Error::input(format!("IREE lacks {what}"))
            .with_code("iree::unsupported")
            .with_help("XLA may run it: try --device cpu")
    };
    let op = between("failed to legalize operation '", '\'')
        .or_else(|| between("not found for custom op '", '\''));
    let error = match (op, between("call_target_name = \"", '"')) {
        (_, Some(callee)) => lacks(format!("stablehlo.custom_call, here of `{callee}`")),
        (Some(op), _) => lacks(format!("the op {op}")),
        _ if is_link_failure(errors) => {
            Error::environment(format!("IREE cannot link its code for {target}")).with_help(
                "f64 mathematics need the system's linker, `ld`, and libm; -v shows the linker's \
                 words",
            )
        }
        _ => {
            let written = span
                .as_ref()
                .map(|span| text[span.clone()].trim_matches('"'))
                .filter(|word| word.contains('.'));
            let what = written.unwrap_or("the module");
            Error::input(format!(
                "IREE cannot compile {what} for {target}: {}",
                clip(message, 400)
            ))
            .with_help("-v shows all of the compiler's messages")
        }
    };
    error.at(span, "")
}

/// The word at the message's first `line:column` in the text.
fn span(message: &str, text: &str) -> Option<Range<usize>> {
    let (_, place) = message.split_once(BUFFER_NAME)?;
    let mut numbers = place
        .trim_start_matches(['"', ':'])
        .split(|c: char| !c.is_ascii_digit())
        .map(str::parse::<usize>);
    let line = numbers.next()?.ok()?.checked_sub(1)?;
    let column = numbers.next()?.ok()?.checked_sub(1)?;
    let start = line_start(text, line).checked_add(column)?;
    let rest = text.get(start..)?;
    Some(start..start + rest.find([' ', '(', '\n']).unwrap_or(rest.len()))
}
