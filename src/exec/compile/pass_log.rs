//! Which of XLA's passes run on a program, and for how long. XLA tells that only in its log.

use std::collections::BTreeMap;
use std::io::{Read, Seek, Write};
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::kernel_log::{self, Entry, KernelCompileTime, LineCompileTime, Owners};
use super::{Session, with_retries};
use crate::exec::plan::{BuildOptions, Plan};
use crate::support::error::{Error, Result};
use crate::worker;

const DAY_SECONDS: f64 = 86_400.0;

/// Our own lines in the log. The time follows.
const STARTED: &str = "xlatool starts compiling at ";
const ENDED: &str = "xlatool has compiled at ";

/// One run of a pass. Times are seconds of the day.
struct PassRun {
    name: String,
    start: f64,
    end: f64,
    /// The run that it is part of.
    parent: Option<usize>,
    is_pipeline: bool,
    /// The log does not tell of its end.
    is_open: bool,
}

pub struct PassLog {
    runs: Vec<PassRun>,
    text: String,
    /// When the worker ended.
    closed_at: f64,
    /// The instruction of each kernel, or why compiling did not end.
    pub outcome: Result<Owners>,
}

/// The four parts add up to the whole.
#[derive(Serialize)]
pub struct PassTimes {
    pub compile_ms: f64,
    /// Reading the module, and converting it to HLO.
    pub import_ms: f64,
    pub passes_ms: f64,
    pub autotuning_ms: f64,
    /// All that is no pass: scheduling, buffer assignment, LLVM, and assembling.
    pub code_generation_ms: f64,
    /// The slowest first, each without the passes inside it.
    pub passes: Vec<PassTime>,
    /// The slowest first. They are generated side by side, so their sum can exceed the phase.
    pub kernels: Vec<KernelCompileTime>,
    /// Their sums by source line.
    pub lines: Vec<LineCompileTime>,
    /// After a timeout. The times then go up to there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running: Option<Running>,
    #[serde(skip)]
    pub timeout: Option<Error>,
}

#[derive(Serialize)]
pub struct Running {
    pub phase: &'static str,
    pub pass: Option<String>,
}

#[derive(Serialize)]
pub struct PassTime {
    pub name: String,
    pub runs: usize,
    pub ms: f64,
}

impl PassLog {
    /// A compilation that fails still has the passes up to there.
    pub fn record(
        plan: &Plan<'_>,
        options: &BuildOptions,
        timeout: Option<Duration>,
    ) -> Result<Self> {
        let failed = |error| Error::environment(format!("cannot keep the compiler's log: {error}"));
        let mut file = worker::memory_file().map_err(failed)?;
        let options = BuildOptions {
            no_cache: true,
            ..options.clone()
        };
        let outcome = with_retries(
            std::slice::from_ref(plan),
            &options,
            &|plans, options, shortcuts| {
                let plan = &plans[0];
                worker::isolate(timeout, || {
                    let modules = format!("hlo_pass_pipeline=1,{}", kernel_log::LOGGED);
                    worker::log_to(
                        &file,
                        &[
                            ("TF_CPP_MIN_LOG_LEVEL", "0"),
                            ("TF_CPP_VMODULE", &modules),
                            ("TZ", "UTC"),
                        ],
                    )
                    .map_err(failed)?;
                    let session = Session::open(&[plan], options, 0, shortcuts)?;
                    session.register(plan, options)?;
                    let mark = |what| (&file).write_all(format!("\n{what}{}\n", now()).as_bytes());
                    mark(STARTED).map_err(failed)?;
                    let built = session.build(plan, options)?;
                    mark(ENDED).map_err(failed)?;
                    let module = built.executable.optimized_module();
                    Ok(module.map_or(Owners::default(), |module| Owners::of(&module)))
                })
            },
        );
        let mut log = Vec::new();
        file.rewind()
            .and_then(|()| file.read_to_end(&mut log))
            .map_err(failed)?;
        let text = String::from_utf8_lossy(&log).into_owned();
        Ok(Self::new(text, now(), outcome))
    }

    fn new(text: String, closed_at: f64, outcome: Result<Owners>) -> Self {
        Self {
            runs: read(&text),
            text,
            closed_at,
            outcome,
        }
    }

