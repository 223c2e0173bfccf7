//! Other producers' modules, in every command.

use crate::common::testdata;
use crate::*;

/// The flags that a command needs beside the file, which is `FILE`. `None` for one that reads no
/// module.
const COMMANDS: [(&str, Option<&str>); 29] = [
    (
        "run",
        Some("FILE -i 4xf32=1,2,3,4 --expect 4xf32=2,4,6,8 --rtol 0 --atol 0"),
    ),
    ("compile", Some("FILE --emit optimized-hlo")),
    ("bench", Some("suite.yaml --max-time 0.01")),
    ("parse", Some("FILE --to proto -o converted.pb")),
    ("verify", Some("FILE")),
    ("opt", Some("FILE --passes simplify --to hlo")),
    ("inspect", Some("FILE")),
    ("diff", Some("FILE FILE")),
    ("graph", Some("FILE")),
    ("calls", Some("FILE")),
    ("migrate", Some("FILE --to typed-ffi --diff")),
    ("extract", Some("FILE --computation ENTRY --to hlo")),
    ("reduce", Some("FILE --test true --to hlo")),
    ("memory", Some("FILE")),
    ("compare", Some("FILE --rounds 2 --no-profile")),
    (
        "bisect",
        Some("FILE --over flags --xla-flag xla_cpu_enable_fast_math=true --test sh<precise"),
    ),
    ("tune", Some("FILE --try xla_cpu_prefer_vector_width=128")),
    ("lint", Some("FILE")),
    ("speedup", Some("FILE --no-flags -o fast")),
    ("capture", None),
    ("apply", None),
    ("adopt", None),
    ("port", None),
    ("trampolines", None),
    ("devices", None),
    ("cache", None),
    ("setup", None),
    ("completions", None),
    ("help", None),
];

/// These take a whole file, so they need no flag to choose a module or its shapes.
const WHOLE_FILE: [&str; 3] = ["verify", "calls", "migrate"];

/// Each doubles 1, 2, 3, 4. With it, the flags that choose its module or its shapes.
const FORMS: [(&str, &str); 10] = [
    ("arith.mlir", ""),
    ("foreign.mlir", ""),
    ("graphs.log", "--module second"),
    ("lists-of-2023.mlir", ""),
    ("mhlo.mlir", ""),
    ("modules.log", "--module 2"),
    ("quantized.mlir", ""),
    ("resource.mlir", ""),
    ("symbolic.mlir", "--shape 4"),
    ("tpu.hlo", ""),
];

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    Vec::from_iter(std::collections::BTreeSet::from_iter(items))
}

#[test]
fn the_table_has_every_command_and_every_file() {
    let help = scratch().xlatool(&["--help"]).succeeds().stdout;
    let listed = help.split("Options:\n").next().unwrap();
    let names = listed
        .lines()
        .filter(|line| line.starts_with("  ") && !line.starts_with("   "));
    let names = names
        .map(|line| line.split_whitespace().next().unwrap())
        .chain(["help"]);
    assert_eq!(sorted(names), sorted(COMMANDS.map(|(name, _)| name)));
    let files = std::fs::read_dir(testdata("producers")).unwrap();
    let files = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    assert_eq!(sorted(files), FORMS.map(|(file, _)| file));
}

