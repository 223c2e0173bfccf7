//! Finds the cheapest order in which to combine a network's factors two at a time.

use super::labels::Axis;
use super::labels::{Label, LabelSet, Labels, has, set_of};
use super::network::{Factor, Network};
use crate::passes::rewrites::Processor;

/// A bit for each factor.
pub(super) type Subset = usize;

pub(super) struct Order {
    /// By subset, one of the two halves that it is made from.
    pub halves: Vec<Subset>,
    /// By subset, the labels that its product keeps for the other factors and the result.
    pub kept: Vec<LabelSet>,
}

impl Network {
    /// The label along which a selector selects.
    pub fn selected(&self, factor: &Factor) -> Option<Label> {
        self.labels.atom(Axis::Along(factor.selector?.label))
    }
}

impl Order {
    /// The cheapest on `processor`. `None` when a selector would have to be written out.
    pub fn cheapest(network: &Network, processor: Processor, width: f64) -> Option<Self> {
        let Network {
            labels, factors, ..
        } = network;
        let all = (1 << factors.len()) - 1;
        let mut within: Vec<LabelSet> = vec![0; all + 1];
        for subset in 1..=all {
            let first = &factors[subset.trailing_zeros() as usize];
            let own = labels
                .atoms(&first.axes)
                .into_iter()
                .chain(network.selected(first));
            within[subset] = within[subset & (subset - 1)] | set_of(own);
        }
        let output = set_of(labels.atoms(&network.output));
        let kept = |subset: Subset| within[subset] & (within[all ^ subset] | output);
        let mut order = Self {
            halves: vec![0; all + 1],
            kept: (0..=all).map(kept).collect(),
        };
        let prices = CostModel::new(network, &order.kept, processor, width);
        let mut seconds = vec![f64::INFINITY; all + 1];
        for subset in 1..=all {
            if subset.is_power_of_two() {
                seconds[subset] = prices.loading(subset);
            }
            let mut half = (subset - 1) & subset;
            while half > subset ^ half {
                let total =
                    seconds[half] + seconds[subset ^ half] + prices.step(half, subset ^ half);
                if total < seconds[subset] {
                    (seconds[subset], order.halves[subset]) = (total, half);
                }
                half = (half - 1) & subset;
            }
        }
        seconds[all].is_finite().then_some(order)
    }

    pub fn seconds(&self, network: &Network, processor: Processor, width: f64) -> f64 {
        let (prices, all) = (
            CostModel::new(network, &self.kept, processor, width),
            self.kept.len() - 1,
        );
        let adding = |_| processor.kernel(0.0, 2.0 * prices.bytes(self.kept[all]));
        let (mut seconds, mut pending) = (network.base.map_or(0.0, adding), vec![all]);
        while let Some(subset) = pending.pop() {
            let half = self.halves[subset];
            if subset.is_power_of_two() {
                seconds += prices.loading(subset);
            } else {
                seconds += prices.step(half, subset ^ half);
                pending.extend([half, subset ^ half]);
            }
        }
        seconds
    }
}

struct CostModel<'n> {
    labels: &'n Labels,
    kept: &'n [LabelSet],
    /// By factor, the labels of its array, and the label along which it selects.
    factors: Vec<(LabelSet, Option<Label>)>,
    processor: Processor,
    /// The size of an element.
    width: f64,
}

impl<'n> CostModel<'n> {
    fn new(network: &'n Network, kept: &'n [LabelSet], processor: Processor, width: f64) -> Self {
        let labels = &network.labels;
        let factor =
            |factor: &Factor| (set_of(labels.atoms(&factor.axes)), network.selected(factor));
        Self {
            labels,
            kept,
            factors: network.factors.iter().map(factor).collect(),
            processor,
            width,
        }
    }

    fn bytes(&self, set: LabelSet) -> f64 {
        self.labels.count(set) * self.width
    }

    fn summing(&self, from: LabelSet, to: LabelSet) -> f64 {
        match from == to {
            true => 0.0,
            false => self
                .processor
                .kernel(0.0, self.bytes(from) + self.bytes(to)),
        }
    }

    /// A factor is first summed over the labels that nothing else has.
    fn loading(&self, one: Subset) -> f64 {
        match self.factors[one.trailing_zeros() as usize] {
            (_, Some(_)) => 0.0,
            (own, None) => self.summing(own, self.kept[one]),
        }
    }

    fn step(&self, a: Subset, b: Subset) -> f64 {
        let selector = |subset: Subset| match self.factors[subset.trailing_zeros() as usize] {
            (index, Some(label)) if subset.is_power_of_two() => Some((label, index)),
            _ => None,
        };
        let (left, right, result) = (self.kept[a], self.kept[b], self.kept[a | b]);
        match (selector(a), selector(b)) {
            (Some(_), Some(_)) => f64::INFINITY,
            (Some(selector), None) => self.selecting(selector, right, result),
            (None, Some(selector)) => self.selecting(selector, left, result),
            (None, None) if left | right == result => {
                self.processor.kernel(0.0, self.bytes(result))
            }
            (None, None) => {
                let moved = self.bytes(left) + self.bytes(right) + self.bytes(result);
                self.processor
                    .kernel(2.0 * self.labels.count(left | right), moved)
            }
        }
    }

    /// A gather or a scatter.
    fn selecting(
        &self,
        (label, index): (Label, LabelSet),
        other: LabelSet,
        result: LabelSet,
    ) -> f64 {
        /// Following an index costs as much as moving this many bytes.
        const JUMP: f64 = 32.0;
        let (rows, jumps) = (
            (other | index) & !(1 << label),
            JUMP * self.labels.count(index),
        );
        let moving = |bytes: f64| self.processor.kernel(0.0, bytes + jumps);
        match (has(index, label), has(other, label), has(result, label)) {
            (false, true, false) => moving(self.bytes(rows)) + self.summing(rows, result),
            (false, false, true) => moving(self.bytes(result) + 2.0 * self.bytes(rows)),
            _ => f64::INFINITY,
        }
    }
}
