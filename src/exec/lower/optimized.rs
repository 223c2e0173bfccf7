//! Decides whether an optimized module runs as it is.
//!
//! Code generation trusts the passes before it. A module that only looks optimized, with a copy
//! missing or a layout changed, gives wrong numbers and no error, so every doubt means compiling
//! anew.

use std::collections::{BTreeSet, HashSet};

use crate::backends::{Compiler, Description};
use crate::customcall::Builtin;
use crate::hlo::*;
use crate::passes::lowering;
use crate::worker;

/// JAX leaves no mark, but it states how shardings propagate, as nobody does by hand.
fn is_from_jax(module: &Module) -> bool {
    let header = &module.header;
    !header.allow_spmd_sharding_propagation_to_output.is_empty()
        && !header.frontend_attributes.contains_key(EDITED_MARK)
}

fn is_for_gpu(module: &Module) -> bool {
    module
        .header
        .frontend_attributes
        .contains_key(GPU_COMPILER_MARK)
        || module.instructions().any(is_from_gpu_passes)
}

/// Why an earlier compiler's work must be undone. `None` for a module that has seen none, or that
/// runs as it is.
pub(super) fn reason_to_undo(
    module: &Module,
    compiler: &Description,
    reoptimize: bool,
) -> Option<String> {
    if !module.header.is_scheduled {
        // XLA's CPU compiler expects to make these itself, and aborts on many that it is given.
        let is_lowered = |instruction: &Instruction| {
            matches!(instruction.opcode, Opcode::Fusion | Opcode::Bitcast)
                || lowering::is_onednn_call(instruction)
        };
        let is_undone = (reoptimize || !compiler.is_gpu) && module.instructions().any(is_lowered);
        return is_undone
            .then(|| "it has fusions, bitcasts or library calls, and no schedule".to_owned());
    }
    let reason = match reoptimize {
        true => "it is to be optimized again".to_owned(),
        false => incompatibility(module, compiler)?,
    };
    worker::note(format!(
        "note: the module is optimized already, but {reason}; it is compiled anew, so its numbers \
         and timing may differ"
    ));
    Some(reason)
}

/// What a CPU compiler's modules carry as [`CPU_COMPILER_MARK`].
pub(super) fn mark_of(compiler: &Description) -> &str {
    compiler.digest.get(..16).unwrap_or_default()
}

fn incompatibility(module: &Module, compiler: &Description) -> Option<String> {
    let marks = &module.header.frontend_attributes;
    let is_own = match compiler.is_gpu {
        true => marks.contains_key(GPU_COMPILER_MARK),
        false => marks
            .get(CPU_COMPILER_MARK)
            .is_some_and(|mark| mark == mark_of(compiler)),
    };
    let is_jaxs = !compiler.is_gpu && is_from_jax(module);
    let is_safe = is_own
        || (is_jaxs && compiler.compiler == Compiler::Jaxlib)
        || (!writes_in_place(module)
            && has_results_of_its_own(module)
            && is_only_fused(module, compiler));
    let has_newer_ops = compiler
        .stablehlo_version
        .is_some_and(|version| lowering::has_newer_ops(module, version));
    let has_channel = |instruction| crate::exec::read::channel(instruction).is_some();
    let reason = if is_for_gpu(module) != compiler.is_gpu || lowering::is_for_tpu(module) {
        "that was not for this kind of device"
    } else if !compiler.takes_optimized {
        "this compiler cannot be handed such a module"
    } else if has_newer_ops {
        "a newer XLA than this one did that"
    } else if let Some(name) = library_calls(module).find(|name| !compiler.has_literal(name)) {
        return Some(format!("this compiler does not know its call of `{name}`"));
    } else if !is_own && module.instructions().any(lowering::is_onednn_call) {
        "its calls of oneDNN fit only the release of XLA that made them"
    } else if module.instructions().any(has_channel) {
        "its transfers with the host must be rewritten"
    } else if !is_safe || !has_its_entry_layout(module) {
        "nothing shows that this compiler's passes did that"
    } else {
        return None;
    };
    Some(reason.to_owned())
}

