//! One transformation over every module of a folder: what changed, what agrees, and what it gains.
//!
//! Invariant: each module has a worker of its own, so one that crashes fails alone.
//! Invariant: nothing else runs while a module is timed.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::compare::{self, Rounds};
use super::equivalence::NOT_EQUIVALENT;
use super::pairing;
use super::transform::{Form, Transform};
use super::trial::Trial;
use crate::exec::{Inputs, RunOptions};
use crate::formats::{self, Language};
use crate::source::{Format, Source};
use crate::support::error::{Error, Fault, Result};
use crate::support::{files, inputs};
use crate::worker;

pub struct Experiment<'a> {
    pub transform: &'a Transform<'a>,
    pub folder: &'a Path,
    /// Gets each module that did not fail, under the same path.
    pub output: Option<&'a Path>,
    pub language: Option<Language>,
    pub jobs: usize,
    pub is_timed: bool,
}

/// The field names are those of `opt FOLDER --json`. What is unknown is `None`.
#[derive(Default, Serialize, Deserialize)]
pub struct Row {
    pub file: String,
    pub changed: Option<bool>,
    pub agrees: Option<bool>,
    /// The new time over the old.
    pub time_ratio: Option<f64>,
    pub time_ratio_interval: Option<[f64; 2]>,
    /// The compiler whose passes ran.
    pub compiler: Option<String>,
    pub output: Option<String>,
    pub error: Option<String>,
}

pub struct Report {
    pub rows: Vec<Row>,
    /// Why the experiment as a whole fails.
    pub verdict: Result<()>,
}

#[derive(Serialize, Deserialize)]
struct Done {
    is_changed: bool,
    matched: Vec<bool>,
    agreement: Option<Result<()>>,
    /// The ending of its file, where that is in another language now.
    ending: Option<String>,
}

