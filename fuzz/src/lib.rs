//! What the fuzz targets share.

use xlatool::analysis::{diff, graph, inspect};
use xlatool::hlo::text::{self, PrintOptions};
use xlatool::hlo::{Module, json, proto, verify};
use xlatool::support::settings::{self, Settings, Size};

/// Keeps arrays and decompressed files small, so that only an allocation that ignores the limit
/// counts as a finding.
pub fn limit_sizes() {
    let limit = Some(Size(1 << 16));
    settings::set(Settings {
        max_array_size: limit,
        max_module_size: limit,
        ..Settings::default()
    });
}

/// Gives a module that a reader accepted to all that takes an unverified one.
pub fn exercise(module: &Module) {
    // A few bytes of text can stand for a large constant, which is slow to write and shows nothing
    // new.
    if module
        .instructions()
        .filter_map(|each| each.literal()?.bytes())
        .any(|bytes| bytes.len() > 1 << 14)
    {
        return;
    }
    verify::verify(module);
    text::print(module);
    text::print_with(module, &PrintOptions::canonical());
    json::to_json(module, &PrintOptions::default());
    inspect::inspect(module, 3).to_string();
    graph::dot(module, module.entry_id(), &graph::Times::default());
    graph::html(module, None, &graph::Times::default());
    if let Ok(bytes) = proto::encode(module) {
        _ = proto::binary_to_text(&bytes);
        proto::decode(&bytes)
            .iter()
            .for_each(|decoded| drop(diff::diff(module, decoded).to_string()));
    }
}
