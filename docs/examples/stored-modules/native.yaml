version: 1
targets:
  scale:
    api_version: 4
    cpu: {library: libscale.so, symbol: scale_ffi}
    descriptor: {factor: f32, length: s32}
    replaces: {cpu: {library: libkernels.so}}
