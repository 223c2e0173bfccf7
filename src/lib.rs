//! Reads, verifies, prints, walks and transforms XLA's HLO, and migrates its custom calls.
//!
//! ```
//! use xlatool::{ApiVersion, Module};
//!
//! let mut module = Module::from_text(
//!     r#"HloModule m
//!     ENTRY main {
//!       x = f32[4] parameter(0)
//!       ROOT y = f32[4] custom-call(x), custom_call_target="scale"
//!     }"#,
//! )?;
//! assert!(module.verify().is_empty());
//! module.migrate_custom_calls(ApiVersion::TypedFfi)?;
//! assert!(module.to_string().contains("API_VERSION_TYPED_FFI"));
//! # Ok::<(), xlatool::Error>(())
//! ```
//!
//! What is documented here keeps working in later releases. It starts no process, sets no global
//! and leaves the allocator alone. Hidden modules serve the `xlatool` command, and may change.

#[deny(missing_docs)]
mod api;

pub use api::{ApiVersion, Computation, CustomCall, Error, Instruction, Module, Result};

#[doc(hidden)]
pub mod analysis;
#[doc(hidden)]
pub mod backends;
#[doc(hidden)]
pub mod components;
#[doc(hidden)]
pub mod customcall;
#[doc(hidden)]
pub mod diagnose;
#[doc(hidden)]
pub mod exec;
#[doc(hidden)]
pub mod formats;
#[doc(hidden)]
pub mod hlo;
#[doc(hidden)]
pub mod passes;
#[doc(hidden)]
pub mod python;
#[doc(hidden)]
pub mod script;
#[doc(hidden)]
pub mod source;
#[doc(hidden)]
pub mod stablehlo;
#[doc(hidden)]
pub mod support;
#[doc(hidden)]
pub mod tensor;
#[doc(hidden)]
pub mod worker;
