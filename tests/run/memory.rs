//! `memory`, and `extract --scope` with real inputs. Nothing here needs the CUDA plugin.

use serde_json::{Value, json};

use crate::*;

const MIB: u64 = 1 << 20;

/// Its peak is one temporary of 16 MiB, between an argument and a result of 512 KiB each.
const ATTENTION: &str = r#"x = f32[2048,64] parameter(0)
    scores = f32[2048,2048] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1},
      metadata={op_name="net/attention/dot_general" source_file="net.py" source_line=7}
    ROOT mixed = f32[2048,64] dot(scores, x), lhs_contracting_dims={1}, rhs_contracting_dims={0},
      metadata={op_name="net/mix/dot_general" source_file="net.py" source_line=8}"#;

fn memory(text: &str, flags: &str) -> Output {
    scratch().pipe(&words(&format!("memory - {flags}")), text)
}

/// A folder with XLA's `dump` of the attention module, as `text` or as `proto`.
fn dumped(form: &str) -> Scratch {
    let folder = scratch();
    let flags = format!("--xla-flag xla_dump_to=dump --xla-flag xla_dump_hlo_as_{form}=true");
    folder
        .write("m.hlo", module("", ATTENTION))
        .xlatool(&words(&format!(
            "compile m.hlo --no-cache -o m.exe {flags}"
        )))
        .succeeds();
    folder
}

/// A dump with this module and this buffer assignment.
fn written_dump(text: &str, assignment: &str) -> Scratch {
    let folder = scratch();
    let stem = "dump/module_0000.m.cpu_after_optimizations";
    folder
        .write(&format!("{stem}.txt"), text)
        .write(&format!("{stem}-buffer-assignment.txt"), assignment);
    folder
}

#[track_caller]
fn assert_is_attention(report: &Value) {
    let largest = &report["buffers"][0];
    assert_eq!(largest["bytes"], 16 * MIB);
    assert_eq!(
        ["shape", "kind", "scope", "source"].map(|key| &largest[key]),
        ["f32[2048,2048]", "temporary", "net/attention", "net.py:7"]
    );
    assert_eq!(
        [&report["argument_bytes"], &report["result_bytes"]],
        [MIB / 2; 2]
    );
    assert_eq!(report["peak_at"]["live_bytes"], 17 * MIB);
    let peak = report["peak_bytes"].as_u64().unwrap();
    assert!((17 * MIB..18 * MIB).contains(&peak), "{peak}");
}

#[test]
fn compiling_finds_the_peak_and_its_line() {
    let text = module("", ATTENTION);
    assert_is_attention(&memory(&text, "--json").succeeds().json());
    memory(&text, "--top 1")
        .succeeds()
        .prints("net.py:7")
        .prints("and 2 more");
}

#[test]
fn a_dump_is_read_with_no_compiler() {
    for form in ["text", "proto"] {
        let folder = dumped(form);
        let mut command = folder.command(common::BINARY, &words("memory dump --json"));
        command.env("XLATOOL_CPU_PLUGIN", "missing.so");
        let report = common::finish(&mut command, b"").succeeds().json();
        assert_is_attention(&report);
        assert_eq!(report["plugin"], Value::Null);
        let overview = folder
            .xlatool(&words("inspect dump --json"))
            .succeeds()
            .json();
        assert_eq!(overview["modules"][0]["peak_bytes"], report["peak_bytes"]);
    }
}

#[test]
fn buffers_are_summed_and_a_limit_is_a_gate() {
    let folder = dumped("text");
    let memory = |flags: &str| folder.xlatool(&words(&format!("memory dump {flags}")));
    for (by, key) in [("line", "net.py:7"), ("scope", "net/attention")] {
        let groups = &memory(&format!("--by {by} --json")).succeeds().json()["groups"];
        assert_eq!(
            groups[0],
            json!({"key": key, "bytes": 16 * MIB, "buffers": 1})
        );
    }
    memory("--by line").succeeds().prints("(arguments)");
    memory("--limit 20M").succeeds();
    memory("--limit 10M")
        .exits(1)
        .prints("net.py:7")
        .says("above the limit");
}

