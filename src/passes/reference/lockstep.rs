//! Writes out what every device computes, so that one device can run a `shard_map` or replicas.
//!
//! Each value becomes one value for each device. The devices go through loops and branches together,
//! and each keeps only what its own conditions choose.

use super::{collectives, tiles};
use crate::hlo::*;
use crate::support::error::{Error, Result};

/// One value for each device.
pub(super) type PerDevice = Vec<InstrId>;

pub(super) fn depends_on_device(instruction: &Instruction) -> bool {
    matches!(instruction.opcode, Opcode::PartitionId | Opcode::ReplicaId)
        || instruction.opcode.is_collective()
        || shardy::is_edge(instruction)
}

pub(super) fn run_devices_in_turn(module: &mut Module) -> Result<()> {
    let original = module.clone();
    let (replicas, partitions) = (module.header.replica_count, module.header.num_partitions);
    if replicas > 1 && partitions > 1 {
        return Err(Error::input(
            "one device cannot stand for both replicas and partitions",
        ));
    }
    let mut is_local = vec![true; original.id_limit()];
    for id in original.post_order() {
        is_local[id.index()] = original[id].instructions().all(|(_, each)| {
            !depends_on_device(each) && each.callees().all(|callee| is_local[callee.index()])
        });
    }
    let mut lockstep = Lockstep {
        original: &original,
        module,
        is_local,
        devices: replicas.max(partitions) as usize,
        are_replicas: replicas > 1,
    };
    let entry = lockstep.entry()?;
    let entry = module.add(entry);
    module.set_entry(entry);
    module.header.entry_layout = None;
    module.remove_unreachable();
    Ok(())
}

struct Lockstep<'m> {
    original: &'m Module,
    /// Has all of the original's computations, and gets the new ones.
    module: &'m mut Module,
    /// By computation: every device can call it as it is.
    is_local: Vec<bool>,
    devices: usize,
    are_replicas: bool,
}

