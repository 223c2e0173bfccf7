//! The `xlatool` lines in the manual's `sh` blocks work, in order, from a checkout's root.

use std::path::Path;

use crate::*;

/// These make files of their own, and `tests/calls` and `tests/passes` run them.
const GUIDES: [&str; 2] = ["migration-guide.md", "research.md"];

#[test]
fn every_example_runs() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = std::fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|file| file.unwrap().path())
        .chain([root.join("README.md")]);
    let path = format!(
        "{}:{}:{}",
        Path::new(common::BINARY).parent().unwrap().display(),
        Path::new(&common::python()).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let mut count = 0;
    for page in pages.filter(|page| {
        page.extension().is_some_and(|ending| ending == "md")
            && !GUIDES.iter().any(|guide| page.ends_with(guide))
    }) {
        let folder = scratch();
        for name in ["testdata", "docs"] {
            std::os::unix::fs::symlink(root.join(name), folder.path(name)).unwrap();
        }
        let text = std::fs::read_to_string(&page).unwrap();
        let blocks = text
            .split("```sh\n")
            .skip(1)
            .filter_map(|rest| rest.split("```").next());
        for line in blocks
            .flat_map(str::lines)
            .filter(|line| line.starts_with("xlatool "))
        {
            if line.contains("cuda:") {
                eprintln!("skipped, since it needs a GPU: {line}");
                continue;
            }
            let mut command = folder.command("bash", &["-o", "pipefail", "-c", line]);
            let output = common::finish(
                command
                    .env("PATH", &path)
                    .env("XLATOOL_CACHE", own_cache(&folder)),
                b"",
            );
            assert_eq!(
                output.code,
                Some(0),
                "{}: {line}\n{}",
                page.display(),
                output.stderr
            );
            count += 1;
        }
    }
    assert!(count > 30, "only {count} examples were found");
}

/// Empty but for the installed components, since an example clears it.
fn own_cache(folder: &Scratch) -> std::path::PathBuf {
    let cache = folder.path(".cache");
    if std::fs::create_dir(&cache).is_ok() {
        let components = xlatool::support::files::cache_folder()
            .unwrap()
            .join("components");
        std::fs::create_dir_all(&components).unwrap();
        std::os::unix::fs::symlink(components, cache.join("components")).unwrap();
    }
    cache
}
