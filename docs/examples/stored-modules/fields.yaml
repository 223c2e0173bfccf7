version: 1
targets:
  scale:
    api_version: 3
    cpu: {library: libkernels.so}
    descriptor: {factor: f32, length: s32}
