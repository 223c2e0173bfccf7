//! The releases of jaxlib in the cache. Each is a folder of packages for one kind of Python.

use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::download;
use super::install::once;
use crate::python::{self, Python};
use crate::support::error::{Error, Result};
use crate::support::{files, interrupt, settings};
use crate::worker;

/// A section for each pinned release, the newest first.
const PINNED: &str = include_str!("jaxlib.txt");
/// The file in a release's folder that names the Python which installed it.
const INSTALLED_BY: &str = "xlatool-python";

/// A release, as pip installs it.
pub(super) struct Requirements {
    number: String,
    variant: &'static str,
    /// The wheel tags of the Pythons that it is pinned for. Empty where any may be tried.
    abi_tags: Vec<&'static str>,
    text: String,
}

impl Requirements {
    /// The newest first.
    pub fn pinned() -> Vec<Self> {
        let section = |section: &'static str| {
            let (heading, text) = section.split_once('\n')?;
            let (number, tags) = heading.split_once(" for ")?;
            Some(Self {
                number: number.to_owned(),
                variant: "",
                abi_tags: tags.split(' ').collect(),
                text: text.to_owned(),
            })
        };
        PINNED
            .split("\n# jaxlib ")
            .skip(1)
            .filter_map(section)
            .collect()
    }

    pub fn of_release(number: &str, with_cuda: bool) -> Self {
        let mut text = format!("jaxlib=={number}\n");
        if with_cuda {
            text += &format!("jax-cuda12-plugin[with-cuda]=={number}\n");
        }
        Self {
            number: number.to_owned(),
            variant: if with_cuda { "-cuda12" } else { "" },
            abi_tags: Vec::new(),
            text,
        }
    }

    fn suits(&self, python: &Python) -> bool {
        python.version >= [3, 9]
            && (self.abi_tags.is_empty() || self.abi_tags.contains(&&*python.abi_tag()))
    }

    fn folder_prefix(&self) -> String {
        format!("jaxlib-{}{}-", self.number, self.variant)
    }

    fn root(&self, python: &Python) -> Result<PathBuf> {
        let machine = std::env::consts::ARCH;
        Ok(components()?.join(format!(
            "{}{}-{machine}",
            self.folder_prefix(),
            python.abi_tag()
        )))
    }

    /// A cleaner of old files may have emptied the folder. Python would then import another jaxlib.
    fn is_in(&self, root: &Path) -> bool {
        let has_numpy = root.join("numpy/__init__.py").is_file();
        has_numpy && examine(&root.join("jaxlib")).is_some_and(|(found, _)| found == self.number)
    }

    /// That Python with this release before its own packages, if the cache has it whole.
    fn open(&self, python: &Python) -> Result<Option<Python>> {
        let root = self.root(python)?;
        if !self.is_in(&root) {
            return Ok(None);
        }
        Python::start(&python.executable, Some(&root)).map(Some)
    }

    /// With the Python that installed it, which saves a search.
    fn open_as_installed(&self) -> Result<Option<Python>> {
        let prefix = self.folder_prefix() + "cp";
        let folders = components()?.read_dir().into_iter().flatten().flatten();
        let mut roots: Vec<PathBuf> = folders
            .filter(|entry| entry.file_name().as_bytes().starts_with(prefix.as_bytes()))
            .map(|entry| entry.path())
            .collect();
        roots.sort();
        let open = |root: &PathBuf| {
            let command = std::fs::read_to_string(root.join(INSTALLED_BY)).ok()?;
            let python = Python::start(Path::new(&command), Some(root)).ok()?;
            (self.root(&python).ok()? == *root).then_some(python)
        };
        Ok(roots.iter().filter(|root| self.is_in(root)).find_map(open))
    }
}

fn components() -> Result<PathBuf> {
    let cache = std::path::absolute(files::cache_folder()?).unwrap_or_default();
    Ok(cache.join("components"))
}

/// The version of the package in a folder, and its library with XLA.
pub(super) fn examine(jaxlib: &Path) -> Option<(String, PathBuf)> {
    let source = std::fs::read_to_string(jaxlib.join("version.py")).ok()?;
    let assigned = |name: &str| {
        let line = source.lines().find(|line| line.starts_with(name))?;
        line.split(['"', '\'']).nth(1)
    };
    let version = assigned("_release_version").or_else(|| assigned("_version ="))?;
    let library = ["libjax_common.so", "xla_extension.so"]
        .map(|name| jaxlib.join(name))
        .into_iter()
        .find(|path| path.is_file())?;
    let is_package = jaxlib.join("__init__.py").is_file();
    is_package.then(|| (version.to_owned(), library))
}

