//! Chooses among the modules of one file.

use crate::source::Source;
use crate::support::error::{Error, Result};

/// The line between two modules in one file, as in MLIR's tools.
pub const SEPARATOR: &str = "// -----";

/// The module with this name, or with this number from 1.
pub fn choose(source: Source, wanted: &str) -> Result<Source> {
    let names = source.module_names();
    let is_wanted = |&index: &usize| {
        let name = names[index];
        wanted.parse() == Ok(index + 1) || [name, name.trim_start_matches("jit_")].contains(&wanted)
    };
    let problem = match (0..names.len()).filter(is_wanted).collect::<Vec<_>>()[..] {
        [only] => return Ok(source.into_modules().swap_remove(only)),
        [] => "no module",
        _ => "several modules named",
    };
    let message = format!(
        "{} has {problem} `{wanted}`; it has{}",
        source.name(),
        listed(&names)
    );
    Err(Error::input(message).with_help("give --module a number from this list"))
}

/// A file that does not read as one module may be several. `error` stays if it is not.
pub fn explain(source: &Source, error: Error) -> Error {
    let names = source.module_names();
    if names.len() < 2 {
        return error;
    }
    let message = format!(
        "{} holds {} modules{}",
        source.name(),
        names.len(),
        listed(&names)
    );
    Error::input(message).with_help("choose one by name or number with --module")
}

/// The parts between separators, each after as many empty lines as come before it, so that errors have the file's line
/// numbers.
pub fn split(source: &Source) -> Result<Vec<Source>> {
    let mut parts = vec![String::new()];
    let mut offset = 0;
    for line in source.text()?.split_inclusive('\n') {
        if line.trim() == SEPARATOR {
            parts.push("\n".repeat(source.place(offset).line));
        } else if let Some(part) = parts.last_mut() {
            part.push_str(line);
        }
        offset += line.len();
    }
    let has_code = |part: &String| {
        part.lines()
            .map(str::trim)
            .any(|line| !line.is_empty() && !line.starts_with("//"))
    };
    Ok(parts
        .into_iter()
        .filter(has_code)
        .map(|part| Source::from_text(source.name(), part))
        .collect())
}

fn listed(names: &[&str]) -> String {
    const MOST_LISTED: usize = 25;
    let line = |(index, name)| format!("\n  {} {name}", index + 1);
    let lines: String = names
        .iter()
        .enumerate()
        .take(MOST_LISTED)
        .map(line)
        .collect();
    let rest = if names.len() > MOST_LISTED {
        "\n  ..."
    } else {
        ""
    };
    format!(":{lines}{rest}")
}
