//! How many times a `while` runs its body, where the module tells.

use crate::hlo::{Computation, Direction, InstrId, Instruction, Module, Opcode};

pub(super) fn trip_count(
    module: &Module,
    computation: &Computation,
    the_loop: &Instruction,
) -> Option<u64> {
    annotated(the_loop).or_else(|| counted(module, computation, the_loop))
}

/// What XLA's own analysis wrote down.
fn annotated(the_loop: &Instruction) -> Option<u64> {
    let config: serde_json::Value = serde_json::from_slice(the_loop.backend_config()).ok()?;
    let count = config.pointer("/known_trip_count/n")?;
    count.as_u64().or_else(|| count.as_str()?.parse().ok())
}

/// A counter that starts at a constant, grows by a constant and is compared with a constant.
fn counted(module: &Module, computation: &Computation, the_loop: &Instruction) -> Option<u64> {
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
    let distance = end - constant(computation, part(computation, start, slot)?)?;
    (distance.max(0) as u128).div_ceil(step).try_into().ok()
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
    computation[state]
        .operands
        .get(index)
        .copied()
        .filter(|_| computation[state].opcode == Opcode::Tuple)
}

fn constant(computation: &Computation, id: InstrId) -> Option<i128> {
    let source = if computation[id].opcode == Opcode::Copy {
        *computation[id].operands.first()?
    } else {
        id
    };
    computation[source]
        .literal()
        .filter(|_| computation[source].opcode == Opcode::Constant)?
        .integer(0)
}
