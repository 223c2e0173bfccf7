version: 1
targets:
  sweep_rows:
    api_version: 3
    cpu: {library: fastmath/libkernels.so}
    operand_layouts: [[0, 1]]
    result_layouts: [[0, 1]]
    aliases: [{operand: 0, result: 0}]
