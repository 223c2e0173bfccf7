//! Files of named arrays (npz and safetensors), and which array feeds which parameter.

use std::io::{Cursor, Read, Write};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::names::{self, ArrayName, NameIndex};
use super::storage::Storage;
use super::{StoredArray, Tensor, check_allocation, npy, safetensors};
use crate::support::error::{Error, Result, clip};

#[derive(Clone, Debug)]
pub struct Archive {
    name: String,
    arrays: Vec<(String, StoredArray)>,
    /// safetensors writers sort their arrays, so there the order tells nothing.
    keeps_order: bool,
}

impl Archive {
    /// Tells the format from the content. An npy file is an archive of one array.
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&path.to_string_lossy(), &Storage::of_file(path)?)
    }

    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Self> {
        Self::parse(name, &bytes.into())
    }

    fn parse(name: &str, file: &Storage) -> Result<Self> {
        let (arrays, keeps_order) = if safetensors::is_one(file) {
            (safetensors::parse(name, file)?, false)
        } else if file.starts_with(b"PK") {
            (unzip(name, file)?, true)
        } else {
            (vec![("arr_0".to_owned(), npy::parse(name, file)?)], true)
        };
        Ok(Self {
            name: name.to_owned(),
            arrays,
            keeps_order,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn arrays(&self) -> impl Iterator<Item = (&str, &StoredArray)> {
        self.arrays.iter().map(|(key, array)| (key.as_str(), array))
    }

    /// The array of that name, or the only one.
    pub(super) fn pick(&self, key: Option<&str>) -> Result<&StoredArray> {
        let keys = || self.arrays().map(|(key, _)| key);
        match (key, self.arrays.as_slice()) {
            (None, [(_, only)]) => Ok(only),
            (None, _) => Err(Error::input(format!(
                "{} holds {} arrays: {}",
                self.name,
                self.arrays.len(),
                list(keys())
            ))
            .with_help(format!(
                "name one, as in @{}:NAME; a whole file goes to `--inputs`, or to a single \
                 `--expect`",
                self.name
            ))),
            (Some(key), _) => self
                .arrays()
                .find(|(known, _)| *known == key)
                .map(|(_, array)| array)
                .ok_or_else(|| {
                    let help = format!("it holds {}", list(keys()));
                    Error::input(format!("{} has no array `{key}`", self.name))
                        .with_help(help)
                        .suggesting(key, keys())
                }),
        }
    }

    /// Finds the array for each of `names`, which are those of a `role` such as "parameter".
    ///
    /// Arrays are matched by name, else by a number that ends every key, else in an npz file's own
    /// order, unless someone chose the names.
    pub fn arrange(&self, names: &[ArrayName<'_>], role: &str) -> Result<Arrangement<'_>> {
        let keys: Vec<&str> = self.arrays().map(|(key, _)| key).collect();
        let index = NameIndex::new(names);
        let mut positions: Vec<Option<usize>> =
            keys.iter().map(|key| index.position(key)).collect();
        if positions.iter().all(Option::is_none) {
            let has_order = (self.keeps_order || keys.len() == 1) && keys.len() == names.len();
            let are_chosen = names.iter().any(ArrayName::is_from_python)
                || names.len() > 1 && names.iter().any(ArrayName::is_from_author);
            if let Some(numbers) = names::numbered(&keys, names.len()) {
                positions = numbers.into_iter().map(Some).collect();
            } else if has_order && !are_chosen {
                positions = (0..names.len()).map(Some).collect();
            }
        }
        let mut arrangement = Arrangement {
            arrays: vec![None; names.len()],
            strays: Vec::new(),
        };
        for (position, (key, array)) in positions.into_iter().zip(&self.arrays) {
            match position.map(|position| arrangement.arrays.get_mut(position)) {
                None => arrangement.strays.push(key.clone()),
                Some(Some(place @ None)) => *place = Some(array),
                Some(_) => {
                    let message = format!(
                        "{}: none of the {} {role}s is left for `{key}`",
                        self.name,
                        names.len()
                    );
                    return Err(Error::input(message).with_help(naming_help(names, role)));
                }
            }
        }
        Ok(arrangement)
    }

    /// The error for arrays that [`Archive::arrange`] could not place.
    pub fn refuse_strays(&self, strays: &[String], names: &[ArrayName<'_>], role: &str) -> Error {
        let strays = list(strays.iter().map(String::as_str));
        Error::input(format!(
            "{}: cannot tell which {role} takes {strays}",
            self.name
        ))
        .with_help(naming_help(names, role))
    }

    /// An npz file with an array for each parameter, named by its place. Tokens are left out.
    pub fn encode_in_order(arrays: &[Tensor]) -> Result<Vec<u8>> {
        let arrays = arrays.iter().filter(|array| array.element().is_array());
        Self::encode(
            arrays
                .enumerate()
                .map(|(index, array)| (format!("arr_{index}"), array)),
        )
    }

    /// The bytes of an npz file, as `numpy.savez` writes it.
    pub fn encode<'t>(arrays: impl IntoIterator<Item = (String, &'t Tensor)>) -> Result<Vec<u8>> {
        let write = || -> zip::result::ZipResult<Vec<u8>> {
            let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
            let options = SimpleFileOptions::default()
                .compression_method(CompressionMethod::Stored)
                .large_file(true);
            for (key, array) in arrays {
                zip.start_file(format!("{key}.npy"), options)?;
                zip.write_all(&npy::header(array))?;
                zip.write_all(array.bytes())?;
            }
            Ok(zip.finish()?.into_inner())
        };
        write().map_err(|error| Error::input(format!("cannot make an npz file: {error}")))
    }
}

/// Where an archive's arrays go.
pub struct Arrangement<'a> {
    /// One for each name that was asked for.
    pub arrays: Vec<Option<&'a StoredArray>>,
    /// The keys that fit no name.
    pub strays: Vec<String>,
}

fn naming_help(names: &[ArrayName<'_>], role: &str) -> String {
    let names = list(
        names
            .iter()
            .map(|name| name.jax.unwrap_or(name.own))
            .filter(|name| !name.is_empty()),
    );
    format!("name the arrays arr_0, arr_1, ... or after the {role}s: {names}")
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    clip(
        &names
            .map(|name| format!("`{name}`"))
            .collect::<Vec<_>>()
            .join(", "),
        400,
    )
}

fn unzip(name: &str, file: &Storage) -> Result<Vec<(String, StoredArray)>> {
    let broken = |error: &dyn std::fmt::Display| {
        Error::input(format!("{name} is not a whole npz file: {error}"))
    };
    let mut zip = ZipArchive::new(Cursor::new(&file[..])).map_err(|error| broken(&error))?;
    let mut arrays = Vec::new();
    let mut unpacked = 0u64;
    for index in 0..zip.len() {
        let mut member = zip.by_index(index).map_err(|error| broken(&error))?;
        let key = String::from_utf8_lossy(member.name_raw()).into_owned();
        let Some(key) = key.strip_suffix(".npy") else {
            return Err(Error::input(format!(
                "{name} is not an npz file: it holds `{}`",
                clip(&key, 100).escape_debug()
            ))
            .with_help("save the arrays with `numpy.savez` or as safetensors"));
        };
        let name = format!("{name}:{key}");
        let size = member.size();
        let bytes = match member.data_start() {
            Some(start)
                if member.compression() == CompressionMethod::Stored && file.is_mapped() =>
            {
                file.part(start as usize..start.saturating_add(size) as usize)
                    .ok_or_else(|| broken(&"it is cut short"))?
            }
            _ => {
                unpacked = unpacked.saturating_add(size);
                check_allocation(unpacked, &name)?;
                Storage::allocate(size as usize, |out| {
                    // Reading on to the end makes the reader verify the checksum.
                    member
                        .read_exact(out)
                        .and_then(|()| member.read(&mut [0]).map(drop))
                        .map_err(|error| broken(&error))
                })?
            }
        };
        arrays.push((key.to_owned(), npy::parse(&name, &bytes)?));
    }
    Ok(arrays)
}
