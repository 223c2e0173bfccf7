// A kernel of each API version, in a chain. For x = 1 2 3 4 it gives 31 62 93 124.
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = stablehlo.custom_call @add_v1(%x, %x) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %pair:2 = "stablehlo.custom_call"(%a, %x) <{api_version = 2 : i32, call_target_name = "pair_v2"}> : (tensor<4xf32>, tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)
  %b = stablehlo.custom_call @axpy_v3(%pair#0, %pair#1) {api_version = 3 : i32, backend_config = "\00\00\00@\FF\22}\\"} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %c = "stablehlo.custom_call"(%pair#0, %b) {api_version = 3 : i32, backend_config = "\00\00\80?\FF\22}\\", call_target_name = "axpy_v3", has_side_effect = true} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %d = stablehlo.custom_call @affine_v4(%c) {api_version = 4 : i32, backend_config = {more = {byte = 200 : ui8, far = 0x7FF0000000000000 : f64, flag = true}, scale = 3.0 : f32, shifts = array<i64: 1, 2, 3, 4>, word = "a\00\22??/"}} : (tensor<4xf32>) -> tensor<4xf32>
  return %d : tensor<4xf32>
}
