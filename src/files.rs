//! Writes files whole or not at all, and finds the user's cache.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// Replaces `path` in one step, keeping its permissions and any link to it.
pub fn write_atomic(path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let existing = target.metadata().ok();
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return std::fs::write(&target, content);
        }
        let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut file = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
        file.write_all(content)?;
        if let Some(metadata) = existing {
            file.as_file().set_permissions(metadata.permissions())?;
        }
        file.persist(&target)?;
        Ok(())
    };
    write().map_err(|error| cannot_write(path, &error))
}

pub fn create_folder(path: &Path) -> Result<()> {
    std::fs::create_dir_all(path).map_err(|error| cannot_write(path, &error))
}

pub fn cannot_write(path: &Path, error: &std::io::Error) -> Error {
    Error::environment(format!("cannot write {}: {error}", path.display()))
        .with_help("check that the folder exists, is writable and has free space")
}

/// `XLATOOL_CACHE`, else `xlatool` in the user's cache folder. It may not exist yet.
pub fn cache_folder() -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("XLATOOL_CACHE")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("xlatool")))
        .or_else(|| Some(variable("HOME")?.join(".cache/xlatool")))
        .ok_or_else(|| Error::environment("there is no cache folder").with_help("set XLATOOL_CACHE or HOME"))
}
