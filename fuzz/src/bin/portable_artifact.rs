//! Portable artifacts and JAX exports, which are decoded without MLIR, never panic.
#![no_main]

use xlatool::source::Source;
use xlatool::stablehlo::{self, Specialization};

libfuzzer_sys::fuzz_target!(init: xlatool_fuzz::limit_sizes(), |input: &[u8]| {
    let Ok(source) = Source::from_bytes("input", input.to_vec()) else { return };
    _ = stablehlo::text(&source);
    _ = stablehlo::specialize(&source, &Specialization::default());
});
