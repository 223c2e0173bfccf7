//! Replaces calls and fusions with the instructions that they stand for.
//!
//! Callers expand from the top down, so the work is linear in the result however deep the calls
//! nest.

use rustc_hash::FxHashMap;

use super::build::unshare_sealed;
use super::effects::has_unknown_parts;
use super::rewrite::{Rewriter, keeping_entry_layout};
use crate::hlo::{Attr, CompId, Computation, InstrId, Instruction, Module, Opcode, attr};
use crate::support::error::{Error, Result};

/// A few lines of calls that each call the next twice would otherwise fill all memory.
const MOST_INSTRUCTIONS: u64 = 20_000_000;

/// Leaves the calls that mean more than their bodies: see [`is_plain_call`].
pub fn inline(module: &mut Module) -> Result<bool> {
    expand_all(module, &|module, instruction| {
        let callee = instruction.to_apply()?;
        is_plain_call(module, instruction).then_some(callee)
    })
}

pub fn defuse(module: &mut Module) -> Result<bool> {
    defuse_where(module, |_| true)
}

/// Only the fusions of the computations that `is_chosen`.
pub(super) fn defuse_where(
    module: &mut Module,
    is_chosen: impl Fn(CompId) -> bool,
) -> Result<bool> {
    expand_all(module, &|_, fusion| {
        fusion
            .calls()
            .filter(|&id| fusion.opcode == Opcode::Fusion && is_chosen(id))
    })
}

/// Not a composite, a manually partitioned region, or a call with instructions for the compiler.
pub(super) fn is_plain_call(module: &Module, call: &Instruction) -> bool {
    call.opcode == Opcode::Call
        && ![
            Attr::IsComposite,
            Attr::FrontendAttributes,
            Attr::BackendConfig,
        ]
        .into_iter()
        .any(|attr| call.has(attr))
        && !has_unknown_parts(call)
        && !call
            .to_apply()
            .is_some_and(|callee| has_meaningful_name(&module[callee]))
}

/// Shardy knows the body of a `shard_map` by its name.
pub(super) fn has_meaningful_name(computation: &Computation) -> bool {
    ["xla.sdy.", "shmap_body"]
        .iter()
        .any(|part| computation.name.contains(part))
}

type Choice<'a> = &'a dyn Fn(&Module, &Instruction) -> Option<CompId>;

fn expand_all(module: &mut Module, choice: Choice) -> Result<bool> {
    if !module
        .instructions()
        .any(|instruction| choice(module, instruction).is_some())
    {
        return Ok(false);
    }
    check_size(module, choice)?;
    let rewriter = Rewriter::new(module);
    module
        .computations_mut()
        .for_each(Computation::restore_order);
    let changed = keeping_entry_layout(module, |module| {
        // What a fusion or an `async-start` wraps has to keep its form.
        let mut pending = vec![(module.entry_id(), false)];
        let mut seen = vec![false; module.id_limit()];
        let mut changed = false;
        while let Some((id, is_wrapped)) = pending.pop() {
            if std::mem::replace(&mut seen[id.index()], true) {
                continue;
            }
            let mut host = module.take(id);
            changed |= !is_wrapped && expand(module, &mut host, choice, rewriter);
            for (_, instruction) in host.instructions() {
                pending.extend(
                    instruction
                        .callees()
                        .map(|callee| (callee, instruction.calls().is_some())),
                );
            }
            module[id] = host;
        }
        changed
    });
    if changed {
        module.remove_unreachable();
        unshare_sealed(module);
    }
    Ok(changed)
}

fn check_size(module: &Module, choice: Choice) -> Result<()> {
    let mut sizes = vec![0_u64; module.id_limit()];
    for id in module.post_order_from([module.entry_id()]) {
        let size =
            |instruction| choice(module, instruction).map_or(1, |callee| sizes[callee.index()]);
        let size = module[id]
            .instructions()
            .map(|(_, instruction)| size(instruction))
            .fold(0, u64::saturating_add);
        if size > MOST_INSTRUCTIONS.max(module[id].ids().len() as u64) {
            let message = format!(
                "inlining would give `{}` over {MOST_INSTRUCTIONS} instructions",
                module[id].name
            );
            return Err(Error::input(message)
                .with_help("run the other passes without `inline` or `simplify`"));
        }
        sizes[id.index()] = size;
    }
    Ok(())
}

