//! Finds and rewrites custom calls: in HLO text, in MLIR text, and in a module.

mod hlo_text;
mod mlir;
mod module;

pub(super) use hlo_text::HloSites;
pub(super) use mlir::MlirSites;
pub(super) use module::ModuleSites;
