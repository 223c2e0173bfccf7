//! Estimates of arithmetic and memory traffic, counted as XLA's cost analysis counts them,
//! except that a loop's body counts once for each trip.
//!
//! Invariant: the module may be ill-typed. What cannot be counted costs nothing.

use std::ops::{Add, Mul};

use serde::Serialize;

use super::convolution::convolution_factors;
use super::library_calls;
use crate::hlo::trip_count;
use crate::hlo::{CompId, Computation, Instruction, Module, Opcode, Shape};

/// All sums saturate.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Cost {
    pub flops: u64,
    pub transcendentals: u64,
    /// Read and written.
    pub bytes: u64,
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            flops: self.flops.saturating_add(other.flops),
            transcendentals: self.transcendentals.saturating_add(other.transcendentals),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }
}

impl Mul<u64> for Cost {
    type Output = Self;

    fn mul(self, times: u64) -> Self {
        let [flops, transcendentals, bytes] =
            [self.flops, self.transcendentals, self.bytes].map(|n| n.saturating_mul(times));
        Self {
            flops,
            transcendentals,
            bytes,
        }
    }
}

pub struct Costs<'a> {
    module: &'a Module,
    /// By computation: one run of it, with all that it calls.
    totals: Vec<Cost>,
    /// By computation: how often control flow reaches it in one run of the module.
    runs: Vec<u64>,
    pub unknown_loops: usize,
}

impl<'a> Costs<'a> {
    pub fn of(module: &'a Module) -> Self {
        let order = module.post_order_from([module.entry_id()]);
        let limit = module.id_limit();
        let mut costs = Self {
            module,
            totals: vec![Cost::default(); limit],
            runs: vec![0; limit],
            unknown_loops: 0,
        };
        for &id in &order {
            let computation = &module[id];
            let each = computation
                .instructions()
                .map(|(_, each)| costs.with_callees(computation, each));
            costs.totals[id.index()] = each.fold(Cost::default(), Add::add);
        }
        costs.runs[module.entry_id().index()] = 1;
        for &id in order.iter().rev() {
            for (_, instruction) in module[id].instructions() {
                let is_unknown = instruction.opcode == Opcode::While
                    && trip_count(module, &module[id], instruction).is_none();
                costs.unknown_loops += usize::from(is_unknown);
                for (callee, times) in costs.entered(&module[id], instruction) {
                    costs.runs[callee.index()] = costs
                        .runs(callee)
                        .saturating_add(costs.runs(id).saturating_mul(times));
                }
            }
        }
        costs
    }

    pub fn total(&self) -> Cost {
        self.totals[self.module.entry_id().index()]
    }

    /// Zero for computations that are part of one instruction, such as a fusion's or a reduction's.
    pub fn runs(&self, id: CompId) -> u64 {
        self.runs[id.index()]
    }

    /// By computation. XLA's GPU passes wrap some collectives in fusions, which run with their callers.
    pub(super) fn executions(&self) -> Vec<u64> {
        let module = self.module;
        let mut runs = self.runs.clone();
        for id in module
            .post_order_from([module.entry_id()])
            .into_iter()
            .rev()
        {
            let instructions = module[id].instructions().map(|(_, each)| each);
            let fusions = instructions.filter(|each| each.opcode == Opcode::Fusion);
            for fused in fusions.filter_map(Instruction::calls) {
                runs[fused.index()] = runs[fused.index()].saturating_add(runs[id.index()]);
            }
        }
        runs
    }

    /// The computations that control flow enters here, and how often. Of branches, the costliest.
    pub(super) fn entered(
        &self,
        computation: &Computation,
        instruction: &Instruction,
    ) -> Vec<(CompId, u64)> {
        let times = match instruction.opcode {
            Opcode::Call | Opcode::AsyncStart => 1,
            Opcode::While => trip_count(self.module, computation, instruction).unwrap_or(1),
            Opcode::Conditional => {
                return instruction
                    .callees()
                    .max_by_key(|branch| self.totals[branch.index()])
                    .map(|branch| (branch, 1))
                    .into_iter()
                    .collect();
            }
            _ => return Vec::new(),
        };
        instruction
            .callees()
            .map(|callee| (callee, times))
            .collect()
    }

