//! Shardy's dialect, which JAX writes and the MLIR library lacks.
//!
//! MLIR keeps an unknown dialect's attributes as text and its ops in generic form.

pub mod check;
pub mod forms;
pub mod mesh;
