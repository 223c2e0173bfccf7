//! The work of a module as one flat graph, each step with its named scopes, for the page to fold.
//!
//! Loops, branches and calls are opened and tuples are looked through, so an edge joins the step
//! that makes an array to the step that uses it.

use std::rc::Rc;

use serde::Serialize;

use super::Times;
use crate::analysis::inspect::Costs;
use crate::analysis::origin::{Origins, Site};
use crate::hlo::{CompId, InstrId, Instruction, Module, Opcode, trip_count};

/// Beyond these, a call stays one step.
const MOST_DEPTH: usize = 32;
const MOST_STEPS: usize = 200_000;

/// An instruction, as one chain of calls reaches it.
#[derive(Serialize)]
pub(super) struct Step {
    #[serde(skip)]
    pub at: (CompId, InstrId),
    /// Outermost first. The backward pass has those of the forward pass.
    scopes: Vec<String>,
    backward: bool,
    source: Option<String>,
    /// Of the arrays that it makes, once.
    bytes: u64,
    /// These two count every trip of a loop.
    flops: u64,
    ms: f64,
    /// Earlier steps.
    inputs: Vec<usize>,
}

/// The steps that a value comes from.
#[derive(Clone)]
enum Flow {
    Steps(Rc<[usize]>),
    Tuple(Rc<[Flow]>),
}

impl Flow {
    fn steps(&self, found: &mut Vec<usize>) {
        match self {
            Self::Steps(steps) => found.extend(steps.iter()),
            Self::Tuple(elements) => elements.iter().for_each(|each| each.steps(found)),
        }
    }
}

struct Walk<'m> {
    module: &'m Module,
    origins: Origins<'m>,
    costs: Costs<'m>,
    times: &'m Times,
    steps: Vec<Step>,
    /// Of all instructions that were passed, steps or not.
    visits: usize,
}

/// One execution of a computation.
struct Visit<'a, 'm> {
    caller: &'a Site<'m>,
    arguments: &'a [Flow],
    runs: u64,
    depth: usize,
}

pub(super) fn steps(module: &Module, times: &Times) -> Vec<Step> {
    let mut walk = Walk {
        module,
        origins: Origins::new(module),
        costs: Costs::of(module),
        times,
        steps: Vec::new(),
        visits: 0,
    };
    let entry = Visit {
        caller: &Site::default(),
        arguments: &[],
        runs: 1,
        depth: 0,
    };
    walk.computation(module.entry_id(), &entry);
    walk.steps
}

impl<'m> Walk<'m> {
    fn computation(&mut self, at: CompId, visit: &Visit<'_, 'm>) -> Flow {
        let computation = &self.module[at];
        let nothing = Flow::Steps(Rc::new([]));
        let mut flows = vec![nothing.clone(); computation.id_limit()];
        for id in computation.post_order() {
            self.visits += 1;
            let instruction = &computation[id];
            let operands = instruction.operands.iter();
            let operands = Vec::from_iter(operands.map(|each| flows[each.index()].clone()));
            let part = |of: &[Flow], number: Option<i64>| of.get(number? as usize).cloned();
            flows[id.index()] = match (instruction.opcode, &operands[..]) {
                (Opcode::Constant, _) => None,
                (Opcode::Parameter, _) if visit.depth > 0 => {
                    part(visit.arguments, instruction.parameter_number())
                }
                (Opcode::Tuple, _) => Some(Flow::Tuple(operands.into())),
                (Opcode::GetTupleElement, [Flow::Tuple(all)]) => {
                    part(all, instruction.tuple_index())
                }
                (Opcode::GetTupleElement | Opcode::OptimizationBarrier, [only]) => {
                    Some(only.clone())
                }
                _ if self.is_opened(instruction, visit) => self.enter(at, id, &operands, visit),
                _ => self.step(at, id, &operands, visit),
            }
            .unwrap_or_else(|| nothing.clone());
        }
        flows.swap_remove(computation.root().index())
    }

    /// On the CPU a small loop is one kernel, with one time.
    fn is_opened(&self, instruction: &Instruction, visit: &Visit<'_, 'm>) -> bool {
        matches!(
            instruction.opcode,
            Opcode::While | Opcode::Conditional | Opcode::Call
        ) && visit.depth < MOST_DEPTH
            && self.visits < MOST_STEPS
            && !self.times.is_one_kernel(instruction)
    }

