//! The container that `jax.export.Exported.serialize` writes: a FlatBuffers table.

use crate::support::error::{Error, Result};
use crate::support::flatbuffer::Table;

/// The fields' positions in the table.
pub(super) const VERSION: usize = 0;
pub(super) const FUNCTION_NAME: usize = 1;
pub(super) const IN_TREE: usize = 2;
const IN_AVALS: usize = 3;
pub(super) const OUT_TREE: usize = 4;
const SHORT_DEVICE_COUNT: usize = 6;
const SHARDINGS: [usize; 2] = [7, 8];
pub(super) const PLATFORMS: usize = 9;
pub(super) const DISABLED_CHECKS: usize = 12;
pub(super) const MODULE: usize = 13;
pub(super) const CALLING_CONVENTION: usize = 14;
pub(super) const KEPT_ARGUMENTS: usize = 15;
pub(super) const USES_GLOBAL_CONSTANTS: usize = 16;
const VJP: usize = 17;
pub(super) const DEVICE_COUNT: usize = 18;
pub(super) const AVALS: usize = 19;
pub(super) const MESHES: usize = 20;
pub(super) const NAMED_SHARDINGS: usize = 21;
pub(super) const IN_AVAL_INDICES: usize = 22;
pub(super) const OUT_AVAL_INDICES: usize = 23;
pub(super) const IN_SHARDING_INDICES: usize = 24;
pub(super) const OUT_SHARDING_INDICES: usize = 25;
/// An abstract value's field.
const SHAPE: usize = 1;
/// Those of a sharding.
const HLO_SHARDING: usize = 1;
const NAMED_SHARDING: usize = 2;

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
    table: Table<'b>,
    /// Where the offset to `module` is stored.
    module_field: usize,
}

impl<'b> Exported<'b> {
    pub fn read(bytes: &'b [u8]) -> Result<Self> {
        Self::try_read(bytes, Table::root(bytes)).ok_or_else(damaged)
    }

    /// Whether the table is an export's, whatever has become of the bytes after it.
    pub fn starts_as_one(bytes: &[u8]) -> bool {
        let table = Table::root(bytes);
        let is_version = |field| (1..64).contains(&table.scalar(field, 2));
        is_version(VERSION)
            && is_version(CALLING_CONVENTION)
            && [PLATFORMS, MODULE, KEPT_ARGUMENTS]
                .into_iter()
                .all(|field| table.field(field).is_some())
    }

    /// The function, then its VJP, the VJP of that, and so on.
    pub fn with_vjps(bytes: &'b [u8]) -> Result<Vec<Self>> {
        /// Offsets point forwards, so only a damaged file comes near this.
        const HIGHEST_ORDER: usize = 100;
        let mut all = vec![Self::read(bytes)?];
        while let Some(table) = all.last().map(|last| last.table)
            && let Some(at) = table.field(VJP)
        {
            if all.len() >= HIGHEST_ORDER {
                return Err(damaged());
            }
            all.push(Self::try_read(bytes, table.table(at)).ok_or_else(damaged)?);
        }
        Ok(all)
    }

