//! Turns a module that a compiler has optimized back into one that a compiler takes.
//!
//! Compiling assigns layouts anew, so nothing may be left whose meaning depends on the old ones.

use super::memory_order::MemoryOrder;
use super::{library_calls, onednn, tpu};
use crate::hlo::*;
use crate::passes::inline::defuse;
use crate::support::error::{Error, Result};

/// The code of the error for a module that cannot be turned back.
pub const CANNOT_UNOPTIMIZE: &str = "prepare::optimized";

pub fn unoptimize(module: &mut Module) -> Result<()> {
    let was_scheduled = std::mem::take(&mut module.header.is_scheduled);
    module.header.forget_compiler();
    module.header.backend_config.clear();
    let is_for_tpu = tpu::is_for_tpu(module);
    if is_for_tpu {
        tpu::make_synchronous(module)?;
    }
    defuse(module)?;
    // First, while every operand still has the layout that the compiler gave it.
    module.rewrite(|computation, id| match computation[id].opcode {
        Opcode::Bitcast => spell_out_bitcast(computation, id).map(|()| None),
        _ => Ok(None),
    })?;
    let reducers = onednn::Reducers::add_to(module);
    module.rewrite(|computation, id| match computation[id].opcode {
        Opcode::CustomCall if onednn::is_onednn_call(&computation[id]) => {
            let plain = onednn::as_plain_ops(computation, id, reducers);
            plain.map(Some).ok_or_else(|| cannot_undo(&computation[id]))
        }
        Opcode::CustomCall if is_for_tpu => Ok(tpu::undo_marker(computation, id)),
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
    if is_for_tpu {
        tpu::forget_memory(module);
    }
    module.remove_unreachable();
    Ok(())
}

fn undo_call(computation: &mut Computation, id: InstrId) -> Result<Option<InstrId>> {
    if !library_calls::is_made_by_passes(computation[id].custom_call_target()) {
        return Ok(None);
    }
    library_calls::as_plain_ops(computation, id)
        .map(Some)
        .ok_or_else(|| cannot_undo(&computation[id]))
}

fn cannot_undo(call: &Instruction) -> Error {
    let target = call.custom_call_target();
    at(
        call,
        format!("this call of `{target}` cannot be turned back into plain ops"),
    )
}

/// A bitcast reads its operand in memory order, and lays the result out in memory order.
fn spell_out_bitcast(computation: &mut Computation, id: InstrId) -> Result<()> {
    let operand = computation[id].operands[0];
    let to = computation[id].shape.clone();
    let from = computation[operand].shape.clone();
    let from_bits = i64::from(from.element_type().bit_width());
    let to_bits = i64::from(to.element_type().bit_width());
    let storage = |shape: &Shape| {
        let tiles = shape.layout().map(|layout| layout.tiles.clone());
        (shape.major_to_minor(), tiles.unwrap_or_default())
    };
    if from == to || (from.is_array() && from.compatible(&to) && storage(&from) == storage(&to)) {
        computation[id].opcode = Opcode::Copy;
        return Ok(());
    }
    let orders = MemoryOrder::of(&from).zip(MemoryOrder::of(&to));
    let Some((old, new)) = orders
        .filter(|(old, new)| old.count.checked_mul(from_bits) == new.count.checked_mul(to_bits))
    else {
        let message = format!(
            "the optimized module reads {from:#} as {to:#}, which holds only for the device that \
             it was compiled for"
        );
        return Err(at(&computation[id], message));
    };
    let mut value = old.store(computation, operand);
    if from.element_type() != to.element_type() {
        // The narrower side has a last axis for the parts of each wider element.
        let side = |shape: &Shape, bits: i64, other_bits: i64| {
            let parts = (bits < other_bits).then(|| other_bits / bits);
            Shape::array(
                shape.element_type(),
                [old.count.min(new.count)]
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
    value = new.load(computation, value);
    let bitcast = &mut computation[id];
    (bitcast.opcode, bitcast.operands[0]) = (Opcode::Copy, value);
    Ok(())
}

fn at(instruction: &Instruction, message: String) -> Error {
    Error::input(message)
        .with_code(CANNOT_UNOPTIMIZE)
        .with_help("run the dump's before_optimizations file instead")
        .at(instruction.span(), "")
}
