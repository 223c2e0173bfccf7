//! Makes the values flat that enter and leave loops, branches, calls and barriers.

use rustc_hash::FxHashMap;

use crate::hlo::{
    Attr, CompId, Computation, InstrId, Instruction, Module, Opcode, Shape, Sharding, ShardingKind,
    attr,
};
use crate::passes::build::{overwrite, unshare_sealed};
use crate::passes::effects::has_unknown_parts;
use crate::passes::inline::is_plain_call;
use crate::passes::rewrite::open_computations;

/// How a computation takes its arrays.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum CallingConvention {
    /// A parameter for each.
    TimeStatistics,
    /// In one parameter, as loops and branches must.
    Packed,
}

/// No tuple, or one that cannot be simpler.
pub(super) fn is_flat(shape: &Shape) -> bool {
    shape.tuple_elements().len() != 1 && !shape.tuple_elements().iter().any(Shape::is_tuple)
}

pub(super) fn flat(shape: &Shape) -> Shape {
    match shape.leaves()[..] {
        [only] => only.clone(),
        ref leaves => Shape::tuple(leaves.iter().copied().cloned()),
    }
}

/// The shardings of a shape's leaves, without those that stand for empty tuples.
pub(super) fn leaf_shardings(sharding: &Sharding, shape: &Shape) -> Vec<Sharding> {
    let mut pending = vec![shape];
    let mut is_leaf = Vec::new();
    while let Some(shape) = pending.pop() {
        match shape.tuple_elements() {
            [] => is_leaf.push(!shape.is_tuple()),
            elements => pending.extend(elements.iter().rev()),
        }
    }
    if sharding.leaf(is_leaf.len() - 1).is_none() {
        is_leaf.retain(|&is_leaf| is_leaf);
    }
    let leaves = is_leaf
        .into_iter()
        .enumerate()
        .filter(|&(_, is_leaf)| is_leaf);
    leaves
        .filter_map(|(index, _)| sharding.leaf(index).cloned())
        .collect()
}

pub(super) fn flat_sharding(sharding: &Sharding, shape: &Shape) -> Option<Sharding> {
    let mut leaves = leaf_shardings(sharding, shape);
    if leaves.len() > 1 {
        Some(ShardingKind::Tuple(leaves).into())
    } else {
        leaves.pop()
    }
}

/// Gives an instruction the flat form of its shape, and of what describes that shape.
fn make_flat(instruction: &mut Instruction) {
    let sharding = instruction
        .sharding()
        .and_then(|sharding| flat_sharding(sharding, &instruction.shape));
    instruction.remove(Attr::Sharding);
    instruction.remove(Attr::Origin);
    sharding
        .into_iter()
        .for_each(|sharding| instruction.set(attr::SHARDING, sharding));
    instruction.shape = flat(&instruction.shape);
}

fn pack(computation: &mut Computation, value: InstrId) -> InstrId {
    if is_flat(&computation[value].shape) {
        return value;
    }
    match computation.add_leaves(value)[..] {
        [only] => only,
        ref leaves => computation.add_tuple(leaves),
    }
}

/// Turns a tuple-shaped instruction into a `tuple` of these leaves, so that its users need not
/// change.
fn become_tuple(computation: &mut Computation, id: InstrId, leaves: Vec<InstrId>) {
    let shape = computation[id].shape.clone();
    let mut leaves = leaves.into_iter();
    let elements: Vec<_> = shape
        .tuple_elements()
        .iter()
        .map(|element| computation.add_nested(element, &mut leaves))
        .collect();
    overwrite(
        &mut computation[id],
        Instruction::new(Opcode::Tuple, shape, elements),
    );
    computation[id].remove(Attr::Sharding);
    computation[id].remove(Attr::FrontendAttributes);
}

/// Moves an instruction's work to a new one with a flat result.
fn flatten_result(computation: &mut Computation, id: InstrId) {
    if !is_flat(&computation[id].shape) {
        let mut moved = computation[id].clone();
        make_flat(&mut moved);
        let moved = computation.add(moved);
        let leaves = computation.add_leaves(moved);
        become_tuple(computation, id, leaves);
    }
}

pub(super) fn flatten_signature(computation: &mut Computation, passing: CallingConvention) {
    let root = computation.root();
    computation.set_root(root);
    let mut number = 0;
    for id in computation.parameters() {
        let parameter = computation[id].clone();
        if passing == CallingConvention::Packed {
            flatten_result(computation, id);
        } else if parameter.shape.is_tuple() {
            let shardings = parameter
                .sharding()
                .map(|of| leaf_shardings(of, &parameter.shape))
                .unwrap_or_default();
            let mut spread = Vec::new();
            for (index, shape) in parameter.shape.leaves().into_iter().enumerate() {
                let mut leaf = Instruction::parameter(number + index, shape.clone());
                shardings
                    .get(index)
                    .into_iter()
                    .for_each(|sharding| leaf.set(attr::SHARDING, sharding.clone()));
                leaf.set(
                    attr::PARAMETER_REPLICATION,
                    Vec::from_iter(parameter.parameter_replication().get(index).copied()),
                );
                spread.push(computation.add(leaf.named(&format!("{}.{index}", parameter.name()))));
            }
            number += spread.len();
            become_tuple(computation, id, spread);
        } else {
            computation[id].set(attr::PARAMETER_NUMBER, number as i64);
            number += 1;
        }
    }
    let mut packed = pack(computation, root);
    if packed != root {
        if let Some(sharding) = computation[root]
            .sharding()
            .and_then(|of| flat_sharding(of, &computation[root].shape))
        {
            if !computation[packed].shape.is_tuple() && computation[packed].shape.is_array() {
                packed = computation.add(Instruction::new(
                    Opcode::Copy,
                    computation[packed].shape.clone(),
                    [packed],
                ));
            }
            computation[packed].set(attr::SHARDING, sharding);
        }
        computation.set_root(packed);
    }
    computation.restore_order();
}

