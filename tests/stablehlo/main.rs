//! StableHLO: reading it with real MLIR, converting it both ways, and running what JAX exports.

#[path = "../common/mod.rs"]
mod common;

#[cfg(feature = "mlir")]
mod converting;
#[cfg(feature = "mlir")]
mod from_jax;
mod lowering;
#[cfg(feature = "mlir")]
mod reading;

const ADD: &str = "\
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = stablehlo.add %x, %x : tensor<2xf32>
  return %y : tensor<2xf32>
}
";

#[cfg(not(feature = "mlir"))]
#[test]
fn without_mlir_text_runs_and_the_rest_names_the_full_build() {
    let folder = common::scratch();
    folder
        .pipe(
            &["run", "-", "--input", "2xf32=1,2", "--expect", "2xf32=2,4"],
            ADD,
        )
        .succeeds();
    folder
        .pipe(&["parse", "-"], ADD)
        .exits(3)
        .says("full build");
}
