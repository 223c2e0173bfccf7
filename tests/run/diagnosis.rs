//! Why it is slow, why it changed, and why it is wrong.

use serde_json::{Value, json};

use crate::*;

const LOSES_NANS: &str = "xla_cpu_enable_fast_min_max=true";
const MAXIMUM: &str =
    "x = f32[64] parameter(0)\ny = f32[64] parameter(1)\nROOT m = f32[64] maximum(y, x)";
const WITH_A_NAN: &str = "-i 64xf32=nan -i 64xf32=1";

/// A folder with the modules of `testdata/diagnosis`.
struct Examples(Scratch);

impl Examples {
    fn new() -> Self {
        let folder = scratch();
        for name in ["rank.hlo", "rank_top_k.hlo", "drain.hlo", "third.hlo"] {
            let path = common::testdata(&format!("diagnosis/{name}"));
            folder.write(name, std::fs::read(path).unwrap());
        }
        folder.write("maximum.hlo", module("", MAXIMUM));
        folder.write("double.hlo", module("", DOUBLE));
        Self(folder)
    }

    fn xlatool(&self, line: &str) -> Output {
        self.0.xlatool(&words(line))
    }

    fn json(&self, line: &str) -> Value {
        self.xlatool(&format!("{line} --json")).succeeds().json()
    }
}

