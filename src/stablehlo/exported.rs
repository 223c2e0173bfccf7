//! The container that `jax.export.Exported.serialize` writes: a FlatBuffers table.

use std::ops::Range;

use crate::hlo::numeric::little_endian;
use crate::support::error::{Error, Result};

/// The fields' positions in the table.
const IN_AVALS: usize = 3;
const PLATFORMS: usize = 9;
const DISABLED_CHECKS: usize = 12;
const MODULE: usize = 13;
const KEPT_ARGUMENTS: usize = 15;
const IN_AVAL_INDICES: usize = 22;

/// A function exported by JAX.
#[derive(Debug)]
pub struct Exported<'b> {
    /// With more than one, the module's first argument is an index into these.
    pub platforms: Vec<String>,
    /// Whether its author lets it run on a platform that is not listed. It then takes the first.
    pub runs_anywhere: bool,
    /// How many arrays the Python function takes.
    pub arguments: usize,
    /// Which of those the module takes; JAX drops unused ones.
    pub kept_arguments: Vec<usize>,
    /// A portable artifact.
    pub module: &'b [u8],
    bytes: &'b [u8],
    /// Where the offset to `module` is stored.
    module_field: usize,
}

impl<'b> Exported<'b> {
    pub fn read(bytes: &'b [u8]) -> Result<Self> {
        Self::try_read(bytes).ok_or_else(|| {
            Error::input("the JAX export is damaged or cut short")
                .with_help("write it again with `Exported.serialize()`")
        })
    }

    fn try_read(bytes: &'b [u8]) -> Option<Self> {
        let table = Table(bytes, 0);
        let elements = |field, width| {
            table
                .field(field)
                .map_or(Some(0..0), |at| table.vector(at, width))
        };
        let platform = |at| String::from_utf8(bytes[table.vector(at, 1)?].to_vec()).ok();
        let module_field = table.field(MODULE)?;
        // A check's first field is its kind, and 0, which may be left out, is the platform's.
        let is_platform_check = |at| {
            let kind = Table(bytes, at).field(0);
            kind.is_none_or(|kind| table.number(kind, 1) == Some(0))
        };
        Some(Self {
            runs_anywhere: elements(DISABLED_CHECKS, 4)?
                .step_by(4)
                .any(is_platform_check),
            platforms: elements(PLATFORMS, 4)?
                .step_by(4)
                .map(platform)
                .collect::<Option<_>>()?,
            arguments: elements(IN_AVALS, 4)?
                .len()
                .max(elements(IN_AVAL_INDICES, 4)?.len())
                / 4,
            kept_arguments: elements(KEPT_ARGUMENTS, 2)?
                .step_by(2)
                .map(|at| table.number(at, 2))
                .collect::<Option<_>>()?,
            module: &bytes[table.vector(module_field, 1)?],
            bytes,
            module_field,
        })
    }

    /// The same export around another module.
    pub(super) fn with_module(&self, module: &[u8]) -> Result<Vec<u8>> {
        let word = |value: usize| i32::try_from(value).map(i32::to_le_bytes);
        let too_large = |_| Error::input("a JAX export cannot exceed 2 GiB");
        // Offsets only point forwards, so the new module can follow all else. The old one is
        // blanked.
        let mut bytes = self.bytes.to_vec();
        if let Some(old) = Table(self.bytes, 0).vector(self.module_field, 1) {
            bytes[old].fill(0);
        }
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        let offset = word(bytes.len() - self.module_field).map_err(too_large)?;
        bytes[self.module_field..][..4].copy_from_slice(&offset);
        bytes.extend(word(module.len()).map_err(too_large)?);
        bytes.extend(module);
        Ok(bytes)
    }
}

/// A FlatBuffer, and where the offset to one of its tables is stored: at 0 for the root.
#[derive(Clone, Copy)]
struct Table<'b>(&'b [u8], usize);

impl Table<'_> {
    fn number(self, at: usize, width: usize) -> Option<usize> {
        Some(little_endian(self.0.get(at..at + width)?) as usize)
    }

    /// Where a field is stored; `None` when it is absent.
    fn field(self, index: usize) -> Option<usize> {
        let table = self.1 + self.number(self.1, 4)?;
        let fields = table.checked_add_signed(-(self.number(table, 4)? as i32 as isize))?;
        let slot = Some(4 + 2 * index).filter(|&slot| Some(slot) < self.number(fields, 2))?;
        self.number(fields + slot, 2)
            .filter(|&offset| offset != 0)
            .map(|offset| table + offset)
    }

    /// The elements of the vector whose offset is stored at `at`.
    fn vector(self, at: usize, width: usize) -> Option<Range<usize>> {
        let start = at + self.number(at, 4)? + 4;
        Some(start..start + self.number(start - 4, 4)? * width)
            .filter(|range| range.end <= self.0.len())
    }
}
