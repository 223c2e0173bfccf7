//! Compiling and running through the real IREE.

use xlatool::backends::iree::{self, Repetitions, VmfbSignature};
use xlatool::support::error::{Error, Fault, Result};
use xlatool::tensor::{InputSpec, Tensor};

use crate::common;

const AMD_FLAGS: [(&str, u32); 3] = [
    ("gfx90a:xnack+", 0x73f),
    ("gfx942:sramecc+:xnack-", 0xe4c),
    ("gfx1100", 0x41),
];
const PRODUCT: &str = "func.func @main(%x: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %y = stablehlo.dot %x, %x : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32>
  return %y : tensor<64x64xf32>
}";

fn compile(text: &str, target: &str) -> Result<Vec<u8>> {
    xlatool::worker::isolate(None, || iree::compile(text, target.parse()?))
}

fn unary(op: &str) -> String {
    format!(
        "func.func @main(%x: tensor<2x2xf64>) -> tensor<2x2xf64> {{\n  %y = {op} : (tensor<2x2xf64>) -> tensor<2x2xf64>\n  return %y : tensor<2x2xf64>\n}}"
    )
}

fn run(vmfb: &[u8], specs: &[&str], repeat: usize) -> Result<iree::Execution> {
    let resolve = |((element, dims), spec): (&(_, Vec<_>), &&str)| {
        spec.parse::<InputSpec>()?
            .resolve(*element, dims, || Err(Error::input("")))
    };
    let inputs = VmfbSignature::of(vmfb)?
        .parameters
        .iter()
        .zip(specs)
        .map(resolve)
        .collect::<Result<Vec<_>>>()?;
    iree::run(
        vmfb,
        "local-task".parse()?,
        &inputs,
        Repetitions {
            warmup: 2,
            timed: repeat,
        },
    )
}

fn shown(results: &[Tensor]) -> Vec<String> {
    results
        .iter()
        .map(|result| result.summary().to_string())
        .collect()
}

#[test]
fn code_objects_carry_the_processor_and_features_in_their_elf_flags() {
    for (key, flags) in AMD_FLAGS {
        let vmfb = compile(PRODUCT, key).unwrap();
        let [object] = &iree::code_objects(&vmfb)[..] else {
            panic!("{key} should give one code object")
        };
        assert_eq!(object.bytes[48..52], u32::to_le_bytes(flags), "{key}");
        assert!(
            object.name.starts_with("main_dispatch_0_matmul"),
            "{}",
            object.name
        );
        let error = run(&vmfb, &["1"], 0).unwrap_err();
        assert_eq!(
            error.message(),
            "the module was built for iree:hip, not for iree:local-task"
        );
    }
}

#[test]
fn a_vision_transformer_compiles_for_amd_cards() {
    let (folder, generator) = (
        common::scratch(),
        concat!(env!("CARGO_MANIFEST_DIR"), "/benches/vit.py"),
    );
    common::finish(
        &mut folder.command(&common::python(), &[generator, ".", "tiny-4"]),
        b"",
    )
    .succeeds();
    for (key, flags) in AMD_FLAGS {
        folder
            .xlatool(&[
                "compile",
                "vit-tiny-4.mlir",
                "--target",
                key,
                "--emit",
                "hsaco",
                "-o",
                key,
            ])
            .succeeds();
        let objects = folder
            .path(key)
            .read_dir()
            .unwrap()
            .map(|entry| std::fs::read(entry.unwrap().path()).unwrap());
        let found: Vec<_> = objects
            .map(|object| u32::from_le_bytes(*object[48..].first_chunk().unwrap()))
            .collect();
        assert!(
            !found.is_empty() && found.iter().all(|found| *found == flags),
            "{key}: {found:x?}"
        );
    }
}

#[test]
fn a_generic_target_lists_the_exact_ones() {
    let error = compile(PRODUCT, "gfx9-4-generic:xnack-").unwrap_err();
    assert_eq!(
        (error.fault(), error.help()),
        (
            Fault::Usage,
            Some("compile for each exact target: gfx942:xnack-, gfx950:xnack-")
        )
    );
}

#[test]
fn a_newer_nvidia_card_gets_ptx_that_it_can_run() {
    assert!(memchr::memmem::find(&compile(PRODUCT, "sm_90").unwrap(), b".target sm_89").is_some());
}

#[test]
fn arrays_of_every_kind_cross_and_each_execution_is_timed() {
    let types = "tensor<2xui8>, tensor<i1>, tensor<2xbf16>, tensor<1xcomplex<f32>>, tensor<0x3xf32>, tensor<i64>";
    let arguments: Vec<_> = types
        .split(", ")
        .enumerate()
        .map(|(at, of_type)| format!("%a{at}: {of_type}"))
        .collect();
    let text = format!(
        "func.func @main({}) -> ({types}) {{\n%sum = stablehlo.add %a0, %a0 : tensor<2xui8>\nreturn %sum, %a1, %a2, %a3, %a4, %a5 : {types}\n}}",
        arguments.join(", ")
    );
    let execution = run(
        &compile(&text, "host").unwrap(),
        &["100,1", "true", "1.5,-2", "1+2j", "zeros", "-7"],
        5,
    )
    .unwrap();
    let expected = [
        "u8[2] [200, 2]",
        "pred[] true",
        "bf16[2] [1.5, -2]",
        "c64[1] [1+2j]",
        "f32[0,3]",
        "s64[] -7",
    ];
    assert_eq!(shown(&execution.results), expected);
    assert!(
        execution.samples.len() == 5 && execution.samples.iter().all(|sample| !sample.is_zero())
    );
}

#[test]
fn f64_keeps_its_precision() {
    let results = run(
        &compile(&unary("stablehlo.sine %x"), "host").unwrap(),
        &["1"],
        0,
    )
    .unwrap()
    .results;
    assert!((results[0].get(3).parts().0 - 1f64.sin()).abs() < 1e-15);
}

#[test]
fn what_iree_lacks_is_named_where_it_stands() {
    for (op, words) in [
        ("stablehlo.cholesky", "the op stablehlo.cholesky"),
        ("stablehlo.custom_call", "`scale`"),
    ] {
        let text = unary(&format!(
            "{op} {}",
            if op.ends_with("call") {
                "@scale(%x)"
            } else {
                "%x"
            }
        ));
        let error = compile(&text, "host").unwrap_err();
        assert!(
            error.fault() == Fault::Input && error.message().contains(words),
            "{error}"
        );
        assert_eq!(&text[error.labels()[0].0.clone()], op);
    }
}
