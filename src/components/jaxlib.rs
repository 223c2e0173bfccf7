//! Finds a release of jaxlib, and a Python for it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::jaxlib_cache::{self, Requirements};
use crate::python::{self, Python};
use crate::support::error::{Error, Result};

const OLDEST: [u32; 3] = [0, 4, 30];

/// What follows the `@` of a device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Release {
    /// That of the active Python, else a pinned one.
    #[default]
    Active,
    Number(String),
    OfPython(PathBuf),
}

#[derive(Clone, Debug)]
pub struct Jaxlib {
    pub python: Python,
    pub version: String,
    /// The shared library with XLA in it.
    pub library: PathBuf,
    pub cuda_plugin: Option<PathBuf>,
}

impl FromStr for Release {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_number = text.starts_with(|first: char| first.is_ascii_digit())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
        match text {
            "" => Err(Error::usage(
                "a release such as 0.4.30, or a Python's path, must follow `@`",
            )),
            _ if is_number => Ok(Self::Number(text.to_owned())),
            _ => Ok(Self::OfPython(text.into())),
        }
    }
}

impl fmt::Display for Release {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Active => Ok(()),
            Self::Number(number) => write!(out, "@{number}"),
            Self::OfPython(path) => write!(out, "@{}", path.display()),
        }
    }
}

impl Jaxlib {
    /// That of the active Python. Installs nothing.
    pub fn active() -> Option<Self> {
        Self::of(Python::start(&python::command(), None).ok()?).ok()
    }

    /// What [`Release::Active`] gives with no download.
    pub fn installed() -> Result<Option<Self>> {
        match active_python()? {
            Some(python) if python.jaxlib.is_some() => Self::of(python).map(Some),
            active => jaxlib_cache::find(&Requirements::pinned(), active.as_ref())?
                .map(Self::of)
                .transpose(),
        }
    }

    /// Puts a fresh copy of the newest pinned release that a Python here can take into the cache.
    pub fn reinstall() -> Result<Self> {
        Self::of(jaxlib_cache::install(&Requirements::pinned(), true)?)
    }

    /// Installs a release that is missing; one that the user names comes `with_cuda` if asked.
    pub fn locate(release: &Release, with_cuda: bool) -> Result<Self> {
        match release {
            Release::OfPython(path) if path.is_dir() => {
                Self::of(Python::start(&path.join("bin/python3"), None)?)
            }
            Release::OfPython(path) => Self::of(Python::start(path, None)?),
            Release::Active => match Self::installed()? {
                Some(jaxlib) => Ok(jaxlib),
                None => Self::of(jaxlib_cache::install(&Requirements::pinned(), false)?),
            },
            Release::Number(number) => Self::numbered(number, with_cuda),
        }
    }

    fn numbered(number: &str, with_cuda: bool) -> Result<Self> {
        refuse_old(number)?;
        let active = active_python()?;
        if let Some(own) = active.clone().and_then(|python| Self::of(python).ok())
            && own.version == number
            && (own.cuda_plugin.is_some() || !with_cuda)
        {
            return Ok(own);
        }
        let wanted = [Requirements::of_release(number, with_cuda)];
        Self::of(match jaxlib_cache::find(&wanted, active.as_ref())? {
            Some(python) => python,
            None => jaxlib_cache::install(&wanted, false)?,
        })
    }

    fn of(python: Python) -> Result<Self> {
        let lacks = |what: &str| {
            Error::environment(format!("{} has no {what}", python.executable.display()))
                .with_help("install jaxlib there, or name a release, as in jax:cpu@0.12.2")
        };
        let folder = python.jaxlib.as_ref().ok_or_else(|| lacks("jaxlib"))?;
        let (version, library) =
            jaxlib_cache::examine(folder).ok_or_else(|| lacks("complete jaxlib"))?;
        refuse_old(&version)?;
        let in_folder = |folder: &PathBuf| {
            ["xla_cuda13", "xla_cuda12"].map(|name| folder.join(name).join("xla_cuda_plugin.so"))
        };
        // A plugin fits only the jaxlib that it was installed with.
        let is_beside = |plugin: &PathBuf| {
            let site: Option<&Path> = python.first_site.as_deref();
            site.is_none_or(|site| plugin.starts_with(site))
        };
        let cuda_plugin = python
            .plugin_folders
            .iter()
            .flat_map(in_folder)
            .find(|path| path.is_file() && is_beside(path));
        Ok(Self {
            python,
            version,
            library,
            cuda_plugin,
        })
    }
}

/// A machine may have no `python3`, but a Python that the user named must start.
fn active_python() -> Result<Option<Python>> {
    match Python::start(&python::command(), None) {
        Err(error) if python::is_named() => Err(error),
        started => Ok(started.ok()),
    }
}

/// `[0, 4, 30]` for `0.4.30`, and for `0.4.30.dev1`.
pub fn release_numbers(version: &str) -> Vec<u32> {
    version
        .split('.')
        .map_while(|part| part.parse().ok())
        .collect()
}

fn refuse_old(version: &str) -> Result<()> {
    if release_numbers(version)[..] >= OLDEST[..] {
        return Ok(());
    }
    Err(Error::environment(format!(
        "jaxlib {version} is older than 0.4.30, the first that xlatool can drive"
    ))
    .with_help("name a later release, as in jax:cpu@0.4.30"))
}
