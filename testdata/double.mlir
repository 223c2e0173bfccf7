func.func @main(%x: tensor<8x128xf32>) -> tensor<8x128xf32> {
  %y = stablehlo.add %x, %x : tensor<8x128xf32>
  return %y : tensor<8x128xf32>
}
