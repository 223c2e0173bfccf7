//! Defines every function of MLIR's C API as a jump through a table, so that the
//! binary links no LLVM and `src/stablehlo/mlir/library.rs` binds them at run time.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const PREFIX: &str = "MLIR_SYS_220_PREFIX";

pub fn build() {
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    println!("cargo:rerun-if-env-changed={PREFIX}");
    let names = function_names(&library_folder());
    assert!(
        !names.is_empty(),
        "found no libMLIRCAPI*.a; set {PREFIX} to what scripts/find-llvm prints"
    );
    let architecture = env::var("CARGO_CFG_TARGET_ARCH").unwrap();
    // A jump leaves its slot's index in a scratch register, for the error when the slot is
    // unfilled.
    let (unfilled, jump): (&str, fn(usize) -> String) = match architecture.as_str() {
        "x86_64" => ("mov edi, r11d\njmp {report}", |index| {
            format!(
                "mov r11d, {index}\njmp qword ptr [rip + {{table}} + {}]",
                8 * index
            )
        }),
        "aarch64" => ("mov x0, x17\nb {report}", |index| {
            format!(
                "mov x17, {index}\nadrp x16, {{table}}\nadd x16, x16, :lo12:{{table}}\nldr x16, [x16, x17, lsl 3]\nbr x16"
            )
        }),
        other => panic!("the mlir feature supports x86_64 and aarch64, not {other}"),
    };
    let mut assembly = String::new();
    let bodies = names
        .iter()
        .enumerate()
        .map(|(index, name)| (name.as_str(), jump(index)));
    for (name, body) in bodies.chain([("xlatool_mlir_unfilled", unfilled.to_owned())]) {
        writeln!(
            assembly,
            ".globl {name}\n.hidden {name}\n.type {name}, %function\n{name}:\n{body}"
        )
        .unwrap();
    }
    let list = names
        .iter()
        .map(String::as_str)
        .collect::<Vec<_>>()
        .join(" ");
    let constants = format!(
        "const SLOTS: usize = {};\nconst NAMES: &str = {list:?};\n",
        names.len()
    );
    fs::write(out_dir.join("mlir_jumps.s"), assembly).unwrap();
    fs::write(out_dir.join("mlir_names.rs"), constants).unwrap();
}

/// The folder that mlir-sys links from.
fn library_folder() -> PathBuf {
    let bin = env::var_os(PREFIX)
        .map(|prefix| Path::new(&prefix).join("bin"))
        .unwrap_or_default();
    let output = Command::new(bin.join("llvm-config"))
        .arg("--libdir")
        .output()
        .expect("cannot run llvm-config");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// Macros make some of the functions, so their names come from the archives and not the headers.
fn function_names(folder: &Path) -> BTreeSet<String> {
    let is_c_api = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.starts_with("libMLIRCAPI") && name.ends_with(".a")
    };
    let archives = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(is_c_api);
    archives
        .flat_map(|path| defined_symbols(&fs::read(path).unwrap()))
        .filter(|name| name.starts_with("mlir"))
        .collect()
}

/// An archive's first member is its index: a count, that many offsets, and that many names.
fn defined_symbols(archive: &[u8]) -> Vec<String> {
    const HEADERS: usize = 8 + 60;
    let count = u32::from_be_bytes(archive[HEADERS..][..4].try_into().unwrap()) as usize;
    let names = archive[HEADERS + 4 + 4 * count..].split(|&byte| byte == 0);
    names
        .take(count)
        .map(|name| String::from_utf8_lossy(name).into_owned())
        .collect()
}
