//! Reads and writes the tables of a FlatBuffer. Every position is an offset into the whole buffer.

use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub struct Table<'b> {
    bytes: &'b [u8],
    /// Where the offset to the table is stored.
    reference: usize,
}

impl<'b> Table<'b> {
    pub fn root(bytes: &'b [u8]) -> Self {
        Self {
            bytes,
            reference: 0,
        }
    }

    /// The table whose offset is stored at `at`.
    pub fn table(self, at: usize) -> Self {
        Self {
            reference: at,
            ..self
        }
    }

    pub fn number(self, at: usize, width: usize) -> Option<usize> {
        let stored = self.bytes.get(at..at + width)?;
        Some(
            stored
                .iter()
                .rfold(0, |number, &byte| number << 8 | usize::from(byte)),
        )
    }

    /// What the offset that is stored at `at` points to.
    pub fn follow(self, at: usize) -> Option<usize> {
        Some(at + self.number(at, 4)?)
    }

    /// Where a field is stored; `None` when it is absent.
    pub fn field(self, index: usize) -> Option<usize> {
        let table = self.follow(self.reference)?;
        let fields = table.checked_add_signed(-(self.number(table, 4)? as i32 as isize))?;
        let slot = Some(4 + 2 * index).filter(|&slot| Some(slot) < self.number(fields, 2))?;
        self.number(fields + slot, 2)
            .filter(|&offset| offset != 0)
            .map(|offset| table + offset)
    }

    /// 0 when it is absent.
    pub fn scalar(self, index: usize, width: usize) -> usize {
        self.field(index)
            .and_then(|at| self.number(at, width))
            .unwrap_or(0)
    }

    /// The string whose offset is stored at `at`.
    pub fn text(self, at: usize) -> Option<&'b str> {
        str::from_utf8(&self.bytes[self.vector(at, 1)?]).ok()
    }

    /// The elements of the vector whose offset is stored at `at`.
    pub fn vector(self, at: usize, width: usize) -> Option<Range<usize>> {
        let start = self.follow(at)? + 4;
        Some(start..start + self.number(start - 4, 4)? * width)
            .filter(|range| range.end <= self.bytes.len())
    }
}

/// What a FlatBuffer is written from.
pub enum Node {
    /// A field of at most four bytes.
    Scalar(u32),
    /// A string, or a vector of bytes.
    Bytes(Vec<u8>),
    /// A vector of numbers, with the bytes that each takes.
    Numbers(usize, Vec<u32>),
    /// A vector of strings or of tables.
    List(Vec<Node>),
    /// Each field with its position.
    Table(Vec<(usize, Node)>),
}

impl Node {
    pub fn text(text: &str) -> Self {
        Self::Bytes(text.into())
    }

    /// The buffer with this table as its root. `None` if it exceeds 2 GiB.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let mut bytes = vec![0; 4];
        self.write_for(0, &mut bytes);
        i32::try_from(bytes.len()).is_ok().then_some(bytes)
    }

    /// Fills the word at `place`. Offsets point forwards, so all but a scalar is appended.
    fn write_for(&self, place: usize, bytes: &mut Vec<u8>) {
        let set = |bytes: &mut Vec<u8>, word: usize| {
            bytes[place..][..4].copy_from_slice(&(word as u32).to_le_bytes());
        };
        // Every object starts with a word, which is what `place` points to.
        let start = |bytes: &mut Vec<u8>, first_word: usize| {
            set(bytes, bytes.len() - place);
            bytes.extend((first_word as u32).to_le_bytes());
        };
        let align = |bytes: &mut Vec<u8>| bytes.resize(bytes.len().next_multiple_of(4), 0);
        let write_all = |bytes: &mut Vec<u8>, nodes: Vec<&Self>| {
            let first = bytes.len();
            bytes.resize(first + 4 * nodes.len(), 0);
            for (index, node) in nodes.into_iter().enumerate() {
                node.write_for(first + 4 * index, bytes);
            }
        };
        align(bytes);
        match self {
            Self::Scalar(value) => set(bytes, *value as usize),
            Self::Bytes(content) => {
                start(bytes, content.len());
                bytes.extend(content.iter().chain(&[0]));
            }
            Self::Numbers(width, values) => {
                start(bytes, values.len());
                for value in values {
                    bytes.extend(&value.to_le_bytes()[..*width]);
                }
            }
            Self::List(items) => {
                start(bytes, items.len());
                write_all(bytes, items.iter().collect());
            }
            Self::Table(fields) => {
                let slots = fields.iter().map(|&(at, _)| at + 1).max().unwrap_or(0);
                let offset = |slot| fields.iter().position(|&(at, _)| at == slot);
                let offsets = (0..slots).map(|slot| offset(slot).map_or(0, |at| 4 + 4 * at));
                let layout_at = bytes.len();
                let layout = [4 + 2 * slots, 4 + 4 * fields.len()].into_iter();
                bytes.extend(
                    layout
                        .chain(offsets)
                        .flat_map(|it| (it as u16).to_le_bytes()),
                );
                align(bytes);
                start(bytes, bytes.len() - layout_at);
                write_all(bytes, fields.iter().map(|(_, node)| node).collect());
            }
        }
    }
}