    fn enter(
        &mut self,
        at: CompId,
        id: InstrId,
        operands: &[Flow],
        outer: &Visit<'_, 'm>,
    ) -> Option<Flow> {
        let (module, instruction) = (self.module, &self.module[at][id]);
        let site = self.origins.site_under(outer.caller, at, id);
        let trips = instruction
            .body()
            .and_then(|_| trip_count(module, &module[at], instruction));
        let mut result = None;
        for (number, callee) in instruction.callees().enumerate() {
            let arguments = match instruction.opcode {
                Opcode::Conditional => operands.get(number + 1..).unwrap_or_default(),
                _ => operands,
            };
            let visit = Visit {
                caller: &site,
                arguments,
                runs: outer.runs.saturating_mul(trips.unwrap_or(1)),
                depth: outer.depth + 1,
            };
            let flow = self.computation(callee, &visit);
            if Some(callee) != instruction.condition() {
                result = Some(flow);
            }
        }
        result
    }

    fn step(
        &mut self,
        at: CompId,
        id: InstrId,
        operands: &[Flow],
        visit: &Visit<'_, 'm>,
    ) -> Option<Flow> {
        let (computation, instruction) = (&self.module[at], &self.module[at][id]);
        let mut inputs = Vec::new();
        operands.iter().for_each(|flow| flow.steps(&mut inputs));
        inputs.sort_unstable();
        inputs.dedup();
        let ms = self.times.ms.get(instruction.name()).copied();
        let is_view = matches!(
            instruction.opcode,
            Opcode::Bitcast | Opcode::Reshape | Opcode::Broadcast
        );
        if is_view && ms.is_none() {
            return Some(Flow::Steps(inputs.into()));
        }
        let site = self.origins.site_under(visit.caller, at, id);
        let provenance = site.provenance();
        let scope = provenance.scope.unwrap_or_default();
        let is_argument = instruction.opcode == Opcode::Parameter;
        let cost = self.costs.with_callees(computation, instruction) * visit.runs;
        let arrays = instruction.shape.leaves().into_iter();
        self.steps.push(Step {
            at: (at, id),
            scopes: match is_argument {
                true => vec!["(arguments)".to_owned()],
                false => named_scopes(&scope),
            },
            backward: !is_argument && scope.contains("transpose("),
            source: if is_argument { None } else { provenance.source },
            bytes: arrays.fold(0, |sum, array| array.byte_size().saturating_add(sum)),
            flops: cost.flops,
            ms: ms.unwrap_or(0.0),
            inputs,
        });
        Some(Flow::Steps(Rc::new([self.steps.len() - 1])))
    }
}

/// `jit(step)/transpose(jvp(Model))/checkpoint/mlp` gives `Model` and `mlp`.
fn named_scopes(scope: &str) -> Vec<String> {
    const TRANSFORMS: [&str; 5] = ["jit(", "pjit(", "jvp(", "transpose(", "vmap("];
    const PLUMBING: [&str; 7] = [
        "",
        "body",
        "cond",
        "closed_call",
        "checkpoint",
        "rematted_computation",
        "shard_map",
    ];
    let mut names: Vec<String> = Vec::new();
    let is_function = scope.starts_with("jit(") || scope.starts_with("pjit(");
    for mut name in scope.split('/').skip(is_function.into()) {
        // JAX's own helpers, such as `_where`, are no part of a model.
        if name.contains("jit(_") {
            continue;
        }
        while let Some(inner) = TRANSFORMS.iter().find_map(|each| name.strip_prefix(each)) {
            name = inner.strip_suffix(')').unwrap_or(inner);
        }
        if !PLUMBING.contains(&name) {
            names.push(name.to_owned());
        }
    }
    // The backward pass of `remat` names its scopes twice.
    let repeats = |&count: &usize| names[..count] == names[count..2 * count];
    let repeated = (1..=names.len() / 2).rfind(repeats);
    names.split_off(repeated.unwrap_or(0))
}

#[test]
fn both_passes_of_a_layer_have_the_same_scopes() {
    for scope in [
        "jit(step)/jvp(Model)/block_0/mlp",
        "jit(step)/transpose(jvp(Model))/block_0/mlp/jit(_where)",
        "jit(step)/transpose(jvp(Model))/jvp(Model)/checkpoint/rematted_computation/block_0/mlp",
    ] {
        assert_eq!(named_scopes(scope), ["Model", "block_0", "mlp"]);
    }
}
