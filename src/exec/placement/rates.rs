//! How fast a device computes and is reached, measured once on an idle machine and then
//! remembered in the cache.

use serde::{Deserialize, Serialize};

use super::load;
use crate::backends;
use crate::backends::cluster::Deployment;
use crate::backends::device::Device;
use crate::backends::host::Processor;
use crate::exec::feed::Inputs;
use crate::exec::plan::{Destination, plan};
use crate::exec::read::{Program, ReadOptions};
use crate::exec::run::timing::{Sampling, Timing};
use crate::exec::run::{RunOptions, run_plans};
use crate::source::Source;
use crate::support::error::Result;
use crate::support::memo;
use crate::worker;

/// In milliseconds, and amounts for each millisecond.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rates {
    pub launch_ms: f64,
    pub flops: f64,
    pub memory_bytes: f64,
    /// `None` for a device that reads and writes host memory.
    pub link: Option<Link>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Link {
    pub latency_ms: f64,
    pub to_device_bytes: f64,
    pub to_host_bytes: f64,
}

impl Rates {
    /// `card` names the hardware where it is not this processor.
    pub fn of(device: &Device, card: &str) -> Result<Self> {
        let backend = backends::find(device, &Deployment::Here)?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let identity = format!(
            "{} {card} {} {cores}",
            backend.describe().digest,
            Processor::detect().name
        );
        memo::remembered_if("rates-2", &identity, || {
            worker::note(format!("note: measuring {device} once, to know its speed"));
            let is_gpu = backend.describe().is_gpu;
            // A card is as fast when the processor is busy.
            let is_busy = || !is_gpu && load::is_busy();
            let was_busy = is_busy();
            let (rates, is_steady) = Self::measure(device, is_gpu)?;
            worker::reap();
            let is_reliable = is_steady && !was_busy && !is_busy();
            if !is_reliable {
                worker::note("note: the machine is busy, so that speed is rough and is not kept");
            }
            Ok((rates, is_reliable))
        })
    }

    /// Also says whether the times were steady.
    fn measure(device: &Device, is_gpu: bool) -> Result<(Self, bool)> {
        const ELEMENTS: usize = 16 << 20;
        let side: usize = if is_gpu { 4096 } else { 768 };
        let dot = format!(
            "f32[{side},{side}] dot(x, x), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}"
        );
        let tiny = time(device, "f32[1]", "f32[1] add(x, x)")?;
        let product = time(device, &format!("f32[{side},{side}]"), &dot)?;
        let sweep = time(
            device,
            &format!("f32[{ELEMENTS}]"),
            &format!("f32[{ELEMENTS}] add(x, x)"),
        )?;

        let launch_ms = tiny.execute_ms.median;
        let bytes = (ELEMENTS * size_of::<f32>()) as f64;
        // Other work only ever slows an execution, so the fastest is nearest to the peak.
        let busy_ms = |timing: &Timing| {
            let ms = timing.execute_ms.min;
            (ms - tiny.execute_ms.min).max(ms / 4.0)
        };
        let is_steady = [&product, &sweep]
            .iter()
            .all(|timing| timing.execute_ms.median < 1.3 * timing.execute_ms.min);
        // A first transfer also sets the link up, so a launch stands for the latency of later ones.
        let link = if is_gpu {
            sweep.to_device_ms.zip(sweep.to_host_ms)
        } else {
            None
        };
        let link = link.map(|(there_ms, back_ms)| Link {
            latency_ms: launch_ms,
            to_device_bytes: bytes / there_ms,
            to_host_bytes: bytes / back_ms,
        });
        let flops = 2.0 * side.pow(3) as f64 / busy_ms(&product);
        let rates = Self {
            launch_ms,
            flops,
            memory_bytes: 2.0 * bytes / busy_ms(&sweep),
            link,
        };
        Ok((rates, is_steady))
    }
}

fn time(device: &Device, parameter: &str, root: &str) -> Result<Timing> {
    let text = format!(
        "HloModule rates\nENTRY main {{\n  x = {parameter} parameter(0)\n  ROOT y = {root}\n}}\n"
    );
    let chain = [Program::read(
        Source::from_text("rates", text),
        &ReadOptions::default(),
    )?];
    let options = RunOptions {
        warmup: 2,
        sampling: Sampling::Exactly(9),
        ..RunOptions::default()
    };
    let inputs = Inputs::default().resolve(&chain)?;
    let plan = plan(
        &chain[0],
        Destination::Device(device, &Deployment::Here),
        &options.build,
    )?;
    Ok(run_plans(&[plan], &inputs, &options)?
        .stages
        .remove(0)
        .timing)
}
