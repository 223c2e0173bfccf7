//! Reads the tables of a FlatBuffer. Every position is an offset into the whole buffer.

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
