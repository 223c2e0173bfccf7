//! Custom calls, end to end: real kernels, a real C++ compiler, the CPU plugin and stock JAX.

#[path = "../common/mod.rs"]
mod common;

mod adopting;
mod ci;
mod containers;
mod edits;
mod faults;
mod gate;
mod guide;
mod native;
mod porting;
mod running;
mod sources;
mod trampolines;
mod upgrading;
mod verifying;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use common::{Output, Scratch, finish, python, scratch, testdata};

const VERSIONS: [&str; 4] = ["original", "status-returning", "unified", "typed-ffi"];
const X: [&str; 2] = ["--input", "4xf32=1,2,3,4"];

fn data(name: &str) -> String {
    testdata(&format!("custom-calls/{name}"))
}

fn text(name: &str) -> String {
    std::fs::read_to_string(data(name)).unwrap()
}

/// The library of all test kernels. It is built once for each state of its sources.
fn kernels() -> &'static str {
    static LIBRARY: OnceLock<String> = OnceLock::new();
    LIBRARY.get_or_init(|| {
        let sources = ["kernels.cc", "typed.cc", "old_abi.cc"];
        let hash =
            blake3::hash((sources.map(text).concat() + &text("affine.h")).as_bytes()).to_hex();
        let library = PathBuf::from(env!("CARGO_TARGET_TMPDIR"))
            .join(format!("libkernels-{}.so", &hash[..12]));
        if !library.exists() {
            let include = xla_headers();
            let partial = library.with_extension(std::process::id().to_string());
            let flags = ["-std=c++17", "-w", "-shared", "-fPIC", "-I", &include, "-o"];
            finish(
                Command::new("c++")
                    .args(flags)
                    .arg(&partial)
                    .args(sources.map(data)),
                b"",
            )
            .succeeds();
            std::fs::rename(partial, &library).unwrap();
        }
        library.to_string_lossy().into_owned()
    })
}

fn xla_headers() -> String {
    let ask = "import jaxlib; print(jaxlib.__path__[0] + '/include', end='')";
    finish(Command::new(python()).args(["-c", ask]), b"")
        .succeeds()
        .stdout
}

fn compile(folder: &Scratch, source: &str, library: &str) {
    let flags = [
        "-std=c++17",
        "-w",
        "-shared",
        "-fPIC",
        "-I",
        &xla_headers(),
        source,
        "-o",
        library,
    ];
    finish(&mut folder.command("c++", &flags), b"").succeeds();
}

/// Runs a command line whose words have no spaces.
fn line(folder: &Scratch, words: &str) -> Output {
    let words: Vec<&str> = words.split(' ').collect();
    finish(
        folder
            .command(common::BINARY, &words)
            .env("CXXFLAGS", "-O0"),
        b"",
    )
}

/// Puts xlatool and the Python that has JAX on the path.
fn with_tools(command: &mut Command) -> &mut Command {
    let tools = [common::BINARY, &python()]
        .map(|tool| Path::new(tool).parent().unwrap().display().to_string());
    let path = format!("{}:{}", tools.join(":"), std::env::var("PATH").unwrap());
    command
        .env("PATH", path)
        .env("CXXFLAGS", "-O0")
        .env("JAX_PLATFORMS", "cpu")
}

fn copy_in(folder: &Scratch, of_testdata: &str, name: &str) {
    folder.write(name, std::fs::read(testdata(of_testdata)).unwrap());
}

/// An entry for each target, with the test library's symbol of its name.
fn manifest(targets: &[&str]) -> String {
    let entry = |name: &&str| format!("  {name}:\n    cpu: {{library: {:?}}}\n", kernels());
    format!(
        "targets:\n{}",
        targets.iter().map(entry).collect::<String>()
    )
}

/// An HLO module that takes `x`.
fn hlo(body: &str) -> String {
    format!("HloModule m\n\nENTRY main {{\n  x = f32[4] parameter(0)\n  {body}\n}}\n")
}

fn make(folder: &Scratch, trampolines: &str) {
    finish(
        &mut folder.command(
            "make",
            &["-C", trampolines, "CXXFLAGS=-O0 -Wall -Wextra -Werror"],
        ),
        b"",
    )
    .succeeds();
}

fn run_python(folder: &Scratch, args: &[&str]) -> Output {
    finish(
        folder.command(&python(), args).env("JAX_PLATFORMS", "cpu"),
        b"",
    )
}

fn under_jax(folder: &Scratch, modules: &[&str]) -> Output {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/calls/under_jax.py");
    run_python(folder, &[&[script, "cpu", "gen"], modules].concat())
}

/// The arguments of a migration to any version.
fn migration<'a>(arguments: &[&'a str], to: &'a str) -> Vec<&'a str> {
    let mut all = [&["migrate", "--to", to], arguments].concat();
    if to == "original" {
        all.push("--allow-lossy");
    }
    all
}

/// What `migrate` prints for a module.
#[track_caller]
fn migrated(module: &str, to: &str) -> String {
    scratch()
        .pipe(&migration(&["-"], to), module)
        .succeeds()
        .stdout
}
