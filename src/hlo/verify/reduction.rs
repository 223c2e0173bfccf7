//! Operations that apply a computation to elements.

use smallvec::SmallVec;

use super::callee::Call;
use super::convolution::window_positions;
use super::op::{Dims, Op, sizes_without};
use super::rule::Rule;
use crate::hlo::{Attr, CompId, ElementType, Shape};
use crate::support::error::Result;

type ElementTypes = SmallVec<[ElementType; 4]>;

/// Whether a computation may work in another floating-point type than the arrays have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Precision {
    Same,
    Any,
}

/// A computation from an accumulator and an element of each type to the new accumulators.
pub(super) fn reducer(
    op: &Op,
    attr: Attr,
    id: Option<CompId>,
    types: &[ElementType],
    precision: Precision,
) -> Result<()> {
    let call = op.callee(attr, id, 2 * types.len())?;
    for (number, &element_type) in types.iter().chain(types).enumerate() {
        call.expect_scalar_parameter(number, element_type, precision == Precision::Any)?;
    }
    let accumulator = |number: usize| &call.callee.parameter(number).shape;
    match (types.len(), call.callee.root().shape.is_tuple()) {
        (1, false) => call.expect_root(accumulator(0)),
        (count, _) => call.expect_root(&Shape::tuple(
            (0..count).map(|number| accumulator(number).clone()),
        )),
    }
}

/// The element types of the first `count` operands, which must have the same sizes.
fn parallel_arrays(op: &Op, count: usize) -> Result<ElementTypes> {
    let sizes = op.array(0)?.dimensions();
    (0..count)
        .map(|index| {
            op.expect_operand_sizes(index, sizes)
                .map(|()| op.operand(index).element_type())
        })
        .collect()
}

/// Arrays, an initial value for each, and the computation that combines them.
fn reduced_types(op: &Op) -> Result<ElementTypes> {
    let count = op.operands.len() / 2;
    if count == 0 || !op.operands.len().is_multiple_of(2) {
        return Err(op.at_operand_count("some arrays and an initial value for each"));
    }
    let types = parallel_arrays(op, count)?;
    types
        .iter()
        .enumerate()
        .try_for_each(|(index, &each)| op.expect_operand(count + index, each, &[]))?;
    reducer(op, Attr::ToApply, op.to_apply(), &types, Precision::Same)?;
    Ok(types)
}

/// The result is a tuple, even of one array, when the computation's is.
fn expect_reduced(op: &Op, types: &[ElementType], sizes: &[i64]) -> Result<()> {
    match (
        types,
        op.to_apply()
            .map(|id| op.context.callee(id).root().shape.is_tuple()),
    ) {
        (&[only], Some(true)) => op.expect_result(&Shape::tuple([Shape::array(only, sizes)])),
        _ => op.expect_array_results(types, sizes),
    }
}

pub(super) fn reduce(op: &Op) -> Result<()> {
    let types = reduced_types(op)?;
    let reduced =
        op.distinct_dimensions(&[(Attr::Dimensions, op.dimensions())], op.operand(0).rank())?;
    expect_reduced(
        op,
        &types,
        &sizes_without(op.operand(0), &reduced).collect::<Dims>(),
    )
}

pub(super) fn reduce_window(op: &Op) -> Result<()> {
    let count = reduced_types(op)?.len();
    // Where precisions are mixed, XLA follows the initial values.
    let types: ElementTypes = op
        .operand_shapes()
        .skip(count)
        .map(Shape::element_type)
        .collect();
    expect_reduced(
        op,
        &types,
        &window_positions(op, op.operand(0).dimensions())?,
    )
}

pub(super) fn select_and_scatter(op: &Op) -> Result<()> {
    let operand = op.array(0)?;
    let element_type = op.operand(0).element_type();
    op.expect_operand(
        1,
        element_type,
        &window_positions(op, operand.dimensions())?,
    )?;
    op.expect_operand(2, element_type, &[])?;
    comparator(&op.callee(Attr::Select, op.select(), 2)?, &[element_type])?;
    reducer(
        op,
        Attr::Scatter,
        op.scatter(),
        &[element_type],
        Precision::Any,
    )?;
    op.expect_result(operand)
}

fn comparator(call: &Call, types: &[ElementType]) -> Result<()> {
    (0..2 * types.len())
        .try_for_each(|number| call.expect_scalar_parameter(number, types[number / 2], true))?;
    call.expect_predicate()
}

