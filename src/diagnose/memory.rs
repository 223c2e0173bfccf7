//! A program's peak memory, from its dump or from a compilation, held against a card's capacity.

use std::time::Duration;

use serde::Serialize;

use crate::analysis::memory::tables::buffer_table;
use crate::analysis::memory::{By, Group, Heading, Usage, page};
use crate::backends::cuda;
use crate::backends::device::Device;
use crate::backends::target::gpu::GpuTarget;
use crate::exec::{BuildOptions, Compilation, Destination, Program, RunOptions};
use crate::formats::dump::DumpedModule;
use crate::source::Source;
use crate::support::error::{Error, Result};
use crate::support::settings::Size;
use crate::worker;

/// The rest of a card goes to CUDA's context, the kernels' code and NCCL's buffers.
const USABLE_SHARE: f64 = 0.97;
/// What JAX takes of a card unless it is told otherwise.
const JAX_SHARE: f64 = 0.75;

/// The field names are those of `memory --json`.
#[derive(Serialize)]
pub struct MemoryReport {
    /// `None` for a dump that does not say.
    pub device: Option<String>,
    /// `None` when the assignment is a dump's own.
    pub plugin: Option<String>,
    pub capacity_bytes: Option<u64>,
    /// Of the capacity, what a program can have.
    pub usable_bytes: Option<u64>,
    pub fits: Option<bool>,
    /// It was compiled without autotuning.
    pub is_estimate: bool,
    #[serde(flatten)]
    pub usage: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups: Option<Vec<Group>>,
}

impl MemoryReport {
    fn new(usage: Usage, device: Option<String>, capacity_bytes: Option<u64>) -> Self {
        let usable_bytes = capacity_bytes.map(|capacity| (capacity as f64 * USABLE_SHARE) as u64);
        let fits = usable_bytes.map(|usable| usage.peak_bytes <= usable);
        Self {
            device,
            plugin: None,
            capacity_bytes,
            usable_bytes,
            fits,
            is_estimate: false,
            usage,
            groups: None,
        }
    }

    /// Whether it fits the card, in words that follow "it".
    pub fn verdict(&self) -> Option<String> {
        let capacity = self.capacity_bytes?;
        let share = self.usage.peak_bytes as f64 / capacity as f64;
        let of_card = format!("{:.0}% of the card's {}", 100.0 * share, Size(capacity));
        Some(match self.fits? {
            true if self.is_estimate && self.usage.is_rematerialized => {
                format!(
                    "may fit: {of_card} after XLA's own rematerialization, which can save far \
                     less on a real card"
                )
            }
            true if share <= JAX_SHARE => format!("fits: {of_card}"),
            true => format!(
                "fits: {of_card}, with XLA_PYTHON_CLIENT_MEM_FRACTION={USABLE_SHARE} in place of \
                 JAX's {JAX_SHARE}"
            ),
            false if share <= 1.0 => {
                format!("does not fit: {of_card}, and CUDA needs some for itself")
            }
            false => format!("does not fit: {of_card}"),
        })
    }

    /// An error unless the peak fits the card and the limit.
    pub fn check(&self, limit: Option<Size>) -> Result<()> {
        let peak = Size(self.usage.peak_bytes);
        let message = match (limit, self.usable_bytes) {
            (Some(limit), _) if peak.0 > limit.0 => {
                format!("the peak of {peak} is above the limit of {limit}")
            }
            (_, Some(usable)) if peak.0 > usable => {
                format!(
                    "the peak of {peak} does not fit the {} that the card has for it",
                    Size(usable)
                )
            }
            _ => return Ok(()),
        };
        Err(Error::input(message).with_code("memory::limit"))
    }

    pub fn page(&self, by: Option<By>) -> String {
        let heading = Heading {
            device: self.device.as_deref(),
            capacity_bytes: self.capacity_bytes,
            verdict: self.verdict(),
            fits: self.fits,
        };
        page(
            &self.usage,
            by.unwrap_or_else(|| self.usage.finest_grouping()),
            &heading,
        )
    }

    pub(super) fn is_exhaustion(error: &Error) -> bool {
        let message = error.message().to_lowercase();
        ["out of memory", "resource_exhausted", "bad_alloc"]
            .iter()
            .any(|words| message.contains(words))
    }

    /// `None` unless the file, or its dump, has a buffer assignment.
    pub fn as_dumped(source: &Source) -> Result<Option<Self>> {
        let dumped = source
            .path()
            .and_then(DumpedModule::around)
            .map(|(dumped, _)| dumped);
        let usage = match &dumped {
            Some(dumped) => Usage::of_dump(dumped)?,
            None => Usage::of_proto(source)?,
        };
        let config = dumped.and_then(|dumped| dumped.companion("gpu_target_config.pbtxt"));
        let card = config.as_deref().map(GpuTarget::read).transpose()?;
        if usage.is_none()
            && let Some(config) = &config
        {
            worker::note(format!(
                "note: the dump has no buffer assignment; for its own card, add --target {}",
                config.display()
            ));
        }
        let capacity = card.as_ref().and_then(GpuTarget::memory_bytes);
        Ok(usage.map(|usage| Self::new(usage, card.map(|card| card.title().to_owned()), capacity)))
    }

    pub fn compiled(
        program: &Program,
        destination: Destination<'_>,
        options: &BuildOptions,
        timeout: Option<Duration>,
    ) -> Result<Self> {
        let compilation = Compilation::new(program, destination, options, timeout)?;
        let usage = compilation.memory()?;
        let compiler = compilation.compiler();
        let (name, capacity) = match destination {
            Destination::Cards(_, target, _) => (target.title().to_owned(), target.memory_bytes()),
            Destination::LikeDevice(device) if device.is_nvidia() => {
                let card = worker::isolate(None, || cuda::card(device.ordinal()))?;
                (card.name, Some(card.memory_bytes as u64))
            }
            _ => (compiler.device.clone(), None),
        };
        Ok(Self {
            plugin: Some(compiler.title.clone()),
            is_estimate: matches!(destination, Destination::Cards(_, target, _) if target.autotuning.is_none()),
            ..Self::new(usage, Some(name), capacity)
        })
    }
}

/// Adds the largest buffers to an error that says that a run is out of memory.
pub(super) fn explain_exhaustion(
    error: Error,
    program: &Program,
    device: &Device,
    options: &RunOptions,
) -> Error {
    const SHOWN: usize = 5;
    if !MemoryReport::is_exhaustion(&error) {
        return error;
    }
    let compilation = Compilation::new(
        program,
        Destination::LikeDevice(device),
        &options.build,
        options.timeout,
    );
    match compilation.and_then(|compilation| compilation.memory()) {
        Ok(usage) => error.with_help(format!(
            "it needs {} on each device; `xlatool memory` tells more. The largest buffers at its \
             peak:\n{}",
            Size(usage.peak_bytes),
            buffer_table(&usage.buffers, SHOWN).trim_end()
        )),
        Err(_) => error,
    }
}
