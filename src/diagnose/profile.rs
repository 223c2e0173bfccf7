//! Profiles a run by instruction, and holds each instruction against the device's peaks.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::trial::Trial;
use crate::analysis::origin::{self, Grouping};
use crate::backends::XlaFlag;
use crate::backends::target::cards::CardModel;
use crate::exec::placement::rates::Rates;
use crate::exec::{Bound, InstructionTime, ProfileReport};
use crate::source::Source;
use crate::support::error::{Error, Result};

/// That of what a trace holds under the key `xlatool`.
const TRACE_VERSION: u32 = 1;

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
    let mut profile = stage
        .profile
        .ok_or_else(|| Error::environment("the run gave no profile"))?;
    let card = CardModel::of_hardware(&stage.hardware);
    let measured = match (card, trial.device.jax_platform()) {
        (Some(_), _) => None,
        (None, "cpu") => Rates::of(&trial.device, "").ok(),
        (None, _) => Rates::of(&trial.device, &stage.hardware).ok(),
    };
    for row in &mut profile.instructions {
        let of_card = card.map(|card| {
            (
                card.peak_flops(row.product_type) / 1e3,
                card.gigabytes_per_second as f64 * 1e6,
            )
        });
        if let Some((flops_per_ms, bytes_per_ms)) =
            of_card.or(measured.map(|rates| (rates.flops, rates.memory_bytes)))
        {
            hold_against(row, flops_per_ms, bytes_per_ms);
        }
    }
    Ok(profile)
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
    (row.compute_share, row.memory_share) = (Some(compute), Some(memory));
    row.bound = match () {
        () if compute.max(memory) < LITTLE && row.ms / row.launches < LAUNCH_MS => {
            Some(Bound::Launch)
        }
        // Such as a sort, whose work is neither flops nor traffic.
        () if compute.max(memory) < LITTLE / 5.0 => None,
        () if compute > memory => Some(Bound::Compute),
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
                "{} is no profile of this xlatool: {why}",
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
