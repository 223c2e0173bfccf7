//! Completions, man pages and `--help`.

use std::collections::BTreeMap;
use std::path::Path;

use crate::common::scratch;

fn contents(folder: &Path) -> BTreeMap<String, String> {
    let entries = folder.read_dir().unwrap().map(Result::unwrap);
    entries
        .map(|entry| {
            (
                entry.file_name().into_string().unwrap(),
                std::fs::read_to_string(entry.path()).unwrap(),
            )
        })
        .collect()
}

#[test]
fn the_committed_completions_and_man_pages_are_current() {
    let folder = scratch();
    folder.xlatool(&["completions", "--write", "."]).succeeds();
    for part in ["completions", "man/man1"] {
        let is_current = contents(&folder.path(part))
            == contents(&Path::new(env!("CARGO_MANIFEST_DIR")).join(part));
        assert!(
            is_current,
            "{part} is stale: rm -r completions man && cargo run -- completions --write ."
        );
    }
    assert_eq!(
        folder.xlatool(&["completions", "zsh"]).succeeds().stdout,
        folder.read("completions/_xlatool")
    );
}

#[test]
fn bash_completes_a_subcommand() {
    let folder = scratch();
    folder.write(
        "script",
        folder.xlatool(&["completions", "bash"]).succeeds().stdout,
    );
    let ask = ". ./script; COMP_WORDS=(xlatool setu); COMP_CWORD=1; _xlatool xlatool setu xlatool; echo ${COMPREPLY[@]}";
    assert_eq!(
        crate::common::finish(&mut folder.command("bash", &["-c", ask]), b"")
            .succeeds()
            .stdout,
        "setup\n"
    );
}

#[test]
fn every_subcommand_has_examples() {
    let folder = scratch();
    let help = folder.xlatool(&["--help"]).succeeds().stdout;
    let listed = help.lines().take_while(|line| *line != "Options:");
    let names: Vec<_> = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .collect();
    assert!(names.contains(&"run") && names.contains(&"setup"));
    for name in names
        .into_iter()
        .filter(|name| !["", "help"].contains(name))
    {
        folder
            .xlatool(&[name, "--help"])
            .succeeds()
            .prints("Examples:")
            .prints(&format!("xlatool {name}"));
    }
}
