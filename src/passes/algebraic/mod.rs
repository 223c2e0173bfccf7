//! Applies identities. Without fast math, every result keeps its bits, apart from the payload and
//! sign of a NaN.

mod arithmetic;
mod movement;

use super::build::overwrite;
use super::pattern::Node;
use super::rewrite::{Outcome, Rewriter, keeping_entry_layout, open_computations};
use crate::hlo::{Computation, InstrId, Instruction, Literal, Module, Opcode};

/// What an instruction is the same as.
enum Identity {
    Value(InstrId),
    Simpler(Instruction),
    /// This scalar in every element.
    Splat(Literal),
    /// The first operand times this scalar.
    Scaled(Literal),
}

impl Node<'_> {
    fn value(self) -> Identity {
        Identity::Value(self.id)
    }
}

pub(super) fn simplify(module: &mut Module, fast_math: bool) -> bool {
    let rewriter = Rewriter::new(module);
    let is_scheduled = module.header.is_scheduled;
    keeping_entry_layout(module, |module| {
        let mut changed = false;
        for id in open_computations(module) {
            changed |= rewriter.sweep(&mut module[id], |computation, id| {
                // After buffer assignment, a copy is what keeps two values from sharing memory.
                if is_scheduled && computation[id].opcode == Opcode::Copy {
                    return Outcome::Kept;
                }
                apply(computation, id, fast_math, rewriter)
            });
        }
        changed
    })
}

/// Rewrites one instruction until no identity fits.
fn apply(
    computation: &mut Computation,
    id: InstrId,
    fast_math: bool,
    rewriter: Rewriter,
) -> Outcome {
    let mut outcome = Outcome::Kept;
    loop {
        let node = Node { computation, id };
        let is_static = || {
            node.shape.is_static()
                && node
                    .operands
                    .iter()
                    .all(|&each| computation[each].shape.is_static())
        };
        let identity = arithmetic::identity(node, fast_math).or_else(|| movement::identity(node));
        let shape = node.shape.clone();
        let simpler = match identity {
            Some(_) if !is_static() => return outcome,
            Some(Identity::Value(value)) if rewriter.stands_in(computation, value, id) => {
                return Outcome::Equals(value);
            }
            None | Some(Identity::Value(_)) => return outcome,
            Some(Identity::Simpler(instruction)) => instruction,
            Some(Identity::Splat(scalar)) => computation.splat(scalar, &shape),
            Some(Identity::Scaled(scalar)) => {
                let factor = computation.splat(scalar, &shape);
                Instruction::new(
                    Opcode::Multiply,
                    shape,
                    [computation[id].operands[0], computation.add(factor)],
                )
            }
        };
        overwrite(&mut computation[id], simpler);
        outcome = Outcome::Changed;
    }
}
