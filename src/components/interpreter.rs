//! What a Python is and has, as it says itself.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde::Deserialize;

use crate::support::error::{Error, Result};
use crate::worker;

#[derive(Clone, Debug, Deserialize)]
pub struct Python {
    pub executable: PathBuf,
    /// `[3, 12]`
    pub version: [u32; 2],
    /// Its `libpython`, without which it cannot run inside another process.
    pub library: Option<PathBuf>,
    /// The folder of the package `jaxlib`.
    pub jaxlib: Option<PathBuf>,
    /// The folders of the namespace `jax_plugins`.
    pub plugin_folders: Vec<PathBuf>,
    /// A folder of packages that comes before its own.
    #[serde(skip)]
    pub first_site: Option<PathBuf>,
}

impl Python {
    pub fn describe(command: &Path, first_site: Option<&Path>) -> Result<Self> {
        const DESCRIBE: &str = include_str!("describe.py");
        let unusable = |why: String| {
            Error::environment(format!("{} {why}", command.display()))
                .with_help("set XLATOOL_PYTHON to a Python, 3.9 or newer")
        };
        let output = worker::command(command)
            .args(["-c", DESCRIBE])
            .args(first_site)
            .stdin(Stdio::null())
            .output();
        let output = output.map_err(|error| unusable(format!("does not start: {error}")))?;
        let failed = |_| {
            unusable(format!(
                "is no usable Python: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            ))
        };
        let python: Self = serde_json::from_slice(&output.stdout).map_err(failed)?;
        Ok(Self {
            first_site: first_site.map(Path::to_owned),
            ..python
        })
    }
}
