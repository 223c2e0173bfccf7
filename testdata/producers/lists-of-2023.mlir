func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = "stablehlo.reverse"(%x) {dimensions = dense<0> : tensor<1xi64>} : (tensor<4xf32>) -> tensor<4xf32>
  %b = "stablehlo.broadcast_in_dim"(%a) {broadcast_dimensions = dense<[1]> : tensor<1xi64>} : (tensor<4xf32>) -> tensor<2x4xf32>
  %c = "stablehlo.slice"(%b) {start_indices = dense<0> : tensor<2xi64>, limit_indices = dense<[1, 4]> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} : (tensor<2x4xf32>) -> tensor<1x4xf32>
  %d = "stablehlo.reshape"(%c) : (tensor<1x4xf32>) -> tensor<4xf32>
  %e = "stablehlo.reverse"(%d) {dimensions = dense<0> : tensor<1xi64>} : (tensor<4xf32>) -> tensor<4xf32>
  %r = stablehlo.add %e, %x : tensor<4xf32>
  return %r : tensor<4xf32>
}
