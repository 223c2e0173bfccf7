//! No command loses a file, leaves a process behind, or accepts a flag that it ignores.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::*;

const CALL: &str = "x = f32[2] parameter(0)\nROOT y = f32[2] custom-call(x), \
    custom_call_target=\"scale\", api_version=API_VERSION_STATUS_RETURNING";

fn with_modules() -> Scratch {
    let folder = scratch();
    folder
        .write("m.hlo", module("", DOUBLE))
        .write("call.hlo", module("", CALL));
    folder
}

fn shell(folder: &Scratch, script: &str) -> Output {
    let mut command = folder.command("bash", &["-c", script, common::BINARY]);
    common::finish(command.env("CXXFLAGS", "-O0"), b"")
}

fn python(folder: &Scratch, flags: &str, script: &str) -> Output {
    let script = format!("import jax, numpy as np\n{script}");
    let mut command = folder.command(&common::python(), &["-c", &script]);
    common::finish(command.env("XLA_FLAGS", flags), b"").succeeds()
}

/// Every file under a folder, with its content.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        match path.is_dir() {
            true => found.extend(contents(&path)),
            false => drop(found.insert(path.clone(), std::fs::read(path).unwrap())),
        }
    }
    found
}

fn names(folder: &Scratch, name: &str) -> Vec<String> {
    xlatool::support::files::names_in(&folder.path(name))
}

fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "never {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn no_output_replaces_an_input() {
    let folder = with_modules();
    let text = module("", DOUBLE);
    folder
        .write("two.hlo", text.repeat(2))
        .write("dump/module_0001.m.before_optimizations.txt", &text)
        .write("dump/module_0001.m.cpu_after_optimizations.txt", &text)
        .write("stages/000-input.hlo", &text)
        .write("calls.yaml", "targets: {scale: {cpu: {library: k.so}}}")
        .write("k.so", "")
        .write("s.yaml", "benchmarks: [{name: m, module: m.hlo}]");
    let prepare = "ln -s m.hlo soft && ln m.hlo hard && $0 run m.hlo -o a.npz --output-dir out";
    shell(&folder, prepare).succeeds();
    let before = contents(&folder.path(""));
    for line in [
        "compile m.hlo -o soft",
        "compile m.hlo --emit report -o hard",
        "compile - -o m.hlo < m.hlo",
        "compile dump -o dump/module_0001.m.cpu_after_optimizations.txt",
        "compile stages/000-input.hlo --emit passes -o stages",
        "compile call.hlo --load k.so -o k.so",
        "compile m.hlo --plugin k.so -o k.so",
        "memory m.hlo -o out/../m.hlo",
        "memory call.hlo --manifest calls.yaml -o k.so",
        "graph soft -o $PWD/m.hlo",
        "extract m.hlo -i y -o m.hlo",
        "extract m.hlo --scope '*' --inputs a.npz -o a.hlo",
        "reduce m.hlo --test true -o m.hlo",
        "reduce m.hlo --nan --inputs a.npz -o a.hlo",
        "tune m.hlo -o m.hlo",
        "speedup m.hlo -o m.hlo",
        "bench s.yaml -o s.yaml",
        "bench s.yaml -o m.hlo",
        "run m.hlo --inputs a.npz -o a.npz",
        "run m.hlo --inputs a.npz --expect @a.npz -o a.npz",
        "run m.hlo -i @out/out0.npy --output-dir out",
        "run m.hlo --profile m.hlo",
        "migrate call.hlo --manifest calls.yaml -o calls.yaml",
        "parse m.hlo --to json -o m.hlo",
        "opt two.hlo --module 1 --passes dce -o two.hlo",
    ] {
        println!("{line}");
        shell(&folder, &format!("$0 {line}"))
            .exits(2)
            .says("would replace the input");
        assert!(contents(&folder.path("")) == before);
    }
    for line in [
        "opt m.hlo --passes dce -o soft",
        "parse m.hlo -o m.hlo",
        "migrate call.hlo -o call.hlo",
        "run m.hlo --expect @a.npz -o a.npz",
        "run m.hlo --expect @out/out0.npy --output-dir out",
    ] {
        shell(&folder, &format!("$0 {line}")).succeeds();
    }
    assert!(folder.read("call.hlo").contains("TYPED_FFI"));
}

