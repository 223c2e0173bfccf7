//! The time of one kernel: a roofline, with the share of the card's peak that its kind reaches.
//! The shares come from profiles of an H100.

use super::{Parts, k};
use crate::analysis::inspect::Costs;
use crate::backends::target::cards::CardModel;
use crate::hlo::{Computation, Instruction, Module, Opcode, Precision, Shape};

pub(super) struct Kernels<'a> {
    pub module: &'a Module,
    pub costs: &'a Costs<'a>,
    pub card: &'static CardModel,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Elementwise,
    Scatter,
    Fft,
    Sort,
    RadixSort,
    /// A factorization or a triangular solve, which goes through a matrix panel by panel.
    Solver,
    Product,
    Convolution,
    Attention,
}

impl Kind {
    fn of(instruction: &Instruction) -> Option<Self> {
        use Opcode::*;
        let target = instruction.custom_call_target();
        Some(match instruction.opcode {
            Dot | RaggedDot | ScaledDot => Self::Product,
            Convolution => Self::Convolution,
            Scatter => Self::Scatter,
            Sort => Self::Sort,
            Fft => Self::Fft,
            Cholesky | TriangularSolve => Self::Solver,
            CustomCall => match target {
                "__cublas$triangularSolve" => Self::Solver,
                "cusolver_potrf_ffi" | "cusolver_getrf_ffi" => Self::Solver,
                _ if target.starts_with("__cublas$") => Self::Product,
                _ if target.starts_with("__cudnn$conv") => Self::Convolution,
                _ if target.starts_with("__cudnn$fmha") => Self::Attention,
                _ if target.contains("cub") && target.to_lowercase().contains("sort") => {
                    Self::RadixSort
                }
                _ if target.starts_with("__") || target.starts_with("xla.gpu.") => Self::Elementwise,
                _ => return None,
            },
            _ => Self::Elementwise,
        })
    }
}

pub(super) fn is_unknown(instruction: &Instruction) -> bool {
    Kind::of(instruction).is_none() && !is_free(instruction)
}

fn is_free(instruction: &Instruction) -> bool {
    let markers = ["AllocateBuffer", "CreateBuffer", "Pin", "Unpin"];
    markers.contains(&instruction.custom_call_target())
}

impl Kernels<'_> {
    pub fn time(&self, computation: &Computation, instruction: &Instruction) -> Parts {
        let cost = self.costs.own(computation, instruction);
        if cost.bytes == 0 || is_free(instruction) || instruction.opcode.is_collective() {
            return Parts::default();
        }
        let (kind, within, hero) = self.hero(computation, instruction);
        let input = hero.operands.first().map_or(&hero.shape, |&id| &within[id].shape);
        let size = |axis: usize| input.dimensions().get(axis).map_or(1.0, |&size| size as f64);
        let last_size = size(input.rank().saturating_sub(1));
        let scalar_peak = self.card.peak_flops(None);
        let product_peak = self.product_peak(hero, input);
        let (flops, mut bytes) = (cost.flops as f64, cost.bytes as f64);
        let mut launches = k("LAUNCH", 1.3e-6);
        let compute = match kind {
            Kind::Elementwise | Kind::Scatter => {
                if kind == Kind::Scatter {
                    bytes *= k("SCATTER", 1.2);
                }
                let steps = flops + k("TRANS", 8.0) * cost.transcendentals as f64;
                steps / (k("ALU", 0.18) * self.elementwise_peak(input))
            }
            Kind::Product => {
                launches *= k("PLAUNCH", 1.7);
                flops / (k("GEMM", 0.8) * product_peak)
            }
            Kind::Convolution => {
                launches *= k("CLAUNCH", 5.0);
                flops / (k("CONV", 0.5) * product_peak)
            }
            Kind::Attention => {
                launches *= 5.0;
                let is_causal = memchr::memmem::find(hero.backend_config(), b"CAUSAL").is_some();
                // With short heads, the softmax takes longer than the products.
                let share = last_size.min(128.0) / 256.0;
                flops / (share * product_peak) * if is_causal { 0.5 } else { 0.7 }
            }
            Kind::Fft => {
                bytes *= hero.fft_length().len() as f64 + 1.0;
                0.0
            }
            Kind::RadixSort => {
                // A pass for each byte of the key, at a third of the bandwidth.
                let passes = input.element_type().byte_width() as f64;
                bytes = 3.0 * passes * 2.0 * self.operand_bytes(within, hero);
                launches *= 3.0 * passes;
                0.0
            }
            Kind::Sort => {
                let length = size(hero.dimensions().first().map_or(0, |&axis| axis as usize));
                let stages = length.max(2.0).log2().ceil();
                let comparisons = input.element_count() as f64 * stages * (stages + 1.0) / 4.0;
                120.0 * comparisons / scalar_peak
            }
            Kind::Solver => {
                launches += last_size * 0.4e-6;
                let factoring = input.element_count() as f64 * last_size / 3.0;
                (if flops > 0.0 { flops } else { factoring }) / (0.5 * self.elementwise_peak(input))
            }
        };
        let is_cached = bytes <= (self.card.l2_kib << 10) as f64 / 2.0;
        let share = if is_cached { k("L2", 1.4) } else { k("HBM", 0.9) };
        let memory = bytes / (share * 1e9 * self.card.gigabytes_per_second as f64);
        // The two overlap, but not wholly.
        let p = k("NORM", 2.0);
        let busy = 1e3 * (compute.powf(p) + memory.powf(p)).powf(1.0 / p);
        let mut parts = Parts::launches(1e3 * launches);
        match compute > memory {
            true => parts.compute = busy,
            false => parts.memory = busy,
        }
        parts
    }

    /// The instruction that decides what kind of kernel it is, with its computation.
    fn hero<'m>(
        &'m self,
        computation: &'m Computation,
        instruction: &'m Instruction,
    ) -> (Kind, &'m Computation, &'m Instruction) {
        let kind = Kind::of(instruction).unwrap_or(Kind::Elementwise);
        let own = (kind, computation, instruction);
        let (Opcode::Fusion, Some(fused)) = (instruction.opcode, instruction.calls()) else {
            return own;
        };
        let fused = &self.module[fused];
        let inner = fused.instructions().map(|(_, it)| self.hero(fused, it));
        (inner.chain([own]).max_by_key(|(kind, ..)| *kind)).unwrap_or(own)
    }

    fn operand_bytes(&self, computation: &Computation, instruction: &Instruction) -> f64 {
        let operands = instruction.operands.iter();
        operands.map(|&id| computation[id].shape.byte_size() as f64).sum()
    }

    fn elementwise_peak(&self, input: &Shape) -> f64 {
        let element = input.element_type().real_part();
        match element.is_float() && element.bit_width() == 64 {
            true => self.card.peak_flops(Some(element)) / 2.0,
            false => self.card.peak_flops(None),
        }
    }

    /// `f32` runs on the tensor cores as TF32, unless the program asks for all its digits.
    fn product_peak(&self, product: &Instruction, input: &Shape) -> f64 {
        let element = input.element_type();
        let is_exact = product.operand_precision().contains(&Precision::Highest)
            || memchr::memmem::find(product.backend_config(), b"HIGHEST").is_some();
        let is_scalar = element.bit_width() == 32 && (is_exact || !element.is_float());
        (self.card).peak_flops((!is_scalar).then_some(element))
    }
}
