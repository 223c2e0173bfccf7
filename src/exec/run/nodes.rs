//! What the processes of a cluster tell each other around a run.

use serde::{Deserialize, Serialize};

use super::timing::Spread;
use crate::backends::cluster::Node;
use crate::backends::{Description, Machine};
use crate::exec::lower::Input;
use crate::exec::plan::Plan;
use crate::support::error::{Error, Result};

/// One node's own times.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeReport {
    pub node: usize,
    pub host: String,
    pub hardware: String,
    pub execute_ms: Spread,
}

/// Collectives would hang or mix up arrays between programs that differ.
pub(super) fn refuse_differences(
    node: &Node,
    plan: &Plan<'_>,
    compiler: &Description,
    executions: String,
) -> Result<()> {
    // A module is lowered for its compiler, so that is compared first.
    const DIFFERENCES: [&str; 3] = [
        "has another compiler",
        "holds another module",
        "was asked for other executions",
    ];
    let code = match &plan.lowered.input {
        Input::Job(job) => &job.code[..],
        Input::Stored(stored) => &stored.executable,
        Input::Bare(code) => code,
    };
    let outline = &plan.program.outline;
    let module = format!(
        "{} on {} devices, {}",
        outline.name,
        outline.grid.devices(),
        &blake3::hash(code).to_hex()[..8]
    );
    let all = node.exchange("program", &[compiler.title.clone(), module, executions])?;
    for (index, differs) in DIFFERENCES.into_iter().enumerate() {
        if let Some(other) = all.iter().position(|facts| facts[index] != all[0][index]) {
            let message = format!(
                "node {other} {differs} ({}) than node 0 ({})",
                all[other][index], all[0][index]
            );
            return Err(Error::input(message)
                .with_code("cluster::differs")
                .with_help("start every node with the same file and flags"));
        }
    }
    Ok(())
}

/// The slowest node's time for each execution, and a report of each node.
pub(super) fn slowest(
    node: &Node,
    machine: &Machine,
    own: Vec<f64>,
) -> Result<(Vec<f64>, Vec<NodeReport>)> {
    let host = nix::unistd::gethostname()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    let mut slowest = own.clone();
    let mut reports = Vec::new();
    let all = node.exchange("times", &(host, machine.device.clone(), own))?;
    for (node, (host, hardware, samples)) in all.into_iter().enumerate() {
        slowest
            .iter_mut()
            .zip(&samples)
            .for_each(|(most, sample)| *most = most.max(*sample));
        reports.push(NodeReport {
            node,
            host,
            hardware,
            execute_ms: Spread::of(&samples),
        });
    }
    Ok((slowest, reports))
}
