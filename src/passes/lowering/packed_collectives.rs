//! Sends integers of less than a byte between devices as bytes.
//!
//! XLA's CPU collectives count a byte for each element, so they overrun an array that packs several
//! into one. Its passes widen 4-bit types for them, and forget the narrower ones. The partitioner
//! makes most collectives, so this works on an optimized module.

use crate::hlo::*;
use crate::support::error::Result;

/// Says whether there were any. The module stays ready for code generation.
pub fn widen_packed_collectives(module: &mut Module) -> Result<bool> {
    let mut changed = false;
    for id in module.ids().to_vec() {
        let mut computation = module.take(id);
        computation.rewrite(|computation, id| {
            if !moves_packed_arrays(&computation[id]) {
                return Ok(None);
            }
            changed = true;
            Ok(Some(add_widened(module, computation, id)))
        })?;
        module[id] = computation;
    }
    Ok(changed)
}

fn moves_packed_arrays(instruction: &Instruction) -> bool {
    use Opcode::*;
    matches!(instruction.opcode, AllGather | AllToAll | CollectivePermute)
        && instruction.shape.leaves().into_iter().any(is_packed)
}

fn is_packed(array: &Shape) -> bool {
    let bits = array.layout().map(|layout| layout.element_size_in_bits);
    array.element_type().is_integer() && matches!(bits, Some(1..8))
}

fn widened(array: &Shape) -> Shape {
    match is_packed(array) {
        true => array.with_element_type(ElementType::S8),
        false => array.clone(),
    }
}

fn add_widened(module: &mut Module, computation: &mut Computation, id: InstrId) -> InstrId {
    let mut collective = computation[id].clone();
    let shape = collective.shape.clone();
    collective.shape = shape.map_arrays(&mut widened);
    for operand in &mut collective.operands {
        let wide = widened(&computation[*operand].shape);
        *operand = add_fused_convert(module, computation, *operand, &wide);
    }
    let collective = computation.add(collective);
    let mut leaves = computation.add_leaves(collective);
    for (leaf, packed) in leaves.iter_mut().zip(shape.leaves()) {
        *leaf = add_fused_convert(module, computation, *leaf, packed);
    }
    computation.add_nested(&shape, &mut leaves.into_iter())
}

/// The code generator reads and writes packed arrays only in fusions.
fn add_fused_convert(
    module: &mut Module,
    computation: &mut Computation,
    value: InstrId,
    to: &Shape,
) -> InstrId {
    let from = computation[value].shape.clone();
    if from == *to {
        return value;
    }
    let mut fused = Computation::new("wrapped_convert");
    let parameter = fused.add(Instruction::parameter(0, from));
    fused.add(Instruction::new(Opcode::Convert, to.clone(), [parameter]));
    computation.add(
        Instruction::new(Opcode::Fusion, to.clone(), [value])
            .with(attr::FUSION_KIND, FusionKind::Loop)
            .with(attr::CALLS, module.add(fused)),
    )
}
