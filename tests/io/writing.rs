//! Files are written whole or not at all.

use std::os::unix::fs::{PermissionsExt, symlink};

use xlatool::support::files::write_atomic;

use crate::common::{BINARY, finish, scratch};

#[test]
fn replacing_keeps_links_and_permissions_and_leaves_nothing_else() {
    let folder = scratch();
    folder.write("real", "old");
    std::fs::set_permissions(folder.path("real"), PermissionsExt::from_mode(0o640)).unwrap();
    symlink("real", folder.path("link")).unwrap();
    symlink("later", folder.path("dangling")).unwrap();
    for name in ["link", "dangling"] {
        write_atomic(&folder.path(name), b"new").unwrap();
    }
    assert_eq!([folder.read("real"), folder.read("later")], ["new", "new"]);
    assert_eq!(
        folder.path("real").metadata().unwrap().permissions().mode() & 0o777,
        0o640
    );
    assert_eq!(folder.path("").read_dir().unwrap().count(), 4);
}

#[test]
fn a_failure_names_the_cause_and_the_fix() {
    let folder = scratch();
    let cases = [
        ("/dev/full".into(), "free some space"),
        (folder.path("no/x"), "create its folder"),
        (folder.path(""), "not a folder"),
    ];
    for (path, help) in cases {
        let error = write_atomic(&path, b"x").unwrap_err();
        assert!(error.help().unwrap().contains(help), "{error:?}");
    }
}

#[test]
fn a_closed_pipe_is_silent_and_a_failed_write_loses_nothing() {
    let folder = scratch();
    let chain: String = (0..20_000)
        .map(|at| format!("  v{} = f32[] negate(v{at})\n", at + 1))
        .collect();
    folder
        .write(
            "m.hlo",
            format!("ENTRY main {{\n  v0 = f32[] parameter(0)\n{chain}}}\n"),
        )
        .write("old", "kept");
    let shell = |script| {
        finish(
            &mut folder.command("bash", &["-o", "pipefail", "-c", script, BINARY]),
            b"",
        )
    };
    assert_eq!(shell("$0 parse m.hlo | true").succeeds().stderr, "");
    shell("$0 parse m.hlo > /dev/full")
        .exits(3)
        .says("No space left");
    shell("trap '' XFSZ; ulimit -f 1; $0 parse m.hlo -o old")
        .exits(3)
        .says("cannot write old");
    assert_eq!(
        (
            folder.read("old").as_str(),
            folder.path("").read_dir().unwrap().count()
        ),
        ("kept", 2)
    );
}
