//! What gives the results that a run is compared with: another device, or the same program op by op.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::backends::XlaFlag;
use crate::backends::device::Device;
use crate::exec::{self, Code, Outcome, Program, RunOptions};
use crate::hlo::{Module, Opcode};
use crate::passes::reference;
use crate::support::error::{Error, Fault, Result, closest};
use crate::tensor::Tensor;

/// Off for a run op by op, even where `XLA_FLAGS` turns them on.
const INEXACT_OPTIONS: [&str; 3] = [
    "xla_allow_excess_precision",
    "xla_cpu_enable_fast_math",
    "xla_cpu_enable_fast_min_max",
];

#[derive(Clone, Debug)]
pub enum Reference {
    Device(Device),
    /// On one device: the one that is named, else the one under test.
    OpByOp(Precision, Option<Device>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    /// `unoptimized`
    OwnTypes,
    /// `exact`
    F64,
}

impl Reference {
    /// Where it runs, for a run on `tested`.
    pub fn device(&self, tested: &Device) -> Device {
        match self {
            Self::Device(device) | Self::OpByOp(_, Some(device)) => device.clone(),
            Self::OpByOp(_, None) if is_xla(tested) => tested.clone(),
            Self::OpByOp(_, None) => Device::CPU,
        }
    }

    /// Runs a chain once, without the flags under test. `tested` has each module's device.
    pub fn run(
        &self,
        chain: &[Program],
        tested: &[Device],
        arguments: &[Tensor],
        options: &RunOptions,
    ) -> Result<Outcome> {
        let devices: Vec<Device> = tested.iter().map(|each| self.device(each)).collect();
        let mut options = options.once();
        options.build.flags.clear();
        let outcome = match self {
            Self::Device(_) => exec::run(chain, &devices, arguments, &options),
            Self::OpByOp(precision, _) => {
                let options = Self::strict_options(&options);
                chain
                    .iter()
                    .map(|program| op_by_op(program, *precision))
                    .collect::<Result<Vec<_>>>()
                    .and_then(|chain| exec::run(&chain, &devices, arguments, &options))
                    .map_err(explain_barriers)
            }
        };
        outcome.map_err(|error| error.context(format!("on the reference {self}")))
    }

    /// The targets of the custom calls that `exact` cannot widen.
    pub(super) fn narrow_calls(&self, chain: &[Program]) -> Result<BTreeSet<String>> {
        let mut targets = BTreeSet::new();
        if !self.is_exact() {
            return Ok(targets);
        }
        for program in chain {
            let mut module = on_one_device(program)?;
            if module
                .instructions()
                .any(|each| each.opcode == Opcode::CustomCall)
            {
                reference::widen(&mut module)?;
                targets.extend(reference::narrow_calls(&module).map(str::to_owned));
            }
        }
        Ok(targets)
    }

    pub(super) fn is_exact(&self) -> bool {
        matches!(self, Self::OpByOp(Precision::F64, _))
    }

    /// For one execution op by op.
    pub(super) fn strict_options(options: &RunOptions) -> RunOptions {
        let mut options = options.once();
        options.build.flags = INEXACT_OPTIONS
            .map(|name| XlaFlag::new(name, "false"))
            .into();
        options
    }
}

fn explain_barriers(error: Error) -> Error {
    if !error.message().contains("opt-barrier") {
        return error;
    }
    error.with_help(
        "this compiler is too old to keep ops apart; name a newer one, as in \
         unoptimized:jax:cpu@0.12.1",
    )
}

fn is_xla(device: &Device) -> bool {
    matches!(device.iree_target(None), Ok(None))
}

fn op_by_op(program: &Program, precision: Precision) -> Result<Program> {
    let mut module = on_one_device(program)?;
    if precision == Precision::F64 {
        reference::widen(&mut module)?;
    }
    reference::separate_ops(&mut module);
    with_barriers(module)
}

pub(super) fn on_one_device(program: &Program) -> Result<Module> {
    if program.signature.grid.is_per_partition {
        return Err(Error::input("the module is partitioned already")
            .with_help("give the module from before partitioning, or a device as the reference"));
    }
    let module = program
        .module()
        .map_err(|error| match (&program.code, error.fault()) {
            (Code::Stablehlo, Fault::Environment) => {
                error.context("StableHLO must be converted to HLO")
            }
            _ => error,
        });
    let mut module = module?.into_owned();
    reference::for_one_device(&mut module).map_err(|error| {
        error
            .with_help("give a device as the reference, such as jax:cpu@0.12.1")
            .in_source(&program.source)
    })?;
    Ok(module)
}

/// A program whose barriers the compiler must keep to the end.
pub(super) fn with_barriers(module: Module) -> Result<Program> {
    let mut rewritten = Program::from_module(module)?;
    rewritten.keeps_barriers = true;
    rewritten.steps = vec!["rewrite it to run op by op on one device".to_owned()];
    Ok(rewritten)
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, device) = match text.split_once(':') {
            Some((kind, device)) => (kind, Some(device)),
            None => (text, None),
        };
        let precision = match kind {
            "unoptimized" => Precision::OwnTypes,
            "exact" => Precision::F64,
            _ if let Some(near) = closest(kind, ["unoptimized", "exact"]) => {
                return Err(Error::usage(format!(
                    "there is no reference `{text}`; did you mean `{near}`?"
                )));
            }
            _ => return text.parse().map(Self::Device),
        };
        let device: Option<Device> = device.map(str::parse).transpose()?;
        if device.as_ref().is_some_and(|device| !is_xla(device)) {
            return Err(Error::usage(format!(
                "only XLA runs a program op by op; use {kind}:cpu or {kind}:cuda:N"
            )));
        }
        Ok(Self::OpByOp(precision, device))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (precision, device) = match self {
            Self::Device(device) => return write!(out, "{device}"),
            Self::OpByOp(precision, device) => (precision, device),
        };
        out.write_str(match precision {
            Precision::OwnTypes => "unoptimized",
            Precision::F64 => "exact",
        })?;
        device
            .iter()
            .try_for_each(|device| write!(out, ":{device}"))
    }
}
