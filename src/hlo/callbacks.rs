//! The custom calls through which JAX calls back into Python.

pub const PYTHON_CALLBACKS: &[&str] = &[
    "xla_python_cpu_callback",
    "xla_python_gpu_callback",
    "xla_ffi_python_cpu_callback",
    "xla_ffi_python_gpu_callback",
    "xla_ffi_partitioned_python_cpu_callback",
    "xla_ffi_partitioned_python_gpu_callback",
    "xla_buffer_python_cpu_callback",
    "xla_buffer_python_gpu_callback",
    "xla_buffer_python_gpu_callback_cmd_buffer",
];
