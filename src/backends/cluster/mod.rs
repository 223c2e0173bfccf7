//! One program over many processes, which meet through XLA's coordination service.
//!
//! Invariant: node `i` holds the `i`-th equal run of the program's devices.

mod address;
mod launchers;
mod local_devices;
mod node;
mod rendezvous;
mod request;

use std::time::Duration;

use crate::support::error::{Error, Fault, Result, clip};
pub(super) use local_devices::LocalDevices;
pub use node::Node;
pub use request::{DeploymentRequest, note_lone_task};

/// Any text that the nodes of one job share, and no other job has.
pub const JOB_KEY_VARIABLE: &str = "XLATOOL_JOB_KEY";

/// Where a program's devices are.
#[derive(Clone, Debug, Default)]
pub enum Deployment {
    #[default]
    Here,
    Cluster(Cluster),
    /// One card plays the first device, and collectives move nothing.
    Simulated,
}

/// This process's place among the others.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub nodes: usize,
    pub id: usize,
    /// `HOST:PORT`, on which node 0 listens.
    pub coordinator: String,
    /// The place among the processes of this machine, where a launcher tells it.
    pub local_id: usize,
    /// From the launcher and from [`JOB_KEY_VARIABLE`], where either tells it.
    pub job_key: Option<String>,
    pub timeout: Option<Duration>,
}

impl Cluster {
    /// Refuses a program whose devices the nodes cannot share evenly.
    pub fn check_devices(&self, devices: usize) -> Result<()> {
        if devices.is_multiple_of(self.nodes) {
            return Ok(());
        }
        Err(Error::usage(format!(
            "{} nodes cannot share the program's {devices} devices evenly",
            self.nodes
        ))
        .with_help("use a number of nodes that divides them, or --replicas and --partitions"))
    }

    /// How long to wait for all nodes to come. It leaves time to say which did not.
    fn patience(&self) -> Duration {
        const WITHOUT_TIMEOUT: Duration = Duration::from_secs(300);
        self.timeout
            .map_or(WITHOUT_TIMEOUT, |timeout| timeout / 2)
            .max(Duration::from_secs(1))
    }

    /// After how long a silent node counts as dead.
    fn silence(&self) -> Duration {
        const USUAL: Duration = Duration::from_secs(10);
        self.timeout
            .map_or(USUAL, |timeout| timeout / 4)
            .clamp(Duration::from_secs(2), USUAL)
    }

    /// Names the node at fault, from what XLA logged or raised.
    pub fn blame(&self, log: &str) -> Option<Error> {
        let after = |sign: &str| log.rsplit_once(sign).map(|(_, rest)| rest);
        let coordinator = &self.coordinator;
        let waited = self.patience().as_secs();
        let (fault, message) = if let Some(rest) = after(node::FAILURE_SIGN) {
            (
                Fault::Crash,
                clip(rest.lines().next().unwrap_or_default(), 600),
            )
        } else if let Some(nodes) = after("stopped sending heartbeats").and_then(nodes_in) {
            (Fault::Crash, format!("{nodes} died, or lost the network"))
        } else if let Some(nodes) = after("timed out task").and_then(nodes_in) {
            (
                Fault::Environment,
                format!("{nodes} did not come within {waited} s"),
            )
        } else if !log.contains("Connected to")
            && let Some(nodes) = after("stragglers").and_then(nodes_in)
        {
            (Fault::Environment, format!("{nodes} did not come"))
        } else if log.contains("Failed to start RPC server") || log.contains("No address added") {
            (
                Fault::Environment,
                "node 0 cannot start XLA's coordination service".to_owned(),
            )
        } else if log.contains("RegisterTask") || log.contains("Failed to connect to distributed") {
            let who = if self.id == 0 { "some node" } else { "node 0" };
            (
                Fault::Environment,
                format!("{who} did not come to {coordinator} within {waited} s"),
            )
        } else if self.id != 0 && log.contains("CoordinationService") && log.contains("UNAVAILABLE")
        {
            (
                Fault::Crash,
                format!("node 0 died, or {coordinator} cannot be reached any more"),
            )
        } else {
            return None;
        };
        Some(
            Error::new(fault, message)
                .with_code("cluster::node")
                .with_help("see that node's own output; -v shows XLA's log"),
        )
    }
}

/// The list of XLA's tasks, one a line, that follows the first line of `text`.
fn nodes_in(text: &str) -> Option<String> {
    let task = |line: &str| {
        let number = line.rsplit_once("/task:").map_or(line, |(_, end)| end);
        number.trim().parse().ok()
    };
    name_nodes(&Vec::from_iter(text.lines().skip(1).map_while(task)))
}

fn name_nodes(numbers: &[usize]) -> Option<String> {
    let listed = Vec::from_iter(numbers.iter().map(usize::to_string)).join(", ");
    match numbers {
        [] => None,
        [only] => Some(format!("node {only}")),
        _ => Some(format!("nodes {}", clip(&listed, 200))),
    }
}
