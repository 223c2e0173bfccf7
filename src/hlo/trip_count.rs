//! How many times a `while` runs its body, where the module tells.

use super::{Computation, Direction, InstrId, Instruction, Module, Opcode};

pub fn trip_count(
    module: &Module,
    computation: &Computation,
    the_loop: &Instruction,
) -> Option<u64> {
    annotated(the_loop).or_else(|| Some(Counter::of(module, computation, the_loop)?.trips))
}

/// What XLA's own analysis wrote down.
fn annotated(the_loop: &Instruction) -> Option<u64> {
    let config: serde_json::Value = serde_json::from_slice(the_loop.backend_config()).ok()?;
    let count = config.pointer("/known_trip_count/n")?;
    count.as_u64().or_else(|| count.as_str()?.parse().ok())
}

/// A loop's counter that starts at a constant, grows by a constant and is compared with a constant.
#[derive(Clone, Copy)]
pub struct Counter {
    /// Its place in the loop's state. `None` when it is the whole state.
    pub slot: Option<usize>,
    pub start: i128,
    pub step: i128,
    pub trips: u64,
}

impl Counter {
    pub fn of(module: &Module, computation: &Computation, the_loop: &Instruction) -> Option<Self> {
        let condition = &module[the_loop.condition()?];
        let body = &module[the_loop.body()?];
        let start = *the_loop.operands.first()?;
        let test = &condition[condition.root()];
        let &[counter, limit] = &test.operands[..] else {
            return None;
        };
        let slot = slot_of(condition, counter)?;
        let limit = constant(condition, limit).or_else(|| {
            // A limit may also ride in the loop's state, unchanged.
            let slot = slot_of(condition, limit)?;
            (slot_of(body, part(body, body.root(), slot)?)? == slot)
                .then(|| constant(computation, part(computation, start, slot)?))?
        })?;
        let next = &body[part(body, body.root(), slot)?];
        let (Opcode::Add, &[a, b]) = (next.opcode, &next.operands[..]) else {
            return None;
        };
        let step = [(a, b), (b, a)]
            .into_iter()
            .find(|&(each, _)| slot_of(body, each) == Some(slot))?
            .1;
        let step = u128::try_from(constant(body, step)?)
            .ok()
            .filter(|&step| step > 0)?;
        let end = match test.direction()? {
            Direction::Lt => limit,
            Direction::Le => limit + 1,
            _ => return None,
        };
        let start = constant(computation, part(computation, start, slot)?)?;
        let trips = ((end - start).max(0) as u128).div_ceil(step);
        // A counter that overflows starts again from the other end.
        let (_, greatest) = next.shape.element_type().integer_range()?;
        let counter = Self {
            slot,
            start,
            step: step as i128,
            trips: trips.try_into().ok()?,
        };
        (start + (trips * step) as i128 <= greatest).then_some(counter)
    }
}

/// An element of the loop's state, or all of it.
type Slot = Option<usize>;

fn slot_of(computation: &Computation, id: InstrId) -> Option<Slot> {
    let instruction = &computation[id];
    match (instruction.opcode, &instruction.operands[..]) {
        (Opcode::Parameter, _) => Some(None),
        (Opcode::GetTupleElement, &[state]) if computation[state].opcode == Opcode::Parameter => {
            Some(Some(instruction.tuple_index()?.try_into().ok()?))
        }
        _ => None,
    }
}

fn part(computation: &Computation, state: InstrId, slot: Slot) -> Option<InstrId> {
    let Some(index) = slot else {
        return Some(state);
    };
    match computation[state].opcode {
        Opcode::Tuple => computation[state].operands.get(index).copied(),
        _ => None,
    }
}

fn constant(computation: &Computation, id: InstrId) -> Option<i128> {
    let source = if computation[id].opcode == Opcode::Copy {
        *computation[id].operands.first()?
    } else {
        id
    };
    match computation[source].opcode {
        Opcode::Constant => computation[source].literal()?.integer(0),
        _ => None,
    }
}
