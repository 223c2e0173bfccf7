//! Puts a module's shardings and groups into the forms that every plugin reads.

use crate::hlo::*;
use crate::support::error::Result;

/// Lists the devices of every group and sharding. One partition's program runs with no sharding.
/// Says whether there were any.
pub(super) fn spell_out(module: &mut Module, drops_shardings: bool) -> Result<bool> {
    let has_any = module
        .instructions()
        .any(|each| each.sharding().is_some() || each.replica_groups().is_some());
    let is_for_gspmd = !shardy::has_strings(module);
    for computation in module.computations_mut() {
        if is_for_gspmd {
            translate_shardy_calls(computation);
        }
        for id in computation.ids().to_vec() {
            let instruction = &mut computation[id];
            if let Some(groups) = instruction.replica_groups() {
                instruction.set(
                    attr::REPLICA_GROUPS,
                    ReplicaGroups::List(groups.to_lists()?),
                );
            }
            if drops_shardings {
                instruction.remove(attr::SHARDING);
            } else if let Some(sharding) = instruction.sharding() {
                instruction.set(attr::SHARDING, sharding.to_explicit()?);
            }
            if let Some(Domain { entry, exit }) = instruction.domain() {
                instruction.set(
                    attr::DOMAIN,
                    Domain {
                        entry: entry.to_explicit()?,
                        exit: exit.to_explicit()?,
                    },
                );
            }
        }
    }
    // They describe an earlier compilation.
    (
        module.header.spmd_parameter_shardings,
        module.header.spmd_output_sharding,
    ) = Default::default();
    Ok(has_any)
}

/// Makes every partition hold every result whole.
pub(super) fn replicate_results(module: &mut Module) {
    let entry = module.entry_mut();
    let shape = entry[entry.root()].shape.clone();
    let replicated = Sharding::from(ShardingKind::Replicated);
    let mut leaves = entry.add_leaves(entry.root());
    for leaf in &mut leaves {
        *leaf = entry.add_elementwise(Opcode::Copy, &[*leaf]);
        entry[*leaf].set(attr::SHARDING, replicated.clone());
    }
    let root = entry.add_nested(&shape, &mut leaves.into_iter());
    entry[root].set(
        attr::SHARDING,
        replicated.for_leaves_of(&shape).into_owned(),
    );
    entry.set_root(root);
    module
        .header
        .allow_spmd_sharding_propagation_to_output
        .clear();
}

/// Shardy's markers take many arrays at once and have side effects; GSPMD's take one and have none.
fn translate_shardy_calls(computation: &mut Computation) {
    const INLINING: &str = "inlineable";
    for id in computation.ids().to_vec() {
        let call = computation[id].clone();
        if let Some(attributes) = call.frontend_attributes()
            && attributes
                .get(INLINING)
                .is_some_and(|when| when == "xla_late")
        {
            // GSPMD knows that a `partition-id` is a `shard_map`'s only once the body is inlined.
            let mut attributes = attributes.clone();
            attributes.remove(INLINING);
            computation[id].set(attr::FRONTEND_ATTRIBUTES, attributes);
        }
        let target = match call.custom_call_target() {
            shardy::RESULT_CONSTRAINT if call.sharding().is_some() => shardy::CONSTRAINT,
            shardy::ENTER => shardy::GSPMD_ENTER,
            shardy::LEAVE => shardy::GSPMD_LEAVE,
            _ => continue,
        };
        let mut parts = Vec::new();
        for (index, (&operand, shape)) in call.operands.iter().zip(call.shape.leaves()).enumerate()
        {
            let mut part = Instruction::new(Opcode::CustomCall, shape.clone(), [operand])
                .with(attr::CUSTOM_CALL_TARGET, target);
            if let Some(sharding) = call.sharding().and_then(|sharding| sharding.leaf(index)) {
                part.set(attr::SHARDING, sharding.clone());
            }
            parts.push(computation.add(part));
        }
        let joined = computation.add_nested(&call.shape, &mut parts.into_iter());
        computation.replace(id, joined);
    }
}
