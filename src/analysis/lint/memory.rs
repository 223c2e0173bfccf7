//! The copies that a module forces on any compiler. `memory` has those that one compiler made.

use std::cell::LazyCell;

use rustc_hash::FxHashSet;

use super::{Finding, Rule};
use crate::analysis::origin::Origins;
use crate::hlo::{Computation, InstrId, Module, Opcode};
use crate::passes::rewrites::{self, Processor};
use crate::support::settings::Size;

pub(super) const DONATION: Rule = Rule {
    name: "donation",
    summary: "Let an updated argument give its memory to the result",
};
pub(super) const COPY_IN_LOOP: Rule = Rule {
    name: "copy-in-loop",
    summary: "Update an array in place, where a loop copies it in each step",
};

const LEAST_DONATED: u64 = 64 << 20;
const LEAST_COPIED: u64 = 64 << 10;

/// A result that is an argument with something added or written to it, as a new weight is.
pub(super) fn donation(module: &Module) -> Option<Finding> {
    let (entry, header) = (module.entry(), &module.header);
    let aliased = header.aliases.iter().map(|alias| alias.parameter);
    let mut is_taken: FxHashSet<i64> = aliased
        .chain(header.donors.iter().map(|(number, _)| *number))
        .collect();
    let root = &entry[entry.root()];
    let results = if root.opcode == Opcode::Tuple {
        root.operands.to_vec()
    } else {
        vec![entry.root()]
    };
    // `None` stands for the whole result.
    let aliased_results: FxHashSet<_> = (header.aliases.iter())
        .map(|alias| alias.output_index.first().copied())
        .collect();
    let mut updates = Vec::new();
    for (at, &result) in (0..).zip(&results) {
        if aliased_results.contains(&None) || aliased_results.contains(&Some(at)) {
            continue;
        }
        let is_free = |id: InstrId| {
            entry[id]
                .parameter_number()
                .is_some_and(|number| !is_taken.contains(&number))
        };
        if let Some(argument) = updated(entry, result, 0, &is_free).filter(|&id| id != result) {
            is_taken.extend(entry[argument].parameter_number());
            updates.push((entry[argument].shape.byte_size(), argument, result));
        }
    }
    let saved_bytes: u64 = updates.iter().map(|(bytes, ..)| bytes).sum();
    if saved_bytes < LEAST_DONATED {
        return None;
    }
    let &(_, argument, result) = updates.iter().max()?;
    let name = entry[argument]
        .metadata()
        .map(|each| &*each.op_name)
        .filter(|name| !name.is_empty());
    Some(Finding {
        rule: DONATION.name,
        module: module.name.clone(),
        source: Origins::new(module).of(module.entry_id(), result).source,
        message: format!(
            "Arguments of {} are kept beside their updated values; the largest is {}",
            Size(saved_bytes),
            name.unwrap_or(entry[argument].name())
        ),
        estimated_gain: 1.0,
        saved_bytes,
        advice: "if the caller no longer needs the old values, pass `donate_argnums` or \
                 `donate_argnames` to `jax.jit`"
            .to_owned(),
        changes_nan_spread: false,
    })
}

/// The value for which `is_origin` holds that `id` is an update of.
fn updated(
    computation: &Computation,
    id: InstrId,
    depth: usize,
    is_origin: &dyn Fn(InstrId) -> bool,
) -> Option<InstrId> {
    use Opcode::*;
    let instruction = &computation[id];
    let sources = match instruction.opcode {
        _ if is_origin(id) => return Some(id),
        _ if depth > 5 => return None,
        Add | Select => &instruction.operands[..],
        // A running average scales its old value.
        Multiply
            if depth > 0
                && instruction
                    .operands
                    .iter()
                    .any(|&each| computation[each].opcode == Broadcast) =>
        {
            &instruction.operands[..]
        }
        Subtract | DynamicUpdateSlice | Scatter => &instruction.operands[..1],
        _ => return None,
    };
    let mut alike = sources
        .iter()
        .filter(|&&each| computation[each].shape.compatible(&instruction.shape));
    alike.find_map(|&each| updated(computation, each, depth + 1, is_origin))
}

/// `positions` are those of a post order. What comes before `earlier` there is never visited.
fn depends_on(body: &Computation, positions: &[usize], user: InstrId, earlier: InstrId) -> bool {
    let (mut pending, mut seen) = (vec![user], FxHashSet::default());
    while let Some(id) = pending.pop() {
        for before in body[id].predecessors() {
            if before == earlier {
                return true;
            }
            if positions[before.index()] > positions[earlier.index()] && seen.insert(before) {
                pending.push(before);
            }
        }
    }
    false
}

/// An array that a step writes into, and whose old value it still needs afterwards.
pub(super) fn copies_in_loops(module: &Module, processor: Processor) -> Vec<Finding> {
    let (runs, total) = (
        rewrites::runs(module),
        rewrites::estimate(module, processor),
    );
    let origins = LazyCell::new(|| Origins::new(module));
    let mut findings = Vec::new();
    for (id, body) in module
        .computations()
        .filter(|(id, _)| runs[id.index()] > 1.0)
    {
        let users = body.users();
        let mut positions = vec![0; body.id_limit()];
        for (position, id) in body.post_order().into_iter().enumerate() {
            positions[id.index()] = position;
        }
        for (write, instruction) in body.instructions() {
            let bytes = instruction.shape.byte_size();
            if !matches!(
                instruction.opcode,
                Opcode::DynamicUpdateSlice | Opcode::Scatter
            ) || bytes < LEAST_COPIED
            {
                continue;
            }
            let old = instruction.operands[0];
            let is_later = |&user: &InstrId| depends_on(body, &positions, user, write);
            if body[old].opcode != Opcode::GetTupleElement || !users[old].iter().any(is_later) {
                continue;
            }
            let copying = runs[id.index()] * processor.moving(2.0 * bytes as f64);
            findings.push(Finding {
                rule: COPY_IN_LOOP.name,
                module: module.name.clone(),
                source: origins.of(id, write).source,
                message: format!(
                    "Each step of a loop copies {}, since it needs an array both before and after \
                     an update",
                    Size(bytes)
                ),
                estimated_gain: (total + copying) / total,
                saved_bytes: 0,
                advice: "choose between the elements, not between the arrays: \
                         `x.at[i].set(jnp.where(ok, new, x[i]))`; read what you need of the old \
                         array before the update"
                    .to_owned(),
                changes_nan_spread: false,
            });
        }
    }
    findings
}
