//! Where in the user's program an instruction comes from, and sums by that.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::hlo::{Computation, InstrId, Instruction, Module, Opcode};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Provenance {
    /// The named scopes around it, such as `jit(step)/Encoder/layer_3`.
    pub scope: Option<String>,
    /// `file:line`
    pub source: Option<String>,
}

/// What rows are summed by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    /// The opcode, a custom call's target, or the op that a fusion is built around.
    Op,
    /// The named scopes around an instruction.
    Scope,
    /// The line of source code.
    Line,
}

impl Provenance {
    /// The compiler's own instructions, such as copies, have none. They get that of what they hold,
    /// or else of what they are made from.
    pub fn of(module: &Module, computation: &Computation, id: InstrId) -> Self {
        const MOST_STEPS: usize = 8;
        let operand = |each: &&Instruction| {
            let largest = match &each.operands[..] {
                _ if each.opcode == Opcode::Tuple => None,
                // Measuring a loop's whole state for each of its elements would be quadratic.
                [only] => Some(only),
                several => several
                    .iter()
                    .rev()
                    .max_by_key(|&&id| computation[id].shape.byte_size()),
            };
            largest.map(|&id| &computation[id])
        };
        let mut found = Self::default();
        for instruction in std::iter::successors(Some(&computation[id]), operand).take(MOST_STEPS) {
            let fused = instruction
                .calls()
                .map(|callee| module[callee].instructions());
            let inside = fused.into_iter().flatten().rev().map(|(_, each)| each);
            for metadata in std::iter::once(instruction)
                .chain(inside)
                .filter_map(Instruction::metadata)
            {
                // Combined collectives are named `shared/(one/op:other/op)`, and list their lines
                // in place of a file.
                let name = &metadata.op_name;
                let scope = name.split_once("/(").or_else(|| name.rsplit_once('/'));
                found.scope = found.scope.or(scope.map(|(scope, _)| scope.to_owned()));
                if let Some((file, line)) = module.header.stack_frames.source_of(metadata) {
                    found.source = Some(match file.split_once(',') {
                        Some((first, _)) if line == 0 => first.to_owned(),
                        _ => format!("{file}:{line}"),
                    });
                    return found;
                }
            }
        }
        found
    }

    /// The line where it is known, else the scope.
    pub fn brief(&self) -> String {
        const WIDEST: usize = 70;
        let text = self
            .source
            .as_deref()
            .or(self.scope.as_deref())
            .unwrap_or_default();
        keep_end(text, WIDEST)
    }
}

/// A path or a scope says most at its end.
pub fn keep_end(text: &str, most: usize) -> String {
    match text.len().checked_sub(most) {
        Some(excess @ 1..) => format!("…{}", &text[text.ceil_char_boundary(excess + 1)..]),
        _ => text.to_owned(),
    }
}

/// The opcode. For a call of a kernel, its target; for a fusion, the op that it is built around.
pub fn op_of<'m>(module: &'m Module, instruction: &'m Instruction) -> &'m str {
    use Opcode::*;
    const HEAVY: [Opcode; 8] = [
        Dot,
        Convolution,
        Scatter,
        ReduceWindow,
        Reduce,
        Gather,
        DynamicUpdateSlice,
        Transpose,
    ];
    let fused = instruction.calls().filter(|_| instruction.opcode == Fusion);
    let has = |opcode: &Opcode| {
        fused.is_some_and(|id| {
            module[id]
                .instructions()
                .any(|(_, each)| each.opcode == *opcode)
        })
    };
    match instruction.opcode {
        CustomCall => instruction.custom_call_target(),
        _ => HEAVY
            .into_iter()
            .find(has)
            .map_or(instruction.opcode_name(), |opcode| opcode.name()),
    }
}

impl Grouping {
    pub fn name(self) -> &'static str {
        match self {
            Self::Op => "op",
            Self::Scope => "scope",
            Self::Line => "line",
        }
    }

    pub fn key<'a>(self, op: &'a str, provenance: &'a Provenance) -> &'a str {
        let key = match self {
            Self::Op => Some(op),
            Self::Scope => provenance.scope.as_deref(),
            Self::Line => provenance.source.as_deref(),
        };
        key.unwrap_or("(unknown)")
    }
}

/// Each key with the sum of its values and their number.
pub fn sum_by_key<K: Ord, V: Default + Copy + std::ops::Add<Output = V>>(
    pairs: impl IntoIterator<Item = (K, V)>,
) -> Vec<(K, V, usize)> {
    let mut sums: BTreeMap<K, (V, usize)> = BTreeMap::new();
    for (key, value) in pairs {
        let (sum, count) = sums.entry(key).or_default();
        *sum = *sum + value;
        *count += 1;
    }
    sums.into_iter()
        .map(|(key, (sum, count))| (key, sum, count))
        .collect()
}