impl Experiment<'_> {
    pub fn run(&self, modules: &[PathBuf]) -> Result<Report> {
        modules.iter().try_for_each(|path| inputs::protect(path))?;
        let scratch = files::scratch_folder()?;
        let staged = |index: usize| scratch.path().join(index.to_string());
        let numbered = Vec::from_iter(modules.iter().enumerate());
        let job = |&(index, path): &(usize, &PathBuf)| self.transform_one(path, &staged(index));
        let results = worker::isolate_all("transforming", &numbered, self.jobs, job)?;
        let mut rows = Vec::new();
        let mut matches = Vec::new();
        let mut taken = HashSet::new();
        let mut worst = Fault::Input;
        for ((index, path), (result, notes)) in numbered.into_iter().zip(results) {
            let file = path.display().to_string();
            for note in notes {
                worker::note(format!("{file}: {note}"));
            }
            let mut row = Row {
                file,
                compiler: self.transform.xla.compiler_in_use().map(str::to_owned),
                ..Row::default()
            };
            let ending = result.as_ref().ok().and_then(|done| done.ending.as_deref());
            let destination = self.destination(path, ending, &mut taken);
            let outcome = result.and_then(|done| {
                row.changed = Some(done.is_changed);
                row.agrees = agrees(done.agreement.as_ref());
                matches.push(done.matched);
                done.agreement.unwrap_or(Ok(()))
            });
            match destination {
                Some(destination) if outcome.is_ok() => {
                    deliver(&staged(index), &destination)?;
                    row.output = Some(destination.display().to_string());
                }
                Some(destination) if destination.exists() => worker::note(format!(
                    "warning: {} is an earlier file, and not the result for {}",
                    destination.display(),
                    row.file
                )),
                _ => {}
            }
            if let Err(error) = outcome {
                worst = if error.fault() == Fault::Environment {
                    Fault::Environment
                } else {
                    worst
                };
                row.error = Some(error.message().to_owned());
            }
            rows.push(row);
        }
        if self.is_timed {
            self.time_all(&mut rows, modules, staged)?;
        }
        let failed = rows.iter().filter(|row| row.error.is_some()).count();
        let verdict = match failed {
            0 => self
                .transform
                .require_matches(matches.iter().map(Vec::as_slice)),
            _ => Err(failure(&rows, failed).with_fault(worst)),
        };
        Ok(Report { rows, verdict })
    }

    fn transform_one(&self, path: &Path, staged: &Path) -> Result<Done> {
        let source = Source::read(path)?;
        let own = match formats::is_export(&source) {
            true => Language::Export,
            false => Language::of(&source)?,
        };
        // It is written as HLO text.
        let is_text_proto = source.format()? == Format::HloProtoText;
        let form = match self.language {
            None | Some(Language::Export) if own == Language::Export => Form::SameExport,
            None if is_text_proto => Form::Preferred(own),
            None => Form::Own(own),
            Some(language) => Form::Stated(language),
        };
        let done = self.transform.apply(&source, form, &mut |_| {})?;
        let is_same_form = done.language == own && !is_text_proto;
        let bytes = match is_same_form {
            true => source.compress_like_original(done.bytes)?,
            false => done.bytes,
        };
        files::write_atomic(staged, &bytes)?;
        Ok(Done {
            is_changed: done.is_changed,
            matched: done.matched,
            agreement: done.agreement,
            ending: (!is_same_form).then(|| done.language.extension().to_owned()),
        })
    }

    /// A new ending goes after the old one where two modules would else share a name.
    fn destination(
        &self,
        path: &Path,
        ending: Option<&str>,
        taken: &mut HashSet<PathBuf>,
    ) -> Option<PathBuf> {
        let same = self.output?.join(path.strip_prefix(self.folder).ok()?);
        let Some(ending) = ending else {
            return Some(same);
        };
        let renamed = same.with_extension(ending);
        let is_free = !path.with_extension(ending).exists() && taken.insert(renamed.clone());
        Some(if is_free {
            renamed
        } else {
            same.with_added_extension(ending)
        })
    }

    fn time_all(
        &self,
        rows: &mut [Row],
        modules: &[PathBuf],
        staged: impl Fn(usize) -> PathBuf,
    ) -> Result<()> {
        let is_due = |row: &Row| row.changed == Some(true) && row.error.is_none();
        let due = Vec::from_iter((0..rows.len()).filter(|&index| is_due(&rows[index])));
        let job = |&index: &usize| self.time(&modules[index], &staged(index));
        for (&index, (result, _)) in due.iter().zip(worker::isolate_all("timing", &due, 1, job)?) {
            let row = &mut rows[index];
            match result {
                Ok((ratio, interval)) => {
                    (row.time_ratio, row.time_ratio_interval) = (Some(ratio), Some(interval))
                }
                Err(error) => row.error = Some(format!("timing: {}", error.message())),
            }
        }
        Ok(())
    }

    fn time(&self, old: &Path, new: &Path) -> Result<(f64, [f64; 2])> {
        const BUDGET: Duration = Duration::from_secs(10);
        let evaluator = &self.transform.evaluator;
        let (inputs, tolerance) = (self.transform.equivalence.clone())
            .unwrap_or_else(|| (Inputs::default(), Default::default()));
        let [old, new] = [old, new].map(|path| evaluator.read(Source::read(path)?));
        let programs = [old?, new?];
        let arguments = pairing::shared_arguments(&programs[0], &programs[1], &inputs)?;
        let trials = [0, 1].map(|side| Trial {
            program: &programs[side],
            arguments: &arguments[side],
            device: evaluator.device.clone(),
            options: RunOptions {
                build: evaluator.build.clone(),
                timeout: evaluator.timeout,
                ..RunOptions::default()
            },
        });
        let time = compare::compare(
            trials.each_ref(),
            tolerance,
            Rounds::new(None, BUDGET),
            false,
        )?
        .time;
        Ok((time.ratio, time.ratio_interval))
    }
}

fn agrees(agreement: Option<&Result<()>>) -> Option<bool> {
    match agreement? {
        Ok(()) => Some(true),
        Err(error) if error.code() == Some(NOT_EQUIVALENT) => Some(false),
        Err(_) => None,
    }
}

fn deliver(staged: &Path, destination: &Path) -> Result<()> {
    destination.parent().map_or(Ok(()), files::create_folder)?;
    files::write_atomic(destination, &files::read(staged)?)
}

fn failure(rows: &[Row], failed: usize) -> Error {
    let differing = rows.iter().filter(|row| row.agrees == Some(false)).count();
    let (all, others) = (rows.len(), failed - differing);
    let message = format!(
        "of {all} modules, {differing} changed their results, and {others} failed or could not be \
         checked"
    );
    match differing {
        0 if rows
            .iter()
            .all(|row| row.changed.is_none() || row.error.is_none()) =>
        {
            Error::input(message)
        }
        0 => Error::input(message).with_help("--no-check transforms modules that cannot run here"),
        _ => Error::input(message).with_code(NOT_EQUIVALENT),
    }
}
