//! Walks back from a wrong array along its longest chain of operands, and bisects that for the
//! place where wrong turns right. If another operand is wrong there, the walk goes on with that.

use super::culprit::Culprit;
use super::frames::{Frame, Tracer, add_limited_loop};
use super::region;
use super::symptom::Symptom;
use crate::hlo::*;
use crate::support::error::Result;
use crate::tensor::Scalar;
use crate::worker;

/// One compilation looks at this many arrays. More would slow it by more than they save.
const AT_ONCE: usize = 12;

/// One array of an instruction that is no tuple and no part of one.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Node {
    pub id: InstrId,
    pub leaf: usize,
}

/// An array as one operand of its user.
#[derive(Clone, Copy)]
struct Edge {
    user: InstrId,
    position: usize,
    operand: Node,
}

enum Found {
    Cause(Box<Culprit>),
    /// The frame was given it: a parameter's number, and its leaf.
    Given(usize, usize),
    /// It does not show when the frame runs by itself.
    Nothing,
}

impl Tracer<'_> {
    /// What makes the result with this index wrong. `None` when looking at it makes it right.
    pub fn cause(&self, symptom: &Symptom, result: usize) -> Result<Option<Culprit>> {
        let search = Search::new(self, symptom, self.entry(), Vec::new());
        Ok(match search.trace_result(result)? {
            Found::Cause(culprit) => Some(*culprit),
            Found::Given(number, leaf) => {
                let id = search.computation.parameters()[number];
                Some(Culprit::new(
                    self,
                    symptom,
                    &search.frame,
                    Node { id, leaf },
                    Vec::new(),
                )?)
            }
            Found::Nothing => None,
        })
    }
}

struct Search<'a> {
    tracer: &'a Tracer<'a>,
    symptom: &'a Symptom,
    frame: Frame,
    computation: &'a Computation,
    /// What the frame lies in, outermost first.
    context: Vec<String>,
    /// By instruction: the length of its longest chain of operands, or `None` for a constant.
    depths: Vec<Option<usize>>,
}

impl<'a> Search<'a> {
    fn new(
        tracer: &'a Tracer<'a>,
        symptom: &'a Symptom,
        frame: Frame,
        context: Vec<String>,
    ) -> Self {
        let computation = &tracer.module[frame.computation];
        let mut depths = vec![None; computation.id_limit()];
        for id in computation.post_order() {
            let instruction = &computation[id];
            let deepest = instruction
                .operands
                .iter()
                .filter_map(|operand| depths[operand.index()])
                .max();
            // A NaN that is written down is mostly one arm of a select, and no fault until it is
            // chosen.
            let only_moves = matches!(
                instruction.opcode,
                Opcode::Constant | Opcode::Broadcast | Opcode::Convert | Opcode::Reshape
            );
            depths[id.index()] = deepest
                .map(|depth: usize| depth + 1)
                .or((!only_moves).then_some(0));
        }
        Self {
            tracer,
            symptom,
            frame,
            computation,
            context,
            depths,
        }
    }

    fn inside(
        &self,
        computation: CompId,
        arguments: Vec<Vec<crate::tensor::Tensor>>,
        place: String,
    ) -> Self {
        let context = self.context.iter().cloned().chain([place]).collect();
        Self::new(
            self.tracer,
            self.symptom,
            Frame {
                computation,
                arguments,
            },
            context,
        )
    }

    /// Looks through tuples, and through what only passes one on.
    fn node(&self, mut id: InstrId, mut leaf: usize) -> Node {
        loop {
            let instruction = &self.computation[id];
            let operand_shape = |at: usize| &self.computation[instruction.operands[at]].shape;
            match instruction.opcode {
                Opcode::GetTupleElement => {
                    leaf +=
                        operand_shape(0).leaves_before(&[instruction.tuple_index().unwrap_or(0)]);
                    id = instruction.operands[0];
                }
                Opcode::Tuple => {
                    let mut at = 0;
                    while let Some(rest) = leaf.checked_sub(operand_shape(at).leaves().len()) {
                        (at, leaf) = (at + 1, rest);
                    }
                    id = instruction.operands[at];
                }
                Opcode::OptimizationBarrier | Opcode::AddDependency | Opcode::Copy => {
                    id = instruction.operands[0]
                }
                _ => return Node { id, leaf },
            }
        }
    }

    /// Those that can be wrong, the deepest first.
    fn operands(&self, user: InstrId) -> Vec<Edge> {
        let entrances = region::ending_at(self.computation, user).entrances;
        let mut edges = Vec::from_iter(entrances.into_iter().flat_map(|id| self.edges(id)));
        edges.retain(|edge| self.depths[edge.operand.id.index()].is_some());
        edges.sort_by_key(|edge| std::cmp::Reverse(self.depths[edge.operand.id.index()]));
        edges
    }

