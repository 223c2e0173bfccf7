//! What a bisection asks of each candidate.

use std::fmt;
use std::path::Path;
use std::process::Stdio;

use serde::Serialize;

use crate::diagnose::trial::{Trial, median_ms};
use crate::exec::Outcome;
use crate::exec::timing::{Spread, show_ms};
use crate::support::error::{Error, Fault, Result, clip};
use crate::support::interrupt;
use crate::worker;

/// As for `git bisect run`.
const SKIP_STATUS: i32 = 125;

pub enum Check<'a> {
    /// Gives the first way in which the results are wrong.
    Results(&'a dyn Fn(&Outcome) -> Result<Option<String>>),
    /// It compiles and runs.
    Runs,
    FasterThanMs(f64),
    /// A shell command exits with 0. It gets the module's path.
    Command(&'a str, &'a Path),
}

#[derive(Serialize)]
pub struct Finding {
    /// `None` for a candidate that cannot be judged.
    pub holds: Option<bool>,
    pub detail: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(
            self.holds
                .map_or("skipped", |holds| if holds { "holds" } else { "fails" }),
        )?;
        if self.detail.is_empty() {
            Ok(())
        } else {
            write!(out, " ({})", clip(&self.detail, 160))
        }
    }
}

impl Check<'_> {
    pub fn judge(&self, trial: &Trial<'_>) -> Result<Finding> {
        let finding = |holds, detail| {
            Ok(Finding {
                holds: Some(holds),
                detail,
            })
        };
        let skipped = |error: Error| match error.fault() {
            Fault::Usage => Err(error),
            _ => Ok(Finding {
                holds: None,
                detail: first_line(&error),
            }),
        };
        match *self {
            Self::Command(command, module) => run_command(command, module, trial),
            Self::Results(fault) => match trial.run(0, 1) {
                Ok(outcome) => fault(&outcome)
                    .and_then(|fault| finding(fault.is_none(), fault.unwrap_or_default())),
                Err(error) => skipped(error),
            },
            Self::Runs => match trial.run(0, 1) {
                Ok(_) => finding(true, String::new()),
                Err(error) if matches!(error.fault(), Fault::Crash | Fault::Input) => {
                    finding(false, first_line(&error))
                }
                Err(error) => skipped(error),
            },
            Self::FasterThanMs(limit) => {
                time_near(trial, limit).map_or_else(skipped, |ms| finding(ms <= limit, show_ms(ms)))
            }
        }
    }
}

/// Close to the limit, one process cannot tell, so the median of several decides.
fn time_near(trial: &Trial<'_>, limit_ms: f64) -> Result<f64> {
    const CLOSE: f64 = 1.25;
    const PROCESSES: usize = 5;
    let cache = crate::support::files::scratch_folder()?;
    let trial = trial.cached_in(cache.path());
    let mut times = vec![trial.time(median_ms(&trial.run(1, 1)?))?];
    while times.len() < PROCESSES && (limit_ms / CLOSE..limit_ms * CLOSE).contains(&times[0]) {
        times.push(trial.time(times[0])?);
    }
    Ok(Spread::of(&times).median)
}

/// The candidate reaches the command through `XLA_FLAGS` and `XLATOOL_DEVICE`.
fn run_command(command: &str, module: &Path, trial: &Trial<'_>) -> Result<Finding> {
    let inherited = std::env::var("XLA_FLAGS").unwrap_or_default();
    let flags: String = trial
        .options
        .build
        .flags
        .iter()
        .map(|flag| format!(" --{flag}"))
        .collect();
    let mut shell = worker::command("sh");
    shell
        .args(["-c", command, "test"])
        .arg(module)
        .stdin(Stdio::null());
    shell.env("XLA_FLAGS", (inherited + &flags).trim()).env(
        crate::backends::device::DEFAULT_VARIABLE,
        trial.device.to_string(),
    );
    match crate::support::settings::get().verbose {
        true => shell.stdout(std::io::stderr()),
        false => shell.stdout(Stdio::null()).stderr(Stdio::null()),
    };
    let status = worker::wait(&mut shell, trial.options.timeout, &interrupt::Hold::new());
    let status =
        status.map_err(|error| Error::environment(format!("cannot run the test: {error}")))?;
    Ok(Finding {
        holds: Some(status.is_some_and(|status| status.success()))
            .filter(|_| status.and_then(|status| status.code()) != Some(SKIP_STATUS)),
        detail: status.map_or("it ran out of time".to_owned(), |status| status.to_string()),
    })
}

fn first_line(error: &Error) -> String {
    error
        .message()
        .lines()
        .next()
        .unwrap_or_default()
        .to_owned()
}
