//! Decides whether an optimized module runs as it is.
//!
//! Code generation trusts the passes before it. A module that only looks optimized, with a copy
//! missing or a layout changed, gives wrong numbers and no error, so every doubt means compiling
//! anew.

use std::collections::HashSet;

use crate::backends::{Compiler, Description};
use crate::hlo::*;
use crate::passes::lowering;
use crate::support::error::Result;
use crate::worker;

const FOR_OTHER_DEVICE: &str = "not for this kind of device";
const FROM_NEWER_XLA: &str = "by a newer XLA than this one";

/// Whether a module is optimized, and could run as it is.
pub(in crate::exec) fn runs_as_it_is(module: &Module, compiler: &Description) -> bool {
    module.header.is_scheduled && obstacle(module, compiler).is_none()
}

/// Whether JAX optimized a module for the CPU, which this compiler would have to compile anew.
pub(in crate::exec) fn loses_jaxs_work(module: &Module, compiler: &Description) -> bool {
    let is_for_later_cpu =
        |why| why == FROM_NEWER_XLA || (is_from_jax(module) && why != FOR_OTHER_DEVICE);
    module.header.is_scheduled && obstacle(module, compiler).is_some_and(is_for_later_cpu)
}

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

/// Says whether the compiler's passes are to be skipped. If not, their earlier work is undone.
pub(super) fn keep_or_undo(
    module: &mut Module,
    compiler: &Description,
    reoptimize: bool,
) -> Result<bool> {
    if !module.header.is_scheduled {
        // XLA's CPU compiler expects to make fusions and bitcasts itself, and aborts on many that
        // it is given.
        let is_lowered = |instruction: &Instruction| {
            matches!(instruction.opcode, Opcode::Fusion | Opcode::Bitcast)
        };
        if (reoptimize || !compiler.is_gpu) && module.instructions().any(is_lowered) {
            lowering::unoptimize(module)?;
        }
        return Ok(false);
    }
    let reason = match obstacle(module, compiler) {
        _ if reoptimize => String::new(),
        Some(obstacle) => format!(", but {obstacle}"),
        None => return Ok(true),
    };
    lowering::unoptimize(module)?;
    worker::note(format!(
        "note: the module is optimized already{reason}; it is compiled anew, so its numbers and timing may differ"
    ));
    Ok(false)
}

/// What a CPU compiler's modules carry as [`CPU_COMPILER_MARK`].
pub(super) fn mark_of(compiler: &Description) -> &str {
    compiler.digest.get(..16).unwrap_or_default()
}

fn obstacle(module: &Module, compiler: &Description) -> Option<&'static str> {
    let marks = &module.header.frontend_attributes;
    let is_marked = match compiler.is_gpu {
        false if compiler.compiler == Compiler::Jaxlib && is_from_jax(module) => true,
        true => marks.contains_key(GPU_COMPILER_MARK),
        false => marks
            .get(CPU_COMPILER_MARK)
            .is_some_and(|mark| mark == mark_of(compiler)),
    };
    if is_for_gpu(module) != compiler.is_gpu || lowering::is_for_tpu(module) {
        return Some(FOR_OTHER_DEVICE);
    }
    if !compiler.takes_optimized {
        return Some("this compiler cannot be handed one");
    }
    let has_newer_ops = compiler
        .stablehlo_version
        .is_some_and(|version| lowering::has_newer_ops(module, version));
    let is_from_newer_cpu =
        || compiler.has_known_faults() && !is_marked && has_newer_fusions(module);
    if has_newer_ops || is_from_newer_cpu() {
        return Some(FROM_NEWER_XLA);
    }
    if module
        .instructions()
        .any(|instruction| crate::exec::read::channel(instruction).is_some())
    {
        return Some("its transfers with the host must be rewritten");
    }
    let is_safe = is_marked
        || (!writes_in_place(module)
            && has_results_of_its_own(module)
            && is_only_fused(module, compiler));
    (!is_safe || !has_its_entry_layout(module))
        .then_some("nothing shows that this compiler's passes made it")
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

/// Later CPU compilers fuse what the default plugin cannot emit, or hand fusions to other
/// libraries.
fn has_newer_fusions(module: &Module) -> bool {
    let fusions = module
        .instructions()
        .filter(|instruction| instruction.opcode == Opcode::Fusion);
    fusions.into_iter().any(|fusion| {
        let mut fused = fusion
            .callees()
            .flat_map(|callee| module[callee].instructions());
        fusion.fusion_kind() == Some(FusionKind::Custom)
            || fused.any(|(_, inner)| inner.opcode == Opcode::Dot)
    })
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
