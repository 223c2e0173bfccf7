//! The gradient of max pooling, as comparisons of shifted arrays. XLA's CPU compiler would find an
//! index for each window, and scatter the elements one by one.
//!
//! Assumes only that a sum may be formed in another order. Among ties the first element wins, as
//! it did.

use super::Sites;
use super::emit::{accumulator, positions};
use super::sites::{each_computation, replace_each};
use crate::hlo::{
    Computation, Direction, ElementType, InstrId, Instruction, Module, Opcode, PaddingDimension,
    Shape, SliceDimension, WindowDimension,
};
use crate::passes::pattern::Node;

const MOST_TAPS: i64 = 27;
const WINDOW_SECONDS: f64 = 5e-8;

pub(super) fn run(module: &mut Module, sites: &mut Sites) -> bool {
    each_computation(module, |module, within, computation| {
        replace_each(computation, |out, id| {
            let node = Node::new(out, id).of(Opcode::SelectAndScatter)?;
            let [select, scatter] =
                [node.select()?, node.scatter()?].map(|id| of_parameters(&module[id]));
            let (select, windows) = (
                select.filter(|op| op.opcode == Opcode::Compare)?,
                node.operand(1).shape.element_count(),
            );
            let is_plain = |window: &WindowDimension| {
                (
                    window.base_dilation,
                    window.window_dilation,
                    window.reversed,
                ) == (1, 1, false)
                    && window.padding_low.min(window.padding_high) >= 0
            };
            let count =
                |of: fn(&WindowDimension) -> i64| node.window().iter().map(of).product::<i64>();
            let fits = scatter?.opcode == Opcode::Add
                && node.shape.element_type().is_float()
                && node.operand(2).is_zero()
                && node.window().iter().all(is_plain)
                && count(|window| window.size).max(count(|window| window.stride)) <= MOST_TAPS
                && windows > 0
                && node.shape.element_count() > 0;
            if !fits {
                return None;
            }
            let message = "The CPU has no fast kernel for the gradient of max pooling";
            let advice = "for windows that do not overlap, pool with `x.reshape(n, h // 2, 2, w \
                          // 2, 2, c).max((2, 4))`; its gradient is shared among ties";
            sites.note(
                within,
                &node,
                WINDOW_SECONDS * windows as f64,
                message,
                advice,
            );
            let old = out[id].clone();
            let choices = choices(out, &old, select);
            Some(spread_back(out, &old, choices))
        })
    })
}

/// The root of a computation that is one op on its two parameters, in their order.
fn of_parameters(computation: &Computation) -> Option<&Instruction> {
    let root = &computation[computation.root()];
    (root.operands[..] == computation.parameters() && root.operands.len() == 2).then_some(root)
}

/// For each window, the number of the position that it selects. Padding is never selected.
fn choices(out: &mut Computation, old: &Instruction, select: &Instruction) -> InstrId {
    let (window, sizes) = (old.window(), out.sizes(old.operands[1]));
    let edges = |each: &WindowDimension| PaddingDimension {
        low: each.padding_low,
        high: each.padding_high,
        interior: 0,
    };
    let padding: Vec<_> = window.iter().map(edges).collect();
    let everywhere = out.add_filled(&old.shape.with_element_type(ElementType::Pred), 1.0);
    let [input, is_inside] = [old.operands[0], everywhere].map(|each| {
        let zero = out.add_filled(&Shape::scalar(out.element(each)), 0.0);
        out.add_pad(each, zero, padding.clone())
    });
    let input = out.behind_barrier(input);
    let mut choice = out.add_filled(&Shape::array(ElementType::S32, sizes.clone()), -1.0);
    let mut best = out.filled_like(old.operands[1], 0.0);
    for (number, tap) in positions(&Vec::from_iter(window.iter().map(|each| each.size)))
        .iter()
        .enumerate()
    {
        let bound = |axis: usize| SliceDimension {
            start: tap[axis],
            limit: tap[axis] + (sizes[axis] - 1) * window[axis].stride + 1,
            stride: window[axis].stride,
        };
        let [value, is_inside] =
            [input, is_inside].map(|each| out.strided(each, (0..sizes.len()).map(bound).collect()));
        let stays = out.copied(select, [best, value]);
        out[stays].shape = Shape::array(ElementType::Pred, sizes.clone());
        let reasons = [
            out.add_elementwise(Opcode::Not, &[stays]),
            out.compared(choice, Direction::Lt, 0),
        ];
        let is_better = out.add_elementwise(Opcode::Or, &reasons);
        let wins = out.add_elementwise(Opcode::And, &[is_inside, is_better]);
        let number = out.filled_like(choice, number as f64);
        (best, choice) = (
            out.chosen(wins, value, best),
            out.chosen(wins, number, choice),
        );
    }
    out.behind_barrier(choice)
}

/// The elements of the result that are a whole number of strides apart get the same positions of
/// the window. Each such phase is a sum of shifted arrays, and the phases are then interleaved.
fn spread_back(out: &mut Computation, old: &Instruction, choices: InstrId) -> InstrId {
    let (window, windows, whole) = (old.window(), out.sizes(choices), old.shape.dimensions());
    let source = out.add_convert(old.operands[1], accumulator(old.shape.element_type()));
    let per_axis = |of: &dyn Fn(usize, &WindowDimension) -> i64| {
        Vec::from_iter(window.iter().enumerate().map(|(axis, each)| of(axis, each)))
    };
    let steps = per_axis(&|axis, each| {
        (each.padding_low + whole[axis] + each.padding_high + each.stride - 1) / each.stride
    });
    let (strides, zeros) = (
        per_axis(&|_, each| each.stride),
        out.filled_like(source, 0.0),
    );
    let zero = out.add_filled(&Shape::scalar(out.element(source)), 0.0);
    let taps = positions(&per_axis(&|_, each| each.size));
    let mut phases = Vec::new();
    for phase in positions(&strides) {
        let mut terms = vec![out.spread(zero, &steps, &[])];
        for (number, tap) in (0..).zip(&taps) {
            if per_axis(&|axis, each| tap[axis] % each.stride) != phase {
                continue;
            }
            let shift = |axis: usize| {
                let low = tap[axis] / strides[axis];
                PaddingDimension {
                    low,
                    high: steps[axis] - windows[axis] - low,
                    interior: 0,
                }
            };
            let is_chosen = out.compared(choices, Direction::Eq, number);
            let share = out.chosen(is_chosen, source, zeros);
            terms.push(out.add_pad(share, zero, (0..steps.len()).map(shift).collect()));
        }
        let sum = out.folded(Opcode::Add, &terms);
        phases.push(out.reshaped(
            sum,
            &Vec::from_iter(steps.iter().flat_map(|&size| [size, 1])),
        ));
    }
    for (axis, &stride) in strides.iter().enumerate().rev() {
        phases = phases
            .chunks(stride as usize)
            .map(|group| out.joined(group, 2 * axis + 1))
            .collect();
    }
    let padded = out.reshaped(
        phases[0],
        &per_axis(&|axis, each| steps[axis] * each.stride),
    );
    let range = |(each, size): (&WindowDimension, &i64)| each.padding_low..each.padding_low + size;
    let result = out.cropped(padded, &Vec::from_iter(window.iter().zip(whole).map(range)));
    out.add_convert(result, old.shape.element_type())
}
