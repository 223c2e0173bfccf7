//! Names the axes of arrays, so that a value is the same however it is transposed or reshaped.

use crate::hlo::{Computation, ElementType, InstrId, Instruction, Module, Opcode};
use crate::passes::pattern::Node;

/// An axis of the scores, named by its stride in them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Axis {
    pub stride: i64,
    pub size: i64,
}

impl Axis {
    /// The axis along one head's vector, which the scores lack.
    pub fn feature(size: i64) -> Self {
        Self { stride: 0, size }
    }
}

/// An array read in row-major order along these axes. It is constant along all others.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct View {
    pub id: InstrId,
    pub axes: Vec<Axis>,
}

impl View {
    pub fn new(id: InstrId, axes: impl Into<Vec<Axis>>) -> Self {
        let axes = axes.into();
        Self { id, axes }
    }

    /// Another array with the same axes.
    pub fn with(&self, id: InstrId) -> Self {
        Self::new(id, self.axes.clone())
    }
}

pub(super) fn extent(axes: &[Axis]) -> i64 {
    axes.iter().map(|axis| axis.size).product()
}

pub(super) fn without(axes: &[Axis], removed: &[Axis]) -> Vec<Axis> {
    let kept = axes.iter().filter(|axis| !removed.contains(axis));
    kept.copied().collect()
}

pub(super) fn same_set(a: &[Axis], b: &[Axis]) -> bool {
    a.len() == b.len() && without(a, b).is_empty()
}

/// A dimension ends inside an axis. Cutting that axis at this stride would mend it.
pub(super) struct Misaligned(pub Option<i64>);

/// The axes that make up each dimension.
pub(super) fn by_dimension(axes: &[Axis], sizes: &[i64]) -> Result<Vec<Vec<Axis>>, Misaligned> {
    let mut axes = axes.iter();
    let mut groups = Vec::new();
    for &size in sizes {
        let (mut group, mut rest) = (Vec::new(), size);
        while rest != 1 {
            let axis = axes.next().ok_or(Misaligned(None))?;
            if rest == 0 || rest % axis.size != 0 {
                let divides = rest > 0 && axis.size % rest == 0;
                return Err(Misaligned(
                    divides.then(|| axis.stride * (axis.size / rest)),
                ));
            }
            rest /= axis.size;
            group.push(*axis);
        }
        groups.push(group);
    }
    Ok(groups)
}

/// The axes of these dimensions, in their order.
pub(super) fn pick(groups: &[Vec<Axis>], dimensions: &[i64]) -> Vec<Axis> {
    let picked = dimensions.iter().flat_map(|&at| &groups[at as usize]);
    picked.copied().collect()
}

/// The parts that the dimensions of a dot's operand play.
pub(super) struct DotSide {
    pub id: InstrId,
    pub batch: Vec<i64>,
    pub contracted: Vec<i64>,
    pub free: Vec<i64>,
}

/// A computation, with the module that holds its reducers.
#[derive(Clone, Copy)]
pub(super) struct Graph<'a> {
    pub module: &'a Module,
    pub computation: &'a Computation,
}

