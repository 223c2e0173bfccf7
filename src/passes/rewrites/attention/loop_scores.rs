//! Lets the gradient of a `scan` over layers compute each layer's scores again.
//!
//! Going forward, such a loop stacks its softmax, and a second loop reads the stacks. Neither
//! holds a whole site. Once the second computes the rows that it read, from the query and the key
//! that it reads anyway, each loop holds one, and the stacks are not needed.

use rustc_hash::{FxHashMap, FxHashSet};

use super::axes::Graph;
use super::region::dependents;
use super::site::Site;
use crate::hlo::{Computation, ElementType, InstrId, Instruction, Module, Opcode, Users, attr};
use crate::passes::pattern::Node;
use crate::passes::rewrites::loops::{Loop, is_movable};
use crate::passes::rewrites::prepare::drop_unused;
use crate::passes::rewrites::sites::each_computation;

/// Of the instructions between a saved value and the arrays that it is computed from.
const DEEPEST: u32 = 64;

/// Does it for at most one pair of loops in each computation.
pub(super) fn recompute(module: &mut Module) -> bool {
    each_computation(module, |module, _, outer| {
        let users = outer.users();
        let ids = outer.ids().to_vec();
        let Some(pair) = ids
            .iter()
            .find_map(|&id| Pair::find(module, outer, &users, id))
        else {
            return false;
        };
        // The second loop refers to the first, so it goes in before that one is replaced.
        pair.backward.replace(module, outer, pair.backward_id);
        pair.forward.replace(module, outer, pair.forward_id);
        true
    })
}

/// A slot into which each step writes one row.
#[derive(Clone, Copy)]
struct Stack {
    slot: usize,
    /// In the forward body, before it is reshaped.
    row: InstrId,
    /// The `dynamic-update-slice`.
    write: InstrId,
    /// The finished stack, outside the loop.
    whole: Option<InstrId>,
}

struct Pair {
    forward: Loop,
    forward_id: InstrId,
    backward: Loop,
    backward_id: InstrId,
    stacks: Vec<Stack>,
    /// The stacks that are done away with.
    dropped: Vec<usize>,
    /// By an instruction of the forward body and a step: its value there, in the backward body.
    copies: FxHashMap<(InstrId, InstrId), InstrId>,
}

impl Pair {
    /// With both loops edited, and nothing else changed yet.
    fn find(module: &Module, outer: &Computation, users: &Users, id: InstrId) -> Option<Self> {
        let forward = Loop::open(module, outer, id)?;
        let stacks = stacks(&forward, outer, users, id)?;
        let mut scores = stacks_of_scores(module, &forward, &stacks);
        let reader = |stack: &Stack| match users[stack.whole?][..] {
            [state] if state != outer.root() => <[_; 1]>::try_from(&users[state]).ok(),
            _ => None,
        };
        let [backward_id] = reader(scores.first()?)?;
        if scores
            .iter()
            .any(|stack| reader(stack) != Some([backward_id]))
        {
            return None;
        }
        // Flax's `scan` also stacks a mask that is the same in every step.
        let is_mask = |stack: &&Stack| {
            forward.is_invariant(stack.row)
                && forward.body.element(stack.row) == ElementType::Pred
                && reader(stack) == Some([backward_id])
        };
        scores.extend(stacks.iter().filter(is_mask));
        let mut pair = Self {
            forward,
            forward_id: id,
            backward: Loop::open(module, outer, backward_id)?,
            backward_id,
            stacks,
            dropped: scores.iter().map(|stack| stack.slot).collect(),
            copies: FxHashMap::default(),
        };
        let (inner_users, mut replacements) = (pair.backward.body.users(), FxHashMap::default());
        for stack in &scores {
            for read in pair.reads(stack, outer, users, &inner_users)? {
                let step = pair.backward.body[read].operands[1];
                let row = pair.at_step(outer, stack.row, step, DEEPEST)?;
                let shape = pair.backward.body[read].shape.clone();
                replacements.insert(read, pair.backward.body.add_reshape(row, shape));
            }
            let slot = &mut pair.forward.slots[stack.slot];
            slot.next = slot.current;
        }
        pair.backward.substitute(&replacements);
        Some(pair)
    }

    /// The backward body's reads of a stack's rows. `None` if the stack has any other use.
    fn reads(
        &self,
        stack: &Stack,
        outer: &Computation,
        outer_users: &Users,
        users: &Users,
    ) -> Option<Vec<InstrId>> {
        let body = &self.backward.body;
        let mut reads = Vec::new();
        for (at, slot) in self.backward.slots.iter().enumerate() {
            if Some(slot.initial) != stack.whole {
                continue;
            }
            let passed_on = self
                .backward
                .slots
                .iter()
                .filter(|it| it.next == slot.current);
            let is_result =
                |&user: &InstrId| outer[user].tuple_index().is_none_or(|it| it == at as i64);
            if slot.next != slot.current
                || slot.is_tested
                || passed_on.count() > 1
                || self.backward_id == outer.root()
                || outer_users[self.backward_id].iter().any(is_result)
            {
                return None;
            }
            reads.extend(
                users[slot.current]
                    .iter()
                    .filter(|&&user| user != body.root()),
            );
        }
        (reads.iter().all(|&read| reads_row(body, read))).then_some(reads)
    }