    /// One run of an instruction, with the computations that control flow enters from it.
    pub fn with_callees(&self, computation: &Computation, instruction: &Instruction) -> Cost {
        let entered = self.entered(computation, instruction).into_iter();
        entered.fold(
            self.own(computation, instruction),
            |sum, (callee, times)| sum + self.totals[callee.index()] * times,
        )
    }

    /// One run of an instruction, without the computations that control flow enters from it.
    pub fn own(&self, computation: &Computation, instruction: &Instruction) -> Cost {
        let operands: Vec<_> = instruction
            .operands
            .iter()
            .map(|&id| &computation[id].shape)
            .collect();
        let fused = instruction.fused_computation();
        Cost {
            bytes: fused.map_or_else(
                || traffic(instruction, &operands),
                |callee| fused_traffic(&self.module[callee]),
            ),
            ..self.arithmetic(instruction, &operands).unwrap_or_default()
        }
    }

    fn arithmetic(&self, op: &Instruction, operands: &[&Shape]) -> Option<Cost> {
        use Opcode::*;
        let first_leaf = |shape: &Shape| {
            shape
                .leaves()
                .first()
                .map_or(0, |leaf| leaf.element_count())
        };
        let results = first_leaf(&op.shape);
        let count = |index: usize| operands.get(index).map(|shape| shape.element_count());
        let size = |index: usize, dimension: i64| {
            u64::try_from(
                *operands
                    .get(index)?
                    .dimensions()
                    .get(usize::try_from(dimension).ok()?)?,
            )
            .ok()
        };
        let last_size = || size(0, operands.first()?.rank() as i64 - 1);
        let window = product(
            op.window()
                .iter()
                .map(|dimension| dimension.size.max(0) as u64),
        );
        let callee = |id: Option<CompId>| Some(self.totals[id?.index()]);
        let flops = |factors: &[u64]| Cost {
            flops: product(factors.iter().copied()),
            ..Cost::default()
        };
        Some(match op.opcode {
            Dot | DotGeneral | ScaledDot | RaggedDot => {
                let contracted = op
                    .lhs_contracting_dims()
                    .iter()
                    .map(|&dimension| size(0, dimension))
                    .collect::<Option<Vec<_>>>()?;
                // When the contracted dimension is the ragged one, each group's result sums only
                // its own part of it.
                let is_split = op
                    .lhs_ragged_dims()
                    .iter()
                    .any(|dimension| op.lhs_contracting_dims().contains(dimension));
                let groups = if is_split {
                    (*op.shape.dimensions().first()?).max(1) as u64
                } else {
                    1
                };
                flops(&[2, results / groups, product(contracted)])
            }
            Convolution => flops(&convolution_factors(
                op,
                [operands.first()?, &op.shape],
                size(1, op.dim_labels()?.kernel_input_feature)?,
            )?),
            CustomCall => flops(&library_calls::factors(op, operands)?),
            Fusion => callee(op.calls())?,
            Map => callee(op.to_apply())? * results,
            Reduce => callee(op.to_apply())? * count(0)?.saturating_sub(results),
            ReduceWindow if let Some(length) = spanned_length(op) => {
                callee(op.to_apply())? * (results / length + length - 1)
            }
            ReduceWindow => callee(op.to_apply())? * results * window.saturating_sub(1),
            SelectAndScatter => {
                (callee(op.select())? * window.saturating_sub(1) + callee(op.scatter())?)
                    * count(1)?
            }
            Scatter => callee(op.to_apply())? * operands.last()?.element_count(),
            Scan => callee(op.to_apply())? * size(0, *op.dimensions().first()?)?,
            AllReduce | AllReduceStart => flops(&[op
                .shape
                .leaves()
                .iter()
                .map(|leaf| leaf.element_count())
                .fold(0, u64::saturating_add)]),
            Sort => flops(&[
                count(0)?,
                count(0)?.checked_next_power_of_two()?.ilog2().into(),
            ]),
            Fft => flops(&[
                8,
                count(0)?,
                product(
                    op.fft_length()
                        .iter()
                        .map(|&length| length.max(1).ilog2().into()),
                ),
            ]),
            Cholesky => flops(&[count(0)?.saturating_mul(last_size()?) / 3]),
            TriangularSolve => flops(&[2, count(1)?, last_size()?]),
            Acos | Acosh | Asin | Asinh | Atan2 | Atanh | Cbrt | Cos | Cosh | Erf | Exp | Exp2
            | Expm1 | Log | Log2 | Log1p | Logistic | Power | Rsqrt | Sin | Sinh | Sqrt | Tan
            | Tanh | Rng | RngBitGenerator => Cost {
                transcendentals: op.shape.leaves().last()?.element_count(),
                ..Cost::default()
            },
            Fma => flops(&[2, results]),
            opcode if opcode.is_elementwise() && opcode != Copy => flops(&[results]),
            _ => return None,
        })
    }
}

