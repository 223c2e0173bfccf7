//! Makes a pass of any program that reads a module's JSON on stdin and writes one on stdout.

use std::io::{self, Read, Seek, Write};
use std::process::ExitStatus;

use super::catalog::Action;
use super::context::Context;
use crate::hlo::{Attr, Module, Opcode, json, verify};
use crate::support::error::{Error, Fault, Result, clip};
use crate::support::{interrupt, settings};
use crate::worker;

pub(super) fn action(argument: Option<&str>) -> Result<Action> {
    let Some(command) = argument.filter(|command| !command.trim().is_empty()) else {
        return Err(Error::usage("a command is missing")
            .with_help("write it as in 'exec=python3 my_pass.py'"));
    };
    let command = command.to_owned();
    Ok(Box::new(move |module, context| {
        apply(&command, module, context)
            .map_err(|error| error.context(format!("the pass `exec={command}`")))
    }))
}

fn apply(command: &str, module: &mut Module, context: &Context) -> Result<bool> {
    let print = |module: &Module| json::to_json(module, &Default::default());
    let given = print(module);
    let written = run(command, &given, context)?;
    let result = json::from_json(&written).map_err(|error| {
        // Its labels point into a text that the user does not have.
        let plain = Error::input(format!("its output is no module: {}", error.message()));
        plain.with_help(match error.help() {
            Some(help) if error.labels().is_empty() => help,
            _ => "stdout takes the module's JSON alone; print all else on stderr",
        })
    })?;
    // What is unknown in its output, and was not in its input, is a mistake.
    let has = |test: fn(&crate::hlo::Instruction) -> bool| module.instructions().any(test);
    let options = verify::Options {
        unknown_attributes: has(|each| each.has(Attr::Unknown)),
        unknown_opcodes: has(|each| each.opcode == Opcode::Unknown),
        ..context.verify
    };
    let errors = verify::verify_with(&result, options).into_iter().take(3);
    Error::all(errors.map(|error| error.context("its output is invalid")))?;
    if print(&result) == given {
        return Ok(false);
    }
    *module = result;
    Ok(true)
}

fn run(command: &str, input: &str, context: &Context) -> Result<String> {
    const LONGEST_LOG: usize = 2000;
    let limit = settings::get().module_limit().0;
    let attempt = || -> io::Result<(Option<ExitStatus>, [Vec<u8>; 2])> {
        let mut given = worker::memory_file()?;
        given.write_all(input.as_bytes())?;
        given.rewind()?;
        let mut outputs = [worker::memory_file()?, worker::memory_file()?];
        let mut shell = worker::command("sh");
        shell
            .args(["-c", command])
            .stdin(given)
            .stdout(outputs[0].try_clone()?)
            .stderr(outputs[1].try_clone()?);
        let status = worker::wait(&mut shell, context.timeout, &interrupt::SignalGuard::new())?;
        let mut contents = [Vec::new(), Vec::new()];
        for (file, content) in outputs.iter_mut().zip(&mut contents) {
            file.rewind()?;
            file.take(limit).read_to_end(content)?;
        }
        Ok((status, contents))
    };
    let (status, [written, log]) =
        attempt().map_err(|error| Error::environment(format!("cannot run it: {error}")))?;
    let log = String::from_utf8_lossy(&log);
    let log = log.trim_end();
    match status {
        None => {
            return Err(Error::new(Fault::Crash, "it timed out")
                .with_code(worker::TIMEOUT)
                .with_help("raise --timeout to wait longer"));
        }
        Some(status) if !status.success() => {
            let message = format!("it ended with {status}\n{}", clip(log, LONGEST_LOG));
            return Err(Error::input(message.trim_end()));
        }
        Some(_) if log.is_empty() => {}
        Some(_) => (context.note)(log.to_owned()),
    }
    if written.trim_ascii().is_empty() {
        return Err(Error::input("it wrote nothing").with_help(
            "a pass writes the whole module's JSON on stdout, also when it changes nothing",
        ));
    }
    String::from_utf8(written).map_err(|_| Error::input("its output is not UTF-8"))
}