    fn edges(&self, user: InstrId) -> Vec<Edge> {
        let mut edges = Vec::new();
        let mut operands = &self.computation[user].operands[..];
        // What is in flight cannot be looked at.
        while let &[only] = operands
            && self.computation[only].opcode.is_in_flight()
        {
            operands = &self.computation[only].operands;
        }
        for (position, &id) in operands.iter().enumerate() {
            let leaves = self.computation[id].shape.leaves().into_iter().enumerate();
            let shown = leaves.filter(|(_, leaf)| self.symptom.can_show_in(leaf));
            edges.extend(shown.map(|(leaf, _)| Edge {
                user,
                position,
                operand: self.node(id, leaf),
            }));
        }
        edges
    }

    fn is_control_flow(&self, id: InstrId) -> bool {
        matches!(
            self.computation[id].opcode,
            Opcode::While | Opcode::Conditional | Opcode::Call
        )
    }

    /// Of a select's operand, only the part that it chooses counts.
    fn are_wrong(&self, edges: &[Edge]) -> Result<Vec<bool>> {
        self.symptom
            .shows_in(self.tracer, &self.frame, &|module, id| {
                let computation = &mut module[id];
                let array = |edge: &Edge| {
                    let array = computation.add_leaves(edge.operand.id)[edge.operand.leaf];
                    if computation[edge.user].opcode != Opcode::Select || edge.position == 0 {
                        return array;
                    }
                    let zeros = computation.add_zeros(&computation[array].shape.clone());
                    let mut operands = [computation[edge.user].operands[0], zeros, zeros];
                    operands[edge.position] = array;
                    computation.add_elementwise(Opcode::Select, &operands)
                };
                edges.iter().map(array).collect()
            })
    }

    /// The first of these places on the path that is right.
    fn first_right(&self, path: &[Edge], places: &[usize]) -> Result<Option<usize>> {
        let edges: Vec<Edge> = places.iter().map(|&place| path[place]).collect();
        Ok(self
            .are_wrong(&edges)?
            .iter()
            .position(|is_wrong| !is_wrong)
            .map(|at| places[at]))
    }

    /// From a wrong array, the last one along its longest chain that is wrong too.
    fn last_wrong(&self, start: Node) -> Result<Node> {
        let next = |id: InstrId| {
            self.operands(id)
                .into_iter()
                .next()
                .filter(|_| !self.is_control_flow(id))
        };
        let path: Vec<Edge> =
            std::iter::successors(next(start.id), |edge| next(edge.operand.id)).collect();
        // Between two places where it can end, a path is wrong above some point and right below.
        let can_end = |&place: &usize| {
            let Edge { user, operand, .. } = path[place];
            self.computation[user].opcode == Opcode::Select
                || self.symptom.may_end_at(&self.computation[operand.id])
        };
        let (mut low, mut high) = (0, path.len());
        for places in Vec::from_iter((0..path.len()).filter(can_end)).chunks(2 * AT_ONCE) {
            let right = self.first_right(&path, places)?;
            let wrong = places.iter().take_while(|&&place| Some(place) != right);
            low = wrong.last().map_or(low, |place| place + 1);
            if let Some(place) = right {
                high = place;
                break;
            }
        }
        while low < high {
            let stride = (high - low).div_ceil(AT_ONCE);
            let places: Vec<usize> = (low + stride - 1..high).step_by(stride).collect();
            match self.first_right(&path, &places)? {
                Some(place) => (low, high) = (place + 1 - stride, place),
                None => low += stride * places.len(),
            }
        }
        Ok(low
            .checked_sub(1)
            .map_or(start, |place| path[place].operand))
    }

    fn trace_result(&self, leaf: usize) -> Result<Found> {
        let mut node = self.node(self.computation.root(), leaf);
        let itself =
            |module: &mut Module, id: CompId| vec![module[id].add_leaves(node.id)[node.leaf]];
        if self.symptom.shows_in(self.tracer, &self.frame, &itself)? != [true] {
            return Ok(Found::Nothing);
        }
        loop {
            node = self.last_wrong(node)?;
            let instruction = &self.computation[node.id];
            worker::stage(format!("looking at {}", instruction.name()));
            if let Some(number) = instruction.parameter_number() {
                return Ok(Found::Given(number as usize, node.leaf));
            }
            if !self.is_control_flow(node.id)
                && let Some(operand) = self.wrong_operand(node.id)?
            {
                node = operand;
                continue;
            }
            match self.enter(node)? {
                Found::Given(position, leaf) => {
                    node = self.node(instruction.operands[position], leaf)
                }
                Found::Nothing
                    if self.is_control_flow(node.id)
                        && let Some(operand) = self.wrong_operand(node.id)? =>
                {
                    node = operand
                }
                Found::Nothing if region::ends_shard_map(instruction) => {
                    return self.blame(
                        node,
                        Some("the end of a shard_map, which is traced as a whole".to_owned()),
                    );
                }
                Found::Nothing => return self.blame(node, None),
                cause => return Ok(cause),
            }
        }
    }

