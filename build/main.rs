//! The build script: a module for each job.

mod conventions;
mod mlir;

fn main() {
    conventions::build();
    if std::env::var_os("CARGO_FEATURE_MLIR").is_some() {
        mlir::build();
    }
}
