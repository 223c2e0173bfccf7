//! What an instruction does beyond computing its result, counting all that it calls.

use crate::customcall::Builtin;
use crate::hlo::{Attr, Instruction, Literal, Module, Opcode};

bitflags::bitflags! {
    #[derive(Clone, Copy, Default, PartialEq, Eq)]
    pub(super) struct Effect: u8 {
        /// It must run even if its result is unused.
        const VISIBLE = 1;
        /// Two that look alike may give different results.
        const OPAQUE = 2;
        /// Its result depends on which device runs it, or on layouts.
        const PLACED = 4;
        /// It may never end.
        const LOOPS = 8;
    }
}

/// By computation.
pub(super) struct Effects(Vec<Effect>);

impl Effects {
    pub fn analyze(module: &Module) -> Self {
        let mut effects = Self(vec![Effect::empty(); module.id_limit()]);
        // Most instructions are in the entry, and nothing asks about it unless it is called.
        for id in module.post_order_from(
            module
                .ids()
                .iter()
                .copied()
                .filter(|&id| id != module.entry_id()),
        ) {
            effects.0[id.index()] = module[id]
                .instructions()
                .map(|(_, instruction)| effects.of(instruction))
                .collect();
        }
        effects
    }

    pub fn of(&self, instruction: &Instruction) -> Effect {
        instruction
            .callees()
            .fold(own(instruction), |all, callee| all | self.0[callee.index()])
    }
}

fn own(instruction: &Instruction) -> Effect {
    match instruction.opcode {
        _ if has_unknown_parts(instruction) => Effect::VISIBLE | Effect::OPAQUE,
        Opcode::CustomCall => {
            let is_check = Builtin::of(instruction.custom_call_target()) == Some(Builtin::Check);
            let is_visible = instruction.custom_call_has_side_effect() || is_check;
            if is_visible {
                Effect::VISIBLE | Effect::OPAQUE
            } else {
                Effect::OPAQUE
            }
        }
        Opcode::Constant if instruction.literal().is_some_and(Literal::is_elided) => Effect::OPAQUE,
        Opcode::Bitcast | Opcode::PartitionId | Opcode::ReplicaId => Effect::PLACED,
        // Shardy finds a `shard_map` by its call.
        Opcode::Call
            if instruction
                .frontend_attributes()
                .is_some_and(|all| all.contains_key("inlineable")) =>
        {
            Effect::OPAQUE
        }
        Opcode::While => Effect::LOOPS,
        opcode if opcode.is_pure() => Effect::empty(),
        _ => Effect::VISIBLE | Effect::OPAQUE,
    }
}

/// Something newer than this program could mean anything.
pub(super) fn has_unknown_parts(instruction: &Instruction) -> bool {
    instruction.has(Attr::Unknown)
        || instruction
            .opaque_fields()
            .iter()
            .any(|field| field.unknown)
}
