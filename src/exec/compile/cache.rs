//! The compilation cache: a file for each executable, named by a hash of all that shaped it.
//!
//! Invariant: files appear in one step and carry a checksum, so concurrent runs need no lock,
//! and a damaged entry is only a miss.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::backends::{CompileOptions, Machine, ProgramSignature};
use crate::exec::plan::BuildOptions;
use crate::exec::read::stored::StoredExecutable;
use crate::support::error::{Error, Result};
use crate::support::files;

const DEFAULT_LIMIT_MIB: u64 = 4096;
const LIMIT_VARIABLE: &str = "XLATOOL_CACHE_MIB";

pub struct Cache {
    folder: PathBuf,
    limit_bytes: u64,
}

#[derive(Debug, Serialize)]
pub struct Usage {
    pub folder: PathBuf,
    pub executables: usize,
    pub bytes: u64,
    pub limit_bytes: u64,
}

pub(in crate::exec) struct Key(blake3::Hash);

impl Key {
    pub const BYTES: usize = blake3::OUT_LEN;

    /// `environment` holds the flags that the plugin reads for itself.
    pub fn of(
        code: &[u8],
        options: &CompileOptions,
        signature: &ProgramSignature,
        machine: &Machine,
        environment: &str,
    ) -> Self {
        // Our own build decides how a job reaches the compiler, and what the header holds.
        let own_build = std::env::current_exe()
            .and_then(|path| path.metadata()?.modified())
            .ok();
        // A CPU compiler splits loops for the cores that it may use.
        let cores = (std::thread::available_parallelism().ok(), affinity_count());
        let ports = signature.parameters.iter().chain(&signature.results);
        let whole_arrays: Vec<_> = ports.map(|port| &port.whole_sharding).collect();
        let version = env!("CARGO_PKG_VERSION");
        let rest = format!(
            "{version} {own_build:?} {cores:?} {options:?} {whole_arrays:?} {machine:?} \
             {environment:?}"
        );
        Self(
            blake3::Hasher::new()
                .update(&code.len().to_le_bytes())
                .update(code)
                .update(rest.as_bytes())
                .finalize(),
        )
    }

    /// That of the executable's buffer assignment.
    pub fn of_assignment(&self) -> Self {
        Self(blake3::keyed_hash(self.as_bytes(), b"buffer assignment"))
    }

    pub fn from_bytes(bytes: [u8; Self::BYTES]) -> Self {
        Self(bytes.into())
    }

    pub fn as_bytes(&self) -> &[u8; Self::BYTES] {
        self.0.as_bytes()
    }
}

/// The cores that the process may run on, which XLA counts whatever the container's quota.
fn affinity_count() -> Option<usize> {
    let cores = nix::sched::sched_getaffinity(nix::unistd::Pid::this()).ok()?;
    Some(
        (0..nix::sched::CpuSet::count())
            .filter(|&core| cores.is_set(core) == Ok(true))
            .count(),
    )
}

pub(super) enum Lookup {
    Hit(Box<StoredExecutable>),
    Miss,
    /// It failed when it was stored or loaded, and works when it is compiled.
    Barred,
}

/// The whole content of an entry that is [`Lookup::Barred`].
const BARRED: &[u8] = b"not cached";

struct CachedFile {
    path: PathBuf,
    bytes: u64,
    used: SystemTime,
}

impl Cache {
    /// The folder that the options name, with no limit, else the user's cache.
    pub(in crate::exec) fn of(options: &BuildOptions) -> Result<Self> {
        match options.cache_folder.clone() {
            Some(folder) => Ok(Self {
                folder,
                limit_bytes: u64::MAX,
            }),
            None => Self::open(),
        }
    }

    pub fn open() -> Result<Self> {
        let limit_mib = match std::env::var(LIMIT_VARIABLE) {
            Ok(text) => text.parse().map_err(|_| {
                Error::usage(format!(
                    "{LIMIT_VARIABLE} must be a number of MiB, not `{text}`"
                ))
            })?,
            Err(_) => DEFAULT_LIMIT_MIB,
        };
        Ok(Self {
            folder: files::cache_folder()?.join("executables"),
            limit_bytes: u64::saturating_mul(limit_mib, 1 << 20),
        })
    }

