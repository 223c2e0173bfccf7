//! Small pieces of IR that several passes make.

use crate::hlo::{Attr, Computation, Header, Instruction, Module, Opcode};
use crate::support::error::{Error, Result};

/// For the passes that cannot make or change XLA's mutable buffers, written `b(...)`.
pub(super) fn refuse_buffers<'m>(
    mut instructions: impl Iterator<Item = &'m Instruction>,
) -> Result<()> {
    match instructions.find(|each| {
        each.shape
            .leaves()
            .iter()
            .any(|leaf| leaf.buffer_array().is_some())
    }) {
        Some(found) => Err(Error::input(format!(
            "`{}` gives a buffer, {}, which this pass cannot handle",
            found.name(),
            found.shape
        ))),
        None => Ok(()),
    }
}

/// Makes `old` compute what `new` does. It keeps its name, its place and what is said about its
/// result.
pub(super) fn overwrite(old: &mut Instruction, new: Instruction) {
    let stale: Vec<Attr> = old
        .attributes()
        .map(|(attr, _)| attr)
        .filter(|attr| !describes_result(*attr))
        .collect();
    stale.into_iter().for_each(|attr| drop(old.remove(attr)));
    old.opcode = new.opcode;
    new.attributes()
        .for_each(|(attr, value)| old.set_value(attr, value.clone()));
    old.operands = new.operands;
}

fn describes_result(attr: Attr) -> bool {
    attr.is_annotation()
        || matches!(
            attr,
            Attr::Sharding | Attr::FrontendAttributes | Attr::ControlPredecessors
        )
}

/// A module for the same devices as `module`, with `entry` and the computations of `module` that it
/// calls.
pub(crate) fn module_around(module: &Module, entry: Computation) -> Module {
    let mut around = Module::new(module.name.clone());
    let header = &module.header;
    around.header = Header {
        is_scheduled: header.is_scheduled,
        replica_count: header.replica_count,
        num_partitions: header.num_partitions,
        frontend_attributes: header.frontend_attributes.clone(),
        stack_frames: header.stack_frames.clone(),
        ..Header::default()
    };
    around.header.forget_compiler();
    let callees = module.post_order_from(
        entry
            .instructions()
            .flat_map(|(_, instruction)| instruction.callees()),
    );
    let mut moved = vec![module.entry_id(); module.id_limit()];
    let mut add = |moved: &[_], mut computation: Computation| {
        computation
            .for_each_mut(|_, instruction| instruction.map_callees(|callee| moved[callee.index()]));
        around.add(computation)
    };
    for id in callees {
        moved[id.index()] = add(&moved, module[id].clone());
    }
    let entry = add(&moved, entry);
    around.set_entry(entry);
    around
}

/// Gives every fusion and every asynchronous start a computation of its own, as XLA demands.
pub(super) fn unshare_sealed(module: &mut Module) {
    let mut pending = module.ids().to_vec();
    let mut owned = rustc_hash::FxHashSet::default();
    while let Some(id) = pending.pop() {
        let mut computation = module.take(id);
        computation.for_each_mut(|_, instruction| {
            match (instruction.opcode, instruction.calls()) {
                (Opcode::AsyncDone | Opcode::AsyncUpdate, Some(_)) => {
                    drop(instruction.remove(Attr::Calls))
                }
                (_, Some(callee)) if !owned.insert(callee) => {
                    let copy = module.add(module[callee].clone());
                    instruction.map_callees(|_| copy);
                    pending.push(copy);
                }
                _ => {}
            }
        });
        module[id] = computation;
    }
}
