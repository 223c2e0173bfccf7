//! Starts a user's command so that each of its Python processes loads our hook.

use std::ffi::{OsStr, OsString};
use std::hash::BuildHasher;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::error::{Error, Result};
use crate::support::files;

macro_rules! embedded {
    ($($name:literal,)*) => { [$(($name, include_str!($name))),*] };
}

/// `sitecustomize.py` is written last, so that no Python finds half a hook.
const HOOK: [(&str, &str); 12] = embedded![
    "xlatool_hook/__init__.py",
    "xlatool_hook/arrays.py",
    "xlatool_hook/folder.py",
    "xlatool_hook/history.py",
    "xlatool_hook/jaxprs.py",
    "xlatool_hook/places.py",
    "xlatool_hook/private.py",
    "xlatool_hook/program.py",
    "xlatool_hook/recorder.py",
    "xlatool_hook/replacer.py",
    "xlatool_hook/signature.py",
    "sitecustomize.py",
];

/// A command that can be started.
pub struct Script(Command);

impl Script {
    pub fn new(program: &OsStr, arguments: &[OsString]) -> Result<Self> {
        refuse_missing(program)?;
        refuse_isolated(program, arguments)?;
        let inherited = std::env::var_os("PYTHONPATH").filter(|paths| !paths.is_empty());
        let inherited = inherited.iter().flat_map(std::env::split_paths);
        let paths = std::env::join_paths([write_hook()?].into_iter().chain(inherited));
        let paths = paths.map_err(|_| {
            Error::environment("the cache folder's name has a colon, which PYTHONPATH cannot hold")
                .with_help("set XLATOOL_CACHE to another folder")
        })?;
        let mut command = Command::new(program);
        command.args(arguments).env("PYTHONPATH", paths);
        // NumPyro, for one, adds terms in the order of a set, and would make a new program each time.
        if std::env::var_os("PYTHONHASHSEED").is_none_or(|seed| seed.is_empty()) {
            command.env("PYTHONHASHSEED", "0");
        }
        Ok(Self(command))
    }

    /// Returns only if the command cannot be started.
    pub fn capture_into(self, folder: &Path) -> Error {
        self.start("XLATOOL_CAPTURE", folder)
    }

    /// Returns only if the command cannot be started.
    pub fn apply_from(self, folder: &Path) -> Error {
        self.start("XLATOOL_APPLY", folder)
    }

    /// The command takes this process's place, and so gets its streams and signals, and gives its
    /// exit status.
    fn start(mut self, variable: &str, folder: &Path) -> Error {
        let failure = match std::path::absolute(folder) {
            Ok(folder) => self
                .0
                .env(variable, folder)
                .env("XLATOOL_COMMAND_PID", std::process::id().to_string())
                .exec(),
            Err(error) => error,
        };
        let program = self.0.get_program().display();
        Error::usage(format!("cannot start {program}: {failure}"))
    }
}

/// The hook of `apply` as one Python file. Importing it applies the folder that it lies in.
pub fn importable_hook() -> String {
    const HEAD: &str = "\"\"\"Import this before JAX compiles anything, and JAX uses the programs of this folder.\"\"\"\n\n\
        from __future__ import annotations\n";
    const PARTS: [&str; 2] = [
        include_str!("xlatool_hook/private.py"),
        include_str!("xlatool_hook/replacer.py"),
    ];
    let bodies = PARTS.map(|part| {
        part.split_once("import annotations\n")
            .unwrap_or_default()
            .1
    });
    let lines = bodies.iter().flat_map(|body| body.split_inclusive('\n'));
    let code = String::from_iter(lines.filter(|line| !line.starts_with("from .private")));
    format!("{HEAD}{code}\n\napply(os.path.dirname(os.path.abspath(__file__)))\n")
}

/// Checked first, so that a typing error costs no earlier capture.
fn refuse_missing(program: &OsStr) -> Result<()> {
    let can_run = |path: &Path| {
        path.metadata()
            .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let paths = std::env::var_os("PATH").unwrap_or_default();
    let is_found = match program.as_encoded_bytes().contains(&b'/') {
        true => can_run(program.as_ref()),
        false => std::env::split_paths(&paths).any(|folder| can_run(&folder.join(program))),
    };
    if is_found {
        return Ok(());
    }
    Err(
        Error::usage(format!("there is no program {}", program.display()))
            .with_help("write the command as in a shell, such as `-- python train.py`"),
    )
}

/// With `-I`, `-E` or `-S`, Python would never load the hook.
fn refuse_isolated(program: &OsStr, arguments: &[OsString]) -> Result<()> {
    let name = Path::new(program).file_name().unwrap_or_default();
    if !name.as_encoded_bytes().starts_with(b"python") {
        return Ok(());
    }
    let options = arguments
        .iter()
        .map_while(|word| word.to_str()?.strip_prefix('-'));
    for letter in options.flat_map(str::chars) {
        match letter {
            'I' | 'E' | 'S' => {
                let message = format!("with -{letter}, Python does not load xlatool's hook");
                return Err(Error::usage(message).with_help(format!("leave -{letter} out")));
            }
            // A value follows.
            'c' | 'm' | 'W' | 'X' | '-' => break,
            _ => {}
        }
    }
    Ok(())
}

/// It stays in the cache, since the command's processes may start at any time.
pub fn write_hook() -> Result<PathBuf> {
    let digest = rustc_hash::FxBuildHasher.hash_one(HOOK);
    let folder = files::cache_folder()?.join(format!("hooks/{digest:016x}"));
    let folder =
        std::path::absolute(&folder).map_err(|error| files::cannot_write(&folder, &error))?;
    for (name, text) in HOOK {
        let path = folder.join(name);
        if !path.is_file() {
            files::create_folder(path.parent().unwrap_or(&folder))?;
            files::write_atomic(&path, text.as_bytes())?;
        }
    }
    Ok(folder)
}
