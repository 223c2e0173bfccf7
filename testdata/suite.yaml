version: 1
benchmarks:
  - {name: double, module: double.hlo, inputs: ["4xf32=1"]}
  - {name: mlp, module: mlp.hlo, devices: [cpu]}
