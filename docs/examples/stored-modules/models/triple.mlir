func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.custom_call @scale(%x) {api_version = 3 : i32, backend_config = "\00\00@@\04\00\00\00"} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
