//! The `xlatool` lines in the manual's `sh` blocks work, in order, from a checkout's root.

use std::path::{Path, PathBuf};

use crate::*;

/// These make files of their own, and have tests of their own.
const GUIDES: [&str; 3] = ["migration-guide.md", "research.md", "tutorial.md"];

#[test]
fn every_example_runs() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut count = 0;
    for page in pages().filter(|page| !GUIDES.iter().any(|guide| page.ends_with(guide))) {
        let folder = scratch();
        for name in ["testdata", "docs"] {
            std::os::unix::fs::symlink(root.join(name), folder.path(name)).unwrap();
        }
        let text = std::fs::read_to_string(&page).unwrap();
        for line in blocks(&text, "sh")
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
                    .env("PATH", path_with_tools())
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

/// Runs it as a newcomer would, in an empty folder.
#[test]
fn the_tutorial_prints_what_it_shows() {
    let text = include_str!("../../docs/tutorial.md");
    let script = blocks(text, "python").next().unwrap();
    assert_eq!(script, include_str!("../../docs/examples/nearest.py"));
    let folder = scratch();
    folder.write("nearest.py", script);
    let commands = String::from_iter(blocks(text, "sh"));
    let mut shell = folder.command("sh", &["-ec", &commands]);
    let output = common::finish(shell.env("PATH", path_with_tools()), b"").succeeds();
    let said = output.stdout + &output.stderr;
    for phrase in [
        "nearest was recompiled 1 time",
        "the shape of `queries` went from [32, 32] to [16, 32]",
        "nearest.py:13: top-k: Rows of 20000 elements are sorted, and 5 of each are used",
        "xlatool apply: replaced nearest",
    ] {
        assert!(text.contains(phrase) && said.contains(phrase), "{phrase}");
    }
    let matches = "the first query matches [19073  3623  9804   307 11160]";
    assert!(text.contains(matches));
    assert_eq!(said.matches(matches).count(), 3, "{said}");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let others = ["CHANGELOG.md", "CONTRIBUTING.md"].map(|name| root.join(name));
    for page in pages().chain(others) {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let leads_there = target.exists()
                && (anchor.is_empty() || anchors(&target).contains(&anchor.to_owned()));
            assert!(leads_there, "{}: {link}", page.display());
        }
    }
}

fn pages() -> impl Iterator<Item = PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    std::fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|file| file.unwrap().path())
        .filter(|page| page.extension().is_some_and(|ending| ending == "md"))
        .chain([root.join("README.md")])
}

fn blocks<'t>(text: &'t str, language: &'t str) -> impl Iterator<Item = &'t str> {
    text.split("```")
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// As GitHub makes them of the headings.
fn anchors(page: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(page).unwrap();
    let headings = text.lines().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-");
        words.replace(
            |letter: char| !letter.is_alphanumeric() && letter != '-',
            "",
        )
    };
    headings.map(anchor).collect()
}

fn path_with_tools() -> String {
    format!(
        "{}:{}:{}",
        Path::new(common::BINARY).parent().unwrap().display(),
        Path::new(&common::python()).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    )
}

/// Empty but for the installed components, since an example clears it.
fn own_cache(folder: &Scratch) -> PathBuf {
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
