//! A rough time for instructions that no compiler has seen. It chooses between two forms of the
//! same work, and ranks rewrites; only a measurement decides whether one is kept.

use crate::hlo::{Computation, InstrId, Module, Opcode, trip_count};
use crate::passes::pattern::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Processor {
    Cpu,
    /// An NVIDIA card.
    Cuda,
}

/// Assumed for a loop whose length the module does not tell.
pub(super) const UNKNOWN_TRIPS: u64 = 20;

impl Processor {
    /// One kernel that does so many operations in a matrix product, and moves so many bytes.
    pub(super) fn kernel(self, flops: f64, bytes: f64) -> f64 {
        let (launch, flops_rate, bytes_rate) = match self {
            Self::Cpu => (2e-7, 1.5e11, 2e10),
            Self::Cuda => (3e-6, 2.5e14, 2.5e12),
        };
        launch + flops / flops_rate + bytes / bytes_rate
    }

    /// Reading or writing so many bytes inside a kernel that runs anyway.
    pub fn moving(self, bytes: f64) -> f64 {
        self.kernel(0.0, bytes) - self.kernel(0.0, 0.0)
    }

    /// Sorting `rows` rows of `length` elements.
    pub(super) fn sort(self, rows: f64, length: f64) -> f64 {
        let comparison = match self {
            Self::Cpu => 8e-9,
            Self::Cuda => 4e-12,
        };
        self.kernel(0.0, 0.0) + rows * length * length.max(1.0).log2() * comparison
    }

    /// An instruction without the computations that it runs as a loop, a branch or a call.
    pub(super) fn seconds(self, computation: &Computation, id: InstrId) -> f64 {
        use Opcode::*;
        let node = Node::new(computation, id);
        let result = node.shape.byte_size() as f64;
        let operand = |at: usize| node.operand(at).shape.byte_size() as f64;
        let all = || result + (0..node.operands.len()).map(operand).sum::<f64>();
        match node.opcode {
            Parameter | Constant | Tuple | GetTupleElement | Reshape | Bitcast | Broadcast
            | Iota | Transpose | OptimizationBarrier | While | Call | Conditional => 0.0,
            Dot | Convolution => self.kernel(flops(node), all()),
            Sort => {
                let first = node.operand(0);
                let length = first.sizes()[node.dimensions()[0] as usize].max(1) as f64;
                self.sort(first.shape.element_count() as f64 / length, length)
            }
            Gather => self.kernel(0.0, result + operand(1)),
            Scatter => self.kernel(0.0, result + 2.0 * operand(node.operands.len() - 1)),
            DynamicUpdateSlice => self.kernel(0.0, operand(1)),
            Reduce => self.kernel(0.0, all()),
            CustomCall | TopK | Fft | Cholesky | TriangularSolve | ReduceWindow
            | SelectAndScatter => self.kernel(0.0, 2.0 * all()),
            // Several of these share a kernel, and keep their values in registers.
            _ => self.kernel(0.0, result) / 4.0,
        }
    }
}

/// The operations of a `dot` or a `convolution`.
pub(super) fn flops(node: Node) -> f64 {
    let terms: f64 = match node.dim_labels() {
        Some(labels) => {
            let kernel = node.operand(1);
            let outputs = kernel.sizes()[labels.kernel_output_feature as usize].max(1);
            kernel.shape.element_count() as f64 / outputs as f64
        }
        None => (node.lhs_contracting_dims().iter())
            .map(|&axis| node.operand(0).sizes()[axis as usize] as f64)
            .product(),
    };
    2.0 * terms * node.shape.element_count() as f64
}

/// By computation, how often it runs. Zero for one that only combines scalars, as in a `reduce`.
pub fn runs(module: &Module) -> Vec<f64> {
    let mut runs = vec![0.0; module.id_limit()];
    runs[module.entry_id().index()] = 1.0;
    for id in module
        .post_order_from([module.entry_id()])
        .into_iter()
        .rev()
    {
        for (_, instruction) in module[id].instructions() {
            let times = match instruction.opcode {
                Opcode::While => trip_count(module, &module[id], instruction)
                    .unwrap_or(UNKNOWN_TRIPS)
                    .max(1) as f64,
                Opcode::Conditional => 1.0 / instruction.branch_computations().len() as f64,
                Opcode::Call => 1.0,
                _ => continue,
            };
            for callee in instruction.callees() {
                runs[callee.index()] += times * runs[id.index()];
            }
        }
    }
    runs
}

/// One run of a module, in seconds.
pub fn estimate(module: &Module, processor: Processor) -> f64 {
    let runs = runs(module);
    let once = |computation: &Computation| -> f64 {
        let ids = computation.ids().iter();
        ids.map(|&id| processor.seconds(computation, id)).sum()
    };
    module
        .computations()
        .map(|(id, computation)| runs[id.index()] * once(computation))
        .sum()
}
