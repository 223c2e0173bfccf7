//! Listing, upgrading and migrating the calls of any text never panics.
#![no_main]

use xlatool::customcall::{ApiVersion, Manifest, Migration, ModuleFile, Platform};

libfuzzer_sys::fuzz_target!(init: xlatool_fuzz::limit_sizes(), |input: &[u8]| {
    let path = std::env::temp_dir().join(format!("xlatool-fuzz-{}", std::process::id()));
    std::fs::write(&path, input).unwrap();
    let Ok(mut file) = ModuleFile::read(&path) else { return };
    let migration = Migration {
        to: ApiVersion::TypedFfi,
        manifest: &Manifest::default(),
        platform: Platform::Cpu,
        only: &[],
        skip: &[],
        allow_lossy: true,
        upgrade: true,
    };
    if file.migrate(&migration).is_ok() {
        _ = file.bytes(true);
    }
});
