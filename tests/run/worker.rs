//! A crash, a hang or an interrupt in foreign code is contained.

use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::*;

#[test]
fn an_abort_gives_exit_4_and_the_last_words() {
    let folder = scratch();
    folder.write("m.hlo", module("", DOUBLE));
    let mut command = folder.command(common::BINARY, &words("run m.hlo"));
    common::finish(command.env("XLA_FLAGS", "--xla_no_such_flag"), b"")
        .exits(4)
        .says("last words")
        .says("xla_no_such_flag");
}

#[test]
fn a_hang_ends_at_the_timeout() {
    run(&endless(), "--timeout 1.5")
        .exits(4)
        .says("timed out after 1.5 s");
}

#[test]
fn the_plugins_log_shows_only_on_request() {
    assert_eq!(run(&module("", DOUBLE), "").succeeds().stderr, "");
    run(&module("", DOUBLE), "-v")
        .succeeds()
        .says("cpu_device_count");
}

#[test]
fn an_interrupt_leaves_no_process_and_no_file() {
    let folder = scratch();
    folder.write("m.hlo", endless());
    run(&module("", DOUBLE), "").succeeds();
    let mut parent = folder
        .command(common::BINARY, &words("run m.hlo --output-dir out"))
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let soon = |found: &dyn Fn() -> Option<String>| {
        (0..3000).find_map(|_| {
            found().or_else(|| {
                std::thread::sleep(Duration::from_millis(10));
                None
            })
        })
    };
    let children = format!("/proc/{0}/task/{0}/children", parent.id());
    let worker = soon(&|| {
        std::fs::read_to_string(&children)
            .ok()?
            .split_whitespace()
            .next()
            .map(str::to_owned)
    })
    .unwrap();
    kill(Pid::from_raw(parent.id().cast_signed()), Signal::SIGINT).unwrap();
    assert!(!parent.wait().unwrap().success());
    let is_gone = || {
        std::fs::read_to_string(format!("/proc/{worker}/stat"))
            .map_or(true, |stat| stat.contains(") Z "))
    };
    assert!(soon(&|| is_gone().then(String::new)).is_some());
    assert!(!folder.path("out").exists());
}
