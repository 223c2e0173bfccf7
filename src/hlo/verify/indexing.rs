//! Operations that read or write at indices known only at run time.

use smallvec::SmallVec;

use super::op::{Dims, Op, Types};
use super::reduction::{self, Precision};
use super::rule::Rule;
use crate::hlo::{Attr, ElementType, Shape};
use crate::support::error::Result;

/// The operands from `first` on: a scalar for each dimension, or in old modules one vector.
fn start_indices(op: &Op, first: usize, rank: usize) -> Result<()> {
    if op.operands.len() == first + 1 && op.operand(first).rank() == 1 {
        op.array_of(first, Types::INTEGER)?;
        return op.expect_operand_sizes(first, &[rank as i64]);
    }
    if op.operands.len() != first + rank {
        return Err(op.at_operand_count(format!(
            "{} (with a start index for each dimension)",
            first + rank
        )));
    }
    (first..first + rank).try_for_each(|index| {
        op.expect_operand(
            index,
            op.array_of(first, Types::INTEGER)?.element_type(),
            &[],
        )
    })
}

fn slice_sizes(op: &Op, attr: Attr, sizes: &[i64], operand: &Shape) -> Result<()> {
    op.expect_length(
        attr,
        sizes.len(),
        operand.rank(),
        "one for each dimension of the operand",
    )?;
    for (dimension, (size, &most)) in sizes.iter().zip(operand.dimensions()).enumerate() {
        if !(0..=most).contains(size) {
            let message = format!(
                "`{}` in dimension {dimension}: expected 0 to {most}, found {size}",
                attr.name()
            );
            return Err(op.at_attribute(Rule::Bounds, attr, message));
        }
    }
    Ok(())
}

pub(super) fn dynamic_slice(op: &Op) -> Result<()> {
    op.expect_operands_from(1)?;
    let operand = op.array(0)?;
    start_indices(op, 1, operand.rank())?;
    slice_sizes(
        op,
        Attr::DynamicSliceSizes,
        op.dynamic_slice_sizes(),
        operand,
    )?;
    op.expect_array_result(operand.element_type(), op.dynamic_slice_sizes())
}

pub(super) fn dynamic_update_slice(op: &Op) -> Result<()> {
    op.expect_operands_from(2)?;
    let operand = op
        .operand(0)
        .buffer_array()
        .map_or_else(|| op.array(0), Ok)?;
    let update = op.expect_operand_type(1, operand.element_type())?;
    start_indices(op, 2, operand.rank())?;
    let fits = update
        .dimensions()
        .iter()
        .zip(operand.dimensions())
        .all(|(size, most)| size <= most);
    if update.rank() != operand.rank() || !fits {
        return Err(op.at_operand(
            Rule::OperandShape,
            1,
            format!("an update that fits in {operand}"),
        ));
    }
    op.expect_result(op.operand(0))
}

