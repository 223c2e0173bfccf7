//! The numbers, blobs and sections of MLIR bytecode.

use super::damaged;
use crate::hlo::numeric::little_endian;
use crate::support::error::Result;

#[derive(Clone, Copy, Default)]
pub struct Reader<'b> {
    rest: &'b [u8],
    /// The offset of `rest` in the file, which sections are aligned to.
    offset: usize,
}

impl<'b> Reader<'b> {
    pub fn new(bytes: &'b [u8]) -> Self {
        Self {
            rest: bytes,
            offset: 0,
        }
    }

    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    pub fn take(&mut self, length: usize) -> Result<&'b [u8]> {
        Ok(self.part(length)?.rest)
    }

    pub fn part(&mut self, length: usize) -> Result<Self> {
        let (part, rest) = self
            .rest
            .split_at_checked(length)
            .ok_or_else(|| damaged("it is cut short"))?;
        let part = Self {
            rest: part,
            offset: self.offset,
        };
        *self = Self {
            rest,
            offset: self.offset + length,
        };
        Ok(part)
    }

    pub fn until_nul(&mut self) -> Result<&'b [u8]> {
        let text = self.take(memchr::memchr(0, self.rest).unwrap_or(self.rest.len()))?;
        self.byte().map(|_| text)
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    /// The first byte's trailing zeros count the bytes that follow.
    pub fn varint(&mut self) -> Result<u64> {
        let first = self.byte()?;
        let more = first.trailing_zeros();
        let high = little_endian(self.take(more as usize)?);
        Ok(if more == 8 {
            high
        } else {
            (high << 8 | u64::from(first)) >> (more + 1)
        })
    }

    pub fn signed(&mut self) -> Result<i64> {
        let zigzag = self.varint()?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// An integer of a known width in bits, zero-extended.
    pub fn bits(&mut self, width: u32) -> Result<u64> {
        if width <= 8 {
            self.byte().map(u64::from)
        } else {
            Ok(self.signed()? as u64)
        }
    }

    pub fn double(&mut self) -> Result<f64> {
        self.bits(64).map(f64::from_bits)
    }

    pub fn index(&mut self) -> Result<usize> {
        Ok(self.varint()? as usize)
    }

    /// An index whose lowest bit is a flag.
    pub fn flagged(&mut self) -> Result<(usize, bool)> {
        self.index().map(|value| (value >> 1, value & 1 == 1))
    }

    pub fn optional(&mut self) -> Result<Option<usize>> {
        self.flagged()
            .map(|(index, present)| present.then_some(index))
    }

    /// A number of things that each take a byte or more.
    pub fn count(&mut self) -> Result<usize> {
        Some(self.index()?)
            .filter(|&count| count <= self.remaining())
            .ok_or_else(|| damaged("a count is too large"))
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.count()?).map(|_| item(self)).collect()
    }

    pub fn blob(&mut self) -> Result<Self> {
        let length = self.index()?;
        self.part(length)
    }

    pub fn into_bytes(self) -> &'b [u8] {
        self.rest
    }

    /// A section's id and content.
    pub fn section(&mut self) -> Result<(u8, Self)> {
        const ALIGNED: u8 = 0x80;
        let id = self.byte()?;
        let length = self.index()?;
        if id & ALIGNED != 0 {
            let alignment = self.index()?.max(1);
            self.take((alignment - self.offset % alignment) % alignment)?;
        }
        Ok((id & !ALIGNED, self.part(length)?))
    }
}
