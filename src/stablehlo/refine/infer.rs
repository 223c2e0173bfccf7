//! The dimensions of a static op's result, from those of its operands.

use crate::stablehlo::convert::Counterpart;
use crate::stablehlo::tree::{ConvDimensions, MlirAttr, Op, Type, element_type};

/// The dimensions of result number `result`; `None` where no rule gives them.
/// `group_size` counts the devices in each of a collective's groups.
pub fn dims(
    op: &Op,
    operands: &[Type],
    result: usize,
    group_size: Option<i64>,
) -> Option<Vec<i64>> {
    let shape = |index: usize| Some(operands.get(index)?.as_tensor()?.dims.clone());
    let attrs = &op.attrs;
    let mut dims = shape(0)?;
    let each = |size: &dyn Fn(usize, i64) -> Option<i64>| {
        dims.iter()
            .enumerate()
            .map(|(axis, &old)| size(axis, old))
            .collect()
    };
    let item = |name, axis: usize| attrs.ints(name).get(axis).copied();
    match op.kind() {
        "select" | "clamp" | "triangular_solve" => return shape(1),
        "optimization_barrier" | "all_reduce" => return shape(result),
        "batch_norm_training" | "batch_norm_grad" if result > 0 => return shape(1),
        "dynamic_slice" => return Some(attrs.ints("slice_sizes")),
        "transpose" => return pick(&dims, &attrs.ints("permutation")),
        "reduce" => return Some(without(&dims, &attrs.ints("dimensions"))),
        "broadcast" => return Some([attrs.ints("broadcast_sizes"), dims].concat()),
        "dot" => return Some([dims.split_last()?.1, shape(1)?.get(1..)?].concat()),
        "dot_general" => return dot_general(op, &dims, &shape(1)?),
        "gather" => return gather(op, &shape(1)?),
        "convolution" => return convolution(op, &dims, &shape(1)?),
        "slice" => {
            return each(&|axis, _| {
                let length =
                    item("limit_indices", axis)?.checked_sub(item("start_indices", axis)?)?;
                Some(
                    u64::try_from(length)
                        .ok()?
                        .div_ceil(item("strides", axis)?.max(1) as u64) as i64,
                )
            });
        }
        "pad" => {
            return each(&|axis, size| {
                let edges = item("edge_padding_low", axis)?
                    .checked_add(item("edge_padding_high", axis)?)?;
                dilated(size, item("interior_padding", axis)?.checked_add(1)?)?.checked_add(edges)
            });
        }
        "reduce_window" => {
            return each(&|axis, size| {
                windows(
                    op,
                    axis,
                    size,
                    item("window_dimensions", axis)?,
                    ["base_dilations", "window_dilations"],
                )
            });
        }
        "all_gather" | "reduce_scatter" | "all_to_all" => {
            return exchanged(op, shape(result)?, group_size?);
        }
        "concatenate" => {
            let axis = attrs.int("dimension")? as usize;
            *dims.get_mut(axis)? = operands
                .iter()
                .try_fold(0i64, |sum, ty| sum.checked_add(*ty.dims().get(axis)?))?;
        }
        "chlo.top_k" => *dims.last_mut()? = attrs.int("k")?,
        "fft" => match attrs.text("fft_type")? {
            "RFFT" => {
                *dims.last_mut()? = attrs
                    .ints("fft_length")
                    .last()
                    .map(|&n| if n == 0 { 0 } else { n / 2 + 1 })?
            }
            "IRFFT" => *dims.last_mut()? = *attrs.ints("fft_length").last()?,
            _ => {}
        },
        "custom_call" => {
            return matches!(
                attrs.text("call_target_name")?,
                "Sharding" | "annotate_device_placement"
            )
            .then_some(dims);
        }
        kind if kind.starts_with("chlo.broadcast_") => return broadcast(op, operands),
        kind if keeps_shape(kind) => {}
        _ => return None,
    }
    Some(dims)
}

