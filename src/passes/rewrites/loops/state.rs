//! A `while` opened for editing: its state slot by slot, inside and outside.

use rustc_hash::FxHashMap;

use crate::hlo::{
    Attr, Computation, Counter, Direction, ElementType, InstrId, Instruction, Module, Opcode,
    Shape, attr,
};
use crate::passes::pattern::Node;
use crate::passes::rewrite::survey;

pub(in crate::passes::rewrites) struct Loop {
    instruction: Instruction,
    pub body: Computation,
    pub condition: Computation,
    pub slots: Vec<Slot>,
    pub counter: Option<Counter>,
    /// By instruction of the body as it was opened: whether it is the same in every step.
    invariant: Vec<bool>,
    /// The copies of invariant instructions in front of the loop.
    outside: FxHashMap<InstrId, InstrId>,
}

#[derive(Clone, Copy)]
pub(in crate::passes::rewrites) struct Slot {
    /// In the computation around the loop.
    pub initial: InstrId,
    /// In the body.
    pub current: InstrId,
    pub next: InstrId,
    pub is_tested: bool,
}

/// The instruction that reads each element of a computation's one parameter. `None` if the
/// parameter is used in another way too.
fn elements(computation: &Computation) -> Option<FxHashMap<usize, InstrId>> {
    let (parameter, mut elements) = (*computation.parameters().first()?, FxHashMap::default());
    for &user in &computation.users()[parameter] {
        let index = Node::new(computation, user)
            .of(Opcode::GetTupleElement)?
            .tuple_index()?;
        if elements.insert(index as usize, user).is_some() {
            return None;
        }
    }
    Node::new(computation, parameter)
        .is_bare()
        .then_some(elements)
}

impl Loop {
    pub fn open(module: &Module, outer: &Computation, id: InstrId) -> Option<Self> {
        let the_loop = Node::new(outer, id).of(Opcode::While)?;
        let initial = the_loop.operand(0).of(Opcode::Tuple)?;
        let mut body = module[the_loop.body()?].clone();
        let condition = module[the_loop.condition()?].clone();
        let next = Node::new(&body, body.root())
            .of(Opcode::Tuple)?
            .operands
            .clone();
        let (read, tested) = (elements(&body)?, elements(&condition)?);
        if survey(&body).1.contains(&true) {
            return None;
        }
        body.set_root(body.root());
        let parameter = body.parameters()[0];
        let slot = |at: usize| Slot {
            initial: initial.operands[at],
            current: read
                .get(&at)
                .copied()
                .unwrap_or_else(|| body.add_element(parameter, at)),
            next: next[at],
            is_tested: tested.contains_key(&at),
        };
        let slots: Vec<Slot> = (0..next.len()).map(slot).collect();
        let (mut invariant, mut outside) = (vec![false; body.id_limit()], FxHashMap::default());
        for slot in slots.iter().filter(|slot| slot.current == slot.next) {
            invariant[slot.current.index()] = body[slot.current].shape.is_array();
            outside.insert(slot.current, slot.initial);
        }
        for id in body.post_order() {
            let node = Node::new(&body, id);
            invariant[id.index()] |=
                is_movable(node) && node.operands.iter().all(|each| invariant[each.index()]);
        }
        let counter = Counter::of(module, outer, &the_loop);
        let instruction = Instruction::clone(&the_loop);
        Some(Self {
            instruction,
            body,
            condition,
            slots,
            counter,
            invariant,
            outside,
        })
    }

    pub fn is_invariant(&self, id: InstrId) -> bool {
        self.invariant.get(id.index()).is_some_and(|&is| is)
    }

    /// An invariant value of the body, computed in front of the loop.
    pub fn outside(&mut self, outer: &mut Computation, id: InstrId) -> InstrId {
        let mut pending = vec![id];
        while let Some(&next) = pending.last() {
            let instruction = &self.body[next];
            let is_missing = |id: &InstrId| !self.outside.contains_key(id);
            if !is_missing(&next) {
                pending.pop();
            } else if let Some(operand) = instruction.operands.iter().copied().find(is_missing) {
                pending.push(operand);
            } else {
                let copy = outer.copied(
                    instruction,
                    instruction.operands.iter().map(|each| self.outside[each]),
                );
                self.outside.insert(next, copy);
            }
        }
        self.outside[&id]
    }

    /// A new slot that holds `initial` until its `next` is set.
    pub fn add_slot(&mut self, outer: &Computation, initial: InstrId) -> usize {
        let (shape, at) = (outer[initial].shape.clone(), self.slots.len());
        let element = Instruction::new(Opcode::GetTupleElement, shape, self.body.parameters());
        let current = self.body.add(element.with(attr::INDEX, at as i64));
        self.slots.push(Slot {
            initial,
            current,
            next: current,
            is_tested: false,
        });
        at
    }

