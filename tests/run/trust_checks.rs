//! No check passes by accident, and no input is made up unasked. Each test takes one kind of fault
//! through every command that could have it.

use serde_json::Value;
use xlatool::hlo::ElementType;
use xlatool::tensor::{Archive, Scalar, Tensor};

use crate::*;

const COMPARE: &str = "--rounds 2 --no-profile";

/// Each command that takes inputs, for `m.hlo`, and the words that show that it got past them.
const COMMANDS: [(&str, &str); 8] = [
    ("run m.hlo", "out0"),
    ("compare m.hlo --rounds 2 --no-profile", "results agree"),
    ("tune m.hlo --budget 0.01", ""),
    ("speedup m.hlo --no-flags -o fast.hlo", "no change"),
    ("bisect m.hlo --over flags --crash", ""),
    ("opt m.hlo -p dce --check-equivalence", "agree"),
    ("reduce m.hlo --nan", "NaN"),
    ("extract m.hlo --scope layer -o part.hlo", "part.npz"),
];

/// `w - x`, with JAX's names. `first` is the parameter's name in the module, and its metadata.
fn difference(first: &str, metadata: &str) -> String {
    let entry = format!(
        "{first} = f32[2] parameter(0){metadata}\nx = f32[2] parameter(1), metadata={{op_name=\"x\"}}\n\
         ROOT y = f32[2] subtract({first}, x), metadata={{op_name=\"jit(f)/layer/sub\"}}"
    );
    module("", &entry)
}

fn layer() -> Scratch {
    let folder = scratch();
    folder.write("m.hlo", difference("w", ", metadata={op_name=\"p['w']\"}"));
    folder
}

fn save(folder: &Scratch, file: &str, arrays: &[(&str, f64)]) {
    let filled = |value| Tensor::from_scalars(ElementType::F32, &[2], &[Scalar::Float(value)]);
    let arrays = Vec::from_iter(
        arrays
            .iter()
            .map(|&(key, value)| (key, filled(value).unwrap())),
    );
    let named = arrays.iter().map(|(key, array)| (key.to_string(), array));
    folder.write(file, Archive::encode(named).unwrap());
}

fn line(folder: &Scratch, line: &str) -> Output {
    folder.xlatool(&words(line))
}

#[test]
fn an_expectation_covers_every_result() {
    let folder = scratch();
    let entry =
        "x = f32[2] parameter(0)\nn = f32[2] negate(x)\nROOT r = (f32[2], f32[2]) tuple(x, n)";
    folder.write("m.hlo", module("", entry));
    save(&folder, "empty.npz", &[]);
    save(&folder, "half.npz", &[("out1", -1.0)]);
    for command in ["run m.hlo -i 1", "bisect m.hlo -i 1 --over passes"] {
        for (flags, reason) in [
            ("--expect @empty.npz --expect-partial", "no array for any"),
            ("--expect _ --expect _", "no array for any"),
            ("--expect @half.npz", "nothing for out0"),
            ("--expect 1", "nothing for out1"),
        ] {
            line(&folder, &format!("{command} {flags}"))
                .exits(1)
                .says(reason);
        }
    }
    for flags in [
        "--expect _ --expect=-1",
        "--expect @half.npz --expect-partial",
    ] {
        line(&folder, &format!("run m.hlo -i 1 {flags}"))
            .succeeds()
            .prints("out1 agrees");
        line(&folder, &format!("run m.hlo -i 2 {flags}"))
            .exits(1)
            .says("differs");
    }
}

