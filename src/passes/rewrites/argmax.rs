//! `argmax` and `argmin` in two passes: the extreme value, and then its first place. XLA's CPU
//! compiler uses vector instructions only for a `reduce` of one array.
//!
//! Assumes nothing. The first NaN wins, as it did.

use super::Sites;
use super::axes::counting_axis;
use super::sites::{each_computation, replace_each};
use crate::hlo::{Computation, Direction, ElementType, Module, Opcode};
use crate::passes::pattern::Node;

/// An `f32` holds twice as many whole numbers.
const LONGEST: i64 = 1 << 23;
const ELEMENT_SECONDS: f64 = 3e-9;

pub(super) fn run(module: &mut Module, sites: &mut Sites) -> bool {
    each_computation(module, |module, within, computation| {
        let users = computation.users();
        replace_each(computation, |out, id| {
            let index = Node::new(out, id);
            let reduce = index.inside(Opcode::GetTupleElement)?.of(Opcode::Reduce)?;
            let (&[axis], &[values, _, _, _]) = (reduce.dimensions(), &reduce.operands[..]) else {
                return None;
            };
            let (opcode, start) = extreme_of(&module[reduce.to_apply()?])?;
            let (sizes, element) = (out.sizes(values), index.shape.element_type());
            let (length, saved) = (
                sizes[axis as usize],
                ELEMENT_SECONDS * out[values].shape.element_count() as f64,
            );
            let fits = index.tuple_index() == Some(1)
                && users[reduce.id].len() == 1
                && counting_axis(reduce.operand(1)) == Some(axis as usize)
                && reduce.operand(2).splat_value() == Some(start)
                && reduce.operand(3).is_zero()
                && (16..=LONGEST).contains(&length)
                && saved >= sites.least_seconds(within);
            if !fits {
                return None;
            }
            let message = "The CPU finds the place of an extreme value one element at a time";
            let advice = "take two passes: `jnp.where(x == x.max(-1, keepdims=True), \
                          jnp.arange(n, dtype=x.dtype), n).min(-1)`";
            sites.note(within, &reduce, saved, message, advice);

            let extreme = out.reduced(module, values, &[axis], (opcode, start));
            let others = Vec::from_iter((0..sizes.len() as i64).filter(|&other| other != axis));
            let extreme = out.spread(extreme, &sizes, &others);
            let places = out.iota(&sizes, axis as usize);
            let places = out.add_convert(places, ElementType::F32);
            // The places of NaNs are negative, and so come first.
            let (beyond, early) = (
                out.filled_like(places, length as f64),
                out.with_number(Opcode::Subtract, places, length),
            );
            let is_extreme = out.add_compare(Direction::Eq, values, extreme);
            let is_nan = out.add_compare(Direction::Ne, values, values);
            let places = out.chosen(is_extreme, places, beyond);
            let places = out.chosen(is_nan, early, places);
            let first = out.reduced(module, places, &[axis], (Opcode::Minimum, f64::INFINITY));
            let (is_early, late) = (
                out.compared(first, Direction::Lt, 0),
                out.with_number(Opcode::Add, first, length),
            );
            let first = out.chosen(is_early, late, first);
            Some(out.add_convert(first, element))
        })
    })
}

/// The op and its identity, if the combiner keeps its first pair `(a, i)` and drops `(b, j)` just
/// when `a > b or a != a or (a == b and i < j)`, or the same with `a < b`.
fn extreme_of(combiner: &Computation) -> Option<(Opcode, f64)> {
    let root = Node::new(combiner, combiner.root())
        .of(Opcode::Tuple)
        .filter(|root| root.operands.len() == 2)?;
    let numbers = |node: Node| {
        Vec::from_iter(
            node.operands
                .iter()
                .filter_map(|&each| combiner[each].parameter_number()),
        )
    };
    let (value, index) = (
        root.operand(0).of(Opcode::Select)?,
        root.operand(1).of(Opcode::Select)?,
    );
    let comparisons = |node: Node, opcode: Opcode| {
        let node = node.of(opcode)?;
        let one = |at: usize| {
            let compare = node
                .operand(at)
                .of(Opcode::Compare)
                .filter(|each| each.comparison_type().is_none())?;
            Some((compare.direction()?, numbers(compare)))
        };
        let mut both = [one(0)?, one(1)?];
        both.sort();
        Some(both)
    };
    let is_tie = |node| {
        comparisons(node, Opcode::And)
            == Some([(Direction::Eq, vec![0, 2]), (Direction::Lt, vec![1, 3])])
    };
    let mut reasons = index.operand(0).of(Opcode::Or)?.either_way().into_iter();
    let fits = (numbers(value), numbers(index)) == (vec![0, 2], vec![1, 3])
        && reasons.any(|(better, tie)| better.id == value.operands[0] && is_tie(tie));
    if !fits {
        return None;
    }
    match comparisons(value.operand(0), Opcode::Or)? {
        [(Direction::Ne, own), (direction, pair)] if own == [0, 0] && pair == [0, 2] => {
            match direction {
                Direction::Gt => Some((Opcode::Maximum, f64::NEG_INFINITY)),
                Direction::Lt => Some((Opcode::Minimum, f64::INFINITY)),
                _ => None,
            }
        }
        _ => None,
    }
}
