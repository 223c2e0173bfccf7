//! Runs foreign code in a child process, so that an abort, a segfault or a hang becomes an error.
//!
//! Invariant: the child is a fork, so a job sees the parent's memory without a copy,
//! and nothing that it changes comes back but its result.
//! Invariant: the parent never loads foreign code.

mod command;
mod keeper;
mod log;
mod pool;
mod process;

use std::fs::File;
use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::support::error::{Error, Fault, Result};
use crate::support::{interrupt, parallel};
pub use command::{command, run_quietly, stop, wait};
use log::Log;
pub use pool::isolate_all;
use process::{Child, Fork};
pub use process::{
    end_like, exit, log_to, memory_file, reap, set_default_variable, set_variable, wait_at_exit,
};

/// The code of the error for a job that ran out of time.
pub const TIMEOUT: &str = "worker::timeout";

/// That of a job which was ended because Ctrl-C is being held back.
pub const INTERRUPTED: &str = "worker::interrupted";

/// What a job tells whoever shows progress.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Event {
    /// What the job does now, such as "compiling".
    Stage(String),
    Progress {
        done: u64,
        total: u64,
    },
    /// Something that the user should read.
    Note(String),
    /// Time has passed.
    Tick,
    /// The job has ended, well or not.
    End,
}

static OBSERVER: OnceLock<fn(&Event)> = OnceLock::new();
/// Set only in a worker: the way to its parent.
static PARENT: Mutex<Option<File>> = Mutex::new(None);

/// Names the function that receives the events of every job.
pub fn observe(observer: fn(&Event)) {
    OBSERVER.get_or_init(|| observer);
}

pub fn stage(doing: impl Into<String>) {
    tell(&Event::Stage(doing.into()));
}

/// Shows a line to the user, from a worker or from outside one.
pub fn note(line: impl Into<String>) {
    tell(&Event::Note(line.into()));
}

pub fn tell(event: &Event) {
    let mut parent = PARENT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(pipe) = parent.as_mut() {
        let mut line = serde_json::to_vec(event).unwrap_or_default();
        line.push(b'\n');
        // A parent that has gone takes this process with it.
        let _ = pipe.write_all(&line);
    } else if let Some(observer) = OBSERVER.get() {
        observer(event);
    }
}

/// Runs `job` in a worker. A crash, or running past `timeout`, is an error of [`Fault::Crash`].
pub fn isolate<T: Serialize + DeserializeOwned>(
    timeout: Option<Duration>,
    job: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let watch = Watch {
        timeout,
        ..Watch::default()
    };
    isolate_watching(watch, job)
}

/// How a worker is followed while it runs.
#[derive(Clone, Copy)]
pub struct Watch<'w> {
    pub timeout: Option<Duration>,
    /// May find a better error than a crash in the worker's log.
    pub explain: &'w dyn Fn(&str) -> Option<Error>,
    /// Once this holds, the worker is ended, and the job fails.
    pub has_done_enough: &'w dyn Fn() -> bool,
    /// Gets the end of the worker's log, however the job went.
    pub read_log: &'w dyn Fn(&str),
}

impl Default for Watch<'_> {
    fn default() -> Self {
        Self {
            timeout: None,
            explain: &|_| None,
            has_done_enough: &|| false,
            read_log: &|_| {},
        }
    }
}

pub fn isolate_watching<T: Serialize + DeserializeOwned>(
    watch: Watch<'_>,
    job: impl FnOnce() -> Result<T>,
) -> Result<T> {
    start(job)?.finish(watch)
}

/// Runs a job for each item, in workers that run side by side. `timeout` is for each of them.
pub fn isolate_each<I, T: Serialize + DeserializeOwned>(
    timeout: Option<Duration>,
    items: &[I],
    job: impl Fn(&I) -> Result<T>,
) -> Vec<Result<T>> {
    let started: Vec<Result<Started>> = items.iter().map(|item| start(|| job(item))).collect();
    started
        .into_iter()
        .map(|worker| {
            worker?.finish(Watch {
                timeout,
                ..Watch::default()
            })
        })
        .collect()
}

struct Started {
    child: Child,
    answer: File,
    since: Instant,
}

fn cannot_start(error: std::io::Error) -> Error {
    Error::environment(format!("cannot start a worker process: {error}"))
}

