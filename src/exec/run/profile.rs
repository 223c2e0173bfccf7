//! A profile by HLO instruction: the time of each, with its work and its source line.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::accounting::Accounts;
use crate::analysis::inspect::Costs;
use crate::analysis::origin::{self, Origins, Provenance};
use crate::backends::Profile;
use crate::hlo::{self, Computation, ElementType, Instruction, Module, Opcode};

/// The field names are those of `profile` in `run --json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProfileReport {
    #[serde(flatten)]
    pub recorded: Profile,
    #[serde(flatten)]
    pub accounts: Accounts,
    /// The slowest first.
    pub instructions: Vec<InstructionTime>,
    /// The optimized module that they belong to, as text.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub module: String,
}

/// Sums for one execution of the module.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InstructionTime {
    pub instruction: String,
    pub op: String,
    pub ms: f64,
    pub launches: f64,
    pub flops: f64,
    pub bytes: f64,
    /// The type of the operands, if it multiplies matrices.
    pub product_type: Option<ElementType>,
    /// Of the device's peaks, where those are known.
    pub compute_share: Option<f64>,
    pub memory_share: Option<f64>,
    pub bound: Option<Bound>,
    #[serde(flatten)]
    pub provenance: Provenance,
}

/// What most limits an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bound {
    Compute,
    Memory,
    Launch,
}

#[derive(Clone, Copy)]
struct Measured {
    ms: f64,
    launches: f64,
    /// An instruction may launch several kernels, and the rarest tells how often it ran.
    executions: f64,
}

impl ProfileReport {
    /// `measured_ms` is the time of an execution without the tracer.
    pub(super) fn new(
        mut recorded: Profile,
        module: &Module,
        measured_ms: f64,
        is_gpu: bool,
    ) -> Self {
        let containers = containers(module, &recorded);
        recorded.kernels.retain(|kernel| {
            kernel.instruction.as_ref() != Some(&kernel.kernel)
                || !containers.contains(&*kernel.kernel)
        });
        let accounts = Accounts::settle(&mut recorded, measured_ms, is_gpu);
        let mut measured: BTreeMap<String, Measured> = BTreeMap::new();
        for kernel in &recorded.kernels {
            let Some(name) = kernel.instruction.clone() else {
                continue;
            };
            let sum = measured.entry(name).or_insert(Measured {
                ms: 0.0,
                launches: 0.0,
                executions: f64::MAX,
            });
            *sum = Measured {
                ms: sum.ms + kernel.ms,
                launches: sum.launches + kernel.launches,
                executions: sum.executions.min(kernel.launches),
            };
        }
        let costs = Costs::of(module);
        let mut instructions = Vec::new();
        let origins = Origins::new(module);
        for (host, computation) in module.computations() {
            for (id, instruction) in computation.instructions() {
                let Some(&Measured {
                    ms,
                    launches,
                    executions,
                }) = measured.get(instruction.name())
                else {
                    continue;
                };
                // On a GPU, a loop has small kernels of its own.
                let cost = match containers.contains(instruction.name()) {
                    true => Default::default(),
                    false => costs.with_callees(computation, instruction),
                };
                instructions.push(InstructionTime {
                    instruction: instruction.name().to_owned(),
                    op: origin::op_of(module, instruction).to_owned(),
                    ms,
                    launches,
                    flops: (cost.flops as f64 + cost.transcendentals as f64) * executions,
                    bytes: cost.bytes as f64 * executions,
                    product_type: product_type(module, computation, instruction),
                    compute_share: None,
                    memory_share: None,
                    bound: None,
                    provenance: origins.of(host, id),
                });
            }
        }
        instructions.sort_by(|a, b| b.ms.total_cmp(&a.ms));
        let options = hlo::text::PrintOptions {
            metadata: true,
            layouts: true,
            ..hlo::text::PrintOptions::brief()
        };
        Self {
            recorded,
            accounts,
            instructions,
            module: hlo::text::print_with(module, &options),
        }
    }

    /// Accounts for the time of another execution, such as one with CUDA graphs.
    pub fn hold_to(&mut self, measured_ms: f64) {
        let factor = self.accounts.hold_to(&mut self.recorded, measured_ms);
        self.instructions
            .iter_mut()
            .for_each(|row| row.ms *= factor);
    }
}

/// The loops, conditionals and calls whose instructions were recorded too. On the CPU, the event
/// of such an instruction spans theirs.
fn containers<'m>(module: &'m Module, recorded: &Profile) -> BTreeSet<&'m str> {
    let kernels = recorded.kernels.iter();
    let names = BTreeSet::from_iter(kernels.filter_map(|kernel| kernel.instruction.as_deref()));
    let is_container = |instruction: &&Instruction| {
        let mut inside = instruction
            .callees()
            .flat_map(|callee| module[callee].instructions());
        matches!(
            instruction.opcode,
            Opcode::While | Opcode::Conditional | Opcode::Call
        ) && inside.any(|(_, inner)| names.contains(inner.name()))
    };
    let containers = module.instructions().filter(is_container);
    containers.map(Instruction::name).collect()
}

fn product_type(
    module: &Module,
    computation: &Computation,
    instruction: &Instruction,
) -> Option<ElementType> {
    let is_library_call = ["__cublas$", "__cudnn$"]
        .iter()
        .any(|prefix| instruction.custom_call_target().starts_with(prefix));
    if is_library_call
        || matches!(
            instruction.opcode,
            Opcode::Dot | Opcode::Convolution | Opcode::RaggedDot | Opcode::ScaledDot
        )
    {
        return Some(
            computation[*instruction.operands.first()?]
                .shape
                .element_type(),
        );
    }
    let fused = &module[instruction.fused_computation()?];
    fused
        .instructions()
        .find_map(|(_, inner)| product_type(module, fused, inner))
}
