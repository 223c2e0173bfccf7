//! Compiling for cards that are not here, in `compile`, `memory` and `inspect`.

use xlatool::backends::target::gpu::Topology;

#[derive(clap::Args)]
pub struct TopologyArgs {
    /// For --target: the number of machines, and of cards in each [default: as many cards as the module needs, eight in each machine].
    #[arg(long, value_name = "HOSTSxCARDS", requires = "target")]
    pub topology: Option<Topology>,
}