#[test]
fn an_argument_that_could_be_donated_is_pointed_out() {
    let entry = "x = f32[1048576] parameter(0)\nROOT y = f32[1048576] add(x, x)";
    memory(&module("", entry), "")
        .succeeds()
        .prints("Donating 1 argument could save up to 4");
    let donated = module(", input_output_alias={ {}: (0, {}, may-alias) }", entry);
    let report = memory(&donated, "--json").succeeds().json();
    assert_eq!(report["donatable"], json!([]));
    assert_eq!(report["peak_bytes"], 4 * MIB);
}

#[test]
fn a_copy_in_a_loop_is_pointed_out() {
    // Two arrays that swap places cannot both stay where they are.
    let state = "(s32[], f32[1048576], f32[1048576])";
    let computations = format!(
        "
        more {{
          s = {state} parameter(0)
          i = s32[] get-tuple-element(s), index=0
          n = s32[] constant(9)
          ROOT goes_on = pred[] compare(i, n), direction=LT
        }}
        swap {{
          t = {state} parameter(0)
          j = s32[] get-tuple-element(t), index=0
          a = f32[1048576] get-tuple-element(t), index=1
          b = f32[1048576] get-tuple-element(t), index=2
          one = s32[] constant(1)
          next = s32[] add(j, one)
          ROOT swapped = {state} tuple(next, b, a)
        }}"
    );
    let entry = format!(
        "first = {state} parameter(0)\nROOT last = {state} while(first), condition=more, body=swap"
    );
    memory(&module(&computations, &entry), "")
        .succeeds()
        .prints("Loops copy");
}

#[test]
fn a_missing_kernel_is_stubbed() {
    let entry = r#"x = f32[1048576] parameter(0)
        ROOT y = f32[1048576] custom-call(x), custom_call_target="absent", api_version=API_VERSION_TYPED_FFI"#;
    let output = memory(&module("", entry), "--json")
        .succeeds()
        .says("stubbed")
        .says("absent");
    assert_eq!(output.json()["peak_bytes"], 8 * MIB);
}

#[test]
fn sharded_cudnn_attention_has_a_stand_in_that_stays_sharded() {
    let (query, key) = ("bf16[8,256,4,64]", "bf16[8,256,2,64]");
    let split = "sharding={devices=[2,1,2,1]<=[4]}";
    let call = |more: &str| {
        format!(
            r#"custom-call(q, k, v, e, e, e, e, e, e, e{more}), custom_call_target="CustomSPMDPartitioning""#
        )
    };
    let entry = format!(
        "q = {query} parameter(0), {split}
        k = {key} parameter(1), {split}
        v = {key} parameter(2), {split}
        e = bf16[0] constant({{}})
        forward = ({query}, f32[8,4,256]) {}
        o = {query} get-tuple-element(forward), index=0
        sums = f32[8,4,256] get-tuple-element(forward), index=1
        ROOT backward = ({query}, {key}, {key}) {}",
        call(""),
        call(", sums, o, o")
    );
    let text = module(
        ", num_partitions=4, allow_spmd_sharding_propagation_to_output={true}",
        &entry,
    );
    let report = memory(&text, "--json").succeeds().says("stand-in").json();
    assert_eq!(report["argument_bytes"], MIB / 2);
    assert!(report["peak_bytes"].as_u64().unwrap() < 3 * MIB, "{report}");
    run(&text, "").exits(1);
}

