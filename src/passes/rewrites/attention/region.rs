//! Follows the scores from the product that makes them to the products that consume them.
//!
//! Invariant: nothing in a region is used outside it, so it dies once its exits are replaced.

use std::collections::{BTreeSet, VecDeque};

use rustc_hash::FxHashSet;

use super::axes::{Axis, Graph, Misaligned, View, by_dimension, pick};
use crate::hlo::{Computation, InstrId, Opcode, Users};

/// Several times what attention and its gradient take. It bounds every recursion over a region.
const MOST_MEMBERS: usize = 300;

pub(super) struct Region {
    pub scores: View,
    /// The axis that the softmax runs along.
    pub key: Axis,
    pub members: FxHashSet<InstrId>,
    pub exponential: View,
    /// The dots, and the sums for a bias's gradient, each with its operand in the region.
    pub exits: Vec<(InstrId, View)>,
}

/// The values that have an element for each score, by what uses them.
#[derive(Default)]
struct ScoreValues {
    exponentials: Vec<View>,
    dots: Vec<(InstrId, View)>,
    /// With the axes that each removes.
    reductions: Vec<(InstrId, View, Vec<Axis>)>,
}

impl Region {
    pub fn from_scores(graph: Graph, users: &Users, product: InstrId) -> Option<Self> {
        graph.dot_sides(product)?;
        if graph.at(product).shape.element_count() == 0 || users[product].is_empty() {
            return None;
        }
        let mut cuts = BTreeSet::from([1]);
        for size in graph.sizes(product).iter().rev() {
            cuts.insert(size.checked_mul(*cuts.last()?)?);
        }
        let (scores, flood) = loop {
            let axis = |(&stride, &next): (&i64, &i64)| Axis {
                stride,
                size: next / stride,
            };
            let mut axes: Vec<_> = cuts.iter().zip(cuts.iter().skip(1)).map(axis).collect();
            axes.reverse();
            let scores = View::new(product, axes);
            match ScoreValues::from(graph, users, &scores) {
                Ok(flood) => break (scores, flood),
                Err(Misaligned(cut)) => cuts.insert(cut?).then_some(())?,
            }
        };
        let [exponential] = flood.exponentials.try_into().ok()?;
        let &[key] = &flood.reductions.first()?.2[..] else {
            return None;
        };
        let mut exits = flood.dots;
        let across_rows = (flood.reductions.into_iter()).filter(|(.., axes)| !axes.contains(&key));
        exits.extend(across_rows.map(|(id, operand, _)| (id, operand)));
        let is_exit = |id| exits.iter().any(|(exit, _)| *exit == id);
        Some(Self {
            members: dependents(graph.computation, users, product, is_exit)?,
            scores,
            key,
            exponential,
            exits,
        })
    }
}

impl ScoreValues {
    fn from(graph: Graph, users: &Users, scores: &View) -> Result<Self, Misaligned> {
        let mut flood = Self::default();
        let mut seen = FxHashSet::default();
        let mut pending = VecDeque::from([scores.clone()]);
        while let Some(view) = pending.pop_front() {
            if seen.len() > MOST_MEMBERS {
                return Err(Misaligned(None));
            }
            let groups = by_dimension(&view.axes, graph.sizes(view.id))?;
            for &id in users[view.id].iter().filter(|&&id| seen.insert(id)) {
                let user = graph.at(id);
                match user.opcode {
                    _ if graph.only_reshapes(id) => pending.push_back(view.with(id)),
                    Opcode::Transpose => {
                        pending.push_back(View::new(id, pick(&groups, user.dimensions())));
                    }
                    Opcode::Dot => flood.dots.push((id, view.clone())),
                    Opcode::Reduce if user.operands[0] == view.id => {
                        let removed = pick(&groups, user.dimensions());
                        flood.reductions.push((id, view.clone(), removed));
                    }
                    opcode if opcode.is_elementwise() => {
                        if opcode == Opcode::Exp {
                            flood.exponentials.push(view.with(id));
                        }
                        pending.push_back(view.with(id));
                    }
                    _ => return Err(Misaligned(None)),
                }
            }
        }
        Ok(flood)
    }
}

/// All that depends on the scores other than through an exit. `None` if some of it is needed.
pub(super) fn dependents(
    computation: &Computation,
    users: &Users,
    scores: InstrId,
    is_exit: impl Fn(InstrId) -> bool,
) -> Option<FxHashSet<InstrId>> {
    use Opcode::{Broadcast, Reduce, Reshape, Transpose};
    let mut members = FxHashSet::from_iter([scores]);
    let mut pending = vec![scores];
    while let Some(id) = pending.pop() {
        if id == computation.root() || members.len() > MOST_MEMBERS {
            return None;
        }
        for &user in &users[id] {
            if is_exit(user) || !members.insert(user) {
                continue;
            }
            let opcode = computation[user].opcode;
            let is_arithmetic = opcode.is_elementwise() && opcode.is_pure();
            if !is_arithmetic && !matches!(opcode, Broadcast | Reduce | Reshape | Transpose) {
                return None;
            }
            pending.push(user);
        }
    }
    Some(members)
}