pub(super) fn sort(op: &Op) -> Result<()> {
    op.expect_operands_from(1)?;
    let types = parallel_arrays(op, op.operands.len())?;
    op.only_dimension(op.operand(0).rank())?;
    comparator(
        &op.callee(Attr::ToApply, op.to_apply(), 2 * types.len())?,
        &types,
    )?;
    op.expect_array_results(&types, op.operand(0).dimensions())
}

pub(super) fn top_k(op: &Op) -> Result<()> {
    let operand = op.array(0)?;
    let k = op.required(Attr::K, op.k())?;
    let mut sizes = Dims::from_slice(operand.dimensions());
    let Some(last) = sizes.last_mut() else {
        return Err(op.at_operand(Rule::OperandShape, 0, "at least one dimension"));
    };
    if !(0..=*last).contains(&k) {
        return Err(op.at_attribute(
            Rule::Bounds,
            Attr::K,
            format!("`k`: expected 0 to {last}, found {k}"),
        ));
    }
    *last = k;
    op.expect_array_results(&[operand.element_type(), ElementType::S32], &sizes)
}

pub(super) fn map(op: &Op) -> Result<()> {
    op.expect_operands_from(1)?;
    let call = op.callee(Attr::ToApply, op.to_apply(), op.operands.len())?;
    let sizes = op
        .operand_shapes()
        .map(Shape::dimensions)
        .find(|sizes| !sizes.is_empty())
        .unwrap_or_default();
    for index in 0..op.operands.len() {
        let operand = op.array(index)?;
        if !operand.is_scalar() {
            op.expect_operand_sizes(index, sizes)?;
        }
        call.expect_scalar_parameter(index, operand.element_type(), false)?;
    }
    let result = &call.callee.root().shape;
    if !result.is_scalar() {
        return Err(call.mismatch(None, "a scalar"));
    }
    op.expect_array_result(result.element_type(), sizes)
}

/// Operands are inputs and then carries; results are outputs and then carries.
pub(super) fn scan(op: &Op) -> Result<()> {
    let carries = op.expect_at_least(
        Attr::NumCarries,
        op.required(Attr::NumCarries, op.num_carries())?,
        0,
    )? as usize;
    op.expect_operands_from(carries)?;
    op.expect_length(
        Attr::Dimensions,
        op.dimensions().len(),
        1,
        "the dimension to work along",
    )?;
    let call = op.callee(Attr::ToApply, op.to_apply(), op.operands.len())?;
    let inputs = op.operands.len() - carries;
    let mut steps = None;
    for index in 0..inputs {
        let input = op.array(index)?;
        let along = op.only_dimension(input.rank())?;
        let mut sizes = Dims::from_slice(input.dimensions());
        sizes[along] = *steps.get_or_insert(sizes[along]);
        op.expect_operand_sizes(index, &sizes)?;
        sizes.remove(along);
        call.expect_parameter(index, &Shape::array(input.element_type(), &sizes[..]))?;
    }
    (inputs..op.operands.len())
        .try_for_each(|index| call.expect_parameter(index, op.operand(index)))?;

    let root = &call.callee.root().shape;
    let roots = if root.is_tuple() {
        root.tuple_elements()
    } else {
        std::slice::from_ref(root)
    };
    let outputs = roots.len().saturating_sub(carries);
    let carried = op.operand_shapes().skip(inputs);
    if roots.len() < carries
        || !roots[outputs..]
            .iter()
            .zip(carried.clone())
            .all(|(a, b)| op.same_shape(a, b))
    {
        return Err(call.mismatch(
            None,
            format!(
                "outputs and then the carries {}",
                Shape::tuple(carried.cloned())
            ),
        ));
    }
    let mut results = Vec::new();
    for output in &roots[..outputs] {
        let along = op.only_dimension(output.rank() + 1)?;
        let mut sizes = output.dimensions().to_vec();
        let declared = || {
            op.shape
                .leaves()
                .first()
                .and_then(|first| first.dimensions().get(along).copied())
        };
        sizes.insert(along, steps.or_else(declared).unwrap_or(1));
        results.push(Shape::array(output.element_type(), sizes));
    }
    results.extend(carried.cloned());
    op.expect_result(&if op.shape.is_tuple() {
        Shape::tuple(results)
    } else {
        Shape::one_or_tuple(results)
    })
}
