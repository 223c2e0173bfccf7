//! Computes the values inside a run, by running parts of the module on the values that enter them.

use crate::analysis::subgraph::subgraph_and_inputs;
use crate::backends::device::Device;
use crate::diagnose::Reference;
use crate::exec::{self, Program, RunOptions};
use crate::hlo::*;
use crate::passes;
use crate::support::error::{Error, Result};
use crate::tensor::Tensor;

pub struct Tracer<'a> {
    pub(super) program: &'a Program,
    /// With its calls inlined.
    pub module: Module,
    pub(super) inputs: &'a [Tensor],
}

/// A device, and how to compile for it.
#[derive(Clone)]
pub struct Side {
    pub device: Device,
    options: RunOptions,
    /// What runs in the device's place.
    pub(super) reference: Option<Reference>,
}

/// One execution of a computation.
#[derive(Clone)]
pub(super) struct Frame {
    pub computation: CompId,
    /// The leaves of each parameter.
    pub arguments: Vec<Vec<Tensor>>,
}

/// Adds instructions to a frame's computation, and gives the arrays among them that are wanted.
pub(super) type Probe<'p> = &'p dyn Fn(&mut Module, CompId) -> Vec<InstrId>;

impl Side {
    pub fn new(device: &Device, options: &RunOptions) -> Self {
        let mut options = options.once();
        options.build.no_cache = true;
        Self {
            device: device.clone(),
            options,
            reference: None,
        }
    }

    pub(super) fn with_reference(&self, reference: &Reference) -> Self {
        Self {
            reference: Some(reference.clone()),
            ..self.clone()
        }
    }

    pub(super) fn run(
        &self,
        program: Program,
        arguments: &[Tensor],
        reoptimize: bool,
    ) -> Result<Vec<Tensor>> {
        let mut options = self.options.clone();
        options.build.reoptimize = reoptimize;
        let devices = std::slice::from_ref(&self.device);
        let outcome = match &self.reference {
            Some(reference) => reference.run(&[program], devices, arguments, &options),
            None => exec::run(&[program], devices, arguments, &options),
        };
        Ok(outcome?.results)
    }
}

impl std::fmt::Display for Side {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.reference {
            Some(reference) => write!(out, "{reference}"),
            None => write!(out, "{}", self.device),
        }
    }
}

impl<'a> Tracer<'a> {
    pub fn new(program: &'a Program, inputs: &'a [Tensor]) -> Result<Self> {
        let mut module = program.module()?.into_owned();
        passes::inline(&mut module)?;
        Ok(Self {
            program,
            module,
            inputs,
        })
    }

    /// Otherwise each device has its own values, and may take another way.
    pub(super) fn is_one_program(&self) -> bool {
        let grid = self.program.signature.grid;
        grid.replicas == 1 && !grid.is_per_partition
    }

    pub(super) fn entry(&self) -> Frame {
        let entry = self.module.entry();
        let mut inputs = self.inputs.iter().cloned();
        let leaves = |id: InstrId| {
            inputs
                .by_ref()
                .take(entry[id].shape.leaves().len())
                .collect()
        };
        Frame {
            computation: self.module.entry_id(),
            arguments: entry.parameters().into_iter().map(leaves).collect(),
        }
    }

    /// Runs only what the wanted arrays need.
    pub(super) fn evaluate(
        &self,
        frame: &Frame,
        side: &Side,
        probe: Probe<'_>,
    ) -> Result<Vec<Tensor>> {
        let mut module = self.module.clone();
        let wanted = probe(&mut module, frame.computation);
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let computation = &module[frame.computation];
        let mut is_needed = vec![false; computation.id_limit()];
        computation
            .post_order_from(wanted.iter().copied())
            .into_iter()
            .for_each(|id| is_needed[id.index()] = true);
        let (mut part, inputs) =
            subgraph_and_inputs(&module, frame.computation, &is_needed, &wanted);
        let argument = |id: &InstrId| {
            frame
                .arguments
                .get(computation[*id].parameter_number()? as usize)
        };
        let arguments: Vec<Tensor> = inputs
            .iter()
            .filter_map(argument)
            .flatten()
            .cloned()
            .collect();
        part.header.is_scheduled = module.header.is_scheduled;
        let program = Program {
            dumped_options: self.program.dumped_options.clone(),
            ..Program::from_module(part)?
        };
        side.run(program, &arguments, module.header.is_scheduled)
    }

