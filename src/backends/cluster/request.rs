//! Decides from the user's flags, and a launcher's variables, where a program's devices are.

use std::time::Duration;

use super::launchers::Launch;
use super::{Cluster, Reach};
use crate::backends::device::Device;
use crate::support::error::{Error, Result};
use crate::worker;

/// What the user has said.
pub struct ReachRequest {
    pub num_nodes: Option<usize>,
    pub node_id: Option<usize>,
    pub coordinator: Option<String>,
    pub simulate: bool,
}

impl ReachRequest {
    /// For a program that spans `devices` of the kind `device`.
    pub fn settle(
        &self,
        devices: usize,
        device: &Device,
        timeout: Option<Duration>,
    ) -> Result<Reach> {
        if self.simulate {
            worker::note(format!(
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
            worker::note(format!(
                "note: {} started {nodes} nodes, which meet at {coordinator}",
                launch.launcher
            ));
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