    fn mark(&self, what: &str) -> Option<f64> {
        let mut lines = self.text.lines();
        lines.find_map(|line| line.strip_prefix(what)?.parse().ok())
    }

    /// Lets the passes that a timeout has cut short go on to `end`. Gives the innermost.
    fn extend_open_runs(&mut self, end: f64) -> Option<usize> {
        // A pipeline that is no pass of another stays open when it is done.
        let is_running = |run: &PassRun| run.is_open && !run.is_pipeline;
        let innermost = self.runs.iter().rposition(is_running)?;
        let mut next = Some(innermost);
        while let Some(run) = next.map(|at| &mut self.runs[at]) {
            (run.end, next) = (end, run.parent);
        }
        Some(innermost)
    }

    /// Each once, in the order of their first runs.
    pub fn names(&self, with_pipelines: bool) -> Vec<String> {
        let mut seen = rustc_hash::FxHashSet::default();
        let runs = self
            .runs
            .iter()
            .filter(|run| with_pipelines || !run.is_pipeline);
        runs.filter(|run| seen.insert(&run.name))
            .map(|run| run.name.clone())
            .collect()
    }

    /// After a timeout, `dumped` is asked for the instructions of the kernels.
    pub fn times(mut self, dumped: impl FnOnce() -> Owners) -> Result<PassTimes> {
        let (start, ended) = (self.mark(STARTED), self.mark(ENDED));
        let (owners, timeout) = match std::mem::replace(&mut self.outcome, Ok(Owners::default())) {
            Ok(owners) => (owners, None),
            Err(error) if error.code() == Some(worker::TIMEOUT) && start.is_some() => {
                (dumped(), Some(error))
            }
            Err(error) => return Err(error),
        };
        let end = ended.unwrap_or(self.closed_at);
        let start = start.unwrap_or(end);
        let cut_at = ended.is_none().then_some(end);
        let running_pass = cut_at.and_then(|end| self.extend_open_runs(end));
        let ms = |from: f64, to: f64| 1e3 * (to - from).rem_euclid(DAY_SECONDS);
        let mut own: Vec<f64> = self.runs.iter().map(|run| ms(run.start, run.end)).collect();
        // What an autotuner compiles to try it out is part of the tuning.
        let mut tuners: Vec<Option<usize>> = Vec::new();
        for (index, run) in self.runs.iter().enumerate() {
            let is_tuner = !run.is_pipeline
                && ["autotun", "algorithm-picker", "config-assign"]
                    .iter()
                    .any(|word| run.name.contains(word));
            let outer = run.parent.and_then(|parent| tuners[parent]);
            tuners.push(outer.or(is_tuner.then_some(index)));
            if let Some(parent) = run.parent
                && outer.is_none()
            {
                own[parent] -= ms(run.start, run.end);
            }
        }
        let mut sums: BTreeMap<&str, (usize, f64)> = BTreeMap::new();
        let (mut passes_ms, mut autotuning_ms) = (0.0, 0.0);
        for (index, run) in self.runs.iter().enumerate() {
            match tuners[index] {
                Some(tuner) if tuner != index => continue,
                Some(_) => autotuning_ms += own[index],
                None => passes_ms += own[index],
            }
            // Between its passes, a pipeline runs XLA's verifier.
            let (runs, total) = sums
                .entry(if run.is_pipeline {
                    "(verifying, between passes)"
                } else {
                    &run.name
                })
                .or_default();
            (*runs, *total) = (*runs + 1, *total + own[index]);
        }
        let pass = |(name, (runs, ms)): (&str, (usize, f64))| PassTime {
            name: name.to_owned(),
            runs,
            ms,
        };
        let mut passes: Vec<PassTime> = sums.into_iter().map(pass).collect();
        passes.sort_by(|a, b| b.ms.total_cmp(&a.ms));
        let compile_ms = ms(start, end);
        let first_pass = self.runs.first().map(|first| first.start).or(cut_at);
        let import_ms = first_pass.map_or(0.0, |first| ms(start, first));
        let code_generation_ms = (compile_ms - import_ms - passes_ms - autotuning_ms).max(0.0);
        let tuning = tuners.iter().enumerate();
        let tuning = Vec::from_iter(tuning.filter(|&(index, &tuner)| tuner == Some(index)));
        let is_own = |entry: &Entry<'_>| {
            let mut runs = tuning.iter().map(|&(index, _)| &self.runs[index]);
            !runs.any(|run| ms(run.start, entry.time) <= ms(run.start, run.end))
        };
        let kernels = kernel_log::kernels(entries(&self.text).filter(is_own), &owners, cut_at, ms);
        let running = cut_at.map(|_| Running {
            phase: match running_pass {
                Some(run) if tuners[run].is_some() => "autotuning",
                Some(_) => "HLO passes",
                None if self.runs.is_empty() => "import",
                None => "code generation",
            },
            pass: running_pass.map(|run| self.runs[tuners[run].unwrap_or(run)].name.clone()),
        });
        let timeout =
            timeout.map(|error| running.iter().fold(error, |error, at| at.explain(&error)));
        Ok(PassTimes {
            lines: kernel_log::lines(&kernels),
            kernels,
            running,
            timeout,
            compile_ms,
            import_ms,
            passes_ms,
            autotuning_ms,
            code_generation_ms,
            passes,
        })
    }
}

