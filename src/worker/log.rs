//! Keeps the end of a worker's log, and picks from it the lines that explain a crash.

use std::io::Write;

use crate::support::error::{Error, Fault, clip};
use crate::support::settings;

#[derive(Default)]
pub struct Log(Vec<u8>);

impl Log {
    pub fn append(&mut self, bytes: &[u8]) {
        const KEPT_BYTES: usize = 1 << 17;
        if settings::get().verbose {
            let _ = std::io::stderr().write_all(bytes);
        }
        self.0.extend_from_slice(bytes);
        if self.0.len() > 2 * KEPT_BYTES {
            self.0.drain(..KEPT_BYTES);
        }
    }

    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.0)
    }

    pub fn explain(&self, what_happened: &str) -> Error {
        let words = fatal_lines(&self.text());
        let message = match words.is_empty() {
            true => what_happened.to_owned(),
            false => format!("{what_happened}; its last words:\n{words}"),
        };
        Error::new(Fault::Crash, message)
            .with_code("worker::crash")
            .with_help(
                "-v shows the whole log; `xlatool reduce --crash` shrinks a module that crashes \
                 XLA",
            )
    }
}

fn fatal_lines(log: &str) -> String {
    const MOST_LINES: usize = 6;
    let severity = |line: &str, level: char| {
        line.strip_prefix(level)
            .and_then(|rest| rest.get(..4))
            .is_some_and(|day| day.parse::<u16>().is_ok())
    };
    let is_noise = |line: &str| {
        let line = line.trim_start();
        line.is_empty()
            || line.starts_with(['@', '*'])
            || severity(line, 'I')
            || line.starts_with("WARNING: All log")
    };
    let lines: Vec<&str> = log.lines().filter(|line| !is_noise(line)).collect();
    let fatal = lines.iter().position(|line| severity(line, 'F'));
    let first = fatal.unwrap_or(lines.len().saturating_sub(MOST_LINES));
    lines[first..]
        .iter()
        .take(MOST_LINES)
        .map(|line| clip(line, 400))
        .collect::<Vec<_>>()
        .join("\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn starts_at_the_fatal_line_and_drops_the_stack() {
        let log = "I0000 1 a.cc:1] hello\nW0000 1 a.cc:2] hm\nF0000 1 b.cc:3] Check failed: \
                   x\n*** trace ***\n  @ 0x1 f\n";
        assert_eq!(super::fatal_lines(log), "F0000 1 b.cc:3] Check failed: x");
    }
}
