# Name each kernel's library and symbol, or take it from a Python module:
#   cpu: {python: package.extension, capsule: registrations}
version: 1
targets:
  add_v1:
    api_version: 1
    cpu: {library: libkernels.so, symbol: add_v1}
  axpy_v3:
    api_version: 3
    cpu: {library: libkernels.so, symbol: axpy_v3}
  pair_v2:
    api_version: 2
    cpu: {library: libkernels.so, symbol: pair_v2}