#[test]
fn a_folder_holds_the_output_of_one_command() {
    let folder = with_modules();
    folder
        .write("out/out1.npy", "old")
        .write("out/out1_mine.npy", "mine")
        .write("stages/000-input.hlo", "old")
        .write("stages/999-old.hlo", "old")
        .write("own/001-attention.hlo", "mine");
    shell(&folder, "$0 run m.hlo --output-dir out").succeeds();
    assert_eq!(names(&folder, "out"), ["out0.npy", "out1_mine.npy"]);
    shell(&folder, "$0 compile m.hlo --emit passes -o stages").succeeds();
    assert!(!folder.path("stages/999-old.hlo").exists());
    shell(&folder, "$0 compile m.hlo --emit passes -o own")
        .exits(2)
        .says("named like stages");
    assert_eq!(names(&folder, "own"), ["001-attention.hlo"]);
}

#[test]
fn a_command_that_does_not_finish_leaves_earlier_output_alone() {
    let folder = with_modules();
    let pair = "x = f32[2] parameter(0)\nl = f32[99999] iota(), iota_dimension=0\n\
        ROOT t = (f32[2], f32[99999]) tuple(x, l)";
    folder
        .write("pair.hlo", module("", pair))
        .write("out/out0.npy", "old")
        .write("small.hlo", "old");
    std::os::unix::fs::symlink("/dev/full", folder.path("out/out1.npy")).unwrap();
    shell(&folder, "$0 run pair.hlo --output-dir out").exits(3);
    assert_eq!(folder.read("out/out0.npy"), "old");

    let test = "--test 'test ! -e small.hlo.partial || { kill $(cat pid); sleep 9; }; : $1'";
    let reduce = format!("echo $$ > pid; exec $0 reduce pair.hlo {test} -o small.hlo");
    assert_eq!(shell(&folder, &reduce).code, None);
    assert_eq!(folder.read("small.hlo"), "old");
    shell(&folder, "$0 reduce pair.hlo --test true -o small.hlo").succeeds();
    assert!(folder.read("small.hlo").contains("ENTRY"));
    assert!(!folder.path("small.hlo.partial").exists());
}

#[test]
fn a_dump_that_a_full_disk_cut_short_is_an_error() {
    let folder = with_modules();
    let step = |at| format!("v{} = f32[2] sine(v{at})\n", at + 1);
    let steps: String = (0..100).map(step).collect();
    folder.write(
        "m.hlo",
        module("", &format!("v0 = f32[2] parameter(0)\n{steps}")),
    );
    for line in [
        "compile m.hlo --emit llvm",
        "compile m.hlo --emit passes -o stages",
        "memory m.hlo",
    ] {
        shell(&folder, &format!("trap '' XFSZ; ulimit -f 2; $0 {line}"))
            .exits(3)
            .says("cut short");
    }
    assert!(!folder.path("stages").exists());
}

#[test]
fn a_stored_executable_writes_no_dumps() {
    let folder = with_modules();
    for compile in [
        "$0 compile m.hlo -o m.exe --xla-flag xla_dump_to=dump --xla-flag xla_dump_hlo_snapshots",
        "XLA_FLAGS='--xla_dump_to=dump --xla_dump_hlo_snapshots' $0 compile m.hlo -o m.exe",
    ] {
        shell(&folder, compile).succeeds();
        std::fs::remove_dir_all(folder.path("dump")).unwrap();
        shell(&folder, "$0 run m.exe").succeeds();
        assert!(!folder.path("dump").exists(), "{compile}");
    }
}

/// Each starts `hang`, which starts a process in a session of its own.
const STARTS_A_PROGRAM: [&str; 6] = [
    "$0 reduce m.hlo --test 'sh hang; true'",
    "$0 bisect m.hlo --over passes --test 'sh hang; true'",
    "env CXX=\"sh $PWD/hang\" $0 migrate call.hlo --verify",
    "env XLATOOL_PYTHON=./hang $0 adopt py:old -o compat",
    "env XLATOOL_PYTHON=./hang $0 calls py:old",
    "env -u XLATOOL_OFFLINE XLATOOL_PYTHON=./hang XLATOOL_CACHE=cache $0 setup --force pjrt-cpu",
];

