//! Converts with the MLIR inside the user's jaxlib, where the MLIR library cannot be had.
//!
//! Python verifies the module and prints it in generic form, which [`generic`] reads.

use std::io::{self, Read, Seek, Write};
use std::time::Duration;

use super::input::Input;
use super::tree::MlirModule;
use super::{INVALID, generic, mlir, newer, sdy};
use crate::components::{self, Component, Jaxlib};
use crate::support::error::{Error, Result, clip};
use crate::support::{files, interrupt, settings};
use crate::worker;

/// As the library's `read`.
pub fn read_with_any(input: &Input, pipeline: &str) -> Result<MlirModule> {
    let Some(jaxlib) = substitute()? else {
        return mlir::read(input, pipeline);
    };
    input.placing_errors(|input| {
        let text = reprint(&jaxlib, input, ["generic", "true", pipeline])?;
        generic::read(&text, input)
    })
}

/// As the library's `print`, for text that we have made.
pub fn print_with_any(input: &Input) -> Result<String> {
    let Some(jaxlib) = substitute()? else {
        return mlir::print(input, "");
    };
    let locations = input.has_locations().to_string();
    let text = reprint(&jaxlib, input, ["custom", &locations, ""])?;
    Ok(newer::from_stand_ins(sdy::forms::to_custom(text.trim_end())) + "\n")
}

/// `None` when the library is to do the work, or to say why it cannot.
fn substitute() -> Result<Option<Jaxlib>> {
    /// With no network, pip takes seconds to give up.
    const RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);
    let installed = || Jaxlib::installed().ok().flatten();
    if components::find(Component::Mlir)?.is_some() {
        return Ok(None);
    }
    let marker = files::cache_folder().map(|cache| cache.join("components/mlir.failed"));
    let failed_at = marker
        .iter()
        .find_map(|path| path.metadata().ok()?.modified().ok());
    let has_failed = failed_at.is_some_and(|at| at.elapsed().is_ok_and(|age| age < RETRY_AFTER));
    if settings::get().offline || has_failed {
        return Ok(installed());
    }
    let Err(error) = components::locate(Component::Mlir) else {
        return Ok(None);
    };
    if interrupt::is_pending() {
        return Err(error);
    }
    let Some(jaxlib) = installed() else {
        return Err(error);
    };
    worker::note(format!(
        "note: the MLIR library cannot be installed, so jaxlib {} converts StableHLO; `xlatool \
         setup mlir` says why",
        jaxlib.version
    ));
    // Without the marker, the next command only tries again.
    let _ = marker.map(|path| std::fs::write(path, ""));
    Ok(Some(jaxlib))
}

/// `arguments` are those of `main` in `reprint.py`.
fn reprint(jaxlib: &Jaxlib, input: &Input, arguments: [&str; 3]) -> Result<String> {
    const EXIT_INVALID: i32 = 10;
    let python = &jaxlib.python;
    let run = || {
        let mut given = worker::memory_file()?;
        let (mut printed, mut log) = (worker::memory_file()?, worker::memory_file()?);
        given.write_all(input.bytes())?;
        given.rewind()?;
        let mut command = worker::command(&python.executable);
        command
            .args(["-c", include_str!("reprint.py")])
            .args(arguments)
            .args(&python.first_site)
            .env("OPENBLAS_NUM_THREADS", "1")
            .stdin(given)
            .stdout(printed.try_clone()?)
            .stderr(log.try_clone()?);
        let status = command.status()?;
        let mut texts = [Vec::new(), Vec::new()];
        for (file, text) in [&mut printed, &mut log].into_iter().zip(&mut texts) {
            file.rewind()?;
            file.read_to_end(text)?;
        }
        io::Result::Ok((
            status,
            texts.map(|text| String::from_utf8_lossy(&text).into_owned()),
        ))
    };
    let failed = |why: &str| {
        let release = &jaxlib.version;
        Error::environment(format!("jaxlib {release} cannot convert StableHLO: {why}"))
            .with_help(Component::Mlir.how_to_get())
    };
    let (status, [printed, log]) = run().map_err(|error| failed(&error.to_string()))?;
    // A Python may print as it starts.
    let answer = printed.split_once(ANSWER).map_or("", |(_, answer)| answer);
    match status.code() {
        Some(0) => Ok(answer.to_owned()),
        Some(EXIT_INVALID) => Err(invalid(answer, input)),
        _ => Err(failed(&clip(
            log.lines().last().unwrap_or(&status.to_string()),
            500,
        ))),
    }
}

/// `reprint.py` prints it before its answer.
const ANSWER: &str = "\0xlatool\n";

fn invalid(diagnostics: &str, input: &Input) -> Error {
    let diagnostics: Vec<[String; 2]> = serde_json::from_str(diagnostics).unwrap_or_default();
    let errors = diagnostics.into_iter().map(|[message, location]| {
        let span = || {
            let numbers = location.strip_prefix("loc(\"-\":")?.strip_suffix(')')?;
            let (line, column) = numbers.split_once(':')?;
            input.span((line.parse().ok()?, column.parse().ok()?))
        };
        Error::input(message).with_code(INVALID).at(span(), "")
    });
    Error::all(errors)
        .err()
        .unwrap_or_else(|| Error::input("the module is not valid"))
}
