//! Replaces constant expressions with their values. XLA computes them, all in one module.

use rustc_hash::FxHashMap;

use super::build::{module_around, overwrite, unshare_sealed};
use super::context::Context;
use super::effects::Effects;
use super::rewrite::{open_computations, survey};
use crate::hlo::{
    Attr, CompId, Computation, Header, InstrId, Instruction, Literal, Module, Opcode,
};
use crate::support::error::{Fault, Result};
use crate::tensor::Tensor;

type Site = (CompId, InstrId);

pub(super) fn fold(module: &mut Module, context: &Context) -> Result<bool> {
    let effects = Effects::analyze(module);
    let sites_in = |id| {
        outermost(&module[id], &effects, context.fold_limit)
            .into_iter()
            .map(move |site| (id, site))
    };
    let sites: Vec<Site> = open_computations(module)
        .into_iter()
        .flat_map(sites_in)
        .collect();
    let mut values = Vec::new();
    evaluate(module, &sites, context, &mut values)?;

    let mut folded = FxHashMap::<CompId, Vec<InstrId>>::default();
    for ((id, site), value) in values {
        let computation = &mut module[id];
        computation.set_root(computation.root());
        folded
            .entry(id)
            .or_default()
            .extend(computation[site].operands.iter().copied());
        let shape = computation[site].shape.clone();
        let literal = Literal::array(shape.clone(), value.bytes().to_vec())?;
        let replacement = match literal.bits(0) {
            Some(bits) if literal.is_splat() && value.count() > 1 => {
                computation.splat(Literal::from_bits(shape.element_type(), bits), &shape)
            }
            _ => Instruction::constant(literal),
        };
        overwrite(&mut computation[site], replacement);
    }
    let changed = !folded.is_empty();
    folded
        .into_iter()
        .for_each(|(id, operands)| remove_unused(&mut module[id], operands));
    if changed {
        module.remove_unreachable();
    }
    Ok(changed)
}

/// The constant arrays that something else uses, and that are worth storing.
fn outermost(computation: &Computation, effects: &Effects, limit: u64) -> Vec<InstrId> {
    let (order, is_ordered) = survey(computation);
    let mut is_constant = vec![false; computation.id_limit()];
    for &id in &order {
        let instruction = &computation[id];
        is_constant[id.index()] = instruction
            .operands
            .iter()
            .all(|operand| is_constant[operand.index()])
            && !matches!(
                instruction.opcode,
                Opcode::Parameter | Opcode::OptimizationBarrier | Opcode::Domain
            )
            && !is_ordered[id.index()]
            && effects.of(instruction).is_empty()
            && instruction.shape.is_static()
            && instruction.shape.byte_size() <= limit
            && instruction
                .shape
                .leaves()
                .iter()
                .all(|leaf| leaf.is_array());
    }
    let mut is_used = vec![false; computation.id_limit()];
    is_used[computation.root().index()] = true;
    let mut sites = Vec::new();
    for id in order.into_iter().rev() {
        let instruction = &computation[id];
        // These take less room as they are.
        let is_compact = matches!(
            instruction.opcode,
            Opcode::Broadcast | Opcode::Constant | Opcode::Iota
        );
        if is_constant[id.index()] && !is_compact && instruction.shape.is_array() {
            sites.extend(is_used[id.index()].then_some(id));
        } else if is_used[id.index()] || !is_constant[id.index()] {
            instruction
                .operands
                .iter()
                .for_each(|operand| is_used[operand.index()] = true);
        }
    }
    sites
}

/// When the CPU refuses the batch, halves it to find the expressions at fault, which then stay.
fn evaluate(
    module: &Module,
    sites: &[Site],
    context: &Context,
    values: &mut Vec<(Site, Tensor)>,
) -> Result<()> {
    if sites.is_empty() {
        return Ok(());
    }
    match ((context.evaluate)(&module_of(module, sites), &[]), sites) {
        (Ok(results), _) => values.extend(sites.iter().copied().zip(results)),
        (Err(error), _) if error.fault() == Fault::Environment => return Err(error),
        (Err(error), &[(id, site)]) => {
            (context.note)(format!(
                "constant-fold: `{}` stays: {}",
                module[id][site].name(),
                error.message()
            ));
        }
        (Err(_), _) => {
            let (first, second) = sites.split_at(sites.len() / 2);
            evaluate(module, first, context, values)?;
            evaluate(module, second, context, values)?;
        }
    }
    Ok(())
}

fn module_of(module: &Module, sites: &[Site]) -> Module {
    let mut entry = Computation::new("main");
    let mut results = Vec::new();
    for sites in sites.chunk_by(|a, b| a.0 == b.0) {
        let computation = &module[sites[0].0];
        let mut copies = FxHashMap::default();
        for id in computation.post_order_from(sites.iter().map(|&(_, site)| site)) {
            let mut copy = computation[id].clone();
            copy.map_predecessors(|operand| copies[&operand]);
            copy.remove(Attr::Sharding);
            copy.remove(Attr::FrontendAttributes);
            copies.insert(id, entry.add(copy));
        }
        results.extend(sites.iter().map(|(_, site)| copies[site]));
    }
    entry.add_tuple(&results);
    let mut closed = module_around(module, entry);
    closed.header = Header {
        stack_frames: std::mem::take(&mut closed.header.stack_frames),
        ..Header::default()
    };
    unshare_sealed(&mut closed);
    closed
}

/// Removes those of the folded expressions' inputs that nothing else uses.
fn remove_unused(computation: &mut Computation, inputs: Vec<InstrId>) {
    let mut is_needed = vec![true; computation.id_limit()];
    computation
        .post_order_from(inputs)
        .into_iter()
        .for_each(|id| is_needed[id.index()] = id == computation.root());
    computation.restore_order();
    for (id, instruction) in computation.instructions().rev() {
        if is_needed[id.index()] {
            instruction
                .predecessors()
                .for_each(|operand| is_needed[operand.index()] = true);
        }
    }
    computation.retain(|id| is_needed[id.index()]);
}