impl Running {
    fn explain(&self, timeout: &Error) -> Error {
        let pass = self.pass.as_ref().map(|pass| format!(", in {pass}"));
        let (what, phase) = (timeout.message(), self.phase);
        let message = format!("{what}, during {phase}{}", pass.unwrap_or_default());
        Error::new(timeout.fault(), message)
            .with_code(worker::TIMEOUT)
            .with_help(timeout.help().unwrap_or_default())
    }
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs_f64()
        % DAY_SECONDS
}

/// `I1229 07:51:07.098622 14253 hlo_pass_pipeline.cc:208] TEXT` gives the time, the thread and the
/// text. Some builds put all seconds since 1970 in the time's last part.
fn entry(line: &str) -> Option<Entry<'_>> {
    let (head, text) = line
        .split_once("] ")
        .filter(|(head, _)| head.contains(".cc:"))?;
    let mut words = head.split_whitespace();
    let parts = words
        .find(|word| word.matches(':').count() >= 2)?
        .trim_end_matches(':')
        .split(':');
    let seconds = parts
        .map(str::parse::<f64>)
        .try_fold(0.0, |sum, part| part.map(|part| 60.0 * sum + part));
    Some(Entry {
        time: seconds.ok()? % DAY_SECONDS,
        thread: words.next()?,
        text: text.trim(),
    })
}

/// A line without a head continues the entry before it.
fn entries(log: &str) -> impl Iterator<Item = Entry<'_>> {
    let mut last = None;
    log.lines().filter_map(move |text| {
        last = entry(text).or(last.map(|last| Entry { text, ..last }));
        last
    })
}

/// XLA numbers the instances of one pass through the whole process, so the number means nothing in
/// another compilation.
pub(super) fn without_counter(name: &str) -> &str {
    const COUNTED: &str = "apply-xla-transforms";
    let number = name
        .strip_prefix(COUNTED)
        .and_then(|rest| rest.strip_prefix('-'));
    match number.is_some_and(|number| number.parse::<u64>().is_ok()) {
        true => COUNTED,
        false => name,
    }
}