    /// A value from in front of the loop, in its body.
    pub fn invariant(&mut self, outer: &Computation, value: InstrId) -> InstrId {
        let holds_it = |slot: &Slot| slot.initial == value && slot.current == slot.next;
        let at = self.slots.iter().position(holds_it);
        let at = at.unwrap_or_else(|| self.add_slot(outer, value));
        self.slots[at].current
    }

    /// Puts the edited loop in the place of the one that was opened.
    pub fn replace(&self, module: &mut Module, outer: &mut Computation, old: InstrId) {
        let results = self.close(module, outer);
        let results = outer.add_tuple(&results[..outer[old].shape.tuple_elements().len()]);
        outer.replace(old, results);
        outer.restore_order();
    }

    /// Makes the body use other values in place of some of its own.
    pub fn substitute(&mut self, replacements: &FxHashMap<InstrId, InstrId>) {
        let replaced = |id| replacements.get(&id).copied().unwrap_or(id);
        self.body.map_uses(replaced);
        self.slots
            .iter_mut()
            .for_each(|slot| slot.next = replaced(slot.next));
    }

    /// Adds the edited loop to `outer`, and gives the last value of each slot.
    pub fn close(&self, module: &mut Module, outer: &mut Computation) -> Vec<InstrId> {
        let (mut body, mut condition) = (self.body.clone(), self.condition.clone());
        let state = outer.add_tuple(&Vec::from_iter(self.slots.iter().map(|slot| slot.initial)));
        let shape = outer[state].shape.clone();
        let root = body.add_tuple(&Vec::from_iter(self.slots.iter().map(|slot| slot.next)));
        body.set_root(root);
        for computation in [&mut body, &mut condition] {
            let parameter = computation.parameters()[0];
            computation[parameter].shape = shape.clone();
            computation.restore_order();
        }
        let closed = outer.copied(&self.instruction, [state]);
        outer[closed].shape = shape;
        // It may hold a number of trips that is no longer true.
        outer[closed].remove(Attr::BackendConfig);
        outer[closed].set(attr::BODY, module.add(body));
        outer[closed].set(attr::CONDITION, module.add(condition));
        (0..self.slots.len())
            .map(|at| outer.add_element(closed, at))
            .collect()
    }
}

/// Whether it may run at another time, or once for many steps.
pub(in crate::passes::rewrites) fn is_movable(node: Node) -> bool {
    use Opcode::*;
    let is_fixed = matches!(
        node.opcode,
        Parameter
            | While
            | Call
            | Conditional
            | OptimizationBarrier
            | AfterAll
            | AddDependency
            | Domain
            | Tuple
    );
    node.opcode.is_pure() && !is_fixed && node.is_bare() && !node.has(Attr::FrontendAttributes)
}

/// Adds a loop of `trips` steps over some values, and gives their last values. `step` gets the body,
/// the number of the step and the values, and gives the next values.
pub(in crate::passes::rewrites) fn add_counted_loop(
    module: &mut Module,
    outer: &mut Computation,
    (trips, values): (i64, &[InstrId]),
    step: impl FnOnce(&mut Computation, InstrId, &[InstrId]) -> Vec<InstrId>,
) -> Vec<InstrId> {
    let zero = outer.add_scalar(ElementType::S32, 0);
    let state = outer.add_tuple(&[&[zero], values].concat());
    let shape: Shape = outer[state].shape.clone();

    let mut body = Computation::new("body");
    let parameter = body.add(Instruction::parameter(0, shape.clone()));
    let current: Vec<_> = (0..=values.len())
        .map(|at| body.add_element(parameter, at))
        .collect();
    let mut next = step(&mut body, current[0], &current[1..]);
    next.insert(0, body.with_number(Opcode::Add, current[0], 1));
    let root = body.add_tuple(&next);
    body.set_root(root);

    let condition = counting_to(&shape, 0, trips);
    let the_loop = Instruction::new(Opcode::While, shape, [state])
        .with(attr::BODY, module.add(body))
        .with(attr::CONDITION, module.add(condition));
    let the_loop = outer.add(the_loop);
    (1..=values.len())
        .map(|at| outer.add_element(the_loop, at))
        .collect()
}

/// The condition that holds while a slot is below `limit`.
pub(super) fn counting_to(state: &Shape, slot: usize, limit: i64) -> Computation {
    let mut condition = Computation::new("condition");
    let parameter = condition.add(Instruction::parameter(0, state.clone()));
    let counter = condition.add_element(parameter, slot);
    let limit = condition.add_scalar(condition.element(counter), limit as u64);
    let root = condition.add_compare(Direction::Lt, counter, limit);
    condition.set_root(root);
    condition
}
