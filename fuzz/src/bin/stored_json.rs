//! Reading a capture's record, a capture's baseline or a speedups folder never panics.
#![no_main]

use std::path::Path;

use xlatool::analysis::capture::{self, gate::Baseline};
use xlatool::formats::capture::Capture;
use xlatool::formats::speedups;

const MODULE: &str = "module_0000.jit_double";

libfuzzer_sys::fuzz_target!(init: xlatool_fuzz::limit_sizes(), |input: &[u8]| {
    let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("../testdata/released/capture-1");
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    std::fs::create_dir(folder.join(MODULE)).unwrap();
    let optimized = format!("{MODULE}.cpu_after_optimizations.txt");
    for name in ["capture.json", "calls", "arrays", &optimized, &format!("{MODULE}/module.mlir")] {
        std::os::unix::fs::symlink(released.join(name), folder.join(name)).unwrap();
    }
    for name in [&format!("{MODULE}/record.json"), "speedups.json", "baseline.json"] {
        std::fs::write(folder.join(name), input).unwrap();
    }
    _ = speedups::check(folder);
    if let Ok(read) = Capture::read(folder) {
        _ = capture::summarize(&read);
        _ = Baseline::of(&read);
    }
    if let Ok(baseline) = Baseline::read(&folder.join("baseline.json")) {
        _ = baseline.judge(&Capture::read(&released).unwrap(), 0.0);
    }
});
