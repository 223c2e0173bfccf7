//! The HLO readers and writers, and `inspect`, `diff` and `graph`.

#[path = "../common/mod.rs"]
mod common;

mod analysis;
mod descriptors;
mod limits;
mod properties;
mod proto;
mod text;
mod time;

use xlatool::hlo::Module;

/// One of every kind of attribute.
const ATTRIBUTES: &str = include_str!("../../testdata/hlo/attributes.hlo");
/// A small valid model with a loop.
const RECURRENT: &str = include_str!("../../testdata/hlo/recurrent.hlo");

/// A module whose entry holds `x` and then these lines.
fn with_lines(lines: &str) -> String {
    format!("HloModule m\nENTRY main {{\n  x = f32[2] parameter(0)\n  {lines}\n}}\n")
}

#[track_caller]
fn parsed(text: &str) -> Module {
    xlatool::hlo::text::parse(text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

#[track_caller]
fn assert_same(old: &Module, new: &Module) {
    let diff = xlatool::analysis::diff::diff(old, new);
    assert!(diff.is_empty(), "{diff}");
}
