//! Finds a release of jaxlib with a Python for it, and installs one in the cache.

use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::interpreter::Python;
use super::{download, install, python};
use crate::support::error::{Error, Result};
use crate::support::{files, interrupt, settings};
use crate::worker;

/// What is installed when the active Python has no jaxlib. `jaxlib.txt` has its hashes.
const PINNED: &str = "0.12.1";
const PINNED_REQUIREMENTS: &str = include_str!("jaxlib.txt");
const OLDEST: [u32; 3] = [0, 4, 30];

/// What follows the `@` of a device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Release {
    /// That of the active Python, else the pinned one.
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
        Self::of(Python::describe(&python::command(), None).ok()?).ok()
    }

    /// Installs a release that is missing; one that the user names comes `with_cuda` if asked.
    pub fn locate(release: &Release, with_cuda: bool) -> Result<Self> {
        match release {
            Release::OfPython(path) if path.is_dir() => {
                Self::of(Python::describe(&path.join("bin/python3"), None)?)
            }
            Release::OfPython(path) => Self::of(Python::describe(path, None)?),
            Release::Active => match Python::describe(&python::command(), None) {
                Ok(python) if python.jaxlib.is_some() => Self::of(python),
                _ => Self::in_cache(PINNED, PINNED_REQUIREMENTS, ""),
            },
            Release::Number(number) => {
                refuse_old(number)?;
                if let Some(active) = Self::active().filter(|active| {
                    active.version == *number && (active.cuda_plugin.is_some() || !with_cuda)
                }) {
                    return Ok(active);
                }
                match with_cuda {
                    true => Self::in_cache(
                        number,
                        &format!("jaxlib=={number}\njax-cuda12-plugin[with-cuda]=={number}\n"),
                        "-cuda12",
                    ),
                    false => Self::in_cache(number, &format!("jaxlib=={number}\n"), ""),
                }
            }
        }
    }

    fn of(python: Python) -> Result<Self> {
        let lacks = |what: &str| {
            Error::environment(format!("{} has no {what}", python.executable.display()))
        };
        let folder = python.jaxlib.as_ref().ok_or_else(|| {
            lacks("jaxlib").with_help("install it there, or name a release, as in jax:cpu@0.12.1")
        })?;
        let site = folder.parent().unwrap_or(folder);
        let version = python::version_in(site, "jaxlib")
            .ok_or_else(|| lacks("jaxlib that pip or uv installed"))?;
        refuse_old(&version)?;
        let libraries = ["libjax_common.so", "xla_extension.so"].map(|name| folder.join(name));
        let library = libraries
            .into_iter()
            .find(|path| path.is_file())
            .ok_or_else(|| lacks("XLA in its jaxlib"))?;
        let in_folder = |folder: &PathBuf| {
            ["xla_cuda13", "xla_cuda12"].map(|name| folder.join(name).join("xla_cuda_plugin.so"))
        };
        let cuda_plugin = python
            .plugin_folders
            .iter()
            .flat_map(in_folder)
            .find(|path| path.is_file());
        Ok(Self {
            python,
            version,
            library,
            cuda_plugin,
        })
    }

    /// A wheel fits one version of Python, so each on the PATH is tried, the active one first.
    fn in_cache(number: &str, requirements: &str, variant: &str) -> Result<Self> {
        const MINORS: [u32; 6] = [12, 13, 11, 14, 10, 9];
        let cache = std::path::absolute(files::cache_folder()?)
            .unwrap_or_default()
            .join("components");
        let commands = std::iter::once(python::command())
            .chain(MINORS.map(|minor| format!("python3.{minor}").into()));
        let mut candidates: Vec<(Python, PathBuf)> = Vec::new();
        for python in commands.filter_map(|command| Python::describe(&command, None).ok()) {
            let [major, minor] = python.version;
            let root = cache.join(format!(
                "jaxlib-{number}{variant}-cp{major}{minor}-{}",
                std::env::consts::ARCH
            ));
            if python.library.is_none() || candidates.iter().any(|(_, known)| *known == root) {
                continue;
            }
            if root.is_dir() {
                return Self::of(Python::describe(&python.executable, Some(&root))?);
            }
            candidates.push((python, root));
        }
        let title = format!("jaxlib {number}");
        if settings::get().offline {
            return Err(Error::environment(format!(
                "{title} is not installed, and --offline forbids downloading it"
            ))
            .with_help(
                "use it once while online, or name a Python that has it, as in jax:cpu@PATH",
            ));
        }
        let mut first_failure = None;
        for (python, root) in &candidates {
            let fill = |staging: &Path, tree: &Path, hold: &interrupt::Hold| {
                pip_install(python, requirements, staging, tree, hold)
            };
            match install::once(root, &title, false, &fill) {
                Ok(()) => return Self::of(Python::describe(&python.executable, Some(root))?),
                Err(error) => _ = first_failure.get_or_insert(error),
            }
        }
        let no_python = || {
            Error::environment(format!(
                "{title} needs a Python with a shared library, and the PATH has none"
            ))
        };
        let help = "check the release's number, and set XLATOOL_PYTHON to a Python that it was published for";
        Err(first_failure.unwrap_or_else(no_python).with_help(help))
    }
}

fn refuse_old(version: &str) -> Result<()> {
    let numbers: Vec<u32> = version
        .split('.')
        .map_while(|part| part.parse().ok())
        .collect();
    if numbers[..] >= OLDEST[..] {
        return Ok(());
    }
    Err(Error::environment(format!(
        "jaxlib {version} is older than 0.4.30, the first that xlatool can drive"
    ))
    .with_help("name a later release, as in jax:cpu@0.4.30"))
}

/// Requirements with hashes are held to them.
fn pip_install(
    python: &Python,
    requirements: &str,
    staging: &Path,
    tree: &Path,
    hold: &interrupt::Hold,
) -> Result<()> {
    let listed = staging.join("requirements.txt");
    files::write_atomic(&listed, requirements.as_bytes())?;
    worker::stage("downloading jaxlib");
    let mut pip = worker::command(&python.executable);
    pip.args([
        "-m",
        "pip",
        "install",
        "--no-input",
        "--disable-pip-version-check",
        "--no-warn-conflicts",
    ]);
    pip.envs([
        ("PIP_REQUIRE_VIRTUALENV", "0"),
        ("PIP_USER", "0"),
        ("PYTHONSAFEPATH", "1"),
    ]);
    let mut uv = worker::command("uv");
    uv.args([
        "pip",
        "install",
        "--link-mode=copy",
        "--compile-bytecode",
        "--python",
    ])
    .arg(&python.executable);
    for mut command in [pip, uv] {
        command
            .args(["--only-binary=:all:", "--target"])
            .arg(tree)
            .arg("-r")
            .arg(&listed);
        command.args(
            requirements
                .contains("--hash")
                .then_some("--require-hashes"),
        );
        match download::run(&mut command, staging, hold) {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(said)) if said.contains("No module named pip") => {}
            Ok(Err(said)) => return Err(download::failure(&command, &said)),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(download::failure(&command, &error.to_string())),
        }
    }
    Err(Error::environment(format!(
        "{} has no pip, and uv is not on the PATH",
        python.executable.display()
    )))
}
