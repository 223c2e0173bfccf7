//! Results as text for people, spreadsheets and dashboards.

use serde_json::json;

pub use super::chart::svg;
use super::{Measurement, Results};
use crate::exec::timing::show_ms;
use crate::support::table::Table;

/// Columns for people. Those of the baseline appear only when there is one.
pub fn table(results: &Results) -> Table {
    let has_baseline = results.benchmarks.iter().any(|measurement| measurement.baseline.is_some());
    let columns = if has_baseline { 7 } else { 5 };
    let mut table =
        Table::new(&["benchmark", "device", "current", "95% interval", "samples", "previous", "ratio"][..columns])
            .numbers_from(2);
    for Measurement { name, device, timing, baseline, .. } in &results.benchmarks {
        let mut cells = vec![name.clone(), device.clone()];
        match timing.as_ref().map(|timing| timing.execute_ms) {
            Some(spread) => cells.extend([
                show_ms(spread.median),
                format!("±{:.1}%", spread.uncertainty() * 100.0),
                spread.samples.to_string(),
            ]),
            None => cells.push("failed".to_owned()),
        }
        cells.extend(baseline.iter().flat_map(|change| [show_ms(change.previous_ms), format!("{:.2}", change.ratio)]));
        table.row(cells);
    }
    table
}

pub fn csv(results: &Results) -> String {
    let field = |text: &str| {
        if text.contains([',', '"', '\n', '\r']) {
            format!("\"{}\"", text.replace('"', "\"\""))
        } else {
            text.to_owned()
        }
    };
    let mut text = "name,device,median_ms,low_ms,high_ms,samples,previous_ms,ratio,error\n".to_owned();
    for Measurement { name, device, timing, baseline, error, .. } in &results.benchmarks {
        let now = timing.as_ref().map_or(",,,".to_owned(), |timing| {
            let (spread, [low, high]) = (timing.execute_ms, timing.execute_ms.median_interval);
            format!("{},{low},{high},{}", spread.median, spread.samples)
        });
        let before = baseline.map_or(",".to_owned(), |change| format!("{},{}", change.previous_ms, change.ratio));
        text += &format!(
            "{},{},{now},{before},{}\n",
            field(name),
            field(device),
            field(error.as_deref().unwrap_or_default())
        );
    }
    text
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
