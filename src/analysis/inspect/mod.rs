//! A module at a glance: what it takes and gives, what it is made of and what that costs.

mod collectives;
mod convolution;
mod cost;
mod display;
mod groups;
mod instructions;
mod library_calls;
mod meshes;
mod overview;
mod resharding;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::origin::{self, Grouping, Origins, Site};
use super::structure::fingerprint;
use crate::customcall::Builtin;
use crate::hlo::{Instruction, Module, Opcode, Shape};
pub use collectives::{CollectiveInstruction, collective_instructions};
pub use cost::{Cost, Costs};
pub use display::metric;
pub(super) use groups::{first_group, members_of_group};
pub use instructions::{CSV_HEADING, RowFormat, instruction_rows};
pub use meshes::{PartitionSpec, keep_mesh, meshes, meshes_in_text};
pub use overview::{ModuleSummary, overview};

/// Raised when a key of the JSON form changes its meaning or goes away.
const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Inspection {
    pub version: u32,
    pub name: String,
    pub fingerprint: String,
    pub parameters: Vec<Array>,
    /// With tuples flattened.
    pub results: Vec<Array>,
    pub replica_count: i64,
    pub num_partitions: i64,
    pub is_scheduled: bool,
    pub computations: usize,
    pub instructions: usize,
    /// The most frequent first.
    #[serde(serialize_with = "as_object")]
    pub opcodes: Vec<(String, usize)>,
    #[serde(flatten)]
    pub cost: Cost,
    pub parameter_bytes: u64,
    pub result_bytes: u64,
    pub constant_bytes: u64,
    pub elided_constants: usize,
    /// Loops whose bodies count once, for want of a trip count.
    pub unknown_loops: usize,
    pub costliest: Vec<CostlyInstruction>,
    pub custom_calls: Vec<CustomCall>,
    pub collectives: Vec<Collective>,
}

#[derive(Serialize)]
pub struct Array {
    pub name: String,
    pub shape: String,
    pub bytes: u64,
    pub sharding: Option<String>,
}

#[derive(Serialize)]
pub struct CostlyInstruction {
    pub name: String,
    pub computation: String,
    pub opcode: String,
    pub shape: String,
    pub executions: u64,
    /// Of all its executions.
    #[serde(flatten)]
    pub cost: Cost,
    pub op_name: Option<String>,
    pub source: Option<String>,
}

#[derive(Serialize)]
pub struct CustomCall {
    pub target: String,
    pub api_version: i32,
    pub builtin: bool,
    pub count: usize,
}

#[derive(Serialize)]
pub struct Collective {
    pub opcode: &'static str,
    /// `None` when all devices form one group, or the collective has no groups.
    pub group_size: Option<i64>,
    pub count: usize,
    pub executions: u64,
    /// What one device puts in, over all executions.
    pub bytes: u64,
}

fn as_object<S: serde::Serializer>(
    pairs: &[(String, usize)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().cloned())
}

pub fn inspect(module: &Module, costliest: usize) -> Inspection {
    let entry = module.entry();
    let costs = Costs::of(module);
    let array = |name: String, shape: &Shape, sharding: Option<&crate::hlo::Sharding>| Array {
        name,
        shape: shape.to_string(),
        bytes: shape.byte_size(),
        sharding: sharding.map(ToString::to_string),
    };
    let parameters = entry.parameters().into_iter().map(|id| &entry[id]);
    let parameters: Vec<_> = parameters
        .map(|each| array(each.name().to_owned(), &each.shape, each.sharding()))
        .collect();
    let root = &entry[entry.root()];
    let result = |(index, leaf)| {
        array(
            format!("out{index}"),
            leaf,
            root.sharding().and_then(|all| all.leaf(index)),
        )
    };
    let literals = || module.instructions().filter_map(Instruction::literal);
    Inspection {
        version: VERSION,
        name: module.name.clone(),
        fingerprint: fingerprint(module),
        parameter_bytes: parameters
            .iter()
            .map(|each| each.bytes)
            .fold(0, u64::saturating_add),
        parameters,
        results: root
            .shape
            .leaves()
            .into_iter()
            .enumerate()
            .map(result)
            .collect(),
        replica_count: module.header.replica_count,
        num_partitions: module.header.num_partitions,
        is_scheduled: module.header.is_scheduled,
        computations: module.ids().len(),
        instructions: module.instructions().count(),
        opcodes: histogram(module),
        cost: costs.total(),
        result_bytes: root.shape.byte_size(),
        constant_bytes: literals()
            .map(|literal| literal.shape().byte_size())
            .fold(0, u64::saturating_add),
        elided_constants: literals().filter(|literal| literal.is_elided()).count(),
        unknown_loops: costs.unknown_loops,
        costliest: most_costly(module, &costs, costliest),
        custom_calls: custom_calls(module),
        collectives: collectives(module, &costs),
    }
}

pub fn total_cost(module: &Module) -> Cost {
    Costs::of(module).total()
}

/// The instructions that share an op, a scope or a line.
#[derive(Serialize)]
pub struct CostGroup {
    pub key: String,
    pub instructions: usize,
    #[serde(flatten)]
    pub cost: Cost,
}

