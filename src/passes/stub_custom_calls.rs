//! Replaces custom calls with made-up results, so that the rest of a module runs without their
//! kernels.

use std::collections::BTreeSet;

use super::build::{overwrite, refuse_buffers};
use super::catalog::Action;
use super::context::Context;
use super::inline::defuse_where;
use crate::customcall::Builtin;
use crate::hlo::{Computation, InstrId, Instruction, Module, Opcode, attr};
use crate::support::error::{Error, Result};

pub(super) fn action(argument: Option<&str>) -> Result<Action> {
    let named: Vec<String> = argument
        .map(|names| names.split(':').map(str::to_owned).collect())
        .unwrap_or_default();
    Ok(Box::new(move |module, context| {
        stub(module, &named, context)
    }))
}

fn stub(module: &mut Module, named: &[String], context: &Context) -> Result<bool> {
    let calls = module
        .instructions()
        .filter(|instruction| instruction.opcode == Opcode::CustomCall);
    let mut targets: BTreeSet<String> = calls
        .map(|call| call.custom_call_target().to_owned())
        .collect();
    if let Some(missing) = named.iter().find(|&name| !targets.contains(name)) {
        let error = Error::input(format!("the module has no custom call to `{missing}`"));
        let error = error.with_help("`xlatool calls` lists the targets");
        return Err(error.suggesting(missing, targets.iter().map(String::as_str)));
    }
    let is_foreign = |target: &str| {
        matches!(Builtin::of(target), None | Some(Builtin::PythonCallback))
            || Builtin::needs_tpu(target)
    };
    targets.retain(|target| {
        if named.is_empty() {
            is_foreign(target)
        } else {
            named.contains(target)
        }
    });
    if targets.is_empty() {
        return Ok(false);
    }
    let is_stubbed = |of: &Instruction| {
        of.opcode == Opcode::CustomCall && targets.contains(of.custom_call_target())
    };
    refuse_buffers(module.instructions().filter(|each| is_stubbed(each)))?;
    // A fusion may hold no unused value, and a call that was there for its effect leaves one.
    let mut holds_stub = vec![false; module.id_limit()];
    for id in module.post_order() {
        let leads_to_stub = |of: &Instruction| {
            is_stubbed(of) || of.callees().any(|callee| holds_stub[callee.index()])
        };
        holds_stub[id.index()] = module[id]
            .instructions()
            .any(|(_, instruction)| leads_to_stub(instruction));
    }
    defuse_where(module, |id| holds_stub[id.index()])?;
    for computation in module.computations_mut() {
        computation.set_root(computation.root());
        for id in computation.ids().to_vec() {
            if is_stubbed(&computation[id]) {
                make_up(computation, id);
            }
        }
        computation.restore_order();
    }
    module.remove_unreachable();
    let targets = Vec::from_iter(targets).join(", ");
    (context.note)(format!(
        "stub-custom-calls: the results of {targets} are made up (zeros), and so is all that \
         follows from them"
    ));
    Ok(true)
}

/// The zeros pass through a barrier with the operands, so that the compiler does not fold the
/// module around them.
fn make_up(computation: &mut Computation, call: InstrId) {
    let shape = computation[call].shape.clone();
    let mut parts = vec![computation.add_zeros(&shape)];
    parts.extend(&computation[call].operands);
    let together = computation.add_tuple(&parts);
    let barrier = Instruction::new(
        Opcode::OptimizationBarrier,
        computation[together].shape.clone(),
        [together],
    );
    let result = Instruction::new(Opcode::GetTupleElement, shape, [computation.add(barrier)])
        .with(attr::INDEX, 0);
    overwrite(&mut computation[call], result);
}
