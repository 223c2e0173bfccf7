//! `capture`, the commands that read a capture, and `apply`, on several releases of JAX.

#[path = "../common/mod.rs"]
mod common;

mod apply;
mod findings;
mod gate;
mod released;
mod replay;
mod speedup;
mod transparency;

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use common::{Output, Scratch, scratch};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/capture/script.py");
/// `make test` installs the numbered ones beside the Python of the tests.
const RELEASES: [&str; 4] = ["0.12.2", USUAL, "0.6.2", "0.4.30"];
/// That of requirements-dev.txt.
const USUAL: &str = "usual";

/// An empty folder in which Python, and so `cpu`, has one release of JAX.
struct Project {
    folder: Scratch,
    release: &'static str,
}

impl Project {
    fn new(release: &'static str) -> Self {
        let folder = scratch();
        Self { folder, release }
    }

    fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = self.folder.command(program, args);
        if self.release != USUAL {
            let python = common::python();
            let venv = Path::new(&python).ancestors().nth(2).unwrap();
            let packages = venv.join(format!("jax-{}", self.release));
            assert!(packages.is_dir(), "`make test` installs {packages:?}");
            command.env("PYTHONPATH", packages);
        }
        command
    }

    /// In `line`, PYTHON and SCRIPT stand for those of the tests.
    fn start(&self, line: &str) -> Command {
        let python = common::python();
        let words = line.split_whitespace().map(|word| match word {
            "PYTHON" => &python,
            "SCRIPT" => SCRIPT,
            word => word,
        });
        self.command(common::BINARY, &Vec::from_iter(words))
    }

    fn xlatool(&self, line: &str) -> Output {
        common::finish(&mut self.start(line), b"")
    }

    /// Captures a job of the script into a folder of that name.
    #[track_caller]
    fn capture(&self, flags: &str, job: &str) -> Output {
        let line = format!("capture -o {job} {flags} -- PYTHON SCRIPT {job}");
        let output = self.xlatool(&line).succeeds();
        assert!(!output.stderr.contains("xlatool"), "{}", output.stderr);
        output
    }

    #[track_caller]
    fn functions(&self, capture: &str) -> Vec<Value> {
        let report = self.xlatool(&format!("inspect {capture} --json"));
        serde_json::from_value(report.succeeds().json()["functions"].take()).unwrap()
    }
}

#[track_caller]
fn named<'f>(functions: &'f [Value], name: &str) -> &'f Value {
    let found = functions.iter().find(|function| function["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {functions:?}"))
}

/// The place of the script's line that ends in this comment.
fn line_marked(comment: &str) -> String {
    let text = std::fs::read_to_string(SCRIPT).unwrap();
    let index = text.lines().position(|line| line.ends_with(comment));
    format!("script.py:{}", index.unwrap() + 1)
}
