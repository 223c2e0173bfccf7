//! The tables that a bytecode file's ops refer to by index.

use std::cell::Cell;

use super::bytes::Reader;
use super::{Header, damaged};
use crate::support::error::Result;

/// The bytecode format's versions that changed what is read here.
pub mod since {
    pub const DIALECT_VERSIONS: u64 = 1;
    pub const NESTED_SECTIONS: u64 = 2;
    pub const USE_LISTS: u64 = 3;
    pub const OPTIONAL_ARGUMENT_LOCATIONS: u64 = 4;
    pub const PROPERTIES: u64 = 5;
    pub const NEWEST: u64 = 6;
}

pub struct Tables<'b> {
    pub format: u64,
    strings: Vec<&'b [u8]>,
    op_names: Vec<OpName>,
    attrs: Vec<TableEntry<'b>>,
    types: Vec<TableEntry<'b>>,
    properties: Vec<Reader<'b>>,
    pub ir: Reader<'b>,
    depth: Cell<usize>,
    /// Bytes that may still be decoded. Entries are shared, so a small file could otherwise expand
    /// without end.
    budget: Cell<usize>,
}

pub struct OpName {
    pub name: String,
    /// The writer knew the op, so its properties are in the op's own encoding.
    pub registered: bool,
}

/// An attribute or a type, not yet decoded.
#[derive(Clone, Copy)]
pub enum TableEntry<'b> {
    Encoded { dialect: &'b str, data: Reader<'b> },
    Text(&'b str),
}

fn pick<'t, T>(table: &'t [T], index: usize, what: &str) -> Result<&'t T> {
    table
        .get(index)
        .ok_or_else(|| damaged(format_args!("there is no {what} {index}")))
}

fn utf8(bytes: &[u8]) -> Result<&str> {
    std::str::from_utf8(bytes).map_err(|_| damaged("a name is not UTF-8"))
}

impl<'b> Tables<'b> {
    pub fn read(
        Header {
            format,
            mut sections,
            ..
        }: Header<'b>,
    ) -> Result<Self> {
        if format > since::NEWEST {
            return Err(damaged(format_args!(
                "its format is version {format}, and {} is the newest known",
                since::NEWEST
            )));
        }
        let budget = Cell::new(
            sections
                .remaining()
                .saturating_mul(256)
                .saturating_add(1 << 26),
        );
        let mut found = [Reader::default(); 9];
        while sections.remaining() > 0 {
            let (id, section) = sections.section()?;
            *found
                .get_mut(id as usize)
                .ok_or_else(|| damaged(format_args!("section {id} is unknown")))? = section;
        }
        let [
            strings,
            dialects,
            data,
            offsets,
            ir,
            _,
            _,
            _,
            mut properties,
        ] = found;
        let mut tables = Self {
            format,
            strings: read_strings(strings)?,
            op_names: Vec::new(),
            attrs: Vec::new(),
            types: Vec::new(),
            properties: if properties.remaining() > 0 {
                properties.list(Reader::blob)?
            } else {
                Vec::new()
            },
            ir,
            depth: Cell::new(0),
            budget,
        };
        let dialects = tables.read_names(dialects)?;
        tables.read_entries(&dialects, offsets, data)?;
        Ok(tables)
    }

    /// Fills `op_names`, and gives the dialects' names.
    fn read_names(&mut self, mut section: Reader<'b>) -> Result<Vec<&'b str>> {
        let name = |section: &mut Reader<'b>, flagged: bool| -> Result<(&'b str, bool)> {
            let (index, flag) = if flagged {
                section.flagged()?
            } else {
                (section.index()?, false)
            };
            Ok((utf8(pick(&self.strings, index, "string")?)?, flag))
        };
        let dialects = section.list(|section| {
            let (dialect, versioned) = name(section, self.format >= since::DIALECT_VERSIONS)?;
            if versioned {
                section.section().map(|_| dialect)
            } else {
                Ok(dialect)
            }
        })?;
        if self.format >= since::OPTIONAL_ARGUMENT_LOCATIONS {
            section.varint()?;
        }
        let mut op_names = Vec::new();
        while section.remaining() > 0 {
            let dialect = pick(&dialects, section.index()?, "dialect")?;
            for (op, registered) in
                section.list(|section| name(section, self.format >= since::PROPERTIES))?
            {
                self.spend(dialect.len() + op.len())?;
                op_names.push(OpName {
                    name: format!("{dialect}.{op}"),
                    registered,
                });
            }
        }
        self.op_names = op_names;
        Ok(dialects)
    }

    fn read_entries(
        &mut self,
        dialects: &[&'b str],
        mut offsets: Reader<'b>,
        mut data: Reader<'b>,
    ) -> Result<()> {
        let attr_count = offsets.count()?;
        let _type_count = offsets.count()?;
        while offsets.remaining() > 0 {
            let dialect = pick(dialects, offsets.index()?, "dialect")?;
            for (length, encoded) in offsets.list(Reader::flagged)? {
                let mut data = data.part(length)?;
                let entry = if encoded {
                    TableEntry::Encoded { dialect, data }
                } else {
                    TableEntry::Text(utf8(data.until_nul()?)?)
                };
                if self.attrs.len() < attr_count {
                    &mut self.attrs
                } else {
                    &mut self.types
                }
                .push(entry);
            }
        }
        Ok(())
    }

    pub fn spend(&self, bytes: usize) -> Result<()> {
        self.budget.set(
            self.budget
                .get()
                .checked_sub(bytes)
                .ok_or_else(|| damaged("it expands beyond reason"))?,
        );
        Ok(())
    }

    /// Runs `decode` one level deeper, which stops entries that refer to themselves.
    pub fn nested<T>(&self, decode: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.depth.get() >= crate::stablehlo::DEEPEST_NESTING {
            return Err(damaged("it is nested too deeply"));
        }
        self.depth.set(self.depth.get() + 1);
        let decoded = decode();
        self.depth.set(self.depth.get() - 1);
        decoded
    }

    fn entry(&self, table: &[TableEntry<'b>], index: usize, what: &str) -> Result<TableEntry<'b>> {
        let entry = *pick(table, index, what)?;
        self.spend(match entry {
            TableEntry::Encoded { data, .. } => 8 + data.remaining(),
            TableEntry::Text(text) => 8 + text.len(),
        })?;
        Ok(entry)
    }

    pub fn attr_entry(&self, index: usize) -> Result<TableEntry<'b>> {
        self.entry(&self.attrs, index, "attribute")
    }

    pub fn type_entry(&self, index: usize) -> Result<TableEntry<'b>> {
        self.entry(&self.types, index, "type")
    }

    pub fn string(&self, reader: &mut Reader) -> Result<&'b [u8]> {
        let string = pick(&self.strings, reader.index()?, "string")?;
        self.spend(string.len()).map(|()| *string)
    }

    pub fn op_name(&self, reader: &mut Reader) -> Result<&OpName> {
        pick(&self.op_names, reader.index()?, "op name")
    }

    pub fn properties(&self, reader: &mut Reader) -> Result<Reader<'b>> {
        pick(&self.properties, reader.index()?, "property").copied()
    }
}

/// The lengths come first, last string first; each string ends in a NUL.
fn read_strings(mut section: Reader<'_>) -> Result<Vec<&[u8]>> {
    let lengths = section.list(Reader::index)?;
    lengths
        .iter()
        .rev()
        .map(|&length| Ok(&section.take(length)?[..length.saturating_sub(1)]))
        .collect()
}
