//! Takes the greatest and least of many floats as integers.
//!
//! The default CPU plugin's `maximum` is slow when it keeps NaNs, and softmax spends most of its
//! time there. Integers in the floats' order, with every NaN at the winning end, give the same
//! result in vector instructions.

use rustc_hash::FxHashMap;

use super::reducer::sole_op;
use crate::hlo::*;
use crate::support::error::Result;

/// Below this, the extra instructions cost more than they save.
const FEWEST_ELEMENTS: u64 = 4096;

pub(super) fn reduce_as_integers(module: &mut Module) -> Result<()> {
    let reducers: Vec<CompId> = module.instructions().filter_map(reducer_of).collect();
    let mut twins = FxHashMap::default();
    for reducer in reducers {
        if let Some(opcode @ (Opcode::Maximum | Opcode::Minimum)) = sole_op(&module[reducer]) {
            let twin = || (opcode, module.add(integer_reducer(opcode, reducer)));
            twins.entry(reducer).or_insert_with(twin);
        }
    }
    if twins.is_empty() {
        return Ok(());
    }
    module.rewrite(|computation, id| {
        let twin = reducer_of(&computation[id]).and_then(|reducer| twins.get(&reducer));
        Ok(twin.and_then(|&(opcode, twin)| as_integers(computation, id, opcode, twin)))
    })?;
    module.remove_unreachable();
    Ok(())
}

fn reducer_of(instruction: &Instruction) -> Option<CompId> {
    let reduces = matches!(instruction.opcode, Opcode::Reduce | Opcode::ReduceWindow);
    let is_f32 = instruction.shape.element_type() == ElementType::F32;
    instruction.to_apply().filter(|_| reduces && is_f32)
}

fn integer_reducer(opcode: Opcode, original: CompId) -> Computation {
    let mut reducer = Computation::new(format!("integer_extremum.{}", original.index()));
    let scalar = Shape::scalar(ElementType::S32);
    let operands = [0, 1].map(|number| reducer.add(Instruction::parameter(number, scalar.clone())));
    let root = reducer.add_elementwise(opcode, &operands);
    reducer.set_root(root);
    reducer
}

fn as_integers(
    computation: &mut Computation,
    id: InstrId,
    opcode: Opcode,
    reducer: CompId,
) -> Option<InstrId> {
    let mut reduce = computation[id].clone();
    let is_f32 = |&id: &InstrId| computation[id].shape.element_type() == ElementType::F32;
    let input = &computation[reduce.operands[0]].shape;
    let is_worthwhile = input.is_static() && input.element_count() >= FEWEST_ELEMENTS;
    if !is_worthwhile || !reduce.operands.iter().all(is_f32) {
        return None;
    }
    // Either end turns back into a NaN.
    let winner = match opcode {
        Opcode::Maximum => i32::MAX,
        _ => i32::MIN,
    };
    for operand in reduce.operands.iter_mut() {
        let bits = computation.add_with_type(Opcode::BitcastConvert, ElementType::S32, &[*operand]);
        let ordered = flip_negatives(computation, bits);
        let is_nan = computation.add_compare(Direction::Ne, *operand, *operand);
        let winners = computation.add_filled(&computation[bits].shape.clone(), winner.into());
        *operand = computation.add_elementwise(Opcode::Select, &[is_nan, winners, ordered]);
    }
    reduce.shape = reduce.shape.with_element_type(ElementType::S32);
    reduce.map_callees(|_| reducer);
    let reduced = computation.add(reduce);
    let bits = flip_negatives(computation, reduced);
    Some(computation.add_with_type(Opcode::BitcastConvert, ElementType::F32, &[bits]))
}

/// Between a float's bits and an integer in the floats' order. It is its own inverse.
fn flip_negatives(computation: &mut Computation, bits: InstrId) -> InstrId {
    let shape = computation[bits].shape.clone();
    let to_sign = computation.add_filled(&shape, 31.0);
    let signs = computation.add_elementwise(Opcode::ShiftRightArithmetic, &[bits, to_sign]);
    let magnitude = computation.add_filled(&shape, i32::MAX.into());
    let flipped = computation.add_elementwise(Opcode::And, &[signs, magnitude]);
    computation.add_elementwise(Opcode::Xor, &[bits, flipped])
}