#[test]
fn every_command_takes_every_form() {
    let mut failures = Vec::new();
    for (file, choice) in FORMS {
        let folder = scratch();
        folder.write(
            file,
            std::fs::read(testdata(&format!("producers/{file}"))).unwrap(),
        );
        let suite = format!("benchmarks: [{{module: {file}, inputs: [4xf32=1]}}]");
        folder.write("suite.yaml", suite);
        folder.write(
            "precise",
            "case $XLA_FLAGS in *fast_math=true*) exit 1;; esac",
        );
        let hlo = folder
            .xlatool(&words(&format!("parse {file} --to hlo {choice}")))
            .stdout;
        let entry = hlo.split("ENTRY ").nth(1).unwrap_or("main ");
        let entry = entry.trim_start_matches('%').split(' ').next().unwrap();
        let reading = COMMANDS
            .into_iter()
            .filter_map(|(name, flags)| Some((name, flags?)));
        let mut lines: Vec<String> = Vec::new();
        for (name, flags) in reading {
            // A module that a compiler has optimized cannot be rewritten.
            if file == "tpu.hlo" && ["lint", "speedup"].contains(&name) {
                continue;
            }
            let choice = if WHOLE_FILE.contains(&name) {
                ""
            } else {
                choice
            };
            // A suite's inputs have the shapes.
            let is_suite = name == "bench" && choice.starts_with("--shape");
            let choice = if is_suite { "" } else { choice };
            let flags = flags.replace("FILE", file).replace("ENTRY", entry);
            lines.push(format!("{name} {flags} {choice}"));
        }
        lines.push("run converted.pb -i 4xf32=1,2,3,4 --expect 4xf32=2,4,6,8".into());
        for line in lines {
            let output = folder.xlatool(&words(&line));
            if output.code != Some(0) {
                failures.push(format!("{line}\n{}", output.stderr));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_log_lists_its_modules_and_errors_keep_their_lines() {
    let folder = scratch();
    let log = std::fs::read_to_string(testdata("producers/graphs.log")).unwrap();
    folder
        .write("log", &log)
        .write("bad", log.replace("add(x, x)", "add(x, z)"));
    folder
        .xlatool(&["run", "log"])
        .exits(1)
        .says("2 modules")
        .says("2 second");
    folder
        .xlatool(&words("inspect log --module third"))
        .exits(1)
        .says("1 first");
    folder.xlatool(&["calls", "log"]).succeeds().prints("scale");
    folder.xlatool(&["verify", "bad"]).exits(1).says("bad:18:");
}

#[test]
fn a_tiled_bitcast_follows_the_memory() {
    // In tiles of 2x2, with padding, the memory is 1 2 4 5 3 0 6 0.
    let entry = "x = f32[2,3]{1,0:T(2,2)} parameter(0)
        b = f32[2,3]{0,1:T(2,2)} bitcast(x)
        flat = f32[7]{0:T(8)} bitcast(x)
        part = f32[5]{0:T(8)} slice(flat), slice={[0:5]}
        column = f32[2,2]{1,0:T(2,2)} slice(b), slice={[0:2], [0:2]}
        ROOT r = (f32[5]{0:T(8)}, f32[2,2]{1,0:T(2,2)}) tuple(part, column)";
    let flags = "-i 1,2,3,4,5,6 --expect 1,2,4,5,3 --expect 1,4,2,5";
    run(&module(", is_scheduled=true", entry), flags).succeeds();
}

#[test]
fn a_tpus_halves_of_a_long_integer_join_again() {
    let entry = r#"x = s64[2]{0:T(128)} parameter(0)
        low = u32[2]{0:T(128)} custom-call(x), custom_call_target="X64SplitLow"
        high = u32[2]{0:T(128)} custom-call(x), custom_call_target="X64SplitHigh"
        ROOT r = s64[2]{0:T(128)} custom-call(high, low), custom_call_target="X64Combine""#;
    let flags = "--input=-2,4294967298 --expect=-4294967297,8589934593";
    run(&module(", is_scheduled=true", entry), flags).succeeds();
}

#[test]
fn another_devices_built_in_is_named_and_can_be_stubbed() {
    let call = r#"ROOT y = f32[4] custom-call(x), custom_call_target="ResizeNearest""#;
    let text = module("", &format!("x = f32[2] parameter(0)\n{call}"));
    run(&text, "").exits(1).says("a TPU").says(":4:");
    let stubbed = scratch()
        .pipe(&words("opt - --passes stub-custom-calls"), &text)
        .succeeds();
    run(&stubbed.stdout, "--expect 0").succeeds();
}

#[test]
fn quantizing_rounds_to_even_and_saturates() {
    let text = "!q = tensor<5x!quant.uniform<i8<-100:100>:f32, 3.0:1>>
        func.func @main(%x: tensor<5xf32>) -> !q {
          %q = stablehlo.uniform_quantize %x : (tensor<5xf32>) -> !q
          return %q : !q
        }";
    run(text, "--input=1.5,4.5,7.5,-1e9,1e9 --expect 2,2,4,-100,100").succeeds();
}

#[test]
fn an_elided_resource_is_an_elided_constant() {
    let whole = std::fs::read_to_string(testdata("producers/resource.mlir")).unwrap();
    let without_blob = whole.split("{-#").next().unwrap();
    let marked = without_blob.replace("torch_tensor_4_torch.float32", "__elided__");
    for text in [without_blob, &marked] {
        run(text, "").exits(1).says("elided");
        run(text, "--fill-elided").succeeds().says("made up");
        scratch()
            .pipe(&["inspect", "-"], text)
            .succeeds()
            .prints("elided");
    }
}

#[test]
fn weights_and_old_syntax_run_without_mlir() {
    for file in ["resource.mlir", "lists-of-2023.mlir", "mhlo.mlir"] {
        let text = std::fs::read_to_string(testdata(&format!("producers/{file}"))).unwrap();
        run(&text, "-i 1,2,3,4 --expect 2,4,6,8").succeeds();
    }
}

#[test]
fn verify_names_a_missing_mesh_or_axis() {
    let verify = |text: &str| scratch().pipe(&["verify", "-"], text);
    let mlir = r#"sdy.mesh @grid = <["rows"=2]>
        func.func @main(%x: tensor<4xf32> {sdy.sharding = #sdy.sharding<@grid, [{"rows"}]>}) -> tensor<4xf32> {
          return %x : tensor<4xf32>
        }"#;
    let mlir = format!("module {{ {mlir} }}");
    verify(&mlir).succeeds();
    verify(&mlir.replace("<@grid", "<@grit"))
        .exits(1)
        .says("no mesh @grit");
    verify(&mlir.replace("{\"rows", "{\"cols"))
        .exits(1)
        .says("no axis \"cols\"");
    let entry = r##"ROOT x = f32[4] parameter(0), frontend_attributes={xla.sdy.sharding="#sdy.sharding<@grid, [{}]>"}"##;
    verify(&module("", entry)).exits(1).says("no mesh @grid");
}

#[test]
fn a_call_of_version_0_has_an_original_kernel() {
    let folder = scratch();
    let kernel = r#"extern "C" void negate(float* out, const float** in) { *out = -*in[0]; }"#;
    let call = r#"ROOT y = f32[] custom-call(x), custom_call_target="negate", api_version=API_VERSION_UNSPECIFIED"#;
    folder.write("k.cc", kernel).write(
        "m.hlo",
        module("", &format!("x = f32[] parameter(0)\n{call}")),
    );
    common::finish(
        &mut folder.command("c++", &words("-shared -fPIC k.cc -o k.so")),
        b"",
    )
    .succeeds();
    folder
        .xlatool(&words("run m.hlo --load ./k.so -i 3 --expect=-3"))
        .succeeds();
}

#[test]
fn a_written_proto_has_small_ids_and_an_empty_literal_is_elided() {
    let folder = scratch();
    let text = module("", "ROOT c = f32[] constant(7)");
    let proto = folder
        .pipe(&words("parse - --to pbtxt"), text)
        .succeeds()
        .stdout;
    let ids = proto
        .lines()
        .filter_map(|line| line.trim().strip_prefix("id: "));
    assert!(ids.map(|id| id.parse::<i64>().unwrap()).max().unwrap() < 10);
    let emptied: Vec<&str> = proto
        .lines()
        .filter(|line| !line.contains("f32s"))
        .collect();
    run(&emptied.join("\n"), "").exits(1).says("elided");
}

#[test]
fn an_artifact_that_names_mlir_as_its_producer_is_read() {
    let mut artifact = std::fs::read(testdata("released/stablehlo/0.9.0.mlirbc")).unwrap();
    let start = artifact
        .windows(11)
        .position(|part| part == b"StableHLO_v")
        .unwrap();
    // Of the same length, since sections are aligned.
    artifact[start..start + 11].copy_from_slice(b"MLIRxx-trun");
    scratch()
        .pipe(&["run", "-"], artifact)
        .succeeds()
        .prints("out0");
}

#[test]
fn an_export_without_its_platform_check_runs_anywhere() {
    let script = "import jax, numpy as np
for name, checks in [('free', [jax.export.DisabledSafetyCheck.platform()]), ('bound', [])]:
    export = jax.export.export(jax.jit(lambda x: 2 * x), platforms=['tpu'], disabled_checks=checks)
    open(name, 'wb').write(export(np.float32(1)).serialize())";
    let folder = scratch();
    common::finish(&mut folder.command(&common::python(), &["-c", script]), b"").succeeds();
    folder
        .xlatool(&words("run free -i 2 --expect 4"))
        .succeeds();
    folder
        .xlatool(&words("run bound"))
        .exits(1)
        .says("exported for tpu");
}
