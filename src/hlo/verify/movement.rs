//! Operations that make an array, or rearrange one in a way that is fixed at compile time.

use super::op::{Dims, Op};
use super::rule::Rule;
use crate::hlo::{Attr, ElementType, Layout, Shape};
use crate::support::error::Result;

const ONE_EACH: &str = "one for each dimension of the operand";

pub(super) fn constant(op: &Op) -> Result<()> {
    let literal = op.required(Attr::Literal, op.literal())?;
    if op.shape.compatible(literal.shape()) {
        Ok(())
    } else {
        Err(op.at_result(literal.shape()))
    }
}

pub(super) fn iota(op: &Op) -> Result<()> {
    let result = op.result_array()?;
    op.dimension(
        Attr::IotaDimension,
        op.required(Attr::IotaDimension, op.iota_dimension())?,
        result.rank(),
    )?;
    if result.element_type() == ElementType::Pred {
        Err(op.at_result("a numeric type"))
    } else {
        Ok(())
    }
}

/// Tiles, packing and dynamic sizes take room as a backend sees fit, so only plain arrays are
/// compared.
pub(super) fn bitcast(op: &Op) -> Result<()> {
    let is_plain = |shape: &Shape| {
        shape.element_type().bit_width() >= 8
            && shape.is_static()
            && shape.layout().is_some_and(Layout::is_plain)
    };
    let operand = op.operand(0);
    if is_plain(operand) && is_plain(&op.shape) && operand.byte_size() != op.shape.byte_size() {
        return Err(op.at_result(format!("{} bytes as in {operand}", operand.byte_size())));
    }
    Ok(())
}

pub(super) fn broadcast(op: &Op) -> Result<()> {
    let operand = op.array(0)?;
    let result = op.result_array()?;
    op.expect_length(
        Attr::Dimensions,
        op.dimensions().len(),
        operand.rank(),
        ONE_EACH,
    )?;
    op.distinct_dimensions(&[(Attr::Dimensions, op.dimensions())], result.rank())?;
    let mut sizes = Dims::from_slice(result.dimensions());
    op.dimensions()
        .iter()
        .zip(operand.dimensions())
        .for_each(|(&at, &size)| sizes[at as usize] = size);
    op.expect_array_result(operand.element_type(), &sizes)
        .map_err(|error| match operand.dimensions().contains(&1) {
            true => {
                error.with_help("a dimension of size 1 is not stretched: `reshape` it away first")
            }
            false => error,
        })
}

pub(super) fn reshape(op: &Op) -> Result<()> {
    let operand = op.array(0)?;
    let result = op.result_array()?;
    if operand.element_count() != result.element_count() {
        return Err(op.at_result(format!(
            "{} elements as in {operand}",
            operand.element_count()
        )));
    }
    op.expect_array_result(operand.element_type(), result.dimensions())
}

pub(super) fn dynamic_reshape(op: &Op) -> Result<()> {
    op.expect_operand_count(op.result_array()?.rank() + 1)?;
    (1..op.operands.len())
        .try_for_each(|index| op.expect_operand_type(index, ElementType::S32).map(drop))?;
    reshape(op)
}

pub(super) fn transpose(op: &Op) -> Result<()> {
    let operand = op.array(0)?;
    op.expect_length(
        Attr::Dimensions,
        op.dimensions().len(),
        operand.rank(),
        ONE_EACH,
    )?;
    op.distinct_dimensions(&[(Attr::Dimensions, op.dimensions())], operand.rank())?;
    let sizes: Dims = op
        .dimensions()
        .iter()
        .map(|&from| operand.dimensions()[from as usize])
        .collect();
    op.expect_array_result(operand.element_type(), &sizes)
}

pub(super) fn reverse(op: &Op) -> Result<()> {
    let operand = op.array(0)?;
    op.distinct_dimensions(&[(Attr::Dimensions, op.dimensions())], operand.rank())?;
    op.expect_result(operand)
}

