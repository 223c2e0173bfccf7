//! Reads the instructions of a region as polynomials. What has no rule here is an atom.

use rustc_hash::FxHashMap;

use super::axes::{Graph, View};
use super::constants::constant;
use super::polynomial::{Atom, Polynomial};
use super::region::Region;
use crate::hlo::{ElementType, Opcode};

const MOST_TERMS: usize = 32;
/// Of `select`s outside the region, one inside another.
const DEEPEST_SELECT: usize = 4;

pub(super) struct Formulas<'a> {
    graph: Graph<'a>,
    region: &'a Region,
    known: FxHashMap<View, Polynomial>,
}

impl<'a> Formulas<'a> {
    pub fn new(graph: Graph<'a>, region: &'a Region) -> Self {
        Self {
            graph,
            region,
            known: FxHashMap::default(),
        }
    }

    pub fn of(&mut self, view: View) -> Polynomial {
        self.nested(view, 0)
    }

    fn nested(&mut self, view: View, selects: usize) -> Polynomial {
        if let Some(value) = constant(self.graph, view.id) {
            return Polynomial::constant(value);
        }
        let view = self.graph.source(view);
        if let Some(known) = self.known.get(&view) {
            return known.clone();
        }
        let formula = match self.expand(&view, selects) {
            Some(formula) if formula.0.len() <= MOST_TERMS => formula,
            _ => Atom::Value(view.clone()).into(),
        };
        self.known.insert(view, formula.clone());
        formula
    }

    fn expand(&mut self, view: &View, selects: usize) -> Option<Polynomial> {
        let graph = self.graph;
        let instruction = graph.at(view.id);
        let is_member = self.region.members.contains(&view.id);
        let selects = if is_member { 0 } else { selects + 1 };
        let operand = |index: usize| view.with(instruction.operands[index]);
        let mask = |value| Polynomial::from(Atom::Mask(graph.unmoved(operand(0)), value));
        let mut of = |index| self.nested(operand(index), selects);
        Some(match instruction.opcode {
            Opcode::Convert if graph.element(operand(0).id) == ElementType::Pred => mask(true),
            Opcode::Select
                if selects <= DEEPEST_SELECT
                    && graph.sizes(operand(0).id) == graph.sizes(view.id) =>
            {
                (of(1).times(&mask(true))).plus(of(2).times(&mask(false)))
            }
            // A bias stays as it was computed: multiplied out, `(1 - m) * -1e9` would cancel.
            _ if !is_member => return None,
            Opcode::Add => of(0).plus(of(1)),
            Opcode::Subtract => of(0).plus(of(1).negated()),
            Opcode::Negate => of(0).negated(),
            Opcode::Multiply => of(0).times(&of(1)),
            Opcode::Divide => of(0).times(&of(1).inverse()?),
            Opcode::Reduce => self.sum_over_keys(view)?,
            _ => return None,
        })
    }

    fn sum_over_keys(&mut self, view: &View) -> Option<Polynomial> {
        let (graph, key) = (self.graph, self.region.key);
        if !graph.is_sum(view.id) || view.axes.contains(&key) {
            return None;
        }
        let reduce = graph.at(view.id);
        let mut kept = graph.groups(view)?.into_iter();
        let mut axes = Vec::new();
        for (at, &size) in (0..).zip(graph.sizes(reduce.operands[0])) {
            match size {
                _ if !reduce.dimensions().contains(&at) => axes.extend(kept.next()?),
                1 => {}
                _ if size == key.size && !axes.contains(&key) => axes.push(key),
                _ => return None,
            }
        }
        Some(self.of(View::new(reduce.operands[0], axes)).summed(key))
    }
}
