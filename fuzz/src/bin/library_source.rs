//! The gate never panics on a library's source. The first byte chooses the language.
#![no_main]

use xlatool::customcall::sources::Project;
use xlatool::formats::walk::Filter;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    const NAMES: [&str; 3] = ["ops.py", "ops.pyx", "ops.cc"];
    let Some((&language, text)) = input.split_first() else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    // This marks the project's root, so the gate reads nothing around the folder.
    std::fs::write(folder.path().join("pyproject.toml"), "").unwrap();
    let name = NAMES[usize::from(language) % NAMES.len()];
    std::fs::write(folder.path().join(name), text).unwrap();
    _ = Project::read(&[folder.path().to_owned()], &Filter::default()).and_then(Project::check);
});