    fn read(&self, key: &Key) -> Option<Vec<u8>> {
        let path = self.path(key);
        // The time of last use decides what is evicted.
        let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        std::fs::read(&path).ok()
    }

    /// What [`Cache::offer_record`] has stored.
    pub(in crate::exec) fn record<T: DeserializeOwned>(&self, key: &Key) -> Option<T> {
        let bytes = self.read(key)?;
        let (checksum, record) = bytes.split_first_chunk::<{ Key::BYTES }>()?;
        (blake3::hash(record) == *checksum).then(|| rmp_serde::from_slice(record).ok())?
    }

    /// For what a compilation gives besides an executable. A failure only costs time.
    pub(in crate::exec) fn offer_record(&self, key: &Key, record: &impl Serialize) {
        if let Ok(bytes) = rmp_serde::to_vec(record) {
            let _ = self.put(key, &[blake3::hash(&bytes).as_bytes(), &bytes[..]].concat());
        }
    }

    pub(super) fn get(&self, key: &Key) -> Lookup {
        let Some(bytes) = self.read(key) else {
            return Lookup::Miss;
        };
        match StoredExecutable::decode(&bytes) {
            Ok(stored) => Lookup::Hit(Box::new(stored)),
            Err(_) if bytes == BARRED => Lookup::Barred,
            Err(_) => Lookup::Miss,
        }
    }

    /// Keeps an executable out of the cache. Where that fails, the next run finds out again.
    pub(super) fn bar(&self, key: &Key) {
        let _ = files::create_folder(&self.folder)
            .and_then(|()| files::write_atomic(&self.path(key), BARRED));
    }

    /// A cache that is full or read-only, or a plugin that cannot serialize, only costs time.
    pub(super) fn offer(&self, key: &Key, stored: Result<&StoredExecutable, &Error>) {
        if let Err(error) = stored
            .map_err(Error::clone)
            .and_then(|stored| self.put(key, &stored.encode()?))
        {
            crate::worker::note(format!("note: the executable is not cached: {error}"));
        }
    }

    /// Stores an entry, and evicts the least recently used ones that no longer fit.
    fn put(&self, key: &Key, bytes: &[u8]) -> Result<()> {
        if bytes.len() as u64 <= self.limit_bytes {
            files::create_folder(&self.folder)?;
            files::write_atomic(&self.path(key), bytes)?;
        }
        let mut entries = self.entries();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.used));
        let mut kept_bytes = 0;
        for entry in entries {
            kept_bytes += entry.bytes;
            if kept_bytes > self.limit_bytes {
                remove(&entry.path)?;
            }
        }
        Ok(())
    }

    pub fn usage(&self) -> Usage {
        let entries = self.entries();
        let bytes = entries.iter().map(|entry| entry.bytes).sum();
        Usage {
            folder: self.folder.clone(),
            executables: entries.len(),
            bytes,
            limit_bytes: self.limit_bytes,
        }
    }

    pub fn clear(&self) -> Result<()> {
        self.entries()
            .iter()
            .try_for_each(|entry| remove(&entry.path))
    }

    fn path(&self, key: &Key) -> PathBuf {
        self.folder.join(key.0.to_hex().as_str())
    }

    /// Leaves out what another process is still writing.
    fn entries(&self) -> Vec<CachedFile> {
        let describe = |file: std::fs::DirEntry| {
            blake3::Hash::from_hex(file.file_name().as_encoded_bytes()).ok()?;
            let metadata = file.metadata().ok()?;
            Some(CachedFile {
                path: file.path(),
                bytes: metadata.len(),
                used: metadata.modified().ok()?,
            })
        };
        std::fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(describe)
            .collect()
    }
}

fn remove(path: &Path) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            Err(files::cannot_write(path, &error))
        }
        _ => Ok(()),
    }
}
