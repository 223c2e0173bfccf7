//! StableHLO: reading it with real MLIR, converting it both ways, and running what JAX exports.

#[path = "../common/mod.rs"]
mod common;

mod converting;
mod from_jax;
mod lowering;
mod reading;

const ADD: &str = "\
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = stablehlo.add %x, %x : tensor<2xf32>
  return %y : tensor<2xf32>
}
";
