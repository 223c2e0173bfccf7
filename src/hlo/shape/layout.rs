//! How an array lies in memory.

use std::fmt::{self, Display, Write};

use super::{Joined, Shape};
use crate::hlo::ElementType;

/// Zero, or an empty list, leaves a property at XLA's default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layout {
    pub minor_to_major: Vec<i64>,
    pub tiles: Vec<Vec<i64>>,
    pub tail_padding_alignment: i64,
    pub index_type: Option<ElementType>,
    pub pointer_type: Option<ElementType>,
    pub element_size_in_bits: i64,
    pub memory_space: i64,
    /// A dimension, and the indices at which it is split.
    pub splits: Vec<(i64, Vec<i64>)>,
    pub physical_shape: Option<Shape>,
    pub metadata_prefix_bytes: i64,
}

impl Layout {
    /// A tile dimension written `*`: it merges with the next.
    pub const COMBINED: i64 = i64::MIN;

    pub fn new(minor_to_major: impl Into<Vec<i64>>) -> Self {
        Self {
            minor_to_major: minor_to_major.into(),
            ..Self::default()
        }
    }

    pub fn row_major(rank: usize) -> Self {
        Self::new((0..rank as i64).rev().collect::<Vec<_>>())
    }

    /// Looks at the order of dimensions only.
    pub fn is_row_major(&self) -> bool {
        self.minor_to_major
            .iter()
            .rev()
            .copied()
            .eq(0..self.minor_to_major.len() as i64)
    }

    /// Whether it says nothing beyond the order of dimensions.
    pub fn is_plain(&self) -> bool {
        self.tiles.is_empty()
            && self.splits.is_empty()
            && self.physical_shape.is_none()
            && (self.index_type, self.pointer_type) == (None, None)
            && [
                self.tail_padding_alignment,
                self.element_size_in_bits,
                self.memory_space,
                self.metadata_prefix_bytes,
            ] == [0; 4]
    }
}

/// Whether `axes` lists each of `0..rank` once.
pub fn is_permutation(axes: &[i64], rank: usize) -> bool {
    let mut sorted = axes.to_vec();
    sorted.sort_unstable();
    sorted.into_iter().eq(0..rank as i64)
}

/// The order of axes that undoes `permutation`.
pub fn inverse_permutation<T: Ord + Copy + TryFrom<usize>>(permutation: &[T]) -> Vec<T> {
    let mut positions: Vec<usize> = (0..permutation.len()).collect();
    positions.sort_by_key(|&position| permutation[position]);
    positions
        .into_iter()
        .filter_map(|position| position.try_into().ok())
        .collect()
}

impl Display for Layout {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{{{}", Joined(&self.minor_to_major, ","))?;
        if self.is_plain() {
            return out.write_char('}');
        }
        let number = |out: &mut fmt::Formatter<'_>, letter: char, value: i64| match value {
            0 => Ok(()),
            _ => write!(out, "{letter}({value})"),
        };
        out.write_str(if self.tiles.is_empty() { ":" } else { ":T" })?;
        for tile in &self.tiles {
            let spell = |&size: &i64| {
                if size == Self::COMBINED {
                    "*".to_owned()
                } else {
                    size.to_string()
                }
            };
            write!(
                out,
                "({})",
                Joined(&tile.iter().map(spell).collect::<Vec<_>>(), ",")
            )?;
        }
        number(out, 'L', self.tail_padding_alignment)?;
        for (sign, element_type) in [('#', self.index_type), ('*', self.pointer_type)] {
            element_type.map_or(Ok(()), |element_type| write!(out, "{sign}({element_type})"))?;
        }
        number(out, 'E', self.element_size_in_bits)?;
        number(out, 'S', self.memory_space)?;
        out.write_str(if self.splits.is_empty() { "" } else { "SC" })?;
        for (dimension, indices) in &self.splits {
            write!(out, "({dimension}:{})", Joined(indices, ","))?;
        }
        self.physical_shape
            .as_ref()
            .map_or(Ok(()), |shape| write!(out, "P({shape:#})"))?;
        number(out, 'M', self.metadata_prefix_bytes)?;
        out.write_char('}')
    }
}
