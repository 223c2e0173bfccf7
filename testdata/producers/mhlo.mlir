// MHLO in both syntaxes, with its dense lists and ops that StableHLO lacks.
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %two = mhlo.constant dense<2.0> : tensor<f32>
  %twos = "mhlo.broadcast_in_dim"(%two) <{broadcast_dimensions = dense<> : tensor<0xi64>}> : (tensor<f32>) -> tensor<4xf32>
  %copy = mhlo.copy %x : tensor<4xf32>
  %erf = mhlo.erf %x : tensor<4xf32>
  %less = mhlo.compare LT, %erf, %twos, FLOAT : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xi1>
  %state = mhlo.constant dense<0> : tensor<2xui64>
  %next, %bits = "mhlo.rng_bit_generator"(%state) <{rng_algorithm = #mhlo.rng_algorithm<THREE_FRY>}> : (tensor<2xui64>) -> (tensor<2xui64>, tensor<4xui32>)
  %y = mhlo.multiply %copy, %twos : tensor<4xf32>
  %r = "mhlo.select"(%less, %y, %erf) : (tensor<4xi1>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %r : tensor<4xf32>
}
