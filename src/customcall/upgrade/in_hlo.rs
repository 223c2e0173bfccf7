//! Upgrades calls in HLO.

use std::collections::{BTreeMap, BTreeSet};

use super::Choice;
use super::rules::{self, OldCall, Successor};
use crate::customcall::call::{CallSignature, Sites};
use crate::customcall::sites::ModuleSites;
use crate::hlo::text::{self, PrintOptions};
use crate::hlo::*;
use crate::source;
use crate::stablehlo::scan::Edits;
use crate::support::error::Result;

/// An instruction that was a call, and those that were added for it. It has kept its name.
struct Replaced {
    computation: CompId,
    call: InstrId,
    /// From its name to the end of its operands.
    span: Option<std::ops::Range<usize>>,
    added: Vec<InstrId>,
}

/// Says whether any call moved.
pub fn upgrade_module(module: &mut Module, is_chosen: Choice<'_>) -> Result<bool> {
    let replaced = replace_calls(module, is_chosen)?;
    let changed: BTreeSet<CompId> = replaced.iter().map(|each| each.computation).collect();
    changed.iter().for_each(|&id| module[id].restore_order());
    Ok(!changed.is_empty())
}

/// Only the lines of the calls change. `None` when no call moves.
pub fn upgrade_hlo_text(original: &str, is_chosen: Choice<'_>) -> Result<Option<String>> {
    let end_of = |call: text::InstructionSpans<'_>| {
        let last = call.attributes.last().map(|last| last.value.end);
        (call.operands.end, last.unwrap_or(call.operands.end))
    };
    let calls = text::find_instructions(original, "custom-call")?;
    let ends: BTreeMap<usize, usize> = calls.into_iter().map(end_of).collect();
    let mut edits = Edits::default();
    for part in source::hlo_spans(original) {
        // With blanks for the modules before it, each span is one of the whole text.
        let mut module = text::parse(&(" ".repeat(part.start) + &original[part]))?;
        for replaced in replace_calls(&mut module, is_chosen)? {
            let Some(span) = &replaced.span else { continue };
            let before = &original[..span.start];
            let before = before.strip_suffix('%').unwrap_or(before);
            let start = before
                .trim_end()
                .strip_suffix("ROOT")
                .unwrap_or(before)
                .len();
            let end = ends.get(&span.end).copied().unwrap_or(span.end);
            edits.replace(start..end, replaced.lines(&module));
        }
    }
    Ok((!edits.is_empty()).then(|| edits.apply(original)))
}

impl Replaced {
    fn lines(&self, module: &Module) -> String {
        let computation = &module[self.computation];
        let print = |id| text::instruction_text(module, computation, id, &PrintOptions::default());
        let added: String = self.added.iter().map(|&id| print(id) + "\n  ").collect();
        let is_root = self.call == computation.root();
        added + if is_root { "ROOT " } else { "" } + &print(self.call)
    }
}

fn replace_calls(module: &mut Module, is_chosen: Choice<'_>) -> Result<Vec<Replaced>> {
    let sites = ModuleSites::new(module);
    let mut plans = Vec::new();
    for (index, call) in sites.calls().iter().enumerate() {
        if !rules::is_dropped(call) || !is_chosen(call) {
            continue;
        }
        let (computation, id) = sites.id(index);
        let signature = sites.signature(index)?;
        let constant = |operand: usize| {
            let computation = &module[computation];
            let mut value = &computation[*computation[id].operands.get(operand)?];
            while value.opcode == Opcode::Copy {
                value = &computation[*value.operands.first()?];
            }
            Some(value.literal()?.bytes()?.to_vec())
        };
        let old = OldCall {
            call,
            signature: &signature,
            constant: &constant,
        };
        plans.push((computation, id, old.successor()?, signature));
    }
    let mut replaced = Vec::new();
    for (computation_id, call, successor, signature) in plans {
        let computation = &mut module[computation_id];
        let span = computation[call].span();
        let name = computation[call].name().to_owned();
        let known = computation.ids().len();
        replace(computation, call, successor, &signature);
        let added = computation.ids()[known..].to_vec();
        for (number, &id) in added.iter().enumerate() {
            computation[id].set_name(&format!("{name}.upgraded.{number}"));
        }
        replaced.push(Replaced {
            computation: computation_id,
            call,
            span,
            added,
        });
    }
    Ok(replaced)
}

fn replace(
    computation: &mut Computation,
    id: InstrId,
    successor: Successor,
    signature: &CallSignature,
) {
    let old = computation[id].clone();
    let leaves = old.shape.leaves();
    let (mut new, results) = match successor {
        Successor::Fft {
            operand,
            kind,
            lengths,
        } => {
            let fft = Instruction::new(Opcode::Fft, leaves[0].clone(), [old.operands[operand]]);
            (
                fft.with(attr::FFT_TYPE, kind)
                    .with(attr::FFT_LENGTH, lengths),
                vec![0],
            )
        }
        Successor::Kernel {
            target,
            attributes,
            operands,
            results,
        } => {
            let shape = Shape::one_or_tuple(results.iter().map(|&at| leaves[at].clone()));
            let alias = |(operand, result): (usize, usize)| OperandAlias {
                output_index: Vec::from_iter(shape.is_tuple().then_some(result as i64)),
                operand: operand as i64,
                operand_index: Vec::new(),
            };
            let aliases = rules::kept_aliases(signature, &operands, &results);
            let aliases: Vec<_> = aliases.into_iter().map(alias).collect();
            let shapes = signature.operands.tuple_elements();
            let layouts =
                LayoutConstraints(operands.iter().map(|&at| shapes[at].clone()).collect());
            let operands = operands.iter().map(|&at| old.operands[at]);
            let call = Instruction::new(Opcode::CustomCall, shape, operands)
                .with(attr::CUSTOM_CALL_TARGET, target)
                .with(attr::API_VERSION, ApiVersion::TypedFfi)
                .with(attr::BACKEND_CONFIG, attributes.into_bytes())
                .with(attr::OPERAND_LAYOUT_CONSTRAINTS, layouts)
                .with(attr::OUTPUT_TO_OPERAND_ALIASING, aliases);
            (call, results)
        }
    };
    new.copy_attribute(&old, Attr::Metadata);
    if old.shape.is_tuple() {
        let call = computation.add(new);
        let given = computation.add_leaves(call);
        let leaf =
            |(index, shape): (usize, &&Shape)| match results.iter().position(|&at| at == index) {
                Some(place) => given[place],
                None => computation.add_zeros(shape),
            };
        let all: Vec<InstrId> = leaves.iter().enumerate().map(leaf).collect();
        new = Instruction::new(Opcode::Tuple, old.shape.clone(), all);
    }
    new.copy_attribute(&old, Attr::Sharding);
    new.copy_attribute(&old, Attr::ControlPredecessors);
    computation[id] = new.named(old.name());
}
