//! Attention and its gradient become cuDNN's calls, which never hold the scores in memory.
//!
//! A site is found by its mathematics. [`region`] follows a dot's result to the dots that consume
//! it, [`formula`] writes their operands as polynomials, and [`site`] compares those with a softmax
//! and its gradient. Anything else that needs the scores, such as dropout, leaves the site as it is.
//!
//! Assumed: the number that a mask puts in a logit's place, -9000 or less, is far below the logits
//! that it keeps.

mod arrays;
mod axes;
mod bias;
mod call;
mod constants;
mod expand;
mod formula;
mod logits;
mod loop_masks;
mod loop_scores;
mod polynomial;
mod region;
mod replace;
mod site;

pub use expand::expand_attention;

use super::prepare::tidy;
use super::sites::{Sites, each_computation};
use crate::hlo::{Computation, Module, Opcode};
use arrays::Arrays;
use axes::{Graph, extent};
use call::Mask;
use site::Site;

pub(super) fn run(module: &mut Module, sites: &mut Sites) -> bool {
    // cuDNN skips masked keys, NaNs and all. The partitioner cannot split its calls.
    if sites.keeps_nans || module.header.num_partitions > 1 {
        return false;
    }
    let has = |opcode| module.instructions().any(|it| it.opcode == opcode);
    if !has(Opcode::While) || !has(Opcode::Exp) || !has_narrow_array(module) {
        return replace_sites(module, sites);
    }
    let mut opened = module.clone();
    while loop_masks::sink(&mut opened) || loop_scores::recompute(&mut opened) {
        tidy(&mut opened);
    }
    sites.count_runs(&opened);
    let changed = replace_sites(&mut opened, sites);
    if changed {
        *module = opened;
    }
    changed
}

fn has_narrow_array(module: &Module) -> bool {
    (module.instructions()).any(|it| call::takes(it.shape.element_type()))
}

fn replace_sites(module: &mut Module, sites: &mut Sites) -> bool {
    each_computation(module, |module, id, computation| {
        let is_ordered =
            |(_, it): (_, &crate::hlo::Instruction)| !it.control_predecessors().is_empty();
        if computation.instructions().any(is_ordered) {
            return false;
        }
        let dots = (computation.instructions()).filter(|(_, it)| it.opcode == Opcode::Dot);
        let dots: Vec<_> = dots.map(|(id, _)| id).collect();
        let mut users = computation.users();
        let mut changed = false;
        for dot in dots {
            let graph = Graph {
                module,
                computation,
            };
            let Some(site) = Site::at(graph, &users, dot) else {
                continue;
            };
            let seconds = saved_seconds(computation, &site, sites);
            let (message, advice) = (message(&site), advice(&site));
            (sites.note(id, &computation[dot], seconds, message, advice)).moves_nans = true;
            let mut arrays = Arrays {
                module,
                computation,
            };
            replace::replace(&mut arrays, &site);
            users = computation.users();
            changed = true;
        }
        changed
    })
}

/// The traffic of the scores. XLA's kernels write or read them about five times going forward,
/// and eight times going back.
fn saved_seconds(computation: &Computation, site: &Site, sites: &Sites) -> f64 {
    let passes = if site.output_gradient.is_some() {
        13
    } else {
        5
    };
    let bytes = computation[site.region.scores.id].shape.byte_size();
    sites.processor.moving(f64::from(passes) * bytes as f64)
}

fn message(site: &Site) -> String {
    let layout = &site.layout;
    format!(
        "attention keeps {} matrices of {} by {} scores in memory",
        extent(&layout.batch) * extent(&layout.heads),
        layout.query.size,
        layout.key.size
    )
}

fn advice(site: &Site) -> String {
    let mask = match site.mask {
        Some(Mask::None) => String::new(),
        Some(Mask::Causal { window: None }) => ", is_causal=True".to_owned(),
        Some(Mask::Causal { window: Some(size) }) => {
            format!(", is_causal=True, local_window_size=({}, 0)", size - 1)
        }
        None if !site.logits.is_additive() => ", mask=mask".to_owned(),
        None if site.logits.keep.is_empty() => ", bias=bias".to_owned(),
        None => ", bias=bias, mask=mask".to_owned(),
    };
    format!("jax.nn.dot_product_attention(q, k, v{mask}, implementation=\"cudnn\")")
}
