//! `xlatool opt FOLDER`: the modules of a folder, and the report on them.

use std::path::{Path, PathBuf};

use xlatool::diagnose::experiment::Row;
use xlatool::formats::dump::{self, Selection};
use xlatool::formats::walk;
use xlatool::support::error::{Error, Result};
use xlatool::support::table::Table;

use crate::runtime_args::count;
use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "Folders")]
pub struct FolderArgs {
    /// Print a line of JSON for each module.
    #[arg(long)]
    pub json: bool,
    /// Measure the new time over the old, for each module that changed.
    #[arg(long, conflicts_with = "no_check")]
    pub time: bool,
    /// Do not compare the results before and after.
    #[arg(long, conflicts_with = "check_equivalence")]
    pub no_check: bool,
    /// How many modules to work on at once [default: the cores; 1 on a GPU].
    #[arg(short, long, value_name = "N", value_parser = count)]
    pub jobs: Option<usize>,
}

impl FolderArgs {
    pub const FLAGS: &[&str] = &["json", "time", "no_check", "jobs"];

    /// A dump or a SavedModel stands for one module, unless the flags say otherwise.
    pub fn applies_to(&self, path: &Path, output: Option<&Path>) -> bool {
        let is_asked = self.json || self.time || self.no_check || self.jobs.is_some();
        let is_one_module = || {
            let mut own = ["saved_model.pb", "module.mlir"].into_iter();
            own.any(|name| path.join(name).is_file()) || !dump::modules(path).is_empty()
        };
        path.is_dir() && (is_asked || output.is_some_and(Path::is_dir) || !is_one_module())
    }

    pub fn print(&self, rows: &[Row]) -> Result<()> {
        if self.json {
            let line = |row| serde_json::to_string(row).unwrap_or_default() + "\n";
            return terminal::print(rows.iter().map(line).collect::<String>());
        }
        let word = |fact: Option<bool>| fact.map_or("-", |is| if is { "yes" } else { "no" });
        let heading = ["module", "changed", "agrees", "time ratio"];
        let columns = if self.time { 4 } else { 3 };
        let mut table = Table::new(&heading[..columns]);
        for row in rows {
            let ratio = row.time_ratio.zip(row.time_ratio_interval);
            let cells = [
                row.file.clone(),
                word(row.changed).to_owned(),
                word(row.agrees).to_owned(),
                ratio.map_or("-".to_owned(), |(ratio, [low, high])| {
                    format!("{ratio:.2} ({low:.2} to {high:.2})")
                }),
            ];
            table.row(cells.into_iter().take(columns));
        }
        terminal::print(table.to_string())?;
        for row in rows {
            if let Some(error) = &row.error {
                terminal::note(format_args!("{}: {error}", row.file));
            }
        }
        Ok(())
    }
}

/// Those of `output`, which an earlier experiment wrote, are left out.
pub fn modules(
    folder: &Path,
    selection: &Selection,
    output: Option<&Path>,
) -> Result<Vec<PathBuf>> {
    let real = |path: &Path| path.canonicalize().ok();
    let output = output.and_then(real);
    if output
        .as_ref()
        .is_some_and(|output| !output.is_dir() || Some(output) == real(folder).as_ref())
    {
        return Err(Error::usage("for a folder, -o must name another folder"));
    }
    let mut modules = match selection.is_empty() && dump::modules(folder).is_empty() {
        true => walk::programs(&[folder.to_owned()], &walk::Filter::default())?,
        false => selection.in_folder(folder)?,
    };
    let inside =
        output.filter(|output| real(folder).is_some_and(|folder| output.starts_with(folder)));
    if let Some(output) = inside {
        modules.retain(|path| !real(path).is_some_and(|path| path.starts_with(&output)));
    }
    if modules.is_empty() {
        return Err(Error::input(format!(
            "{} holds no module outside the folder of -o",
            folder.display()
        )));
    }
    Ok(modules)
}
