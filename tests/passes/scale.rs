//! No recursion follows a chain of instructions or of calls, and no small module fills the memory.

use crate::common::scratch;

/// Each level calls the one below it `calls` times.
fn nested_calls(depth: usize, calls: usize) -> String {
    let mut text =
        "HloModule m\nf0 {\n  x = f32[] parameter(0)\n  y = f32[] sine(x)\n}\n".to_owned();
    for level in 1..=depth {
        text += &format!(
            "{}f{level} {{\n  v0 = f32[] parameter(0)\n",
            if level == depth { "ENTRY " } else { "" }
        );
        text.extend((0..calls).map(|call| {
            format!(
                "  v{} = f32[] call(v{call}), to_apply=f{}\n",
                call + 1,
                level - 1
            )
        }));
        text += "}\n";
    }
    text
}

#[test]
fn a_long_chain_simplifies() {
    let links: String = (0..50_000)
        .map(|link| format!("  v{} = f32[] negate(v{link})\n", link + 1))
        .collect();
    let module = format!("HloModule m\nENTRY main {{\n  v0 = f32[] parameter(0)\n{links}}}\n");
    scratch()
        .pipe(&["opt", "-", "--passes", "simplify"], module)
        .succeeds()
        .prints("ROOT %v0");
}

#[test]
fn deeply_nested_calls_inline() {
    let simplified = scratch()
        .pipe(
            &["opt", "-", "--passes", "simplify"],
            nested_calls(20_000, 1),
        )
        .succeeds();
    assert_eq!(
        simplified.stdout.matches(" = ").count(),
        2,
        "{}",
        simplified.stdout
    );
}

#[test]
fn calls_that_would_expand_without_end_are_refused() {
    scratch()
        .pipe(&["opt", "-", "--passes", "inline"], nested_calls(80, 2))
        .exits(1)
        .says("inlining would give");
}
