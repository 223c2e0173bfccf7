module @versions attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<4xf32>) -> tensor<4xf32> {
    %0 = stablehlo.custom_call @add_v1(%arg0, %arg0) {api_version = 4 : i32, backend_config = {xlatool.v1.api_version = 1 : i32}} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    %1:2 = stablehlo.custom_call @pair_v2(%0, %arg0) {api_version = 4 : i32, backend_config = {xlatool.v1.api_version = 2 : i32}} : (tensor<4xf32>, tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>)
    %2 = stablehlo.custom_call @axpy_v3(%1#0, %1#1) {api_version = 4 : i32, backend_config = {opaque = "\00\00\00@\FF\22}\\", xlatool.v1.api_version = 3 : i32}} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    return %2 : tensor<4xf32>
  }
}
