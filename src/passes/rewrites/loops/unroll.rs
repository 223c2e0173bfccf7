//! Runs several steps of a loop in each trip. The compiler can then fuse across steps, and a card
//! waits less often for the host.
//!
//! Assumes nothing.

use rustc_hash::FxHashMap;

use super::Report;
use super::batch::{RowRead, only_row};
use super::state::{Loop, Slot, counting_to};
use crate::hlo::{Computation, InstrId, Module, Opcode, Shape};
use crate::passes::pattern::Node;

/// The time to compile grows faster than the size of a body.
const MOST_INSTRUCTIONS: u64 = 6000;

/// Gives the last value of each slot.
pub(super) fn unroll(
    module: &mut Module,
    the_loop: &mut Loop,
    outer: &mut Computation,
    report: &mut Report,
) -> Option<Vec<InstrId>> {
    let counter = the_loop.counter?;
    let can_repeat = |instruction: &crate::hlo::Instruction| match instruction.opcode {
        Opcode::While | Opcode::Conditional | Opcode::Call => false,
        Opcode::CustomCall => !instruction.custom_call_has_side_effect(),
        opcode => opcode.is_pure(),
    };
    let is_plain = |of: &Computation| of.instructions().all(|(_, each)| can_repeat(each));
    if !is_plain(&the_loop.body) || !is_plain(&the_loop.condition) {
        return None;
    }
    let room = MOST_INSTRUCTIONS / the_loop.body.ids().len() as u64;
    let factor = u64::from(report.sites.setting).min(room).min(counter.trips);
    if factor < 2 {
        return None;
    }
    let (trips, left_over) = (counter.trips / factor, counter.trips % factor);
    let limit = i64::try_from(counter.start + counter.step * i128::from(trips * factor)).ok()?;
    // A trip costs about three launches: the counter, the test, and reading the test.
    let saved = 3.0 * report.processor().kernel(0.0, 0.0) * (counter.trips - trips) as f64;
    let message = format!("A loop makes {} short trips", counter.trips);
    let advice = format!("pass `unroll={factor}` to `lax.scan` or `lax.fori_loop`");
    if !report.note_loop(saved, message, advice) {
        return None;
    }

    let (step, slots) = (Step::of(the_loop), the_loop.slots.clone());
    if trips == 1 {
        return Some(step.repeat(
            outer,
            slots.iter().map(|slot| slot.initial).collect(),
            counter.trips,
        ));
    }
    let mut next = step.repeat_in_blocks(the_loop, factor as i64);
    // One addition, so that the compiler still sees how many trips there are.
    let (at, body) = (counter.slot?, &mut the_loop.body);
    let stride = body.add_scalar(
        body.element(slots[at].current),
        (counter.step * i128::from(factor)) as u64,
    );
    next[at] = body.add_elementwise(Opcode::Add, &[slots[at].current, stride]);
    the_loop
        .slots
        .iter_mut()
        .zip(next)
        .for_each(|(slot, next)| slot.next = next);
    let state = Shape::tuple(
        slots
            .iter()
            .map(|slot| step.body[slot.current].shape.clone()),
    );
    the_loop.condition = counting_to(&state, at, limit);
    let results = the_loop.close(module, outer);
    Some(step.repeat(outer, results, left_over))
}

/// The body as it was.
struct Step {
    body: Computation,
    slots: Vec<Slot>,
    order: Vec<InstrId>,
}

/// An array of which each step reads or writes the next row.
#[derive(Clone, Copy)]
struct Rows {
    /// The `dynamic-slice` or the `dynamic-update-slice`.
    access: InstrId,
    index: InstrId,
    axis: usize,
    is_reversed: bool,
}

impl Rows {
    fn of(the_loop: &Loop, access: InstrId, index: InstrId, axis: usize) -> Option<Self> {
        let rows = the_loop.body.sizes(the_loop.body[access].operands[0])[axis];
        let is_reversed = the_loop.is_reversed(index)?;
        // With fewer rows than steps, the index would be clamped.
        (rows as u64 >= the_loop.counter?.trips).then_some(Self {
            access,
            index,
            axis,
            is_reversed,
        })
    }

