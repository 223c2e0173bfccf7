//! What a buffer is for in a training step, from the names that JAX gives to ops and arguments.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::analysis::origin::{Origins, is_backward};
use crate::hlo::{CompId, InstrId, Instruction, Opcode, Shape};

#[derive(Clone, Serialize)]
pub struct Role {
    /// A top-level argument's name, or one of a few fixed words.
    pub role: String,
    /// What the role's buffers are told apart by, where their lines do not say it.
    #[serde(skip)]
    pub part: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Forward,
    Backward,
    /// It works on gradients, as an optimizer does.
    Update,
}

pub struct Roles<'a> {
    origins: &'a Origins<'a>,
    /// By computation and instruction.
    phases: Vec<Vec<Phase>>,
    /// The backward pass's reductions: each one's computation, and the elements that it reads.
    reductions: FxHashSet<(CompId, u64)>,
    has_names: bool,
}

impl Role {
    pub fn named(role: &str) -> Self {
        Self {
            role: role.to_owned(),
            part: None,
        }
    }

    /// For each of a module's arguments. `state.opt_state[0].mu['w']` belongs to the argument `state`,
    /// and its part ends with the first key in which that argument's arrays differ.
    pub fn of_arguments(names: &[Option<&str>]) -> Vec<Self> {
        let up_to_a_key = |name: &str, from: usize| {
            let mut ends = name.match_indices(['.', '[']).map(|(at, _)| at);
            name[..ends.find(|&at| at > from).unwrap_or(name.len())].to_owned()
        };
        let mut shared: FxHashMap<String, &[u8]> = FxHashMap::default();
        for name in names.iter().flatten() {
            let start = shared
                .entry(up_to_a_key(name, 0))
                .or_insert(name.as_bytes());
            *start = &start[..start
                .iter()
                .zip(name.bytes())
                .take_while(|&(&a, b)| a == b)
                .count()];
        }
        let role = |name: &Option<&str>| match name {
            Some(name) if !name.starts_with("Arg_") => {
                let role = up_to_a_key(name, 0);
                Self {
                    part: Some(up_to_a_key(name, shared[&role].len())),
                    role,
                }
            }
            _ => Self::named("(arguments)"),
        };
        names.iter().map(role).collect()
    }
}

impl<'a> Roles<'a> {
    pub fn new(origins: &'a Origins<'a>) -> Self {
        let module = origins.module;
        let mut phases = vec![Vec::new(); module.id_limit()];
        let mut holds_backward = vec![false; module.id_limit()];
        let mut reductions = FxHashSet::default();
        for id in module.post_order() {
            let computation = &module[id];
            let mut own = vec![Phase::Forward; computation.id_limit()];
            for (at, instruction) in computation.instructions() {
                let mut callees = instruction.calls().into_iter().chain(instruction.body());
                let calls_backward = callees.any(|callee| holds_backward[callee.index()]);
                holds_backward[id.index()] |= calls_backward || computes_backward(instruction);
                if instruction.opcode == Opcode::Reduce
                    && computes_backward(instruction)
                    && let Some(&operand) = instruction.operands.first()
                {
                    reductions.insert((id, computation[operand].shape.element_count()));
                }
                let reads_backward = (instruction.operands.iter())
                    .any(|operand| own[operand.index()] != Phase::Forward);
                let name = origins.site(id, at).op_name;
                let is_differentiated = name.contains("jvp(");
                own[at.index()] = if is_backward(&name) || (calls_backward && is_differentiated) {
                    Phase::Backward
                } else if (calls_backward || reads_backward) && !is_differentiated {
                    Phase::Update
                } else {
                    Phase::Forward
                };
            }
            phases[id.index()] = own;
        }
        let mut recorded = module.instructions().filter_map(Instruction::metadata);
        let has_names = recorded.any(|metadata| metadata.op_name.contains('/'));
        Self {
            origins,
            phases,
            reductions,
            has_names,
        }
    }

    /// By the instruction that writes it, and the last one that reads it.
    pub fn of_temporary(
        &self,
        writer: (CompId, InstrId),
        reader: (CompId, InstrId),
        shape: &Shape,
    ) -> Role {
        let phase =
            |(computation, id): (CompId, InstrId)| self.phases[computation.index()][id.index()];
        let backward = |part: Option<&str>| Role {
            part: part.map(str::to_owned),
            ..Role::named("backward")
        };
        let is_recomputed =
            || (self.origins.site(writer.0, writer.1).op_name).contains("rematted_computation");
        // A GPU fuses the last sum of a gradient into the optimizer, which then reads its terms.
        let is_yet_to_be_summed = (self.origins.module[reader.0][reader.1].fused_computation())
            .is_some_and(|fused| self.reductions.contains(&(fused, shape.element_count())));
        match (phase(writer), phase(reader)) {
            _ if !self.has_names => Role::named("(unknown)"),
            (Phase::Forward, Phase::Forward) => Role::named("forward"),
            (Phase::Forward, _) => Role::named("saved for backward"),
            _ if is_recomputed() => backward(Some("recomputed")),
            _ if is_yet_to_be_summed => backward(None),
            (Phase::Update, _) | (_, Phase::Update) => backward(Some("gradients")),
            (Phase::Backward, _) => backward(None),
        }
    }
}

/// Both passes share their constants, under the name of either.
fn computes_backward(instruction: &Instruction) -> bool {
    use Opcode::*;
    !matches!(
        instruction.opcode,
        Constant | Broadcast | Iota | Parameter | Bitcast
    ) && (instruction.metadata()).is_some_and(|metadata| is_backward(&metadata.op_name))
}