/// Only the thread that compiles the program counts. Others work for one of its passes.
fn read(log: &str) -> Vec<PassRun> {
    let mut runs: Vec<PassRun> = Vec::new();
    let mut open: Vec<usize> = Vec::new();
    let mut main = None;
    let lines = log.lines();
    let lines = lines.filter(|line| line.contains("hlo_pass_pipeline.cc"));
    for Entry { time, thread, text } in lines.filter_map(entry) {
        if *main.get_or_insert(thread) != thread {
            continue;
        }
        let begin = |name: &str, parent, is_pipeline| PassRun {
            name: without_counter(name).to_owned(),
            start: time,
            end: time,
            parent,
            is_pipeline,
            is_open: false,
        };
        if let Some((_, name)) = text
            .strip_prefix("Running HLO pass pipeline on module")
            .and_then(|rest| rest.split_once(": "))
        {
            // A pipeline that is no pass of another has no line for its end.
            while open.last().is_some_and(|&last| {
                runs[last].is_pipeline
                    && runs[last]
                        .parent
                        .is_none_or(|parent| runs[parent].name != runs[last].name)
            }) {
                open.pop();
            }
            if let Some(&outer) = open.last().filter(|&&outer| runs[outer].name == name) {
                runs[outer].is_pipeline = true;
            }
            runs.push(begin(name, open.last().copied(), true));
            open.push(runs.len() - 1);
        } else if let Some((name, _)) = text
            .strip_prefix("HLO pass: ")
            .and_then(|rest| rest.rsplit_once(" time: "))
        {
            open.iter().for_each(|&run| runs[run].end = time);
            let is_it = |&run: &usize| {
                runs[run].name == without_counter(name)
                    && runs[run]
                        .parent
                        .is_some_and(|parent| runs[parent].name != name || !runs[run].is_pipeline)
            };
            open.truncate(open.iter().rposition(is_it).unwrap_or(open.len()));
        } else if let Some(name) = text.strip_prefix("HLO pass ") {
            runs.push(begin(name, open.last().copied(), false));
            open.push(runs.len() - 1);
        }
        open.iter().for_each(|&run| runs[run].end = time);
    }
    open.into_iter().for_each(|run| runs[run].is_open = true);
    runs
}

#[test]
fn nested_passes_count_once_and_the_parts_add_up() {
    let lines = [
        (1, "Running HLO pass pipeline on module m: outer"),
        (1, "  HLO pass inner"),
        (1, "Running HLO pass pipeline on module m: inner"),
        (1, "  HLO pass algsimp"),
        (3, "HLO pass: algsimp time: 2 s"),
        (3, "HLO pass: inner time: 2 s"),
        (3, "  HLO pass autotuner"),
        (4, "Running HLO pass pipeline on module trial: outer"),
        (4, "  HLO pass algsimp"),
        (5, "HLO pass: algsimp time: 1 s"),
        (7, "HLO pass: autotuner time: 4 s"),
    ];
    let line =
        |(second, text)| format!("I0101 00:00:0{second}.000000 7 hlo_pass_pipeline.cc:1] {text}\n");
    let text = format!("{STARTED}0\n{}{ENDED}10\n", lines.map(line).concat());
    let log = PassLog::new(text, 11.0, Ok(Owners::default()));
    assert_eq!(log.names(false), ["algsimp", "autotuner"]);
    let times = log.times(Owners::default).unwrap();
    let parts = [
        times.import_ms,
        times.passes_ms,
        times.autotuning_ms,
        times.code_generation_ms,
    ];
    assert_eq!(parts, [1e3, 2e3, 4e3, 3e3]);

    for (logged, phase, pass) in [
        (0, "import", None),
        (4, "HLO passes", Some("algsimp")),
        (9, "autotuning", Some("autotuner")),
        (11, "code generation", None),
    ] {
        let text = format!("{STARTED}0\n{}", lines.map(line)[..logged].concat());
        let timeout = Error::input("timed out").with_code(worker::TIMEOUT);
        let times = PassLog::new(text, 20.0, Err(timeout)).times(Owners::default);
        let times = times.unwrap();
        let running = times.running.unwrap();
        assert_eq!((running.phase, running.pass.as_deref()), (phase, pass));
        assert_eq!(times.compile_ms, 20e3);
        assert!(pass.is_none_or(|pass| times.passes[0].name == pass && times.passes[0].ms > 10e3));
    }
}

#[test]
fn a_pass_that_xla_numbers_has_one_name() {
    let texts = [
        "Running HLO pass pipeline on module m: outer",
        "  HLO pass apply-xla-transforms-42",
        "HLO pass: apply-xla-transforms-42 time: 1 s",
        "  HLO pass apply-xla-transforms-43",
    ];
    let line = |text| format!("I0101 00:00:01.000000 7 hlo_pass_pipeline.cc:1] {text}\n");
    let runs = read(&texts.map(line).concat());
    let passes = runs[1..].iter().map(|run| (&*run.name, run.parent));
    assert_eq!(
        Vec::from_iter(passes),
        [("apply-xla-transforms", Some(0)); 2]
    );
}
