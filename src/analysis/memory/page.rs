//! One HTML file that charts memory over the program, and lists the buffers at any step.

use serde_json::json;

use super::{Buffer, Usage};
use crate::analysis::origin::Grouping;

/// `capacity` is that of the card, if one is known.
pub fn page(usage: &Usage, by: Grouping, capacity: Option<u64>) -> String {
    let row = |buffer: &Buffer| {
        let Buffer {
            bytes,
            first_step,
            last_step,
            shape,
            kind,
            provenance,
            ..
        } = buffer;
        let instruction = buffer.name.as_ref().unwrap_or(&buffer.instruction);
        json!([
            bytes,
            first_step,
            last_step,
            buffer.key(by),
            shape,
            kind,
            instruction,
            provenance.scope,
            provenance.source
        ])
    };
    let data = json!({
        "module": usage.module,
        "allocated": usage.peak_bytes,
        "capacity": capacity,
        "peakStep": usage.peak_at.step,
        "by": by,
        "steps": usage.step_names,
        "buffers": usage.all_buffers.iter().filter(|buffer| buffer.bytes > 0).map(row).collect::<Vec<_>>(),
    });
    // Without a `<`, no name can end the script's element.
    let data = data.to_string().replace('<', "\\u003c");
    include_str!("page.html")
        .replacen("/*SCRIPT*/", include_str!("page.js"), 1)
        .replacen("/*DATA*/", &data, 1)
}
