//! What a check finds on one candidate, and what tells one failure from another.

use std::fmt;

use serde::Serialize;

use crate::diagnose::trial::first_line;
use crate::support::error::{Error, clip};
use crate::worker;

#[derive(Clone, Serialize)]
pub struct Finding {
    /// `None` for a candidate that cannot be judged.
    pub holds: Option<bool>,
    pub detail: String,
    /// Equal for two failures of one kind. A check that can fail in only one way has none.
    #[serde(skip)]
    pub(super) signature: Option<String>,
}

impl Finding {
    pub(super) fn judged(holds: bool, detail: impl Into<String>) -> Self {
        Self {
            holds: Some(holds),
            ..Self::skipped(detail)
        }
    }

    pub(super) fn skipped(detail: impl Into<String>) -> Self {
        Self {
            holds: None,
            detail: detail.into(),
            signature: None,
        }
    }

    pub(super) fn failed(detail: impl Into<String>, signature: String) -> Self {
        Self {
            signature: Some(signature),
            ..Self::judged(false, detail)
        }
    }

    /// The failure of a program that does not compile or run.
    pub(super) fn of_error(error: &Error) -> Self {
        if error.code() == Some(worker::TIMEOUT) {
            return Self::failed(first_line(error), masked(first_line(error)));
        }
        // The first line of an abort is the same for all, and XLA's fatal line tells which it is.
        let fatal = error.message().lines().skip(1).find_map(|line| {
            let (_, complaint) = line.strip_prefix('F')?.split_once("] ")?;
            Some(format!("the compiler aborts: {complaint}"))
        });
        let detail = fatal.unwrap_or_else(|| first_line(error).to_owned());
        let signature = masked(&detail);
        Self::failed(detail, signature)
    }
}

/// The plain words that a message starts with. Names of instructions, shapes and places in XLA's
/// source change from one candidate to the next, and so does the context that XLA puts in front.
fn masked(message: &str) -> String {
    const MOST_WORDS: usize = 24;
    let complaint = message.rsplit_once("]: ").map_or(message, |(_, rest)| rest);
    let before_instruction = complaint.split('%').next().unwrap_or_default();
    let is_plain = |word: &&str| !word.contains(|c: char| c.is_ascii_digit() || "./".contains(c));
    let words = before_instruction.split_whitespace().filter(is_plain);
    Vec::from_iter(words.take(MOST_WORDS)).join(" ")
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self.holds {
            Some(true) => "holds",
            Some(false) => "fails",
            None => "skipped",
        })?;
        if self.detail.is_empty() {
            Ok(())
        } else {
            write!(out, " ({})", clip(&self.detail, 160))
        }
    }
}

#[test]
fn names_and_places_do_not_make_another_failure() {
    let signature = |message: &str| Finding::of_error(&Error::input(message)).signature;
    let abort = |line: &str| signature(&format!("the worker aborted; its last words:\n{line}"));
    assert_eq!(
        abort("F0101 7 a.cc:10] Check failed: is_fused add.3"),
        abort("F0202 9 a.cc:12] Check failed: is_fused add.17")
    );
    assert_ne!(
        abort("F0101 7 a.cc:10] Check failed: is_fused add.3"),
        abort("F0101 7 a.cc:10] Check failed: has_layout add.3")
    );
    assert_eq!(
        signature("INTERNAL: during context [one]: Expected f32[6]: %a = add()"),
        signature("INTERNAL: during context [two]: Expected f32[8]: %b = pad()")
    );
}
