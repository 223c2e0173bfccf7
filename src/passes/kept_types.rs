//! Which instructions `convert-type` leaves in their type: those that the user names, those that
//! make random numbers, and the constants of both.
//!
//! A sampler assembles a float from random bits, and keeps it off the ends of an interval by one
//! unit in the last place. In a narrower type it reaches them, and a normal sample is infinite.

use rustc_hash::FxHashSet;

use crate::hlo::{CompId, Computation, InstrId, Instruction, Module, Opcode, Shape};

/// What a computation holds, with all that it calls.
#[derive(Clone, Copy, Default)]
struct Contents {
    draws: bool,
    is_heavy: bool,
}

/// What a value is made of. A later kind outweighs an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    /// Constants and integers alone.
    Fixed,
    /// Random bits besides.
    Random,
    Data,
}

/// By computation, and then by instruction.
pub(super) fn find(module: &Module, named: Vec<(CompId, InstrId)>) -> Vec<Vec<bool>> {
    let named = FxHashSet::from_iter(named);
    let mut contents = vec![Contents::default(); module.id_limit()];
    let mut kept = vec![Vec::new(); module.id_limit()];
    for id in module.post_order() {
        let computation = &module[id];
        let order = computation.post_order();
        let mut origins = vec![Origin::Fixed; computation.id_limit()];
        let mut is_kept = vec![false; computation.id_limit()];
        for &at in &order {
            let instruction = &computation[at];
            let mut own = Contents {
                draws: draws(computation, instruction),
                is_heavy: is_heavy(instruction),
            };
            for callee in instruction.callees() {
                own = own.with(contents[callee.index()]);
            }
            contents[id.index()] = contents[id.index()].with(own);
            origins[at.index()] = origin(module, computation, instruction, own, &origins);
            // A kept value must not be rounded on its way out of a tuple, or to the entry's results.
            let is_result = id == module.entry_id() && at == computation.root();
            let hands_on = instruction.opcode == Opcode::GetTupleElement
                || instruction.opcode == Opcode::Tuple && is_result;
            is_kept[at.index()] = origins[at.index()] == Origin::Random
                || hands_on && instruction.operands.iter().any(|it| is_kept[it.index()])
                || instruction.opcode != Opcode::Parameter && named.contains(&(id, at));
        }
        for &at in order.iter().rev() {
            for operand in &computation[at].operands {
                is_kept[operand.index()] |= is_kept[at.index()]
                    && origins[operand.index()] == Origin::Fixed
                    && has_floats(&computation[*operand].shape);
            }
        }
        kept[id.index()] = is_kept;
    }
    kept
}

impl Contents {
    fn with(self, other: Self) -> Self {
        Self {
            draws: self.draws || other.draws,
            is_heavy: self.is_heavy || other.is_heavy,
        }
    }
}

fn origin(
    module: &Module,
    computation: &Computation,
    instruction: &Instruction,
    contents: Contents,
    origins: &[Origin],
) -> Origin {
    let operands = || instruction.operands.iter();
    let latest = operands().map(|operand| origins[operand.index()]).max();
    let latest = latest.unwrap_or(Origin::Fixed);
    // `jax.random` jits each sampler under a private name, and hands it bounds and rates.
    let is_sampler = || {
        let is_data = |id: &&InstrId| origins[id.index()] == Origin::Data;
        let mut callees = instruction.callees();
        callees.any(|callee| module[callee].name.starts_with('_'))
            || (operands().filter(is_data)).all(|&id| computation[id].shape.is_scalar())
    };
    match instruction.opcode {
        // Its floats would come in the new type.
        Opcode::Parameter | Opcode::Tuple | Opcode::While if has_floats(&instruction.shape) => {
            Origin::Data
        }
        _ if contents.is_heavy => Origin::Data,
        _ if contents.draws && is_sampler() => Origin::Random,
        // `random.bernoulli` and `random.categorical` end in integers.
        _ if latest == Origin::Random => Origin::Random,
        _ if !has_floats(&instruction.shape) => Origin::Fixed,
        _ => latest,
    }
    .within_floats(computation, instruction)
}

impl Origin {
    /// What touches no float has no type to keep, and makes nothing after it random.
    fn within_floats(self, computation: &Computation, instruction: &Instruction) -> Self {
        let mut operands = instruction.operands.iter();
        let touches = has_floats(&instruction.shape)
            || instruction.callees().next().is_some()
            || operands.any(|&id| has_floats(&computation[id].shape));
        if touches { self } else { Self::Fixed }
    }
}

/// Whether it makes floats of random bits. JAX sets the exponent's bits with an `or`.
fn draws(computation: &Computation, instruction: &Instruction) -> bool {
    match instruction.opcode {
        Opcode::Rng => true,
        Opcode::BitcastConvert => {
            let first = instruction.operands.first();
            has_floats(&instruction.shape)
                && first.is_some_and(|&id| computation[id].opcode == Opcode::Or)
        }
        _ => false,
    }
}

/// No sampler needs these for its range, and they are what a narrow type is for.
fn is_heavy(instruction: &Instruction) -> bool {
    use Opcode::*;
    matches!(
        instruction.opcode,
        Convolution | Dot | DotGeneral | RaggedDot | ScaledDot
    )
}

fn has_floats(shape: &Shape) -> bool {
    shape.element_type().is_float() || shape.tuple_elements().iter().any(has_floats)
}
