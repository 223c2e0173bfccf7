//! Inputs past all reason get a short refusal, and long ones get no recursion.

use std::fmt::Write;

use xlatool::hlo::{proto, text};

use crate::common::scratch;
use crate::{assert_same, parsed, with_lines};

#[test]
fn unreasonable_text_gets_a_short_refusal() {
    let nest = |open: &str, inside: &str, close: &str| {
        open.repeat(50_000) + inside + &close.repeat(50_000)
    };
    let doubling: String = (0..60)
        .map(|step| format!("t{} = tuple(t{step}, t{step})\n", step + 1))
        .collect();
    for (lines, expected) in [
        (
            format!("y = {} parameter(1)", nest("(", "f32[]", ")")),
            "100 levels",
        ),
        (
            format!("y = f32[2] constant({})", nest("{", "", "}")),
            "a value of type f32",
        ),
        (format!("y = {}", nest("abs(", "x", ")")), "100 levels"),
        (
            format!(
                "y = {}",
                nest("f32[] call(), to_apply={ y = ", "f32[] constant(0)", "}")
            ),
            "100 levels",
        ),
        (
            format!("y = abs(x), origin={{{}}}", nest("(", "{}", ")")),
            "100 levels",
        ),
        (
            format!("y = f32[] custom-call(), literal={}", nest("(", "", ")")),
            "100 levels",
        ),
        (format!("t0 = abs(x)\n{doubling}"), "cannot be inferred"),
        (
            "y = f32[9223372036854775807,4] parameter(1)".to_owned(),
            "too large",
        ),
        ("y = f32[1000000000000] constant({1})".to_owned(), "found 1"),
        ("y = f32[1000000000000] constant(1)".to_owned(), "broadcast"),
        (
            "y = abs(x), sharding={devices=[4000000000]<=[4000000000]}".to_owned(),
            "at most",
        ),
        (
            format!("y = abs({})", "z".repeat(1_000_000)),
            "no instruction named",
        ),
        ("y = abs(y)".to_owned(), "no instruction named `y`"),
        (
            "y = f32[2] call(x), to_apply=main".to_owned(),
            "no computation named `main`",
        ),
        ("y = f32[] constant(1e39)".to_owned(), "outside the range"),
    ] {
        let output = scratch()
            .pipe(&["parse", "-"], with_lines(&lines))
            .exits(1)
            .says(expected);
        assert!(output.stderr.len() < 4000, "{}", output.stderr);
    }
}

#[test]
fn unreasonable_protos_are_refused() {
    let deep = format!(
        "computations {{ instructions {{ shape {{ {}",
        "tuple_shapes { ".repeat(50_000)
    );
    assert!(proto::decode_text(&deep).is_err_and(|error| error.message().contains("nesting")));
    assert!(
        proto::decode(b"\x0a\x01m\x1a\xff\xff\xff\xff\x07")
            .is_err_and(|error| error.message().contains("cut short"))
    );
}

#[test]
fn long_chains_need_no_deep_stack() {
    const LENGTH: usize = 5000;
    let mut source = "c0 { v = f32[] parameter(0) }\n".to_owned();
    for index in 1..LENGTH {
        writeln!(
            source,
            "c{index} {{ v = f32[] parameter(0) w = f32[] call(v), to_apply=c{} }}",
            index - 1
        )
        .unwrap();
    }
    writeln!(
        source,
        "ENTRY e {{ p = f32[] parameter(0) v0 = f32[] call(p), to_apply=c{}",
        LENGTH - 1
    )
    .unwrap();
    (1..LENGTH).for_each(|index| writeln!(source, "v{index} = f32[] abs(v{})", index - 1).unwrap());
    let small_stack = std::thread::Builder::new().stack_size(256 << 10);
    let work = move || {
        let module = parsed(&(source + "}"));
        let canonical = parsed(&text::print_with(&module, &text::PrintOptions::canonical()));
        assert_same(
            &module,
            &proto::decode(&proto::encode(&canonical).unwrap()).unwrap(),
        );
        assert_eq!(
            xlatool::analysis::inspect::inspect(&module, 1).cost.flops,
            LENGTH as u64 - 1
        );
    };
    small_stack.spawn(work).unwrap().join().unwrap();
}