#[test]
fn a_result_that_is_all_nan_is_no_agreement() {
    let folder = scratch();
    let entry =
        "x = f32[2] parameter(0)\nn = f32[2] sqrt(x)\nROOT r = (f32[2], f32[2]) tuple(x, n)";
    folder.write("m.hlo", module("", entry));
    line(
        &folder,
        "run m.hlo -i=-1 --expect=-1 --expect nan -o want.npz",
    )
    .succeeds();
    let passing = [
        "run m.hlo --reference cpu",
        "run m.hlo --reference exact",
        "run m.hlo --expect @want.npz",
        "compare m.hlo --rounds 2 --no-profile",
        "opt m.hlo -p dce --check-equivalence",
    ];
    let searching = [
        "tune m.hlo",
        "speedup m.hlo -o fast.hlo",
        "bisect m.hlo --over passes --reference cpu",
    ];
    for command in passing.iter().chain(&searching) {
        line(&folder, &format!("{command} -i=-1"))
            .exits(1)
            .says("1 is all NaN on both sides");
    }
    for command in passing {
        line(&folder, &format!("{command} -i=-1 --allow-nan")).succeeds();
    }
    run(&module("", "ROOT r = () tuple()"), "--reference cpu")
        .exits(1)
        .says("no element to compare");
}

#[test]
fn every_time_of_a_baseline_is_compared() {
    let folder = scratch();
    let dump = |name: &str, modules: &[&str]| {
        for stem in modules {
            let file = format!("{name}/module_{stem}.before_optimizations.txt");
            folder.write(&file, module("", DOUBLE));
        }
    };
    dump("old", &["0001.jit_f", "0002.jit_g", "0003.jit_f"]);
    dump(
        "new",
        &["0001.jit_eager", "0002.jit_f", "0003.jit_g", "0004.jit_f"],
    );
    dump("other", &["0001.jit_h"]);
    let bench = |flags: &str| line(&folder, &format!("bench --max-time 0.01 {flags}"));
    bench("old -o old.json").succeeds();
    let stored = folder.read("old.json");
    // As earlier releases named them.
    let by_file = [
        ("jit_f", "0001.jit_f"),
        ("jit_g", "0002.jit_g"),
        ("jit_f#2", "0003.jit_f"),
    ]
    .iter()
    .fold(stored.clone(), |text, (name, stem)| {
        assert!(text.contains(&format!("\"{name}\"")), "{text}");
        let file = format!("\"module_{stem}.before_optimizations.txt\"");
        text.replace(&format!("\"{name}\""), &file)
    });
    folder.write("earlier.json", by_file);
    for baseline in ["old.json", "earlier.json"] {
        let report = bench(&format!("new --baseline {baseline} --format json"))
            .succeeds()
            .json();
        let has_baseline = |index: usize| report["benchmarks"][index]["baseline"].is_object();
        assert_eq!([0, 1, 2, 3].map(has_baseline), [false, true, true, true]);
    }
    let part = "new --module jit_g --baseline old.json";
    bench(&format!("{part} -o old.json"))
        .exits(1)
        .says("jit_f#2 on cpu");
    assert_eq!(folder.read("old.json"), stored);
    bench(&format!("{part} --allow-missing")).succeeds();
    bench("other --baseline old.json --allow-missing")
        .exits(1)
        .says("no benchmark matches");
}

#[test]
fn a_parameter_that_real_arrays_lack_is_an_error() {
    let folder = layer();
    save(&folder, "x.npz", &[("x", 1.0)]);
    for (command, _) in COMMANDS {
        for flags in ["--inputs x.npz", "--input x=@x.npz"] {
            line(&folder, &format!("{command} {flags}"))
                .exits(1)
                .says("no array was given for 1 parameter: p['w']");
        }
    }
    line(&folder, "run m.hlo --inputs x.npz --fill-missing")
        .succeeds()
        .says("generating 1 parameter: p['w']");
    folder.write(
        "suite.yaml",
        "benchmarks: [{module: m.hlo, input_files: [x.npz]}]",
    );
    line(&folder, "bench suite.yaml").exits(1).says("p['w']");
}

