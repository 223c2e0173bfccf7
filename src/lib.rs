//! The library behind the `xlatool` command.
//!
//! The supported interface is the command line. Hidden modules exist for the
//! binary, its tests and its benchmarks, and may change in any release.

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
pub mod source;
#[doc(hidden)]
pub mod stablehlo;
#[doc(hidden)]
pub mod support;
#[doc(hidden)]
pub mod tensor;
#[doc(hidden)]
pub mod worker;
