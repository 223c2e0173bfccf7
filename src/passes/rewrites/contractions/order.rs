//! Finds the cheapest order in which to combine a network's factors two at a time.

use super::labels::{Label, LabelSet, has, set_of};
use super::network::{Axis, Factor, Network};
use crate::passes::rewrites::Processor;

/// A bit for each factor.
pub(super) type Subset = usize;

pub(super) struct Order {
    /// By subset, one of the two halves that it is made from.
    pub halves: Vec<Subset>,
    /// By subset, the labels that its product keeps for the other factors and the result.
    pub kept: Vec<LabelSet>,
    pub seconds: f64,
}

impl Network {
    /// The label along which a selector selects.
    pub fn selected(&self, factor: &Factor) -> Option<Label> {
        self.labels.atom(Axis::Along(factor.selector?.label))
    }
}

/// `width` is the size of an element. `None` when a selector would have to be written out.
pub(super) fn cheapest(network: &Network, processor: Processor, width: f64) -> Option<Order> {
    let Network {
        labels, factors, ..
    } = network;
    let own = |factor: &Factor| set_of(labels.atoms(&factor.axes));
    let all = (1 << factors.len()) - 1;
    let mut within: Vec<LabelSet> = vec![0; all + 1];
    for subset in 1..=all {
        let first = &factors[subset.trailing_zeros() as usize];
        within[subset] =
            within[subset & (subset - 1)] | own(first) | set_of(network.selected(first));
    }
    let output = set_of(labels.atoms(&network.output));
    let kept: Vec<LabelSet> = (0..=all)
        .map(|subset| within[subset] & (within[all ^ subset] | output))
        .collect();

    let bytes = |set| labels.count(set) * width;
    let summing = |from: LabelSet, to: LabelSet| match from == to {
        true => 0.0,
        false => processor.kernel(0.0, bytes(from) + bytes(to)),
    };
    let selector_in = |subset: Subset| {
        let factor = &factors[subset.trailing_zeros() as usize];
        Some((network.selected(factor)?, own(factor))).filter(|_| subset.is_power_of_two())
    };
    let selecting = |(label, index): (Label, LabelSet), other: LabelSet, result: LabelSet| {
        /// Following an index costs as much as moving this many bytes.
        const JUMP: f64 = 32.0;
        let (rows, jumps) = ((other | index) & !(1 << label), JUMP * labels.count(index));
        match (has(index, label), has(other, label), has(result, label)) {
            (false, true, false) => {
                processor.kernel(0.0, bytes(rows) + jumps) + summing(rows, result)
            }
            (false, false, true) => {
                processor.kernel(0.0, bytes(result) + 3.0 * bytes(rows) + jumps)
            }
            _ => f64::INFINITY,
        }
    };
    let step = |a: Subset, b: Subset| {
        let (left, right, result) = (kept[a], kept[b], kept[a | b]);
        match (selector_in(a), selector_in(b)) {
            (Some(_), Some(_)) => f64::INFINITY,
            (Some(selector), None) => selecting(selector, right, result),
            (None, Some(selector)) => selecting(selector, left, result),
            (None, None) if left | right == result => processor.kernel(0.0, bytes(result)),
            (None, None) => {
                let moved = bytes(left) + bytes(right) + bytes(result);
                processor.kernel(2.0 * labels.count(left | right), moved)
            }
        }
    };

    let (mut seconds, mut halves) = (vec![f64::INFINITY; all + 1], vec![0; all + 1]);
    for subset in 1..=all {
        if subset.is_power_of_two() {
            seconds[subset] = match selector_in(subset) {
                Some(_) => 0.0,
                None => summing(within[subset], kept[subset]),
            };
        }
        let mut half = (subset - 1) & subset;
        while half > subset ^ half {
            let total = seconds[half] + seconds[subset ^ half] + step(half, subset ^ half);
            if total < seconds[subset] {
                (seconds[subset], halves[subset]) = (total, half);
            }
            half = (half - 1) & subset;
        }
    }
    let adding = network
        .base
        .map_or(0.0, |_| processor.kernel(0.0, 2.0 * bytes(output)));
    let seconds = seconds[all] + adding;
    seconds.is_finite().then_some(Order {
        halves,
        kept,
        seconds,
    })
}
