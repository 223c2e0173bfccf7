//! Turns a module that a compiler has optimized back into one that a compiler takes.
//!
//! Compiling assigns layouts anew, so nothing may be left whose meaning depends on the old ones.

use super::library_calls;
use crate::hlo::*;
use crate::passes::inline::defuse;
use crate::support::error::{Error, Result};

/// The code of the error for a module that cannot be turned back.
pub const CANNOT_UNOPTIMIZE: &str = "prepare::optimized";

pub fn unoptimize(module: &mut Module) -> Result<()> {
    let was_scheduled = std::mem::take(&mut module.header.is_scheduled);
    module.header.forget_compiler();
    module.header.backend_config.clear();
    defuse(module)?;
    module.rewrite(|computation, id| match computation[id].opcode {
        Opcode::Bitcast => spell_out_bitcast(computation, id).map(|()| None),
        Opcode::CustomCall if was_scheduled => undo_call(computation, id),
        Opcode::CustomCall => Ok(None),
        _ => {
            computation[id].remove(attr::BACKEND_CONFIG);
            Ok(None)
        }
    })?;
    module
        .computations_mut()
        .for_each(|computation| computation.backend_config.clear());
    module.remove_unreachable();
    Ok(())
}

fn undo_call(computation: &mut Computation, id: InstrId) -> Result<Option<InstrId>> {
    if !library_calls::is_made_by_passes(computation[id].custom_call_target()) {
        return Ok(None);
    }
    library_calls::as_plain_ops(computation, id)
        .map(Some)
        .ok_or_else(|| {
            let call = &computation[id];
            at(
                call,
                format!(
                    "this call of `{}` cannot be turned back into plain ops",
                    call.custom_call_target()
                ),
            )
        })
}

/// A bitcast reads its operand in memory order, and lays the result out in memory order.
fn spell_out_bitcast(computation: &mut Computation, id: InstrId) -> Result<()> {
    let operand = computation[id].operands[0];
    let to = computation[id].shape.clone();
    let from = computation[operand].shape.clone();
    let from_bits = i64::from(from.element_type().bit_width());
    let to_bits = i64::from(to.element_type().bit_width());
    if from == to {
        computation[id].opcode = Opcode::Copy;
        return Ok(());
    }
    let count = from.element_count() as i64;
    let new_count = to.element_count() as i64;
    if from.is_tiled()
        || to.is_tiled()
        || !from.is_array()
        || count.checked_mul(from_bits) != new_count.checked_mul(to_bits)
    {
        let message = format!(
            "the optimized module reads {from:#} as {to:#}, which holds only for the device that it was compiled for"
        );
        return Err(at(&computation[id], message));
    }
    let mut value = computation.add(
        Instruction::new(Opcode::Transpose, from.as_stored(), [operand])
            .with(attr::DIMENSIONS, from.major_to_minor()),
    );
    if from.element_type() != to.element_type() {
        // The narrower side has a last axis for the parts of each wider element.
        let side = |shape: &Shape, bits: i64, other_bits: i64| {
            let parts = (bits < other_bits).then(|| other_bits / bits);
            Shape::array(
                shape.element_type(),
                [count.min(new_count)]
                    .into_iter()
                    .chain(parts)
                    .collect::<Vec<_>>(),
            )
        };
        value = computation.add(Instruction::new(
            Opcode::Reshape,
            side(&from, from_bits, to_bits),
            [value],
        ));
        value = computation.add(Instruction::new(
            Opcode::BitcastConvert,
            side(&to, to_bits, from_bits),
            [value],
        ));
    }
    value = computation.add(Instruction::new(Opcode::Reshape, to.as_stored(), [value]));
    let bitcast = &mut computation[id];
    (bitcast.opcode, bitcast.operands[0]) = (Opcode::Transpose, value);
    bitcast.set(attr::DIMENSIONS, inverse_permutation(&to.major_to_minor()));
    Ok(())
}

fn at(instruction: &Instruction, message: String) -> Error {
    Error::input(message)
        .with_code(CANNOT_UNOPTIMIZE)
        .with_help("run the dump's before_optimizations file instead")
        .at(instruction.span(), "")
}
