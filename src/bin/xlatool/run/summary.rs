//! A run's outcome, for people and as JSON.

use serde::Serialize;
use xlatool::diagnose::checks::Compared;
use xlatool::diagnose::profile::TimeGroup;
use xlatool::exec::placement::Placement;
use xlatool::exec::timing::show_ms;
use xlatool::exec::{HloPasses, ModuleReport, Outcome};
use xlatool::support::settings::Size;
use xlatool::support::table::Table;
use xlatool::tensor::Summary;

#[derive(Serialize)]
struct Json<'a> {
    /// For several modules, their sum.
    #[serde(flatten)]
    whole: Option<ModuleReport>,
    results: Vec<Named>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    stages: &'a [ModuleReport],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    placement: &'a [Placement],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    comparisons: &'a [Compared],
}

#[derive(Serialize)]
struct Named {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    jax_name: Option<String>,
    #[serde(flatten)]
    summary: Summary,
}

pub fn json<'a>(
    outcome: &'a Outcome,
    placement: &'a [Placement],
    comparisons: &'a [Compared],
    groups: Option<Vec<TimeGroup>>,
) -> serde_json::Value {
    let mut report = serde_json::json!(Json {
        whole: outcome.stages.iter().cloned().reduce(ModuleReport::then),
        results: outcome
            .arrays()
            .map(|(name, array)| Named {
                name: name.own.to_owned(),
                jax_name: name.jax.map(str::to_owned),
                summary: array.summary(),
            })
            .collect(),
        stages: if outcome.stages.len() > 1 {
            &outcome.stages
        } else {
            &[]
        },
        placement,
        comparisons,
    });
    if let Some(groups) = groups {
        report["profile"]["groups"] = serde_json::json!(groups);
    }
    report
}

pub fn text(outcome: &Outcome, placements: &[Placement], comparisons: &[Compared]) -> String {
    const MOST_ARRAYS: usize = 32;
    let mut results: String = outcome
        .arrays()
        .take(MOST_ARRAYS)
        .map(|(name, array)| format!("{name}  {}\n", array.summary()))
        .collect();
    if let hidden @ 1.. = outcome.arrays().count().saturating_sub(MOST_ARRAYS) {
        results += &format!("and {hidden} more; --json and --output have them all\n");
    }
    for compared in comparisons
        .iter()
        .filter(|compared| compared.comparison.agrees() && compared.result < MOST_ARRAYS)
    {
        results += &format!(
            "{} agrees with {}: {}\n",
            compared.name, compared.against, compared.comparison
        );
    }
    let sections = placements
        .iter()
        .map(placement)
        .chain([results])
        .chain(outcome.stages.iter().map(stage));
    sections
        .filter(|section| !section.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

fn stage(stage: &ModuleReport) -> String {
    let timing = &stage.timing;
    let spread = &stage.timing.execute_ms;
    let executions = match (spread.samples, stage.warmup) {
        (1, 0) => "one cold run; --repeat N times it warm".to_owned(),
        (1, _) => "one warm run".to_owned(),
        (count, _) => format!(
            "median of {count}; min {}, p95 {}, max {}",
            show_ms(spread.min),
            show_ms(spread.p95),
            show_ms(spread.max)
        ),
    };
    let compiled = match (stage.cached, stage.hlo_passes) {
        (true, _) => "cached",
        (false, HloPasses::Skipped) => "as it is, with no passes",
        (false, HloPasses::Ran) => "",
    };
    let copied = |bytes: u64| {
        if bytes == 0 {
            "no copy".to_owned()
        } else {
            Size(bytes).to_string()
        }
    };
    let mut rows = vec![
        ("load", Some(timing.load_ms), String::new()),
        ("compile", Some(timing.compile_ms), compiled.to_owned()),
        (
            "to device",
            timing.to_device_ms,
            copied(stage.transfers.to_device_bytes),
        ),
        ("execute", Some(spread.median), executions),
        (
            "to host",
            timing.to_host_ms,
            copied(stage.transfers.to_host_bytes),
        ),
    ];
    rows.extend(stage.kernels.iter().map(|kernel| {
        (
            "kernel",
            Some(kernel.median_ms),
            format!("{}, median of {} launches", kernel.target, kernel.launches),
        )
    }));
    rows.extend(stage.nodes.iter().map(|each| {
        (
            "node",
            Some(each.execute_ms.median),
            format!("{} on {}", each.node, each.host),
        )
    }));
    let grid = match (stage.replicas, stage.partitions) {
        (1, 1) => String::new(),
        (replicas, 1) => format!(", {replicas} replicas"),
        (1, partitions) => format!(", {partitions} partitions"),
        (replicas, partitions) => format!(", {replicas} replicas of {partitions} partitions"),
    };
    let simulated = if stage.simulated {
        " (one shard, simulated)"
    } else {
        ""
    };
    let lines = rows.into_iter().map(|(step, ms, remark)| {
        format!(
            "  {step:<10}{:>8}  {remark}",
            ms.map_or("untimed".to_owned(), show_ms)
        )
        .trim_end()
        .to_owned()
            + "\n"
    });
    format!(
        "{} on {}{grid}{simulated}, by {}\n{}",
        stage.module,
        stage.hardware,
        stage.plugin,
        lines.collect::<String>()
    )
}

fn placement(placement: &Placement) -> String {
    let heading = format!("{} goes to {}", placement.module, placement.chosen);
    if let Some(reason) = &placement.reason {
        return format!("{heading}: {reason}\n");
    }
    let mut table =
        Table::new(&["device", "inputs", "+ compute", "+ results", "= total"]).numbers_from(1);
    for estimate in &placement.estimates {
        let costs = [
            estimate.inputs_ms,
            estimate.compute_ms,
            estimate.results_ms,
            estimate.total_ms,
        ];
        table.row(
            [estimate.device.clone()]
                .into_iter()
                .chain(costs.map(show_ms)),
        );
    }
    format!(
        "{heading}; data moves only to save more than a launch and {}\n{table}",
        show_ms(xlatool::exec::placement::INERTIA_MS)
    )
}