    /// What an instruction of the forward body held in one step, computed in the backward body.
    fn at_step(
        &mut self,
        outer: &Computation,
        id: InstrId,
        step: InstrId,
        depth: u32,
    ) -> Option<InstrId> {
        if let Some(&copy) = self.copies.get(&(id, step)) {
            return Some(copy);
        }
        let instruction = self.forward.body[id].clone();
        let slot = self.forward.slots.iter().find(|slot| slot.current == id);
        let is_kept =
            |it: &&Stack| it.row == id && it.whole.is_some() && !self.dropped.contains(&it.slot);
        let copy = if let Some(slot) = slot.filter(|slot| slot.next == id) {
            self.backward.invariant(outer, slot.initial)
        } else if let Some(stack) = self.stacks.iter().find(is_kept) {
            let whole = self.backward.invariant(outer, stack.whole?);
            self.row(whole, step, &instruction)
        } else if self.reads_own_row(id) {
            let whole =
                self.at_step(outer, instruction.operands[0], step, depth.checked_sub(1)?)?;
            self.row(whole, step, &instruction)
        } else if is_movable(Node::new(&self.forward.body, id)) {
            let depth = depth.checked_sub(1)?;
            let operands = instruction.operands.iter();
            let operands = operands.map(|&it| self.at_step(outer, it, step, depth));
            let operands: Vec<_> = operands.collect::<Option<_>>()?;
            self.backward.body.copied(&instruction, operands)
        } else {
            return None;
        };
        self.copies.insert((id, step), copy);
        Some(copy)
    }

    /// Whether it reads the step's row of an array that has one for each step. An index out of
    /// range is then clamped as it is for a stack.
    fn reads_own_row(&self, id: InstrId) -> bool {
        let body = &self.forward.body;
        reads_row(body, id)
            && is_own_row(&self.forward, body[id].operands[0], body[id].operands[1])
            && self.forward.is_invariant(body[id].operands[0])
    }

    fn row(&mut self, whole: InstrId, step: InstrId, like: &Instruction) -> InstrId {
        let body = &mut self.backward.body;
        let zero = body.add_scalar(body.element(step), 0);
        let mut sizes = body.sizes(whole);
        sizes[0] = 1;
        let mut operands = vec![whole, step];
        operands.resize(1 + sizes.len(), zero);
        let read = body.sized(Opcode::DynamicSlice, &sizes, &operands);
        let read = body.add(read.with(attr::DYNAMIC_SLICE_SIZES, sizes));
        body.add_reshape(read, like.shape.clone())
    }
}

fn is_row_of(whole: &[i64], part: &[i64]) -> bool {
    part.first() == Some(&1) && whole.get(1..) == part.get(1..)
}

fn reads_row(computation: &Computation, id: InstrId) -> bool {
    Node::new(computation, id)
        .of(Opcode::DynamicSlice)
        .is_some_and(|read| {
            is_row_of(read.operand(0).sizes(), read.sizes()) && read.operand(1).shape.is_scalar()
        })
}

/// Whether `index` counts through all rows of `array`, from the first.
fn is_own_row(the_loop: &Loop, array: InstrId, index: InstrId) -> bool {
    the_loop.counter.is_some_and(|counter| {
        (counter.start, counter.step) == (0, 1)
            && counter
                .slot
                .is_some_and(|at| the_loop.slots[at].current == index)
            && the_loop.body.sizes(array).first() == Some(&(counter.trips as i64))
    })
}

fn stacks(the_loop: &Loop, outer: &Computation, users: &Users, id: InstrId) -> Option<Vec<Stack>> {
    let is_element = |&user: &InstrId| outer[user].opcode == Opcode::GetTupleElement;
    if id == outer.root() || !users[id].iter().all(is_element) {
        return None;
    }
    let inner_users = the_loop.body.users();
    let stack = |at: usize| {
        let slot = the_loop.slots[at];
        let write = Node::new(&the_loop.body, slot.next).of(Opcode::DynamicUpdateSlice)?;
        let row = write.operand(1);
        let mut results =
            (users[id].iter()).filter(|&&it| outer[it].tuple_index() == Some(at as i64));
        let whole = results.next().copied();
        let is_stack = write.operands[0] == slot.current
            && inner_users[slot.current] == [write.id]
            && inner_users[write.id] == [the_loop.body.root()]
            && !slot.is_tested
            && results.next().is_none()
            && is_row_of(write.sizes(), row.sizes())
            && is_own_row(the_loop, slot.current, write.operands[2]);
        is_stack.then(|| Stack {
            slot: at,
            row: row.inside(Opcode::Reshape).unwrap_or(row).id,
            write: write.id,
            whole,
        })
    };
    Some((0..the_loop.slots.len()).filter_map(stack).collect())
}

/// The stacks that alone keep some attention in the body from being a site.
fn stacks_of_scores(module: &Module, the_loop: &Loop, stacks: &[Stack]) -> Vec<Stack> {
    let body = &the_loop.body;
    let users = body.users();
    let mut found = Vec::new();
    for (dot, _) in body
        .instructions()
        .filter(|(_, it)| it.opcode == Opcode::Dot)
    {
        let is_end = |id| body[id].opcode == Opcode::Dot || stacks.iter().any(|it| it.write == id);
        let members: FxHashSet<_> = dependents(body, &users, dot, is_end).unwrap_or_default();
        if !members.iter().any(|&id| body[id].opcode == Opcode::Exp) {
            continue;
        }
        let own: Vec<_> = stacks
            .iter()
            .filter(|it| members.contains(&it.row))
            .collect();
        let mut trial = body.clone();
        for stack in &own {
            trial.replace(stack.write, the_loop.slots[stack.slot].current);
        }
        drop_unused(&mut trial);
        let graph = Graph {
            module,
            computation: &trial,
        };
        if Site::at(graph, &trial.users(), dot).is_some() {
            found.extend(own);
        }
    }
    found
}
