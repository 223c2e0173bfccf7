//! The checks of attributes that all rules share.

use smallvec::SmallVec;

use super::op::Op;
use super::rule::Rule;
use crate::hlo::{Attr, Joined};
use crate::support::error::Result;

impl Op<'_> {
    pub fn required<T>(&self, attr: Attr, value: Option<T>) -> Result<T> {
        let message = || format!("{} needs the attribute `{}`", self.opcode, attr.name());
        value.ok_or_else(|| {
            self.error(
                Rule::MissingAttribute,
                self.opcode_span(),
                message(),
                "here",
            )
        })
    }

    /// `reason` completes "expected 3 entries, ...".
    pub fn expect_length(
        &self,
        attr: Attr,
        found: usize,
        expected: usize,
        reason: &str,
    ) -> Result<()> {
        if found == expected {
            return Ok(());
        }
        let entries = if expected == 1 { "entry" } else { "entries" };
        let message = format!(
            "`{}`: expected {expected} {entries}, {reason}, found {found}",
            attr.name()
        );
        Err(self.at_attribute(Rule::AttributeLength, attr, message))
    }

    pub fn expect_at_least(&self, attr: Attr, found: i64, least: i64) -> Result<i64> {
        if found >= least {
            return Ok(found);
        }
        let message = format!(
            "`{}`: expected at least {least}, found {found}",
            attr.name()
        );
        Err(self.at_attribute(Rule::AttributeValue, attr, message))
    }

    pub fn dimension(&self, attr: Attr, dimension: i64, rank: usize) -> Result<usize> {
        if (0..rank as i64).contains(&dimension) {
            return Ok(dimension as usize);
        }
        let message = match rank {
            0 => format!(
                "`{}` names dimension {dimension}, but a scalar has none",
                attr.name()
            ),
            _ => format!(
                "`{}`: expected a dimension from 0 to {}, found {dimension}",
                attr.name(),
                rank - 1
            ),
        };
        Err(self.at_attribute(Rule::DimensionRange, attr, message))
    }

    /// The one entry of `dimensions`.
    pub fn only_dimension(&self, rank: usize) -> Result<usize> {
        self.expect_length(
            Attr::Dimensions,
            self.dimensions().len(),
            1,
            "the dimension to work along",
        )?;
        self.dimension(Attr::Dimensions, self.dimensions()[0], rank)
    }

    /// Checks that the lists together name no dimension twice, and says of each dimension whether
    /// it is named.
    pub fn distinct_dimensions(
        &self,
        lists: &[(Attr, &[i64])],
        rank: usize,
    ) -> Result<SmallVec<[bool; 16]>> {
        let mut named = SmallVec::from_elem(false, rank);
        for &(attr, list) in lists {
            for &dimension in list {
                if std::mem::replace(&mut named[self.dimension(attr, dimension, rank)?], true) {
                    let holders = lists.iter().filter(|(_, list)| list.contains(&dimension));
                    let names: Vec<_> = holders
                        .map(|(attr, _)| format!("`{}`", attr.name()))
                        .collect();
                    let message = format!(
                        "dimension {dimension} is named twice, in {}",
                        names.join(" and ")
                    );
                    return Err(self.at_attribute(Rule::DimensionRepeated, attr, message));
                }
            }
        }
        Ok(named)
    }

    pub fn expect_sorted(&self, attr: Attr, list: &[i64]) -> Result<()> {
        if list.is_sorted() {
            return Ok(());
        }
        let message = format!(
            "`{}`: expected ascending order, found {{{}}}",
            attr.name(),
            Joined(list, ",")
        );
        Err(self.at_attribute(Rule::DimensionOrder, attr, message))
    }

    /// A size that was computed in wider arithmetic.
    pub fn size(&self, attr: Attr, size: i128) -> Result<i64> {
        i64::try_from(size)
            .ok()
            .filter(|&size| size >= 0)
            .ok_or_else(|| {
                self.at_attribute(
                    Rule::Bounds,
                    attr,
                    format!("`{}` makes a dimension of size {size}", attr.name()),
                )
            })
    }
}
