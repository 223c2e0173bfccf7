//! Runs many jobs, each in a worker of its own, a few at a time.

use std::io::{Read, Seek};
use std::os::fd::AsFd;
use std::sync::PoisonError;

use nix::poll::{PollFd, PollFlags, poll};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Event, INTERRUPTED, PARENT, Started, cannot_start, memory_file, start, tell};
use crate::support::error::{Error, Result};

/// A job's result, and the notes that it made on the way.
pub type Noted<T> = (Result<T>, Vec<String>);

/// Gives the results in the items' order. A job that crashes fails alone. `doing` names the work
/// beside its progress.
pub fn isolate_all<I, T: Serialize + DeserializeOwned>(
    doing: &str,
    items: &[I],
    at_once: usize,
    job: impl Fn(&I) -> Result<T>,
) -> Result<Vec<Noted<T>>> {
    const TICK_MS: u8 = 80;
    let mut results: Vec<(usize, Noted<T>)> = Vec::new();
    let mut running: Vec<(usize, Started)> = Vec::new();
    let mut waiting = items.iter().enumerate();
    tell(&Event::Stage(doing.to_owned()));
    while results.len() < items.len() {
        for (index, item) in waiting.by_ref().take(at_once - running.len()) {
            running.push((index, start(|| quietly(|| job(item)))?));
        }
        // A quiet worker says nothing until it has ended. One that prints is waited for, lest it block.
        let pipes = running
            .iter()
            .flat_map(|(_, it)| [&it.child.events, &it.child.log]);
        let mut ends = Vec::from_iter(pipes.map(|it| PollFd::new(it.as_fd(), PollFlags::POLLIN)));
        let _ = poll(&mut ends, TICK_MS);
        if let Some(ended) = ends.iter().position(|end| end.any().unwrap_or(false)) {
            let (index, worker) = running.swap_remove(ended / 2);
            let outcome = worker.answer(super::Watch::default());
            results.push((
                index,
                outcome.unwrap_or_else(|crash| (Err(crash), Vec::new())),
            ));
        }
        if crate::support::interrupt::is_pending() {
            return Err(Error::environment("interrupted").with_code(INTERRUPTED));
        }
        tell(&Event::Progress {
            done: results.len() as u64,
            total: items.len() as u64,
        });
    }
    tell(&Event::End);
    results.sort_by_key(|&(index, _)| index);
    Ok(results.into_iter().map(|(_, noted)| noted).collect())
}

/// Within a worker: keeps the job's events from the parent, whose progress they would disturb.
fn quietly<T>(job: impl FnOnce() -> Result<T>) -> Result<Noted<T>> {
    let swap = |file| {
        std::mem::replace(
            &mut *PARENT.lock().unwrap_or_else(PoisonError::into_inner),
            file,
        )
    };
    let mut events = memory_file().map_err(cannot_start)?;
    let parent = swap(Some(events.try_clone().map_err(cannot_start)?));
    let outcome = job();
    swap(parent);
    let mut told = String::new();
    (events
        .rewind()
        .and_then(|()| events.read_to_string(&mut told)))
    .map_err(cannot_start)?;
    let note = |line| match serde_json::from_str(line) {
        Ok(Event::Note(note)) => Some(note),
        _ => None,
    };
    Ok((outcome, told.lines().filter_map(note).collect()))
}