/// The targets of the calls that passes make, and the libraries that fusions are handed to.
fn library_calls(module: &Module) -> impl Iterator<Item = String> {
    let name = |instruction: &Instruction| match instruction.fusion_kind() {
        Some(FusionKind::Custom) => {
            let config: serde_json::Value =
                serde_json::from_slice(instruction.backend_config()).ok()?;
            let kind = |key: &str| config[key]["kind"].as_str();
            kind("fusion_config")
                .or(kind("fusion_backend_config"))
                .map(str::to_owned)
        }
        _ => Builtin::of(instruction.custom_call_target())
            .map(|_| instruction.custom_call_target().to_owned()),
    };
    let names: BTreeSet<String> = module.instructions().filter_map(name).collect();
    names.into_iter().filter(|name| name.starts_with("__"))
}

fn is_from_gpu_passes(instruction: &Instruction) -> bool {
    const LIBRARIES: [&str; 4] = ["__cublas$", "__cudnn$", "__gpu$", "__cub$"];
    let mentions =
        |key: &str| memchr::memmem::find(instruction.backend_config(), key.as_bytes()).is_some();
    LIBRARIES
        .iter()
        .any(|prefix| instruction.custom_call_target().starts_with(prefix))
        || ["operation_queue_id", "fusion_backend_config"]
            .into_iter()
            .any(mentions)
}

/// Such ops are right only with the copies that a compiler puts around them.
fn writes_in_place(module: &Module) -> bool {
    use Opcode::*;
    let in_place = |instruction: &Instruction| {
        matches!(
            instruction.opcode,
            While | Conditional | Call | DynamicUpdateSlice | Scatter | Sort
        ) || instruction.opcode.is_in_flight()
            || !instruction.output_to_operand_aliasing().is_empty()
    };
    !module.header.aliases.is_empty() || module.instructions().any(in_place)
}

/// Whether each result is computed into a buffer that is nothing else's.
fn has_results_of_its_own(module: &Module) -> bool {
    let entry = module.entry();
    let root = &entry[entry.root()];
    let results = if root.opcode == Opcode::Tuple {
        root.operands.to_vec()
    } else {
        vec![entry.root()]
    };
    let mut seen = HashSet::new();
    results.into_iter().all(|mut id| {
        while entry[id].opcode == Opcode::Bitcast {
            id = entry[id].operands[0];
        }
        let is_borrowed = match entry[id].opcode {
            Opcode::GetTupleElement => !matches!(
                entry[entry[id].operands[0]].opcode,
                Opcode::Fusion | Opcode::CustomCall
            ),
            opcode => matches!(
                opcode,
                Opcode::Parameter | Opcode::Constant | Opcode::OptimizationBarrier
            ),
        };
        !is_borrowed && seen.insert(id)
    })
}

/// A CPU compiler leaves outside fusions only what it has a routine for. A module that was written
/// by hand does not.
fn is_only_fused(module: &Module, compiler: &Description) -> bool {
    use Opcode::*;
    let is_row_major =
        |instruction: &Instruction| instruction.shape.layout().is_none_or(Layout::is_row_major);
    let entry = module.entry();
    let is_left = |instruction: &Instruction| match instruction.opcode {
        Parameter | Constant | Tuple | GetTupleElement | Bitcast | Copy | Fusion | CustomCall => {
            true
        }
        Dot | Convolution | AllReduce | AllGather | ReduceScatter | AllToAll
        | CollectivePermute | PartitionId => {
            is_row_major(instruction)
                && instruction
                    .operands
                    .iter()
                    .all(|&operand| is_row_major(&entry[operand]))
        }
        _ => false,
    };
    compiler.is_gpu
        || entry
            .instructions()
            .all(|(_, instruction)| is_left(instruction))
}

fn has_its_entry_layout(module: &Module) -> bool {
    let order = |signature: Signature| -> Vec<Vec<i64>> {
        signature
            .parameters
            .iter()
            .chain(signature.result.leaves())
            .map(Shape::major_to_minor)
            .collect()
    };
    order(module.entry_signature()) == order(module.entry().signature())
}
