//! Walks back from a wrong array along its longest chain of operands, and bisects that for the
//! place where wrong turns right. If another operand is wrong there, the walk goes on with that.

use super::culprit::{Culprit, Kind, Node};
use super::focus::{self, Edge, Focus};
use super::frames::{Frame, Tracer, add_limited_loop};
use super::symptom::{Symptom, add_is_infinite};
use super::{factorization, masks, region};
use crate::hlo::*;
use crate::support::error::Result;
use crate::tensor::Scalar;
use crate::worker;

/// One compilation looks at this many arrays. More would slow it by more than they save.
const AT_ONCE: usize = 12;

/// A NaN that moves through a loop's array takes a search for each move. After this many, any counts.
const MOST_MOVES: usize = 4;

enum Found {
    Cause(Box<Culprit>),
    /// The frame was given it: a parameter's number, its leaf, and the elements that count.
    Given(usize, usize, Focus),
    /// It does not show when the frame runs by itself.
    Nothing,
}

impl Tracer<'_> {
    /// What makes the result with this index wrong. `None` when looking at it makes it right.
    pub fn cause(&self, symptom: &Symptom, result: usize) -> Result<Option<Culprit>> {
        let found = self.first_cause(symptom, result)?;
        if found.as_ref().map(Culprit::root_kind) != Some(Kind::WritesInfinity) {
            return Ok(found);
        }
        // A mask is the cause only if nothing goes wrong without its infinities.
        let inputs = masks::hide_in_inputs(self.inputs)?;
        let mut unmasked = Tracer {
            program: self.program,
            module: self.module.clone(),
            inputs: &inputs,
        };
        masks::hide_in_module(&mut unmasked.module)?;
        let leaves = self.module.entry()[self.module.entry().root()]
            .shape
            .leaves();
        let results = (0..leaves.len()).filter(|&leaf| symptom.can_show_in(leaves[leaf]));
        let results = Vec::from_iter(results);
        let are_wrong = symptom.shows_in(&unmasked, &unmasked.entry(), &|module, id| {
            let root = module[id].root();
            let arrays = module[id].add_leaves(root);
            results.iter().map(|&leaf| arrays[leaf]).collect()
        })?;
        let Some(wrong) = are_wrong.iter().position(|&is_wrong| is_wrong) else {
            return Ok(found);
        };
        let made = unmasked.first_cause(symptom, results[wrong])?;
        let is_real = |made: &Culprit| made.root_kind() != Kind::OverflowsStandIn;
        Ok(made.filter(is_real).or(found))
    }

    fn first_cause(&self, symptom: &Symptom, result: usize) -> Result<Option<Culprit>> {
        let search = Search::new(self, symptom, self.entry(), None);
        let found = search.trace_result(result, None)?;
        search.conclude(found)
    }
}

/// How the search came into a frame.
#[derive(Clone)]
struct Entrance<'a> {
    outer: &'a Search<'a>,
    /// The loop, conditional, call or fusion.
    through: InstrId,
    /// The number of the iteration or of the branch.
    number: usize,
}

struct Search<'a> {
    tracer: &'a Tracer<'a>,
    symptom: &'a Symptom,
    frame: Frame,
    computation: &'a Computation,
    entrance: Option<Entrance<'a>>,
    /// By instruction: the length of its longest chain of operands, or `None` for a constant.
    depths: Vec<Option<usize>>,
}

