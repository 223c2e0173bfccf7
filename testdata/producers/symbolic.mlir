// Sizes as TensorFlow and torch-mlir compute them.
func.func @forward(%x: tensor<?xf32>) -> tensor<?xf32> {
  %one = stablehlo.constant dense<1.0> : tensor<1xf32>
  %shape = shape.shape_of %x : tensor<?xf32> -> tensor<1xindex>
  %unit = shape.const_shape [1] : tensor<1xindex>
  %fits = shape.cstr_broadcastable %shape, %unit : tensor<1xindex>, tensor<1xindex>
  %ones = shape.assuming %fits -> (tensor<?xf32>) {
    %both = shape.broadcast %unit, %shape : tensor<1xindex>, tensor<1xindex> -> tensor<1xindex>
    %wide = stablehlo.dynamic_broadcast_in_dim %one, %both, dims = [0] : (tensor<1xf32>, tensor<1xindex>) -> tensor<?xf32>
    shape.assuming_yield %wide : tensor<?xf32>
  }
  %axis = arith.constant 0 : index
  %size = tensor.dim %x, %axis : tensor<?xf32>
  %long = arith.index_cast %size : index to i64
  %sizes = tensor.from_elements %long : tensor<1xi64>
  %real = stablehlo.convert %sizes : (tensor<1xi64>) -> tensor<1xf64>
  %step = stablehlo.constant dense<1.1> : tensor<1xf64>
  %steps = stablehlo.divide %real, %step : tensor<1xf64>
  %whole = stablehlo.ceil %steps : tensor<1xf64>
  %length = stablehlo.convert %whole : (tensor<1xf64>) -> tensor<1xi64>
  %range = stablehlo.dynamic_iota %length, dim = 0 : (tensor<1xi64>) -> tensor<?xf32>
  %counted = stablehlo.add %range, %ones : tensor<?xf32>
  %same = chlo.broadcast_multiply %x, %one : (tensor<?xf32>, tensor<1xf32>) -> tensor<?xf32>
  %r = stablehlo.add %same, %counted : tensor<?xf32>
  return %r : tensor<?xf32>
}
