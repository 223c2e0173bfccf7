//! Small things that are slow to find out or to make, kept in the user's cache.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::support::error::Result;
use crate::support::files;

const FOLDER: &str = "facts";

/// What `find` gave for this `kind` and `identity` before, or gives now. A new layout of `T` needs
/// a new `kind`.
pub fn remembered<T: Serialize + DeserializeOwned>(
    kind: &str,
    identity: &str,
    find: impl FnOnce() -> Result<T>,
) -> Result<T> {
    remembered_if(kind, identity, || Ok((find()?, true)))
}

/// `find` also says whether what it gives is worth keeping.
pub fn remembered_if<T: Serialize + DeserializeOwned>(
    kind: &str,
    identity: &str,
    find: impl FnOnce() -> Result<(T, bool)>,
) -> Result<T> {
    let folder = files::cache_folder()?.join(FOLDER);
    let path = folder.join(format!(
        "{kind}-{}",
        &blake3::hash(identity.as_bytes()).to_hex()[..32]
    ));
    let intact = |bytes: Vec<u8>| {
        let (hash, content) = bytes.split_first_chunk::<{ blake3::OUT_LEN }>()?;
        (blake3::hash(content) == *hash).then(|| rmp_serde::from_slice(content).ok())?
    };
    if let Some(known) = std::fs::read(&path).ok().and_then(intact) {
        return Ok(known);
    }
    let (found, is_kept) = find()?;
    if is_kept && let Ok(content) = rmp_serde::to_vec(&found) {
        // Without a writable cache the next run only takes longer.
        let _ = files::create_folder(&folder).and_then(|()| {
            files::write_parts(&path, &[blake3::hash(&content).as_bytes(), &content])
        });
    }
    Ok(found)
}

pub fn forget_all() -> Result<()> {
    let folder = files::cache_folder()?.join(FOLDER);
    match std::fs::remove_dir_all(&folder) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            Err(files::cannot_write(&folder, &error))
        }
        _ => Ok(()),
    }
}
