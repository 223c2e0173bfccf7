//! The flags that spread a run over many processes, or pretend to.

use std::time::Duration;

use xlatool::backends::cluster::{Cluster, Launch, Reach};
use xlatool::backends::device::Device;
use xlatool::exec::Program;
use xlatool::support::error::{Error, Result};

use crate::runtime_args::count;
use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "Many processes")]
pub struct ClusterArgs {
    /// Share the program's devices among this many processes [default: SLURM's or Open MPI's
    /// count].
    #[arg(long, value_name = "N", value_parser = count)]
    num_nodes: Option<usize>,
    /// This process's number, from 0. Node 0 reports and writes the results.
    #[arg(long, value_name = "I")]
    node_id: Option<usize>,
    /// The address on which node 0 listens, and trusts whoever connects.
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    coordinator: Option<String>,
    /// Time one shard of a many-device program on one NVIDIA card. Results and communication are
    /// not real.
    #[arg(long, conflicts_with_all = ["num_nodes", "node_id", "coordinator"])]
    #[arg(conflicts_with_all = ["compared", "find_nan", "output", "output_dir"])]
    simulate: bool,
}

impl ClusterArgs {
    /// The plain CPU cannot span processes, so `device` may become `jax:cpu`.
    pub fn reach(
        &self,
        program: &Program,
        device: &mut Device,
        timeout: Option<Duration>,
    ) -> Result<Reach> {
        let devices = program.outline.grid.devices();
        if self.simulate {
            terminal::note(format_args!(
                "warning: one card stands for {devices}, so results and communication are not real"
            ));
            return Ok(Reach::Simulated);
        }
        let is_asked =
            self.num_nodes.is_some() || self.node_id.is_some() || self.coordinator.is_some();
        // A launcher may as well start many runs of a program for one device.
        let fits =
            |launch: &Launch| device.can_span_processes() && devices.is_multiple_of(launch.nodes);
        let launch = Launch::from_environment().filter(|launch| is_asked || fits(launch));
        let lacking = |flag: &str| {
            Error::usage(format!("a run on many nodes needs {flag}"))
                .with_help("give --num-nodes, --node-id and --coordinator, or use srun or mpirun")
        };
        let nodes = match self
            .num_nodes
            .or(launch.as_ref().map(|launch| launch.nodes))
        {
            None if is_asked => return Err(lacking("--num-nodes")),
            Some(1) if self.node_id.unwrap_or(0) == 0 => return Ok(Reach::Here),
            None => return Ok(Reach::Here),
            Some(nodes) => nodes,
        };
        let id = self
            .node_id
            .or(launch.as_ref().map(|launch| launch.id))
            .ok_or_else(|| lacking("--node-id"))?;
        if id >= nodes {
            return Err(Error::usage(format!(
                "{nodes} nodes have the numbers 0 to {}, not {id}",
                nodes - 1
            )));
        }
        let coordinator = self
            .coordinator
            .clone()
            .or_else(|| launch.as_ref()?.coordinator.clone());
        let coordinator = coordinator.ok_or_else(|| lacking("--coordinator"))?;
        if let Some(launch) = launch.as_ref().filter(|_| !is_asked && id == 0) {
            terminal::note(format_args!(
                "note: {} started {nodes} nodes, which meet at {coordinator}",
                launch.launcher
            ));
        }
        if *device == Device::CPU {
            terminal::note(
                "note: the run goes to jax:cpu, because the default plugin cannot span processes",
            );
            *device = Device::JAX_CPU;
        }
        let local_id = launch.map_or(0, |launch| launch.local_id);
        let cluster = Cluster {
            nodes,
            id,
            coordinator,
            local_id,
            timeout,
        };
        cluster.check_devices(devices)?;
        Ok(Reach::Cluster(cluster))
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
