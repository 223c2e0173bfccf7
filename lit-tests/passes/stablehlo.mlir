// RUN: xlatool opt %s --mlir-pipeline cse | FileCheck %s
// RUN: xlatool opt %s --passes simplify | FileCheck %s
// RUN: xlatool opt %s --passes simplify --to hlo | FileCheck %s --check-prefix HLO
// CHECK: stablehlo.sine
// CHECK-NOT: stablehlo.sine
// HLO: HloModule
// HLO: sine(
// HLO-NOT: sine(
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = stablehlo.sine %x : tensor<4xf32>
  %b = stablehlo.sine %x : tensor<4xf32>
  %c = stablehlo.add %a, %b : tensor<4xf32>
  return %c : tensor<4xf32>
}
