//! Decides from the user's flags, and a launcher's variables, where a program's devices are.

use std::time::Duration;

use super::launchers::Launch;
use super::{Cluster, Deployment, JOB_KEY_VARIABLE};
use crate::backends::device::Device;
use crate::support::error::{Error, Result};
use crate::worker;

/// What the user has said.
pub struct DeploymentRequest {
    pub num_nodes: Option<usize>,
    pub node_id: Option<usize>,
    pub coordinator: Option<String>,
    pub simulate: bool,
}

impl DeploymentRequest {
    /// For a program that spans `devices` of the kind `device`.
    pub fn settle(
        &self,
        devices: usize,
        device: &Device,
        timeout: Option<Duration>,
    ) -> Result<Deployment> {
        if self.simulate {
            note_lone_task();
            worker::note(format!(
                "note: one card stands for {devices}, so results and communication are not real"
            ));
            return Ok(Deployment::Simulated);
        }
        let is_asked =
            self.num_nodes.is_some() || self.node_id.is_some() || self.coordinator.is_some();
        let launch = Launch::from_environment();
        if let (false, Some(launch)) = (is_asked, &launch) {
            // A launcher may as well start many runs of a program for one device.
            if devices == 1 || launch.nodes == 1 {
                note_lone_task();
                return Ok(Deployment::Here);
            }
            check_fits(launch, devices, device)?;
        }
        let lacking = |flag: &str| {
            Error::usage(format!("a run on many nodes needs {flag}"))
                .with_help("give --num-nodes, --node-id and --coordinator, or use srun or mpirun")
        };
        let nodes = match self
            .num_nodes
            .or(launch.as_ref().map(|launch| launch.nodes))
        {
            None if is_asked => return Err(lacking("--num-nodes")),
            Some(1) if self.node_id.unwrap_or(0) == 0 => return Ok(Deployment::Here),
            None => return Ok(Deployment::Here),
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
            .or_else(|| launch.as_ref()?.coordinator());
        let coordinator = coordinator.ok_or_else(|| lacking("--coordinator"))?;
        if let (false, 0, Some(launch)) = (is_asked, id, &launch) {
            worker::note(format!(
                "note: {} started {nodes} nodes, which meet at {coordinator}",
                launch.launcher
            ));
        }
        let cluster = Cluster {
            nodes,
            id,
            coordinator,
            local_id: launch.as_ref().map_or(0, |launch| launch.local_id),
            job_key: job_key(launch, nodes),
            timeout,
        };
        cluster.check_devices(devices)?;
        Ok(Deployment::Cluster(cluster))
    }
}

/// Says so when a launcher has started this process beside others, and it works by itself.
pub fn note_lone_task() {
    if let Some(launch) = Launch::from_environment()
        && launch.nodes > 1
    {
        worker::note(format!(
            "note: {} started {} tasks, and each runs the whole program alone; this is task {}",
            launch.launcher, launch.nodes, launch.id
        ));
    }
}

fn check_fits(launch: &Launch, devices: usize, device: &Device) -> Result<()> {
    let (incompatibility, fix) = if !device.can_span_processes() {
        (
            format!("the device {device} cannot span processes"),
            "use --device cpu or cuda",
        )
    } else if !devices.is_multiple_of(launch.nodes) {
        (
            format!("they cannot share the program's {devices} devices evenly"),
            "start a number of tasks that divides them",
        )
    } else {
        return Ok(());
    };
    let (launcher, tasks) = (launch.launcher, launch.nodes);
    let message = format!("{launcher} started {tasks} tasks, and {incompatibility}");
    Err(Error::usage(message).with_help(format!(
        "{fix}; with --num-nodes 1, each task runs the whole program alone"
    )))
}

fn job_key(launch: Option<Launch>, nodes: usize) -> Option<String> {
    // With another count, the nodes come from several starts of the launcher.
    let launched = launch.filter(|launch| launch.nodes == nodes);
    let stated = std::env::var_os(JOB_KEY_VARIABLE).filter(|key| !key.is_empty());
    let stated = stated.map(|key| key.to_string_lossy().into_owned());
    [launched.and_then(|launch| launch.job), stated]
        .into_iter()
        .flatten()
        .reduce(|a, b| a + &b)
}
