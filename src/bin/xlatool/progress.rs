//! Shows what a worker is doing: notes always, a spinner or a bar only on a terminal.

use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use xlatool::worker::Event;

use crate::terminal;

/// Quick work ends before anything is drawn.
const PATIENCE: Duration = Duration::from_millis(400);

/// Ticked by the worker's supervisor, since a thread of its own would outlive a fork.
static BAR: Mutex<Option<(ProgressBar, Instant)>> = Mutex::new(None);

/// A program may be read or compiled several times, and what is said about it needs saying once.
static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub fn show(event: &Event) {
    if let Event::Note(line) = event
        && !SAID
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(line.clone())
    {
        return;
    }
    let mut slot = BAR.lock().unwrap_or_else(PoisonError::into_inner);
    match (event, slot.as_ref()) {
        (Event::Note(line), Some((bar, _))) => bar.suspend(|| terminal::note(line)),
        (Event::Note(line), None) => terminal::note(line),
        (Event::Stage(doing), _) if std::io::stderr().is_terminal() => {
            let (bar, _) = slot.get_or_insert_with(|| (ProgressBar::hidden(), Instant::now()));
            bar.set_style(style("{spinner} {msg} ({elapsed})"));
            bar.set_message(doing.clone());
        }
        (Event::Progress { done, total }, Some((bar, _))) => {
            bar.set_style(style("{spinner} {msg} {bar:30} {pos}/{len} ({elapsed})"));
            bar.set_length(*total);
            bar.set_position(*done);
        }
        (Event::End, Some((bar, _))) => {
            bar.finish_and_clear();
            *slot = None;
        }
        _ => {}
    }
    if let Some((bar, _)) = slot
        .as_ref()
        .filter(|(_, since)| since.elapsed() > PATIENCE)
    {
        if bar.is_hidden() {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        bar.tick();
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}
