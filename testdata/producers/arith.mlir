// (7 floordiv -2) + (7 ceildiv 2) + 2 = 2
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %seven = arith.constant 7 : i32
  %two = arith.constant 2 : i32
  %minus = arith.constant -2 : i32
  %down = arith.floordivsi %seven, %minus : i32
  %up = arith.ceildivsi %seven, %two : i32
  %zero = arith.addi %down, %up : i32
  %is_large = arith.cmpi ugt, %minus, %seven : i32
  %chosen = arith.select %is_large, %two, %seven : i32
  %sum = arith.addi %zero, %chosen : i32
  %factor = arith.sitofp %sum : i32 to f32
  %scalar = tensor.from_elements %factor : tensor<f32>
  %factors = stablehlo.broadcast_in_dim %scalar, dims = [] : (tensor<f32>) -> tensor<4xf32>
  %r = stablehlo.multiply %x, %factors : tensor<4xf32>
  return %r : tensor<4xf32>
}