impl Lockstep<'_> {
    fn entry(&mut self) -> Result<Computation> {
        let original = self.original.entry();
        let mut out = Computation::new(original.name.clone());
        let mut arguments = Vec::new();
        for (number, id) in original.parameters().into_iter().enumerate() {
            let shape = &original[id].shape;
            if !self.are_replicas || !shape.is_array() {
                let whole = out.add(Instruction::parameter(number, shape.clone()));
                arguments.push(vec![whole; self.devices]);
                continue;
            }
            let whole = out.add(Instruction::parameter(number, stacked(shape, self.devices)));
            let rows = (0..self.devices).map(|device| {
                let row = out.add_corner(whole, device as i64, stacked(shape, 1));
                out.add_reshape(row, shape.with_default_layout())
            });
            arguments.push(rows.collect());
        }
        let results = self.expand(&mut out, self.original.entry_id(), &arguments)?;
        let root = if self.are_replicas {
            let shape = out[results[0]].shape.clone();
            let leaves = map_leaves(&mut out, &results, |out, leaves| {
                let row = stacked(&out[leaves[0]].shape, 1);
                let rows =
                    Vec::from_iter(leaves.iter().map(|&id| out.add_reshape(id, row.clone())));
                tiles::concatenate(out, &rows, 0)
            });
            out.add_nested(&shape, &mut leaves.into_iter())
        } else {
            results[0]
        };
        out.set_root(root);
        Ok(out)
    }

    /// Adds a computation's instructions to `out`, and gives its result.
    fn expand(
        &mut self,
        out: &mut Computation,
        id: CompId,
        arguments: &[PerDevice],
    ) -> Result<PerDevice> {
        let computation = &self.original[id];
        let mut values: Vec<PerDevice> = vec![Vec::new(); computation.id_limit()];
        for id in computation.post_order() {
            let instruction = &computation[id];
            let operands = instruction.operands.iter();
            let operands = Vec::from_iter(operands.map(|each| values[each.index()].clone()));
            values[id.index()] = match instruction.parameter_number() {
                Some(number) => arguments[number as usize].clone(),
                None if shardy::is_edge(instruction) => {
                    tiles::cross_edge(out, self.original, computation, instruction, &operands)?
                }
                None => self.instruction(out, instruction, &operands)?,
            };
        }
        Ok(std::mem::take(&mut values[computation.root().index()]))
    }

    fn instruction(
        &mut self,
        out: &mut Computation,
        instruction: &Instruction,
        operands: &[PerDevice],
    ) -> Result<PerDevice> {
        let devices = 0..self.devices;
        let callees: Vec<CompId> = instruction.callees().collect();
        let is_local = callees.iter().all(|callee| self.is_local[callee.index()]);
        match (
            instruction.opcode,
            instruction.condition().zip(instruction.body()),
        ) {
            (Opcode::PartitionId | Opcode::ReplicaId, _) => {
                let varies = self.are_replicas == (instruction.opcode == Opcode::ReplicaId);
                let number = |device| if varies { device as u64 } else { 0 };
                Ok(devices
                    .map(|device| out.add_scalar(ElementType::U32, number(device)))
                    .collect())
            }
            (opcode, _) if opcode.is_collective() => {
                collectives::exchange(out, instruction, operands, self.devices, self.are_replicas)
            }
            _ if is_local => {
                let copy = |device: usize| {
                    let mut copy = instruction.clone().named("");
                    copy.remove(attr::CONTROL_PREDECESSORS);
                    copy.operands = operands.iter().map(|each| each[device]).collect();
                    out.add(copy)
                };
                Ok(devices.map(copy).collect())
            }
            (Opcode::Call, _) => self.expand(out, callees[0], operands),
            (Opcode::Conditional, _) => self.branches(out, &callees, operands),
            (Opcode::While, Some((condition, body))) => {
                self.looped(out, condition, body, &operands[0])
            }
            _ => Err(collectives::unsupported(instruction)),
        }
    }

    /// Every branch runs, since the devices may not agree on one.
    fn branches(
        &mut self,
        out: &mut Computation,
        branches: &[CompId],
        operands: &[PerDevice],
    ) -> Result<PerDevice> {
        let mut chosen: PerDevice = Vec::new();
        // An index out of range takes the last branch.
        for (index, &branch) in branches.iter().enumerate().rev() {
            let results = self.expand(out, branch, &operands[index + 1..][..1])?;
            if chosen.is_empty() {
                chosen = results;
                continue;
            }
            for (device, &selector) in operands[0].iter().enumerate() {
                let is_taken = if out[selector].shape.element_type() == ElementType::Pred {
                    selector
                } else {
                    let number = out.add_scalar(ElementType::S32, index as u64);
                    out.add_compare(Direction::Eq, selector, number)
                };
                chosen[device] = select(out, is_taken, results[device], chosen[device]);
            }
        }
        Ok(chosen)
    }

    /// The loop goes on while any device's does.
    fn looped(
        &mut self,
        out: &mut Computation,
        condition: CompId,
        body: CompId,
        initial: &[InstrId],
    ) -> Result<PerDevice> {
        let initial = out.add_tuple(initial);
        let state = out[initial].shape.clone();
        let devices = self.devices;
        let mut start = |like: CompId| {
            let name = format!(
                "{}.all.{}",
                self.original[like].name,
                self.module.id_limit()
            );
            let mut computation = Computation::new(name);
            let all = computation.add(Instruction::parameter(0, state.clone()));
            let carried = [elements(&mut computation, all, devices)];
            let goes_on = self.expand(&mut computation, condition, &carried)?;
            Ok::<_, Error>((computation, carried, goes_on))
        };
        let (mut test, _, goes_on) = start(condition)?;
        let any = goes_on[1..].iter().fold(goes_on[0], |any, &next| {
            test.add_elementwise(Opcode::Or, &[any, next])
        });
        test.set_root(any);

        let (mut step, carried, goes_on) = start(body)?;
        let mut next = self.expand(&mut step, body, &carried)?;
        for (device, next) in next.iter_mut().enumerate() {
            *next = select(&mut step, goes_on[device], *next, carried[0][device]);
        }
        let root = step.add_tuple(&next);
        step.set_root(root);

        let looped = Instruction::new(Opcode::While, state, [initial])
            .with(attr::CONDITION, self.module.add(test))
            .with(attr::BODY, self.module.add(step));
        let looped = out.add(looped);
        Ok(elements(out, looped, devices))
    }
}

fn elements(out: &mut Computation, tuple: InstrId, count: usize) -> PerDevice {
    (0..count)
        .map(|index| out.add_element(tuple, index))
        .collect()
}

fn stacked(shape: &Shape, rows: usize) -> Shape {
    Shape::array(
        shape.element_type(),
        [&[rows as i64], shape.dimensions()].concat(),
    )
}

/// Joins the corresponding arrays of values of one shape. A token is the first value's.
fn map_leaves(
    out: &mut Computation,
    values: &[InstrId],
    join: impl Fn(&mut Computation, &[InstrId]) -> InstrId,
) -> Vec<InstrId> {
    let leaves = Vec::from_iter(values.iter().map(|&value| out.add_leaves(value)));
    let joined = (0..leaves[0].len()).map(|leaf| {
        let parts = Vec::from_iter(leaves.iter().map(|all| all[leaf]));
        if out[parts[0]].shape.is_array() {
            join(out, &parts)
        } else {
            parts[0]
        }
    });
    joined.collect()
}

fn select(out: &mut Computation, is_first: InstrId, first: InstrId, second: InstrId) -> InstrId {
    let shape = out[first].shape.clone();
    let leaves = map_leaves(out, &[first, second], |out, pair| {
        let like = out[pair[0]].shape.clone();
        let mask = out.add_broadcast(is_first, &like, &[]);
        out.add_elementwise(Opcode::Select, &[mask, pair[0], pair[1]])
    });
    out.add_nested(&shape, &mut leaves.into_iter())
}
