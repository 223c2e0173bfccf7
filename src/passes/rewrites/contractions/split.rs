//! Takes a product apart along a concatenation or along slices, so that each part can be ordered or
//! moved by itself. The work stays the same.

use crate::hlo::{Computation, InstrId, Opcode};
use crate::passes::pattern::Node;
use crate::passes::rewrites::axes::{resized, through};
use crate::passes::rewrites::emit::DotAxes;

/// `concatenate([a, b]) @ w` becomes `a @ w[:n] + b @ w[n:]`, if `is_worth` holds for the parts.
/// Along an axis that is not summed over, the products are concatenated.
pub(in crate::passes::rewrites) fn over_concatenation(
    computation: &mut Computation,
    id: InstrId,
    is_worth: impl Fn(&Computation, &[InstrId]) -> bool,
) -> Option<InstrId> {
    let dot = Node::new(computation, id).of(Opcode::Dot)?;
    let is_fit = |&side: &usize| {
        let joined = dot.operand(side).of(Opcode::Concatenate);
        joined.is_some_and(|joined| is_worth(computation, &joined.operands))
    };
    let side = (0..2).find(is_fit)?;
    let (parts, axis) = (
        dot.operand(side).operands.clone(),
        dot.operand(side).dimensions()[0],
    );
    let axes = DotAxes::of(&dot);
    let pairs = axes
        .batch
        .iter()
        .chain(&axes.contracting)
        .map(|&(left, right)| [left, right]);
    let partner = pairs
        .into_iter()
        .find(|pair| pair[side] == axis)
        .map(|pair| pair[1 - side]);
    let follows =
        |&at: &usize| through(dot, at).is_some_and(|from| from[side] == Some(axis as usize));
    let kept = (0..dot.shape.rank()).find(follows);
    let (dot, mut start, mut products) = (dot.computation[id].clone(), 0, Vec::new());
    for part in parts {
        let end = start + computation.sizes(part)[axis as usize];
        let mut sides = [part; 2];
        sides[1 - side] = dot.operands[1 - side];
        if let Some(partner) = partner {
            sides[1 - side] = computation.sliced(sides[1 - side], partner as usize, start..end);
        }
        products.push(computation.dot(&dot, sides, &axes));
        start = end;
    }
    Some(match kept {
        Some(axis) => computation.joined(&products, axis),
        None => computation.folded(Opcode::Add, &products),
    })
}

/// `(a @ w)[:, n:m]` becomes `a @ w[:, n:m]`.
pub(super) fn under_slice(computation: &mut Computation, id: InstrId) -> Option<InstrId> {
    let slice = Node::new(computation, id);
    let dot = slice.inside(Opcode::Slice)?.of(Opcode::Dot)?;
    let mut cut = (0..dot.shape.rank()).filter(|&axis| slice.sizes()[axis] != dot.sizes()[axis]);
    let (Some(axis), None) = (cut.next(), cut.next()) else {
        return None;
    };
    let bound = Some(slice.slice()[axis]).filter(|bound| bound.stride == 1)?;
    let (sources, dot_id, sizes) = (through(dot, axis)?, dot.id, slice.sizes().to_vec());
    let mut operands = dot.operands.clone();
    for (operand, source) in operands.iter_mut().zip(sources) {
        if let Some(source) = source {
            *operand = computation.sliced(*operand, source, bound.start..bound.limit);
        }
    }
    Some(computation.add(resized(Node::new(computation, dot_id), &operands, &sizes)))
}