    fn wrong_operand(&self, id: InstrId) -> Result<Option<Node>> {
        for edges in self.operands(id).chunks(AT_ONCE) {
            if let Some(at) = self.are_wrong(edges)?.iter().position(|&is_wrong| is_wrong) {
                return Ok(Some(edges[at].operand));
            }
        }
        Ok(None)
    }

    fn blame(&self, node: Node, remark: Option<String>) -> Result<Found> {
        let context = self.context.iter().cloned().chain(remark).collect();
        Ok(Found::Cause(
            Culprit::new(self.tracer, self.symptom, &self.frame, node, context)?.into(),
        ))
    }

    /// Goes on inside an instruction. What was given is then numbered as its operands are.
    fn enter(&self, node: Node) -> Result<Found> {
        let instruction = &self.computation[node.id];
        let name = instruction.name();
        let operands = || {
            self.tracer
                .values(&self.frame, self.symptom.trusted(), &instruction.operands)
        };
        let grid = self.tracer.program.outline.grid;
        // Then each device may take another way.
        let is_one_program = grid.replicas == 1 && !grid.is_per_partition;
        match (instruction.opcode, instruction.callees().next()) {
            (Opcode::While, _) if is_one_program => self.in_loop(node),
            (Opcode::Fusion | Opcode::Call, Some(callee)) => self
                .inside(callee, operands()?, format!("inside `{name}`"))
                .trace_result(node.leaf),
            (Opcode::Conditional, _) if is_one_program => {
                let mut operands = operands()?;
                let branches: Vec<CompId> = instruction.callees().collect();
                let branch = match operands[0][0].get(0) {
                    Scalar::Bool(is_true) => usize::from(!is_true),
                    number => Some(integer(number) as usize)
                        .filter(|&index| index < branches.len())
                        .unwrap_or(branches.len() - 1),
                };
                let inner = self.inside(
                    branches[branch],
                    vec![operands.swap_remove(branch + 1)],
                    format!("in branch {branch} of `{name}`"),
                );
                Ok(match inner.trace_result(node.leaf)? {
                    Found::Given(_, leaf) => Found::Given(branch + 1, leaf),
                    other => other,
                })
            }
            _ => Ok(Found::Nothing),
        }
    }

    /// Bisects for the trip after which the array is first wrong, and looks into that trip.
    fn in_loop(&self, node: Node) -> Result<Found> {
        let looped = &self.computation[node.id];
        let Some(body) = looped.body() else {
            return Ok(Found::Nothing);
        };
        let after = |trips: i32, module: &mut Module, id: CompId| {
            let (made, carried) = add_limited_loop(module, id, node.id, trips).unzip();
            (
                made,
                carried
                    .map(|carried| module[id].add_leaves(carried))
                    .unwrap_or_default(),
            )
        };
        let counted = self
            .tracer
            .evaluate(&self.frame, &self.symptom.side, &|module, id| {
                Vec::from_iter(after(i32::MAX, module, id).0)
            })?;
        let mut wrong_after = integer(counted[0].get(0)) as i32;
        let mut leaf = node.leaf;
        loop {
            let mut right_after = -1;
            while wrong_after - right_after > 1 {
                let trips = right_after + (wrong_after - right_after) / 2;
                worker::stage(format!("looking at {} after {trips} trips", looped.name()));
                match self
                    .symptom
                    .shows_in(self.tracer, &self.frame, &|module, id| {
                        vec![after(trips, module, id).1[leaf]]
                    })?[0]
                {
                    true => wrong_after = trips,
                    false => right_after = trips,
                }
            }
            if wrong_after == 0 {
                return Ok(Found::Given(0, leaf));
            }
            let carried =
                self.tracer
                    .evaluate(&self.frame, self.symptom.trusted(), &|module, id| {
                        after(right_after, module, id).1
                    })?;
            let place = format!("in iteration {right_after} of `{}`", looped.name());
            match self.inside(body, vec![carried], place).trace_result(leaf)? {
                Found::Given(_, earlier) => (leaf, wrong_after) = (earlier, right_after),
                // A difference that an earlier trip made in another array is not in the reference's
                // values.
                Found::Nothing => {
                    let all = self
                        .symptom
                        .shows_in(self.tracer, &self.frame, &|module, id| {
                            let mut leaves = after(right_after, module, id).1;
                            leaves.retain(|&array| {
                                self.symptom.can_show_in(&module[id][array].shape)
                            });
                            leaves
                        })?;
                    let shown = looped
                        .shape
                        .leaves()
                        .into_iter()
                        .enumerate()
                        .filter(|(_, shape)| self.symptom.can_show_in(shape));
                    match shown.zip(all).find(|&(_, is_wrong)| is_wrong) {
                        Some(((earlier, _), _)) => (leaf, wrong_after) = (earlier, right_after),
                        None => return self.blame(node, Some(format!("from its iteration {right_after} on, though no single iteration shows it"))),
                    }
                }
                cause => return Ok(cause),
            }
        }
    }
}

fn integer(scalar: Scalar) -> i64 {
    match scalar {
        Scalar::Integer(number) => number as i64,
        _ => 0,
    }
}
