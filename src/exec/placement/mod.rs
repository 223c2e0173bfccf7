//! Chooses devices. `--device auto` puts each module where its compute and the transfers that it
//! implies cost least.

mod load;
pub mod rates;

use serde::Serialize;

use super::emit::Compilation;
use super::plan::{BuildOptions, Destination, Plan, plan};
use super::read::Program;
use super::run::RunOptions;
use crate::analysis::inspect::inspect;
use crate::backends::device::Device;
use crate::backends::{Port, Property, cuda};
use crate::support::error::{Error, Result};
use crate::worker;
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

/// A plan for each module of a chain.
pub(super) struct Placed<'p> {
    pub plans: Vec<Plan<'p>>,
    /// With no `auto` among them.
    pub devices: Vec<Device>,
    /// How each `auto` was decided.
    pub placements: Vec<Placement>,
}

pub(super) fn place<'p>(
    chain: &'p [Program],
    devices: &[Device],
    options: &RunOptions,
) -> Result<Placed<'p>> {
    let mut placed = Placed {
        plans: Vec::new(),
        devices: Vec::new(),
        placements: Vec::new(),
    };
    for (index, (program, device)) in chain.iter().zip(devices).enumerate() {
        let device = match device.is_auto() {
            true => placed.add_cheapest(chain, index, options)?,
            false => {
                placed.plans.push(plan(
                    program,
                    Destination::Device(device, &options.deployment),
                    &options.build,
                )?);
                device.clone()
            }
        };
        placed.devices.push(device);
    }
    Ok(placed)
}

impl<'p> Placed<'p> {
    /// Plans a module for the CPU or for a card, and gives that device.
    fn add_cheapest(
        &mut self,
        chain: &'p [Program],
        index: usize,
        options: &RunOptions,
    ) -> Result<Device> {
        const CPU: usize = 0;
        const GPU: usize = 1;
        let program = &chain[index];
        let card_before = self
            .devices
            .last()
            .filter(|device| device.cuda_ordinal().is_some());
        let holder = if card_before.is_some() { GPU } else { CPU };
        let candidates = [Device::CPU, card_before.cloned().unwrap_or(Device::CUDA)];
        let last_card = candidates[GPU].ordinal() + program.signature.grid.devices() - 1;
        let card = worker::isolate(None, || cuda::card(last_card));
        let quiet = BuildOptions {
            explains: false,
            ..options.build.clone()
        };
        let plan_on = |on: usize| {
            plan(
                program,
                Destination::Device(&candidates[on], &options.deployment),
                &quiet,
            )
        };
        let is_out =
            |on: usize, why: Error| Some(format!("{} is out: {}", candidates[on], why.message()));
        let mut estimates = Vec::new();
        let (chosen, plan, reason) = match card.and_then(|card| Ok((card, plan_on(GPU)?))) {
            Err(why) => (CPU, plan_on(CPU)?, is_out(GPU, why)),
            Ok((card, on_gpu)) => match plan_on(CPU) {
                Err(why) => (GPU, on_gpu, is_out(CPU, why)),
                Ok(on_cpu) => {
                    let rates = [
                        Rates::of(&candidates[CPU], "")?,
                        Rates::of(&candidates[GPU], &card.name)?,
                    ];
                    let job = Job::of(chain, index, options)?;
                    estimates.extend(
                        [CPU, GPU].map(|on| job.estimate(&candidates[on], &rates, on, holder)),
                    );
                    match choose(&estimates, &rates, holder) {
                        CPU => (CPU, on_cpu, None),
                        _ => (GPU, on_gpu, None),
                    }
                }
            },
        };
        if options.build.explains {
            worker::note(plan.route.to_string());
        }
        self.plans.push(plan);
        self.placements.push(Placement {
            module: program.signature.name.clone(),
            chosen: candidates[chosen].to_string(),
            estimates,
            reason,
        });
        Ok(candidates[chosen].clone())
    }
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
        let signature = &chain[index].signature;
        let bytes = |ports: &[Port]| {
            ports
                .iter()
                .map(|port| port.whole(signature.grid).bytes() as f64)
                .sum::<f64>()
        };
        let fed = index
            .checked_sub(1)
            .map_or(0, |before| chain[before].signature.results.len());
        let (fed, given) = signature
            .parameters
            .split_at(fed.min(signature.parameters.len()));
        let (flops, accessed_bytes) = work(program, options)?;
        let returned_bytes = if index + 1 == chain.len() {
            bytes(&signature.results)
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
        let copy_ms =
            |device: usize, bytes: f64, rate: fn(rates::Link) -> f64| match rates[device].link {
                Some(link) if bytes > 0.0 => link.latency_ms + bytes / rate(link),
                _ => 0.0,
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
    let report = Compilation::new(
        program,
        Destination::LikeDevice(&Device::CPU),
        &options.build,
        options.timeout,
    )?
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
