//! Chooses devices. `--device auto` puts each module where its compute and the transfers that it
//! implies cost least.

mod newer;
pub mod rates;

use serde::Serialize;

use super::emit::Compilation;
use super::read::Program;
use super::run::RunOptions;
use crate::analysis::inspect::inspect;
use crate::backends::device::Device;
use crate::backends::{self, Port, Property, cuda};
use crate::support::error::{Error, Result};
use crate::worker;
pub use newer::faithful_device;
use rates::Rates;

/// Estimates are rough, so data leaves its device only for a gain of more than this and a launch
/// there.
pub const INERTIA_MS: f64 = 0.1;

#[derive(Debug, Serialize)]
pub struct Placement {
    pub module: String,
    pub chosen: String,
    pub estimates: Vec<Estimate>,
    /// Why there was no choice.
    pub reason: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Estimate {
    pub device: String,
    pub inputs_ms: f64,
    pub compute_ms: f64,
    pub results_ms: f64,
    pub total_ms: f64,
}

/// What a module asks of a device.
#[derive(Clone, Copy)]
struct Job {
    flops: f64,
    accessed_bytes: f64,
    /// Arguments that the user gives, which start on the host.
    host_bytes: f64,
    /// Arguments that the module before leaves on its device.
    fed_bytes: f64,
    /// Results that must come back to the host.
    returned_bytes: f64,
}

/// Replaces each `auto` among `devices`, and says how it chose. A `cpu` may become `jax:cpu`.
pub fn place(
    chain: &[Program],
    devices: &mut [Device],
    options: &RunOptions,
) -> Result<Vec<Placement>> {
    let mut placements = Vec::new();
    for (index, program) in chain.iter().enumerate() {
        if !devices[index].is_auto() {
            devices[index] = faithful_device(program, &devices[index], &options.build)?;
            continue;
        }
        let before = index.checked_sub(1).map(|before| devices[before].clone());
        let gpu = before
            .clone()
            .filter(|device| device.cuda_ordinal().is_some())
            .unwrap_or(Device::CUDA);
        let can_run = |device: &Device| {
            options
                .build
                .lower(program, backends::find(device)?.describe())
                .map(drop)
        };
        let card = worker::isolate(None, || {
            cuda::card(gpu.ordinal() + program.outline.grid.devices() - 1)
        });
        let mut estimates = Vec::new();
        let mut reason = None;
        let mut only = |device: &Device, other: &Device, why: Error| {
            reason = Some(format!("{other} is out: {}", why.message()));
            device.clone()
        };
        devices[index] = match card.and_then(|card| can_run(&gpu).map(|()| card)) {
            Err(why) => only(&Device::CPU, &gpu, why),
            Ok(card) => match can_run(&Device::CPU) {
                Err(why) => only(&gpu, &Device::CPU, why),
                Ok(()) => {
                    let rates = [Rates::of(&Device::CPU, "")?, Rates::of(&gpu, &card.name)?];
                    let holder = usize::from(before.as_ref() == Some(&gpu));
                    let candidates = [Device::CPU, gpu];
                    let job = Job::of(chain, index, options)?;
                    estimates
                        .extend((0..2).map(|on| job.estimate(&candidates[on], &rates, on, holder)));
                    candidates[choose(&estimates, &rates, holder)].clone()
                }
            },
        };
        placements.push(Placement {
            module: program.outline.name.clone(),
            chosen: devices[index].to_string(),
            estimates,
            reason,
        });
    }
    Ok(placements)
}

fn choose(estimates: &[Estimate], rates: &[Rates], holder: usize) -> usize {
    let other = 1 - holder;
    if estimates[other].total_ms + rates[holder].launch_ms + INERTIA_MS < estimates[holder].total_ms
    {
        other
    } else {
        holder
    }
}

impl Job {
    fn of(chain: &[Program], index: usize, options: &RunOptions) -> Result<Self> {
        let program = &chain[index];
        let outline = &chain[index].outline;
        let bytes = |ports: &[Port]| {
            ports
                .iter()
                .map(|port| port.whole(outline.grid).bytes() as f64)
                .sum::<f64>()
        };
        let fed = index
            .checked_sub(1)
            .map_or(0, |before| chain[before].outline.results.len());
        let (fed, given) = outline
            .parameters
            .split_at(fed.min(outline.parameters.len()));
        let (flops, accessed_bytes) = work(program, options)?;
        let returned_bytes = if index + 1 == chain.len() {
            bytes(&outline.results)
        } else {
            0.0
        };
        Ok(Self {
            flops,
            accessed_bytes,
            host_bytes: bytes(given),
            fed_bytes: bytes(fed),
            returned_bytes,
        })
    }

