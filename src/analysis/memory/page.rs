//! One HTML file that charts memory over the program, and lists the buffers at any step.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;

use super::{Buffer, By, Usage};
use crate::support::error::clip;

/// What the peak is held against, as far as that is known.
#[derive(Default)]
pub struct Heading<'a> {
    pub device: Option<&'a str>,
    pub capacity_bytes: Option<u64>,
    pub verdict: Option<String>,
    pub fits: Option<bool>,
}

pub fn page(usage: &Usage, by: By, heading: &Heading<'_>) -> String {
    let row = |buffer: &Buffer| {
        let Buffer {
            bytes,
            first_step,
            last_step,
            shape,
            role,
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
            role.role,
            instruction,
            provenance.scope,
            provenance.source
        ])
    };
    let data = json!({
        "module": usage.module,
        "allocated": usage.peak_bytes,
        "device": heading.device,
        "capacity": heading.capacity_bytes,
        "verdict": heading.verdict,
        "fits": heading.fits,
        "lines": source_lines(&usage.all_buffers),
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

/// The text of each `file:line` that is on this machine.
fn source_lines(buffers: &[Buffer]) -> BTreeMap<&str, String> {
    const WIDEST: usize = 200;
    let mut files = BTreeMap::new();
    let mut lines = BTreeMap::new();
    for source in buffers
        .iter()
        .filter_map(|buffer| buffer.provenance.source.as_deref())
    {
        if let Some((file, number)) = source.rsplit_once(':')
            && let Ok(number @ 1..) = number.parse::<usize>()
            && let Some(text) = (files.entry(file))
                .or_insert_with(|| python_lines(Path::new(file)))
                .get(number - 1)
        {
            lines.insert(source, clip(text.trim(), WIDEST));
        }
    }
    lines
}

/// A page is passed on, so a module from elsewhere must not get any other file into it.
fn python_lines(file: &Path) -> Vec<String> {
    if file.extension().is_none_or(|ending| ending != "py") || !file.is_file() {
        return Vec::new();
    }
    let text = std::fs::read_to_string(file).unwrap_or_default();
    text.lines().map(str::to_owned).collect()
}