/// What gather and scatter both say, under different names.
struct Indexing<'a> {
    /// Which operand holds the indices.
    indices: usize,
    /// The dimensions of the slices array that run within one slice.
    window: (Attr, &'a [i64]),
    /// The dimensions of the operand that a slice leaves out.
    collapsed: (Attr, &'a [i64]),
    /// The dimension of the operand that each entry of an index stands for.
    index_map: (Attr, &'a [i64]),
    operand_batching: (Attr, &'a [i64]),
    indices_batching: (Attr, &'a [i64]),
}

impl Indexing<'_> {
    /// The sizes of the array of slices, when each slice of the operand has `slice` as its sizes.
    fn slices(&self, op: &Op, operand: &Shape, slice: &[i64]) -> Result<Dims> {
        let indices = op.array_of(self.indices, Types::INTEGER)?;
        let vector = op.required(Attr::IndexVectorDim, op.index_vector_dim())?;
        let vector = op.dimension(Attr::IndexVectorDim, vector, indices.rank() + 1)?;
        let mut batch = Dims::from_slice(indices.dimensions());
        let index_length = if vector < batch.len() {
            batch.remove(vector)
        } else {
            1
        };
        let (map_attr, map) = self.index_map;
        op.expect_length(
            map_attr,
            map.len(),
            index_length as usize,
            "the size of the index vector",
        )?;
        op.distinct_dimensions(&[self.index_map], operand.rank())?;

        for (attr, list) in [self.window, self.collapsed, self.operand_batching] {
            op.expect_sorted(attr, list)?;
        }
        let dropped =
            op.distinct_dimensions(&[self.collapsed, self.operand_batching], operand.rank())?;
        self.batching(op, indices)?;
        let within: Dims = slice
            .iter()
            .zip(&dropped)
            .filter(|&(_, &dropped)| !dropped)
            .map(|(&size, _)| size)
            .collect();
        let reason = "one for each dimension of the operand that a slice keeps";
        op.expect_length(self.window.0, self.window.1.len(), within.len(), reason)?;
        let in_window = op.distinct_dimensions(&[self.window], within.len() + batch.len())?;
        let mut within = within.into_iter();
        let mut batch = batch.into_iter();
        Ok(in_window
            .iter()
            .filter_map(|&in_window| {
                if in_window {
                    within.next()
                } else {
                    batch.next()
                }
            })
            .collect())
    }

    fn batching(&self, op: &Op, indices: &Shape) -> Result<()> {
        let (attr, list) = self.indices_batching;
        op.expect_length(
            attr,
            list.len(),
            self.operand_batching.1.len(),
            "one for each batching dimension",
        )?;
        let has_implicit_vector = op.index_vector_dim() == Some(indices.rank() as i64);
        op.distinct_dimensions(
            &[self.indices_batching],
            indices.rank() + usize::from(has_implicit_vector),
        )
        .map(drop)
    }
}

pub(super) fn gather(op: &Op) -> Result<()> {
    let operand = op.array(0)?;
    let indexing = Indexing {
        indices: 1,
        window: (Attr::OffsetDims, op.offset_dims()),
        collapsed: (Attr::CollapsedSliceDims, op.collapsed_slice_dims()),
        index_map: (Attr::StartIndexMap, op.start_index_map()),
        operand_batching: (Attr::OperandBatchingDims, op.operand_batching_dims()),
        indices_batching: (
            Attr::StartIndicesBatchingDims,
            op.start_indices_batching_dims(),
        ),
    };
    slice_sizes(op, Attr::SliceSizes, op.slice_sizes(), operand)?;
    let sizes = indexing.slices(op, operand, op.slice_sizes())?;
    for &dimension in op
        .collapsed_slice_dims()
        .iter()
        .chain(op.operand_batching_dims())
    {
        if let size @ 2.. = op.slice_sizes()[dimension as usize] {
            let message = format!(
                "`slice_sizes` in dimension {dimension}, which is dropped: expected 1, found \
                 {size}"
            );
            return Err(op.at_attribute(Rule::Bounds, Attr::SliceSizes, message));
        }
    }
    op.expect_array_result(operand.element_type(), &sizes)
}

pub(super) fn scatter(op: &Op) -> Result<()> {
    let count = op.operands.len() / 2;
    if count == 0 || op.operands.len().is_multiple_of(2) {
        return Err(op.at_operand_count("some arrays, the indices, and an update for each array"));
    }
    let indexing = Indexing {
        indices: count,
        window: (Attr::UpdateWindowDims, op.update_window_dims()),
        collapsed: (Attr::InsertedWindowDims, op.inserted_window_dims()),
        index_map: (
            Attr::ScatterDimsToOperandDims,
            op.scatter_dims_to_operand_dims(),
        ),
        operand_batching: (Attr::InputBatchingDims, op.input_batching_dims()),
        indices_batching: (
            Attr::ScatterIndicesBatchingDims,
            op.scatter_indices_batching_dims(),
        ),
    };
    let mut types = SmallVec::<[ElementType; 4]>::new();
    for index in 0..count {
        let operand = op.array(index)?;
        let update_index = count + 1 + index;
        let update = op.expect_operand_type(update_index, operand.element_type())?;
        // An update's window may be smaller than the operand.
        let mut sizes = indexing.slices(op, operand, operand.dimensions())?;
        if update.rank() == sizes.len() {
            for dimension in op
                .update_window_dims()
                .iter()
                .map(|&dimension| dimension as usize)
            {
                sizes[dimension] = sizes[dimension].min(update.dimensions()[dimension]);
            }
        }
        op.expect_operand_sizes(update_index, &sizes)?;
        types.push(operand.element_type());
    }
    reduction::reducer(op, Attr::ToApply, op.to_apply(), &types, Precision::Any)?;
    op.expect_result(&Shape::one_or_tuple(
        op.operand_shapes().take(count).cloned(),
    ))
}