fn start<T: Serialize>(job: impl FnOnce() -> Result<T>) -> Result<Started> {
    let answer = process::memory_file().map_err(cannot_start)?;
    // Within `parallel::map` this error is dropped, and the job comes again.
    let alone = parallel::alone()
        .ok_or_else(|| Error::environment("a worker cannot start beside other threads"))?;
    let events = match process::fork(alone).map_err(cannot_start)? {
        Fork::Parent(child) => {
            return Ok(Started {
                child,
                answer,
                since: Instant::now(),
            });
        }
        Fork::Child { events } => events,
    };
    let nested = PARENT
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .replace(events);
    drop(nested);
    let answered = catch_unwind(AssertUnwindSafe(|| {
        let mut writer = BufWriter::new(&answer);
        rmp_serde::encode::write_named(&mut writer, &job()).is_ok() && writer.flush().is_ok()
    }));
    if !answered.unwrap_or(false) {
        process::exit(1);
    }
    process::release_output();
    tell(&Event::End);
    process::end_servers();
    process::exit(0)
}

impl Started {
    fn finish<T: DeserializeOwned>(self, watch: Watch<'_>) -> Result<T> {
        let outcome = self.answer(watch);
        if PARENT
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .is_none()
        {
            tell(&Event::End);
        }
        outcome
    }

    /// Waits for it, and leaves the progress that is shown as it is.
    fn answer<T: DeserializeOwned>(mut self, watch: Watch<'_>) -> Result<T> {
        let mut log = Log::default();
        let outcome = supervise(
            self.child,
            self.since,
            watch.timeout,
            watch.has_done_enough,
            &mut log,
        );
        let log = log.text();
        (watch.read_log)(&log);
        outcome.map_err(|crash| (watch.explain)(&log).unwrap_or(crash))?;
        self.answer.rewind().map_err(cannot_start)?;
        let damaged = |error| {
            Error::new(
                Fault::Crash,
                format!("the worker's answer is damaged: {error}"),
            )
        };
        rmp_serde::from_read::<_, Result<T>>(BufReader::new(self.answer)).map_err(damaged)?
    }
}

/// Passes events on until the child has answered, died or run out of time.
fn supervise(
    mut child: Child,
    started: Instant,
    timeout: Option<Duration>,
    has_done_enough: &dyn Fn() -> bool,
    log: &mut Log,
) -> Result<()> {
    const TICK_MS: u8 = 80;
    let mut unread = Vec::new();
    let mut doing = None;
    let mut chunk = vec![0; 1 << 16];
    let mut log_open = true;
    let mut events_open = true;
    let mut ending = None;
    loop {
        let watch = |open| {
            if open {
                PollFlags::POLLIN
            } else {
                PollFlags::empty()
            }
        };
        let mut ends = vec![PollFd::new(child.events.as_fd(), watch(events_open))];
        ends.extend(log_open.then(|| PollFd::new(child.log.as_fd(), PollFlags::POLLIN)));
        // An interrupted wait is just an early tick.
        let _ = poll(&mut ends, if ending.is_some() { 0 } else { TICK_MS });
        let ready = |index: usize| ends.get(index).and_then(PollFd::any).unwrap_or(false);
        let has_events = events_open && ready(0);
        let has_log = ready(1);

        if has_log {
            let count = child.log.read(&mut chunk).unwrap_or(0);
            log_open = count > 0;
            log.append(&chunk[..count]);
        }
        if has_events {
            let count = child.events.read(&mut chunk).unwrap_or(0);
            events_open = count > 0;
            unread.extend_from_slice(&chunk[..count]);
        }
        while let Some(end) = memchr::memchr(b'\n', &unread) {
            let line: Vec<u8> = unread.drain(..=end).collect();
            match serde_json::from_slice(&line) {
                Ok(Event::End) => {
                    child.let_go();
                    return Ok(());
                }
                Ok(event) => {
                    if let Event::Stage(stage) = &event {
                        doing = Some(stage.clone());
                    }
                    tell(&event);
                }
                Err(_) => {}
            }
        }

        let during = || {
            doing
                .as_ref()
                .map(|doing| format!(" while {doing}"))
                .unwrap_or_default()
        };
        if !has_events && !has_log {
            if let Some(ending) = &ending {
                return Err(log.explain(&format!("the worker {ending}{}", during())));
            }
            if has_done_enough() {
                return Err(Error::environment("the worker was ended early"));
            }
            // It may have answered just before it ended, so its pipes are read once more.
            ending = child.ending(!events_open);
            tell(&Event::Tick);
        }
        if interrupt::is_pending() {
            return Err(Error::environment("interrupted").with_code(INTERRUPTED));
        }
        if let Some(limit) = timeout.filter(|limit| started.elapsed() > *limit && !has_events) {
            let error = log.explain(&format!(
                "timed out after {} s{}",
                limit.as_secs_f64(),
                during()
            ));
            return Err(error
                .with_code(TIMEOUT)
                .with_help("raise --timeout to wait longer"));
        }
    }
}
