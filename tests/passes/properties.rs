//! Random modules give the same results on the CPU plugin before and after each exact pass.

use crate::common::scratch;
use crate::random_module::{random_fused_module, random_module};

/// `XLATOOL_TEST_SEEDS` asks for a longer search.
fn seeds(first: u64) -> std::ops::Range<u64> {
    first..first + std::env::var("XLATOOL_TEST_SEEDS").map_or(2, |count| count.parse().unwrap())
}

fn keeps_results(passes: &str, first_seed: u64) {
    let (folder, mut changes) = (scratch(), 0);
    for seed in seeds(first_seed) {
        let module = if passes == "defuse" {
            random_fused_module(seed)
        } else {
            random_module(seed)
        };
        let checked = [
            "opt",
            "-",
            "--passes",
            passes,
            "--check-equivalence",
            "--allow-nan",
            "--rtol=0",
            "--atol=0",
        ];
        let after = folder.pipe(&checked, &module);
        assert_eq!(after.code, Some(0), "seed {seed}: {}", after.stderr);
        changes +=
            usize::from(after.stdout != folder.pipe(&["opt", "-"], &module).succeeds().stdout);
    }
    assert!(
        changes > 0,
        "{passes} changed none of the modules, so nothing was tested"
    );
}

macro_rules! exact_passes {
    ($($test:ident: $passes:literal from $seed:literal,)*) => {$(
        #[test]
        fn $test() {
            keeps_results($passes, $seed);
        }
    )*};
}

exact_passes! {
    dce: "dce" from 1000,
    cse: "cse" from 2000,
    inline: "inline" from 3000,
    flatten_tuples: "flatten-tuples" from 4000,
    algebraic_simplify: "algebraic-simplify" from 5000,
    simplify: "simplify" from 6000,
    constant_fold: "constant-fold" from 7000,
    defuse: "defuse" from 8000,
    names_and_metadata: "strip-metadata,strip-sharding,canonicalize-names" from 9000,
    loops_within_their_bound: "bound-loops=3" from 10000,
}

#[test]
fn simplify_reaches_a_fixed_point_without_calls_or_nested_tuples() {
    for seed in 0..8 {
        let simplify = |module: &str| {
            scratch()
                .pipe(&["opt", "-", "--passes", "simplify"], module)
                .succeeds()
                .stdout
        };
        let once = simplify(&random_module(seed));
        assert!(
            !once.contains(" call(") && !once.contains("}))"),
            "seed {seed}: {once}"
        );
        assert_eq!(simplify(&once), once, "seed {seed}");
    }
}
