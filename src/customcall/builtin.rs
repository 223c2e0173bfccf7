//! The targets that belong to the compiler or to a runtime. They are no kernels, so they are never
//! migrated.

/// Who gives a target its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Builtin {
    /// XLA rewrites or implements it.
    Compiler,
    /// An index into the Python process that traced the module.
    PythonCallback,
    /// One of the assertions of StableHLO's test programs.
    Check,
}

const COMPILER_PREFIXES: &[&str] = &[
    "__cublas$",
    "__cudnn$",
    "__onednn$",
    "__gpu$",
    "__op$",
    "__xla_gpu_",
    "__xla_internal_",
    "_SPMDInternalOp_",
    "xla.sdy.",
    "xla.gpu.ext.",
    "mhlo.",
    "stablehlo.",
    "chlo.",
    "CuteDSLRT_",
];

/// In byte order, for a binary search.
const COMPILER_NAMES: &[&str] = &[
    "AllocateBuffer",
    "ApproxTopK",
    "AssumeGatherIndicesInBound",
    "AsyncCollectiveDone",
    "AsyncCollectiveStart",
    "Cholesky",
    "ConcatBitcast",
    "CreateBuffer",
    "CustomSPMDPartitioning",
    "DynamicConvolutionForward",
    "DynamicConvolutionInputGrad",
    "DynamicConvolutionKernelGrad",
    "DynamicGte",
    "DynamicReduceWindowSamePadding",
    "DynamicSelectAndScatterSamePadding",
    "DynamicTuple",
    "Eigh",
    "GatherScatterIndicesBitpacked",
    "GetRngSeed",
    "HostExecute",
    "InsertedByPreviousStep",
    "InspectSharding",
    "LayoutConstraint",
    "MoveToDevice",
    "MoveToHost",
    "NopReturnToken",
    "PadToStatic",
    "PartialReduce",
    "Pin",
    "PinToDevice",
    "PinToDeviceSram",
    "PlaceHolder",
    "ProductOfElementaryHouseholderReflectors",
    "Qr",
    "ResizeBilinear",
    "ResizeBilinearGrad",
    "ResizeNearest",
    "ResizeNearestGrad",
    "SPMDFullToShardShape",
    "SPMDShardToFullShape",
    "SetBound",
    "ShardBarrierFrom",
    "ShardBarrierTo",
    "Sharding",
    "SliceId",
    "SliceToDynamic",
    "SunkByPreviousStep",
    "TopK",
    "Unpin",
    "X64Combine",
    "X64SplitHigh",
    "X64SplitLow",
    "__cub$DeviceRadixSort",
    "__cusolver$cholesky",
    "__nop",
    "__triton",
    "__triton_gemm",
    "_xla_multi_module_call",
    "all-gather-done",
    "all-gather-start",
    "all-reduce-done",
    "all-reduce-start",
    "all-to-all-done",
    "all-to-all-start",
    "annotate_device_placement",
    "collective-permute-done",
    "collective-permute-start",
    "control_dep",
    "mosaic_gpu",
    "mosaic_gpu_v2",
    "ragged_all_to_all",
    "reduce-scatter-done",
    "reduce-scatter-start",
    "shape_assertion",
    "tpu_custom_call",
    "xla.debug.Log",
];

/// Targets that only a TPU's compiler implements.
const TPU_NAMES: &[&str] = &[
    "GatherScatterIndicesBitpacked",
    "PartialReduce",
    "ResizeBilinear",
    "ResizeBilinearGrad",
    "ResizeNearest",
    "ResizeNearestGrad",
    "tpu_custom_call",
];

/// The starts of the targets that only a GPU's compiler implements.
const GPU_PREFIXES: &[&str] = &[
    "__cub$",
    "__cublas$",
    "__cudnn$",
    "__cusolver$",
    "__gpu$",
    "__triton",
    "mosaic_gpu",
];

impl Builtin {
    pub fn needs_tpu(target: &str) -> bool {
        TPU_NAMES.contains(&target)
    }

    pub fn needs_gpu(target: &str) -> bool {
        GPU_PREFIXES.iter().any(|start| target.starts_with(start))
    }

    pub fn of(target: &str) -> Option<Self> {
        if COMPILER_NAMES.binary_search(&target).is_ok()
            || COMPILER_PREFIXES
                .iter()
                .any(|start| target.starts_with(start))
        {
            Some(Self::Compiler)
        } else if crate::hlo::PYTHON_CALLBACKS.contains(&target) {
            Some(Self::PythonCallback)
        } else {
            target.starts_with("check.").then_some(Self::Check)
        }
    }
}

#[test]
fn the_names_are_sorted() {
    assert!(COMPILER_NAMES.is_sorted());
}
