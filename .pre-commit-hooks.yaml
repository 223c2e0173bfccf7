- id: xlatool-check-custom-calls
  name: Check that XLA custom calls use typed FFI
  entry: xlatool migrate --check
  language: rust
  files: \.(hlo|mlir|mlirbc|stablehlo|hlo\.pb|hlo\.txt)$
- id: xlatool-migrate-custom-calls
  name: Migrate XLA custom calls to typed FFI
  entry: xlatool migrate --write
  language: rust
  files: \.(hlo|mlir|mlirbc|stablehlo|hlo\.pb|hlo\.txt)$