/// The length of the one dimension that every window covers whole, which makes a `reduce-window` a
/// reduction and a broadcast.
fn spanned_length(op: &Instruction) -> Option<u64> {
    let mut windows = (op.window().iter().zip(op.shape.dimensions()))
        .filter(|(window, _)| (window.size, window.padding_low, window.padding_high) != (1, 0, 0));
    let (window, &length) = windows.next()?;
    let is_whole = length > 1
        && [window.padding_low, window.padding_high] == [length - 1; 2]
        && window.size == length.saturating_mul(2) - 1;
    (is_whole && windows.next().is_none()).then_some(length as u64)
}

fn product(factors: impl IntoIterator<Item = u64>) -> u64 {
    factors.into_iter().fold(1, u64::saturating_mul)
}

fn traffic(op: &Instruction, operands: &[&Shape]) -> u64 {
    use Opcode::*;
    let sum = |shapes: &[&Shape]| {
        shapes
            .iter()
            .map(|shape| shape.byte_size())
            .fold(0, u64::saturating_add)
    };
    let result = op.shape.byte_size();
    let beyond_first = sum(operands.get(1..).unwrap_or_default());
    match op.opcode {
        Parameter | Constant | Tuple | GetTupleElement | Bitcast | OptimizationBarrier
        | AddDependency | AfterAll | Domain => 0,
        Call | While | Conditional | AsyncStart | AsyncUpdate | AsyncDone => 0,
        AllGatherDone | AllReduceDone | CollectivePermuteDone | CopyDone | SendDone | RecvDone => 0,
        // These touch only a part of their first operand.
        Slice | DynamicSlice | Gather => result.saturating_mul(2).saturating_add(beyond_first),
        DynamicUpdateSlice | Scatter => beyond_first.saturating_mul(2),
        CustomCall => library_calls::useful_result_bytes(op).saturating_add(sum(operands)),
        _ => result.saturating_add(sum(operands)),
    }
}

/// A fusion that only slices an operand, or updates it in place, touches that part alone.
fn fused_traffic(fused: &Computation) -> u64 {
    use Opcode::*;
    let users = fused.users();
    let mut read = vec![0_u64; fused.id_limit()];
    let mut total = 0_u64;
    for (id, instruction) in fused.instructions().rev() {
        let whole = instruction.shape.byte_size();
        let through = |&user: &crate::hlo::InstrId| match fused[user].opcode {
            Slice | DynamicSlice | Gather if fused[user].operands[0] == id => {
                fused[user].shape.byte_size()
            }
            DynamicUpdateSlice if fused[user].operands[0] == id => 0,
            Bitcast => read[user.index()],
            _ => whole,
        };
        let parts = users[id].iter().map(through).fold(0, u64::saturating_add);
        read[id.index()] = if id == fused.root() {
            whole
        } else {
            parts.min(whole)
        };
        if instruction.opcode == Parameter {
            total = total.saturating_add(read[id.index()]);
        }
    }
    let written = |id: &crate::hlo::InstrId| match (fused[*id].opcode, fused[*id].operands.get(1)) {
        (DynamicUpdateSlice, Some(&update)) => fused[update].shape.byte_size(),
        _ => fused[*id].shape.byte_size(),
    };
    let root = fused.root();
    let results = if fused[root].opcode == Tuple {
        &fused[root].operands[..]
    } else {
        &[root]
    };
    results.iter().map(written).fold(total, u64::saturating_add)
}
