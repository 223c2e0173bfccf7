//! NumPy's npy files: versions 1 to 3, either byte order, C or Fortran order.

use std::path::Path;

use super::dtypes::{CODES, code};
use super::storage::{ALIGNMENT, Storage};
use super::{StoredArray, Tensor, byte_size};
use crate::hlo::ElementType::{self, *};
use crate::support::error::{Error, Result, clip};
use crate::support::files;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const MOST_AXES: usize = 64;

/// A large file in C order and little-endian is mapped, not copied.
pub fn read(path: &Path) -> Result<StoredArray> {
    parse(&path.to_string_lossy(), &Storage::of_file(path)?)
}

/// A token is written as an empty array of booleans.
pub fn write(path: &Path, tensor: &Tensor) -> Result<()> {
    files::write_parts(path, &[&header(tensor), tensor.bytes()])
}

/// As [`write`], for one of several files.
pub fn prepare(files: &mut files::Replacements, path: &Path, tensor: &Tensor) -> Result<()> {
    files.prepare_parts(path, &[&header(tensor), tensor.bytes()])
}

pub(super) fn header(tensor: &Tensor) -> Vec<u8> {
    let (element, dims) = if tensor.element.is_array() {
        (tensor.element, tensor.dims())
    } else {
        (Pred, &[0][..])
    };
    let order = if element.byte_width() == 1 { '|' } else { '<' };
    let code = code(element).map_or_else(|| format!("V{}", element.byte_width()), str::to_owned);
    let shape = match dims {
        [only] => format!("{only},"),
        _ => dims
            .iter()
            .map(usize::to_string)
            .collect::<Vec<_>>()
            .join(", "),
    };
    // NumPy leaves room for the first dimension to grow to 21 digits.
    let spare = dims.first().map_or(0, |first| 21 - first.to_string().len());
    let text = format!(
        "{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}), }}{:spare$}",
        ""
    );
    let (version, length_bytes) = if text.len() + 2 * ALIGNMENT <= usize::from(u16::MAX) {
        (1, 2)
    } else {
        (2, 4)
    };
    let start = MAGIC.len() + 2 + length_bytes;
    let padding = ALIGNMENT - (start + text.len() + 1) % ALIGNMENT;
    let text = format!("{text}{:padding$}\n", "");
    [
        MAGIC,
        &[version, 0],
        &text.len().to_le_bytes()[..length_bytes],
        text.as_bytes(),
    ]
    .concat()
}

pub(super) fn parse(name: &str, file: &Storage) -> Result<StoredArray> {
    let (tensor, is_opaque) = decode(file).map_err(|error| error.context(name))?;
    Ok(StoredArray {
        name: name.to_owned(),
        tensor,
        is_opaque,
    })
}

fn decode(file: &Storage) -> Result<(Tensor, bool)> {
    let (text, start) = header_text(file)?;
    let malformed = || {
        Error::input(format!(
            "its npy header is malformed: {}",
            clip(text.trim(), 200).escape_debug()
        ))
    };
    let field = |key: &str| {
        let (_, rest) = text
            .split_once(&format!("'{key}'"))
            .or_else(|| text.split_once(&format!("\"{key}\"")))?;
        Some(rest.trim_start().strip_prefix(':')?.trim_start())
    };
    let descr = field("descr").ok_or_else(malformed)?;
    let descr = match descr
        .strip_prefix(['\'', '"'])
        .and_then(|rest| rest.split_once(['\'', '"']))
    {
        Some((descr, _)) => descr,
        None if descr.starts_with('[') => {
            return Err(Error::input(
                "it holds records; save each field as an array",
            ));
        }
        None => return Err(malformed()),
    };
    let (element, is_opaque) = element_of(descr)?;
    let is_fortran = match field("fortran_order") {
        Some(value) if value.starts_with("True") => true,
        Some(value) if value.starts_with("False") => false,
        _ => return Err(malformed()),
    };
    let mut dims = field("shape").and_then(dims_of).ok_or_else(malformed)?;

    let size = byte_size(element, &dims)?;
    let data = file.part(start..start + size).ok_or_else(|| {
        Error::input(format!(
            "it is cut short: its header promises {size} bytes, and {} follow",
            file.len() - start
        ))
    })?;
    if file[start + size..].starts_with(MAGIC) {
        return Err(Error::input("it holds several arrays in a row")
            .with_help("save each to its own file, or use npz"));
    }
    if is_fortran {
        dims.reverse();
    }
    let mut tensor = Tensor::from_storage(element, &dims, data)?;
    if descr.starts_with('>') && element.byte_width() > 1 {
        tensor = swap_bytes(&tensor)?;
    }
    if is_fortran {
        tensor = tensor.transpose(&(0..dims.len()).rev().collect::<Vec<_>>())?;
    }
    Ok((tensor, is_opaque))
}

/// The header's dictionary, and where the data starts.
fn header_text(file: &[u8]) -> Result<(String, usize)> {
    let Some(rest) = file.strip_prefix(MAGIC) else {
        return Err(Error::input("it is not an npy file").with_help(
            "save it with `numpy.save`; a file of raw bytes needs its type, as in 2x2xf32=@x.bin",
        ));
    };
    let cut_short = || Error::input("it is cut short inside its header");
    let (length, rest) = match rest {
        [1, _, a, b, rest @ ..] => (u32::from_le_bytes([*a, *b, 0, 0]) as usize, rest),
        [2 | 3, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, rest),
        [major @ (0 | 4..), ..] => {
            return Err(Error::input(format!(
                "npy version {major} is unknown; 1 to 3 are read"
            )));
        }
        _ => return Err(cut_short()),
    };
    let text = rest.get(..length).ok_or_else(cut_short)?;
    Ok((
        String::from_utf8_lossy(text).into_owned(),
        file.len() - rest.len() + length,
    ))
}

fn element_of(descr: &str) -> Result<(ElementType, bool)> {
    match descr.trim_start_matches(['<', '>', '|', '=']) {
        "V1" => Ok((U8, true)),
        "V2" => Ok((U16, true)),
        // Of all the narrow types, ml_dtypes calls only this one a float.
        "f1" => Ok((F8E5M2, false)),
        "?" => Ok((Pred, false)),
        "O" | "O8" => Err(Error::input("it holds pickled Python objects, not numbers")
            .with_help("save one rectangular array of numbers to each file")),
        code => CODES
            .iter()
            .find(|(known, _)| *known == code)
            .map(|&(_, element)| (element, false))
            .ok_or_else(|| {
                Error::input(format!(
                    "its dtype `{}` is not an XLA element type",
                    clip(descr, 40).escape_debug()
                ))
            }),
    }
}

fn dims_of(text: &str) -> Option<Vec<usize>> {
    let (inside, _) = text.strip_prefix('(')?.split_once(')')?;
    // Python 2 wrote long integers as `3L`.
    let dims = inside
        .trim()
        .split_terminator(',')
        .map(|dim| dim.trim().trim_end_matches('L').parse().ok());
    dims.take(MOST_AXES + 1)
        .collect::<Option<Vec<_>>>()
        .filter(|dims| dims.len() <= MOST_AXES)
}

fn swap_bytes(tensor: &Tensor) -> Result<Tensor> {
    Tensor::build(tensor.element, tensor.dims(), |out| {
        out.copy_from_slice(tensor.bytes());
        out.chunks_exact_mut(tensor.element.real_part().byte_width())
            .for_each(<[u8]>::reverse);
        Ok(())
    })
}
