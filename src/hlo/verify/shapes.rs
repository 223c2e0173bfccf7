//! Whether a shape makes sense in itself.

use rustc_hash::FxHashSet;

use super::op::Op;
use super::rule::Rule;
use crate::hlo::{Joined, Layout, Shape, is_permutation};
use crate::support::error::Result;

/// Readers intern shapes, so most were seen before.
#[derive(Default)]
pub(super) struct Checked(FxHashSet<usize>);

impl Checked {
    pub fn check(&mut self, op: &Op) -> Result<()> {
        if !self.0.contains(&op.shape.address()) {
            well_formed(&op.shape)
                .map_err(|(rule, message)| op.error(rule, op.shape_span(), message, "here"))?;
            self.0.insert(op.shape.address());
        }
        Ok(())
    }
}

pub(super) fn well_formed(shape: &Shape) -> Result<(), (Rule, String)> {
    shape
        .leaves()
        .into_iter()
        .map(|leaf| leaf.buffer_array().unwrap_or(leaf))
        .try_for_each(array)
}

fn array(shape: &Shape) -> Result<(), (Rule, String)> {
    if shape.is_unbounded() {
        return Err((
            Rule::Shape,
            format!(
                "XLA compiles no unbounded dimension, as in {shape}; give it a size or a bound"
            ),
        ));
    }
    if shape.dimensions().iter().any(|&size| size < 0) {
        return Err((Rule::Shape, format!("{shape} has a negative dimension")));
    }
    if !shape.is_array() && shape.rank() > 0 {
        return Err((
            Rule::Shape,
            format!("{shape} is not an array, so it has no dimensions"),
        ));
    }
    if shape.byte_size() > i64::MAX as u64 {
        return Err((
            Rule::Shape,
            format!("the size of {shape} overflows 64 bits"),
        ));
    }
    shape.layout().map_or(Ok(()), |of| {
        layout(shape, of).map_err(|message| (Rule::Layout, message))
    })
}

fn layout(shape: &Shape, layout: &Layout) -> Result<(), String> {
    if !is_permutation(&layout.minor_to_major, shape.rank()) {
        let found = Joined(&layout.minor_to_major, ",");
        return Err(format!(
            "layout of {shape}: expected each of its {} dimensions once, found {{{found}}}",
            shape.rank()
        ));
    }
    if layout.tiles.iter().any(|tile| {
        tile.is_empty()
            || tile
                .iter()
                .any(|&size| size <= 0 && size != Layout::COMBINED)
    }) {
        return Err(format!("the tiles of {shape:#} need positive sizes"));
    }
    if layout.element_size_in_bits < 0 {
        return Err(format!("the element size of {shape:#} is negative"));
    }
    Ok(())
}
