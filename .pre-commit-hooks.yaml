# A module is told by its content, so each hook gets every file, and passes over what is no module or source.
- id: xlatool-check-custom-calls
  name: Check that XLA custom calls use typed FFI
  entry: xlatool migrate --check --ignore-unknown
  language: rust
- id: xlatool-migrate-custom-calls
  name: Migrate XLA custom calls to typed FFI
  entry: xlatool migrate --write --ignore-unknown
  language: rust
  require_serial: true
