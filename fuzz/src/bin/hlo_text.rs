//! HLO text never panics, and what is printed of a valid module reads back as the same.
#![no_main]

use xlatool::analysis::inspect::inspect;
use xlatool::hlo::{text, verify};
use xlatool::source::Source;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (module, errors) = text::parse_recovering(input);
    let is_clean = errors.is_empty();
    errors
        .into_iter()
        .take(3)
        .for_each(|error| drop(error.in_source(&Source::from_text("input", input))));
    let Some(module) = module else { return };
    xlatool_fuzz::exercise(&module);
    let summary = inspect(&module, 0);
    if is_clean && summary.constant_bytes < 1 << 14 && verify::verify(&module).is_empty() {
        let printed = text::print(&module);
        let again = text::parse(&printed).unwrap_or_else(|error| panic!("{error}\n{printed}"));
        assert_eq!(
            summary.fingerprint,
            inspect(&again, 0).fingerprint,
            "{printed}"
        );
    }
});
