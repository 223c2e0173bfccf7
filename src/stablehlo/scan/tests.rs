use super::*;
use crate::stablehlo::{DYNAMIC, Type};

const PRETTY: &str = r#"
#config = {n = 4 : i64}
// module attributes {x = 1} func.func @not() stablehlo.custom_call @no()
module @m attributes {mhlo.num_partitions = 2 : i32, note = "a stablehlo.custom_call @no()"} {
  func.func private @helper(tensor<f32>) -> tensor<f32>
  func.func public @main(%x: tensor<?x4xcomplex<f32>> {mhlo.sharding = "{replicated}"} loc("x"), %t: !stablehlo.token)
      -> (tuple<tensor<i1>, tuple<>> {jax.result_info = ""}) {
    %0:2 = stablehlo.custom_call @"a b"(%x) {map = affine_map<(i) -> (i)>, backend_config = "\00\"}", c = #config}
        : (tensor<?x4xcomplex<f32>>) -> (tensor<f32>, tensor<f32>) loc("stablehlo.custom_call"("f.py":1:2))
  }
}"#;

const GENERIC: &str = r#""builtin.module"() <{sym_name = "m"}> ({
  "func.func"() <{arg_attrs = [{a = 1}], function_type = (tensor<2xf32>) -> tensor<2xf32>, sym_name = "f"}> ({
  ^bb0(%x: tensor<2xf32>):
    %0 = "stablehlo.custom_call"(%x) <{call_target_name = "k"}> {unit} : (tensor<2xf32>) -> tensor<2xf32>
  }) : () -> ()
}) {mhlo.num_replicas = 3 : i32} : () -> ()"#;

#[test]
fn reads_the_pretty_form() {
    let main = entry_function(PRETTY).unwrap();
    let complex = Type::tensor([DYNAMIC, 4], "complex<f32>");
    assert_eq!(Type::read(main.arguments[0].of_type).unwrap(), complex);
    assert_eq!(Type::read(main.arguments[1].of_type).unwrap(), Type::Token);
    assert_eq!(
        main.arguments[0]
            .attribute("mhlo.sharding")
            .unwrap()
            .bytes()
            .unwrap(),
        &b"{replicated}"[..]
    );
    assert_eq!(main.results[0].of_type.text, "tuple<tensor<i1>, tuple<>>");
    assert_eq!(
        module_attributes(PRETTY)
            .unwrap()
            .unwrap()
            .get("mhlo.num_partitions")
            .unwrap()
            .integer()
            .unwrap(),
        2
    );

    let [call] = &custom_calls(PRETTY).unwrap()[..] else {
        panic!("one call")
    };
    assert_eq!((&*call.target, call.result_types.len()), ("a b", 2));
    assert_eq!(
        &*call.attribute("backend_config").unwrap().bytes().unwrap(),
        b"\0\"}"
    );
    assert_eq!(
        Aliases::new(PRETTY)
            .resolve(call.attribute("c").unwrap().value)
            .text,
        "{n = 4 : i64}"
    );
}

#[test]
fn reads_the_generic_form() {
    let entry = entry_function(GENERIC).unwrap();
    assert_eq!(
        (&*entry.name, entry.results[0].of_type.text),
        ("f", "tensor<2xf32>")
    );
    assert_eq!(
        entry.arguments[0]
            .attribute("a")
            .unwrap()
            .integer()
            .unwrap(),
        1
    );
    assert_eq!(
        module_attributes(GENERIC)
            .unwrap()
            .unwrap()
            .get("mhlo.num_replicas")
            .unwrap()
            .integer()
            .unwrap(),
        3
    );
    let calls = custom_calls(GENERIC).unwrap();
    assert_eq!(
        (
            &*calls[0].target,
            calls[0].attribute("unit").unwrap().value.text
        ),
        ("k", "")
    );
}

#[test]
fn every_byte_survives_quoting() {
    let bytes: Vec<u8> = (0..=255).collect();
    assert_eq!(
        &*unquote(Piece {
            text: &quote(&bytes),
            start: 0
        })
        .unwrap(),
        bytes
    );
}

#[test]
fn deep_tuples_are_refused() {
    let text = "tuple<".repeat(50_000) + &">".repeat(50_000);
    assert!(
        Type::read(Piece {
            text: &text,
            start: 0
        })
        .unwrap_err()
        .message()
        .contains("nested")
    );
}

#[test]
fn a_cut_anywhere_gives_an_error_or_a_part_of_the_calls() {
    for text in [PRETTY, GENERIC] {
        for cut in (0..text.len()).map(|end| &text[..end]) {
            let _ = (entry_function(cut), module_attributes(cut));
            assert!(custom_calls(cut).map_or(true, |calls| calls.len() <= 1));
        }
    }
}

#[test]
fn edits_apply_in_the_order_of_the_text() {
    let mut edits = Edits::default();
    edits.replace(4..5, "E");
    edits.delete(0..1);
    edits.insert(4, "+");
    assert_eq!(edits.apply("abcdef"), "bcd+Ef");
}

#[test]
fn a_nested_module_holds_no_entry() {
    let inner = "module @inner attributes {a = 1} { func.func @main(%x: tensor<i1>) { return } }";
    let own = "func.func @run() { return }";
    for text in [
        format!("module {{ {inner} {own} }}"),
        format!("{inner} func.func @main() {{ return }}"),
    ] {
        assert!(
            entry_function(&text).unwrap().arguments.is_empty(),
            "{text}"
        );
    }
    assert!(
        entry_function(&format!("module {{ {inner} }}"))
            .unwrap_err()
            .message()
            .contains("no function")
    );
}
