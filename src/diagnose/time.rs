//! A program's time on a card that need not be here: compiled for it, and then estimated.

use crate::analysis::time::{Estimate, estimate};
use crate::backends::XlaFlag;
use crate::backends::device::Device;
use crate::backends::target::cards::{CARDS, CardModel};
use crate::backends::target::gpu::{GpuTarget, Topology};
use crate::customcall::{Kernels, Purpose};
use crate::exec::{BuildOptions, Compilation, Destination, Program};
use crate::hlo::{self, GPU_COMPILER_MARK};
use crate::support::error::{Error, Result};

/// A module that XLA has optimized for a card already is taken as it is.
pub fn estimate_on(
    program: &Program,
    target: &GpuTarget,
    topology: Option<Topology>,
) -> Result<Estimate> {
    let card = CardModel::of_hardware(target.title()).ok_or_else(|| {
        let names: Vec<_> = CARDS.iter().map(|card| card.name).collect();
        Error::usage(format!("the speed of {} is not known", target.title()))
            .with_help(format!("name the nearest of {}", names.join(", ")))
    })?;
    let machines = topology.unwrap_or(Topology::holding(program.outline.grid.devices()));
    let module = program.module()?;
    let header = &module.header;
    if header.is_scheduled && header.frontend_attributes.contains_key(GPU_COMPILER_MARK) {
        return Ok(estimate(&module, card, machines));
    }
    let mut options = BuildOptions {
        kernels: Kernels::default().for_purpose(Purpose::Inspecting),
        ..BuildOptions::default()
    };
    if (module.instructions()).any(|it| it.custom_call_target().starts_with("__cudnn$fmha")) {
        // cuDNN asks the driver before it builds attention. So it is not asked to.
        options.flags.push(XlaFlag::new(
            "xla_gpu_cudnn_deviceless_compilation_mode",
            "CUDNN_DEVICELESS_COMPILATION_DISABLED",
        ));
    }
    let destination = Destination::Cards(&Device::CUDA, target, topology);
    let optimized = Compilation::new(program, destination, &options, None)?.optimized_hlo()?;
    Ok(estimate(&hlo::text::parse(&optimized)?, card, machines))
}
