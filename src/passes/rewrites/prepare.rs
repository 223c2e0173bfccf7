//! Brings a module to the form that rewrites match: no plain calls, no tuple that is only taken
//! apart again, and each expression once. Every step is exact.

use super::axes::through;
use super::sites::{each_computation, replace_each};
use crate::hlo::{Attr, Computation, InstrId, Module, Opcode};
use crate::passes::flatten_tuples::cancel_tuples;
use crate::passes::pattern::Node;
use crate::passes::rewrite::{Rewriter, keeping_entry_layout, survey};
use crate::passes::{algebraic, cse, dce, inline};
use crate::support::error::{Error, Result};

pub fn prepare(module: &mut Module) -> Result<()> {
    if Rewriter::new(module).layouts_matter {
        return Err(Error::input(
            "a compiler has optimized this module already, so it cannot be rewritten",
        )
        .with_code("rewrite::optimized")
        .with_help("give the module from before the optimizations"));
    }
    inline(module)?;
    inherit_lines(module);
    tidy(module);
    Ok(())
}

pub(super) fn tidy(module: &mut Module) {
    let plainer = |module: &mut Module| {
        keeping_entry_layout(module, |module| {
            each_computation(module, |_, _, computation| {
                replace_each(computation, plainer_movement)
            })
        })
    };
    while cancel_tuples(module)
        | algebraic::simplify(module, false)
        | plainer(module)
        | cse::cse(module)
        | dce(module)
    {}
}

/// The ops in the loops of a function of JAX, such as `jnp.searchsorted`, have no line. They get
/// their loop's.
fn inherit_lines(module: &mut Module) {
    let frames = module.header.stack_frames.clone();
    let has_line = |of: &crate::hlo::Instruction| {
        of.metadata()
            .is_some_and(|each| frames.source_of(each).is_some())
    };
    for id in module.post_order().into_iter().rev() {
        let callers = module[id].instructions().map(|(_, each)| each);
        let is_caller = |each: &&crate::hlo::Instruction| {
            matches!(
                each.opcode,
                Opcode::Call | Opcode::While | Opcode::Conditional
            ) && has_line(each)
        };
        for caller in Vec::from_iter(callers.filter(is_caller).cloned()) {
            for callee in caller.callees() {
                module[callee].for_each_mut(|_, instruction| {
                    if instruction.opcode != Opcode::Parameter && !has_line(instruction) {
                        instruction.copy_attribute(&caller, Attr::Metadata);
                    }
                });
            }
        }
    }
}

/// JAX spells one movement in several ways.
fn plainer_movement(out: &mut Computation, id: InstrId) -> Option<InstrId> {
    let node = Node::new(out, id);
    if !node.is_bare() || node.operands.is_empty() || node.shape.element_count() == 0 {
        return None;
    }
    let (source, sizes) = (node.operand(0), node.sizes().to_vec());
    match node.opcode {
        // One that only adds axes of size one.
        Opcode::Broadcast
            if source.shape.element_count() == node.shape.element_count()
                && source.opcode != Opcode::Constant
                && node.dimensions().is_sorted() =>
        {
            let source = source.id;
            Some(out.reshaped(source, &sizes))
        }
        Opcode::DynamicSlice => {
            let range = |axis: usize| {
                let start = node.operands.get(1 + axis).map(|&id| Node::new(out, id))?;
                if !start.shape.is_scalar() {
                    return None;
                }
                let start = start.splat()?.integer(0)?;
                let start = start.clamp(0, (source.sizes()[axis] - sizes[axis]).into()) as i64;
                Some(start..start + sizes[axis])
            };
            let (ranges, source) = (
                (0..sizes.len()).map(range).collect::<Option<Vec<_>>>()?,
                source.id,
            );
            Some(out.cropped(source, &ranges))
        }
        // A broadcast with axes of size one added or removed.
        Opcode::Reshape => {
            let inner = source.inside(Opcode::Broadcast)?;
            let target = |&axis: &i64| {
                let from = Some(vec![Some(axis as usize)]);
                (0..sizes.len())
                    .find(|&at| through(node, at) == from)
                    .map(|at| at as i64)
            };
            let (axes, inner) = (
                source
                    .dimensions()
                    .iter()
                    .map(target)
                    .collect::<Option<Vec<_>>>()?,
                inner.id,
            );
            Some(out.spread(inner, &sizes, &axes))
        }
        _ => None,
    }
}

/// Removes what is unused and can have no effect, without a look at the rest of the module.
pub(super) fn drop_unused(computation: &mut Computation) {
    let (order, mut is_needed) = survey(computation);
    is_needed[computation.root().index()] = true;
    for id in order.into_iter().rev() {
        use Opcode::*;
        let opcode = computation[id].opcode;
        is_needed[id.index()] |=
            !opcode.is_pure() || matches!(opcode, Parameter | While | Call | Conditional | Fusion);
        if is_needed[id.index()] {
            computation[id]
                .operands
                .iter()
                .for_each(|operand| is_needed[operand.index()] = true);
        }
    }
    computation.retain(|id| is_needed[id.index()]);
}
