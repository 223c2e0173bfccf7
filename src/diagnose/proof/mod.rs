//! Checks a migration: each kernel gives the same bytes in its own convention and through its built
//! trampoline.
//!
//! Invariant: the direct call lays out its arguments in Rust, so it shares no mistake with the
//! trampolines.

mod buffers;
mod invoke;
mod operands;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::backends::device::Device;
use crate::customcall::ffi::driver;
use crate::customcall::migrate::{CallLayout, Route};
use crate::customcall::record::{Binding, Tuples};
use crate::customcall::{self, Batch, Folder, Kernels, Platform, attributes, config, manifest};
use crate::exec::{BuildOptions, Evaluator, Inputs};
use crate::hlo::ApiVersion;
use crate::support::error::{Error, Fault, Result};
use crate::support::files::ScratchFolder;
use crate::support::interrupt;
use crate::worker;
use buffers::{Buffers, CallOutcome};
use invoke::Invocation;

/// What `cpp/call_typed.h` says of a service that a legacy call lacks.
const LEGACY_LACKS: &str = "cannot be given to a handler through a legacy custom call";

/// From best to worst. A kernel's verdict is the worst of its calls'.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Checked,
    NotRun(String),
    Different(String),
    OutOfBounds(String),
    /// The kernel needs what a call of that version cannot give it.
    Unworkable(String),
}

pub struct Finding {
    pub kernel: String,
    pub platform: Platform,
    /// Calls that differ in shapes or descriptor.
    pub calls: usize,
    /// Those of them whose operands no run of the module gave.
    pub generated: usize,
    pub verdict: Verdict,
}

struct Verifier<'k> {
    kernels: &'k Kernels,
    timeout: Duration,
    scratch: ScratchFolder,
}

/// A finding for each kernel of the batch that has a trampoline or a predecessor. `inputs` are for
/// the run of each module that gives the kernels their operands.
pub fn check(
    batch: &Batch,
    folder: &Folder<'_>,
    kernels: &Kernels,
    inputs: &Inputs,
    timeout: Duration,
) -> Result<Vec<Finding>> {
    let verifier = Verifier::new(kernels, folder, timeout)?;
    verifier.record_operands(batch, inputs)?;
    let staged = verifier.staged_findings(batch);
    let is_plain = |route: &&Route| staged.iter().all(|it| it.kernel != route.binding.kernel);
    let mut findings = verifier.verify(batch.routes().filter(is_plain))?;
    findings.extend(staged);
    Ok(findings)
}

/// Fails unless there are kernels, and every one was checked.
pub fn conclude(findings: &[Finding]) -> Result<()> {
    if findings.is_empty() {
        return Err(Error::input(
            "--verify compared nothing, since no call needs a trampoline; no file was changed",
        )
        .with_help("leave --verify out"));
    }
    let verdicts = || findings.iter().map(|finding| &finding.verdict);
    let failed = verdicts()
        .filter(|verdict| **verdict != Verdict::Checked)
        .count();
    if failed == 0 {
        return Ok(());
    }
    let plural = if failed == 1 { "" } else { "s" };
    let error = Error::input(format!(
        "{failed} kernel{plural} failed verification, so no file was changed"
    ));
    if verdicts().any(|verdict| matches!(verdict, Verdict::NotRun(_))) {
        return Err(error.with_help(
            "name a kernel with --load or --manifest and its operands with --input, or --skip it \
             and migrate it without --verify",
        ));
    }
    Err(error)
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} ({}): ", self.kernel.escape_debug(), self.platform)?;
        match &self.verdict {
            Verdict::Checked => {
                write!(
                    out,
                    "checked on {} call{}",
                    self.calls,
                    if self.calls == 1 { "" } else { "s" }
                )?;
                if self.generated > 0 {
                    write!(out, ", {} with generated operands", self.generated)
                } else {
                    Ok(())
                }
            }
            Verdict::NotRun(why) => write!(out, "not run: {why}"),
            Verdict::Different(how) => write!(out, "different: {how}"),
            Verdict::Unworkable(why) => write!(out, "cannot work: {why}"),
            Verdict::OutOfBounds(place) => write!(out, "out of bounds: the kernel writes {place}"),
        }
    }
}

impl<'k> Verifier<'k> {
    /// Builds the trampolines in a folder of its own, so that a failed proof changes no file.
    fn new(kernels: &'k Kernels, folder: &Folder<'_>, timeout: Duration) -> Result<Self> {
        let scratch = crate::support::files::scratch_folder()?;
        folder.render(scratch.path())?.write()?;
        customcall::build_trampolines(scratch.path())?;
        Ok(Self {
            kernels,
            timeout,
            scratch,
        })
    }

