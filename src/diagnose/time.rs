//! A program on cards that need not be here: compiled for them, then its time and its collectives.

use crate::analysis::inspect::{CollectiveInstruction, collective_instructions};
use crate::analysis::time::{Estimate, estimate};
use crate::backends::device::Device;
use crate::backends::target::cards::{CARDS, CardModel};
use crate::backends::target::gpu::{GpuTarget, Topology};
use crate::customcall::{Kernels, Purpose};
use crate::exec::{BuildOptions, Compilation, Destination, Program};
use crate::hlo::{self, GPU_COMPILER_MARK};
use crate::passes::lowering::PARTITIONED_IN_PYTHON;
use crate::support::error::{Error, Result};

pub struct OnCards {
    pub time: Estimate,
    /// `None` unless they were asked for and the program had to be compiled.
    pub collectives: Option<Vec<CollectiveInstruction>>,
}

/// A module that XLA has optimized for a card already is taken as it is.
pub fn estimate_on(
    program: &Program,
    target: &GpuTarget,
    topology: Option<Topology>,
    lists_collectives: bool,
) -> Result<OnCards> {
    let card = CardModel::of_hardware(target.title()).ok_or_else(|| {
        let names: Vec<_> = CARDS.iter().map(|card| card.name).collect();
        Error::usage(format!("the speed of {} is not known", target.title()))
            .with_help(format!("name the nearest of {}", names.join(", ")))
    })?;
    let machines = topology.unwrap_or(Topology::holding(program.signature.grid.devices()));
    let module = program.module()?;
    let header = &module.header;
    if header.is_scheduled && header.frontend_attributes.contains_key(GPU_COMPILER_MARK) {
        return Ok(OnCards {
            time: estimate(&module, card, machines),
            collectives: None,
        });
    }
    let options = BuildOptions {
        kernels: Kernels::default().for_purpose(Purpose::Inspecting),
        ..BuildOptions::default()
    };
    let destination = Destination::Cards(&Device::CUDA, target, topology);
    let compilation = Compilation::new(program, destination, &options, None)?;
    let (optimized, propagated) = match lists_collectives {
        true => compilation.optimized_and_propagated()?,
        false => (hlo::text::parse(&compilation.optimized_hlo()?)?, None),
    };
    let mut time = estimate(&optimized, card, machines);
    if (module.instructions()).any(|call| call.custom_call_target() == PARTITIONED_IN_PYTHON) {
        time.unknown_kernels
            .insert(PARTITIONED_IN_PYTHON.to_owned());
    }
    Ok(OnCards {
        time,
        collectives: lists_collectives
            .then(|| collective_instructions(&optimized, &program.meshes(), propagated.as_ref())),
    })
}
