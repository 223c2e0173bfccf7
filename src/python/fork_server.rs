//! A Python that stays for the whole command, and forks a process for each worker that needs one.
//!
//! A command that runs many candidates then imports NumPy and jaxlib once.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IoSlice, Read, Seek};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nix::sys::socket::{self, AddressFamily, ControlMessage, MsgFlags, SockFlag, SockType};
use serde_json::{Value, json};

use crate::support::error::{Error, Result, clip};
use crate::support::parallel;
use crate::worker;

/// XLA reads it only when a client starts, so each fork can have its own.
const XLA_FLAGS: &str = "XLA_FLAGS";

pub(super) struct ForkServer {
    /// What `describe` of `server.py` gave.
    pub description: Vec<u8>,
    /// The names that it was asked for by.
    commands: [PathBuf; 2],
    first_site: Option<PathBuf>,
    /// Libraries read some variables as they load, so it serves only workers that have the same.
    environment: Vec<(OsString, OsString)>,
    control: UnixStream,
    /// Its standard output and error.
    log: File,
    child: Mutex<Child>,
    /// A worker inherits its parent's servers, and must leave them running.
    owner: u32,
}

static SERVERS: Mutex<Vec<Arc<ForkServer>>> = Mutex::new(Vec::new());

fn servers() -> MutexGuard<'static, Vec<Arc<ForkServer>>> {
    SERVERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends the servers that this process has started.
pub fn stop_all() {
    servers().clear();
}

fn environment() -> Vec<(OsString, OsString)> {
    std::env::vars_os()
        .filter(|(name, _)| name != XLA_FLAGS)
        .collect()
}

impl ForkServer {
    /// The one that runs already, else a new one that stays.
    pub fn shared(command: &Path, first_site: Option<&Path>) -> Result<Arc<Self>> {
        let environment = environment();
        let fits = |server: &&Arc<Self>| {
            server.commands.iter().any(|known| known == command)
                && server.first_site.as_deref() == first_site
                && server.environment == environment
        };
        if let Some(server) = servers().iter().find(fits) {
            return Ok(server.clone());
        }
        let server = Arc::new(Self::start(command, first_site)?);
        servers().push(server.clone());
        Ok(server)
    }

    pub fn start(command: &Path, first_site: Option<&Path>) -> Result<Self> {
        const LONGEST_DESCRIPTION: usize = 1 << 16;
        let unusable = |why: String| {
            Error::environment(format!("{} {why}", command.display()))
                .with_help("set XLATOOL_PYTHON to a Python, 3.9 or newer")
        };
        // It ends with the thread that starts it, and those of `parallel` end soon.
        let _alone = parallel::alone()
            .ok_or_else(|| Error::environment("Python cannot start beside other threads"))?;
        let spawn = || {
            let (control, theirs) = control_pair()?;
            let log = worker::memory_file()?;
            let child = worker::command(command)
                .args(["-u", "-c", super::SERVER, "fork", "0"])
                .args(first_site)
                .env("PYTHONSAFEPATH", "1")
                .stdin(theirs)
                .stdout(log.try_clone()?)
                .stderr(log.try_clone()?)
                .spawn()?;
            io::Result::Ok((control, log, child))
        };
        let (control, log, child) =
            spawn().map_err(|error| unusable(format!("does not start: {error}")))?;
        let mut server = Self {
            description: vec![0; LONGEST_DESCRIPTION],
            commands: [command.to_owned(), command.to_owned()],
            first_site: first_site.map(Path::to_owned),
            environment: environment(),
            control,
            log,
            child: Mutex::new(child),
            owner: std::process::id(),
        };
        let length = (&server.control).read(&mut server.description).unwrap_or(0);
        server.description.truncate(length);
        let described: Value = serde_json::from_slice(&server.description)
            .map_err(|_| unusable(format!("is not a usable Python: {}", server.last_words())))?;
        server.commands[1] = described["executable"].as_str().unwrap_or_default().into();
        Ok(server)
    }

    /// Gives the control socket of a fork that has made the calls of `setup`, and prints where this
    /// process does. The fork ends when the socket closes.
    pub fn fork(&self, setup: &[(&str, Value)]) -> io::Result<UnixStream> {
        let (ours, theirs) = control_pair()?;
        let request = json!({"setup": setup, "xla_flags": std::env::var(XLA_FLAGS).ok()});
        let descriptors = [theirs.as_raw_fd(), libc::STDOUT_FILENO, libc::STDERR_FILENO];
        send(&self.control, request.to_string().as_bytes(), &descriptors)?;
        Ok(ours)
    }

    pub fn last_words(&self) -> String {
        let mut log = Vec::new();
        let _ = (&self.log)
            .rewind()
            .and_then(|()| (&self.log).read_to_end(&mut log));
        clip(String::from_utf8_lossy(&log).trim(), 1000)
    }
}

impl Drop for ForkServer {
    fn drop(&mut self) {
        if self.owner == std::process::id() {
            let child = self.child.get_mut().unwrap_or_else(PoisonError::into_inner);
            let _ = worker::stop(child);
        }
    }
}

/// Its messages arrive whole, so many workers can share one end.
pub(super) fn control_pair() -> io::Result<(UnixStream, OwnedFd)> {
    let (ours, theirs) = socket::socketpair(
        AddressFamily::Unix,
        SockType::SeqPacket,
        None,
        SockFlag::SOCK_CLOEXEC,
    )?;
    Ok((ours.into(), theirs))
}

pub(super) fn send(control: &UnixStream, message: &[u8], descriptors: &[RawFd]) -> io::Result<()> {
    socket::sendmsg::<()>(
        control.as_raw_fd(),
        &[IoSlice::new(message)],
        &[ControlMessage::ScmRights(descriptors)],
        MsgFlags::MSG_NOSIGNAL,
        None,
    )?;
    Ok(())
}
