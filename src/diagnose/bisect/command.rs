//! The user's own command as a check.

use std::path::Path;
use std::process::Stdio;

use super::Finding;
use crate::diagnose::trial::Trial;
use crate::exec;
use crate::support::error::{Error, Result};
use crate::support::interrupt;
use crate::worker;

/// As for `git bisect run`.
const SKIP_STATUS: i32 = 125;
/// A shell's answers to a command that it cannot start, or cannot find.
const NOT_STARTED: [i32; 2] = [126, 127];

/// What hands a candidate to the command.
pub fn variables(trial: &Trial<'_>) -> Vec<(&'static str, String)> {
    let mut flags = exec::inherited_xla_flags().to_owned();
    for flag in &trial.options.build.flags {
        flags += &match flag.value.contains(char::is_whitespace) {
            true => format!(" --{}=\"{}\"", flag.name, flag.value),
            false => format!(" --{flag}"),
        };
    }
    let mut variables = vec![("XLA_FLAGS", flags.trim().to_owned())];
    variables.extend(trial.device.variables());
    variables
}

/// `None` when it runs out of time.
pub fn judge(command: &str, module: &Path, trial: &Trial<'_>) -> Result<Option<Finding>> {
    let mut shell = worker::command("sh");
    shell
        .args(["-c", command, "test"])
        .arg(module)
        .stdin(Stdio::null());
    shell.envs(variables(trial));
    match crate::support::settings::get().verbose {
        true => shell.stdout(std::io::stderr()),
        false => shell.stdout(Stdio::null()).stderr(Stdio::null()),
    };
    let status = worker::wait(
        &mut shell,
        trial.options.timeout,
        &interrupt::SignalGuard::new(),
    );
    let status =
        status.map_err(|error| Error::environment(format!("cannot run the test: {error}")))?;
    let Some(status) = status else {
        return Ok(None);
    };
    let detail = status.to_string();
    Ok(Some(match status.code() {
        Some(0) => Finding::judged(true, ""),
        Some(SKIP_STATUS) => Finding::skipped(detail),
        Some(code) if NOT_STARTED.contains(&code) => {
            let message = format!("the shell cannot start the command of --test ({detail})");
            return Err(Error::usage(message).with_help("-v shows the shell's own words"));
        }
        _ => Finding::failed(&detail, detail.clone()),
    }))
}
