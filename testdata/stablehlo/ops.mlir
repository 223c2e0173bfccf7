// Ops that JAX seldom writes, and the cases in which StableHLO allows more than HLO.
func.func @main(%x: tensor<2x3xf32>, %rows: tensor<2xi32>) -> (
    tensor<3x4x2xf32>, tensor<2x4x3xf32>, tensor<2x3xf32>, tensor<2xf32>, tensor<2x3xf32>, tensor<2x3xf32>,
    tensor<3x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>, tensor<1x1x2xf32>, tensor<2x3xui32>, tensor<2x3xf32>,
    tensor<2x3xf32>, tensor<3xf32>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %two = stablehlo.constant dense<2.0> : tensor<f32>
  %flags = stablehlo.constant dense<[[true, false, true], [false, false, true]]> : tensor<2x3xi1>
  %reordered = stablehlo.broadcast_in_dim %x, dims = [2, 0] : (tensor<2x3xf32>) -> tensor<3x4x2xf32>
  %column = stablehlo.reshape %x : (tensor<2x3xf32>) -> tensor<2x1x3xf32>
  %stretched = stablehlo.broadcast_in_dim %column, dims = [0, 1, 2] : (tensor<2x1x3xf32>) -> tensor<2x4x3xf32>
  %clamped = stablehlo.clamp %zero, %x, %two : (tensor<f32>, tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
  %summed = "stablehlo.reduce"(%x, %zero) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %sum = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }) {dimensions = array<i64: 1>} : (tensor<2x3xf32>, tensor<f32>) -> tensor<2xf32>
  %doubled = "stablehlo.map"(%x) ({
  ^bb0(%a: tensor<f32>):
    %product = stablehlo.multiply %a, %two : tensor<f32>
    stablehlo.return %product : tensor<f32>
  }) {dimensions = array<i64: 0, 1>} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %selected = "stablehlo.torch_index_select"(%x, %rows) {dim = 0, batch_dims = 0}
    : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<2x3xf32>
  %gram = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0], precision = [HIGHEST, HIGHEST]
    : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<3x3xf32>
  %triangle = stablehlo.constant dense<[[2.0, 0.0], [1.0, 4.0]]> : tensor<2x2xf32>
  %solved = "stablehlo.triangular_solve"(%triangle, %x) {
    left_side = true, lower = true, unit_diagonal = false, transpose_a = #stablehlo<transpose TRANSPOSE>
  } : (tensor<2x2xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %count, %grown = stablehlo.while(%i = %zero, %value = %x) : tensor<f32>, tensor<2x3xf32> cond {
    %more = stablehlo.compare LT, %i, %two : (tensor<f32>, tensor<f32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1.0> : tensor<f32>
    %next = stablehlo.add %i, %one : tensor<f32>
    %is_first = stablehlo.compare EQ, %i, %zero : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %changed = "stablehlo.if"(%is_first) ({
      %picked = stablehlo.select %flags, %value, %clamped : tensor<2x3xi1>, tensor<2x3xf32>
      stablehlo.return %picked : tensor<2x3xf32>
    }, {
      %added = stablehlo.add %value, %doubled : tensor<2x3xf32>
      stablehlo.return %added : tensor<2x3xf32>
    }) : (tensor<i1>) -> tensor<2x3xf32>
    stablehlo.return %next, %changed : tensor<f32>, tensor<2x3xf32>
  }
  %image = stablehlo.reshape %x : (tensor<2x3xf32>) -> tensor<1x2x3xf32>
  %convolved = stablehlo.convolution(%image, %image) dim_numbers = [b, f, 0]x[o, i, 0]->[f, b, 0],
    window = {stride = [2], pad = [[1, 0]], lhs_dilate = [2], reverse = [true]}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<1x2x3xf32>, tensor<1x2x3xf32>) -> tensor<1x1x2xf32>
  %seed = stablehlo.constant dense<[1, 2]> : tensor<2xui64>
  %state, %bits = stablehlo.rng_bit_generator %seed, algorithm = THREE_FRY
    : (tensor<2xui64>) -> (tensor<2xui64>, tensor<2x3xui32>)
  %pair = stablehlo.tuple %x, %rows : tuple<tensor<2x3xf32>, tensor<2xi32>>
  %first = stablehlo.get_tuple_element %pair[0] : (tuple<tensor<2x3xf32>, tensor<2xi32>>) -> tensor<2x3xf32>
  %composed = stablehlo.composite "my.soften" %first {
    composite_attributes = {scale = -1.5 : f32, shift = 0.1 : f64, step = 3.0 : bf16}, decomposition = @soften, version = 2 : i32
  } : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %ones = stablehlo.constant dense<1.0> : tensor<3xf32>
  %normal, %mean, %variance = "stablehlo.batch_norm_training"(%x, %ones, %ones) {epsilon = 0.001 : f32, feature_index = 1}
    : (tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>) -> (tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>)
  return %reordered, %stretched, %clamped, %summed, %doubled, %selected, %gram, %solved, %grown, %convolved, %bits,
      %composed, %normal, %variance
    : tensor<3x4x2xf32>, tensor<2x4x3xf32>, tensor<2x3xf32>, tensor<2xf32>, tensor<2x3xf32>, tensor<2x3xf32>,
      tensor<3x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>, tensor<1x1x2xf32>, tensor<2x3xui32>, tensor<2x3xf32>,
      tensor<2x3xf32>, tensor<3xf32>
}

func.func private @soften(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %rounded = stablehlo.reduce_precision %x, format = e5m3 : tensor<2x3xf32>
  %soft = stablehlo.logistic %rounded : tensor<2x3xf32>
  return %soft : tensor<2x3xf32>
}
