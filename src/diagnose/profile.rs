//! Profiles a run by instruction, and holds each instruction against the device's peaks.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::trial::Trial;
use crate::analysis::origin::{self, Grouping};
use crate::backends::XlaFlag;
use crate::backends::device::Device;
use crate::backends::target::cards::CardModel;
use crate::exec::placement::rates::Rates;
use crate::exec::timing::Sampling;
use crate::exec::{Bound, InstructionTime, ModuleReport, ProfileReport};
use crate::source::Source;
use crate::support::error::{Error, Result};

/// That of what a trace holds under the key `xlatool`.
const TRACE_VERSION: u32 = 1;

/// Profiles a program, and accounts for its time as it usually runs. `first` is the time of an
/// earlier run.
pub fn explain(
    trial: &Trial<'_>,
    executions: usize,
    first: &ModuleReport,
) -> Result<ProfileReport> {
    const SAMPLING_MS: f64 = 100.0;
    const MOST_EXECUTIONS: f64 = 1000.0;
    /// A median needs several executions, unless each is long.
    const FEWEST_EXECUTIONS: usize = 5;
    const LONG_MS: f64 = 1000.0;
    let earlier_ms = first.timing.execute_ms.median;
    let mut enough = (SAMPLING_MS / earlier_ms).min(MOST_EXECUTIONS) as usize;
    if earlier_ms < LONG_MS {
        enough = enough.max(FEWEST_EXECUTIONS);
    }
    let mut profile = take(trial, executions.max(enough))?;
    // The profile's own run has no CUDA graphs, and so has longer gaps between its kernels.
    if trial.device.is_nvidia() {
        let is_warm = first.warmup > 0 && first.timing.execute_ms.samples >= Sampling::FEWEST;
        profile.hold_to(match is_warm {
            true => earlier_ms,
            false => trial.time(profile.accounts.measured_ms)?,
        });
    }
    hold_against_peaks(&mut profile.instructions, &trial.device, &first.hardware);
    Ok(profile)
}

/// A run of its own, since kernels can only be told apart outside of CUDA graphs.
pub fn take(trial: &Trial<'_>, executions: usize) -> Result<ProfileReport> {
    let mut trial = trial.clone();
    let is_module = matches!(
        trial.program.code,
        crate::exec::Code::Hlo(_) | crate::exec::Code::Stablehlo
    );
    if trial.device.is_nvidia() && is_module {
        trial = trial.with_flags(&[XlaFlag::new("xla_gpu_enable_command_buffer", "")]);
    }
    trial.options.profile = true;
    trial.options.determinism_runs = 0;
    let stage = trial.run(1, executions)?.stages.remove(0);
    stage
        .profile
        .ok_or_else(|| Error::environment("the run gave no profile"))
}

fn hold_against_peaks(rows: &mut [InstructionTime], device: &Device, hardware: &str) {
    /// A shorter launch is not timed well enough to prove a rate.
    const RELIABLE_MS: f64 = 0.05;
    if let Some(card) = CardModel::of_hardware(hardware) {
        for row in rows {
            let flops_per_ms = card.peak_flops(row.product_type) / 1e3;
            hold_against(row, flops_per_ms, card.gigabytes_per_second as f64 * 1e6);
        }
        return;
    }
    let is_cpu = device.jax_platform() == "cpu";
    let Ok(rates) = Rates::of(device, if is_cpu { "" } else { hardware }) else {
        return;
    };
    // What an instruction has reached is a better peak than a slower measurement.
    let reliable = rows
        .iter()
        .filter(|row| row.ms / row.launches > RELIABLE_MS);
    let flops_per_ms = reliable.fold(rates.flops, |peak, row| peak.max(row.flops / row.ms));
    for row in rows {
        hold_against(row, flops_per_ms, rates.memory_bytes);
    }
}

fn hold_against(row: &mut InstructionTime, flops_per_ms: f64, bytes_per_ms: f64) {
    /// A kernel this short that uses so little of both peaks mostly pays for being started.
    const LAUNCH_MS: f64 = 0.01;
    const LITTLE: f64 = 0.25;
    if row.ms <= 0.0 {
        return;
    }
    let compute = row.flops / row.ms / flops_per_ms;
    let memory = row.bytes / row.ms / bytes_per_ms;
    // Arrays that stay in a cache move faster than memory could.
    let (compute, memory) = (compute.min(1.0), memory.min(1.0));
    (row.compute_share, row.memory_share) = (Some(compute), Some(memory));
    row.bound = match () {
        () if compute.max(memory) < LITTLE && row.ms / row.launches < LAUNCH_MS => {
            Some(Bound::Launch)
        }
        // Such as a sort, whose work is neither flops nor traffic.
        () if compute.max(memory) < LITTLE / 5.0 => None,
        () if compute >= memory => Some(Bound::Compute),
        () => Some(Bound::Memory),
    };
}

#[derive(Serialize)]
pub struct TimeGroup {
    pub key: String,
    pub ms: f64,
    pub instructions: usize,
}

/// The slowest first.
pub fn groups(profile: &ProfileReport, by: Grouping) -> Vec<TimeGroup> {
    let sums = origin::sum_by_key(
        profile
            .instructions
            .iter()
            .map(|row| (by.key(&row.op, &row.provenance), row.ms)),
    );
    let group = |(key, ms, instructions): (&str, f64, usize)| TimeGroup {
        key: key.to_owned(),
        ms,
        instructions,
    };
    let mut groups: Vec<TimeGroup> = sums.into_iter().map(group).collect();
    groups.sort_by(|a, b| b.ms.total_cmp(&a.ms));
    groups
}

/// What a trace holds for `graph --profile`, beside its events.
#[derive(Serialize, Deserialize)]
pub struct TraceNotes {
    version: u32,
    /// The optimized module, as text.
    pub module: String,
    /// By instruction, for one execution.
    pub ms: BTreeMap<String, f64>,
}

/// Takes the trace and the module out of a profile, as a file for Perfetto and `graph`.
pub fn take_trace(profile: &mut ProfileReport) -> String {
    let notes = TraceNotes {
        version: TRACE_VERSION,
        module: std::mem::take(&mut profile.module),
        ms: profile
            .instructions
            .iter()
            .map(|row| (row.instruction.clone(), row.ms))
            .collect(),
    };
    let trace = std::mem::take(&mut profile.recorded.trace);
    let notes = serde_json::to_string(&notes).unwrap_or_default();
    format!(
        "{},\"xlatool\":{notes}}}",
        trace.strip_suffix('}').unwrap_or(&trace)
    )
}

impl TraceNotes {
    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Trace {
            xlatool: TraceNotes,
        }
        let source = Source::read(path)?;
        let refuse = |why: String| {
            Error::input(format!(
                "{} is not a profile of this xlatool: {why}",
                source.name()
            ))
            .with_help("`xlatool run --profile TRACE.json` writes one")
        };
        let trace: Trace =
            serde_json::from_slice(source.bytes()).map_err(|error| refuse(error.to_string()))?;
        match trace.xlatool.version {
            TRACE_VERSION => Ok(trace.xlatool),
            other => Err(refuse(format!("it has version {other}"))),
        }
    }
}
