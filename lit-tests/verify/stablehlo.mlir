// RUN: not xlatool verify %s --format github | FileCheck %s
func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  // CHECK: ::error file={{.*}}stablehlo.mlir,line=[[# @LINE + 1]],
  %y = stablehlo.transpose %x, dims = [1, 1] : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}
