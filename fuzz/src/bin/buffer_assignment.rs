//! A buffer assignment, as a proto or as text after its module and a NUL, never panics.
#![no_main]

use xlatool::analysis::memory::{self, Usage};
use xlatool::hlo::text;
use xlatool::source::Source;

fn usage(input: &[u8]) -> Option<Usage> {
    match str::from_utf8(input)
        .ok()
        .and_then(|both| both.split_once('\0'))
    {
        Some((module, assignment)) => Usage::of_text(&text::parse(module).ok()?, assignment).ok(),
        None => Usage::of_proto(&Source::from_bytes("input", input.to_vec()).ok()?).ok()?,
    }
}

libfuzzer_sys::fuzz_target!(init: xlatool_fuzz::limit_sizes(), |input: &[u8]| {
    if let Some(usage) = usage(input) {
        memory::page(&usage, usage.finest_grouping(), &memory::Heading::default());
    }
});