    /// Runs each module, so that its kernels are checked on the sizes and indices that they really
    /// get.
    fn record_operands(&self, batch: &Batch, inputs: &Inputs) -> Result<()> {
        let kernels = self.kernels.recording_in(self.scratch.path());
        for (file, routes) in &batch.files {
            for platform in Platform::ALL
                .into_iter()
                .filter(|&platform| self.wants_operands(routes, platform))
            {
                let evaluator = Evaluator {
                    device: device_for(platform)?,
                    build: BuildOptions {
                        kernels: kernels.clone(),
                        ..BuildOptions::default()
                    },
                    timeout: Some(self.timeout),
                };
                let run = |source| {
                    let chain = [evaluator.read_for(source, inputs)?];
                    evaluator.program(&chain[0], &inputs.resolve(&chain)?)
                };
                let name = file.source().name();
                for source in file.runnable()? {
                    if let Err(error) = run(source)
                        && self.wants_operands(routes, platform)
                    {
                        if interrupt::is_pending() {
                            return Err(error);
                        }
                        if !inputs.given.is_empty() {
                            return Err(error.context(format!("{name} did not run on the inputs")));
                        }
                        let why = first_line(&error);
                        worker::note(format!(
                            "warning: {name} did not run, so some operands are generated: {why}"
                        ));
                    }
                }
            }
        }
        Ok(())
    }

    /// Handlers with stages, which abort when only `execute` is called.
    fn staged_findings(&self, batch: &Batch) -> Vec<Finding> {
        let mut verdicts = BTreeMap::new();
        for route in batch
            .routes()
            .filter(|route| route.binding.version == ApiVersion::TypedFfi)
        {
            let verdict = if route.needs_trampoline() {
                Verdict::Unworkable("a legacy call has no stages before `execute`".to_owned())
            } else if route.binding.replaced.is_some() {
                Verdict::NotRun("the new kernel has stages before `execute`".to_owned())
            } else {
                continue;
            };
            for &platform in &route.platforms {
                verdicts.insert((&route.binding.kernel, platform), verdict.clone());
            }
        }
        let finding = |((kernel, platform), verdict): ((&String, Platform), Verdict)| {
            self.kernels
                .has_stages(kernel, platform, self.timeout)
                .then(|| Finding {
                    kernel: kernel.clone(),
                    platform,
                    calls: 0,
                    generated: 0,
                    verdict,
                })
        };
        verdicts.into_iter().filter_map(finding).collect()
    }

    /// Whether the operands of some call on `platform` are yet to be recorded.
    fn wants_operands(&self, routes: &[Route], platform: Platform) -> bool {
        self.cases(routes.iter()).iter().any(|case| {
            case.platform == platform
                && self.kernels.may_have(&case.route.binding.kernel, platform)
                && !case.recording.exists()
        })
    }