fn expand(module: &Module, host: &mut Computation, choice: Choice, rewriter: Rewriter) -> bool {
    if !host
        .instructions()
        .any(|(_, instruction)| choice(module, instruction).is_some())
    {
        return false;
    }
    let (root, mut pending): (_, Vec<_>) =
        (host.root(), host.ids().iter().rev().copied().collect());
    let (mut order, mut expansions) = (Vec::new(), FxHashMap::<InstrId, Expansion>::default());
    let value = |expansions: &FxHashMap<InstrId, Expansion>, mut id| {
        while let Some(expansion) = expansions.get(&id) {
            id = expansion.result;
        }
        id
    };
    while let Some(id) = pending.pop() {
        host[id]
            .operands
            .iter_mut()
            .for_each(|operand| *operand = value(&expansions, *operand));
        match choice(module, &host[id]) {
            None => order.push(id),
            Some(callee) => {
                let expansion = copy_body(module, callee, host, id, rewriter);
                pending.extend(expansion.added.iter().rev());
                expansions.insert(id, expansion);
            }
        }
    }
    host.set_root(value(&expansions, root));
    host.set_order(order);
    redirect_control(host, &expansions);
    true
}

struct Expansion {
    result: InstrId,
    added: Vec<InstrId>,
}

fn copy_body(
    module: &Module,
    callee: CompId,
    host: &mut Computation,
    call: InstrId,
    rewriter: Rewriter,
) -> Expansion {
    let (callee, call_instruction) = (&module[callee], host[call].clone());
    let mut copies = vec![call; callee.id_limit()];
    let mut added = Vec::new();
    let mut add = |host: &mut Computation, mut instruction: Instruction| {
        if let earlier @ [_, ..] = call_instruction.control_predecessors() {
            instruction.set(
                attr::CONTROL_PREDECESSORS,
                [instruction.control_predecessors(), earlier].concat(),
            );
        }
        let id = host.add(instruction);
        added.push(id);
        id
    };
    for (id, instruction) in callee.instructions() {
        copies[id.index()] = match instruction.parameter_number() {
            Some(number) => {
                let operand = call_instruction.operands[number as usize];
                bridge(host, operand, instruction, rewriter).map_or(operand, |copy| add(host, copy))
            }
            None => {
                let mut copy = instruction.clone();
                copy.map_predecessors(|predecessor| copies[predecessor.index()]);
                if let (Opcode::Call, Some(outer)) =
                    (call_instruction.opcode, call_instruction.metadata())
                {
                    let own = instruction.metadata().cloned().unwrap_or_default();
                    copy.set(
                        attr::METADATA,
                        module.header.stack_frames.inlined(&own, outer),
                    );
                }
                add(host, copy)
            }
        };
    }
    let root = copies[callee.root().index()];
    let result =
        bridge(host, root, &call_instruction, rewriter).map_or(root, |copy| add(host, copy));
    Expansion { result, added }
}

/// A `copy` that carries the layout or sharding of a boundary that goes away, when `value` has
/// another.
fn bridge(
    host: &Computation,
    value: InstrId,
    boundary: &Instruction,
    rewriter: Rewriter,
) -> Option<Instruction> {
    let sharding = boundary
        .sharding()
        .filter(|&sharding| host[value].sharding() != Some(sharding));
    let needs_layout = rewriter.layouts_matter && host[value].shape != boundary.shape;
    if sharding.is_none() && !needs_layout
        || !boundary.shape.leaves().iter().all(|leaf| leaf.is_array())
    {
        return None;
    }
    let mut copy =
        Instruction::new(Opcode::Copy, boundary.shape.clone(), [value]).named(boundary.name());
    sharding
        .into_iter()
        .for_each(|sharding| copy.set(attr::SHARDING, sharding.clone()));
    Some(copy)
}

/// What had to wait for a call now waits for all that the call became and waited for.
fn redirect_control(host: &mut Computation, expansions: &FxHashMap<InstrId, Expansion>) {
    for id in host.ids().to_vec() {
        if !host[id]
            .control_predecessors()
            .iter()
            .any(|earlier| expansions.contains_key(earlier))
        {
            continue;
        }
        let mut pending = host[id].control_predecessors().to_vec();
        let mut seen = std::collections::BTreeSet::new();
        while let Some(earlier) = pending.pop() {
            if !seen.insert(earlier) {
                continue;
            }
            match expansions.get(&earlier) {
                Some(expansion) if expansion.added.is_empty() => {
                    pending.extend(host[earlier].predecessors())
                }
                Some(expansion) => pending.extend(&expansion.added),
                None => {}
            }
        }
        let earlier: Vec<_> = seen
            .into_iter()
            .filter(|earlier| !expansions.contains_key(earlier))
            .collect();
        host[id].set(attr::CONTROL_PREDECESSORS, earlier);
    }
}
