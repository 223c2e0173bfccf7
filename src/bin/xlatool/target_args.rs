//! Compiling for cards that are not here, in `compile`, `memory` and `inspect`.

use xlatool::backends::target::gpu::Topology;

#[derive(clap::Args)]
pub struct TopologyArgs {
    /// For a --target card: the machines, and the cards in each [default: as many as the module
    /// spans, eight to a machine].
    #[arg(long, value_name = "HOSTSxCARDS", requires = "target")]
    pub topology: Option<Topology>,
}