/// Operands of lower rank lie along `broadcast_dimensions`, else at the end. A size of 1 gives way.
fn broadcast(op: &Op, operands: &[Type]) -> Option<Vec<i64>> {
    let rank = operands.iter().map(|ty| ty.dims().len()).max()?;
    let listed = op
        .attrs
        .get("broadcast_dimensions")
        .and_then(MlirAttr::as_ints);
    let mut dims = vec![1; rank];
    for sizes in operands.iter().map(Type::dims) {
        let at_end = || (rank - sizes.len()..rank).map(|axis| axis as i64).collect();
        let axes = match &listed {
            Some(listed) if sizes.len() < rank => listed.clone(),
            _ => at_end(),
        };
        for (axis, &size) in axes.into_iter().zip(sizes).filter(|&(_, &size)| size != 1) {
            let slot = dims
                .get_mut(axis as usize)
                .filter(|slot| [1, size].contains(slot))?;
            *slot = size;
        }
    }
    Some(dims)
}

/// Whether every result that no other rule covers has the dimensions of the first operand.
fn keeps_shape(kind: &str) -> bool {
    const STABLEHLO: &str = "batch_norm_grad batch_norm_inference batch_norm_training cholesky \
                             collective_broadcast collective_permute convert cross-replica-sum \
                             dynamic_update_slice map reduce_precision reverse rng_bit_generator \
                             scatter select_and_scatter sort uniform_dequantize uniform_quantize";
    const CHLO: &str = "acos acosh asin asinh atan atanh bessel_i1e conj constant_like cosh \
                        digamma erf erf_inv erfc is_inf is_neg_inf is_pos_inf lgamma mulhi \
                        next_after polygamma sinh square tan zeta";
    const SHARDY: &str =
        "all_reduce data_flow_edge propagation_barrier reshard sharding_constraint";
    let is_listed = |list: &str, name: &str| list.split_whitespace().any(|listed| listed == name);
    match kind.split_once('.') {
        Some(("chlo", name)) => is_listed(CHLO, name),
        Some(("sdy", name)) => is_listed(SHARDY, name),
        Some(("mhlo", name)) => name == "copy" || is_listed(CHLO, name),
        Some(_) => false,
        None => {
            is_listed(STABLEHLO, kind)
                || Counterpart::of_op(kind).is_some_and(|same| same.opcode.is_elementwise())
        }
    }
}

/// A change of the element's width adds or removes a last dimension.
pub fn bitcast_dims(operands: &[Type], element: &str) -> Option<Vec<i64>> {
    let operand = operands.first()?.as_tensor()?;
    let [from, to] = [element_type(&operand.element)?, element_type(element)?]
        .map(|element| i64::from(element.bit_width()));
    Some(match from.cmp(&to) {
        std::cmp::Ordering::Greater => [&operand.dims[..], &[from / to]].concat(),
        std::cmp::Ordering::Less => operand.dims.split_last()?.1.to_vec(),
        std::cmp::Ordering::Equal => operand.dims.clone(),
    })
}

pub fn tuple_element(op: &Op, operands: &[Type]) -> Option<Type> {
    let [Type::Tuple(elements)] = operands else {
        return None;
    };
    elements.get(op.attrs.int("index")? as usize).cloned()
}

fn exchanged(op: &Op, mut dims: Vec<i64>, group_size: i64) -> Option<Vec<i64>> {
    let axis = |names: [&str; 2]| {
        names
            .into_iter()
            .find_map(|name| op.attrs.int(name))
            .map(|axis| axis as usize)
    };
    if let Some(split) = axis(["scatter_dimension", "split_dimension"]) {
        *dims.get_mut(split)? = dims.get(split)?.checked_div(group_size)?;
    }
    if let Some(joined) = axis(["all_gather_dim", "concat_dimension"]) {
        *dims.get_mut(joined)? = dims.get(joined)?.checked_mul(group_size)?;
    }
    Some(dims)
}

