//! A crash, a hang or an interrupt in foreign code is contained.

use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::*;

#[test]
fn an_abort_gives_exit_4_and_the_last_words() {
    let both = "--xla-flag xla_disable_hlo_passes=cse --xla-flag xla_enable_hlo_passes_only=dce";
    run(&module("", DOUBLE), &format!("-d pjrt:cpu {both}"))
        .exits(4)
        .says("last words");
}

#[test]
fn a_flag_that_xla_aborts_on_is_wrong_usage() {
    let folder = scratch();
    folder.write("m.hlo", module("", DOUBLE));
    with_own_cache(&folder, "run m.hlo", &[("XLA_FLAGS", "--xla_no_such_flag")])
        .exits(2)
        .says("xla_no_such_flag");
}

#[test]
fn a_hang_ends_at_the_timeout() {
    run(&endless(), "--timeout 1.5")
        .exits(4)
        .says("timed out after 1.5 s");
}

#[test]
fn the_compilers_log_shows_only_on_request() {
    assert_eq!(run(&module("", DOUBLE), "").succeeds().stderr, "");
    run(&module("", DOUBLE), "-v")
        .succeeds()
        .says("device count");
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
    let children = |pid: &str| {
        let listed = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"));
        Vec::from_iter(
            listed
                .unwrap_or_default()
                .split_whitespace()
                .map(str::to_owned),
        )
    };
    // The worker, the fork server, and the Python that runs the loop.
    let family = soon(&|| {
        let mut found = children(&parent.id().to_string());
        found.extend(found.clone().iter().flat_map(|child| children(child)));
        (found.len() == 3).then(|| found.join(" "))
    });
    kill(Pid::from_raw(parent.id().cast_signed()), Signal::SIGINT).unwrap();
    assert!(!parent.wait().unwrap().success());
    let is_gone = |pid: &str| {
        std::fs::read_to_string(format!("/proc/{pid}/stat"))
            .map_or(true, |stat| stat.contains(") Z "))
    };
    let family = family.unwrap();
    assert!(soon(&|| family.split(' ').all(is_gone).then(String::new)).is_some());
    assert!(!folder.path("out").exists());
}