impl<'a> Graph<'a> {
    pub fn at(self, id: InstrId) -> &'a Instruction {
        &self.computation[id]
    }

    pub fn sizes(self, id: InstrId) -> &'a [i64] {
        self.at(id).shape.dimensions()
    }

    pub fn element(self, id: InstrId) -> ElementType {
        self.at(id).shape.element_type()
    }

    pub fn groups(self, view: &View) -> Option<Vec<Vec<Axis>>> {
        by_dimension(&view.axes, self.sizes(view.id)).ok()
    }

    /// Whether it is a `reduce` that adds, starting from zero.
    pub fn is_sum(self, id: InstrId) -> bool {
        let reduce = Node::new(self.computation, id);
        reduce.opcode == Opcode::Reduce
            && reduce.combiner(self.module) == Some(Opcode::Add)
            && reduce.operand(1).is_zero()
    }

    /// What went into the barrier that `jax.checkpoint` puts around a function's arguments.
    pub fn behind_barrier(self, id: InstrId) -> InstrId {
        let node = Node::new(self.computation, id);
        let given = || {
            let barrier = node.inside(Opcode::GetTupleElement)?;
            let tuple = barrier
                .inside(Opcode::OptimizationBarrier)?
                .of(Opcode::Tuple)?;
            tuple.operands.get(node.tuple_index()? as usize).copied()
        };
        given().unwrap_or(id)
    }

    /// Whether it gives the elements of its operand in their order.
    pub fn only_reshapes(self, id: InstrId) -> bool {
        let instruction = self.at(id);
        let keeps_count = || {
            let operand = &self.at(instruction.operands[0]).shape;
            operand.is_static() && operand.element_count() == instruction.shape.element_count()
        };
        match instruction.opcode {
            Opcode::Reshape | Opcode::Copy => keeps_count(),
            Opcode::Broadcast => instruction.dimensions().is_sorted() && keeps_count(),
            Opcode::Reduce => self.is_sum(id) && keeps_count(),
            _ => false,
        }
    }

    /// Whether it is a conversion that does no more than round.
    pub fn only_rounds(self, id: InstrId) -> bool {
        let is_ordinary = |id| self.element(id).is_float() && self.element(id).bit_width() >= 16;
        let instruction = self.at(id);
        instruction.opcode == Opcode::Convert
            && is_ordinary(id)
            && is_ordinary(instruction.operands[0])
    }

    /// The same value, before the steps that only move it.
    pub fn unmoved(self, mut view: View) -> View {
        while let Some(operand) = self.before_move(&view) {
            view = operand;
        }
        view
    }

    /// The same value, before the steps that only move or round it.
    pub fn source(self, view: View) -> View {
        let mut view = self.unmoved(view);
        while self.only_rounds(view.id) {
            view = self.unmoved(view.with(self.at(view.id).operands[0]));
        }
        view
    }

    fn before_move(self, view: &View) -> Option<View> {
        let instruction = self.at(view.id);
        let operand = *instruction.operands.first()?;
        if self.only_reshapes(view.id) {
            return Some(view.with(operand));
        }
        let dimensions = match instruction.opcode {
            Opcode::Broadcast => instruction.dimensions().to_vec(),
            Opcode::Transpose => crate::hlo::inverse_permutation(instruction.dimensions()),
            _ => return None,
        };
        Some(View::new(operand, pick(&self.groups(view)?, &dimensions)))
    }

    pub fn dot_sides(self, id: InstrId) -> Option<[DotSide; 2]> {
        let dot = self.at(id);
        let (Opcode::Dot, &[lhs, rhs]) = (dot.opcode, &dot.operands[..]) else {
            return None;
        };
        let side = |id, batch: &[i64], contracted: &[i64]| DotSide {
            id,
            batch: batch.to_vec(),
            contracted: contracted.to_vec(),
            free: (0..self.sizes(id).len() as i64)
                .filter(|at| !batch.contains(at) && !contracted.contains(at))
                .collect(),
        };
        let is_static = [id, lhs, rhs]
            .iter()
            .all(|&id| self.at(id).shape.is_static());
        is_static.then(|| {
            [
                side(lhs, dot.lhs_batch_dims(), dot.lhs_contracting_dims()),
                side(rhs, dot.rhs_batch_dims(), dot.rhs_contracting_dims()),
            ]
        })
    }

    /// The operands of a dot that sums over the features.
    pub fn factors(self, product: &View) -> Option<[View; 2]> {
        let [lhs, rhs] = self.dot_sides(product.id)?;
        let groups = self.groups(product)?;
        let (batch, free) = groups.split_at(lhs.batch.len());
        let (lhs_free, rhs_free) = free.split_at(lhs.free.len());
        let view = |side: &DotSide, free: &[Vec<Axis>]| {
            let known = side
                .batch
                .iter()
                .zip(batch)
                .chain(side.free.iter().zip(free));
            self.with_features(side.id, known)
        };
        Some([view(&lhs, lhs_free)?, view(&rhs, rhs_free)?])
    }

    /// An array of which all dimensions are known but one, which then holds the features.
    pub fn with_features<'g>(
        self,
        id: InstrId,
        known: impl Iterator<Item = (&'g i64, &'g Vec<Axis>)>,
    ) -> Option<View> {
        let feature = |&size: &i64| Vec::from_iter((size != 1).then(|| Axis::feature(size)));
        let mut groups: Vec<_> = self.sizes(id).iter().map(feature).collect();
        known.for_each(|(&at, axes)| groups[at as usize].clone_from(axes));
        let axes = groups.concat();
        let features = axes.iter().filter(|axis| axis.stride == 0).count();
        (features == 1).then(|| View::new(id, axes))
    }
}
