//! The system calls behind a worker: fork, redirect, wait, kill.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, PoisonError};

use nix::fcntl::OFlag;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{SigHandler, Signal, kill, raise, signal};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{self, ForkResult, Pid};

use crate::support::parallel::Alone;

/// Workers that have answered and may still be freeing their memory.
static LEAVING: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

/// In a worker: a socket for each process that serves it.
static SERVED_BY: Mutex<Vec<UnixStream>> = Mutex::new(Vec::new());

pub enum Fork {
    Parent(Child),
    Child { events: File },
}

/// A running worker. Dropping it kills it.
pub struct Child {
    pid: Option<Pid>,
    pub events: File,
    /// Its standard error.
    pub log: File,
}

pub fn memory_file() -> io::Result<File> {
    Ok(memfd_create(c"xlatool", MFdFlags::MFD_CLOEXEC)?.into())
}

/// Waits until every worker that has answered is gone.
pub fn reap() {
    let leaving = std::mem::take(&mut *LEAVING.lock().unwrap_or_else(PoisonError::into_inner));
    for pid in leaving {
        let _ = waitpid(pid, None);
    }
}

pub fn fork(_alone: Alone) -> io::Result<Fork> {
    // An earlier worker must have given its device back before the next one is timed.
    reap();
    let (events, to_events) = unistd::pipe2(OFlag::O_CLOEXEC)?;
    let (log, to_log) = unistd::pipe2(OFlag::O_CLOEXEC)?;
    let parent = unistd::getpid();
    // SAFETY: the parent runs no foreign code, and `Alone` shows that none of our threads
    // could hold a lock. The child leaves through `exit` alone.
    match unsafe { unistd::fork() }? {
        ForkResult::Parent { child } => Ok(Fork::Parent(Child {
            pid: Some(child),
            events: events.into(),
            log: log.into(),
        })),
        ForkResult::Child => {
            let bound = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL).is_ok()
                && unistd::getppid() == parent;
            // What a kernel prints is no data of ours, so it goes to the user's stderr.
            if !bound
                || unistd::dup2_stdout(io::stderr())
                    .and_then(|()| unistd::dup2_stderr(&to_log))
                    .is_err()
            {
                exit(1);
            }
            // Foreign code may raise SIGBUS for reasons of its own.
            for handled in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGBUS] {
                // SAFETY: the default action runs no code of this process.
                let _ = unsafe { signal(handled, SigHandler::SigDfl) };
            }
            Ok(Fork::Child {
                events: to_events.into(),
            })
        }
    }
}

/// Sets an environment variable for the foreign code that this worker will load, unless the user
/// has set it.
/// Once that code has threads of its own it is too late, and nothing happens.
pub fn set_default_variable(name: &str, value: impl AsRef<std::ffi::OsStr>) {
    if std::env::var_os(name).is_none() {
        set_variable(name, value);
    }
}

/// Says whether it was in time: no foreign code had started a thread yet.
pub fn set_variable(name: &str, value: impl AsRef<std::ffi::OsStr>) -> bool {
    let is_in_time = is_single_threaded();
    if is_in_time {
        // SAFETY: no other thread exists that could read the environment.
        unsafe { std::env::set_var(name, value) };
    }
    is_in_time
}

fn is_single_threaded() -> bool {
    std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1)
}

/// Flushes what foreign code printed, and lets go of the user's stderr so that a pipeline can end.
pub fn release_output() {
    // SAFETY: a null stream asks for all to be flushed, and nothing prints after this.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::close(libc::STDOUT_FILENO);
    }
}

/// The process behind `socket` ends when the socket is shut, and may hold a device. A worker that
/// has answered waits for that, so that [`reap`] covers both.
pub fn wait_at_exit(socket: &UnixStream) -> io::Result<()> {
    let mut sockets = SERVED_BY.lock().unwrap_or_else(PoisonError::into_inner);
    sockets.push(socket.try_clone()?);
    Ok(())
}

pub fn end_servers() {
    for mut socket in SERVED_BY
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .drain(..)
    {
        let _ = socket
            .shutdown(Shutdown::Write)
            .and_then(|()| socket.read(&mut [0; 4]));
    }
}

/// Ends this worker as another process ended. `status` is what `waitpid` gave.
pub fn end_like(status: i32) -> ! {
    if libc::WIFSIGNALED(status)
        && let Ok(fatal) = Signal::try_from(libc::WTERMSIG(status))
    {
        // The other process has left the core that is worth having.
        let _ = nix::sys::prctl::set_dumpable(false);
        // SAFETY: the default action runs no code of this process.
        let _ = unsafe { signal(fatal, SigHandler::SigDfl) };
        let _ = raise(fatal);
    }
    exit(libc::WEXITSTATUS(status))
}

/// Leaves without running the parent's destructors, or a plugin's slow ones.
pub fn exit(code: i32) -> ! {
    // SAFETY: `_exit` has no precondition.
    unsafe { libc::_exit(code) }
}

impl Child {
    /// How the worker ended, if it has.
    pub fn ending(&mut self, wait: bool) -> Option<String> {
        let ending = match waitpid(self.pid?, (!wait).then_some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(_, code)) => format!("exited with status {code}"),
            Ok(WaitStatus::Signaled(_, Signal::SIGABRT, _)) => "aborted".to_owned(),
            Ok(WaitStatus::Signaled(_, Signal::SIGSEGV, _)) => {
                "had a segmentation fault".to_owned()
            }
            Ok(WaitStatus::Signaled(_, Signal::SIGKILL, _)) => {
                "was killed (out of memory?)".to_owned()
            }
            Ok(WaitStatus::Signaled(_, signal, _)) => format!("died of {signal}"),
            Err(nix::Error::ECHILD) => "ended".to_owned(),
            _ => return None,
        };
        self.pid = None;
        Some(ending)
    }

    /// Stops watching a worker that has answered: its teardown runs beside what the parent does
    /// next.
    pub fn let_go(mut self) {
        LEAVING
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .extend(self.pid.take());
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Some(pid) = self.pid {
            let _ = kill(pid, Signal::SIGKILL);
            let _ = waitpid(pid, None);
        }
    }
}

/// Sends this worker's log into a file, emptied first, and sets variables for the code that it is
/// about to load.
pub fn log_to(mut file: &File, variables: &[(&str, &str)]) -> std::io::Result<()> {
    file.set_len(0)?;
    std::io::Seek::rewind(&mut file)?;
    nix::unistd::dup2_stderr(file)?;
    for (name, value) in variables {
        set_variable(name, value);
    }
    Ok(())
}
