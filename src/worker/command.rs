//! Starts other programs so that they, and all that they start, end when this process does.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpid};

use super::{keeper, process};
use crate::support::interrupt;

/// The thread that starts it must outlive it. End it with [`stop`], and not with `kill`.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    let owner = getpid();
    // SAFETY: the keeper makes only system calls, which are safe between fork and exec.
    unsafe { command.pre_exec(move || keeper::interpose(owner)) };
    command
}

/// Ends a [`command`] and all that it has started, and waits for that.
pub fn stop(child: &mut Child) -> io::Result<()> {
    if child.try_wait()?.is_none() {
        kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM)?;
    }
    child.wait().map(drop)
}

/// Runs a [`command`]. `None` when time ran out. All that it started is gone afterwards, also on
/// Ctrl-C, which is an error.
pub fn wait(
    command: &mut Command,
    timeout: Option<Duration>,
    hold: &interrupt::SignalGuard,
) -> io::Result<Option<ExitStatus>> {
    let mut child = command.spawn()?;
    let start = Instant::now();
    loop {
        if let Some(status) = child.try_wait()? {
            // Ctrl-C reaches the program too, and its status is then no answer.
            return hold.check().map(|()| Some(status));
        }
        if hold.check().is_err() || timeout.is_some_and(|timeout| start.elapsed() > timeout) {
            stop(&mut child)?;
            return hold.check().map(|()| None);
        }
        super::tell(&super::Event::Tick);
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_micros(200), Duration::from_millis(20)),
        );
    }
}

/// Like [`wait`] with no time limit. Also gives what the program wrote to stderr.
pub fn run_quietly(command: &mut Command) -> io::Result<(ExitStatus, String)> {
    let mut log = process::memory_file()?;
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(log.try_clone()?);
    let status =
        wait(command, None, &interrupt::SignalGuard::new())?.ok_or(io::ErrorKind::TimedOut)?;
    let mut said = Vec::new();
    log.rewind()?;
    log.read_to_end(&mut said)?;
    Ok((status, String::from_utf8_lossy(&said).into_owned()))
}
