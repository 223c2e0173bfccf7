//! The build script: a module for each job.

mod conventions;
mod guard;
mod mlir;

fn main() {
    conventions::build();
    guard::build();
    if std::env::var_os("CARGO_FEATURE_MLIR").is_some() {
        mlir::build();
    }
}
