//! `xlatool port`: rewrites a library's source to typed FFI.

use std::path::PathBuf;
use std::process::ExitCode;

use xlatool::customcall::port::{self, Trial};
use xlatool::formats::walk::Filter;
use xlatool::support::error::Result;

use crate::terminal::{self, count};

/// How much of a failed run's output is shown.
const LOG_LINES: usize = 30;

/// Rewrite a library's source from legacy custom calls to typed FFI, and check it with its own tests.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xlatool port . --test 'make && pytest' > port.diff
  xlatool port . --write --test 'pip install --target site . && PYTHONPATH=site pytest tests'

The exit code is 1 when work is left, or when the tests fail or make no custom call.")]
pub struct Port {
    /// The library's folder. What git ignores is not ported.
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// A shell command that builds the library and runs its tests. It runs twice, each time in a
    /// fresh copy of DIR.
    #[arg(long, value_name = "COMMAND")]
    test: String,
    /// Change the files in place, if the tests pass after the port.
    #[arg(long)]
    write: bool,
    /// Print the changes as a unified diff. This is the default without --write.
    #[arg(long)]
    diff: bool,
    /// Leave out the files and folders that match, as a line of .gitignore would.
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
}

impl Port {
    pub fn run(self) -> Result<ExitCode> {
        let filter = Filter {
            exclude: &self.exclude,
            respects_gitignore: true,
            ignores_unknown: false,
        };
        let port = port::Port::make(&self.folder, &self.test, &filter)?;
        if self.diff || !self.write {
            terminal::print(port.diff(&self.folder))?;
        }
        let is_checked = report_tests(&port);
        let is_written = self.write && is_checked;
        if is_written {
            port.write()?;
        }
        let leftovers = port.leftovers(is_written);
        for left in &leftovers {
            terminal::note(format!(
                "{}:{}: {}: {}",
                left.file.display(),
                left.line,
                left.problem,
                left.advice
            ));
        }
        let files = count(port.changed_files(), "file");
        terminal::note(match (port.changed_files(), is_written, self.write) {
            (0, ..) => "no file needs an edit that the port can make".to_owned(),
            (_, true, _) => format!("changed {files}"),
            (_, _, true) => "no file was changed: `--diff` prints the edits, to apply and finish \
                             by hand"
                .to_owned(),
            _ => format!("the port changes {files}: apply the diff, or use --write"),
        });
        if !leftovers.is_empty() {
            terminal::note(format!(
                "work is left in {}",
                count(leftovers.len(), "place")
            ));
        }
        Ok(ExitCode::from(u8::from(
            !is_checked || !leftovers.is_empty(),
        )))
    }
}

/// Gives whether the tests passed on the port, and reached a kernel of it.
fn report_tests(port: &port::Port) -> bool {
    if !port.after.status.success() {
        match &port.before {
            Some(before) if !before.status.success() => {
                show_failure(before, "before the port, with adopt's help");
                if before.recording.jax_version.is_some() {
                    show_failure(&port.after, "after the port");
                }
            }
            Some(_) => show_failure(&port.after, "after the port, though they pass before it"),
            None => show_failure(
                &port.after,
                "and nothing in the source is known to be legacy",
            ),
        }
        return false;
    }
    let [called, others] = port.targets().map(Vec::from_iter);
    let Some(version) = &port.after.recording.jax_version else {
        terminal::note(
            "nothing was checked: the tests imported no JAX that xlatool could watch. They must \
             keep PYTHONPATH, and start Python without -I or -E",
        );
        return false;
    };
    if called.is_empty() {
        terminal::note(
            "nothing was checked: the tests compiled no typed call of a kernel that this source \
             registers",
        );
        return false;
    }
    terminal::note(format!(
        "the tests pass on JAX {version}, with typed calls of {}",
        called.join(", ")
    ));
    if !others.is_empty() {
        terminal::note(format!("note: no test calls {}", others.join(", ")));
    }
    true
}

fn show_failure(trial: &Trial, when: &str) {
    let lines = Vec::from_iter(trial.log.lines());
    let last = lines[lines.len().saturating_sub(LOG_LINES)..].iter();
    let shown = String::from_iter(last.map(|line| format!("\n  | {line}")));
    terminal::note(format!("the tests fail ({}) {when}{shown}", trial.status));
}
