!in = tensor<4x!quant.uniform<u8:f32, 0.5:3>>
!weights = tensor<4x!quant.uniform<i8<-127:127>:f32:0, {2.0, 1.0:1, 0.5:-1, 0.25}>>
!out = tensor<4x!quant.uniform<u8:f32, 0.25:10>>
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %q = stablehlo.uniform_quantize %x : (tensor<4xf32>) -> !in
  %w = "stablehlo.constant"() {value = dense<[1, 3, 3, 8]> : tensor<4xi8>} : () -> !weights
  %twos = stablehlo.uniform_dequantize %w : (!weights) -> tensor<4xf32>
  %k = stablehlo.uniform_quantize %twos : (tensor<4xf32>) -> !in
  %same = stablehlo.reshape %q : (!in) -> !in
  %y = stablehlo.multiply %same, %k : (!in, !in) -> !out
  %r = stablehlo.uniform_dequantize %y : (!out) -> tensor<4xf32>
  return %r : tensor<4xf32>
}
