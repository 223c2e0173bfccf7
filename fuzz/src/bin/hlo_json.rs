//! JSON never panics, and what is written of a valid module reads back as the same.
#![no_main]

use xlatool::analysis::inspect::inspect;
use xlatool::hlo::{json, text, verify};
use xlatool::source::Source;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let module = match json::from_json(input) {
        Ok(module) => module,
        Err(error) => return drop(error.in_source(&Source::from_text("input", input))),
    };
    xlatool_fuzz::exercise(&module);
    if inspect(&module, 0).constant_bytes < 1 << 14 && verify::verify(&module).is_empty() {
        let written = json::to_json(&module, &Default::default());
        let again = json::from_json(&written).unwrap_or_else(|error| panic!("{error}\n{written}"));
        assert_eq!(text::print(&module), text::print(&again));
    }
});
