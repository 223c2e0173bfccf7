//! Finds the values of matrices that a program computes from constants alone, such as
//! `jnp.eye(n, k=1) - jnp.eye(n)` or the weights of `jax.image.resize`, to see if they are sparse.

use crate::hlo::{Computation, InstrId, Instruction, Module, Opcode};
use crate::passes::build::module_around;
use crate::passes::rewrites::sites::Evaluate;

const ELEMENTS: std::ops::RangeInclusive<u64> = 1 << 12..=1 << 25;

/// Gives each product that `is_costly` a literal in place of such a matrix. Gives each literal with
/// the instruction that it stands for.
pub(super) fn write_out(
    module: &Module,
    computation: &mut Computation,
    evaluate: Evaluate,
    is_costly: impl Fn(&Computation, InstrId) -> bool,
) -> Vec<(InstrId, InstrId)> {
    let (mut is_constant, mut literals) = (vec![false; computation.id_limit()], Vec::new());
    for id in computation.post_order() {
        use Opcode::*;
        let instruction = computation[id].clone();
        is_constant[id.index()] = instruction.opcode.is_pure()
            && !matches!(
                instruction.opcode,
                Parameter | While | Call | Conditional | PartitionId | ReplicaId
            )
            && instruction.sharding().is_none()
            && instruction.control_predecessors().is_empty()
            && instruction
                .operands
                .iter()
                .all(|each| is_constant[each.index()]);
        if instruction.opcode != Dot || is_constant[id.index()] || !is_costly(computation, id) {
            continue;
        }
        for (side, &matrix) in instruction.operands.iter().enumerate() {
            let shape = &computation[matrix].shape;
            let is_open = is_constant[matrix.index()] && computation[matrix].opcode != Constant;
            if is_open
                && shape.rank() == 2
                && ELEMENTS.contains(&shape.element_count())
                && let Some(literal) = evaluate(&module_of(module, computation, matrix))
            {
                computation[id].operands[side] = computation.add(Instruction::constant(literal));
                literals.push((computation[id].operands[side], matrix));
            }
        }
    }
    computation.restore_order();
    literals
}

/// A module that gives one constant value.
fn module_of(module: &Module, computation: &Computation, value: InstrId) -> Module {
    let (mut entry, mut copies) = (Computation::new("matrix"), rustc_hash::FxHashMap::default());
    for id in computation.post_order_from([value]) {
        let operands = Vec::from_iter(computation[id].operands.iter().map(|each| copies[each]));
        copies.insert(id, entry.copied(&computation[id], operands));
    }
    entry.set_root(copies[&value]);
    let mut alone = module_around(module, entry);
    alone.header = Default::default();
    crate::passes::strip_metadata(&mut alone);
    alone
}
