//! The time of one kernel: a roofline, with the share of the card's peak that its kind reaches.
//! The shares come from profiles of an H100.

use super::Parts;
use crate::analysis::inspect::Costs;
use crate::backends::target::cards::CardModel;
use crate::hlo::{Computation, Instruction, Module, Opcode, Precision, Shape};

const LAUNCH_SECONDS: f64 = 1.15e-6;
/// cuDNN runs small kernels before and after its main one.
const LIBRARY_LAUNCHES: f64 = 5.0;
const SOLVER_ROW_SECONDS: f64 = 0.4e-6;

const PRODUCT_SHARE: f64 = 0.8;
const CONVOLUTION_SHARE: f64 = 0.45;
/// The peak counts a fused multiply-add as two, and no work on indices.
const ELEMENTWISE_SHARE: f64 = 0.18;
const TRANSCENDENTAL_FLOPS: f64 = 8.0;
const COMPARISON_FLOPS: f64 = 120.0;

/// Of the memory's bandwidth, for a kernel whose arrays are larger than the cache, and smaller.
const MEMORY_SHARE: f64 = 0.87;
const CACHE_SHARE: f64 = 1.4;
const SCATTER_TRAFFIC: f64 = 1.2;
/// The norm in which arithmetic and memory add up. 1 is no overlap, and infinity a plain roofline.
const OVERLAP: f64 = 1.6;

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
                _ if target.starts_with("__") || target.starts_with("xla.gpu.") => {
                    Self::Elementwise
                }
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
        let input = hero
            .operands
            .first()
            .map_or(&hero.shape, |&id| &within[id].shape);
        let size = |axis: usize| {
            input
                .dimensions()
                .get(axis)
                .map_or(1.0, |&size| size as f64)
        };
        let last_size = size(input.rank().saturating_sub(1));
        let scalar_peak = self.card.peak_flops(None);
        let bandwidth = 1e9 * self.card.gigabytes_per_second as f64;
        let product_peak = self.product_peak(hero, input);
        let (flops, mut bytes) = (cost.flops as f64, cost.bytes as f64);
        let mut launches = LAUNCH_SECONDS;
        // A pass for each byte of the key, at a third of the bandwidth.
        let radix_passes = 3.0 * input.element_type().byte_width() as f64;
        let compute = match kind {
            Kind::Elementwise | Kind::Scatter => {
                if kind == Kind::Scatter {
                    bytes *= SCATTER_TRAFFIC;
                }
                let steps = flops + TRANSCENDENTAL_FLOPS * cost.transcendentals as f64;
                steps / (ELEMENTWISE_SHARE * self.elementwise_peak(input))
            }
            Kind::Product => {
                launches *= 1.5;
                flops / (PRODUCT_SHARE * product_peak)
            }
            Kind::Convolution => {
                launches *= LIBRARY_LAUNCHES;
                flops / (CONVOLUTION_SHARE * product_peak)
            }
            Kind::Attention => {
                launches *= LIBRARY_LAUNCHES;
                let is_causal = memchr::memmem::find(hero.backend_config(), b"CAUSAL").is_some();
                // With short heads, the softmax takes longer than the products.
                let share = last_size.clamp(1.0, 128.0) / 256.0;
                flops / (share * product_peak) * if is_causal { 0.5 } else { 0.7 }
            }
            Kind::Fft => {
                bytes *= hero.fft_length().len() as f64 + 1.0;
                0.0
            }
            Kind::RadixSort => {
                bytes = radix_passes * 2.0 * self.operand_bytes(within, hero);
                launches *= radix_passes;
                0.0
            }
            Kind::Sort => {
                let length = size(hero.dimensions().first().map_or(0, |&axis| axis as usize));
                let stages = length.max(2.0).log2().ceil();
                let comparisons = input.element_count() as f64 * stages * (stages + 1.0) / 4.0;
                let bitonic = COMPARISON_FLOPS * comparisons / scalar_peak;
                // On a card, XLA gives long sorts to CUB. It cannot when it compiles without one.
                match hero.operands.len() {
                    ..=2 => bitonic.min(radix_passes * bytes / bandwidth),
                    _ => bitonic,
                }
            }
            Kind::Solver => {
                launches += last_size * SOLVER_ROW_SECONDS;
                let factoring = input.element_count() as f64 * last_size / 3.0;
                (if flops > 0.0 { flops } else { factoring }) / (0.5 * self.elementwise_peak(input))
            }
        };
        let is_cached = bytes <= (self.card.l2_kib << 10) as f64 / 2.0;
        let memory = bytes / (bandwidth * if is_cached { CACHE_SHARE } else { MEMORY_SHARE });
        let busy = 1e3 * (compute.powf(OVERLAP) + memory.powf(OVERLAP)).powf(1.0 / OVERLAP);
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
        operands
            .map(|&id| computation[id].shape.byte_size() as f64)
            .sum()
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
