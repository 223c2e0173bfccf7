//! Compiling for cards that are not here, in `compile` and `memory`.

use xlatool::backends::device::Device;
use xlatool::backends::target::gpu::{GpuTarget, Topology};
use xlatool::backends::{self, Backend};
use xlatool::exec::Program;
use xlatool::support::error::Result;

use crate::terminal;

#[derive(clap::Args)]
pub struct TopologyArgs {
    /// For a --target card: the machines, and the cards in each [default: as many as the module
    /// spans, eight to a machine].
    #[arg(long, value_name = "HOSTSxCARDS", requires = "target")]
    pub topology: Option<Topology>,
}

impl TopologyArgs {
    /// `device` names the plugin.
    pub fn backend(
        &self,
        device: &Device,
        target: &GpuTarget,
        program: &Program,
    ) -> Result<Box<dyn Backend>> {
        let spanned = program.outline.grid.devices();
        let topology = self.topology.unwrap_or(Topology::holding(spanned));
        let backend = backends::for_cards(device, target, topology)?;
        if topology.hosts * topology.cards > spanned && self.topology.is_some() {
            terminal::note(format!(
                "note: the module spans only {spanned} of the topology's cards; --partitions and --replicas change that"
            ));
        }
        if target.autotuning.is_none() {
            terminal::note(
                "note: without a card there is no autotuning, so the kernels, their workspaces and the peak are estimates",
            );
        }
        Ok(backend)
    }
}
