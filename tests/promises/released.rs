//! Files as earlier releases and other StableHLO versions wrote them. They are never written again.

use crate::common::{Output, Scratch, scratch, testdata};

/// A folder with all that commit 0418b4a stored.
fn released() -> Scratch {
    let folder = scratch();
    for file in std::fs::read_dir(testdata("released/0418b4a"))
        .unwrap()
        .flatten()
    {
        folder.write(
            file.file_name().to_str().unwrap(),
            std::fs::read(file.path()).unwrap(),
        );
    }
    folder
}

fn xlatool(folder: &Scratch, line: &str) -> Output {
    folder.xlatool(&line.split_whitespace().collect::<Vec<_>>())
}

#[test]
fn an_executable_runs() {
    // Its code is plain x86-64, so only the processor that it names has to become this one.
    let folder = released();
    xlatool(&folder, "compile double.hlo -d pjrt:cpu -o fresh.exe").succeeds();
    let hardware = |file: &[u8]| {
        let key = memchr::memmem::find(file, b"hardware").unwrap() + "hardware".len();
        let value: String = rmp_serde::from_slice(&file[key..]).unwrap();
        key..key + rmp_serde::to_vec(&value).unwrap().len()
    };
    let [mut old, fresh] =
        ["double.exe", "fresh.exe"].map(|name| std::fs::read(folder.path(name)).unwrap());
    let length_at = xlatool::source::EXECUTABLE_MAGIC.len() + 4;
    let length = u32::from_le_bytes(old[length_at..][..4].try_into().unwrap()) as usize;
    let length = length + hardware(&fresh).len() - hardware(&old).len();
    old.splice(hardware(&old), fresh[hardware(&fresh)].iter().copied());
    old[length_at..][..4].copy_from_slice(&(length as u32).to_le_bytes());
    old.truncate(old.len() - blake3::OUT_LEN);
    old.extend(blake3::hash(&old).as_bytes());
    xlatool(
        folder.write("here.exe", old),
        "run here.exe -i 1,2,3,4 --expect 2,4,6,8",
    )
    .succeeds();
}

#[test]
fn a_suite_runs_against_its_baseline() {
    let line = "bench suite.yaml --baseline baseline.json --max-time 0.1 --format json";
    let results = xlatool(&released(), line).succeeds().json();
    assert!(
        results["benchmarks"][0]["baseline"]["previous_ms"]
            .as_f64()
            .unwrap()
            > 0.0,
        "{results}"
    );
}

#[test]
fn migrated_calls_reach_their_kernels_through_a_manifest() {
    let folder = released();
    let kernels = testdata("custom-calls/kernels.cc");
    let build = [
        "-std=c++17",
        "-shared",
        "-fPIC",
        &kernels,
        "-o",
        "libkernels.so",
    ];
    crate::common::finish(&mut folder.command("c++", &build), b"").succeeds();
    for file in ["original.hlo", "typed.hlo", "typed.mlir", "unified.hlo"] {
        xlatool(
            &folder,
            &format!("run {file} --manifest calls.yaml -i 1,2,3,4 --expect 7,14,21,28"),
        )
        .succeeds();
    }
    let back = xlatool(&folder, "migrate unified.hlo --to typed-ffi").succeeds();
    assert_eq!(back.stdout, folder.read("typed.hlo"));
}

#[test]
fn tuned_flags_reach_the_compiler() {
    let [module, flags] =
        ["maximum.hlo", "tuned.json"].map(|name| testdata(&format!("released/0505c63/{name}")));
    // The file's one flag makes `maximum` drop a NaN.
    let line = format!("run {module} -i 1 -i nan --expect nan");
    xlatool(&scratch(), &line).succeeds();
    xlatool(&scratch(), &format!("{line} --flags-from {flags}"))
        .exits(1)
        .says("differs");
}

#[test]
fn a_trampolines_folder_keeps_its_targets_when_more_are_added() {
    let folder = released();
    let listing = std::fs::read(testdata("released/0505c63/targets.json")).unwrap();
    let call = "ENTRY m { x = f32[] parameter(0) ROOT y = f32[] custom-call(x), custom_call_target=\"later\" }";
    folder
        .write("gen/targets.json", listing)
        .write("later.hlo", call);
    xlatool(&folder, "migrate later.hlo --write --trampolines gen").succeeds();
    let code = folder.read("gen/trampolines.cc");
    for target in ["add_v1", "pair_v2", "axpy_v3", "later"] {
        assert!(code.contains(target), "{target}");
    }
    assert!(folder.read("gen/register.py").contains("../libkernels.so"));
}

#[test]
fn portable_artifacts_of_every_version_give_the_same_results() {
    let folder = scratch();
    let program = testdata("released/stablehlo/program.mlir");
    folder
        .xlatool(&["run", &program, "-o", "want.npz"])
        .succeeds();
    let files = std::fs::read_dir(testdata("released/stablehlo"))
        .unwrap()
        .flatten()
        .map(|file| file.path());
    let artifacts: Vec<_> = files
        .filter(|path| path.extension().unwrap() == "mlirbc")
        .collect();
    assert!(artifacts.len() >= 10);
    for artifact in artifacts {
        folder
            .xlatool(&[
                "run",
                artifact.to_str().unwrap(),
                "--expect",
                "@want.npz",
                "--rtol",
                "0",
                "--atol",
                "0",
            ])
            .succeeds();
    }
}

#[test]
fn json_of_version_1_is_the_module_that_it_was_written_of() {
    let [json, text] = ["json", "hlo"].map(|ending| {
        let file = testdata(&format!("released/json-1/module.{ending}"));
        scratch().xlatool(&["parse", &file]).succeeds().stdout
    });
    assert_eq!(json, text);
}
