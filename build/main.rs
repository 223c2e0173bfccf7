//! The build script: a module for each job.

mod conventions;
mod guard;
mod mlir;
mod standard_library;

fn main() {
    conventions::build();
    guard::build();
    standard_library::link();
    if std::env::var_os("CARGO_FEATURE_MLIR").is_some() {
        mlir::build();
    }
}