#[test]
fn captured_constants_are_not_made_up_where_they_matter() {
    let folder = scratch();
    folder.write("m.hlo", difference("Arg_0.1", ""));
    let given = COMMANDS.map(|(command, _)| format!("{command} --input 1"));
    let checked = [
        "run m.hlo --reference cpu",
        "run m.hlo --expect 1",
        "compare m.hlo",
        "tune m.hlo",
        "speedup m.hlo -o fast.hlo",
        "opt m.hlo -p dce --check-equivalence",
    ];
    for command in given.iter().map(String::as_str).chain(checked) {
        line(&folder, command)
            .exits(1)
            .says("`jax.const` parameters: Arg_0.1");
    }
    line(&folder, "run m.hlo -i Arg_0=5 -i 1 --expect 4").succeeds();
    for flags in ["", "-i 1 --fill-missing", "-i 1 --fill-elided"] {
        line(&folder, &format!("run m.hlo {flags}"))
            .succeeds()
            .says("made up");
    }
}

#[test]
fn a_checkpoint_works_as_it_is() {
    let folder = layer();
    save(&folder, "weights.npz", &[("w", 5.0), ("mask", 0.0)]);
    save(&folder, "x.npz", &[("x", 1.0)]);
    for flags in [
        "--inputs weights.npz --inputs x.npz --expect 4",
        "--inputs weights.npz -i 2 --expect 3",
        "--inputs weights.npz --inputs x.npz -i p/w=2xf32=9 --expect 8",
        "-i x=@x.npz -i 7 --expect 6",
    ] {
        line(&folder, &format!("run m.hlo {flags}")).succeeds();
    }
    for (command, shown) in COMMANDS {
        let output = line(
            &folder,
            &format!("{command} --inputs weights.npz --input 2"),
        )
        .says("no parameter for `mask` of weights.npz");
        let all = output.stdout + &output.stderr;
        assert!(
            all.contains(shown) && !all.contains("no array"),
            "{command}: {all}"
        );
    }
    for (flags, code, reason) in [
        (
            "--inputs x.npz --inputs x.npz -i 1",
            1,
            "both x.npz and x.npz hold `x`",
        ),
        ("--inputs x.npz -i 1 -i 2", 2, "NAME=SPEC"),
        ("-i y=1", 2, "`y` is not the name of one parameter"),
        ("-i x=1 -i x=2", 2, "twice"),
    ] {
        line(&folder, &format!("run m.hlo {flags}"))
            .exits(code)
            .says(reason);
    }
}

#[test]
fn compare_pairs_arrays_by_name() {
    let folder = scratch();
    for (file, [first, second], root) in [
        ("old.hlo", ["w", "x"], "w, x"),
        ("same.hlo", ["x", "w"], "w, x"),
        ("swapped.hlo", ["x", "w"], "x, w"),
        ("renamed.hlo", ["v", "x"], "v, x"),
    ] {
        let parameter = |name, number| {
            format!("{name} = f32[2] parameter({number}), metadata={{op_name=\"{name}\"}}\n")
        };
        let entry = parameter(first, 0)
            + &parameter(second, 1)
            + &format!("ROOT y = f32[2] subtract({root})");
        folder.write(file, module("", &entry));
    }
    save(&folder, "args.npz", &[("w", 5.0), ("x", 1.0)]);
    let compare = |rest: &str| line(&folder, &format!("compare {COMPARE} old.hlo {rest}"));
    compare("same.hlo --inputs args.npz").succeeds();
    compare("swapped.hlo").exits(1).says("the results differ");
    compare("renamed.hlo").succeeds();
    compare("renamed.hlo --inputs args.npz")
        .exits(1)
        .says("takes `w` where");
}

#[test]
fn one_seed_gives_the_same_inputs_in_both_languages() {
    let folder = scratch();
    for (before, root) in [
        ("", "f32[8] log(x)"),
        ("", "s32[8] divide(i, j)"),
        (
            &*format!("\n{SUM}"),
            "f32[] reduce(x, s), dimensions={0}, to_apply=sum",
        ),
    ] {
        let parameters = "x = f32[8] parameter(0)\ni = s32[8] parameter(1)\nj = s32[8] parameter(2)\ns = f32[] parameter(3)";
        folder.write(
            "m.hlo",
            module(before, &format!("{parameters}\nROOT r = {root}")),
        );
        line(&folder, "parse m.hlo --to stablehlo -o m.mlir").succeeds();
        line(&folder, "run m.hlo --seed 3 --output-dir out").succeeds();
        line(&folder, "run m.mlir --seed 3 --expect @out/out0.npy").succeeds();
    }
}

