version: 1
benchmarks:
  - name: double
    module: double.hlo
    devices: [cpu]
    inputs: ["4xf32=1"]
    seed: 3
    flags: {xla_cpu_enable_fast_math: false}
