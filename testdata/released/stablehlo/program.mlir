// The artifacts beside this file hold this program, each at the StableHLO version in its name.
// They were written by `stablehlo.serialize_portable_artifact_str` of jaxlib 0.12.1.
func.func @main(%image: tensor<1x6x6x2xf32>, %kernel: tensor<3x3x2x4xf32>, %rows: tensor<3x1xi32>)
    -> (tensor<3x4xf32>, tensor<16xf32>, tensor<i32>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %features = stablehlo.convolution(%image, %kernel) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x6x6x2xf32>, tensor<3x3x2x4xf32>) -> tensor<1x4x4x4xf32>
  %flat = stablehlo.reshape %features : (tensor<1x4x4x4xf32>) -> tensor<16x4xf32>
  %grown = stablehlo.exponential %flat : tensor<16x4xf32>
  %picked = "stablehlo.gather"(%grown, %rows) {slice_sizes = array<i64: 1, 4>, dimension_numbers =
    #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}
    : (tensor<16x4xf32>, tensor<3x1xi32>) -> tensor<3x4xf32>
  %gram = stablehlo.dot_general %flat, %grown, contracting_dims = [1] x [1]
    : (tensor<16x4xf32>, tensor<16x4xf32>) -> tensor<16x16xf32>
  %sums = stablehlo.reduce(%gram init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<16x16xf32>, tensor<f32>) -> tensor<16xf32>
  %sorted = "stablehlo.sort"(%sums) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %less = stablehlo.compare LT, %a, %b, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) {dimension = 0 : i64, is_stable = true} : (tensor<16xf32>) -> tensor<16xf32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %power = stablehlo.while(%n = %one) : tensor<i32> cond {
    %limit = stablehlo.constant dense<100> : tensor<i32>
    %below = stablehlo.compare LT, %n, %limit, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %below : tensor<i1>
  } do {
    %next = stablehlo.add %n, %n : tensor<i32>
    stablehlo.return %next : tensor<i32>
  }
  return %picked, %sorted, %power : tensor<3x4xf32>, tensor<16xf32>, tensor<i32>
}
