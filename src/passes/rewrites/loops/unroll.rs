//! Runs several steps of a loop in each trip. The compiler can then fuse across steps, and a card
//! waits less often for the host.
//!
//! Assumes nothing.

use super::Report;
use super::state::{Loop, counting_to};
use crate::hlo::{Computation, InstrId, Module, Opcode, Shape};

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

    let (step, slots) = (the_loop.body.clone(), the_loop.slots.clone());
    let order = step.post_order_from(slots.iter().map(|slot| slot.next));
    let repeat = |out: &mut Computation, mut state: Vec<InstrId>, times: u64| {
        for _ in 0..times {
            let mut copies = vec![None; step.id_limit()];
            for (slot, &value) in slots.iter().zip(&state) {
                copies[slot.current.index()] = Some(value);
            }
            for &id in &order {
                if copies[id.index()].is_none() && step[id].opcode != Opcode::Parameter {
                    let operands = step[id]
                        .operands
                        .iter()
                        .filter_map(|each| copies[each.index()]);
                    copies[id.index()] = Some(out.copied(&step[id], operands));
                }
            }
            state = slots
                .iter()
                .filter_map(|slot| copies[slot.next.index()])
                .collect();
        }
        state
    };
    if trips == 1 {
        return Some(repeat(
            outer,
            slots.iter().map(|slot| slot.initial).collect(),
            counter.trips,
        ));
    }
    let after_one = slots.iter().map(|slot| slot.next).collect();
    let mut next = repeat(&mut the_loop.body, after_one, factor - 1);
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
    let state = Shape::tuple(slots.iter().map(|slot| step[slot.current].shape.clone()));
    the_loop.condition = counting_to(&state, at, limit);
    let results = the_loop.close(module, outer);
    Some(repeat(outer, results, left_over))
}