#[test]
fn the_page_keeps_names_as_text() {
    let name = r#"</script><!--<b id="x">'&/*DATA*/"#;
    let text = module("", &ATTENTION.replace("net.py", &name.replace('"', "\\\"")));
    let folder = scratch();
    folder
        .pipe(&words("memory - -o page.html"), text)
        .succeeds();
    let page = folder.read("page.html");
    assert_eq!(page.matches("</script>").count(), 2);
    assert!(!page.contains("<!--") && !page.contains("://"));
    let data = page.split("application/json\">").nth(1).unwrap();
    let data: Value = serde_json::from_str(data.split("</script>").next().unwrap()).unwrap();
    assert_eq!(data["buffers"][0][0], 16 * MIB);
    assert_eq!(data["buffers"][0][3], format!("{name}:7"));
}

#[test]
fn a_page_without_metadata_goes_by_op() {
    let folder = scratch();
    folder
        .pipe(&words("memory - -o page.html"), module("", DOUBLE))
        .succeeds();
    assert!(folder.read("page.html").contains(r#""by":"op""#));
}

#[test]
fn an_unknown_card_lists_the_known_ones() {
    let text = module("", DOUBLE);
    memory(&text, "--target h1000")
        .exits(2)
        .says("a100")
        .says("b200");
    memory(&text, "--target h100 --topology 8")
        .exits(2)
        .says("HOSTSxCARDS");
    memory(&text, "--topology 1x8").exits(2).says("--target");
}

#[test]
fn a_dumps_card_decides_whether_it_fits() {
    let folder = written_dump(
        &module(", is_scheduled=true", DOUBLE),
        "allocation 0: size 8, parameter 0:\n value: <0 x @0> (size=8,offset=0): f32[2]\n\
         allocation 1: size 8, maybe-live-out:\n value: <1 y @0> (size=8,offset=0): f32[2]\n\
         allocation 2: size 64, color 5, preallocated-temp:\n",
    );
    for (bytes, verdict, code) in [
        (100, "fits: 16%", 0),
        (20, "MEM_FRACTION", 0),
        (16, "CUDA needs some", 1),
        (8, "does not fit: 200%", 1),
    ] {
        let config = format!("gpu_device_info {{ device_memory_size: {bytes} }}");
        folder
            .write("dump/module_0000.m.gpu_target_config.pbtxt", config)
            .xlatool(&words("memory dump"))
            .exits(code)
            .prints(verdict)
            .prints("on the host");
    }
}

#[test]
fn a_tpus_on_chip_memory_is_no_part_of_the_peak() {
    let folder = scratch();
    let stem = "dump/module_0003.jit_step.cl_812345678.after_optimizations";
    let entry = "x = f32[2]{0:T(128)} parameter(0)\nROOT y = f32[2]{0:T(128)} add(x, x)";
    folder
        .write(&format!("{stem}.txt"), module(", is_scheduled=true", entry))
        .write(
            &format!("{stem}-buffer-assignment.txt"),
            "allocation 0: size 512, parameter 0:\n value: <0 x @0> (size=512,offset=0): f32[2]\n\
         allocation 1: size 512, maybe-live-out:\n value: <1 y @0> (size=512,offset=0): f32[2]\n\
         allocation 2: size 4096, color 1, preallocated-temp:\n",
        );
    let report = folder
        .xlatool(&words("memory dump --module step --json"))
        .succeeds()
        .json();
    assert_eq!(
        [&report["peak_bytes"], &report["on_chip_bytes"]],
        [1024, 4096]
    );
}

#[test]
fn the_page_quotes_only_python_files() {
    let folder = scratch();
    let entry = ATTENTION.replace("net.py\" source_line=8", "key.txt\" source_line=1");
    folder
        .write("net.py", "\n".repeat(6) + "  scores = x @ x.T\n")
        .write("key.txt", "secret\n");
    folder
        .pipe(&words("memory - -o page.html"), module("", &entry))
        .succeeds();
    let page = folder.read("page.html");
    assert!(page.contains(r#""net.py:7":"scores = x @ x.T""#) && !page.contains("secret"));
}

#[test]
fn a_damaged_assignment_is_an_error() {
    let text = module(", is_scheduled=true", DOUBLE);
    for (assignment, words) in [
        ("allocation 0: size 8, parameter 0:", "cut short"),
        (
            "allocation 0: size many:\n",
            "not a line of a buffer assignment",
        ),
        (
            "allocation 0: size 8:\n value: <0 z @0> (size=8,offset=0): f32[2]\n",
            "another module",
        ),
    ] {
        written_dump(&text, assignment)
            .xlatool(&["memory", "dump"])
            .exits(1)
            .says(words);
    }
}

#[test]
fn a_wide_tuple_takes_linear_time() {
    const WIDTH: usize = 30_000;
    let shapes = vec!["f32[2]"; WIDTH].join(", ");
    let mut entry = format!("p = ({shapes}) parameter(0)\n");
    let mut assignment = String::new();
    for i in 0..WIDTH {
        entry +=
            &format!("e{i} = f32[2] get-tuple-element(p), index={i}\nc{i} = f32[2] copy(e{i})\n");
        assignment += &format!(
            "allocation {}: size 8, parameter 0:\n value: <0 p{{{i}}} @0> (size=8,offset=0): f32[2]\n\
             allocation {}: size 8:\n value: <0 c{i} @0> (size=8,offset=0): f32[2]\n",
            2 * i,
            2 * i + 1
        );
    }
    let folder = written_dump(&module(", is_scheduled=true", &entry), &assignment);
    // It is CPU time that is limited, since other tests share the machine.
    let line = format!(
        "ulimit -t 20; '{}' memory dump --json -o page.html",
        common::BINARY
    );
    let report = common::finish(&mut folder.command("sh", &["-c", &line]), b"")
        .succeeds()
        .json();
    assert_eq!(report["peak_at"]["live_bytes"], 8 * (WIDTH + 1));
}

#[test]
fn a_run_that_is_out_of_memory_shows_the_largest_buffers() {
    // 256 TiB are more than a process can address.
    let entry = ATTENTION.replace("2048", "8388608").replace(",64]", ",2]");
    run(&module("", &entry), "-i 1")
        .exits(1)
        .says("f32[8388608,8388608]")
        .says("net.py:7");
}

#[test]
fn a_layer_is_cut_out_with_the_values_that_enter_it() {
    let entry = r#"x = f32[2] parameter(0)
        a = f32[2] add(x, x), metadata={op_name="jit(f)/jvp(layer_0)/add"}
        b = f32[2] multiply(a, a), metadata={op_name="jit(f)/jvp(layer_1)/mlp/mul"}
        c = f32[2] add(b, a), metadata={op_name="jit(f)/jvp(layer_1)/add"}
        ROOT d = f32[2] negate(c), metadata={op_name="jit(f)/jvp(layer_10)/neg"}"#;
    let folder = scratch();
    folder
        .write("m.hlo", module("", entry))
        .write("double.hlo", module("", DOUBLE));
    let xlatool = |line: &str| folder.xlatool(&words(line));
    xlatool("run double.hlo -i 0.5,1 --output args.npz").succeeds();
    for (scope, expected) in [
        ("layer_1", "6,20"),
        ("jvp(layer_1)", "6,20"),
        ("*/ml?", "4,16"),
    ] {
        xlatool(&format!(
            "extract m.hlo --scope {scope} --inputs args.npz -o part.hlo"
        ))
        .succeeds();
        xlatool(&format!(
            "run part.hlo --inputs part.npz --expect {expected}"
        ))
        .succeeds();
    }
    xlatool("extract m.hlo --scope layer_7")
        .exits(1)
        .says("--by scope");
    xlatool("extract m.hlo --scope layer_1 --inputs args.npz -o args.hlo")
        .exits(2)
        .says("would replace");
}

#[test]
fn a_scope_that_branches_divide_needs_a_choice() {
    let branches = r#"
        dear {
          a = f32[2] parameter(0)
          b = f32[2] multiply(a, a), metadata={op_name="f/cond/cell/mul"}
          ROOT c = f32[2] multiply(b, b), metadata={op_name="f/cond/cell/mul"}
        }
        cheap {
          d = f32[2] parameter(0)
          ROOT e = f32[2] negate(d), metadata={op_name="f/cond/other/neg"}
        }"#;
    let entry = r#"p = pred[] parameter(0)
        x = f32[2] parameter(1)
        y = f32[2] sine(x), metadata={op_name="f/cell/sin"}
        ROOT z = f32[2] conditional(p, y, y), true_computation=dear, false_computation=cheap,
          metadata={op_name="f/cond"}"#;
    let extract = |flags: &str| {
        let line = format!("extract - --scope {flags}");
        scratch().pipe(&words(&line), module(branches, entry))
    };
    extract("cell").exits(1).says("--computation dear");
    extract("cell -c dear").succeeds().prints("multiply(");
    extract("other").succeeds().prints("negate(");
    extract("cond").succeeds().prints("conditional(");
    extract("other -c dear").exits(1).says("nothing in `dear`");
}

#[test]
fn a_whole_argument_is_advised_for_donation() {
    let entry = r#"x = f32[262144] parameter(0), metadata={op_name="x"}
        a = f32[262144] parameter(1), metadata={op_name="w[0]"}
        b = f32[262144] parameter(2), metadata={op_name="w[1]"}
        c = f32[262144] add(a, x)
        d = f32[262144] multiply(b, x)
        ROOT t = (f32[262144], f32[262144]) tuple(c, d)"#;
    let report = memory(&module("", entry), "--json").succeeds().json();
    let advised = report["donatable"].as_array().unwrap();
    let names = Vec::from_iter(advised.iter().map(|buffer| &buffer["name"]));
    assert_eq!(names, ["w[0]", "w[1]"]);
}

#[test]
fn a_donated_argument_counts_while_its_memory_is_idle() {
    let text = r#"HloModule m, is_scheduled=true
        ENTRY e {
          w = f32[4] parameter(0), metadata={op_name="w"}
          a = f32[4] copy(w)
          b = f32[4] negate(a)
          c = f32[4] add(a, b)
          ROOT d = f32[4] negate(c)
        }"#;
    let assignment = "allocation 0: size 16, parameter 0, maybe-live-out:
 value: <0 w @0> (size=16,offset=0): f32[4]
 value: <4 d @0> (size=16,offset=0): f32[4]
allocation 1: size 48, preallocated-temp:
 value: <1 a @0> (size=16,offset=0): f32[4]
 value: <2 b @0> (size=16,offset=16): f32[4]
 value: <3 c @0> (size=16,offset=32): f32[4]
";
    let report = written_dump(text, assignment)
        .xlatool(&words("memory dump --by role --json"))
        .succeeds()
        .json();
    assert_eq!(report["peak_at"]["live_bytes"], 64);
    assert_eq!(report["groups"][1]["key"], "w");
}

#[test]
fn an_all_reduce_of_concatenated_arrays_lists_them() {
    let sum =
        "\nsum {\na = f32[] parameter(0)\nb = f32[] parameter(1)\nROOT c = f32[] add(a, b)\n}";
    let entry = r#"x = f32[4,2,3] parameter(0)
        y = f32[5] parameter(1)
        zero = f32[] constant(0)
        r = f32[2,3] reduce(x, zero), dimensions={0}, to_apply=sum, metadata={op_name="up/dot_general"}
        flat = f32[6] bitcast(r)
        all = f32[11] concatenate(flat, y), dimensions={0}
        ROOT s = f32[11] all-reduce(all), replica_groups={{0,1}}, to_apply=sum"#;
    scratch()
        .pipe(&words("inspect - --collectives"), module(sum, entry))
        .succeeds()
        .prints("up/dot_general +1")
        .prints("up/dot_general f32[2,3]")
        .prints("a product contracts");
}
