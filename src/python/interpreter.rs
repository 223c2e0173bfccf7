//! A worker's Python, and the calls into it.
//!
//! Invariant: only a worker comes here, and it has one Python for the rest of its life.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::fork_server::{self, ForkServer};
use super::{Python, embedded};
use crate::support::error::{Error, Result};
use crate::tensor::Tensor;
use crate::worker;

/// Where Python runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Process {
    /// In a process of its own. It starts fastest there, and arrays are copied.
    Separate,
    /// In the worker, which needs its shared library. Addresses mean the same on both sides.
    Worker,
    /// In the worker if it has a shared library.
    WorkerIfPossible,
}

/// Calls that prepare a Python, such as imports, as functions and their keywords. Each must do
/// nothing the second time, and start no thread that a fork would miss.
#[derive(Default)]
pub struct Setup(Vec<(&'static str, Value)>);

impl Setup {
    pub fn define(self, module: &str, source: &str) -> Self {
        self.call("__main__.define", json!({"name": module, "source": source}))
    }

    pub fn call(mut self, function: &'static str, keywords: Value) -> Self {
        self.0.push((function, keywords));
        self
    }
}

/// Binary data for a call.
pub enum Blob<'a> {
    Bytes(&'a [u8]),
    /// Python gets a view, which it must not write. In the worker, it is the array's own memory.
    Array(&'a Tensor),
}

pub struct Interpreter {
    pub executable: PathBuf,
    control: UnixStream,
    /// What it was forked from; `None` in the worker.
    server: Option<Arc<ForkServer>>,
    /// The connections that no call is using.
    idle: Mutex<Vec<UnixStream>>,
}

static RUNNING: OnceLock<Result<Interpreter>> = OnceLock::new();

impl Interpreter {
    /// Starts `python`, unless the worker has one already, and prepares it.
    pub fn start(python: &Python, process: Process, setup: &Setup) -> Result<&'static Self> {
        let start = || match process {
            Process::Separate => Self::fork(python, setup),
            Process::Worker => Self::embed(python),
            Process::WorkerIfPossible => Self::embed(python).or_else(|_| Self::fork(python, setup)),
        };
        let running = RUNNING.get_or_init(start).as_ref().map_err(Clone::clone)?;
        running.prepare(setup).map(|()| running)
    }

    /// For kernels: the one that runs in the worker already, else the active Python.
    pub fn in_worker() -> Result<&'static Self> {
        let start = || Self::embed(&Python::start(&super::command(), None)?);
        let running = RUNNING.get_or_init(start).as_ref().map_err(Clone::clone)?;
        running.check_is_in_worker().map(|()| running)
    }

    fn new(python: &Python, control: UnixStream, server: Option<Arc<ForkServer>>) -> Self {
        Self {
            executable: python.executable.clone(),
            control,
            server,
            idle: Mutex::default(),
        }
    }

    fn fork(python: &Python, setup: &Setup) -> Result<Self> {
        let server = ForkServer::shared(&python.executable, python.first_site.as_deref())?;
        let control = server
            .fork(&setup.0)
            .and_then(|control| worker::wait_at_exit(&control).map(|()| control))
            .map_err(|error| has_ended(python.executable.display(), &server, &error))?;
        Ok(Self::new(python, control, Some(server)))
    }

    fn embed(python: &Python) -> Result<Self> {
        let unusable = |why: String| {
            Error::environment(format!(
                "this program's kernels must share a process with {}, and {why}",
                python.executable.display()
            ))
            .with_help(
                "install its libpython3.X.so, name another Python in XLATOOL_PYTHON, or use \
                 --device pjrt:cpu",
            )
        };
        let library: Option<PathBuf> = Self::fork(python, &Setup::default())?.call(
            "__main__.shared_library",
            json!({}),
            &[],
        )?;
        let library = library.ok_or_else(|| unusable("it has no shared library".to_owned()))?;
        let control = embedded::start(python, &library)
            .map_err(|why| unusable(format!("its shared library does not load: {why}")))?;
        Ok(Self::new(python, control, None))
    }

    /// Whether arrays reach it with no copy.
    pub fn is_in_worker(&self) -> bool {
        self.server.is_none()
    }

    /// Refuses to pass an address of code to another process.
    pub fn check_is_in_worker(&self) -> Result<()> {
        if self.is_in_worker() {
            return Ok(());
        }
        Err(Error::environment(
            "a kernel was loaded after Python had started in a process of its own",
        ))
    }

    pub fn prepare(&self, setup: &Setup) -> Result<()> {
        let mut calls = setup.0.iter();
        calls.try_for_each(|(function, keywords)| self.call(function, keywords.clone(), &[]))
    }

    /// Calls `module.function` with the blobs, and with an object's entries as keywords. An
    /// exception is an error.
    pub fn call<T: DeserializeOwned>(
        &self,
        function: &str,
        keywords: Value,
        blobs: &[Blob<'_>],
    ) -> Result<T> {
        self.call_with(function, keywords, blobs, |answer, _| Ok(answer))
    }

    /// For a function that gives bytes.
    pub fn call_for_bytes(
        &self,
        function: &str,
        keywords: Value,
        blobs: &[Blob<'_>],
    ) -> Result<Vec<u8>> {
        self.call_with(function, keywords, blobs, |(), data| {
            let mut bytes = vec![0; data.limit() as usize];
            data.read_exact(&mut bytes)
                .map_err(|error| self.lost(&error))?;
            Ok(bytes)
        })
    }

    /// `read` gets the function's answer, and the bytes that came with it.
    pub fn call_with<A: DeserializeOwned, T>(
        &self,
        function: &str,
        keywords: Value,
        blobs: &[Blob<'_>],
        read: impl FnOnce(A, &mut io::Take<&UnixStream>) -> Result<T>,
    ) -> Result<T> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let taken = idle().pop();
        let connection = taken
            .map_or_else(|| self.connect(), Ok)
            .map_err(|error| self.lost(&error))?;
        let (answer, data_length) = self
            .exchange(&connection, function, keywords, blobs)
            .map_err(|error| self.lost(&error))?;
        let answer: Result<A, String> = serde_json::from_slice(&answer).map_err(|error| {
            Error::environment(format!("Python gave no answer to {function}: {error}"))
        })?;
        let mut data = (&connection).take(data_length);
        let outcome = answer
            .map_err(Error::input)
            .and_then(|answer| read(answer, &mut data));
        if data.limit() == 0 {
            idle().push(connection);
        }
        outcome
    }

    fn connect(&self) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        fork_server::send(&self.control, b"connect", &[theirs.as_raw_fd()])?;
        Ok(ours)
    }

    /// Gives the answer's JSON, and the number of bytes that follow it.
    fn exchange(
        &self,
        mut connection: &UnixStream,
        function: &str,
        keywords: Value,
        blobs: &[Blob<'_>],
    ) -> io::Result<(Vec<u8>, u64)> {
        let mut described = Vec::new();
        let mut copied = Vec::new();
        for blob in blobs {
            let (bytes, is_array) = match blob {
                Blob::Bytes(bytes) => (*bytes, false),
                Blob::Array(array) => (array.bytes(), true),
            };
            let address = match blob {
                Blob::Array(array) if self.is_in_worker() => {
                    // Python may keep its view for as long as it likes.
                    std::mem::forget((*array).clone());
                    Some(bytes.as_ptr().expose_provenance())
                }
                _ => {
                    copied.push(bytes);
                    None
                }
            };
            described.push(json!({"size": bytes.len(), "is_array": is_array, "address": address}));
        }
        let request = json!([function, keywords, described]).to_string();
        let length = (request.len() as u64).to_le_bytes();
        connection.write_all(&[&length, request.as_bytes()].concat())?;
        for bytes in copied {
            connection.write_all(bytes)?;
        }
        let mut lengths = [[0; 8]; 2];
        connection.read_exact(lengths.as_flattened_mut())?;
        let [answer_length, data_length] = lengths.map(u64::from_le_bytes);
        let mut answer = vec![0; answer_length as usize];
        connection.read_exact(&mut answer)?;
        Ok((answer, data_length))
    }

    /// Python has gone. If it crashed, the worker ends the same way, so that its parent reports a
    /// crash with the log that both have written.
    pub fn lost(&self, error: &io::Error) -> Error {
        // The kernel could not read a mapped array, and Python still waits for the rest of it.
        if error.raw_os_error() == Some(libc::EFAULT) {
            return Error::input("an input file shrank while it was being read")
                .with_help("wait until it is completely written, and run again");
        }
        let Some(server) = &self.server else {
            return Error::environment(format!("the connection to Python broke: {error}"));
        };
        let mut status = [0; 4];
        match (&self.control).read_exact(&mut status) {
            Ok(()) => worker::end_like(i32::from_le_bytes(status)),
            Err(_) => has_ended(self.executable.display(), server, error),
        }
    }
}

fn has_ended(python: impl std::fmt::Display, server: &ForkServer, error: &io::Error) -> Error {
    let said = server.last_words();
    let why = if said.is_empty() {
        error.to_string()
    } else {
        said
    };
    Error::environment(format!(
        "{python} ended while it imported its packages: {why}"
    ))
}
