//! Checks a wheel against its pin, and unpacks it.
//!
//! Invariant: only plain files and folders are made, and none outside the given folder.

use std::fs::File;
use std::io::{self, Cursor, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component as PathPart, Path};

use sha2::{Digest, Sha256};
use zip::ZipArchive;

use super::pins::Pin;
use crate::support::error::{Error, Result, clip};
use crate::support::files;
use crate::support::interrupt;
use crate::support::mapping::Bytes;
use crate::worker::{self, Event};

/// Unpacks the members that `keep` wants into `tree`, if the wheel is one of `pins`.
pub(super) fn wheel(
    path: &Path,
    pins: &[Pin],
    tree: &Path,
    keep: impl Fn(&str) -> bool,
    hold: &interrupt::SignalGuard,
) -> Result<()> {
    let name = path.file_name().unwrap_or_default().display();
    let broken =
        |why: &dyn std::fmt::Display| Error::environment(format!("{name} was thrown away: {why}"));
    let bytes = File::open(path)
        .and_then(|file| Bytes::of_file(&file, u64::MAX, false))
        .map_err(|error| broken(&error))?;
    let bytes = bytes.as_deref().unwrap_or_default();
    let digest = sha256(bytes);
    if !pins.iter().any(|pin| pin.sha256 == digest) {
        return Err(broken(&format_args!(
            "its checksum, {digest}, is not the pinned one"
        )));
    }
    let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(|error| broken(&error))?;
    for index in 0..zip.len() {
        let mut member = zip.by_index(index).map_err(|error| broken(&error))?;
        let inner = String::from_utf8_lossy(member.name_raw()).into_owned();
        if member.is_symlink()
            || !Path::new(&inner)
                .components()
                .all(|part| matches!(part, PathPart::Normal(_)))
        {
            return Err(broken(&format_args!(
                "`{}` could lead outside its folder",
                clip(&inner, 200)
            )));
        }
        if !member.is_dir() && keep(&inner) {
            let mode = if member.unix_mode().is_some_and(|mode| mode & 0o100 != 0) {
                0o755
            } else {
                0o644
            };
            let target = tree.join(inner);
            save(&mut member, &target, mode, hold)
                .map_err(|error| files::cannot_write(&target, &error))?;
        }
    }
    Ok(())
}

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

fn save(
    member: &mut impl Read,
    target: &Path,
    mode: u32,
    hold: &interrupt::SignalGuard,
) -> io::Result<()> {
    const BLOCK: usize = 1 << 20;
    target.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    let mut file = File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(mode)
        .open(target)?;
    let mut block = vec![0; BLOCK];
    loop {
        hold.check()?;
        worker::tell(&Event::Tick);
        match member.read(&mut block)? {
            // After a power cut, the folder must not be there without its content.
            0 => return file.sync_data(),
            length => file.write_all(&block[..length])?,
        }
    }
}

#[cfg(test)]
mod tests {
    use zip::ZipWriter;
    use zip::write::SimpleFileOptions;

    use super::*;

    fn unpack(member: &str, pinned: bool) -> (Result<()>, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        zip.start_file(member, SimpleFileOptions::default())
            .unwrap();
        zip.write_all(b"content").unwrap();
        let bytes = zip.finish().unwrap().into_inner();
        let path = folder.path().join("a.whl");
        std::fs::write(&path, &bytes).unwrap();
        let pin = Pin {
            package: "a",
            version: "1",
            sha256: sha256(if pinned { &bytes } else { b"" }).leak(),
        };
        (
            wheel(
                &path,
                &[pin],
                &folder.path().join("tree"),
                |_| true,
                &interrupt::SignalGuard::new(),
            ),
            folder,
        )
    }

    #[test]
    fn a_pinned_wheel_is_unpacked() {
        let (result, folder) = unpack("a/b.so", true);
        result.unwrap();
        assert_eq!(
            std::fs::read(folder.path().join("tree/a/b.so")).unwrap(),
            b"content"
        );
    }

    #[test]
    fn another_wheel_is_not() {
        let (result, folder) = unpack("a/b.so", false);
        assert!(result.unwrap_err().message().contains("checksum"));
        assert!(!folder.path().join("tree").exists());
    }

    #[test]
    fn a_member_cannot_leave_the_folder() {
        let (result, folder) = unpack("a/../../b.so", true);
        assert!(result.unwrap_err().message().contains("outside"));
        assert!(!folder.path().join("b.so").exists());
    }
}
