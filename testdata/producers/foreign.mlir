module attributes {vendor.target = #vendor.target<"chip", cores = 2>} {
  "vendor.notes"() {text = "beside the functions"} : () -> ()
  func.func @main(%x: tensor<4xf32> {vendor.role = #vendor<role weight>}) -> tensor<4xf32> {
    %r = stablehlo.add %x, %x {vendor.tile = #vendor.tile<2x2>} : tensor<4xf32>
    return %r : tensor<4xf32>
  }
}
