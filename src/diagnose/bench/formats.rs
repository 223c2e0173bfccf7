//! Results as text for people, spreadsheets and dashboards.

use serde_json::json;

pub use super::chart::svg;
use super::{Measurement, Results};
use crate::exec::timing::show_ms;
use crate::support::error::{Error, Result};
use crate::support::table::Table;
use crate::support::table::spreadsheet_text;

/// Columns for people. Those of the baseline appear only when there is one.
pub fn table(results: &Results) -> Table {
    let has_baseline = results
        .benchmarks
        .iter()
        .any(|measurement| measurement.baseline.is_some());
    let columns = if has_baseline { 7 } else { 5 };
    let mut table = Table::new(
        &[
            "benchmark",
            "device",
            "current",
            "95% interval",
            "samples",
            "previous",
            "ratio",
        ][..columns],
    )
    .numbers_from(2);
    for Measurement {
        name,
        device,
        timing,
        baseline,
        ..
    } in &results.benchmarks
    {
        let mut cells = vec![name.clone(), device.clone()];
        match timing.as_ref().map(|timing| timing.execute_ms) {
            Some(spread) => cells.extend([
                show_ms(spread.median),
                format!("±{:.1}%", spread.uncertainty() * 100.0),
                spread.samples.to_string(),
            ]),
            None => cells.push("failed".to_owned()),
        }
        cells.extend(
            baseline
                .iter()
                .flat_map(|change| [show_ms(change.previous_ms), format!("{:.2}", change.ratio)]),
        );
        table.row(cells);
    }
    table
}

pub fn csv(results: &Results) -> Result<String> {
    const COLUMNS: [&str; 9] = [
        "name",
        "device",
        "median_ms",
        "low_ms",
        "high_ms",
        "samples",
        "previous_ms",
        "ratio",
        "error",
    ];
    let write = || -> Result<String, Box<dyn std::error::Error>> {
        let mut table = csv::Writer::from_writer(Vec::new());
        table.write_record(COLUMNS)?;
        for Measurement {
            name,
            device,
            timing,
            baseline,
            error,
            ..
        } in &results.benchmarks
        {
            let spread = timing.as_ref().map(|timing| timing.execute_ms);
            let now = spread.map(|now| {
                [
                    now.median,
                    now.median_interval[0],
                    now.median_interval[1],
                    now.samples as f64,
                ]
            });
            let now = now
                .map(|figures| figures.map(|figure| figure.to_string()))
                .unwrap_or_default();
            let before = baseline
                .map(|change| [change.previous_ms.to_string(), change.ratio.to_string()])
                .unwrap_or_default();
            let error = spreadsheet_text(error.as_deref().unwrap_or_default()).into_owned();
            table.write_record(
                [name, device]
                    .map(|text| spreadsheet_text(text).into_owned())
                    .iter()
                    .chain(&now)
                    .chain(&before)
                    .chain([&error]),
            )?;
        }
        Ok(String::from_utf8(table.into_inner()?)?)
    };
    write().map_err(|error| Error::environment(format!("cannot write CSV: {error}")))
}

/// For github-action-benchmark's tool `customSmallerIsBetter`.
pub fn github_action(results: &Results) -> serde_json::Value {
    let entry = |measurement: &Measurement| {
        let spread = measurement.timing.as_ref()?.execute_ms;
        Some(json!({
            "name": format!("{} ({})", measurement.name, measurement.device),
            "unit": "ms",
            "value": spread.median,
            "range": format!("± {:.6}", spread.uncertainty() * spread.median),
            "extra": format!("{} samples on {}", spread.samples, measurement.hardware.as_deref().unwrap_or_default()),
        }))
    };
    results.benchmarks.iter().filter_map(entry).collect()
}