fn rows(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn total_ms(list: &Value) -> f64 {
    rows(list).iter().map(|row| number(&row["ms"])).sum()
}

#[track_caller]
fn assert_close(a: f64, b: f64) {
    assert!((a / b - 1.0).abs() < 1e-6, "{a} is not {b}");
}

#[test]
fn a_profile_gives_each_instruction_its_line_and_its_work() {
    let examples = Examples::new();
    let profile = &examples.json("run rank.hlo --profile trace.json --by line")["profile"];
    let instructions = rows(&profile["instructions"]);
    let of_op = |op: &str| instructions.iter().find(|row| row["op"] == op).unwrap();
    assert_eq!(of_op("sort")["source"], "model.py:9");
    assert_eq!(of_op("dot")["scope"], "jit(rank)/score");
    assert!(number(&of_op("dot")["flops"]) >= 2.0 * 128.0 * 256.0 * 512.0);
    assert!(instructions.is_sorted_by(|a, b| number(&a["ms"]) >= number(&b["ms"])));
    assert_eq!(rows(&profile["groups"]).len(), 2);
    assert_close(total_ms(&profile["groups"]), number(&profile["device_ms"]));
    let [all, overlap, unexplained, measured] = ["device", "overlap", "unexplained", "measured"]
        .map(|part| number(&profile[format!("{part}_ms")]));
    assert_close(all - overlap + unexplained, measured);
    let mut shares = instructions.iter().map(|row| &row["compute_share"]);
    assert!(shares.all(|share| number(share) <= 1.0));
    let trace: Value = serde_json::from_str(&examples.0.read("trace.json")).unwrap();
    assert!(
        rows(&trace["traceEvents"])
            .iter()
            .any(|event| event["ph"] == "X")
    );

    examples
        .xlatool("run rank.hlo --profile trace.json --by scope")
        .succeeds()
        .prints("jit(rank)/score")
        .prints("not explained")
        .prints("With a source line: 100.0%");
    examples
        .xlatool("run rank.hlo --by op")
        .exits(2)
        .says("--profile");
}

#[test]
fn a_loop_is_profiled_by_the_instructions_inside_it() {
    let examples = Examples::new();
    // Otherwise a loop this small becomes one kernel.
    let apart = "--xla-flag xla_disable_hlo_passes=small-while-loop-hoisting";
    let line = format!("run drain.hlo -d jax:cpu --profile trace.json {apart}");
    let profile = &examples.json(&line)["profile"];
    let instructions = rows(&profile["instructions"]);
    let step = instructions
        .iter()
        .find(|row| row["source"] == "model.py:21" && row["op"] != "copy");
    assert_close(number(&step.unwrap()["launches"]), 10.0);
    assert!(instructions.iter().all(|row| row["op"] != "while"));
}

#[test]
fn a_graph_is_coloured_by_a_profile() {
    let examples = Examples::new();
    examples
        .xlatool("run rank.hlo -d jax:cpu --profile trace.json")
        .succeeds();
    examples
        .xlatool("graph rank.hlo --profile trace.json -o timed.html")
        .succeeds()
        .says("the times are of the optimized `jit_rank`");
    let page = examples.0.read("timed.html");
    assert!(page.contains("wrapped_tanh") && (page.contains(" ms") || page.contains(" µs")));
    assert!(page.contains(r#""scopes":["score"]"#), "{page}");
    examples.0.write("other.json", r#"{"traceEvents": []}"#);
    examples
        .xlatool("graph rank.hlo --profile other.json -o no.html")
        .exits(1)
        .says("is not a profile");
}

#[test]
fn the_time_of_compiling_is_split_into_phases_and_passes() {
    let examples = Examples::new();
    for device in ["cpu", "pjrt:cpu"] {
        let times = examples.json(&format!("compile rank.hlo -d {device} --time-passes"));
        // Code generation is what the others leave, so nothing is left if they count a pass twice.
        for phase in ["import_ms", "passes_ms", "code_generation_ms"] {
            assert!(number(&times[phase]) > 0.0, "{phase}: {times}");
        }
        assert_eq!(times["autotuning_ms"], 0.0);
        let runs = |name: &str| {
            let pass = rows(&times["passes"])
                .iter()
                .find(|row| row["name"] == name);
            pass.map(|pass| number(&pass["runs"]))
        };
        assert!(runs("algsimp") > Some(1.0));
        assert_eq!(runs("copy-insertion"), Some(1.0));
        // A pipeline is no pass.
        assert_eq!(runs("simplification"), None);
        let kernels = rows(&times["kernels"]);
        let tanh = kernels.iter().find(|row| row["kernel"] == "wrapped_tanh");
        assert_eq!(tanh.unwrap()["source"], "model.py:7");
        assert_close(total_ms(&times["lines"]), total_ms(&times["kernels"]));
    }
    examples
        .xlatool("compile rank.hlo --time-passes")
        .succeeds()
        .prints("code generation");
}

#[test]
fn a_compilation_that_times_out_has_its_times_so_far() {
    // Each link is a kernel of its own, which takes minutes in all.
    let link = |n: usize| {
        let next = n + 1;
        format!(
            "c{n} = f32[] constant({n})\nb{n} = f32[64] broadcast(c{n}), dimensions={{}}\n\
             p{n} = f32[64] power(v{n}, b{n})\nv{next} = f32[64] sort(p{n}), dimensions={{0}}, to_apply=less\n"
        )
    };
    let less = "\nless {\na = f32[] parameter(0)\nb = f32[] parameter(1)\n\
        ROOT c = pred[] compare(a, b), direction=LT\n}";
    let entry =
        String::from("v0 = f32[64] parameter(0)\n") + &String::from_iter((0..6000).map(link));
    let line = "compile - -d pjrt:cpu --time-passes --timeout 3 --json";
    let output = scratch().pipe(&words(line), module(less, &entry)).exits(4);
    let times = output.json();
    let phase = times["running"]["phase"].as_str().unwrap();
    assert!(number(&times["compile_ms"]) > 0.0);
    output.says("timed out").says(&format!("during {phase}"));
}

#[test]
fn a_peak_that_was_measured_on_a_busy_machine_is_not_kept() {
    let examples = Examples::new();
    let is_done = std::sync::atomic::AtomicBool::new(false);
    let order = std::sync::atomic::Ordering::Relaxed;
    let line = "run double.hlo --profile trace.json";
    let output = std::thread::scope(|scope| {
        for _ in 0..2 * std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !is_done.load(order) {
                    std::hint::spin_loop()
                }
            });
        }
        let output = own_cache_command(&examples.0, line).output();
        is_done.store(true, order);
        Output::from(output.unwrap())
    });
    output.succeeds().says("the machine is busy");
    let kept = std::fs::read_dir(examples.0.path("cache/facts")).unwrap();
    let mut names = kept.map(|file| file.unwrap().file_name().into_string().unwrap());
    assert!(!names.any(|name| name.starts_with("rates")));
}

#[test]
fn the_stages_of_compiling_are_modules_for_diff() {
    let examples = Examples::new();
    examples
        .xlatool("compile third.hlo --emit passes -o stages")
        .succeeds()
        .prints("algsimp");
    assert!(examples.0.read("stages/000-input.hlo").contains("divide("));
    examples
        .xlatool("diff stages/000-input.hlo stages/001-algsimp.hlo")
        .exits(1)
        .prints("multiply");
}

#[test]
fn a_pass_that_xla_lacks_is_an_error_wherever_it_is_named() {
    let examples = Examples::new();
    let flag = "xla_disable_hlo_passes=algsmp";
    for command in [
        "run --xla-flag",
        "compile -o no.exe --xla-flag",
        "compare --new-flag",
        "tune --xla-flag",
    ] {
        examples
            .xlatool(&format!("{command} {flag} double.hlo"))
            .exits(2)
            .says("did you mean `algsimp`?");
    }
    let mut command = examples.0.command(common::BINARY, &["run", "double.hlo"]);
    common::finish(command.env("XLA_FLAGS", format!("--{flag}")), b"")
        .exits(2)
        .says("no such pass");
}

#[test]
fn compare_says_whether_results_agree() {
    let examples = Examples::new();
    let quick = "--rounds 2 --no-profile";
    let same = examples.json(&format!("compare rank.hlo rank_top_k.hlo {quick}"));
    assert_eq!(
        (&same["results_agree"], &same["rounds"]),
        (&json!(true), &json!(2))
    );
    let [low, high] = [0, 1].map(|end| number(&same["ratio_interval"][end]));
    assert!(
        0.0 < low && low < high,
        "two rounds never take the same time"
    );
    assert!(number(&same["compile_ratio"]) > 0.0 && number(&same["memory_ratio"]) > 0.0);

    let lossy = format!("compare maximum.hlo {WITH_A_NAN} --new-flag {LOSES_NANS} {quick}");
    examples
        .xlatool(&lossy)
        .exits(1)
        .prints("The results differ");
    let report = examples.xlatool(&format!("{lossy} --json")).exits(1).json();
    assert_eq!(report["results_agree"], false);
    assert_eq!(report["new"]["flags"].as_array().map(Vec::len), Some(1));
    examples
        .xlatool("compare rank.hlo double.hlo")
        .exits(1)
        .says("parameter");
}

#[test]
fn compare_puts_a_slowdown_down_to_its_line() {
    let examples = Examples::new();
    // Thousands of times the work, which no load on the machine hides.
    let start = "x = f32[128,256] parameter(0)\nw = f32[256,512] parameter(1)";
    let idle = format!("{start}\nROOT y = f32[128,8] slice(x), slice={{[0:128], [0:8]}}");
    examples.0.write("idle.hlo", module("", &idle));
    let line = "compare idle.hlo rank.hlo --atol 10 --rounds 6 --max-ratio 1.5 --json";
    let report = examples.xlatool(line).exits(1).says("--max-ratio").json();
    assert_eq!(report["verdict"], "slower");
    let sort = rows(&report["instructions"]).iter().find(|shift| {
        shift["new_instructions"][0]
            .as_str()
            .is_some_and(|name| name.starts_with("sort"))
    });
    assert_eq!(sort.unwrap()["source"], "model.py:9");
    assert_eq!(sort.unwrap()["old_instructions"], json!([]));
}

#[test]
fn bisect_names_a_pass_and_commands_that_show_it() {
    let examples = Examples::new();
    let check = "-i 5,9 --expect 1.6666666,3 --rtol 0 --atol 0";
    let found = examples.json(&format!("bisect third.hlo --over passes {check}"));
    assert_eq!(found["culprit"], "algsimp");
    for (side, code) in [("before", 1), ("after", 0)] {
        let command = found[side]["command"].as_str().unwrap();
        examples
            .xlatool(command.strip_prefix("xlatool ").unwrap())
            .exits(code);
    }
    examples
        .xlatool("bisect double.hlo --over passes --crash")
        .exits(1)
        .says("the check holds with all passes");
}

/// Adds 0, 1, 2 and 3 to its input in a loop, and divides by 3.
fn loop_then_third() -> String {
    let computations = "
        step {
        s = (s32[], f32[2]) parameter(0)
        i = s32[] get-tuple-element(s), index=0
        x = f32[2] get-tuple-element(s), index=1
        one = s32[] constant(1)
        j = s32[] add(i, one)
        f = f32[] convert(i)
        wide = f32[2] broadcast(f), dimensions={}
        y = f32[2] add(x, wide)
        ROOT t = (s32[], f32[2]) tuple(j, y)
        }
        test {
        s = (s32[], f32[2]) parameter(0)
        i = s32[] get-tuple-element(s), index=0
        n = s32[] constant(4)
        ROOT more = pred[] compare(i, n), direction=LT
        }";
    let entry = "x = f32[2] parameter(0)
        zero = s32[] constant(0)
        start = (s32[], f32[2]) tuple(zero, x)
        loop = (s32[], f32[2]) while(start), condition=test, body=step
        sum = f32[2] get-tuple-element(loop), index=1
        three = f32[2] constant({3, 3})
        ROOT third = f32[2] divide(sum, three)";
    module(computations, entry)
}

#[test]
fn bisect_keeps_needed_passes_and_leaves_disabled_ones_disabled() {
    let examples = Examples::new();
    examples.0.write("loop.hlo", loop_then_third());
    let line =
        "bisect loop.hlo --over passes --input=-1,3 --expect 1.6666666,3 --rtol 0 --atol 0 --json";
    let mut command = examples.0.command(common::BINARY, &words(line));
    command.env("XLA_FLAGS", "--xla_disable_hlo_passes=cse");
    let found = common::finish(&mut command, b"").succeeds().json();
    assert!(rows(&found["kept"]).contains(&json!("copy-insertion")));
    assert_eq!(
        found["after"]["flags"],
        json!(["xla_disable_hlo_passes=cse,algsimp"])
    );
}

const TWO_FLAGS: &str = "--xla-flag xla_cpu_ftz=false --xla-flag xla_cpu_prefer_vector_width=128";

/// `cases` are those of a shell's `case` over the candidate's flags.
fn bisect_flags_by(cases: &str) -> Output {
    let test = format!("case $XLA_FLAGS in {cases} esac");
    let line = format!("bisect double.hlo --over flags {TWO_FLAGS} --json --test");
    let arguments = [&words(&line)[..], &[&test]].concat();
    Examples::new().0.xlatool(&arguments)
}

#[test]
fn bisect_tells_one_failure_from_another() {
    let found = bisect_flags_by("*width*) exit 1;; *ftz*) exit 7;;")
        .succeeds()
        .says("skipped (another failure")
        .json();
    assert_eq!(found["culprit"], "xla_cpu_prefer_vector_width=128");
}

#[test]
fn bisect_says_unknown_when_a_candidate_is_skipped_or_never_ends() {
    for ending in ["exit 125", "exec sleep 1000"] {
        let cases = format!("*ftz*width*) exit 125;; *ftz*) {ending};;");
        let output = bisect_flags_by(&cases).exits(1).says("cause is unknown");
        let report = output.json();
        assert_eq!(report["verdict"], "unknown");
        assert_eq!(report["culprit"], Value::Null);
        assert_eq!(report["skipped"], json!(["xla_cpu_ftz=false"]));
    }
    let unchanged = bisect_flags_by("*) ;;").exits(1).json();
    assert_eq!(unchanged["verdict"], "unchanged");

    let line = "bisect double.hlo --over releases --from 0.11.0 --to 0.11.2 --test";
    let test = "case $XLATOOL_DEVICE in *.1) exit 125;; *.2) exit 1;; esac";
    let arguments = [&words(line)[..], &[test]].concat();
    let output = Examples::new().0.xlatool(&arguments);
    output.exits(1).says("could not be made on 0.11.1");
}

#[test]
fn bisect_holds_the_peak_memory_against_a_limit() {
    let examples = Examples::new();
    let entry = "x = f32[65536] parameter(0)
        a = f32[65536,16] broadcast(x), dimensions={0}
        b = f32[65536,16] negate(a)
        ROOT c = f32[65536,16] reverse(b), dimensions={0}";
    examples.0.write("wide.hlo", module("", entry));
    let flags = format!("{TWO_FLAGS} --xla-flag xla_disable_hlo_passes=fusion");
    let found = examples.json(&format!(
        "bisect wide.hlo --over flags {flags} --memory-above 6M"
    ));
    assert_eq!(found["culprit"], "xla_disable_hlo_passes=fusion");
    for (side, code) in [("before", 0), ("after", 1)] {
        let command = found[side]["command"].as_str().unwrap();
        examples
            .xlatool(command.strip_prefix("xlatool ").unwrap())
            .exits(code);
    }
}

#[test]
fn bisect_refuses_flags_that_would_have_no_effect() {
    let examples = Examples::new();
    let releases = "--over releases --from 0.11.0 --to 0.11.2 --crash";
    for (check, idle) in [
        (releases, "--plugin any.so"),
        (releases, "--device pjrt:cpu"),
        (releases, "--device jax:cpu@0.4.30"),
        ("--over passes --crash", "--rtol 0"),
        ("--over passes --crash", "--from 0.11.0"),
        ("--over passes --slower-than 1s", "--atol 0"),
        ("--over passes --memory-above 1G", "--input 1"),
        ("--over passes --compile-slower-than 1s", "--input 1"),
        ("--over passes --test true", "--input 1"),
        ("--over passes --reference cpu", "--expect-partial"),
        ("--over flags --test true", "--reoptimize"),
    ] {
        examples
            .xlatool(&format!("bisect double.hlo {check} {idle}"))
            .exits(2)
            .says(words(idle)[0]);
    }
}

#[test]
fn a_test_gets_a_plugin_under_a_name_that_xlatool_takes() {
    let examples = Examples::new();
    std::os::unix::fs::symlink(cpu_plugin(), examples.0.path("other.so")).unwrap();
    let flag = "--xla-flag xla_cpu_prefer_vector_width=128";
    let line = format!("bisect double.hlo --over flags {flag} --plugin other.so --test");
    let test = format!(
        "echo $XLATOOL_CPU_PLUGIN | grep -q other.so && {} run $1",
        common::BINARY
    );
    let arguments = [&words(&line)[..], &[&test]].concat();
    let output = examples.0.xlatool(&arguments);
    output.exits(1).says("the check holds with and without");
}

#[test]
fn bisect_names_a_flag() {
    let examples = Examples::new();
    let flags = format!(
        "--xla-flag xla_cpu_prefer_vector_width=128 --xla-flag {LOSES_NANS} --xla-flag xla_cpu_use_xnnpack=false"
    );
    let line = format!("bisect maximum.hlo --over flags {flags}");
    examples
        .xlatool(&format!(
            "{line} {WITH_A_NAN} --reference unoptimized --allow-nan"
        ))
        .succeeds()
        .prints("The check fails with the flag xla_cpu_enable_fast_min_max");
    let mut by_command = words(&line);
    by_command.extend(["--test", "! echo $XLA_FLAGS | grep -q vector_width"]);
    examples
        .0
        .xlatool(&by_command)
        .succeeds()
        .prints("with the flag xla_cpu_prefer_vector_width=128");
    examples
        .xlatool("bisect maximum.hlo --over flags --crash")
        .exits(2)
        .says("needs the flags");
}

#[test]
fn bisect_names_the_first_release_that_differs() {
    let examples = Examples::new();
    let is_old = r"echo $XLATOOL_DEVICE | grep -q '@0\.[45]\.'";
    for (from, to, culprit) in [("0.4.30", "0.12.1", "0.6.0"), ("0.12.1", "0.4.30", "0.5.3")] {
        let line = format!("bisect double.hlo --over releases --from {from} --to {to} --json");
        let command = [&words(&line)[..], &["--test", is_old]].concat();
        let found = examples.0.xlatool(&command).succeeds().json();
        assert_eq!(found["culprit"], culprit);
    }
}

#[test]
fn bisect_holds_executing_and_compiling_against_a_time() {
    let examples = Examples::new();
    for check in ["--slower-than", "--compile-slower-than"] {
        for (limit, outcome) in [("100s", "holds"), ("0.000001ms", "fails")] {
            let flag = "--xla-flag xla_cpu_prefer_vector_width=128";
            let line = format!("bisect double.hlo --over flags {flag} {check} {limit}");
            let said = format!("the check {outcome}");
            examples.xlatool(&line).exits(1).says(&said);
        }
    }
}

#[test]
fn tune_rejects_a_flag_that_loses_the_nan_of_any_parameter() {
    let examples = Examples::new();
    // Only the middle parameter's NaN can be lost.
    let entry = "a = f32[64] parameter(0)
        x = f32[64] parameter(1)
        b = f32[64] parameter(2)
        m = f32[64] maximum(b, x)
        sum = f32[64] add(a, b)
        ROOT r = f32[64] add(m, sum)";
    examples.0.write("middle.hlo", module("", entry));
    let tuning = examples.json(&format!("tune middle.hlo --try {LOSES_NANS}"));
    let tried = &tuning["tried"][0];
    assert_eq!(
        tried["outcome"],
        "loses or makes NaNs with a NaN in parameter 1"
    );
    assert_eq!(tuning["flags"], json!([]));
    // Three arguments and one result.
    for peak in [&tried["peak_bytes"], &tuning["baseline_peak_bytes"]] {
        assert!((4.0 * 256.0..6.0 * 256.0).contains(&number(peak)), "{peak}");
    }
}

#[test]
fn tune_never_keeps_a_flag_that_miscompiles_loops() {
    let flag = "xla_cpu_copy_insertion_use_region_analysis=true";
    let tuning = Examples::new().json(&format!("tune double.hlo --try {flag}"));
    assert_eq!(
        tuning["tried"][0]["outcome"],
        "is known to miscompile loops"
    );
}

#[test]
fn a_tune_that_checked_nothing_fails_and_leaves_its_file_alone() {
    let examples = Examples::new();
    examples.0.write("tuned.json", "earlier");
    for (flags, cause) in [
        ("--budget 0.000001", "tried nothing"),
        ("--try xla_no_such_flag=1", "xla_no_such_flag"),
        ("-i 2xf32=nan", "all NaN"),
    ] {
        examples
            .xlatool(&format!("tune double.hlo {flags} -o tuned.json"))
            .exits(1)
            .says(cause);
        assert_eq!(examples.0.read("tuned.json"), "earlier");
    }
}

#[test]
fn run_and_bench_take_the_file_that_tune_writes() {
    let examples = Examples::new();
    let candidate = "xla_cpu_prefer_vector_width=128";
    let tuning = examples.json(&format!(
        "tune maximum.hlo --try {candidate} --xla-flag {LOSES_NANS} -o tuned.json"
    ));
    assert_eq!(tuning["tried"][0]["flag"], candidate);
    assert!(number(&tuning["tried"][0]["ms"]) > 0.0);
    // The user's own flag is in the file, and shows in the results.
    let run = format!("run maximum.hlo {WITH_A_NAN} --expect 64xf32=nan");
    examples.xlatool(&run).succeeds();
    examples
        .xlatool(&format!("{run} --flags-from tuned.json"))
        .exits(1)
        .says("differs");
    examples
        .0
        .write("suite.yaml", "benchmarks: [{module: maximum.hlo}]");
    let bench = "bench suite.yaml --max-time 0.05 --flags-from";
    examples
        .xlatool(&format!("{bench} tuned.json"))
        .succeeds()
        .prints("maximum.hlo");
    examples.0.write(
        "unknown.json",
        r#"{"version": 1, "flags": {"xla_no_such_flag": 1}}"#,
    );
    examples
        .xlatool(&format!("{bench} unknown.json"))
        .exits(2)
        .says("xla_no_such_flag");
    examples
        .0
        .write("newer.json", r#"{"version": 2, "flags": {}}"#);
    examples
        .xlatool("run maximum.hlo --flags-from newer.json")
        .exits(2)
        .says("has version 2");
}

#[test]
fn ctrl_c_saves_what_tune_has_found_beside_an_earlier_file() {
    let examples = Examples::new();
    examples.0.write("tuned.json", "earlier");
    let line = "tune double.hlo --budget 600 -o tuned.json --json";
    let tuning = interrupt(&examples.0, line, "the best is").json();
    assert_eq!(tuning["interrupted"], true);
    assert!(!rows(&tuning["tried"]).is_empty() && number(&tuning["untried"]) > 10.0);
    assert_eq!(examples.0.read("tuned.json"), "earlier");
    examples
        .xlatool("run double.hlo --flags-from tuned.json.partial")
        .succeeds();
}

#[test]
fn a_nan_in_a_loop_has_its_iteration_and_runs_by_itself() {
    let examples = Examples::new();
    examples
        .xlatool("run drain.hlo -i 100,9 --find-nan --save-repro repro")
        .exits(1)
        .says("`sqrt.1` is the first instruction that makes a NaN")
        .says("in iteration 5 of `while.5`")
        .says("at model.py:21")
        .says("operand get-tuple-element.3 = f32[2] [55.1");
    assert!(!examples.0.read("repro/repro.hlo").contains("while("));
    let alone = examples.json("run repro/repro.hlo --inputs repro/inputs.npz");
    assert_eq!(alone["results"][0]["nan_count"], 1);
}

#[test]
fn a_difference_is_localized_inside_a_loop() {
    let computations = "
        step {
        s = (s32[], f32[64], f32[64]) parameter(0)
        i = s32[] get-tuple-element(s), index=0
        x = f32[64] get-tuple-element(s), index=1
        y = f32[64] get-tuple-element(s), index=2
        one = s32[] constant(1)
        j = s32[] add(i, one)
        m = f32[64] maximum(y, x)
        ROOT t = (s32[], f32[64], f32[64]) tuple(j, x, m)
        }
        test {
        s = (s32[], f32[64], f32[64]) parameter(0)
        i = s32[] get-tuple-element(s), index=0
        n = s32[] constant(3)
        ROOT more = pred[] compare(i, n), direction=LT
        }";
    let entry = "x = f32[64] parameter(0)
        y = f32[64] parameter(1)
        zero = s32[] constant(0)
        start = (s32[], f32[64], f32[64]) tuple(zero, x, y)
        loop = (s32[], f32[64], f32[64]) while(start), condition=test, body=step
        ROOT r = f32[64] get-tuple-element(loop), index=2";
    let flags = format!("{WITH_A_NAN} --xla-flag {LOSES_NANS} --reference cpu --localize");
    run(&module(computations, entry), &flags)
        .exits(1)
        .says("`m` is the first instruction that differs")
        .says("in iteration 0 of `loop`");
}

#[test]
fn a_nan_that_reaches_no_result_is_passed_over() {
    let entry = "x = f32[2] parameter(0)
        hidden = f32[2] sqrt(x)
        is_number = pred[2] compare(hidden, hidden), direction=EQ
        safe = f32[2] select(is_number, hidden, x)
        guilty = f32[2] log(safe)
        ROOT r = f32[2] negate(guilty)";
    run(&module("", entry), "--input=-1,4 --find-nan")
        .exits(1)
        .says("`guilty` is the first instruction");
}

#[test]
fn reduce_keeps_a_nan_with_the_inputs_that_make_it() {
    let examples = Examples::new();
    let entry = "x = f32[2] parameter(0)
        y = f32[2] parameter(1)
        a = f32[2] subtract(x, y)
        b = f32[2] tanh(a)
        c = f32[2] sqrt(b)
        ROOT d = f32[2] add(c, y)";
    examples.0.write("m.hlo", module("", entry));
    examples
        .xlatool("reduce m.hlo --nan -i 1,5 -i 2,2 -o small.hlo")
        .succeeds();
    let small = examples.0.read("small.hlo");
    assert!(
        small.contains("sqrt(") && !small.contains("tanh(") && !small.contains("add("),
        "{small}"
    );
    examples
        .xlatool("run small.hlo --inputs small.npz --find-nan")
        .exits(1)
        .says("makes a NaN");
    examples
        .xlatool("reduce m.hlo --nan -i 5,5 -i 2,2")
        .exits(1)
        .says("NaN");
}