#[test]
fn a_reference_op_by_op_catches_the_optimizer() {
    let folder = scratch();
    // The standalone plugin simplifies this rounding away.
    let entry = "x = f32[2] parameter(0)\nbig = f32[] constant(12582912)\nwide = f32[2] broadcast(big), dimensions={}\n\
        up = f32[2] add(x, wide)\nROOT down = f32[2] subtract(up, wide)";
    folder.write("m.hlo", module("", entry));
    let (right, wrong) = ("run m.hlo -i 1.3 -d cpu", "run m.hlo -i 1.3 -d pjrt:cpu");
    line(&folder, &format!("{right} --reference unoptimized")).succeeds();
    line(&folder, &format!("{wrong} --reference exact:cpu")).succeeds();
    for (command, reference, finding) in [
        (
            wrong,
            "unoptimized",
            "`down` is the first instruction that differs",
        ),
        (right, "exact", "`up` adds the most error"),
    ] {
        line(
            &folder,
            &format!("{command} --reference {reference} --localize"),
        )
        .exits(1)
        .says(finding);
    }
    line(
        &folder,
        "bisect m.hlo -i 1.3 -d pjrt:cpu --over passes --reference unoptimized",
    )
    .succeeds()
    .prints("holds without the pass");
    line(&folder, "reduce m.hlo --mismatch pjrt:cpu,unoptimized")
        .succeeds()
        .prints("subtract(");
}

#[test]
fn one_device_is_the_reference_of_many() {
    let folder = scratch();
    let script = format!(
        "{}/tests/run/sharded_programs.py",
        env!("CARGO_MANIFEST_DIR")
    );
    common::finish(&mut folder.command(&common::python(), &[&script]), b"").succeeds();
    let entry = "x = f32[2] parameter(0)\nid = u32[] replica-id()\ns = f32[2] all-reduce(x), replica_groups={{0,2},{1,3}}, to_apply=sum\n\
        ROOT r = (f32[2], u32[]) tuple(s, id)";
    folder.write(
        "replicas.hlo",
        module(&format!(", replica_count=4\n{SUM}"), entry),
    );
    let files = words(
        "replicas.hlo automatic.hlo collectives.hlo control_flow.hlo \
         automatic.mlir collectives.mlir control_flow.mlir partly_manual.mlir",
    );
    for file in files {
        line(&folder, &format!("run {file} --reference unoptimized")).succeeds();
    }
    line(
        &folder,
        "run collectives.hlo --reference exact --rtol 0 --atol 0 --localize --save-repro repro",
    )
    .exits(1)
    .says("the end of a shard_map");
}

#[test]
fn json_is_the_same_from_the_cache() {
    fn keys(value: &Value, path: &str) -> Vec<String> {
        let children: Vec<(String, &Value)> = match value {
            Value::Object(fields) => fields
                .iter()
                .map(|(key, value)| (key.clone(), value))
                .collect(),
            Value::Array(items) => items
                .iter()
                .map(|item| (String::new(), item))
                .take(1)
                .collect(),
            _ => return vec![path.to_owned()],
        };
        let inner = children
            .iter()
            .map(|(key, value)| keys(value, &format!("{path}/{key}")));
        inner.flatten().collect()
    }
    let folder = layer();
    let xlatool = |line: &str| with_own_cache(&folder, line, &[]).succeeds();
    let fresh = xlatool("run m.hlo --json").json();
    xlatool("compile m.hlo -o m.exe");
    assert_eq!(fresh["cached"], false);
    assert!(fresh["memory_bytes"].as_u64() >= Some(24));
    for file in ["m.hlo", "m.exe"] {
        let loaded = xlatool(&format!("run {file} --json")).json();
        assert_eq!(loaded["cached"], true);
        assert_eq!(keys(&loaded, ""), keys(&fresh, ""));
        assert_eq!(loaded["memory_bytes"], fresh["memory_bytes"]);
    }
}