    /// The lowest row of a trip of `steps` steps.
    fn start(self, body: &mut Computation, steps: i64) -> [(usize, InstrId); 1] {
        let back = if self.is_reversed { steps - 1 } else { 0 };
        [(
            self.axis,
            body.with_number(Opcode::Subtract, self.index, back),
        )]
    }
}

impl Step {
    fn of(the_loop: &Loop) -> Self {
        let (body, slots) = (the_loop.body.clone(), the_loop.slots.clone());
        Self {
            order: body.post_order_from(slots.iter().map(|slot| slot.next)),
            body,
            slots,
        }
    }

    /// Adds one step, and gives the next state. `copies` has what needs no copy, and gets the rest.
    fn copy(
        &self,
        out: &mut Computation,
        state: &[InstrId],
        copies: &mut FxHashMap<InstrId, InstrId>,
    ) -> Vec<InstrId> {
        copies.extend(
            self.slots
                .iter()
                .map(|slot| slot.current)
                .zip(state.iter().copied()),
        );
        for &id in &self.order {
            if !copies.contains_key(&id) && self.body[id].opcode != Opcode::Parameter {
                let copy = out.copied(
                    &self.body[id],
                    self.body[id].operands.iter().map(|each| copies[each]),
                );
                copies.insert(id, copy);
            }
        }
        self.slots.iter().map(|slot| copies[&slot.next]).collect()
    }

    fn repeat(&self, out: &mut Computation, state: Vec<InstrId>, times: u64) -> Vec<InstrId> {
        (0..times).fold(state, |state, _| {
            self.copy(out, &state, &mut FxHashMap::default())
        })
    }

    /// Gives the state after a trip. On a card each read and each write of a row is a launch of its
    /// own, so a trip reads and writes all of its rows at once.
    fn repeat_in_blocks(&self, the_loop: &mut Loop, steps: i64) -> Vec<InstrId> {
        let read = |&id: &InstrId| {
            let read = RowRead::of(the_loop, id)?;
            Rows::of(the_loop, id, read.index, read.axis)
        };
        let reads: Vec<Rows> = self.order.iter().filter_map(read).collect();
        let users = self.body.users();
        let write = |(at, slot): (usize, &Slot)| {
            let write = Node::new(&self.body, slot.next).of(Opcode::DynamicUpdateSlice)?;
            let axis = only_row(write.sizes(), write.operand(1).sizes())?;
            let is_private = write.operands[0] == slot.current
                && users[slot.current] == [slot.next]
                && users[slot.next] == [self.body.root()]
                && self
                    .slots
                    .iter()
                    .filter(|other| other.next == slot.next)
                    .count()
                    == 1;
            if !is_private {
                return None;
            }
            Some((
                at,
                Rows::of(the_loop, slot.next, *write.operands.get(2 + axis)?, axis)?,
            ))
        };
        let writes: Vec<(usize, Rows)> = self.slots.iter().enumerate().filter_map(write).collect();

        let body = &mut the_loop.body;
        let block = |rows: &Rows| {
            let (start, mut sizes) = (rows.start(body, steps), body.sizes(rows.access));
            sizes[rows.axis] = steps;
            body.read_at(body[rows.access].operands[0], &start, &sizes)
        };
        let blocks: Vec<InstrId> = reads.iter().map(block).collect();
        let mut state: Vec<InstrId> = self.slots.iter().map(|slot| slot.current).collect();
        let mut written = vec![Vec::new(); writes.len()];
        for step in 0..steps {
            let row = |(rows, &block): (&Rows, &InstrId)| {
                let at = if rows.is_reversed {
                    steps - 1 - step
                } else {
                    step
                };
                (rows.access, body.sliced(block, rows.axis, at..at + 1))
            };
            let mut copies: FxHashMap<_, _> = reads.iter().zip(&blocks).map(row).collect();
            state = self.copy(body, &state, &mut copies);
            for ((_, rows), written) in writes.iter().zip(&mut written) {
                written.push(copies[&self.body[rows.access].operands[1]]);
            }
        }
        for (&(at, rows), mut written) in writes.iter().zip(written) {
            if rows.is_reversed {
                written.reverse();
            }
            let (start, block) = (rows.start(body, steps), body.joined(&written, rows.axis));
            state[at] = body.written_at(self.slots[at].current, &start, block);
        }
        state
    }
}