/// The first of `wanted` that is in the cache, as a Python that imports it.
pub(super) fn find(wanted: &[Requirements], active: Option<&Python>) -> Result<Option<Python>> {
    for release in wanted {
        if let Some(python) = active
            .map(|active| release.open(active))
            .transpose()?
            .flatten()
        {
            return Ok(Some(python));
        }
        if let Some(python) = release.open_as_installed()? {
            return Ok(Some(python));
        }
    }
    Ok(None)
}

/// Installs the first of `wanted` that a Python on this machine can take.
pub(super) fn install(wanted: &[Requirements], again: bool) -> Result<Python> {
    let mut pythons: Vec<Python> = Vec::new();
    for command in python::installed_commands() {
        if let Ok(found) = Python::describe(&command)
            && pythons
                .iter()
                .all(|known| known.abi_tag() != found.abi_tag())
        {
            pythons.push(found);
        }
    }
    let pairs = wanted.iter().flat_map(|release| {
        let suited = pythons.iter().filter(|python| release.suits(python));
        suited.map(move |python| (release, python))
    });
    // A cache that was copied from another machine names that machine's Python.
    for (release, python) in pairs.clone() {
        if !again && let Some(found) = release.open(python)? {
            return Ok(found);
        }
    }
    let title = match wanted {
        [only] => format!("jaxlib {}", only.number),
        _ => "jaxlib".to_owned(),
    };
    if settings::get().offline {
        return Err(Error::environment(format!(
            "{title} is not installed, and --offline forbids downloading it"
        ))
        .with_help("use it once while online, or name a Python that has it in XLATOOL_PYTHON"));
    }
    let mut first_failure = None;
    for (release, python) in pairs {
        let error = match install_for(release, python, &pythons, again) {
            Ok(installed) => return Ok(installed),
            Err(error) => error,
        };
        // Any other failure, such as the network's, must not lead to an older release.
        let lacks_wheel = ["No matching distribution", "No solution found"]
            .iter()
            .any(|words| error.message().contains(words));
        if !lacks_wheel {
            return Err(error);
        }
        first_failure.get_or_insert(error);
    }
    Err(match first_failure {
        Some(error) => error.with_help(
            "check the network and the release's number, and set XLATOOL_PYTHON to a Python that \
             it was published for",
        ),
        None => Error::environment(format!(
            "{title} needs Python 3.10 or later, and none was found"
        ))
        .with_help("install one, or name it in XLATOOL_PYTHON; --device pjrt:cpu needs no Python"),
    })
}

fn install_for(
    release: &Requirements,
    python: &Python,
    others: &[Python],
    again: bool,
) -> Result<Python> {
    let root = release.root(python)?;
    let title = format!("jaxlib {}", release.number);
    let fill = |staging: &Path, tree: &Path, hold: &interrupt::SignalGuard| {
        download_into(tree, &release.text, python, others, staging, hold)?;
        files::write_atomic(
            &tree.join(INSTALLED_BY),
            python.executable.as_os_str().as_bytes(),
        )
    };
    let is_damaged = root.is_dir() && !release.is_in(&root);
    once(&root, &title, again || is_damaged, &fill)?;
    release.open(python)?.ok_or_else(|| {
        Error::environment(format!("pip installed another release for {title}"))
            .with_help("write the number in full, as in 0.5.0")
    })
}

/// Requirements with hashes are held to them. Another Python's pip serves one that has none.
fn download_into(
    tree: &Path,
    requirements: &str,
    python: &Python,
    others: &[Python],
    staging: &Path,
    hold: &interrupt::SignalGuard,
) -> Result<()> {
    let listed = staging.join("requirements.txt");
    files::write_atomic(&listed, requirements.as_bytes())?;
    worker::stage("downloading jaxlib");
    let mut own_pip = python::pip(&python.executable);
    own_pip.args(["install", "--no-warn-conflicts"]);
    let mut uv = download::uv(staging);
    uv.args([
        "pip",
        "install",
        "--link-mode=copy",
        "--compile-bytecode",
        "--python",
    ])
    .arg(&python.executable);
    let other_pips = others.iter().map(|other| {
        let mut pip = python::pip(&other.executable);
        pip.arg("--python").arg(&python.executable);
        pip.args(["install", "--no-warn-conflicts"]);
        pip
    });
    for mut command in [own_pip, uv].into_iter().chain(other_pips) {
        command.args(["--only-binary=:all:", "--target"]).arg(tree);
        command.arg("-r").arg(&listed);
        if requirements.contains("--hash") {
            command.arg("--require-hashes");
        }
        match download::run(&mut command, staging, hold) {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(said)) if said.contains("No module named pip") => {}
            Ok(Err(said)) if said.contains("no such option: --python") => {}
            Ok(Err(said)) => return Err(download::failure(&command, &said)),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(download::failure(&command, &error.to_string())),
        }
    }
    Err(Error::environment(format!(
        "{} has no pip, and uv is not on the PATH",
        python.executable.display()
    ))
    .with_help("install one of them"))
}
