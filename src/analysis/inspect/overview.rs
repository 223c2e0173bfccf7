//! The modules of a dump folder side by side.

use serde::Serialize;

use super::{Cost, total_cost};
use crate::analysis::memory::Usage;
use crate::formats;
use crate::formats::dump::{DumpedModule, Stage};
use crate::source::Source;
use crate::support::error::{Error, Result};

#[derive(Serialize)]
pub struct ModuleSummary {
    pub number: Option<u64>,
    pub name: String,
    pub stages: Vec<Stage>,
    /// The rest is of the last of those stages.
    pub instructions: usize,
    pub devices: i64,
    pub collectives: usize,
    #[serde(flatten)]
    pub cost: Cost,
    /// `None` without a buffer assignment.
    pub peak_bytes: Option<u64>,
}

/// The largest first, and the errors of the modules that cannot be read.
pub fn overview(modules: &[DumpedModule]) -> (Vec<ModuleSummary>, Vec<Error>) {
    let mut summaries = Vec::new();
    let mut errors = Vec::new();
    for dumped in modules {
        match summary(dumped) {
            Ok(found) => summaries.extend(found),
            Err(error) => errors.push(error.context(format!("{} is left out", dumped.name()))),
        }
    }
    summaries.sort_by_key(|each| std::cmp::Reverse((each.peak_bytes, each.cost.bytes)));
    (summaries, errors)
}

fn summary(dumped: &DumpedModule) -> Result<Option<ModuleSummary>> {
    let mut stages = vec![Stage::Before, Stage::Partitioned, Stage::Optimized];
    stages.retain(|&stage| dumped.file(stage).is_some());
    let Some(last) = stages.last().and_then(|&stage| dumped.file(stage)) else {
        return Ok(None);
    };
    let module = formats::read_hlo(&Source::read(last)?)?;
    Ok(Some(ModuleSummary {
        number: dumped.number(),
        name: dumped.name().to_owned(),
        stages,
        instructions: module.instructions().count(),
        devices: module
            .header
            .replica_count
            .max(1)
            .saturating_mul(module.header.num_partitions.max(1)),
        collectives: module
            .instructions()
            .filter(|each| each.opcode.is_collective())
            .count(),
        cost: total_cost(&module),
        peak_bytes: Usage::of_dump(dumped)?.map(|usage| usage.peak_bytes),
    }))
}
