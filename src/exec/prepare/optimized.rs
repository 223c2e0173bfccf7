//! Turns a module that a compiler has optimized back into one that a compiler takes.
//!
//! Compiling assigns layouts anew, so nothing may be left whose meaning depends on the old ones.

use crate::customcall::Platform;
use crate::error::{Error, Result};
use crate::exec::backend::Backend;
use crate::exec::worker;
use crate::hlo::*;

const USE_THE_ORIGINAL: &str = "run the dump's before_optimizations file instead";

pub(super) fn undo(module: &mut Module, backend: &Backend) -> Result<()> {
    let foreign: &[&str] =
        if backend.platform() == Platform::Cpu { &["__cublas$", "__cudnn$", "__gpu$"] } else { &["__onednn$"] };
    if let Some(call) =
        module.instructions().find(|call| foreign.iter().any(|prefix| call.custom_call_target().starts_with(prefix)))
    {
        let message = format!(
            "the module was optimized for another kind of device: {} has no `{}`",
            backend.device,
            call.custom_call_target()
        );
        return Err(at(call, Error::input(message).with_help(USE_THE_ORIGINAL)));
    }
    let was_scheduled = std::mem::take(&mut module.header.is_scheduled);
    // XLA's CPU compiler expects to make fusions and bitcasts itself, and aborts on many that it is given.
    let is_lowered = |instruction: &Instruction| matches!(instruction.opcode, Opcode::Fusion | Opcode::Bitcast);
    if was_scheduled {
        worker::note(
            "note: the module is optimized already; its fusions and its schedule are undone, and it is compiled anew",
        );
    } else if backend.platform() != Platform::Cpu || !module.instructions().any(is_lowered) {
        return Ok(());
    }
    crate::passes::defuse(module)?;
    module.remove_unreachable();
    for computation in module.computations_mut() {
        for id in computation.ids().to_vec() {
            match computation[id].opcode {
                Opcode::Bitcast => spell_out_bitcast(computation, id)?,
                Opcode::CustomCall => {}
                _ => _ = computation[id].remove(attr::BACKEND_CONFIG),
            }
        }
    }
    Ok(())
}

/// A bitcast reads its operand in memory order, and lays the result out in memory order.
fn spell_out_bitcast(computation: &mut Computation, id: InstrId) -> Result<()> {
    let (operand, to) = (computation[id].operands[0], computation[id].shape.clone());
    let from = computation[operand].shape.clone();
    let (from_bits, to_bits) = (i64::from(from.element_type().bit_width()), i64::from(to.element_type().bit_width()));
    if from == to {
        computation[id].opcode = Opcode::Copy;
        return Ok(());
    }
    let (count, new_count) = (from.element_count() as i64, to.element_count() as i64);
    if from.is_tiled()
        || to.is_tiled()
        || !from.is_array()
        || count.checked_mul(from_bits) != new_count.checked_mul(to_bits)
    {
        let message = format!(
            "the optimized module reads {from:#} as {to:#}, which holds only for the device that it was compiled for"
        );
        return Err(at(&computation[id], Error::input(message).with_help(USE_THE_ORIGINAL)));
    }
    let mut value = computation.add(
        Instruction::new(Opcode::Transpose, from.as_stored(), [operand]).with(attr::DIMENSIONS, from.major_to_minor()),
    );
    if from.element_type() != to.element_type() {
        // The narrower side has a last axis for the parts of each wider element.
        let side = |shape: &Shape, bits: i64, other_bits: i64| {
            let parts = (bits < other_bits).then(|| other_bits / bits);
            Shape::array(shape.element_type(), [count.min(new_count)].into_iter().chain(parts).collect::<Vec<_>>())
        };
        value = computation.add(Instruction::new(Opcode::Reshape, side(&from, from_bits, to_bits), [value]));
        value = computation.add(Instruction::new(Opcode::BitcastConvert, side(&to, to_bits, from_bits), [value]));
    }
    value = computation.add(Instruction::new(Opcode::Reshape, to.as_stored(), [value]));
    let bitcast = &mut computation[id];
    (bitcast.opcode, bitcast.operands[0]) = (Opcode::Transpose, value);
    bitcast.set(attr::DIMENSIONS, inverse_permutation(&to.major_to_minor()));
    Ok(())
}

fn at(instruction: &Instruction, error: Error) -> Error {
    error.with_code("prepare::optimized").at(instruction.span(), "")
}
