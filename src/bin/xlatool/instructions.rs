//! `xlatool inspect --instructions`

use std::path::PathBuf;

use xlatool::analysis::inspect::{CSV_HEADING, RowFormat, instruction_rows};
use xlatool::formats::dump::{self, Selection};
use xlatool::formats::{self, container, walk};
use xlatool::source::Source;
use xlatool::support::error::{Error, Result};
use xlatool::support::parallel;

use crate::shape_args::ShapeArgs;
use crate::terminal;

/// A file that cannot be read fails the command, after the others' rows.
pub fn print(
    paths: &[PathBuf],
    selection: &Selection,
    shapes: &ShapeArgs,
    format: RowFormat,
) -> Result<()> {
    let mut files = Vec::new();
    for path in paths {
        // A dump has each module in several forms and stages.
        match path.is_dir() && !dump::modules(path).is_empty() {
            true => files.extend(selection.in_folder(path)?),
            false => {
                files.extend(selection.all(std::slice::from_ref(path), &walk::Filter::default())?)
            }
        }
    }
    let files = walk::programs(&files, &walk::Filter::default())?;
    let rows = |path: &PathBuf| {
        let mut tables = Vec::new();
        for source in container::each_module(Source::read(path)?)? {
            let source = shapes.apply(source)?;
            let module = formats::read_hlo(&source)?;
            tables.push(instruction_rows(source.name(), &module, format)?);
        }
        Ok(tables)
    };
    if format == RowFormat::Csv {
        terminal::print(CSV_HEADING)?;
    }
    let mut errors = Vec::new();
    // A few files at a time, so that a corpus need not fit in memory. Standard input is read once.
    let is_piped = files.iter().any(|path| path.as_os_str() == "-");
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    for batch in files.chunks(if is_piped { 1 } else { 4 * cores }) {
        for outcome in parallel::map(batch, rows) {
            match outcome {
                Ok(tables) => tables.into_iter().try_for_each(terminal::print)?,
                Err(error) => errors.push(error),
            }
        }
    }
    Error::all(errors)
}
