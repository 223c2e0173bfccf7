//! What the processes of a cluster tell each other around a run.

use serde::{Deserialize, Serialize};

use super::timing::TimeStatistics;
use crate::backends::cluster::{JOB_KEY_VARIABLE, Node};
use crate::backends::{Argument, Description, Machine};
use crate::exec::lower::Input;
use crate::exec::plan::Plan;
use crate::support::error::{Error, Result};

/// One node's own times.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeReport {
    pub node: usize,
    pub host: String,
    pub hardware: String,
    pub execute_ms: TimeStatistics,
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
    let signature = &plan.program.signature;
    let module = format!(
        "{} on {} devices, {}",
        signature.name,
        signature.grid.devices(),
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

/// Where no key names the job, other inputs are the only sign that a node belongs to another.
pub(super) fn refuse_other_inputs(node: &Node, arguments: &[Argument]) -> Result<()> {
    if node.cluster.job_key.is_some() {
        return Ok(());
    }
    let all = node.exchange("inputs", &fingerprint(arguments))?;
    let Some(other) = all.iter().position(|inputs| *inputs != all[0]) else {
        return Ok(());
    };
    let message =
        format!("node {other} has other inputs than node 0, as a node of another job would");
    Err(Error::input(message)
        .with_code("cluster::differs")
        .with_help(format!(
            "start every node with the same inputs, or name the job in {JOB_KEY_VARIABLE}"
        )))
}

/// Samples large arrays, since a node reads only its own shards of a mapped file.
fn fingerprint(arguments: &[Argument]) -> String {
    const PIECES: usize = 64;
    const PIECE_BYTES: usize = 4096;
    let mut hasher = blake3::Hasher::new();
    for argument in arguments {
        let Argument::Host(array) = argument else {
            continue;
        };
        let pieces = array.bytes().chunks(PIECE_BYTES);
        let stride = pieces.len().div_ceil(PIECES).max(1);
        for piece in pieces.step_by(stride) {
            hasher.update(piece);
        }
    }
    hasher.finalize().to_string()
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
            execute_ms: TimeStatistics::of(&samples),
        });
    }
    Ok((slowest, reports))
}