    fn try_read(bytes: &'b [u8], table: Table<'b>) -> Option<Self> {
        let elements = |field, width| {
            table
                .field(field)
                .map_or(Some(0..0), |at| table.vector(at, width))
        };
        let platform = |at| table.text(at).map(str::to_owned);
        let module_field = table.field(MODULE)?;
        // A check's first field is its kind, and 0, which may be left out, is the platform's.
        let is_platform_check = |at| table.table(at).scalar(0, 1) == 0;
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
            table,
            module_field,
        })
    }

    /// Each argument's dimensions as JAX spells them, such as `4*rows`.
    pub fn argument_shapes(&self) -> Result<Vec<Vec<String>>> {
        let table = self.table;
        let list = |table: Table<'_>, field| {
            table
                .field(field)
                .map_or(Some(0..0), |at| table.vector(at, 4))
        };
        let shape = |at: usize| {
            let sizes = list(table.table(at), SHAPE)?.step_by(4);
            sizes.map(|at| table.text(at).map(str::to_owned)).collect()
        };
        let read = || match list(table, IN_AVALS)? {
            direct if !direct.is_empty() => direct.step_by(4).map(shape).collect(),
            _ => {
                let unique = list(table, AVALS)?;
                let indices = list(table, IN_AVAL_INDICES)?.step_by(4);
                indices
                    .map(|at| shape(unique.clone().nth(4 * table.number(at, 4)?)?))
                    .collect()
            }
        };
        let shapes: Option<_> = read();
        shapes.ok_or_else(damaged)
    }

    /// Whether today's JAX refuses it as older than six months.
    pub fn is_expired(&self) -> bool {
        let has_short_count =
            self.table.scalar(DEVICE_COUNT, 4) == 0 && self.table.scalar(SHORT_DEVICE_COUNT, 2) > 0;
        has_short_count
            || SHARDINGS
                .into_iter()
                .any(|field| self.expired_shardings(field).is_some())
    }

    /// How many shardings a list has, if one is in HLO's form alone.
    fn expired_shardings(&self, field: usize) -> Option<usize> {
        let list = self.table.vector(self.table.field(field)?, 4)?;
        let is_expired = |at| {
            let sharding = self.table.table(at);
            sharding.field(HLO_SHARDING).is_some() && sharding.field(NAMED_SHARDING).is_none()
        };
        list.clone()
            .step_by(4)
            .any(is_expired)
            .then_some(list.len() / 4)
    }

    /// An export with other modules, in the order of [`Exported::with_vjps`]. `None` keeps one.
    pub fn with_modules(original: &[u8], modules: &[Option<Vec<u8>>]) -> Result<Vec<u8>> {
        let word = |value: usize| i32::try_from(value).map(i32::to_le_bytes);
        let too_large = |_| Error::input("a JAX export cannot exceed 2 GiB");
        let mut bytes = original.to_vec();
        for (exported, module) in Exported::with_vjps(original)?.iter().zip(modules) {
            let Some(module) = module else { continue };
            // Offsets only point forwards, so the new module can follow all else. The old one is
            // blanked.
            if let Some(old) = exported.table.vector(exported.module_field, 1) {
                bytes[old].fill(0);
            }
            bytes.resize(bytes.len().next_multiple_of(4), 0);
            let offset = word(bytes.len() - exported.module_field).map_err(too_large)?;
            bytes[exported.module_field..][..4].copy_from_slice(&offset);
            bytes.extend(word(module.len()).map_err(too_large)?);
            bytes.extend(module);
        }
        Ok(bytes)
    }

    /// An export that today's JAX loads, and the JAX that wrote it still does. New tables go before
    /// the old bytes, and point into them. Shardings in HLO's form become unspecified: the module
    /// has them too.
    pub fn refreshed(original: &[u8]) -> Result<Vec<u8>> {
        const FIELDS: usize = DEVICE_COUNT + 1;
        /// The most that a FlatBuffer aligns anything to.
        const ALIGNMENT: usize = 16;
        let mut head = Head::default();
        let mut reference = head.push(0);
        for exported in Exported::with_vjps(original)? {
            let old = exported.table;
            let is_present = |field| field == DEVICE_COUNT || old.field(field).is_some();
            let slot = |field| if is_present(field) { 4 + 4 * field } else { 0 };
            let layout: Vec<usize> = [4 + 2 * FIELDS, 4 + 4 * FIELDS]
                .into_iter()
                .chain((0..FIELDS).map(slot))
                .collect();
            head.start_table(&layout, &[reference]);
            let places: Vec<usize> = (0..FIELDS).map(|_| head.push(0)).collect();
            for (field, &place) in places.iter().enumerate() {
                match (field, old.field(field)) {
                    (DEVICE_COUNT, _) => {
                        let count = old
                            .scalar(DEVICE_COUNT, 4)
                            .max(old.scalar(SHORT_DEVICE_COUNT, 2));
                        head.set(place, count);
                    }
                    (VERSION | SHORT_DEVICE_COUNT | CALLING_CONVENTION, _) => {
                        head.set(place, old.scalar(field, 2))
                    }
                    (USES_GLOBAL_CONSTANTS, _) => head.set(place, old.scalar(field, 1)),
                    (VJP, _) => reference = place,
                    (_, None) => {}
                    _ if SHARDINGS.contains(&field)
                        && let Some(count) = exported.expired_shardings(field) =>
                    {
                        let list = head.push(count);
                        head.set(place, list - place);
                        let entries: Vec<usize> = (0..count).map(|_| head.push(0)).collect();
                        head.start_table(&[4, 4], &entries);
                    }
                    (_, Some(at)) => head
                        .into_original
                        .push((place, old.follow(at).ok_or_else(damaged)?)),
                }
            }
        }
        let size = head.bytes.len().next_multiple_of(ALIGNMENT);
        head.bytes.resize(size, 0);
        for (place, target) in std::mem::take(&mut head.into_original) {
            head.set(place, size + target - place);
        }
        Ok([&head.bytes, original].concat())
    }
}

/// What goes before the bytes of an old export.
#[derive(Default)]
struct Head {
    bytes: Vec<u8>,
    /// The offsets that are yet to be set, each with its target among the old bytes.
    into_original: Vec<(usize, usize)>,
}

impl Head {
    /// Gives the word's place.
    fn push(&mut self, word: usize) -> usize {
        self.bytes.extend((word as u32).to_le_bytes());
        self.bytes.len() - 4
    }

    fn set(&mut self, place: usize, word: usize) {
        self.bytes[place..][..4].copy_from_slice(&(word as u32).to_le_bytes());
    }

    /// Writes a table's layout and its first word, and points `references` at it.
    fn start_table(&mut self, layout: &[usize], references: &[usize]) {
        let start = self.bytes.len();
        self.bytes
            .extend(layout.iter().flat_map(|&half| (half as u16).to_le_bytes()));
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
        let table = self.push(self.bytes.len() - start);
        references
            .iter()
            .for_each(|&place| self.set(place, table - place));
    }
}

fn damaged() -> Error {
    Error::input("the JAX export is damaged or cut short")
        .with_help("write it again with `Exported.serialize()`")
}
