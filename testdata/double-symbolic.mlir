func.func @main(%x: tensor<?x128xf32>) -> tensor<?x128xf32> {
  %y = stablehlo.add %x, %x : tensor<?x128xf32>
  return %y : tensor<?x128xf32>
}
