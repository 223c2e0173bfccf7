//! Which of an array's NaNs or infinities reach the result that is traced. A select, a slice or a
//! gather drops the others.

use super::culprit::Node;
use super::frames::{Frame, Probe, Tracer};
use super::symptom::{Symptom, add_any, add_is_sought, add_or_along, reducer};
use crate::hlo::*;
use crate::support::error::Result;
use crate::tensor::Tensor;

/// A `pred` array that marks them, or `None` for all that there are.
pub(super) type Focus = Option<Tensor>;

/// An array as one operand of its user.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    pub user: InstrId,
    pub position: usize,
    pub operand: Node,
}

/// Whether the one array that `probe` gives is wrong within the focus.
pub(super) fn shows_in(
    tracer: &Tracer<'_>,
    symptom: &Symptom,
    frame: &Frame,
    focus: &Focus,
    probe: Probe<'_>,
) -> Result<bool> {
    let flags = symptom.shows_in(tracer, &with_focus(frame, focus), &|module, id| {
        let array = probe(module, id)[0];
        if focus.is_none() {
            return vec![array];
        }
        let computation = &mut module[id];
        let shape = computation[array].shape.clone();
        let marks = computation.add(focus_parameter(frame, &shape));
        let zeros = computation.add_zeros(&shape);
        vec![computation.add_elementwise(Opcode::Select, &[marks, array, zeros])]
    })?;
    Ok(flags == [true])
}

/// Takes the focus of `start` down a path of wrong arrays. `None` if nothing of it is left there.
pub(super) fn follow(
    tracer: &Tracer<'_>,
    symptom: &Symptom,
    frame: &Frame,
    (mut start, focus): (Node, &Focus),
    mut path: &[Edge],
) -> Result<Option<Focus>> {
    let computation = &tracer.module[frame.computation];
    let can_drop = |edge: &Edge| {
        let user = &computation[edge.user];
        symptom.may_end_at(user) && symptom.can_show_in(&user.shape) && is_understood(user)
    };
    while let ([edge, rest @ ..], None) = (path, focus)
        && !can_drop(edge)
    {
        (start, path) = (edge.operand, rest);
    }
    if path.is_empty() {
        return Ok(Some(focus.clone()));
    }
    let is_static = |id: InstrId| computation[id].shape.is_static();
    if !tracer.is_one_program()
        || !is_static(start.id)
        || !path.iter().all(|edge| is_static(edge.operand.id))
    {
        return Ok(Some(None));
    }
    let probe = |module: &mut Module, id: CompId| {
        let or = module.add(reducer());
        let computation = &mut module[id];
        let array = computation.add_leaves(start.id)[start.leaf];
        let mut wrong = add_is_sought(symptom.sought, computation, array);
        let mut marks = match focus {
            Some(_) => computation.add(focus_parameter(frame, &computation[array].shape)),
            None => wrong,
        };
        for edge in path {
            let array = computation.add_leaves(edge.operand.id)[edge.operand.leaf];
            let shape = like(&computation[array].shape, ElementType::Pred);
            let used = add_used(computation, edge, marks, &shape, or);
            wrong = add_is_sought(symptom.sought, computation, array);
            marks = computation.add_elementwise(Opcode::And, &[used, wrong]);
        }
        let dropped = computation.add_elementwise(Opcode::Xor, &[marks, wrong]);
        vec![marks, add_any(computation, dropped, or)]
    };
    let values = tracer.evaluate(&with_focus(frame, focus), &symptom.side, &probe)?;
    let is_set = |at: usize| values[at].bytes().iter().any(|&byte| byte != 0);
    Ok(is_set(0).then(|| is_set(1).then(|| values[0].clone())))
}

fn with_focus(frame: &Frame, focus: &Focus) -> Frame {
    let mut frame = frame.clone();
    frame.arguments.push(Vec::from_iter(focus.clone()));
    frame
}

fn focus_parameter(frame: &Frame, array: &Shape) -> Instruction {
    Instruction::parameter(frame.arguments.len(), like(array, ElementType::Pred))
}

fn like(array: &Shape, element: ElementType) -> Shape {
    Shape::array(element, array.dimensions())
}

fn only_moves(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(
        opcode,
        Broadcast
            | Concatenate
            | DynamicSlice
            | DynamicUpdateSlice
            | Gather
            | Pad
            | Reverse
            | Slice
    )
}

/// Whether [`add_used`] can tell one element of an operand from another.
fn is_understood(user: &Instruction) -> bool {
    use Opcode::*;
    let is_known = user.opcode.is_elementwise()
        || only_moves(user.opcode)
        || matches!(user.opcode, Select | Reshape | Transpose | Reduce | Dot)
        || user.custom_call_target() == shardy::CONSTRAINT;
    is_known && user.shape.is_array()
}

