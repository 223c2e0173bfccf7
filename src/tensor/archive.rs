//! Files of named arrays (npz and safetensors), and which array feeds which parameter.

use std::io::{Cursor, Read};
use std::path::Path;

use rustc_hash::FxHashMap;
use zip::{CompressionMethod, ZipArchive};

use super::storage::Storage;
use super::{StoredArray, check_allocation, npy, safetensors};
use crate::error::{Error, Result, clip};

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
        Ok(Self { name: name.to_owned(), arrays, keeps_order })
    }

    pub fn arrays(&self) -> impl Iterator<Item = (&str, &StoredArray)> {
        self.arrays.iter().map(|(key, array)| (key.as_str(), array))
    }

    /// The array of that name, or the only one.
    pub(super) fn pick(&self, key: Option<&str>) -> Result<&StoredArray> {
        let keys = || self.arrays().map(|(key, _)| key);
        match (key, self.arrays.as_slice()) {
            (None, [(_, only)]) => Ok(only),
            (None, _) => {
                Err(Error::input(format!("{} holds {} arrays: {}", self.name, self.arrays.len(), list(keys())))
                    .with_help(format!("name one, as in @{}:NAME, or give them all with --inputs", self.name)))
            }
            (Some(key), _) => self.arrays().find(|(known, _)| *known == key).map(|(_, array)| array).ok_or_else(|| {
                let help = format!("it holds {}", list(keys()));
                Error::input(format!("{} has no array `{key}`", self.name)).with_help(help).suggesting(key, keys())
            }),
        }
    }

    /// The array for each parameter, if the file has one. Arrays are matched by name (`x` for `x` or `x.1`),
    /// else by a number that ends every name (`arr_0`, `in1`), else in an npz file's own order.
    pub fn arrange(&self, parameters: &[impl AsRef<str>]) -> Result<Vec<Option<StoredArray>>> {
        let names = || parameters.iter().map(AsRef::as_ref);
        let mut by_name: FxHashMap<&str, Vec<usize>> = FxHashMap::default();
        for (position, name) in names().enumerate() {
            let stem = name.rsplit_once('.').filter(|(_, id)| id.parse::<u64>().is_ok()).map(|(stem, _)| stem);
            for name in std::iter::once(name).chain(stem) {
                by_name.entry(name).or_default().push(position);
            }
        }
        let named: Vec<_> = self
            .arrays()
            .map(|(key, _)| by_name.get(key).filter(|positions| positions.len() == 1).map(|positions| positions[0]))
            .collect();
        let none_is_named = named.iter().all(Option::is_none);
        let is_in_order = (self.keeps_order || self.arrays.len() == 1) && self.arrays.len() == parameters.len();
        let positions = named
            .iter()
            .copied()
            .collect::<Option<Vec<_>>>()
            .or_else(|| self.numbers(parameters.len()).filter(|_| none_is_named))
            .or_else(|| (none_is_named && is_in_order).then(|| (0..parameters.len()).collect()));
        let strays = || self.arrays().zip(&named).filter(|(_, at)| at.is_none()).map(|((key, _), _)| key);
        let help = || format!("name the arrays arr_0, arr_1, ... or after the parameters: {}", list(names()));
        let positions = positions.ok_or_else(|| {
            Error::input(format!("{}: cannot tell which parameter takes {}", self.name, list(strays())))
                .with_help(help())
        })?;

        let mut arranged = vec![None; parameters.len()];
        for (position, (key, array)) in positions.into_iter().zip(&self.arrays) {
            let Some(place @ None) = arranged.get_mut(position) else {
                let count = parameters.len();
                let message = format!("{}: none of the {count} parameters is left for `{key}`", self.name);
                return Err(Error::input(message).with_help(help()));
            };
            *place = Some(array.clone());
        }
        Ok(arranged)
    }

    /// The positions that the names give, when they are one word with different numbers.
    fn numbers(&self, parameters: usize) -> Option<Vec<usize>> {
        let stem = self.arrays.first()?.0.trim_end_matches(|c: char| c.is_ascii_digit());
        let numbers: Vec<usize> =
            self.arrays().map(|(key, _)| key.strip_prefix(stem)?.parse().ok()).collect::<Option<_>>()?;
        if numbers.contains(&0) || ["arr_", "arg", "Arg_"].contains(&stem) {
            return Some(numbers);
        }
        // `x1` and `x2` may count from either end, unless there is one for every parameter.
        (numbers.len() == parameters).then(|| numbers.iter().map(|number| number - 1).collect())
    }
}

fn list<'a>(names: impl Iterator<Item = &'a str>) -> String {
    clip(&names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", "), 400)
}

fn unzip(name: &str, file: &Storage) -> Result<Vec<(String, StoredArray)>> {
    let broken = |error: &dyn std::fmt::Display| Error::input(format!("{name} is not a whole npz file: {error}"));
    let mut zip = ZipArchive::new(Cursor::new(&file[..])).map_err(|error| broken(&error))?;
    let (mut arrays, mut unpacked) = (Vec::new(), 0u64);
    for index in 0..zip.len() {
        let mut member = zip.by_index(index).map_err(|error| broken(&error))?;
        let key = String::from_utf8_lossy(member.name_raw()).into_owned();
        let Some(key) = key.strip_suffix(".npy") else {
            return Err(Error::input(format!("{name} is no npz file: it holds `{}`", clip(&key, 100).escape_debug()))
                .with_help("save the arrays with `numpy.savez` or as safetensors"));
        };
        let (name, size) = (format!("{name}:{key}"), member.size());
        let bytes = match member.data_start() {
            Some(start) if member.compression() == CompressionMethod::Stored && file.is_mapped() => file
                .part(start as usize..start.saturating_add(size) as usize)
                .ok_or_else(|| broken(&"it is cut short"))?,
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
