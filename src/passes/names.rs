//! Names and orders everything by structure, so that two spellings of one module print alike.

use super::inline::has_meaningful_name;
use crate::hlo::{CompId, Computation, Module};

pub(super) fn canonicalize(module: &mut Module) -> bool {
    let mut changed = false;
    if !module.header.is_scheduled {
        module
            .computations_mut()
            .for_each(|computation| changed |= reorder(computation));
    }
    let entry = module.entry_id();
    let live = module.post_order_from([module.entry_id()]);
    let roots = live
        .iter()
        .chain(module.ids())
        .copied()
        .filter(|&id| id != entry)
        .chain([entry]);
    let order: Vec<CompId> = module.post_order_from(roots);
    changed |= order != module.ids();

    let mut renamed = Module::new(module.name.clone());
    renamed.header = std::mem::take(&mut module.header);
    let mut moved = vec![entry; module.id_limit()];
    let mut count = 0;
    for (position, id) in order.into_iter().enumerate() {
        let mut computation = module.take(id);
        if !has_meaningful_name(&computation) {
            let name = if id == entry {
                "main".to_owned()
            } else {
                format!("computation.{position}")
            };
            changed |= std::mem::replace(&mut computation.name, name) != computation.name;
        }
        computation.for_each_mut(|_, instruction| {
            let name = format!("{}.{count}", instruction.opcode);
            changed |= instruction.name() != name;
            instruction.set_name(&name);
            instruction.map_callees(|callee| moved[callee.index()]);
            count += 1;
        });
        moved[id.index()] = renamed.add(computation);
    }
    renamed.set_entry(moved[entry.index()]);
    *module = renamed;
    changed
}

/// Parameters by number, then what the root needs in the order of its operands, then the rest as
/// listed.
fn reorder(computation: &mut Computation) -> bool {
    let roots = computation
        .parameters()
        .into_iter()
        .chain([computation.root()])
        .chain(computation.ids().iter().copied());
    let order = computation.post_order_from(roots);
    let changed = order != computation.ids();
    computation.set_order(order);
    changed
}
