//! Recognizes the reducers that the faster forms apply to.

use crate::hlo::*;

/// The op of a reducer that is just one op of its two f32 parameters.
pub(super) fn sole_op(reducer: &Computation) -> Option<Opcode> {
    let root = &reducer[reducer.root()];
    let [left, right] = root.operands[..] else {
        return None;
    };
    let is_plain = left != right
        && [left, right].map(|id| reducer[id].opcode) == [Opcode::Parameter; 2]
        && root.shape.element_type() == ElementType::F32;
    is_plain.then_some(root.opcode)
}