/// The most arithmetic first.
pub fn cost_groups(module: &Module, by: Grouping) -> Vec<CostGroup> {
    let costs = Costs::of(module);
    let origins = Origins::new(module);
    // By computation: how often it runs under each of its callers.
    let mut callers: Vec<BTreeMap<Site<'_>, u64>> = vec![BTreeMap::new(); module.id_limit()];
    callers[module.entry_id().index()].insert(Site::default(), 1);
    let mut rows = Vec::new();
    for id in module
        .post_order_from([module.entry_id()])
        .into_iter()
        .rev()
    {
        let (computation, reached) = (&module[id], std::mem::take(&mut callers[id.index()]));
        if reached.is_empty() {
            continue;
        }
        for (at, instruction) in computation.instructions() {
            let cost = costs.own(computation, instruction);
            let entered = costs.entered(computation, instruction);
            if cost == Cost::default() && entered.is_empty() {
                continue;
            }
            for (caller, &runs) in &reached {
                let site = origins.site_under(caller, id, at);
                for &(callee, times) in &entered {
                    count_runs(
                        &mut callers[callee.index()],
                        &site,
                        runs.saturating_mul(times),
                    );
                }
                if cost * runs != Cost::default() {
                    let op = origin::op_of(module, instruction);
                    rows.push((by.key(op, &site.provenance()).to_owned(), cost * runs));
                }
            }
        }
    }
    let group = |(key, cost, instructions)| CostGroup {
        key,
        instructions,
        cost,
    };
    let mut groups: Vec<CostGroup> = origin::sum_by_key(rows).into_iter().map(group).collect();
    groups.sort_by_key(|CostGroup { cost, .. }| {
        Reverse((cost.flops.saturating_add(cost.transcendentals), cost.bytes))
    });
    groups
}

/// Calls that each call the next twice have more chains than memory holds. The surplus goes to the first.
fn count_runs<'m>(callers: &mut BTreeMap<Site<'m>, u64>, site: &Site<'m>, runs: u64) {
    const MOST_CALLERS: usize = 4096;
    if callers.len() < MOST_CALLERS {
        callers.entry(site.clone()).or_default();
    }
    let sum = match callers.get_mut(site) {
        Some(sum) => Some(sum),
        None => callers.values_mut().next(),
    };
    sum.into_iter()
        .for_each(|sum| *sum = sum.saturating_add(runs));
}

fn count_by<K: Ord>(keys: impl Iterator<Item = K>) -> Vec<(K, usize)> {
    let mut counts = BTreeMap::new();
    keys.for_each(|key| *counts.entry(key).or_insert(0) += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts
}

fn histogram(module: &Module) -> Vec<(String, usize)> {
    count_by(
        module
            .instructions()
            .map(|each| (each.opcode, each.opcode_name())),
    )
    .into_iter()
    .map(|((_, name), count)| (name.to_owned(), count))
    .collect()
}

fn most_costly(module: &Module, costs: &Costs<'_>, count: usize) -> Vec<CostlyInstruction> {
    let mut all = Vec::new();
    for (id, computation) in module.computations() {
        let each = computation
            .instructions()
            .map(|(at, each)| (costs.own(computation, each) * costs.runs(id), id, at, each));
        all.extend(each.filter(|(cost, ..)| *cost != Cost::default()));
    }
    all.sort_by_key(|(cost, ..)| {
        Reverse((cost.flops.saturating_add(cost.transcendentals), cost.bytes))
    });
    let origins = Origins::new(module);
    let describe = |(cost, id, at, instruction): (Cost, crate::hlo::CompId, _, &Instruction)| {
        let metadata = instruction.metadata();
        CostlyInstruction {
            name: instruction.name().to_owned(),
            computation: module[id].name.clone(),
            opcode: instruction.opcode_name().to_owned(),
            shape: instruction.shape.to_string(),
            executions: costs.runs(id),
            cost,
            op_name: metadata
                .map(|metadata| metadata.op_name.clone())
                .filter(|name| !name.is_empty()),
            source: origins.of(id, at).source,
        }
    };
    all.into_iter().take(count).map(describe).collect()
}

fn custom_calls(module: &Module) -> Vec<CustomCall> {
    let calls = module
        .instructions()
        .filter(|each| each.opcode == Opcode::CustomCall);
    let describe = |((target, api_version), count): ((&str, i32), usize)| CustomCall {
        target: target.to_owned(),
        api_version,
        builtin: Builtin::of(target).is_some(),
        count,
    };
    count_by(calls.map(|call| (call.custom_call_target(), call.api_version().number())))
        .into_iter()
        .map(describe)
        .collect()
}

fn collectives(module: &Module, costs: &Costs<'_>) -> Vec<Collective> {
    let executions = costs.executions();
    let mut kinds = BTreeMap::new();
    for (id, computation) in module.computations() {
        for (_, instruction) in computation
            .instructions()
            .filter(|(_, each)| each.opcode.is_collective())
        {
            let opcode = instruction.opcode.name();
            let group_size = groups::partial_group_size(module, instruction);
            let runs = executions[id.index()];
            let kind = kinds.entry((opcode, group_size)).or_insert(Collective {
                opcode,
                group_size,
                count: 0,
                executions: 0,
                bytes: 0,
            });
            let bytes = instruction
                .operands
                .iter()
                .map(|&id| computation[id].shape.byte_size())
                .fold(0, u64::saturating_add);
            kind.count += 1;
            kind.executions = kind.executions.saturating_add(runs);
            kind.bytes = kind.bytes.saturating_add(bytes.saturating_mul(runs));
        }
    }
    let mut kinds: Vec<_> = kinds.into_values().collect();
    kinds.sort_by_key(|kind| Reverse(kind.bytes));
    kinds
}
