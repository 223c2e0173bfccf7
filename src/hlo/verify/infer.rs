//! The shape of an instruction whose text leaves it out, from the same rules that check it.

use super::op::{Context, Op};
use super::{Options, by_opcode};
use crate::hlo::{Computation, Instruction, Layout, Module, Opcode, Shape};

/// Ignores the instruction's own shape. `None` when it is invalid, or when its operands do not
/// settle its shape.
pub fn infer_shape(
    module: &Module,
    computation: &Computation,
    instruction: &Instruction,
) -> Option<Shape> {
    use Opcode::*;
    let operands = || {
        instruction
            .operands
            .iter()
            .map(|&id| &computation[id].shape)
    };
    let first = operands().next();
    let mut probe = instruction.clone();
    probe.shape = match instruction.opcode {
        Tuple => return Some(Shape::tuple(operands().cloned())),
        GetTupleElement => return first?.at(&[instruction.tuple_index()?]).cloned(),
        Call | Conditional | Fusion => {
            let callee = &module[instruction.callees().next()?];
            return callee
                .ids()
                .first()
                .map(|_| callee[callee.root()].shape.clone());
        }
        Bitcast | BitcastConvert | Broadcast | Constant | Convert | CustomCall | DynamicReshape
        | Infeed | Iota | Parameter | Recv | Reshape | Rng | RngBitGenerator
        | StochasticConvert | Unknown => return None,
        // A product is in the wider of its operands' types.
        Convolution | Dot | DotGeneral | RaggedDot | ScaledDot => operands()
            .take(2)
            .min_by_key(|shape| std::cmp::Reverse(shape.element_type().bit_width()))?
            .clone(),
        _ => Shape::tuple([]),
    };
    if instruction.callees().any(|id| module[id].ids().is_empty())
        || operands().any(|shape| super::shapes::well_formed(shape).is_err())
    {
        return None;
    }
    let context = Context::inferring(
        module,
        Options {
            mixed_precision: true,
            ..Options::default()
        },
    );
    by_opcode(&Op::new(&context, computation, &probe)).ok()?;
    let shape = context.into_inferred()?;
    Some(match first {
        Some(operand)
            if instruction.opcode.is_elementwise()
                && operand.dimensions() == shape.dimensions() =>
        {
            if operand.is_array() {
                operand.with_element_type(shape.element_type())
            } else {
                shape
            }
        }
        // XLA gives a transpose the layout that moves no data.
        Some(operand) if instruction.opcode == Transpose => {
            let moved = |from: &i64| {
                instruction
                    .dimensions()
                    .iter()
                    .position(|at| at == from)
                    .map(|at| at as i64)
            };
            let order = operand.layout().and_then(|of| {
                of.minor_to_major
                    .iter()
                    .map(moved)
                    .collect::<Option<Vec<_>>>()
            });
            shape.with_layout(order.map(Layout::new))
        }
        _ => shape,
    })
}