pub(super) fn shuffle(op: &Op) -> Result<()> {
    op.required(Attr::ShuffleMode, op.shuffle_mode())?;
    if op.dimensions().is_empty() {
        return Err(op.at_attribute(
            Rule::AttributeLength,
            Attr::Dimensions,
            "expected at least one dimension",
        ));
    }
    op.expect_length(
        Attr::Shifts,
        op.shifts().len(),
        op.dimensions().len(),
        "one for each dimension",
    )?;
    reverse(op)
}

pub(super) fn concatenate(op: &Op) -> Result<()> {
    op.expect_operands_from(1)?;
    let first = op.array(0)?;
    let along = op.only_dimension(first.rank())?;
    let mut sizes = Dims::from_slice(first.dimensions());
    let mut total = 0;
    for index in 0..op.operands.len() {
        sizes[along] = op
            .array(index)?
            .dimensions()
            .get(along)
            .copied()
            .unwrap_or(sizes[along]);
        op.expect_operand(index, first.element_type(), &sizes)?;
        total += i128::from(sizes[along]);
    }
    sizes[along] = op.size(Attr::Dimensions, total)?;
    op.expect_array_result(first.element_type(), &sizes)
}

pub(super) fn slice(op: &Op) -> Result<()> {
    let operand = op.array(0)?;
    op.expect_length(Attr::Slice, op.slice().len(), operand.rank(), ONE_EACH)?;
    let mut sizes = Dims::new();
    for (dimension, (range, &size)) in op.slice().iter().zip(operand.dimensions()).enumerate() {
        let start = range.start;
        let limit = range.limit;
        let stride = range.stride;
        if !(0 <= start && start <= limit && limit <= size && stride > 0) {
            let message = format!(
                "dimension {dimension} of the slice: expected 0 <= start <= limit <= {size} and a \
                 positive stride, found [{start}:{limit}:{stride}]"
            );
            return Err(op.at_attribute(Rule::Bounds, Attr::Slice, message));
        }
        sizes.push(((limit - start) as u64).div_ceil(stride as u64) as i64);
    }
    op.expect_array_result(operand.element_type(), &sizes)
}

pub(super) fn pad(op: &Op) -> Result<()> {
    let operand = op.array(0)?;
    op.expect_operand(1, operand.element_type(), &[])?;
    op.expect_length(Attr::Padding, op.padding().len(), operand.rank(), ONE_EACH)?;
    let mut sizes = Dims::new();
    for (padding, &size) in op.padding().iter().zip(operand.dimensions()) {
        if padding.interior < 0 {
            let message = format!(
                "interior padding: expected at least 0, found {}",
                padding.interior
            );
            return Err(op.at_attribute(Rule::Bounds, Attr::Padding, message));
        }
        let [size, low, high, interior] =
            [size, padding.low, padding.high, padding.interior].map(i128::from);
        sizes.push(op.size(
            Attr::Padding,
            low + size + (size - 1).max(0) * interior + high,
        )?);
    }
    op.expect_array_result(operand.element_type(), &sizes)
}

/// The operand, whose size along `dimensions` has to fit the `s32` that stands for it.
fn measured<'m>(op: &Op<'m>) -> Result<&'m Shape> {
    let operand = op.array(0)?;
    let dimension = op.only_dimension(operand.rank())?;
    if operand.dimensions()[dimension] > i32::MAX.into() {
        return Err(op.at_operand(
            Rule::OperandShape,
            0,
            format!("a dimension {dimension} whose size fits in s32"),
        ));
    }
    Ok(operand)
}

pub(super) fn get_dimension_size(op: &Op) -> Result<()> {
    measured(op)?;
    op.expect_array_result(ElementType::S32, &[])
}

pub(super) fn set_dimension_size(op: &Op) -> Result<()> {
    op.expect_operand(1, ElementType::S32, &[])?;
    op.expect_result(measured(op)?)
}
