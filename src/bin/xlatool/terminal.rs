//! What reaches the user: data on stdout or in a file, everything else on stderr.

use std::io::{ErrorKind, IsTerminal, Write};
use std::path::Path;

use miette::{GraphicalReportHandler, GraphicalTheme};
use xlatool::support::error::{Error, Result};
use xlatool::support::{files, table};

/// Writes to `-o OUT`, or to stdout when there is none or it is `-`.
pub fn emit(output: Option<&Path>, data: &[u8]) -> Result<()> {
    match output.filter(|path| *path != Path::new("-")) {
        Some(path) => files::write_atomic(path, data),
        None => print(data),
    }
}

/// Writes to stdout. A reader that has gone away is no error.
pub fn print(data: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout
        .write_all(data.as_ref())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(files::cannot_write(Path::new("stdout"), &error))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(json(value)?)
}

pub fn json(value: &impl serde::Serialize) -> Result<String> {
    let text = serde_json::to_string_pretty(value)
        .map_err(|error| Error::input(format!("cannot write JSON: {error}")));
    Ok(text? + "\n")
}

/// Writes a line to stderr.
pub fn note(line: impl std::fmt::Display) {
    write_error(&table::printable_lines(&line.to_string()));
}

fn write_error(line: &str) {
    // There is nowhere left to report a broken stderr.
    let _ = writeln!(std::io::stderr(), "{line}");
}

pub fn report(error: Error) {
    let colored = std::io::stderr().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let theme = if colored {
        GraphicalTheme::unicode()
    } else {
        GraphicalTheme::unicode_nocolor()
    };
    let handler = GraphicalReportHandler::new_themed(theme)
        .with_links(false)
        .with_wrap_lines(false);
    for error in error.into_list() {
        let mut text = String::new();
        // Editors jump to the first place that they see, and excerpts come in the file's order.
        let labels = error.labels();
        if labels
            .iter()
            .any(|(span, _)| span.start < labels[0].0.start)
            && let Some(place) = error.place()
        {
            text = format!("{}:{}:{}: ", place.file, place.line, place.column);
        }
        match handler.render_report(&mut text, &error) {
            Ok(()) => write_error(text.trim_matches('\n')),
            Err(_) => note(&error),
        }
    }
}

/// Such as `1 call` and `2 calls`.
pub fn count(number: usize, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}

/// Writes the result of a search. What Ctrl-C cut short must not replace the result of a whole one.
pub fn emit_result(path: &Path, data: &[u8]) -> Result<()> {
    if !(xlatool::support::interrupt::is_pending() && path.is_file()) {
        return emit(Some(path), data);
    }
    let partial = path.with_added_extension("partial");
    emit(Some(&partial), data)?;
    note(format!("the best so far is saved in {}", partial.display()));
    Ok(())
}

/// Fails before a long search, if its result would have nowhere to go.
pub fn require_writable(path: &Path) -> Result<()> {
    let folder = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    match (path.is_dir(), folder) {
        (true, _) => {
            Err(Error::usage(format!("{} is a folder", path.display())).with_help("give -o a file"))
        }
        (_, Some(folder)) if !folder.is_dir() => Err(Error::usage(format!(
            "there is no folder {}",
            folder.display()
        ))
        .with_help("create it, or give -o another path")),
        _ => Ok(()),
    }
}

/// Compiler options as Python writes them.
pub fn python_dict(options: &serde_json::Map<String, serde_json::Value>) -> String {
    let entry = |(name, value): (&String, &serde_json::Value)| match value.as_bool() {
        Some(truth) => format!("{name:?}: {}", if truth { "True" } else { "False" }),
        None => format!("{name:?}: {value}"),
    };
    format!(
        "{{{}}}",
        Vec::from_iter(options.iter().map(entry)).join(", ")
    )
}
