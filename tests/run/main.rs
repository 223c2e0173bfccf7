//! `run`, `compile`, `bench`, `cache` and `devices`, on real jaxlib and the real CPU plugin.

#[path = "../common/mod.rs"]
mod common;

mod arrays;
mod bench;
mod checks;
mod cluster;
mod compile;
mod devices;
mod diagnosis;
mod docs;
mod dumps;
mod lowering;
mod memory;
mod numbers;
mod precision;
mod producers;
mod pythons;
mod releases;
mod routes;
mod speedup;
mod training;
mod trust_checks;
mod trust_files;
mod worker;

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use common::{Output, Scratch, scratch};

const DOUBLE: &str = "x = f32[2] parameter(0)\nROOT y = f32[2] add(x, x)";
const SUM: &str =
    "sum {\na = f32[] parameter(0)\nb = f32[] parameter(1)\nROOT c = f32[] add(a, b)\n}";

/// `before` continues the header line, and may go on with computations.
fn module(before: &str, entry: &str) -> String {
    format!("HloModule m{before}\nENTRY main {{\n{entry}\n}}\n")
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// Runs a module from standard input, past the cache.
fn run(text: &str, flags: &str) -> Output {
    scratch().pipe(&words(&format!("run - --no-cache {flags}")), text)
}

/// Runs a command with a cache of the folder's own, and the plugin that is installed already.
fn with_own_cache(folder: &Scratch, line: &str, variables: &[(&str, &str)]) -> Output {
    common::finish(
        own_cache_command(folder, line).envs(variables.iter().copied()),
        b"",
    )
}

fn own_cache_command(folder: &Scratch, line: &str) -> std::process::Command {
    let mut command = folder.command(common::BINARY, &words(line));
    command
        .env("XLATOOL_CACHE", folder.path("cache"))
        .env("XLATOOL_CPU_PLUGIN", cpu_plugin());
    command
}

fn cpu_plugin() -> std::path::PathBuf {
    use xlatool::components::{Component, locate};
    locate(Component::PjrtCpu).unwrap().path
}

fn endless() -> String {
    let computations = "\ntest {\nx = f32[] parameter(0)\nlimit = f32[] constant(inf)\nROOT c = pred[] compare(x, limit), direction=LT\n}\n\
        step {\nx = f32[] parameter(0)\nROOT y = f32[] cosine(x)\n}";
    module(
        computations,
        "x = f32[] parameter(0)\nROOT w = f32[] while(x), condition=test, body=step",
    )
}

/// Presses Ctrl-C once a line on stderr has `cue`.
fn interrupt(folder: &Scratch, line: &str, cue: &str) -> Output {
    let mut command = folder.command(common::BINARY, &words(line));
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut notes = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(notes.any(|note| note.unwrap().contains(cue)), "no `{cue}`");
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    let stderr = notes.map(Result::unwrap).collect::<String>().into_bytes();
    let done = child.wait_with_output().unwrap();
    std::process::Output { stderr, ..done }.into()
}