fn start(folder: &Scratch, line: &str) -> std::process::Child {
    std::fs::create_dir_all(folder.path("tmp")).unwrap();
    let script = format!("exec {line} >/dev/null 2>&1");
    let mut command = folder.command("bash", &["-c", &script, common::BINARY]);
    command.env("TMPDIR", folder.path("tmp")).spawn().unwrap()
}

#[test]
fn no_process_outlives_a_command() {
    for line in STARTS_A_PROGRAM {
        for signal in [Signal::SIGINT, Signal::SIGKILL] {
            let folder = with_modules();
            let pid = folder.path("pid");
            let hang = format!(
                "#!/bin/sh\nsetsid sleep 600 &\necho $! > {}\nwait\n",
                pid.display()
            );
            shell(folder.write("hang", hang), "chmod +x hang").succeeds();
            let mut child = start(&folder, line);
            wait_until(line, || pid.exists() && folder.read("pid").ends_with('\n'));
            kill(Pid::from_raw(child.id() as i32), signal).unwrap();
            child.wait().unwrap();
            let grandchild = format!("/proc/{}", folder.read("pid").trim());
            wait_until(&format!("ended: {line}"), || {
                !Path::new(&grandchild).exists()
            });
            if signal == Signal::SIGINT {
                assert_eq!(names(&folder, "tmp"), [""; 0], "{line}");
            }
        }
    }
}

#[test]
fn no_temporary_folder_outlives_an_interrupt() {
    for line in [
        "compare m.hlo --rounds 500",
        "tune m.hlo",
        "speedup m.hlo -o fast.hlo",
        "memory m.hlo --no-cache",
        "compile m.hlo --emit llvm",
        "compile m.hlo --emit passes",
    ] {
        let folder = with_modules();
        let mut child = start(&folder, &format!("$0 {line}"));
        wait_until(line, || !names(&folder, "tmp").is_empty());
        kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM).unwrap();
        assert!(!child.wait().unwrap().success());
        assert_eq!(names(&folder, "tmp"), [""; 0], "{line}");
    }
}

#[test]
fn the_named_file_runs_with_its_own_constants() {
    let folder = scratch();
    let dump = |flags: &str, last: u32| {
        let script = format!(
            "a, b, c = np.full((3, 20), 5, 'f4'); a[19] = {last}; b[19] = 3\n\
             def step(x): return jax.lax.fori_loop(0, 1, lambda _, x: (x * a) * b - c, x)[19]\n\
             jax.jit(step)(np.ones(20, 'f4'))"
        );
        python(&folder, &format!("--xla_dump_to=dump {flags}"), &script);
    };
    let gives =
        |what: &str, value: u32| shell(&folder, &format!("$0 run {what} -i 2 --expect {value}"));
    dump("--xla_dump_hlo_as_proto --xla_dump_hlo_as_text", 10);
    gives("dump", 55).succeeds().says("hlo.pb");
    dump("", 20);
    gives("dump", 115).succeeds().says("module.mlir");
    gives("dump --stage optimized", 115).exits(1).says("elided");
    shell(
        &folder,
        "sed -i 's/ subtract(/ add(/' dump/*before_optimizations.txt",
    )
    .succeeds();
    gives("dump", 125).succeeds();
    shell(&folder, "sed -i 's,mul\",div\",' dump/*/module.mlir").succeeds();
    gives("dump", 125).exits(1).says("another program");
    dump("--xla_dump_hlo_as_proto", 30);
    gives("dump", 175).succeeds();
    gives("dump/*before_optimizations.txt", 175)
        .exits(1)
        .says("a later dump");
}

#[test]
fn an_export_stays_an_export() {
    let folder = scratch();
    let export = "f = jax.jit(lambda p: {'y': (p['w'] * 1 * p['w']).sum()})\n\
        for name, platforms in [('m', ['cpu']), ('both', ['cuda', 'cpu'])]:\n  \
          e = jax.export.export(f, platforms=platforms)({'w': np.ones(3, 'f4')})\n  \
          open(name, 'wb').write(e.serialize(vjp_order=1))";
    python(&folder, "", export);
    for line in [
        "opt m --passes simplify -o simple",
        "opt m --mlir-pipeline cse -o piped",
        "opt both --passes simplify -o both",
        "parse m -o copy",
    ] {
        shell(&folder, &format!("$0 {line}")).succeeds();
    }
    let check = "for name in ['simple', 'piped', 'both', 'copy']:\n  \
        e = jax.export.deserialize(bytearray(open(name, 'rb').read()))\n  \
        print(jax.grad(lambda p: e.call(p)['y'])({'w': np.ones(3, 'f4')})['w'], end='')";
    python(&folder, "", check).prints(&"[2. 2. 2.]".repeat(4));
    let text = shell(&folder, "$0 parse simple")
        .prints("p['w']")
        .prints("result['y']");
    assert_eq!(text.stdout.matches("stablehlo.multiply").count(), 1);
    shell(&folder, "$0 opt m --passes convert-type=f32:bf16:all -o m")
        .exits(1)
        .says("other types");
    shell(&folder, "$0 parse m --to bytecode -o m")
        .exits(2)
        .says("would replace");
}

