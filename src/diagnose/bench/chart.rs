//! Results as a bar chart.

use super::Results;
use crate::exec::timing::show_ms;

const ROW: f64 = 28.0;
const TOP: f64 = 40.0;
const BARS: f64 = 420.0;
const LETTER: f64 = 7.5;

/// A bar for each median with a whisker for its interval, over a thin one for the baseline.
pub fn svg(results: &Results) -> String {
    let rows = &results.benchmarks;
    let labels: Vec<String> = rows
        .iter()
        .map(|row| format!("{} ({})", row.name, row.device))
        .collect();
    let left = 20.0
        + LETTER
            * labels
                .iter()
                .map(|label| label.chars().count())
                .max()
                .unwrap_or(0) as f64;
    let ends = rows.iter().flat_map(|row| {
        [
            row.timing
                .as_ref()
                .map(|timing| timing.execute_ms.median_interval[1]),
            row.baseline.map(|change| change.previous_ms),
        ]
    });
    let scale = BARS / ends.flatten().fold(f64::MIN_POSITIVE, f64::max);
    let width = left + BARS + 150.0;
    let height = TOP + ROW * rows.len() as f64 + 10.0;
    let legend = if rows.iter().any(|row| row.baseline.is_some()) {
        "; the baseline is grey"
    } else {
        ""
    };
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="13">"#
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.to_owned(),
        format!(
            r#"<text x="{left}" y="22" font-weight="bold">Median time per execution{legend}</text>"#
        ),
    ];
    for (index, (row, label)) in rows.iter().zip(&labels).enumerate() {
        let top = TOP + ROW * index as f64;
        let label = label
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace(char::is_control, " ");
        lines.push(format!(
            r#"<text x="{}" y="{}" text-anchor="end">{label}</text>"#,
            left - 8.0,
            top + 12.0
        ));
        let mut end = left;
        let mut caption = "failed".to_owned();
        if let Some(spread) = row.timing.as_ref().map(|timing| timing.execute_ms) {
            let [low, high] = spread.median_interval.map(|ms| left + ms * scale);
            lines.push(format!(
                r##"<rect x="{left}" y="{top}" width="{:.1}" height="15" fill="#4c84c4"/>"##,
                spread.median * scale
            ));
            lines.push(format!(
                r#"<path d="M{low:.1} {} H{high:.1}" stroke="black" stroke-width="2"/>"#,
                top + 7.5
            ));
            (end, caption) = (high, show_ms(spread.median));
        }
        if let Some(change) = row.baseline {
            lines.push(format!(
                r##"<rect x="{left}" y="{}" width="{:.1}" height="5" fill="#aaa"/>"##,
                top + 16.0,
                change.previous_ms * scale
            ));
            caption += &format!(" ({:.2}×)", change.ratio);
        }
        lines.push(format!(
            r#"<text x="{:.1}" y="{}">{caption}</text>"#,
            end + 6.0,
            top + 12.0
        ));
    }
    lines.join("\n") + "\n</svg>\n"
}