    /// A finding for each kernel that has a trampoline. A kernel that does not load is an error.
    fn verify<'r>(&self, routes: impl Iterator<Item = &'r Route>) -> Result<Vec<Finding>> {
        let mut findings = BTreeMap::new();
        for case in self.cases(routes) {
            let kernel = &case.route.binding.kernel;
            let platform = case.platform;
            let verdict = self.judge(&case)?;
            let fresh = || Finding {
                kernel: kernel.clone(),
                platform,
                calls: 0,
                generated: 0,
                verdict: Verdict::Checked,
            };
            let finding = findings.entry((kernel, platform)).or_insert_with(fresh);
            finding.calls += 1;
            finding.generated += usize::from(!case.recording.exists());
            finding.verdict = verdict.max(finding.verdict.clone());
        }
        Ok(findings.into_values().collect())
    }

    fn cases<'r>(&self, routes: impl Iterator<Item = &'r Route>) -> Vec<Case<'r>> {
        let mut cases = Vec::new();
        let mut seen = BTreeSet::new();
        for route in
            routes.filter(|route| route.needs_trampoline() || route.binding.replaced.is_some())
        {
            let Some(frame) = &route.frame else { continue };
            for &platform in &route.platforms {
                let recording = operands::file(self.scratch.path(), route, frame, platform);
                let is_source = matches!(
                    self.kernels
                        .manifest()
                        .origin(&route.binding.kernel, platform),
                    Some(manifest::KernelOrigin::Cuda(_))
                );
                if !is_source
                    && seen.insert((
                        recording.clone(),
                        &route.call.target,
                        &route.call.config,
                        &frame.tuples,
                    ))
                {
                    cases.push(Case {
                        route,
                        frame,
                        platform,
                        recording,
                    });
                }
            }
        }
        cases
    }

    fn judge(&self, case: &Case<'_>) -> Result<Verdict> {
        let name = &case.route.binding.kernel;
        let platform = case.platform;
        if !self.kernels.may_have(name, platform) {
            return Ok(Verdict::NotRun(
                "neither a manifest nor --load says where its kernel is".to_owned(),
            ));
        }
        let is_replacement = case.route.binding.replaced.is_some();
        if is_replacement && !self.kernels.replaced().may_have(name, platform) {
            return Ok(Verdict::NotRun(
                "the manifest has no `replaces` with the old kernel to compare".to_owned(),
            ));
        }
        let (inputs, origin) = match operands::get(&case.recording, &case.frame.signature) {
            Ok(operands) => operands,
            Err(error) => return Ok(Verdict::NotRun(error.message().to_owned())),
        };
        let run = |trampolines: Option<&Path>| {
            worker::isolate(Some(self.timeout), || {
                if platform == Platform::Gpu {
                    driver::use_first_card()?;
                }
                let invocation = self.invocation(case, trampolines)?;
                worker::stage(format!("calling {name}"));
                Buffers::new(&case.frame.signature, &inputs, platform)?.call(&invocation)
            })
        };
        let direct = match run(None) {
            Err(error) if error.fault() == Fault::Input => return Err(error),
            Err(error) => {
                return Ok(Verdict::NotRun(
                    first_line(&error)
                        + if error.fault() == Fault::Crash {
                            origin
                        } else {
                            ""
                        },
                ));
            }
            Ok(CallOutcome {
                trespass: Some(place),
                ..
            }) => return Ok(Verdict::OutOfBounds(place + origin)),
            Ok(CallOutcome {
                failure: Some(message),
                ..
            }) if message.contains(LEGACY_LACKS) => {
                return Ok(Verdict::Unworkable(message));
            }
            Ok(CallOutcome {
                failure: Some(message),
                ..
            }) => {
                return Ok(Verdict::NotRun(format!(
                    "the kernel failed{origin}: {message}"
                )));
            }
            Ok(outcome) => outcome,
        };
        let difference = match run(Some(&self.scratch.path().join("libtrampolines.so"))) {
            Ok(through) => direct.difference(&through),
            Err(error) => Some(first_line(&error)),
        };
        Ok(match difference {
            None => Verdict::Checked,
            Some(_) if run(None).is_ok_and(|again| direct.difference(&again).is_some()) => {
                Verdict::NotRun("the kernel itself gives other bytes each time".to_owned())
            }
            Some(how) if is_replacement => {
                Verdict::Different(format!("with the new kernel, {how}"))
            }
            Some(how) => Verdict::Different(format!("through the trampoline, {how}")),
        })
    }

    fn invocation(&self, case: &Case<'_>, trampolines: Option<&Path>) -> Result<Invocation> {
        let (Route { binding, call, .. }, frame, platform) =
            (case.route, case.frame, case.platform);
        let Some(library) = trampolines else {
            return match &binding.replaced {
                Some(old) => direct_invocation(&self.kernels.replaced(), old, case),
                None => direct_invocation(self.kernels, binding, case),
            };
        };
        let kernel = self.kernels.address(&binding.kernel, platform)?;
        if kernel.earlier.iter().any(Option::is_some) && call.version != ApiVersion::TypedFfi {
            return Err(Error::input(format!(
                "the stages before `execute` {LEGACY_LACKS}"
            )));
        }
        Ok(Invocation {
            function: invoke::bind(library, call, platform, kernel.execute)?,
            version: call.version,
            platform,
            tuples: frame.signature.tuples(),
            is_flat: true,
            opaque: call.config.clone(),
            attributes: if call.version == ApiVersion::TypedFfi {
                attributes::parse(&config::dictionary(&call.config))?
            } else {
                Default::default()
            },
        })
    }
}

fn direct_invocation(kernels: &Kernels, binding: &Binding, case: &Case<'_>) -> Result<Invocation> {
    let frame = case.frame;
    let target = kernels.manifest().target(&binding.kernel);
    let tuples = match &binding.tuples {
        Tuples::Recorded(tuples) => tuples.clone(),
        Tuples::OfTheCall => frame.signature.tuples(),
        Tuples::Usual => frame.signature.usual_tuples(),
    };
    Ok(Invocation {
        function: kernels.address(&binding.kernel, case.platform)?.execute,
        version: binding.version,
        platform: case.platform,
        tuples,
        is_flat: target.is_some_and(|target| target.flat_tuples),
        opaque: binding.payload.clone(),
        attributes: frame.attributes.clone(),
    })
}

/// One call on one platform.
struct Case<'r> {
    route: &'r Route,
    frame: &'r CallLayout,
    platform: Platform,
    /// Where a run of its module leaves its operands.
    recording: PathBuf,
}

fn first_line(error: &Error) -> String {
    error
        .message()
        .lines()
        .next()
        .unwrap_or_default()
        .to_owned()
}

/// The default device where it is of that platform.
fn device_for(platform: Platform) -> Result<Device> {
    let default = Device::by_default()?;
    Ok(match (platform, default.is_nvidia()) {
        (Platform::Cpu, true) => Device::CPU,
        (Platform::Gpu, false) => Device::CUDA,
        _ => default,
    })
}