/// Marks the elements of an operand that have a part in the marked elements of its user.
fn add_used(
    computation: &mut Computation,
    edge: &Edge,
    marks: InstrId,
    shape: &Shape,
    or: CompId,
) -> InstrId {
    let user = computation[edge.user].clone();
    let rank = user.shape.leaves().first().map_or(0, |leaf| leaf.rank());
    let others = |rank: usize, axes: &[i64]| {
        Vec::from_iter((0..rank as i64).filter(|axis| !axes.contains(axis)))
    };
    match user.opcode {
        _ if !is_understood(&user) => {}
        Opcode::Select if edge.position > 0 => {
            let mut chosen = computation.add_broadcast(user.operands[0], shape, &[]);
            if edge.position == 2 {
                chosen = computation.add_elementwise(Opcode::Not, &[chosen]);
            }
            return computation.add_elementwise(Opcode::And, &[chosen, marks]);
        }
        Opcode::Reshape => return computation.add_reshape(marks, shape.clone()),
        Opcode::Transpose => return add_spread(computation, marks, user.dimensions(), shape),
        Opcode::Broadcast if user.dimensions().is_sorted() => {
            return add_or_along(computation, marks, others(rank, user.dimensions()), or);
        }
        Opcode::Reduce if edge.position == 0 => {
            let kept = others(shape.rank(), user.dimensions());
            return add_spread(computation, marks, &kept, shape);
        }
        Opcode::Dot if edge.position < 2 => {
            let (batch, summed) = match edge.position {
                0 => (user.lhs_batch_dims(), user.lhs_contracting_dims()),
                _ => (user.rhs_batch_dims(), user.rhs_contracting_dims()),
            };
            let free = others(shape.rank(), &[batch, summed].concat());
            let of_other = match edge.position {
                0 => batch.len() + free.len()..rank,
                _ => batch.len()..rank - free.len(),
            };
            let of_other = of_other.map(|axis| axis as i64).collect();
            let marks = add_or_along(computation, marks, of_other, or);
            return add_spread(computation, marks, &[batch, &free[..]].concat(), shape);
        }
        opcode if only_moves(opcode) && i32::try_from(shape.element_count()).is_ok() => {
            return add_sources(computation, edge, marks, shape, or);
        }
        opcode if only_moves(opcode) => {}
        _ if user.shape.dimensions() == shape.dimensions() => return marks,
        _ => {}
    }
    let any = add_any(computation, marks, or);
    computation.add_broadcast(any, shape, &[])
}

/// Lets the user move the positions of its operand's elements, and marks those that land on a mark.
fn add_sources(
    computation: &mut Computation,
    edge: &Edge,
    marks: InstrId,
    shape: &Shape,
    or: CompId,
) -> InstrId {
    let flat = |shape: &Shape, element| Shape::array(element, [shape.element_count() as i64]);
    let mut moved = computation[edge.user].clone();
    moved.remove(Attr::ControlPredecessors);
    moved.shape = like(&moved.shape, ElementType::S32);
    for (position, operand) in moved.operands.iter_mut().enumerate() {
        let element = computation[*operand].shape.element_type();
        let positions = like(&computation[*operand].shape, ElementType::S32);
        if position == edge.position {
            let iota = Instruction::new(Opcode::Iota, flat(shape, ElementType::S32), []);
            let iota = computation.add(iota.with(attr::IOTA_DIMENSION, 0));
            *operand = computation.add_reshape(iota, positions);
        } else if element.real_part().is_float() {
            // A scatter skips what is out of bounds.
            *operand = computation.add_filled(&positions, -1.0);
        }
    }
    let [positions, updates] =
        [ElementType::S32, ElementType::Pred].map(|element| flat(&moved.shape, element));
    let moved = computation.add(moved);
    let positions = computation.add_reshape(moved, positions);
    let updates = computation.add_reshape(marks, updates);
    let all = flat(shape, ElementType::Pred);
    let none = computation.add_zeros(&all);
    let scatter = Instruction::new(Opcode::Scatter, all, [none, positions, updates])
        .with(attr::UPDATE_WINDOW_DIMS, Vec::<i64>::new())
        .with(attr::INSERTED_WINDOW_DIMS, [0])
        .with(attr::SCATTER_DIMS_TO_OPERAND_DIMS, [0])
        .with(attr::INDEX_VECTOR_DIM, 1)
        .with(attr::TO_APPLY, or);
    let scatter = computation.add(scatter);
    computation.add_reshape(scatter, shape.clone())
}

/// Broadcasts to `shape`, in which the axes of `marks` are `axes`, in any order.
fn add_spread(
    computation: &mut Computation,
    marks: InstrId,
    axes: &[i64],
    shape: &Shape,
) -> InstrId {
    let mut order = Vec::from_iter(0..axes.len() as i64);
    order.sort_by_key(|&at| axes[at as usize]);
    let sorted = Vec::from_iter(order.iter().map(|&at| axes[at as usize]));
    let marks = computation.add_transpose(marks, order);
    computation.add_broadcast(marks, shape, &sorted)
}
