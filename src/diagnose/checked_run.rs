//! One run from files to a verdict: what `xlatool run` does.

use super::checks::{Checks, FinishedRun, Verdict};
use super::trial::Trial;
use super::{memory, profile};
use crate::backends::cluster::{Deployment, DeploymentRequest};
use crate::backends::device::Device;
use crate::exec::placement::Placement;
use crate::exec::timing::timed;
use crate::exec::{self, Inputs, Outcome, PlacedRun, Program, RunOptions};
use crate::support::error::Result;

pub struct CheckedRun<'a> {
    /// Reads the chain of modules for these devices, one for each.
    pub read: &'a dyn Fn(&[Device]) -> Result<Vec<Program>>,
    pub devices: Vec<Device>,
    pub inputs: &'a Inputs,
    pub options: RunOptions,
    pub deployment: DeploymentRequest,
    /// How many executions to profile.
    pub profile: Option<usize>,
    pub checks: Checks<'a>,
}

pub struct Finished {
    pub outcome: Outcome,
    pub placements: Vec<Placement>,
    /// The outcome is worth showing even where the checks could not be made.
    pub verdict: Result<Verdict>,
}

impl CheckedRun<'_> {
    /// `None` on all nodes of a cluster but the first, which has the results.
    pub fn run(mut self) -> Result<Option<Finished>> {
        let mut load_ms = 0.0;
        let chain = timed(&mut load_ms, || (self.read)(&self.devices))?;
        let is_replay = self.inputs.given.is_empty()
            && matches!(&chain[..], [program] if program.has_captured_arguments());
        self.checks.refuse_idle_tolerance(is_replay)?;
        let options = &mut self.options;
        options.deployment = self.deployment.settle(
            chain[0].signature.grid.devices(),
            &self.devices[0],
            options.timeout,
        )?;
        // The nodes of a cluster meet once, so there the profile is part of the run.
        options.profile =
            self.profile.is_some() && matches!(options.deployment, Deployment::Cluster(_));
        let inputs = Inputs {
            is_checked: self.checks.has_any(),
            ..self.inputs.clone()
        };
        let arguments = timed(&mut load_ms, || inputs.resolve(&chain))?;
        let explain = |error| match (&chain[..], &options.deployment) {
            ([program], Deployment::Here) => {
                memory::explain_exhaustion(error, program, &self.devices[0], options)
            }
            _ => error,
        };
        let PlacedRun {
            mut outcome,
            devices,
            placements,
        } = exec::run_placed(&chain, &self.devices, &arguments, options).map_err(explain)?;
        if matches!(&options.deployment, Deployment::Cluster(cluster) if cluster.id != 0) {
            return Ok(None);
        }
        let first = &mut outcome.stages[0];
        first.timing.load_ms += load_ms;
        if let (Some(executions), None) = (self.profile, &first.profile) {
            let trial = Trial {
                program: &chain[0],
                arguments: &arguments,
                device: devices[0].clone(),
                options: options.clone(),
            };
            first.profile = Some(profile::explain(&trial, executions, first)?);
        }
        let verdict = self.checks.judge(&FinishedRun {
            chain: &chain,
            devices: &devices,
            arguments: &arguments,
            options,
            outcome: &outcome,
            is_replay,
            reopen: self.read,
        });
        Ok(Some(Finished {
            outcome,
            placements,
            verdict,
        }))
    }
}
