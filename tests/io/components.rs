//! Finding and installing components, with the real pip and no network.

use std::process::Command;

use crate::common::{self, BINARY, Scratch, finish, scratch};

const PLUGIN: &str = "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so";

/// `xlatool setup` with an empty cache, where pip sees only the folder `index`.
fn setup(folder: &Scratch, args: &[&str]) -> Command {
    let mut command = folder.command(BINARY, &[&["setup"], args].concat());
    command
        .env("XLATOOL_CACHE", folder.path("cache"))
        .env("XLATOOL_PYTHON", common::python());
    command
        .env("PIP_NO_INDEX", "1")
        .env("PIP_FIND_LINKS", folder.path("index"))
        .env("UV_OFFLINE", "1");
    command
        .env_remove("XLATOOL_OFFLINE")
        .env_remove("XLATOOL_CPU_PLUGIN");
    command
}

fn cached(folder: &Scratch) -> Vec<String> {
    let entries = folder.path("cache/components").read_dir().unwrap();
    entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .filter(|name| !name.ends_with(".lock"))
        .collect()
}

#[test]
fn a_variable_comes_before_python_and_python_before_the_cache() {
    let folder = scratch();
    let site = "env/lib/python3.12/site-packages";
    folder.write(
        &format!(
            "cache/components/xla-cpu-pjrt-0.0.1-{}/{PLUGIN}",
            std::env::consts::ARCH
        ),
        "",
    );
    folder
        .write(&format!("{site}/{PLUGIN}"), "")
        .write(&format!("{site}/xla_cpu_pjrt-7.0.dist-info/RECORD"), "");
    folder.write("own.so", "");
    let mut command = setup(&folder, &["pjrt-cpu", "--offline"]);
    finish(&mut command, b"")
        .succeeds()
        .prints("0.0.1    from the cache");
    finish(command.env("VIRTUAL_ENV", folder.path("env")), b"")
        .succeeds()
        .prints("7.0      from the Python environment");
    finish(command.env("XLATOOL_CPU_PLUGIN", "own.so"), b"")
        .succeeds()
        .prints("own.so");
    finish(command.env("XLATOOL_CPU_PLUGIN", "gone.so"), b"")
        .exits(3)
        .says("XLATOOL_CPU_PLUGIN");
}

#[test]
fn a_wheel_with_another_checksum_is_never_unpacked() {
    let folder = scratch();
    folder.write(
        "index/xla_cpu_pjrt-0.0.1-py3-none-any.whl",
        "not the pinned wheel",
    );
    finish(&mut setup(&folder, &["pjrt-cpu"]), b"")
        .exits(3)
        .says("wrong checksum");
    assert_eq!(cached(&folder), [""; 0]);
}

#[test]
fn what_stops_an_install_is_named() {
    let folder = scratch();
    finish(&mut setup(&folder, &["pjrt-cpu", "--offline"]), b"")
        .exits(3)
        .says("--offline forbids");
    finish(&mut setup(&folder, &["pjrt-cpu"]), b"")
        .exits(3)
        .says("xla-cpu-pjrt==0.0.1");
    finish(
        setup(&folder, &["pjrt-cpu"])
            .env("PATH", "")
            .env_remove("XLATOOL_PYTHON"),
        b"",
    )
    .exits(3)
    .says("neither pip nor uv");
    finish(
        setup(&folder, &["pjrt-cpu"]).env("XLATOOL_CACHE", "/dev/null/cache"),
        b"",
    )
    .exits(3)
    .says("set XLATOOL_CACHE");
}

#[test]
fn an_interrupted_install_leaves_nothing() {
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::ExitStatusExt;

    let folder = scratch();
    // Its parent is the keeper, whose parent is xlatool.
    folder.write(
        "python",
        "#!/bin/sh\n[ \"$3\" = download ] || exit\nkill -INT $(cut -d ' ' -f 4 /proc/$PPID/stat)\nexec sleep 60\n",
    );
    std::fs::set_permissions(folder.path("python"), PermissionsExt::from_mode(0o755)).unwrap();
    let status = setup(&folder, &["pjrt-cpu"])
        .env("XLATOOL_PYTHON", folder.path("python"))
        .output()
        .unwrap()
        .status;
    assert_eq!(
        (status.signal(), cached(&folder)),
        (Some(libc::SIGINT), Vec::new())
    );
}