    /// The leaves of each of these instructions.
    pub(super) fn values(
        &self,
        frame: &Frame,
        side: &Side,
        ids: &[InstrId],
    ) -> Result<Vec<Vec<Tensor>>> {
        let given = |&id: &InstrId| {
            frame
                .arguments
                .get(self.module[frame.computation][id].parameter_number()? as usize)
                .cloned()
        };
        if let Some(all) = ids.iter().map(given).collect() {
            return Ok(all);
        }
        let all = self.evaluate(frame, side, &|module, id| {
            ids.iter()
                .flat_map(|&each| module[id].add_leaves(each))
                .collect()
        })?;
        let mut all = all.into_iter();
        let computation = &self.module[frame.computation];
        Ok(ids
            .iter()
            .map(|&id| {
                all.by_ref()
                    .take(computation[id].shape.leaves().len())
                    .collect()
            })
            .collect())
    }

    /// The arrays that these instructions give when their computation first runs.
    pub fn first_values(
        &self,
        computation: CompId,
        ids: &[InstrId],
        device: &Device,
        options: &RunOptions,
    ) -> Result<Vec<Tensor>> {
        let side = Side::new(device, options);
        let frame = self.first_frame(computation, &side)?;
        Ok(self.values(&frame, &side, ids)?.concat())
    }

    fn first_frame(&self, computation: CompId, side: &Side) -> Result<Frame> {
        if computation == self.module.entry_id() {
            return Ok(self.entry());
        }
        let callers = self
            .module
            .computations()
            .flat_map(|(id, each)| each.instructions().map(move |(_, call)| (id, call)));
        let mut callers = callers.filter_map(|(id, call)| {
            Some((
                id,
                call,
                call.callees().position(|callee| callee == computation)?,
            ))
        });
        let (caller, call, branch) = callers
            .next()
            .ok_or_else(|| Error::input("the run does not reach that computation"))?;
        let operands = match call.opcode {
            Opcode::Conditional => &call.operands[branch + 1..][..1],
            _ => &call.operands[..],
        };
        let arguments = self.values(&self.first_frame(caller, side)?, side, operands)?;
        Ok(Frame {
            computation,
            arguments,
        })
    }
}

/// Adds a copy of a loop that stops after `most` trips. Gives the trips that it made, and what it
/// then carries.
pub(super) fn add_limited_loop(
    module: &mut Module,
    id: CompId,
    looped: InstrId,
    most: i32,
) -> Option<(InstrId, InstrId)> {
    let original = module[id][looped].clone();
    let counter = Shape::scalar(ElementType::S32);
    let state = Shape::tuple([counter.clone(), original.shape.clone()]);
    let start = |name: &str, callee: CompId, result: Shape| {
        let mut computation = Computation::new(format!("{}.{name}", original.name()));
        let parameter = computation.add(Instruction::parameter(0, state.clone()));
        let [trips, carried] = [0, 1].map(|index| computation.add_element(parameter, index));
        let called = computation
            .add(Instruction::new(Opcode::Call, result, [carried]).with(attr::TO_APPLY, callee));
        (computation, trips, called)
    };
    let (mut condition, trips, goes_on) = start(
        "limited",
        original.condition()?,
        Shape::scalar(ElementType::Pred),
    );
    let limit = condition.add_filled(&counter, most.into());
    let is_below = condition.add_compare(Direction::Lt, trips, limit);
    let root = condition.add_elementwise(Opcode::And, &[is_below, goes_on]);
    condition.set_root(root);

    let (mut body, trips, carried) = start("counted", original.body()?, original.shape.clone());
    let one = body.add_filled(&counter, 1.0);
    let trips = body.add_elementwise(Opcode::Add, &[trips, one]);
    let root = body.add_tuple(&[trips, carried]);
    body.set_root(root);

    let [condition, body] = [condition, body].map(|computation| module.add(computation));
    let computation = &mut module[id];
    let zero = computation.add_filled(&counter, 0.0);
    let initial = computation.add_tuple(&[zero, original.operands[0]]);
    let limited = Instruction::new(Opcode::While, state, [initial])
        .with(attr::CONDITION, condition)
        .with(attr::BODY, body);
    let limited = computation.add(limited);
    Some((
        computation.add_element(limited, 0),
        computation.add_element(limited, 1),
    ))
}
