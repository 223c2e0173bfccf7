//! `xlatool opt --time-passes`

use std::time::Duration;

use xlatool::passes::Step;

use crate::terminal;

/// For each pass in the order of its first run: its runs, how many changed the module, and their
/// time.
#[derive(Default)]
pub struct Times {
    passes: Vec<(String, usize, usize, Duration)>,
    verifying: Duration,
}

impl Times {
    pub fn add(&mut self, step: &Step) {
        let index = self
            .passes
            .iter()
            .position(|(pass, ..)| *pass == step.pass)
            .unwrap_or_else(|| {
                self.passes
                    .push((step.pass.to_owned(), 0, 0, Duration::ZERO));
                self.passes.len() - 1
            });
        let (_, runs, changes, time) = &mut self.passes[index];
        (*runs, *changes, *time) = (
            *runs + 1,
            *changes + usize::from(step.changed),
            *time + step.running,
        );
        self.verifying += step.verifying;
    }

    pub fn print(&self) {
        let row = |name: &str,
                   runs: &dyn std::fmt::Display,
                   changes: &dyn std::fmt::Display,
                   time: Duration| {
            terminal::note(format_args!(
                "{name:22} {runs:>5} {changes:>8} {:>10.3}",
                time.as_secs_f64() * 1e3
            ));
        };
        terminal::note(format_args!(
            "{:22} {:>5} {:>8} {:>10}",
            "pass", "runs", "changed", "ms"
        ));
        self.passes
            .iter()
            .for_each(|(pass, runs, changes, time)| row(pass, runs, changes, *time));
        row("(verifier)", &"", &"", self.verifying);
        row(
            "total",
            &"",
            &"",
            self.verifying + self.passes.iter().map(|(.., time)| time).sum(),
        );
    }
}
