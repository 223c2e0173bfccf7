//! How HLO spells what belongs to Shardy: the edges of a `shard_map`, and shardings that GSPMD gets
//! wrong.

use super::{Instruction, Module, NamedSharding, Sharding, ShardingKind};

pub const ENTER: &str = "xla.sdy.GlobalToLocalShape";
pub const LEAVE: &str = "xla.sdy.LocalToGlobalShape";
pub const GSPMD_ENTER: &str = "SPMDFullToShardShape";
pub const GSPMD_LEAVE: &str = "SPMDShardToFullShape";
/// Shardy knows the body of a `shard_map` by this part of its name.
pub const BODY: &str = "xla.sdy.manual_computation_body";
pub const CONSTRAINT: &str = "Sharding";
pub const RESULT_CONSTRAINT: &str = "xla.sdy.FuncResultSharding";

/// Whether values enter or leave a `shard_map` here, under either partitioner.
pub fn is_edge(instruction: &Instruction) -> bool {
    matches!(
        instruction.custom_call_target(),
        ENTER | LEAVE | GSPMD_ENTER | GSPMD_LEAVE
    )
}

/// Before HLO had meshes, Shardy's shardings passed through it as strings, which only Shardy reads.
pub fn has_strings(module: &Module) -> bool {
    module
        .header
        .frontend_attributes
        .contains_key("xla.sdy.meshes")
}

/// The devices of the largest mesh in such strings, which JAX's `as_text("hlo")` states nowhere else.
pub fn devices_in_strings(module: &Module) -> Option<i64> {
    let meshes = module.header.frontend_attributes.get("xla.sdy.meshes")?;
    let devices = |mesh: &str| {
        // Every other part lies between quotes, and is the name of an axis.
        let unquoted: String = mesh.split('"').step_by(2).collect();
        let (axes, _) = unquoted.split_once(']')?;
        let mut sizes = axes
            .split('=')
            .skip(1)
            .map(|size| size.trim_matches([',', ' ', '\\']).parse::<i64>());
        sizes.try_fold(1_i64, |product, size| product.checked_mul(size.ok()?))
    };
    meshes.split("mesh<[").skip(1).filter_map(devices).max()
}

/// Whether it has unreduced axes, or a `shard_map` over only some axes of its mesh. GSPMD sums
/// nothing along the former, and needs a sharding on every instruction of the latter.
pub fn is_beyond_gspmd(module: &Module) -> bool {
    let is_partly_manual =
        |named: &NamedSharding| (1..named.mesh.axes.len()).contains(&named.manual.len());
    let shardings = module.instructions().filter_map(Instruction::sharding);
    shardings
        .flat_map(named_leaves)
        .any(|named| is_partly_manual(named) || !named.unreduced.is_empty())
}

/// The sharding itself, or its leaves, as far as they are over a mesh.
pub fn named_leaves(sharding: &Sharding) -> Vec<&NamedSharding> {
    match &sharding.kind {
        ShardingKind::Named(named) => vec![named],
        ShardingKind::Tuple(leaves) => leaves.iter().flat_map(named_leaves).collect(),
        _ => Vec::new(),
    }
}
