//! Logs, exports and SavedModels come apart and go together again without a panic.
#![no_main]

use xlatool::formats::container::{self, Container};
use xlatool::source::Source;

libfuzzer_sys::fuzz_target!(init: xlatool_fuzz::limit_sizes(), |input: &[u8]| {
    let Ok(source) = Source::from_bytes("input", input.to_vec()) else { return };
    if let Some(container) = Container::of(&source)
        && let Ok(parts) = container.parts(&source)
    {
        let modules = parts.iter().map(|_| Some(b"another module".to_vec()));
        _ = container.with_modules(&source, modules.collect());
    }
    _ = container::each_module(source);
});
