//! What a Python is and has, as it says itself, and where a machine keeps its Pythons.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;

use super::fork_server::ForkServer;
use crate::support::error::{Error, Result};
use crate::support::files::path_variable;
use crate::worker;

#[derive(Clone, Debug, Deserialize)]
pub struct Python {
    pub executable: PathBuf,
    /// `[3, 12]`
    pub version: [u32; 2],
    is_free_threaded: bool,
    /// The folder of the package `jaxlib`.
    pub jaxlib: Option<PathBuf>,
    /// The folders of the namespace `jax_plugins`.
    pub plugin_folders: Vec<PathBuf>,
    /// A folder of packages that comes before its own.
    #[serde(skip)]
    pub first_site: Option<PathBuf>,
}

impl Python {
    /// Starts it, and leaves it running for the workers that will need it.
    pub fn start(command: &Path, first_site: Option<&Path>) -> Result<Self> {
        Self::of(&*ForkServer::shared(command, first_site)?, first_site)
    }

    pub fn describe(command: &Path) -> Result<Self> {
        Self::of(&ForkServer::start(command, None)?, None)
    }

    fn of(server: &ForkServer, first_site: Option<&Path>) -> Result<Self> {
        let python: Self = serde_json::from_slice(&server.description).map_err(|error| {
            Error::environment(format!("Python described itself badly: {error}"))
        })?;
        Ok(Self {
            first_site: first_site.map(Path::to_owned),
            ..python
        })
    }

    /// The tag of the wheels that it can load, such as `cp312` or `cp314t`.
    pub fn abi_tag(&self) -> String {
        let [major, minor] = self.version;
        let threading = if self.is_free_threaded { "t" } else { "" };
        format!("cp{major}{minor}{threading}")
    }
}

/// The active Python, then those on the `PATH`, then pyenv's and uv's. Some may not start.
pub fn installed_commands() -> Vec<PathBuf> {
    let entries = |folder: PathBuf| {
        let listed = folder.read_dir().into_iter().flatten().flatten();
        let mut paths: Vec<PathBuf> = listed.map(|entry| entry.path()).collect();
        paths.sort();
        paths
    };
    let is_python = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let minor = name.strip_prefix("python3.");
        minor.is_some_and(|minor| minor.trim_end_matches('t').parse::<u32>().is_ok())
    };
    let path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = std::env::split_paths(&path)
        .filter(|folder| folder.is_absolute() && !folder.ends_with("shims"))
        .flat_map(entries)
        .filter(is_python);
    let in_home = |folder: &str| path_variable("HOME").map(|home| home.join(folder));
    let managers = [
        path_variable("PYENV_ROOT")
            .or_else(|| in_home(".pyenv"))
            .map(|root| root.join("versions")),
        path_variable("UV_PYTHON_INSTALL_DIR").or_else(|| in_home(".local/share/uv/python")),
    ];
    let managed = managers
        .into_iter()
        .flatten()
        .flat_map(entries)
        .map(|prefix| prefix.join("bin/python3"));
    std::iter::once(super::command())
        .chain(on_path)
        .chain(managed)
        .collect()
}

/// `python -m pip`, but a `pip.py` in the working folder is not taken for pip.
pub fn pip(python: &Path) -> Command {
    const RUN_PIP: &str = "import os, sys; sys.path[:] = [each for each in sys.path if \
                           os.path.abspath(each) != os.getcwd()]; import runpy; \
                           runpy.run_module('pip', run_name='__main__', alter_sys=True)";
    let mut command = worker::command(python);
    command.args(["-c", RUN_PIP]).envs([
        ("PYTHONSAFEPATH", "1"),
        ("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
        ("PIP_NO_INPUT", "1"),
        // Nothing is installed into Python itself.
        ("PIP_REQUIRE_VIRTUALENV", "0"),
        ("PIP_USER", "0"),
    ]);
    command
}
