//! Decides a program's route: the compiler, the lowered job, and the reasons.
//!
//! Invariant: [`plan`] is the only way from a [`Program`] to a compiler, so every command takes the
//! same route.

mod options;
mod stored;

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::lower::{self, Input, Lowered};
use super::read::{Code, Program};
use crate::backends::cluster::Deployment;
use crate::backends::device::Device;
use crate::backends::target::Target;
use crate::backends::target::gpu::{CUDNN_ATTENTION, GpuTarget, Topology};
use crate::backends::{self, Backend, Description, cuda};
use crate::customcall::Purpose;
use crate::source::Source;
use crate::support::error::{Error, Result};
use crate::worker;
pub use options::BuildOptions;

/// What a program is compiled for.
#[derive(Clone, Copy)]
pub enum Destination<'a> {
    /// A device that it will run on.
    Device(&'a Device, &'a Deployment),
    /// A device that it will not run on, so the machine may have too few cards.
    LikeDevice(&'a Device),
    /// Cards that are not here. The device names the plugin. The topology is by default the smallest
    /// that holds the program.
    Cards(&'a Device, &'a GpuTarget, Option<Topology>),
    Iree(Target),
}

pub struct Plan<'p> {
    pub program: &'p Program,
    pub route: Route,
    pub(super) backend: Rc<dyn Backend>,
    pub(super) lowered: Lowered<'p>,
    /// Why it is this compiler, where that is not what was asked for.
    choice: Option<String>,
}

/// What `--explain` prints. The field names are those of `route` in `run --json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Route {
    pub file: String,
    pub device: String,
    pub compiler: String,
    pub steps: Vec<String>,
}

pub fn plan<'p>(
    program: &'p Program,
    destination: Destination<'_>,
    options: &BuildOptions,
) -> Result<Plan<'p>> {
    let (backend, choice) = match destination {
        Destination::Device(device, deployment) => on_device(program, device, deployment)?,
        Destination::LikeDevice(device) => like_device(program, device)?,
        Destination::Cards(device, target, topology) => {
            (for_cards(program, device, target, topology)?, None)
        }
        Destination::Iree(target) => (backends::for_target(target), None),
    };
    if let Some(choice) = &choice {
        worker::note(format!("note: {choice}"));
    }
    let plan = Plan::new(program, backend.into(), choice, options)?;
    if matches!(destination, Destination::Cards(..)) {
        check_attention(&plan, options)?;
    }
    Ok(plan)
}

fn check_attention(plan: &Plan<'_>, options: &BuildOptions) -> Result<()> {
    let has_attention = matches!(&plan.lowered.input, Input::Job(job)
        if memchr::memmem::find(&job.code, CUDNN_ATTENTION.as_bytes()).is_some());
    if has_attention && options.kernels.purpose() != Purpose::Inspecting {
        return Err(Error::input(
            "cuDNN builds its attention only on a card, so this executable would not run",
        )
        .with_help("compile it on the card, with --device cuda:0"));
    }
    if has_attention {
        worker::note(
            "note: cuDNN builds its attention only on a card, so the peak lacks its workspace",
        );
    }
    Ok(())
}

type Chosen = (Box<dyn Backend>, Option<String>);

fn on_device(program: &Program, device: &Device, deployment: &Deployment) -> Result<Chosen> {
    if let Code::Executable(executable) = &program.code
        && let Some(own) = stored::compiler_of(&executable.header.made_for, device)?
    {
        let (name, compiler) = (program.source.name(), &executable.header.made_for.plugin);
        let choice = format!("{name} goes to {own}, because {compiler} compiled it");
        return Ok((backends::find(&own, deployment)?, Some(choice)));
    }
    Ok((backends::find(device, deployment)?, None))
}

fn like_device(program: &Program, device: &Device) -> Result<Chosen> {
    let spanned = program.signature.grid.devices();
    let cards = || worker::isolate(None, || Ok(cuda::cards_from(device.ordinal())?.len()));
    if spanned == 1 || !device.is_nvidia() || cards()? >= spanned {
        return on_device(program, device, &Deployment::Here);
    }
    let choice = format!(
        "there are too few cards, so it is compiled for {spanned} machines with one such card each"
    );
    Ok((
        backends::find(device, &Deployment::Simulated)?,
        Some(choice),
    ))
}

fn for_cards(
    program: &Program,
    device: &Device,
    target: &GpuTarget,
    stated: Option<Topology>,
) -> Result<Box<dyn Backend>> {
    let spanned = program.signature.grid.devices();
    let backend =
        backends::for_cards(device, target, stated.unwrap_or(Topology::holding(spanned)))?;
    if stated.is_some_and(|topology| topology.hosts * topology.cards > spanned) {
        worker::note(format!(
            "note: the module spans only {spanned} of the topology's cards; `xlatool compile` can \
             change that, with --partitions and --replicas"
        ));
    }
    if target.autotuning.is_none() {
        worker::note(
            "note: without a card there is no autotuning, so the kernels, their workspaces and \
             the peak are estimates",
        );
    }
    Ok(backend)
}

impl<'p> Plan<'p> {
    fn new(
        program: &'p Program,
        backend: Rc<dyn Backend>,
        choice: Option<String>,
        options: &BuildOptions,
    ) -> Result<Self> {
        let compiler = backend.describe();
        let lowered = lower::lower(program, compiler, &options.kernels, options.reoptimize)?;
        let last = match &lowered.input {
            Input::Job(job) if job.options.skips_passes => {
                "generate code for it as it is, with no passes"
            }
            Input::Job(_) => "compile",
            Input::Stored(_) | Input::Bare(_) => "load the compiled code",
        };
        let steps = program
            .steps
            .iter()
            .chain(&choice)
            .chain(&lowered.steps)
            .cloned();
        let route = Route {
            file: program.source.name().to_owned(),
            device: compiler.device.clone(),
            compiler: compiler.title.clone(),
            steps: steps.chain([last.to_owned()]).collect(),
        };
        if options.explains {
            worker::note(route.to_string());
        }
        Ok(Self {
            program,
            route,
            backend,
            lowered,
            choice,
        })
    }

    /// Another program, or other options, for the same compiler.
    pub(super) fn with<'q>(
        &self,
        program: &'q Program,
        options: &BuildOptions,
    ) -> Result<Plan<'q>> {
        Plan::new(program, self.backend.clone(), self.choice.clone(), options)
    }

    pub fn compiler(&self) -> &Description {
        self.backend.describe()
    }

    /// What the compiler's errors point into.
    pub(super) fn source(&self) -> &Source {
        self.lowered
            .converted
            .as_ref()
            .unwrap_or(&self.program.source)
    }
}

impl std::fmt::Display for Route {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            out,
            "{} goes to {} ({}):",
            self.file, self.device, self.compiler
        )?;
        (1..)
            .zip(&self.steps)
            .try_for_each(|(number, step)| write!(out, "\n  {number}. {step}"))
    }
}
