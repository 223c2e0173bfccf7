//! Linear algebra, Fourier transforms, normalization and random numbers.

use super::op::{Dims, Op, Types};
use super::rule::Rule;
use crate::hlo::{Attr, Distribution, ElementType, FftType, Opcode, Shape};
use crate::support::error::Result;

/// The first operand, a batch of square matrices, and their size.
fn square_matrices<'m>(op: &Op<'m>) -> Result<(&'m Shape, i64)> {
    let matrices = op.array_of(0, Types::INEXACT)?;
    match *matrices.dimensions() {
        [.., rows, columns] if rows == columns => Ok((matrices, rows)),
        _ => Err(op.at_operand(
            Rule::OperandShape,
            0,
            "square matrices in the last two dimensions",
        )),
    }
}

pub(super) fn cholesky(op: &Op) -> Result<()> {
    op.expect_result(square_matrices(op)?.0)
}

pub(super) fn triangular_solve(op: &Op) -> Result<()> {
    let (matrices, size) = square_matrices(op)?;
    let free = matrices.rank() - if op.left_side() { 1 } else { 2 };
    let mut sizes = Dims::from_slice(matrices.dimensions());
    sizes[free] = op.array(1)?.dimensions().get(free).copied().unwrap_or(size);
    op.expect_operand(1, matrices.element_type(), &sizes)?;
    op.expect_result(op.operand(1))
}

pub(super) fn fft(op: &Op) -> Result<()> {
    let kind = op.required(Attr::FftType, op.fft_type())?;
    let lengths = op.fft_length();
    let operand = match kind {
        FftType::Rfft => op.array_of(
            0,
            Types("f32 or f64", |of| {
                matches!(of, ElementType::F32 | ElementType::F64)
            }),
        )?,
        _ => op.array_of(0, Types("a complex type", ElementType::is_complex))?,
    };
    if !(1..=operand.rank().min(3)).contains(&lengths.len()) {
        let message = format!(
            "`fft_length`: expected 1 to 3 entries within {operand}, found {}",
            lengths.len()
        );
        return Err(op.at_attribute(Rule::AttributeLength, Attr::FftLength, message));
    }
    lengths
        .iter()
        .try_for_each(|&length| op.expect_at_least(Attr::FftLength, length, 0).map(drop))?;
    let batch = &operand.dimensions()[..operand.rank() - lengths.len()];
    let real: Dims = batch.iter().chain(lengths).copied().collect();
    // The spectrum of a real signal is symmetric, so half of the last dimension is left out.
    let mut spectrum = real.clone();
    spectrum
        .last_mut()
        .into_iter()
        .filter(|last| **last > 0)
        .for_each(|last| *last = *last / 2 + 1);
    match kind {
        FftType::Fft | FftType::Ifft => op.expect_result(operand),
        FftType::Rfft => {
            op.expect_operand_sizes(0, &real)?;
            let is_single = operand.element_type() == ElementType::F32;
            op.expect_array_result(
                if is_single {
                    ElementType::C64
                } else {
                    ElementType::C128
                },
                &spectrum,
            )
        }
        FftType::Irfft => {
            if !(real.last() == Some(&0) && operand.dimensions().last() == Some(&1)) {
                op.expect_operand_sizes(0, &spectrum)?;
            }
            op.expect_array_result(operand.element_type().real_part(), &real)
        }
    }
}

pub(super) fn batch_norm(op: &Op) -> Result<()> {
    let operand = op.array_of(0, Types::FLOAT)?;
    let feature = op.dimension(
        Attr::FeatureIndex,
        op.required(Attr::FeatureIndex, op.feature_index())?,
        operand.rank(),
    )?;
    let per_feature = Shape::array(operand.element_type(), [operand.dimensions()[feature]]);
    for index in 1..op.operands.len() {
        let is_gradient = op.opcode == Opcode::BatchNormGrad && index == 4;
        op.expect_operand(
            index,
            operand.element_type(),
            if is_gradient { operand } else { &per_feature }.dimensions(),
        )?;
    }
    match op.opcode {
        Opcode::BatchNormInference => op.expect_result(operand),
        _ => op.expect_result(&Shape::tuple([
            operand.clone(),
            per_feature.clone(),
            per_feature,
        ])),
    }
}

pub(super) fn rng(op: &Op) -> Result<()> {
    op.expect_operand_count(2)?;
    let types = match op.required(Attr::Distribution, op.distribution())? {
        Distribution::Uniform => Types("a real type", |of| !of.is_complex()),
        Distribution::Normal => Types::FLOAT,
    };
    let element_type = op.array_of(0, types)?.element_type();
    (0..2).try_for_each(|index| op.expect_operand(index, element_type, &[]))?;
    op.expect_array_result(element_type, op.result_array()?.dimensions())
}

pub(super) fn rng_bit_generator(op: &Op) -> Result<()> {
    match op.shape.tuple_elements() {
        [state, _] if state.compatible(op.operand(0)) => Ok(()),
        // The state may be left out.
        _ if !op.shape.is_tuple() => Ok(()),
        _ => Err(op.at_result(format!(
            "a tuple of the new state {} and the random bits",
            op.operand(0)
        ))),
    }
}

pub(super) fn rng_state(op: &Op) -> Result<()> {
    op.expect_array_result(ElementType::U64, &[2])
}
