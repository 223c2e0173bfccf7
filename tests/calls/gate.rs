//! Which files and calls count, and batches that share a trampolines folder.

use crate::*;

fn calling(target: &str) -> String {
    hlo(&format!(
        r#"ROOT r = f32[4] custom-call(x, x), custom_call_target="{target}""#
    ))
}

#[track_caller]
fn files_left(folder: &Scratch, flags: &str) -> Vec<String> {
    let calls = line(folder, &format!("migrate {flags} --check --format json")).json();
    let file = |call: &serde_json::Value| call["file"].as_str().unwrap().to_owned();
    calls.as_array().unwrap().iter().map(file).collect()
}

#[test]
fn files_count_by_their_content_unless_left_out() {
    let folder = scratch();
    folder
        .write("m/dump.txt", calling("a"))
        .write("m/notes.txt", "a custom-call")
        .write("m/vendor/b.hlo", calling("b"))
        .write("m/.gitignore", "*.bin\n");
    line(&folder, "parse m/dump.txt --to proto -o m/proto.bin").succeeds();
    assert_eq!(
        files_left(&folder, "m"),
        ["m/dump.txt", "m/proto.bin", "m/vendor/b.hlo"]
    );
    assert_eq!(
        files_left(&folder, "m --exclude vendor --exclude *.txt"),
        ["m/proto.bin"]
    );
    assert_eq!(
        files_left(&folder, "m --exclude m/vendor/ --respect-gitignore"),
        ["m/dump.txt"]
    );
    let named = "m/notes.txt m/proto.bin m/vendor/b.hlo --exclude vendor --ignore-unknown";
    assert_eq!(files_left(&folder, named), ["m/proto.bin"]);
    line(&folder, "migrate m/notes.txt --check --ignore-unknown").succeeds();
    line(&folder, "migrate m --check --exclude *")
        .exits(1)
        .says("holds no");
}

#[test]
fn a_baseline_accepts_only_its_own_calls() {
    let folder = scratch();
    folder.write("m/a.hlo", calling("a"));
    folder.write(
        "known.json",
        line(&folder, "migrate m --check --format json")
            .exits(1)
            .stdout,
    );
    folder.write("m/a.hlo", format!("\n\n{}", calling("a")));
    line(&folder, "migrate ./m --check --baseline known.json").succeeds();
    folder
        .write("m/a.hlo", calling("a").repeat(2))
        .write("m/b.hlo", calling("a"));
    assert_eq!(
        files_left(&folder, "m --baseline known.json"),
        ["m/a.hlo", "m/b.hlo"]
    );
    line(&folder, "migrate m --check --baseline m/b.hlo")
        .exits(1)
        .says("is not a baseline");
}

#[test]
fn sarif_has_a_schema_and_a_region_in_a_binary_file() {
    let folder = scratch();
    folder
        .pipe(&["parse", "-", "--to", "proto", "-o", "a.pb"], calling("a"))
        .succeeds();
    let sarif = line(&folder, "migrate a.pb --check --format sarif")
        .exits(1)
        .json();
    assert!(sarif["$schema"].as_str().unwrap().contains("sarif-2.1.0"));
    let place = &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(place["region"]["startLine"], 1);
}

#[test]
fn batches_add_up_to_the_folder_of_one_migration() {
    let folders = [&["a.hlo b.hlo"][..], &["b.hlo", "a.hlo"]].map(|batches| {
        let folder = scratch();
        folder
            .write("a.hlo", calling("first"))
            .write("b.hlo", calling("second"));
        for batch in batches {
            line(
                &folder,
                &format!("migrate {batch} --write --trampolines gen"),
            )
            .succeeds();
        }
        ["trampolines.cc", "register.py", "targets.json"]
            .map(|file| folder.read(&format!("gen/{file}")))
    });
    assert_eq!(folders[0], folders[1]);
    assert!(
        folders[1]
            .iter()
            .all(|file| file.contains("first") && file.contains("second"))
    );
}

#[test]
fn diff_quotes_names_as_git_does() {
    let folder = scratch();
    folder.write("b \"c\".hlo", calling("a"));
    let diff = line(&folder, "migrate . --diff").succeeds().bytes;
    finish(&mut folder.command("git", &["apply"]), &diff).succeeds();
    line(&folder, "migrate . --check").succeeds();
}

#[test]
fn a_dropped_kernel_is_pointed_to_upgrade() {
    let folder = scratch();
    folder.write("a.hlo", calling("lapack_spotrf"));
    let checked = line(&folder, "migrate a.hlo --check")
        .exits(1)
        .prints("use --upgrade");
    assert!(!checked.stderr.contains("--trampolines"));
    line(&folder, "calls a.hlo").succeeds().says("--upgrade");
    line(&folder, "calls a.hlo --emit-manifest")
        .succeeds()
        .says("--upgrade");
}
