//! Stands in for `mlir/` in a build without that feature.

use super::input::Input;
use super::tree;
use crate::support::error::{Error, Result};

fn missing<T>() -> Result<T> {
    Err(
        Error::environment("this needs MLIR, and this xlatool was built without it").with_help(
            "get the full build: run `make` in xlatool's sources, or install a released package",
        ),
    )
}

pub fn verify(_: &Input) -> Result<()> {
    missing()
}

pub fn print(_: &Input, _pipeline: &str) -> Result<String> {
    missing()
}

pub fn read(_: &Input, _pipeline: &str) -> Result<tree::MlirModule> {
    missing()
}

pub fn bytecode(_: &Input) -> Result<Vec<u8>> {
    missing()
}
