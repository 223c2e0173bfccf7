//! The build script: a module for each job.

mod conventions;

fn main() {
    conventions::build();
}