impl<'a> Search<'a> {
    fn new(
        tracer: &'a Tracer<'a>,
        symptom: &'a Symptom,
        frame: Frame,
        entrance: Option<Entrance<'a>>,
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
            entrance,
            depths,
        }
    }

    fn inside(
        &'a self,
        through: InstrId,
        number: usize,
        computation: CompId,
        arguments: Vec<Vec<crate::tensor::Tensor>>,
    ) -> Self {
        let frame = Frame {
            computation,
            arguments,
        };
        let entrance = Entrance {
            outer: self,
            through,
            number,
        };
        Self::new(self.tracer, self.symptom, frame, Some(entrance))
    }

    /// What the frame lies in, outermost first.
    fn context(&self) -> Vec<String> {
        let Some(Entrance {
            outer,
            through,
            number,
        }) = self.entrance
        else {
            return Vec::new();
        };
        let name = outer.computation[through].name();
        let mut context = outer.context();
        context.push(match outer.computation[through].opcode {
            Opcode::While => format!("in iteration {number} of `{name}`"),
            Opcode::Conditional => format!("in branch {number} of `{name}`"),
            _ => format!("inside `{name}`"),
        });
        context
    }

    /// The same frame, searched for something else.
    fn with_symptom(&self, symptom: &'a Symptom) -> Self {
        let frame = self.frame.clone();
        Self::new(self.tracer, symptom, frame, self.entrance.clone())
    }

    /// Follows what this frame was given out through the frames around it.
    fn conclude(&self, found: Found) -> Result<Option<Culprit>> {
        let (position, leaf, focus) = match found {
            Found::Cause(culprit) => return Ok(Some(*culprit)),
            Found::Given(position, leaf, focus) => (position, leaf, focus),
            Found::Nothing => return Ok(None),
        };
        let Some(entrance) = &self.entrance else {
            let id = self.computation.parameters()[position];
            let node = Node { id, leaf };
            return Culprit::new(
                self.tracer,
                self.symptom,
                &self.frame,
                node,
                focus.as_ref(),
                Vec::new(),
            )
            .map(Some);
        };
        let outer = entrance.outer.with_symptom(self.symptom);
        let id = entrance.through;
        let found = match outer.computation[id].opcode {
            Opcode::While => outer.in_trips(Node { id, leaf }, focus, entrance.number as i32)?,
            Opcode::Conditional => Found::Given(entrance.number + 1, leaf, focus),
            _ => Found::Given(position, leaf, focus),
        };
        let found = match found {
            Found::Given(position, leaf, focus) => outer.trace_from(
                outer.node(outer.computation[id].operands[position], leaf),
                focus,
            )?,
            other => other,
        };
        outer.conclude(found)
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

    /// Whether an infinity in an operand counts only where the instruction gives one.
    fn filters_infinities(&self, id: InstrId) -> bool {
        let instruction = &self.computation[id];
        let is_alike = |&operand: &InstrId| {
            self.computation[operand].shape.dimensions() == instruction.shape.dimensions()
        };
        self.symptom.is_infinity()
            && instruction.opcode.is_elementwise()
            && self.symptom.can_show_in(&instruction.shape)
            && instruction.operands.iter().all(is_alike)
    }

    /// Of a select's operand, only the part that it chooses counts.
    fn are_wrong(&self, edges: &[Edge]) -> Result<Vec<bool>> {
        self.symptom
            .shows_in(self.tracer, &self.frame, &|module, id| {
                let computation = &mut module[id];
                let array = |edge: &Edge| {
                    let array = computation.add_leaves(edge.operand.id)[edge.operand.leaf];
                    let (counts, arm) =
                        if computation[edge.user].opcode == Opcode::Select && edge.position > 0 {
                            (computation[edge.user].operands[0], edge.position)
                        } else if self.filters_infinities(edge.user) {
                            (add_is_infinite(computation, edge.user), 1)
                        } else {
                            return array;
                        };
                    let zeros = computation.add_zeros(&computation[array].shape.clone());
                    let mut operands = [counts, zeros, zeros];
                    operands[arm] = array;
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
    fn last_wrong(&self, start: Node, focus: Focus) -> Result<(Node, Focus)> {
        let next = |id: InstrId| {
            if self.is_control_flow(id) {
                return None;
            }
            self.operands(id).into_iter().next()
        };
        let path: Vec<Edge> =
            std::iter::successors(next(start.id), |edge| next(edge.operand.id)).collect();
        // Between two places where it can end, a path is wrong above some point and right below.
        let can_end = |&place: &usize| {
            let Edge { user, operand, .. } = path[place];
            self.computation[user].opcode == Opcode::Select
                || self.filters_infinities(user)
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
        self.last_in_focus(start, focus, &path[..low])
    }

    /// Along a path of wrong arrays, the last whose wrong elements reach those of `start`.
    fn last_in_focus(
        &self,
        mut node: Node,
        mut focus: Focus,
        mut path: &[Edge],
    ) -> Result<(Node, Focus)> {
        // Mostly that is the end of the path.
        let mut length = path.len();
        while length > 0 {
            match self.follow(node, &focus, &path[..length])? {
                Some(left) => {
                    (node, focus) = (path[length - 1].operand, left);
                    path = &path[length..];
                }
                None => path = &path[..length - 1],
            }
            length = path.len().div_ceil(2);
        }
        Ok((node, focus))
    }

    fn follow(&self, start: Node, focus: &Focus, path: &[Edge]) -> Result<Option<Focus>> {
        focus::follow(self.tracer, self.symptom, &self.frame, (start, focus), path)
    }

    fn trace_result(&self, leaf: usize, focus: Focus) -> Result<Found> {
        self.trace_from(self.node(self.computation.root(), leaf), focus)
    }

    fn trace_from(&self, mut node: Node, mut focus: Focus) -> Result<Found> {
        let itself =
            |module: &mut Module, id: CompId| vec![module[id].add_leaves(node.id)[node.leaf]];
        if !focus::shows_in(self.tracer, self.symptom, &self.frame, &focus, &itself)? {
            return Ok(Found::Nothing);
        }
        loop {
            (node, focus) = self.last_wrong(node, focus)?;
            let instruction = &self.computation[node.id];
            worker::stage(format!("looking at {}", instruction.name()));
            if let Some(number) = instruction.parameter_number() {
                return Ok(Found::Given(number as usize, node.leaf, focus));
            }
            if !self.is_control_flow(node.id)
                && let Some(operand) = self.wrong_operand(node, &focus)?
            {
                (node, focus) = operand;
                continue;
            }
            if self.symptom.reference.is_none()
                && let Some(id) = factorization::guarded_by(self.computation, node.id)
            {
                let routine = Node { id, leaf: 0 };
                match self.wrong_operand(routine, &None)? {
                    Some(operand) => (node, focus) = operand,
                    None => return self.blame(routine, &None, None),
                }
                continue;
            }
            match self.enter(node, focus.clone())? {
                Found::Given(position, leaf, given) => {
                    (node, focus) = (self.node(instruction.operands[position], leaf), given)
                }
                Found::Nothing
                    if self.is_control_flow(node.id)
                        && let Some(operand) = self.wrong_operand(node, &None)? =>
                {
                    (node, focus) = operand
                }
                Found::Nothing if region::ends_shard_map(instruction) => {
                    let remark = "the end of a shard_map, which is traced as a whole";
                    return self.blame(node, &focus, Some(remark.to_owned()));
                }
                Found::Nothing => return self.blame(node, &focus, None),
                cause => return Ok(cause),
            }
        }
    }

    fn wrong_operand(&self, user: Node, focus: &Focus) -> Result<Option<(Node, Focus)>> {
        for edges in self.operands(user.id).chunks(AT_ONCE) {
            for (&edge, is_wrong) in edges.iter().zip(self.are_wrong(edges)?) {
                if is_wrong && let Some(left) = self.follow(user, focus, &[edge])? {
                    return Ok(Some((edge.operand, left)));
                }
            }
        }
        Ok(None)
    }

    fn blame(&self, node: Node, focus: &Focus, remark: Option<String>) -> Result<Found> {
        let context = self.context().into_iter().chain(remark).collect();
        let mut culprit = Culprit::new(
            self.tracer,
            self.symptom,
            &self.frame,
            node,
            focus.as_ref(),
            context,
        )?;
        if let (Kind::UsesInfinity(operand), false) = (culprit.kind, self.symptom.is_infinity()) {
            let symptom = self.symptom.of_infinity();
            let search = self.with_symptom(&symptom);
            let operand = search.node(operand, 0);
            let mut edges = search.edges(node.id).into_iter();
            let used = match (focus, edges.find(|edge| edge.operand == operand)) {
                (Some(_), Some(edge)) => search.follow(node, focus, &[edge])?.flatten(),
                _ => None,
            };
            let found = search.trace_from(operand, used)?;
            culprit.origin = search.conclude(found)?.map(Box::new);
        }
        Ok(Found::Cause(culprit.into()))
    }

    /// Goes on inside an instruction. What was given is then numbered as its operands are.
    fn enter(&self, node: Node, focus: Focus) -> Result<Found> {
        let instruction = &self.computation[node.id];
        let operands = || {
            self.tracer
                .values(&self.frame, self.symptom.trusted(), &instruction.operands)
        };
        let is_one_program = self.tracer.is_one_program();
        match (instruction.opcode, instruction.callees().next()) {
            (Opcode::While, _) if is_one_program => self.in_loop(node, focus),
            (Opcode::Fusion | Opcode::Call, Some(callee)) => self
                .inside(node.id, 0, callee, operands()?)
                .trace_result(node.leaf, focus),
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
                    node.id,
                    branch,
                    branches[branch],
                    vec![operands.swap_remove(branch + 1)],
                );
                Ok(match inner.trace_result(node.leaf, focus)? {
                    Found::Given(_, leaf, given) => Found::Given(branch + 1, leaf, given),
                    other => other,
                })
            }
            _ => Ok(Found::Nothing),
        }
    }

    fn in_loop(&self, node: Node, focus: Focus) -> Result<Found> {
        let counted = self
            .tracer
            .evaluate(&self.frame, &self.symptom.side, &|module, id| {
                Vec::from_iter(
                    add_limited_loop(module, id, node.id, i32::MAX).map(|(made, _)| made),
                )
            })?;
        match counted.first() {
            Some(trips) => self.in_trips(node, focus, integer(trips.get(0)) as i32),
            None => Ok(Found::Nothing),
        }
    }

    /// Bisects for the trip after which a loop's array is first wrong, and looks into that trip.
    fn in_trips(&self, node: Node, mut focus: Focus, mut wrong_after: i32) -> Result<Found> {
        let looped = &self.computation[node.id];
        let Some(body) = looped.body() else {
            return Ok(Found::Nothing);
        };
        let after = |trips: i32, module: &mut Module, id: CompId| {
            let limited = add_limited_loop(module, id, node.id, trips);
            limited.map_or(Vec::new(), |(_, carried)| module[id].add_leaves(carried))
        };
        let mut leaf = node.leaf;
        let mut moves = 0;
        loop {
            let mut right_after = -1;
            while wrong_after - right_after > 1 {
                let trips = right_after + (wrong_after - right_after) / 2;
                worker::stage(format!("looking at {} after {trips} trips", looped.name()));
                let array = |module: &mut Module, id| vec![after(trips, module, id)[leaf]];
                match focus::shows_in(self.tracer, self.symptom, &self.frame, &focus, &array)? {
                    true => wrong_after = trips,
                    false => right_after = trips,
                }
            }
            if wrong_after == 0 {
                return Ok(Found::Given(0, leaf, focus));
            }
            let carried =
                self.tracer
                    .evaluate(&self.frame, self.symptom.trusted(), &|module, id| {
                        after(right_after, module, id)
                    })?;
            let trip = self.inside(node.id, right_after as usize, body, vec![carried]);
            match trip.trace_result(leaf, focus.take())? {
                Found::Given(_, earlier, given) => {
                    (leaf, wrong_after) = (earlier, right_after);
                    moves += 1;
                    if moves <= MOST_MOVES {
                        focus = given;
                    }
                }
                // A difference that an earlier trip made in another array is not in the reference's
                // values.
                Found::Nothing => {
                    let all = self
                        .symptom
                        .shows_in(self.tracer, &self.frame, &|module, id| {
                            let mut leaves = after(right_after, module, id);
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
                        None => {
                            return self.blame(
                                node,
                                &None,
                                Some(format!(
                                    "from its iteration {right_after} on, though no single \
                                     iteration shows it"
                                )),
                            );
                        }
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
