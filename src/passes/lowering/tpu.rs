//! Undoes what only a TPU's compiler writes: prefetches, marker calls, tiles and memory spaces.

use crate::hlo::*;
use crate::support::error::Result;

/// No other compiler tiles its layouts.
pub fn is_for_tpu(module: &Module) -> bool {
    module.instructions().any(|each| each.shape.is_tiled())
}

/// An asynchronous copy or slice happens at its start.
pub(super) fn make_synchronous(module: &mut Module) -> Result<()> {
    for computation in module.computations_mut() {
        let users = computation.users();
        computation.rewrite(|computation, id| {
            let user = match users[id] {
                [only] => Some(computation[only].opcode),
                _ => None,
            };
            let instruction = &computation[id];
            let parts = instruction.shape.tuple_elements();
            let operands = instruction.operands.clone();
            let plain = match (
                instruction.opcode,
                user,
                parts,
                instruction.callees().next(),
            ) {
                (Opcode::CopyStart, Some(Opcode::CopyDone), [copy, ..], _) => {
                    Instruction::new(Opcode::Copy, copy.clone(), operands)
                }
                (Opcode::AsyncStart, Some(Opcode::AsyncDone), [_, result, ..], Some(body)) => {
                    Instruction::new(Opcode::Call, result.clone(), operands)
                        .with(attr::TO_APPLY, body)
                }
                (Opcode::CopyDone | Opcode::AsyncDone, ..) => {
                    let is_done =
                        matches!(computation[operands[0]].opcode, Opcode::Copy | Opcode::Call);
                    return Ok(is_done.then_some(operands[0]));
                }
                _ => return Ok(None),
            };
            Ok(Some(computation.add(plain)))
        })?;
    }
    Ok(())
}

/// What stands for a call by which the compiler's passes tell each other something.
pub(super) fn undo_marker(computation: &mut Computation, id: InstrId) -> Option<InstrId> {
    let call = computation[id].clone();
    let is_wide =
        |shape: &Shape| matches!(shape.element_type(), ElementType::S64 | ElementType::U64);
    let shift = |computation: &mut Computation, opcode, value: InstrId| {
        let shape = computation[value].shape.clone();
        let half = computation.add_filled_with_bits(&shape, 32);
        computation.add_elementwise(opcode, &[value, half])
    };
    Some(match (call.custom_call_target(), &*call.operands) {
        ("AssumeGatherIndicesInBound", &[indices]) => indices,
        ("AllocateBuffer", []) => computation.add_zeros(&call.shape),
        ("ConcatBitcast", &[first, ..]) => {
            let sizes = computation[first].shape.dimensions().iter();
            let axis = sizes
                .zip(call.shape.dimensions())
                .position(|(part, whole)| part != whole)?;
            let joined = Instruction::new(
                Opcode::Concatenate,
                call.shape.clone(),
                call.operands.clone(),
            );
            computation.add(joined.with(attr::DIMENSIONS, [axis as i64]))
        }
        ("X64SplitLow", &[wide]) if is_wide(&computation[wide].shape) => {
            computation.add_convert(wide, call.shape.element_type())
        }
        ("X64SplitHigh", &[wide]) if is_wide(&computation[wide].shape) => {
            let high = shift(computation, Opcode::ShiftRightLogical, wide);
            computation.add_convert(high, call.shape.element_type())
        }
        ("X64Combine", &[low, high]) if is_wide(&call.shape) => {
            let [low, high] = [low, high].map(|half| {
                let unsigned = computation.add_convert(half, ElementType::U32);
                computation.add_convert(unsigned, call.shape.element_type())
            });
            let high = shift(computation, Opcode::ShiftLeft, high);
            computation.add_elementwise(Opcode::Or, &[low, high])
        }
        _ => return None,
    })
}

/// Keeps only the order of each array's axes.
pub(super) fn forget_memory(module: &mut Module) {
    let plain = |shape: &Shape| {
        shape.map_arrays(&mut |array| {
            array.with_layout(
                array
                    .layout()
                    .map(|layout| Layout::new(&*layout.minor_to_major)),
            )
        })
    };
    module.for_each_instruction(|instruction| instruction.shape = plain(&instruction.shape));
    if let Some(signature) = &mut module.header.entry_layout {
        signature.parameters = signature.parameters.iter().map(plain).collect();
        signature.result = plain(&signature.result);
    }
}
