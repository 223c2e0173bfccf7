//! The flags that spread a run over many processes, or pretend to.

use xlatool::backends::cluster::DeploymentRequest;

use crate::runtime_args::count;

#[derive(clap::Args)]
#[command(next_help_heading = "Many processes")]
pub struct ClusterArgs {
    /// Share the program's devices among this many processes [default: the launcher's count].
    #[arg(long, value_name = "N", value_parser = count)]
    num_nodes: Option<usize>,
    /// This process's number, from 0. Node 0 reports and writes the results.
    #[arg(long, value_name = "I")]
    node_id: Option<usize>,
    /// The address on which node 0 listens. It admits the nodes of its own job, as the launcher or
    /// XLATOOL_JOB_KEY names it.
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    coordinator: Option<String>,
    /// Time one shard of a many-device program on one NVIDIA card. Results and communication are
    /// not real.
    #[arg(long, conflicts_with_all = ["num_nodes", "node_id", "coordinator"])]
    #[arg(conflicts_with_all = ["expect", "reference", "find_nan", "output", "output_dir"])]
    simulate: bool,
}

impl ClusterArgs {
    pub fn request(&self) -> DeploymentRequest {
        DeploymentRequest {
            num_nodes: self.num_nodes,
            node_id: self.node_id,
            coordinator: self.coordinator.clone(),
            simulate: self.simulate,
        }
    }
}

fn address(text: &str) -> Result<String, &'static str> {
    let is_port = |port: &str| port.parse::<u16>().is_ok_and(|port| port > 0);
    let is_address = text
        .rsplit_once(':')
        .is_some_and(|(host, port)| !host.is_empty() && is_port(port));
    is_address
        .then(|| text.to_owned())
        .ok_or("expected a host and a port, such as 10.0.0.1:29500")
}
