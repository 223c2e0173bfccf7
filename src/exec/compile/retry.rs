//! Tries again the plain way when a shortcut fails: the cache, or an optimized module as it is.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::cache::{Cache, Key};
use crate::exec::plan::{BuildOptions, Plan};
use crate::exec::read::Code;
use crate::hlo::Opcode;
use crate::passes::lowering::CANNOT_UNOPTIMIZE;
use crate::support::error::{Error, Fault, Result};
use crate::worker;

/// The shortcuts that have not proved themselves yet. They are kept in a file, which outlives a
/// worker that crashes.
pub(in crate::exec) struct Shortcuts(File);

const SKIPS_PASSES_AT: u64 = 0;
const CACHE_KEY_AT: u64 = 1;

impl Shortcuts {
    pub fn new() -> Result<Self> {
        let file = worker::memory_file().and_then(|file| {
            file.set_len(CACHE_KEY_AT + Key::BYTES as u64)
                .map(|()| file)
        });
        file.map(Self)
            .map_err(|error| Error::environment(format!("cannot start a worker process: {error}")))
    }

    pub(super) fn use_cache(&self, key: Option<&Key>) {
        self.write(
            &key.map_or([0; Key::BYTES], |key| *key.as_bytes()),
            CACHE_KEY_AT,
        );
    }

    pub(super) fn skip_passes(&self) {
        self.write(&[1], SKIPS_PASSES_AT);
    }

    /// The executable has run, so a later failure is the program's own.
    pub fn confirm(&self) {
        self.write(&[0; 1 + Key::BYTES], SKIPS_PASSES_AT);
    }

    fn write(&self, bytes: &[u8], at: u64) {
        // A lost mark only costs the second try.
        let _ = self.0.write_all_at(bytes, at);
    }

    fn read<const N: usize>(&self, at: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact_at(&mut bytes, at).ok()?;
        (bytes != [0; N]).then_some(bytes)
    }
}

type Attempt<'a, T> = &'a dyn Fn(&[Plan<'_>], &BuildOptions, &Shortcuts) -> Result<T>;

/// Gives what `attempt` gives, with each shortcut that it failed on switched off.
pub(in crate::exec) fn with_retries<T>(
    plans: &[Plan<'_>],
    options: &BuildOptions,
    attempt: Attempt<'_, T>,
) -> Result<T> {
    let shortcuts = Shortcuts::new()?;
    let error = match attempt(plans, options, &shortcuts) {
        Err(error)
            if error.fault() != Fault::Usage
                && !matches!(
                    error.code(),
                    Some(
                        worker::TIMEOUT | worker::INTERRUPTED | crate::customcall::REACHED_CALLBACK
                    )
                ) =>
        {
            error
        }
        outcome => return outcome,
    };
    let cause = error
        .message()
        .lines()
        .next()
        .unwrap_or_default()
        .to_owned();
    if let Some(key) = shortcuts.read(CACHE_KEY_AT) {
        let outcome = with_retries(
            plans,
            &BuildOptions {
                no_cache: true,
                ..options.clone()
            },
            attempt,
        )?;
        worker::note(format!(
            "note: this executable does not survive being stored, so it is not cached: {cause}"
        ));
        Cache::of(options)?.bar(&Key::from_bytes(key));
        return Ok(outcome);
    }
    // A card's compiler is given fusions that have no schedule, and aborts on some.
    let trips_on_fusions = error.fault() == Fault::Crash
        && !options.reoptimize
        && plans.iter().any(keeps_early_fusions);
    if trips_on_fusions || shortcuts.read::<1>(SKIPS_PASSES_AT).is_some() {
        worker::note(format!(
            "note: the compiler cannot take the optimized module as it is: {cause}"
        ));
        let options = BuildOptions {
            reoptimize: true,
            ..options.clone()
        };
        let plans: Result<Vec<Plan<'_>>> = plans
            .iter()
            .map(|plan| plan.with(plan.program, &options))
            .collect();
        let anew = plans.and_then(|plans| with_retries(&plans, &options, attempt));
        return anew.map_err(|later| {
            if later.code() == Some(CANNOT_UNOPTIMIZE) {
                error
            } else {
                later
            }
        });
    }
    Err(error)
}

fn keeps_early_fusions(plan: &Plan<'_>) -> bool {
    let Code::Hlo(module) = &plan.program.code else {
        return false;
    };
    plan.backend.describe().is_gpu
        && !module.header.is_scheduled
        && module
            .instructions()
            .any(|each| each.opcode == Opcode::Fusion)
}