pub(super) fn flatten_all(module: &mut Module) -> bool {
    let is_candidate = |instruction: &Instruction| {
        use Opcode::*;
        matches!(
            instruction.opcode,
            Call | Conditional | Constant | Copy | OptimizationBarrier | While
        )
    };
    let mut work = FxHashMap::default();
    for id in open_computations(module) {
        let nested = module[id]
            .instructions()
            .filter(|(_, each)| is_candidate(each) && needs_work(module, &module[id], each));
        work.extend(
            Some((id, nested.map(|(id, _)| id).collect::<Vec<_>>()))
                .filter(|(_, nested)| !nested.is_empty()),
        );
    }
    if work.is_empty() || carries_operations_in_flight(module) {
        return false;
    }
    let mut flattened = FxHashMap::<(CompId, CallingConvention), CompId>::default();
    // Callees come first, so that their copies are flat inside.
    for id in module.post_order() {
        let Some(nested) = work.remove(&id) else {
            continue;
        };
        let mut computation = module.take(id);
        computation.set_root(computation.root());
        for id in nested {
            let passing = if computation[id].opcode == Opcode::Call {
                CallingConvention::TimeStatistics
            } else {
                CallingConvention::Packed
            };
            computation[id].map_callees(|callee| {
                *flattened.entry((callee, passing)).or_insert_with(|| {
                    let mut copy = module[callee].clone();
                    flatten_signature(&mut copy, passing);
                    module.add(copy)
                })
            });
            flatten_instruction(&mut computation, id);
        }
        computation.restore_order();
        module[id] = computation;
    }
    module.remove_unreachable();
    unshare_sealed(module);
    true
}

fn needs_work(module: &Module, computation: &Computation, instruction: &Instruction) -> bool {
    let mut operands = instruction
        .operands
        .iter()
        .map(|&operand| &computation[operand].shape);
    let is_nested = match instruction.opcode {
        Opcode::Constant => instruction
            .literal()
            .is_some_and(|of| !of.tuple_elements().is_empty()),
        Opcode::Copy => instruction.shape.is_tuple() && !instruction.has(Attr::Sharding),
        Opcode::Call => {
            is_plain_call(module, instruction)
                && (!is_flat(&instruction.shape) || operands.any(Shape::is_tuple))
        }
        _ => !is_flat(&instruction.shape) || !operands.all(is_flat),
    };
    // A loop's `backend_config` counts the elements of its state.
    is_nested && !instruction.has(Attr::BackendConfig) && !has_unknown_parts(instruction)
}

/// The tuple that a start gives has to reach its end whole, also around a loop.
fn carries_operations_in_flight(module: &Module) -> bool {
    module.computations().any(|(_, computation)| {
        let mut tuples = computation
            .instructions()
            .filter(|(_, each)| each.opcode == Opcode::Tuple);
        tuples.any(|(_, tuple)| {
            tuple
                .operands
                .iter()
                .any(|&operand| computation[operand].opcode.is_in_flight())
        })
    })
}

fn flatten_instruction(computation: &mut Computation, id: InstrId) {
    let instruction = computation[id].clone();
    match (instruction.opcode, instruction.literal()) {
        (Opcode::Constant, Some(literal)) => {
            let mut pending = vec![literal];
            let mut parts = Vec::new();
            while let Some(part) = pending.pop() {
                match part.tuple_elements() {
                    [] => {
                        let constant = computation.add(Instruction::constant(part.clone()));
                        parts.extend(computation.add_leaves(constant));
                    }
                    elements => pending.extend(elements.iter().rev()),
                }
            }
            become_tuple(computation, id, parts);
        }
        (Opcode::Copy, _) => {
            let sources = computation
                .add_leaves(instruction.operands[0])
                .into_iter()
                .zip(instruction.shape.leaves());
            let copy = |(source, shape): (InstrId, &Shape)| match shape.is_array() {
                true => computation.add(Instruction::new(Opcode::Copy, shape.clone(), [source])),
                false => source,
            };
            let copies = sources.map(copy).collect();
            become_tuple(computation, id, copies);
        }
        (opcode, _) => {
            let operands = instruction.operands.iter().copied();
            computation[id].operands = match opcode {
                Opcode::Call => operands
                    .flat_map(|operand| computation.add_leaves(operand))
                    .collect(),
                _ => operands.map(|operand| pack(computation, operand)).collect(),
            };
            flatten_result(computation, id);
        }
    }
}
