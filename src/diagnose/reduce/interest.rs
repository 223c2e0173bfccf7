//! What makes a module interesting: a user's command, a crash, a NaN, or two devices that disagree.

use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::diagnose::Reference;
use crate::exec::{Evaluator, Program, RunOptions};
use crate::formats::{self, Language};
use crate::hlo::Module;
use crate::source::Source;
use crate::support::error::{Error, Fault, Result, clip};
use crate::support::files;
use crate::support::interrupt;
use crate::support::settings;
use crate::tensor::first_difference;
use crate::tensor::{Tensor, Tolerance};

pub trait Test {
    /// The first module that it sees is the user's own.
    fn is_interesting(&mut self, module: &Module) -> Result<bool>;

    /// Why the last module was not.
    fn why_not(&self) -> String;
}

/// Runs a module within a time limit, on the same inputs for the same module.
pub type Runner<'a> = Box<dyn Fn(&Module, Option<Duration>) -> Result<Vec<Tensor>> + 'a>;

/// Runs a candidate in the language that it will be written in, so that `run` on the reduced file
/// takes the same route.
pub fn runner<'a>(
    evaluator: &'a Evaluator,
    language: Language,
    inputs: &'a super::CandidateInputs<'a>,
) -> Runner<'a> {
    Box::new(move |module, timeout| {
        let evaluator = Evaluator {
            timeout,
            ..evaluator.clone()
        };
        let inputs = inputs.of(module)?;
        if language.is_hlo() {
            return evaluator.module(module, &inputs);
        }
        let text = Source::from_bytes(&module.name, formats::write(module, Language::Stablehlo)?)?;
        evaluator.program(&evaluator.read(text)?, &inputs)
    })
}

/// Runs a candidate op by op. `tested` is the evaluator that it is compared with.
pub fn reference_runner<'a>(
    reference: &'a Reference,
    tested: &'a Evaluator,
    inputs: &'a super::CandidateInputs<'a>,
) -> Runner<'a> {
    Box::new(move |module, timeout| {
        let mut options = RunOptions {
            build: tested.build.clone(),
            timeout,
            ..RunOptions::default()
        };
        options.build.no_cache = true;
        let chain = [Program::from_module(module.clone())?];
        let devices = std::slice::from_ref(&tested.device);
        Ok(reference
            .run(&chain, devices, &inputs.of(module)?, &options)?
            .results)
    })
}

/// A candidate may loop for ever. Unless the user sets a limit, it comes from how long the first
/// test took.
struct TimeLimit(Option<Duration>);

impl TimeLimit {
    fn within<T>(&mut self, work: impl FnOnce(Option<Duration>) -> T) -> T {
        let start = Instant::now();
        let outcome = work(self.0);
        self.0
            .get_or_insert_with(|| Duration::from_secs(10) + 5 * start.elapsed());
        outcome
    }
}

/// A shell command that gets the candidate's path as `$1`, and exits 0 while it is interesting.
pub struct ShellTest<'a> {
    command: String,
    file_name: String,
    encode: &'a dyn Fn(&Module) -> Result<Vec<u8>>,
    patience: TimeLimit,
    last_ending: String,
}

impl<'a> ShellTest<'a> {
    pub fn new(
        command: &str,
        extension: &str,
        encode: &'a dyn Fn(&Module) -> Result<Vec<u8>>,
        timeout: Option<Duration>,
    ) -> Self {
        // A script named alone is given the path.
        let names_path = ["$1", "${1", "$@", "$*"]
            .iter()
            .any(|argument| command.contains(argument));
        let command = if names_path {
            command.to_owned()
        } else {
            format!("{command} \"$1\"")
        };
        let file_name = format!("candidate.{extension}");
        Self {
            command,
            file_name,
            encode,
            patience: TimeLimit(timeout),
            last_ending: String::new(),
        }
    }
}

impl Test for ShellTest<'_> {
    fn is_interesting(&mut self, module: &Module) -> Result<bool> {
        let is_first = self.last_ending.is_empty();
        let content = match (self.encode)(module) {
            Err(error) if is_first || error.fault() == Fault::Environment => return Err(error),
            Err(_) => return Ok(false),
            Ok(content) => content,
        };
        let failed = |error| Error::environment(format!("cannot run the test: {error}"));
        let hold = interrupt::SignalGuard::new();
        let folder = files::scratch_folder()?;
        let path = folder.path().join(&self.file_name);
        let log = folder.path().join("log");
        std::fs::write(&path, content).map_err(|error| files::cannot_write(&path, &error))?;

        let mut shell = crate::worker::command("sh");
        shell
            .args(["-c", &self.command, "test"])
            .arg(&path)
            .stdin(Stdio::null());
        if settings::get().verbose {
            shell.stdout(std::io::stderr());
        } else {
            shell
                .stdout(Stdio::null())
                .stderr(std::fs::File::create(&log).map_err(failed)?);
        }
        let status = self
            .patience
            .within(|timeout| crate::worker::wait(&mut shell, timeout, &hold))
            .map_err(failed)?;
        let said = if is_first {
            std::fs::read_to_string(&log).unwrap_or_default()
        } else {
            String::new()
        };
        let ending = status.map_or("ran out of time".to_owned(), |status| {
            format!("ended with {status}")
        });
        self.last_ending = format!("`{}` {ending}\n{}", self.command, clip(&said, 1000))
            .trim_end()
            .to_owned();
        Ok(status.is_some_and(|status| status.success()))
    }

    fn why_not(&self) -> String {
        self.last_ending.clone()
    }
}