    /// The cost on the device with index `on`, when the fed arguments are on `holder`.
    fn estimate(self, device: &Device, rates: &[Rates], on: usize, holder: usize) -> Estimate {
        let copy_ms = |device: usize, bytes: f64, rate: fn(rates::Link) -> f64| {
            rates[device]
                .link
                .filter(|_| bytes > 0.0)
                .map_or(0.0, |link| link.latency_ms + bytes / rate(link))
        };
        let moved_bytes = if on == holder { 0.0 } else { self.fed_bytes };
        let inputs_ms = copy_ms(holder, moved_bytes, |link| link.to_host_bytes)
            + copy_ms(on, self.host_bytes + moved_bytes, |link| {
                link.to_device_bytes
            });
        let compute_ms = rates[on].launch_ms
            + f64::max(
                self.flops / rates[on].flops,
                self.accessed_bytes / rates[on].memory_bytes,
            );
        let results_ms = copy_ms(on, self.returned_bytes, |link| link.to_host_bytes);
        Estimate {
            device: device.to_string(),
            inputs_ms,
            compute_ms,
            results_ms,
            total_ms: inputs_ms + compute_ms + results_ms,
        }
    }
}

/// Floating-point operations and bytes accessed.
fn work(program: &Program, options: &RunOptions) -> Result<(f64, f64)> {
    if let Ok(module) = program.module() {
        let total = inspect(&module, 0).cost;
        return Ok((total.flops as f64, total.bytes as f64));
    }
    // Without MLIR, only a compiler can look into StableHLO.
    let backend = &*backends::find(&Device::CPU)?;
    let report = Compilation {
        program,
        backend,
        options: &options.build,
        timeout: options.timeout,
    }
    .report()?;
    let figure = |name: &str| {
        if let Some(Property::Float(value)) = report.cost.get(name) {
            f64::from(*value)
        } else {
            0.0
        }
    };
    Ok((figure("flops"), figure("bytes accessed")))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CPU: usize = 0;
    const GPU: usize = 1;

    fn chosen(job: Job, holder: usize) -> usize {
        let link = rates::Link {
            latency_ms: 0.15,
            to_device_bytes: 2e7,
            to_host_bytes: 1e7,
        };
        let rates = [
            Rates {
                launch_ms: 0.005,
                flops: 2e8,
                memory_bytes: 3e7,
                link: None,
            },
            Rates {
                launch_ms: 0.15,
                flops: 2e11,
                memory_bytes: 2e9,
                link: Some(link),
            },
        ];
        choose(
            &[CPU, GPU].map(|on| job.estimate(&Device::CPU, &rates, on, holder)),
            &rates,
            holder,
        )
    }

    #[test]
    fn a_small_job_stays_with_its_data() {
        for bytes in [64.0, 4e6] {
            let job = Job {
                flops: bytes / 4.0,
                accessed_bytes: 2.0 * bytes,
                host_bytes: 0.0,
                fed_bytes: bytes,
                returned_bytes: bytes,
            };
            assert_eq!([chosen(job, CPU), chosen(job, GPU)], [CPU, GPU]);
        }
    }

    #[test]
    fn a_large_product_is_worth_its_transfers() {
        let job = Job {
            flops: 1e11,
            accessed_bytes: 2e8,
            host_bytes: 1.3e8,
            fed_bytes: 0.0,
            returned_bytes: 6e7,
        };
        assert_eq!(chosen(job, CPU), GPU);
    }
}
