//! Fetches wheels with the user's own pip or uv, so that their mirrors and proxies apply.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::pins::Pin;
use crate::python;
use crate::support::error::{Error, Result, clip};
use crate::support::files;
use crate::support::interrupt;
use crate::worker;

/// Wheels are chosen for this Python whatever the user has, so that one hash fits everyone.
const PYTHON_VERSION: &str = "--python-version=3.12";

pub(super) enum Fetched {
    Wheels(Vec<PathBuf>),
    /// uv cannot hand over a wheel; it checks the hashes and unpacks by itself.
    Unpacked,
}

pub(super) fn fetch(
    pins: &[Pin],
    staging: &Path,
    tree: &Path,
    hold: &interrupt::SignalGuard,
) -> Result<Fetched> {
    let requirements = staging.join("requirements.txt");
    let wheels = staging.join("wheels");
    let lines = pins.iter().map(|pin| {
        format!(
            "{}=={} --hash=sha256:{}\n",
            pin.package, pin.version, pin.sha256
        )
    });
    files::write_atomic(&requirements, lines.collect::<String>().as_bytes())?;
    let machine = std::env::consts::ARCH;
    let pip = |mut command: Command| {
        command.args(["download", "--progress-bar=off"]);
        command.args(
            (17..=28)
                .rev()
                .map(|glibc| format!("--platform=manylinux_2_{glibc}_{machine}")),
        );
        command
            .arg(format!("--platform=manylinux2014_{machine}"))
            .arg("--dest")
            .arg(&wheels);
        command
    };
    let mut uv = uv(staging);
    uv.args([
        "pip",
        "install",
        "--link-mode=copy",
        &format!("--python-platform={machine}-manylinux_2_28"),
    ]);
    uv.arg("--target").arg(tree);

    let mut pip3 = worker::command("pip3");
    pip3.env("PIP_REQUIRE_VIRTUALENV", "0");
    for mut command in [
        pip(python::pip(&python::command())),
        uv,
        pip(python::pip(Path::new("python3"))),
        pip(pip3),
    ] {
        command
            .args([
                "--no-deps",
                "--require-hashes",
                "--only-binary=:all:",
                PYTHON_VERSION,
                "-r",
            ])
            .arg(&requirements);
        match run(&mut command, staging, hold) {
            Ok(Ok(())) if command.get_program() == "uv" => return Ok(Fetched::Unpacked),
            Ok(Ok(())) => {
                let listed = wheels
                    .read_dir()
                    .map_err(|error| files::cannot_read(&wheels, &error))?;
                return Ok(Fetched::Wheels(
                    listed.flatten().map(|entry| entry.path()).collect(),
                ));
            }
            Ok(Err(said)) if said.contains("No module named pip") => {}
            Ok(Err(said)) => return Err(failure(&command, &said)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(failure(&command, &error.to_string())),
        }
    }
    Err(Error::environment("neither pip nor uv is on the PATH")
        .with_help("install one of them, or set XLATOOL_PYTHON to a Python that has pip"))
}

/// It runs in `folder`, since the working folder's `uv.toml` could name any index.
pub(super) fn uv(folder: &Path) -> Command {
    let mut command = worker::command("uv");
    command.current_dir(folder);
    command
}

/// The inner error is what a failing command printed.
pub(super) fn run(
    command: &mut Command,
    staging: &Path,
    hold: &interrupt::SignalGuard,
) -> io::Result<Result<(), String>> {
    hold.check()?;
    // Gigabytes may not fit in the usual temporary folder.
    command.env("TMPDIR", std::path::absolute(staging)?);
    Ok(match worker::run_quietly(command)? {
        (status, _) if status.success() => Ok(()),
        (status, said) => Err(format!("{said}({status})")),
    })
}

pub(super) fn failure(command: &Command, said: &str) -> Error {
    const LAST_LINES: usize = 8;
    let tool = if command.get_program() == "uv" {
        "uv"
    } else {
        "pip"
    };
    let lines: Vec<_> = said
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(|line| clip(line, 300))
        .collect();
    let last = lines[lines.len().saturating_sub(LAST_LINES)..].join("\n");
    if said.contains("DO NOT MATCH THE HASHES") || said.contains("Hash mismatch") {
        return Error::environment(format!(
            "the download has the wrong checksum, so it was thrown away; {tool} says:\n{last}"
        ))
        .with_help(format!(
            "clear {tool}'s cache and try again; if it stays wrong, your package index serves \
             another file"
        ));
    }
    Error::environment(format!("{tool} failed:\n{last}")).with_help(format!(
        "check the network and {tool}'s index settings; docs/install.md tells how to install with \
         no network"
    ))
}
