//! Runs the real binary in a scratch folder, as a user would.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const BINARY: &str = env!("CARGO_BIN_EXE_xlatool");

/// The path of a file in `testdata/`.
pub fn testdata(name: &str) -> String {
    format!("{}/testdata/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The Python that `make test` has set up, with JAX in it.
pub fn python() -> String {
    std::env::var("XLATOOL_PYTHON").unwrap_or_else(|_| "python3".to_owned())
}

/// An empty folder that is the working directory of the commands run in it.
pub struct Scratch(tempfile::TempDir);

pub fn scratch() -> Scratch {
    Scratch(tempfile::tempdir().unwrap())
}

impl Scratch {
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Any program, ready to run here.
    pub fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        hear_interrupts();
        command.args(args).current_dir(self.0.path());
        command
    }

    pub fn xlatool(&self, args: &[&str]) -> Output {
        self.pipe(args, "")
    }

    pub fn pipe(&self, args: &[&str], stdin: impl AsRef<[u8]>) -> Output {
        // `make test` repeats some tests on another build.
        let binary = std::env::var("XLATOOL").unwrap_or(BINARY.to_owned());
        finish(&mut self.command(&binary, args), stdin.as_ref())
    }
}

/// A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit
/// that.
#[allow(unsafe_code)]
fn hear_interrupts() {
    // SAFETY: the default action runs no code of this process.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_DFL) };
}

pub struct Output {
    pub code: Option<i32>,
    pub bytes: Vec<u8>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command to its end. A panic in it fails the test.
pub fn finish(command: &mut Command, stdin: &[u8]) -> Output {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut pipe = child.stdin.take().unwrap();
    let done = std::thread::scope(|scope| {
        scope.spawn(move || pipe.write_all(stdin));
        child.wait_with_output().unwrap()
    });
    done.into()
}

/// A panic in the command fails the test.
impl From<std::process::Output> for Output {
    fn from(done: std::process::Output) -> Self {
        let stdout = String::from_utf8_lossy(&done.stdout).into_owned();
        let stderr = String::from_utf8_lossy(&done.stderr).into_owned();
        assert!(!stderr.contains("panicked at"), "{stderr}");
        Self {
            code: done.status.code(),
            bytes: done.stdout,
            stdout,
            stderr,
        }
    }
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code,
            Some(code),
            "stdout: {}\nstderr: {}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn prints(self, part: &str) -> Self {
        assert!(
            self.stdout.contains(part),
            "no `{part}` on stdout: {}",
            self.stdout
        );
        self
    }

    #[track_caller]
    pub fn says(self, part: &str) -> Self {
        assert!(
            self.stderr.contains(part),
            "no `{part}` on stderr: {}",
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}", self.stdout))
    }
}