fn pick(dims: &[i64], axes: &[i64]) -> Option<Vec<i64>> {
    axes.iter()
        .map(|&axis| dims.get(axis as usize).copied())
        .collect()
}

fn without(dims: &[i64], axes: &[i64]) -> Vec<i64> {
    (0..)
        .zip(dims)
        .filter(|(axis, _)| !axes.contains(axis))
        .map(|(_, &size)| size)
        .collect()
}

fn dilated(size: i64, dilation: i64) -> Option<i64> {
    if size <= 0 {
        Some(size).filter(|&size| size == 0)
    } else {
        (size - 1).checked_mul(dilation)?.checked_add(1)
    }
}

/// How many windows fit along one axis; `dilations` names the attributes for the base and the
/// window.
fn windows(op: &Op, axis: usize, size: i64, window: i64, dilations: [&str; 2]) -> Option<i64> {
    let item = |name, index: usize, usual| op.attrs.ints(name).get(index).copied().unwrap_or(usual);
    let padding = item("padding", 2 * axis, 0).checked_add(item("padding", 2 * axis + 1, 0))?;
    let base = dilated(size, item(dilations[0], axis, 1))?.checked_add(padding)?;
    let window = dilated(window, item(dilations[1], axis, 1))?;
    if base <= 0 || window > base {
        Some(0)
    } else {
        Some((base - window).checked_div(item("window_strides", axis, 1))? + 1)
    }
}

fn dot_general(op: &Op, lhs: &[i64], rhs: &[i64]) -> Option<Vec<i64>> {
    let numbers = op.attrs.fields("dot_dimension_numbers");
    let used = |side| {
        ["batching", "contracting"]
            .map(|role| numbers.ints(&format!("{side}_{role}_dimensions")))
            .concat()
    };
    Some(
        [
            pick(lhs, &numbers.ints("lhs_batching_dimensions"))?,
            without(lhs, &used("lhs")),
            without(rhs, &used("rhs")),
        ]
        .concat(),
    )
}

fn gather(op: &Op, indices: &[i64]) -> Option<Vec<i64>> {
    let numbers = op.attrs.fields("dimension_numbers");
    let mut dims = without(indices, &[numbers.int("index_vector_dim").unwrap_or(0)]);
    let dropped = [
        numbers.ints("collapsed_slice_dims"),
        numbers.ints("operand_batching_dims"),
    ]
    .concat();
    for (axis, size) in numbers
        .ints("offset_dims")
        .into_iter()
        .zip(without(&op.attrs.ints("slice_sizes"), &dropped))
    {
        dims.insert(
            usize::try_from(axis)
                .ok()
                .filter(|&axis| axis <= dims.len())?,
            size,
        );
    }
    Some(dims)
}

fn convolution(op: &Op, lhs: &[i64], rhs: &[i64]) -> Option<Vec<i64>> {
    let ConvDimensions([input, kernel, output]) =
        ConvDimensions::parse(op.attrs.get("dimension_numbers")?)?;
    let mut dims = vec![0; lhs.len()];
    let mut set = |axis: i64, size| dims.get_mut(axis as usize).map(|slot| *slot = size);
    set(
        output.named[0],
        lhs.get(input.named[0] as usize)?
            .checked_div(op.attrs.int("batch_group_count")?)?,
    )?;
    set(output.named[1], *rhs.get(kernel.named[1] as usize)?)?;
    let sizes = pick(lhs, &input.spatial)?
        .into_iter()
        .zip(pick(rhs, &kernel.spatial)?);
    for (index, ((size, window), &axis)) in sizes.zip(&output.spatial).enumerate() {
        set(
            axis,
            windows(op, index, size, window, ["lhs_dilation", "rhs_dilation"])?,
        )?;
    }
    Some(dims)
}