#[test]
fn a_check_of_nothing_or_of_a_part_fails() {
    let folder = with_modules();
    let cut_model = b"\x08\x01\x12\x7f\x12\x10";
    let assignment = "BufferAssignment:\nallocation 0: size 8, parameter 0, shape |f32[2]|:\n \
        value: <0 x @0> (size=8,offset=0): f32[2]{0}\n";
    let stem = "dump/module_0001.m.cpu_after_optimizations";
    folder
        .write("repo/model/saved_model.pb", cut_model)
        .write("repo/m.hlo", module("", DOUBLE))
        .write(
            &format!("{stem}.txt"),
            module(", is_scheduled=true", DOUBLE),
        )
        .write(&format!("{stem}-buffer-assignment.txt"), assignment);
    for (line, words) in [
        ("migrate call.hlo --write --verify", "not run"),
        ("migrate m.hlo --write --verify", "compared nothing"),
        ("migrate repo --check", "cut short"),
        ("calls repo", "cut short"),
        ("verify repo", "cut short"),
        ("inspect repo/model", "cut short"),
        ("memory dump", "cut short"),
        ("inspect dump", "cut short"),
    ] {
        shell(&folder, &format!("$0 {line}")).exits(1).says(words);
    }
    assert_eq!(folder.read("call.hlo"), module("", CALL));
}

#[test]
fn a_flag_with_no_effect_is_an_error() {
    let folder = with_modules();
    let text = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> { return %x : tensor<2xf32> }";
    folder.write("m.mlir", text).write(
        "dump/module_0001.m.before_optimizations.txt",
        module("", DOUBLE),
    );
    let mut lines = [
        "opt m.hlo --passes dce --device cpu",
        "opt m.hlo --passes dce --timeout 9",
        "opt m.hlo --xla-flag xla_cpu_use_xnnpack=false",
        "opt m.hlo --explain",
        "opt m.hlo --passes constant-fold --load k.so",
        "opt m.hlo --passes dce --fast-math",
        "opt m.hlo --passes simplify --fold-limit 9",
        "parse m.mlir --allow-lossy",
        "compile m.hlo --seed 1 -o m.exe",
        "memory m.hlo --seed 1",
        "inspect dump --shape 2",
        "calls py:old --exclude x",
        "migrate call.hlo --allow-lossy",
        "migrate call.hlo --check --no-load",
        "compare m.hlo -d cpu --old-device cpu --new-device cpu",
    ]
    .map(str::to_owned)
    .to_vec();
    let file = "m.mlir";
    for command in [
        "run",
        "compile -o m.exe",
        "memory",
        "compare",
        "inspect",
        "graph",
        "diff m.hlo",
        "parse",
        "opt",
        "extract -i y",
        "reduce --nan",
    ] {
        lines.push(format!("{command} {file} --shape 2"));
    }
    for line in lines {
        println!("{line}");
        folder.xlatool(&words(&line)).exits(2).says("has no effect");
    }
    folder
        .xlatool(&words("migrate call.hlo --check --only scal"))
        .exits(2)
        .says("no module calls");
}

#[test]
fn a_string_stays_as_it_was_read() {
    use std::os::unix::fs::FileExt;
    let folder = scratch();
    let text = module("", &format!("{DOUBLE}{}", "\n".repeat(1 << 20)));
    let path = folder.write("m.hlo", &text).path("m.hlo");
    let source = xlatool::source::Source::read(&path).unwrap();
    let file = std::fs::File::options().write(true).open(&path).unwrap();
    file.write_all_at(&[0xff; 64], 0).unwrap();
    assert!(source.bytes() == text.as_bytes());
}
