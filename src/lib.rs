//! The library behind the `xlatool` command.
//!
//! The supported interface is the command line. Hidden modules exist for the
//! binary, its tests and its benchmarks, and may change in any release.

#[doc(hidden)]
pub mod analysis;
#[doc(hidden)]
pub mod backends;
#[doc(hidden)]
pub mod customcall;
#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod exec;
#[doc(hidden)]
pub mod files;
#[doc(hidden)]
pub mod hlo;
#[doc(hidden)]
pub mod memo;
#[doc(hidden)]
pub mod numeric;
#[doc(hidden)]
pub mod parallel;
#[doc(hidden)]
pub mod passes;
#[doc(hidden)]
pub mod program;
#[doc(hidden)]
pub mod settings;
#[doc(hidden)]
pub mod source;
#[doc(hidden)]
pub mod stablehlo;
#[doc(hidden)]
pub mod table;
#[doc(hidden)]
pub mod tensor;
#[doc(hidden)]
pub mod walk;

mod heap;
mod interrupt;
mod mapping;
mod yaml;
