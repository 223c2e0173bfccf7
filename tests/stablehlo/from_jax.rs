//! What JAX lowers and exports, against JAX's own results.

use crate::common::{Output, Scratch, finish, python, scratch};

fn script(folder: &Scratch, name: &str, args: &[&str]) {
    let script = format!("{}/tests/stablehlo/{name}", env!("CARGO_MANIFEST_DIR"));
    finish(
        &mut folder.command(&python(), &[&[script.as_str()], args].concat()),
        b"",
    )
    .succeeds();
}

fn run(folder: &Scratch, program: &str, module: &str, flags: &[&str]) -> Output {
    let mut args = vec![
        "run".to_owned(),
        format!("{program}/{module}"),
        "--rtol=1e-4".into(),
        "--atol=1e-4".into(),
    ];
    for (flag, stem) in [("input", "in"), ("expect", "out")] {
        let files = (0..)
            .map(|index| format!("{program}/{stem}{index}.npy"))
            .take_while(|file| folder.path(file).exists());
        args.extend(files.map(|file| format!("--{flag}=@{file}")));
    }
    folder.xlatool(
        &[
            Vec::from_iter(args.iter().map(String::as_str)),
            flags.to_vec(),
        ]
        .concat(),
    )
}

/// One test, because starting JAX takes longer than all the rest.
#[test]
fn lowered_and_exported_programs_give_jaxs_results() {
    let folder = scratch();
    script(&folder, "jax_programs.py", &["."]);
    let programs = std::fs::read_dir(folder.path("."))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let programs: Vec<_> = programs.collect();
    assert_eq!(programs.len(), 13);
    for program in &programs {
        let flags: &[&str] = if program == "platforms" {
            &["--export-platforms", "cuda,cpu"]
        } else {
            &[]
        };
        let convert = |from: &str, language: &str| {
            let (from, to) = (format!("{program}/{from}"), format!("{program}/{language}"));
            folder
                .xlatool(&["parse", &from, "--to", language, "-o", &to])
                .succeeds();
            run(&folder, program, language, flags).succeeds();
        };
        run(&folder, program, "module.export", &[]).succeeds();
        convert("module.mlir", "bytecode");
        if program.starts_with("symbolic") || program == "platforms" {
            convert("module.mlirbc", "stablehlo");
        } else {
            run(&folder, program, "module.mlir", &[]).succeeds();
            convert("module.mlir", "hlo");
            convert("hlo", "stablehlo");
            crate::converting::jaxlib_reads_alike(&folder, &format!("{program}/module.mlir"));
        }
    }
    let artifacts: Vec<_> = programs
        .iter()
        .map(|program| format!("{program}/bytecode"))
        .collect();
    script(
        &folder,
        "jax_reads.py",
        &Vec::from_iter(artifacts.iter().map(String::as_str)),
    );

    let export = "symbolic-convolution/module.export";
    folder.xlatool(&["run", export]).exits(1).says("--shape");
    folder
        .xlatool(&["run", export, "--shape", "1x3x4x12"])
        .succeeds()
        .prints("f32[1,3,4,12]");
    folder
        .xlatool(&["run", export, "--shape", "1x3x6x4"])
        .exits(1)
        .says("Division had remainder 2");
    folder
        .xlatool(&["run", export, "--shape", "1x5x4x4"])
        .exits(1)
        .says("tensor<?x3x?x?xf32>");
}
