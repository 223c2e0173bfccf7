//! Where the active Python environment keeps its packages.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::OnceLock;

use crate::support::files::path_variable;
use crate::worker;

fn interpreter() -> Option<PathBuf> {
    let command = super::command();
    if command.components().count() > 1 {
        return std::path::absolute(command).ok();
    }
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(&command))
        .find(|path| path.is_file())
}

/// The package folders that the layout on disk tells, without starting Python.
pub fn evident_sites() -> &'static [PathBuf] {
    static SITES: OnceLock<Vec<PathBuf>> = OnceLock::new();
    SITES.get_or_init(|| {
        let listed = std::env::var_os("PYTHONPATH").unwrap_or_default();
        // Relative entries would load code from wherever the command happens to run.
        let mut sites: Vec<_> = std::env::split_paths(&listed)
            .filter(|path| path.is_absolute())
            .collect();
        sites.extend(
            interpreter()
                .into_iter()
                .flat_map(|python| sites_of(&python).unwrap_or_default()),
        );
        // An environment is active too when it is named but not on the PATH, or when this program
        // is installed in it.
        let own = std::env::current_exe()
            .ok()
            .and_then(|program| Some(program.parent()?.parent()?.to_owned()));
        let own = own.filter(|prefix| prefix.join("pyvenv.cfg").is_file());
        for prefix in [
            path_variable("VIRTUAL_ENV"),
            path_variable("CONDA_PREFIX"),
            own,
        ]
        .into_iter()
        .flatten()
        {
            sites.extend(sites_in_environment(&prefix));
        }
        sites.dedup();
        sites
    })
}

fn sites_of(python: &Path) -> Option<Vec<PathBuf>> {
    let prefix = python.parent()?.parent()?;
    if prefix.join("pyvenv.cfg").is_file() {
        return Some(sites_in_environment(prefix));
    }
    let real = python.canonicalize().ok()?;
    let versioned = real
        .file_name()
        .filter(|name| name.as_encoded_bytes().starts_with(b"python3."))?;
    let prefix = real.parent()?.parent()?;
    let under =
        |prefix: &Path, lib: &str, packages: &str| prefix.join(lib).join(versioned).join(packages);
    let user = path_variable("HOME").map(|home| under(&home, ".local/lib", "site-packages"));
    let system = [
        ("lib", "site"),
        ("lib64", "site"),
        ("local/lib", "dist"),
        ("local/lib", "site"),
        ("local/lib64", "site"),
    ];
    Some(
        user.into_iter()
            .chain(system.map(|(lib, kind)| under(prefix, lib, &format!("{kind}-packages"))))
            .collect(),
    )
}

fn sites_in_environment(prefix: &Path) -> Vec<PathBuf> {
    let entries = prefix
        .join("lib")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    entries
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python3"))
        .map(|entry| entry.path().join("site-packages"))
        .collect()
}

/// The package folders behind a wrapper script, such as pyenv's. Only Python knows them, so this is
/// the last resort.
pub fn hidden_sites() -> &'static [PathBuf] {
    static SITES: OnceLock<Vec<PathBuf>> = OnceLock::new();
    let ask = || {
        let python = interpreter()?;
        let mut start = [0; 2];
        std::fs::File::open(&python)
            .ok()?
            .read_exact(&mut start)
            .ok()
            .filter(|()| start == *b"#!")?;
        let script = "import sys; print('', *sys.path, sep='\\n')";
        let output = worker::command(python)
            .args(["-c", script])
            .env("PYTHONSAFEPATH", "1")
            .stdin(Stdio::null())
            .output()
            .ok()?;
        Some(
            String::from_utf8_lossy(&output.stdout)
                .lines()
                .map(PathBuf::from)
                .filter(|path| path.is_absolute())
                .collect(),
        )
    };
    SITES.get_or_init(|| ask().unwrap_or_default())
}

pub fn version_in(site: &Path, package: &str) -> Option<String> {
    let start = package.replace('-', "_") + "-";
    site.read_dir().ok()?.flatten().find_map(|entry| {
        Some(
            entry
                .file_name()
                .to_str()?
                .strip_prefix(&start)?
                .strip_suffix(".dist-info")?
                .to_owned(),
        )
    })
}
