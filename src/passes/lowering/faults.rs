//! Steers HLO around the faults of jaxlib's way from HLO through StableHLO.
//!
//! `stablehlo/faults.rs` does the same for StableHLO text.

use super::{functions, term};
use crate::hlo::*;
use crate::support::error::Result;

/// Says whether the module would have met one.
pub fn avoid_conversion_faults(module: &mut Module) -> Result<bool> {
    let mut changed = false;
    for computation in module.computations_mut() {
        if !computation.instructions().any(|(_, each)| is_at_risk(each)) {
            continue;
        }
        let foldable = foldable(computation);
        computation.rewrite(|computation, id| {
            let operands = computation[id].operands.clone();
            let replacement = match computation[id].opcode {
                _ if !is_at_risk(&computation[id]) => return Ok(None),
                // Folding wraps `true + true` to false.
                Opcode::Add => {
                    computation[id].opcode = Opcode::Or;
                    None
                }
                // Folding compares in the usual order, and stops at a barrier.
                Opcode::Compare if foldable[id.index()] => {
                    computation[id].operands[0] =
                        computation.add_elementwise(Opcode::OptimizationBarrier, &operands[..1]);
                    None
                }
                Opcode::Compare => return Ok(None),
                // StableHLO has no constant tuples.
                Opcode::Constant => {
                    let literal = computation[id].literal().cloned();
                    literal.map(|literal| add_leaf_by_leaf(computation, &literal))
                }
                // The compiler crashes on it.
                opcode => Some(term::evaluate(computation, &operands, |terms| {
                    functions::function(opcode, terms[0])
                })),
            };
            changed = true;
            Ok(replacement)
        })?;
    }
    Ok(changed)
}

fn is_at_risk(instruction: &Instruction) -> bool {
    let element = instruction.shape.element_type();
    match instruction.opcode {
        Opcode::Add => element == ElementType::Pred,
        Opcode::Compare => instruction.comparison_type() == Some(ComparisonType::TotalOrder),
        Opcode::Atanh => element.is_complex(),
        Opcode::Constant => instruction.shape.is_tuple(),
        _ => false,
    }
}

fn add_leaf_by_leaf(computation: &mut Computation, literal: &Literal) -> InstrId {
    if !literal.shape().is_tuple() {
        return computation.add(Instruction::constant(literal.clone()));
    }
    let elements = literal.tuple_elements().iter();
    let elements = Vec::from_iter(elements.map(|each| add_leaf_by_leaf(computation, each)));
    computation.add_tuple(&elements)
}

/// By index, whether the conversion might turn an instruction into a constant.
fn foldable(computation: &Computation) -> Vec<bool> {
    let mut foldable = vec![false; computation.id_limit()];
    for id in computation.post_order() {
        let mut operands = computation[id]
            .operands
            .iter()
            .map(|operand| foldable[operand.index()]);
        foldable[id.index()] = match computation[id].opcode {
            Opcode::Parameter => false,
            // One operand may be picked out again.
            Opcode::Tuple | Opcode::Concatenate => operands.any(|is_foldable| is_foldable),
            Opcode::Select => operands.next() == Some(true),
            _ => operands.all(|is_foldable| is_foldable),
        };
    }
    foldable
}
