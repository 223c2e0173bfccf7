use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use xlatool::diagnose::reduce::{Mismatch, Reducer, Runner};
use xlatool::hlo::{ElementType, Opcode, text};
use xlatool::tensor::{Tensor, Tolerance};

use crate::common::{BINARY, scratch};
use crate::random_module::random_module;

const CHAIN: &str = "HloModule m
ENTRY main {
  x = f32[8] parameter(0)
  a = f32[8] sine(x)
  b = f32[8] tanh(a)
  c = f32[8] add(b, x)
  ROOT d = f32[8] cosine(c)
}
";

fn instructions(module: &str) -> usize {
    text::parse(module).unwrap().instructions().count()
}

#[test]
fn every_candidate_is_valid_and_the_result_is_small() {
    let folder = scratch();
    folder.write("m.hlo", random_module(6000));
    let test = format!(
        "'{BINARY}' verify \"$1\" || touch invalid; grep -q ' reverse(' \"$1\" && grep -q ' select(' \"$1\""
    );
    folder
        .xlatool(&["reduce", "m.hlo", "--test", &test, "-o", "small.hlo"])
        .succeeds()
        .says("Reduced");
    assert!(!folder.path("invalid").exists());
    let small = folder.read("small.hlo");
    assert!(
        small.contains(" reverse(") && small.contains(" select(") && instructions(&small) < 10,
        "{small}"
    );
}

#[test]
fn a_crash_of_the_plugin_is_reduced() {
    let folder = scratch();
    folder.write("m.hlo", CHAIN.replace("b = f32[8] tanh(a)", CRASH));
    folder
        .xlatool(&[
            "reduce",
            "m.hlo",
            "--crash",
            "--device",
            "pjrt:cpu",
            "-o",
            "small.hlo",
        ])
        .succeeds();
    assert!(
        instructions(&folder.read("small.hlo")) <= 4,
        "{}",
        folder.read("small.hlo")
    );
    folder
        .xlatool(&["run", "small.hlo", "-d", "pjrt:cpu"])
        .exits(4);
    folder
        .pipe(&["reduce", "-", "--crash"], CHAIN)
        .exits(1)
        .says("it runs without a crash");
}

/// The CPU plugin has a segmentation fault on a permute in place.
const CRASH: &str = "n = s32[] constant(0)
  at = (s32[]) tuple(n)
  b = f32[8] collective-permute(a, x, at, at), source_target_pairs={{0,0}}, slice_sizes={{8}}";

#[test]
fn a_mismatch_is_reduced_to_the_operation_that_one_device_gets_wrong() {
    let device = |flaw: Opcode| -> Runner {
        Box::new(move |module, _| {
            let is_wrong = module
                .instructions()
                .any(|instruction| instruction.opcode == flaw);
            Ok(vec![Tensor::from_bytes(
                ElementType::U8,
                &[],
                &[u8::from(is_wrong)],
            )?])
        })
    };
    let mut test = Mismatch::new(
        [device(Opcode::Tanh), device(Opcode::Fft)],
        Tolerance::default(),
        None,
    );
    let (small, _) = Reducer::new(
        text::parse(CHAIN).unwrap(),
        Default::default(),
        &mut test,
        &mut |_| Ok(()),
    )
    .run()
    .unwrap();
    assert_eq!(
        small
            .instructions()
            .map(|each| each.opcode)
            .collect::<Vec<_>>(),
        [Opcode::Parameter, Opcode::Tanh]
    );

    scratch()
        .pipe(&["reduce", "-", "--mismatch", "cpu,cpu"], CHAIN)
        .exits(1)
        .says("the two devices agree");
    scratch()
        .pipe(&["reduce", "-", "--mismatch", "cpu"], CHAIN)
        .exits(2)
        .says("two devices");
}

#[test]
fn a_test_that_hangs_counts_as_not_interesting() {
    let test = "grep -q tanh \"$1\" || sleep 60";
    scratch()
        .pipe(&["reduce", "-", "--test", test, "--timeout", "0.5"], CHAIN)
        .succeeds()
        .prints("ROOT %b");
}

#[test]
fn ctrl_c_keeps_the_best_so_far_and_leaves_nothing_behind() {
    let folder = scratch();
    folder.write("m.hlo", CHAIN).write("tmp/.keep", "");
    // Hangs once a smaller module has been saved.
    let test = "if [ -e small.hlo ] && ! grep -q cosine small.hlo; then echo $$ > pid; mv pid hung; sleep 60; fi; grep -q tanh $1";
    let mut command = folder.command(
        BINARY,
        &["reduce", "m.hlo", "--test", test, "-o", "small.hlo"],
    );
    let mut child = command
        .env("TMPDIR", folder.path("tmp"))
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    while !folder.path("hung").exists() {
        assert!(
            child.try_wait().unwrap().is_none(),
            "it ended before the test hung"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::SIGINT as i32));

    folder.xlatool(&["verify", "small.hlo"]).succeeds();
    assert!(
        folder.read("small.hlo").contains("tanh") && instructions(&folder.read("small.hlo")) < 5
    );
    assert_eq!(std::fs::read_dir(folder.path("tmp")).unwrap().count(), 1);
    assert!(
        kill(
            Pid::from_raw(folder.read("hung").trim().parse().unwrap()),
            None
        )
        .is_err()
    );
}
