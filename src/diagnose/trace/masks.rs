//! Hides the infinities that a program writes down or is given, such as those of an attention
//! mask. Any infinity that remains was made by arithmetic.

use crate::hlo::numeric::FloatFormat;
use crate::hlo::{ElementType, InstrId, Instruction, Literal, Module, Opcode, attr};
use crate::support::error::Result;
use crate::tensor::Tensor;

/// What takes an infinity's place: large enough to mask, and small enough to compute with.
pub(super) fn stand_in(element: ElementType) -> Option<f64> {
    let format = FloatFormat::of(element).filter(|format| format.has_infinity())?;
    Some(2.0_f64.powi(format.max().log2().min(62.0) as i32 - 2))
}

/// `None` for an array with no infinity.
fn finite_bytes(element: ElementType, bytes: &[u8]) -> Option<Vec<u8>> {
    let (format, large) = (FloatFormat::of(element)?, stand_in(element)?);
    let width = element.byte_width();
    let mut changed = None;
    for (at, bits) in bytes.chunks(width).enumerate() {
        let value = format.decode(crate::hlo::numeric::little_endian(bits));
        if value.is_infinite() {
            let new = format.encode(large.copysign(value)).to_le_bytes();
            changed.get_or_insert_with(|| bytes.to_vec())[at * width..][..width]
                .copy_from_slice(&new[..width]);
        }
    }
    changed
}

pub(super) fn hide_in_inputs(inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let hide = |array: &Tensor| match finite_bytes(array.element(), array.bytes()) {
        Some(bytes) => Tensor::from_bytes(array.element(), array.dims(), &bytes),
        None => Ok(array.clone()),
    };
    inputs.iter().map(hide).collect()
}

pub(super) fn hide_in_module(module: &mut Module) -> Result<()> {
    for computation in module.computations_mut() {
        // By instruction: its twin without infinities, if it is a constant that has some.
        let mut twins: Vec<Option<InstrId>> = vec![None; computation.id_limit()];
        // Or else the last twin would become the root.
        computation.set_root(computation.root());
        for id in computation.post_order() {
            let instruction = computation[id].clone();
            let twin_of = |operand: &InstrId| twins[operand.index()].unwrap_or(*operand);
            let operands = instruction.operands.iter().map(twin_of).collect();
            match instruction.opcode {
                Opcode::Constant => {
                    let element = instruction.shape.element_type();
                    let bytes = instruction.literal().and_then(Literal::bytes);
                    if let Some(bytes) = bytes.and_then(|bytes| finite_bytes(element, bytes)) {
                        let literal = Literal::array(instruction.shape.clone(), bytes)?;
                        twins[id.index()] =
                            Some(computation.add(instruction.with(attr::LITERAL, literal)));
                    }
                }
                // The stand-in of a wider type would overflow.
                Opcode::Convert if operands != instruction.operands => {
                    let Some(large) = stand_in(instruction.shape.element_type()) else {
                        continue;
                    };
                    let from = computation[instruction.operands[0]].shape.clone();
                    let large = large.min(stand_in(from.element_type()).unwrap_or(large));
                    let [low, high] = [-large, large].map(|end| computation.add_filled(&from, end));
                    let value = twin_of(&instruction.operands[0]);
                    let clamped = computation.add_elementwise(Opcode::Clamp, &[low, value, high]);
                    let twin = Instruction::new(Opcode::Convert, instruction.shape, [clamped]);
                    twins[id.index()] = Some(computation.add(twin));
                }
                Opcode::Broadcast | Opcode::Reshape if operands != instruction.operands => {
                    let mut twin = instruction;
                    twin.operands = operands;
                    twins[id.index()] = Some(computation.add(twin));
                }
                // These test for an infinity, or start a maximum with one.
                Opcode::Compare
                | Opcode::Maximum
                | Opcode::Minimum
                | Opcode::Clamp
                | Opcode::Reduce
                | Opcode::ReduceWindow => {}
                _ => computation[id].operands = operands,
            }
        }
        computation.restore_order();
    }
    Ok(())
}
