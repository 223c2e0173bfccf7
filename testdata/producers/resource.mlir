func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %w = stablehlo.constant dense_resource<torch_tensor_4_torch.float32> : tensor<4xf32>
  %r = stablehlo.add %x, %w : tensor<4xf32>
  return %r : tensor<4xf32>
}
{-#
  dialect_resources: {
    builtin: {
      torch_tensor_4_torch.float32: "0x040000000000803F000000400000404000008040"
    }
  }
#-}