/// Foreign code crashes as it did on the first module.
pub struct Crash<'a> {
    run: Runner<'a>,
    patience: TimeLimit,
    first: Option<String>,
    last_outcome: String,
}

impl<'a> Crash<'a> {
    pub fn new(run: Runner<'a>, timeout: Option<Duration>) -> Self {
        Self {
            run,
            patience: TimeLimit(timeout),
            first: None,
            last_outcome: String::new(),
        }
    }
}

impl Test for Crash<'_> {
    fn is_interesting(&mut self, module: &Module) -> Result<bool> {
        self.last_outcome = match self.patience.within(|timeout| (self.run)(module, timeout)) {
            Err(error) if error.fault() == Fault::Crash => {
                let signature = crash_signature(&error);
                return Ok(*self.first.get_or_insert_with(|| signature.clone()) == signature);
            }
            Err(error) if error.fault() == Fault::Environment && self.first.is_none() => {
                return Err(error);
            }
            Err(error) => format!("it is refused without a crash: {}", error.message()),
            Ok(_) => "it runs without a crash".to_owned(),
        };
        Ok(false)
    }

    fn why_not(&self) -> String {
        self.last_outcome.clone()
    }
}

/// The place of the failed check in XLA's source, else how the worker ended. The rest names
/// instructions, which change.
fn crash_signature(error: &Error) -> String {
    let is_place =
        |word: &&str| word.ends_with(']') && (word.contains(".cc:") || word.contains(".h:"));
    let fatal = error
        .message()
        .lines()
        .filter(|line| line.starts_with('F'))
        .flat_map(str::split_whitespace)
        .find(is_place);
    fatal
        .or(error.message().split([';', '\n']).next())
        .unwrap_or_default()
        .to_owned()
}

/// Two devices both run the module, and their results differ.
pub struct Mismatch<'a> {
    runs: [Runner<'a>; 2],
    tolerance: Tolerance,
    patience: TimeLimit,
    has_run: bool,
}

impl<'a> Mismatch<'a> {
    pub fn new(runs: [Runner<'a>; 2], tolerance: Tolerance, timeout: Option<Duration>) -> Self {
        Self {
            runs,
            tolerance,
            patience: TimeLimit(timeout),
            has_run: false,
        }
    }
}

impl Test for Mismatch<'_> {
    fn is_interesting(&mut self, module: &Module) -> Result<bool> {
        let [first, second] = &self.runs;
        let both = self
            .patience
            .within(|timeout| Ok((first(module, timeout)?, second(module, timeout)?)));
        match (both, std::mem::replace(&mut self.has_run, true)) {
            (Ok((got, want)), _) => Ok(first_difference(&got, &want, self.tolerance).is_some()),
            (Err(error), false) => Err(error),
            (Err(_), true) => Ok(false),
        }
    }

    fn why_not(&self) -> String {
        "the two devices agree on it".to_owned()
    }
}

/// A result has a NaN, though no input has.
pub struct MakesNan<'a> {
    run: Runner<'a>,
    inputs: &'a super::CandidateInputs<'a>,
    patience: TimeLimit,
    last_outcome: &'static str,
}

impl<'a> MakesNan<'a> {
    pub fn new(
        run: Runner<'a>,
        inputs: &'a super::CandidateInputs<'a>,
        timeout: Option<Duration>,
    ) -> Self {
        Self {
            run,
            inputs,
            patience: TimeLimit(timeout),
            last_outcome: "",
        }
    }
}

impl Test for MakesNan<'_> {
    fn is_interesting(&mut self, module: &Module) -> Result<bool> {
        let has_nan = |arrays: &[Tensor]| arrays.iter().any(|array| array.summary().nan_count > 0);
        let is_first = self.last_outcome.is_empty();
        self.last_outcome = "an input has a NaN already";
        if has_nan(&self.inputs.of(module)?) {
            return Ok(false);
        }
        self.last_outcome = "no result has a NaN";
        match self.patience.within(|timeout| (self.run)(module, timeout)) {
            Err(error) if is_first => Err(error),
            outcome => Ok(outcome.is_ok_and(|results| has_nan(&results))),
        }
    }

    fn why_not(&self) -> String {
        self.last_outcome.to_owned()
    }
}
