//! The `tensor` and `shape` dialects. A size is a `tensor<i64>`, and a shape a vector of them.

use super::Builder;
use crate::stablehlo::tree::{DYNAMIC, MlirAttr, Op, TensorType, ValueId};

const SIZE: &str = "i64";

/// `None` for an op that has no counterpart.
pub fn lower(builder: &mut Builder, op: &mut Op) -> Option<Vec<ValueId>> {
    match &*op.name {
        // The shapes are checked once they are static.
        "shape.cstr_broadcastable"
        | "shape.cstr_eq"
        | "shape.cstr_require"
        | "shape.const_witness"
        | "shape.assuming_all" => Some(Vec::new()),
        "shape.assuming" => {
            let mut body = op.regions.pop()?.ops;
            let yielded = body.pop()?.operands;
            builder.ops.append(&mut body);
            Some(yielded)
        }
        "shape.assuming_yield" => {
            builder.ops.push(op.clone());
            Some(Vec::new())
        }
        "cf.assert" => {
            let mut call = Op {
                name: "stablehlo.custom_call".to_owned(),
                ..op.clone()
            };
            call.attrs
                .set("call_target_name", MlirAttr::string("shape_assertion"));
            call.attrs.set("error_message", op.attrs.remove("msg")?);
            builder.ops.push(call);
            Some(Vec::new())
        }
        _ => one_result(builder, op).map(|result| vec![result]),
    }
}

fn one_result(builder: &mut Builder, op: &Op) -> Option<ValueId> {
    let operands = &*op.operands;
    let result = builder.tensor(*op.results.first()?);
    match &*op.name {
        "tensor.cast"
        | "shape.to_extent_tensor"
        | "shape.from_extent_tensor"
        | "shape.size_to_index"
        | "shape.index_to_size" => Some(operands[0]),
        "tensor.dim" | "shape.dim" => {
            let axis = builder.integer(operands[1])?;
            size(builder, operands[0], axis)
        }
        "tensor.extract" | "shape.get_extent" => extract(builder, operands[0], &operands[1..]),
        "tensor.from_elements" => {
            let result = result?;
            let flat = vector(builder, operands, &result.element)?;
            builder.reshape(flat, &result.dims)
        }
        "tensor.empty" if operands.is_empty() => Some(builder.integers(result?, &[0])),
        "tensor.reshape" => Some(builder.add("dynamic_reshape", operands, result?, [])),
        "tensor.collapse_shape" => collapse(builder, op, result?),
        "tensor.expand_shape" => {
            let result = result?;
            let mut given = operands[1..].iter().copied();
            let size = |&size: &i64| match size {
                DYNAMIC => given.next(),
                _ => Some(constant(builder, size)),
            };
            let sizes: Vec<_> = result.dims.iter().map(size).collect::<Option<_>>()?;
            reshape_to(builder, operands[0], &sizes, result)
        }
        "shape.const_size" => Some(constant(builder, op.attrs.int("value")?)),
        "shape.const_shape" => {
            let sizes = op.attrs.ints("shape");
            Some(builder.integers(TensorType::new([sizes.len() as i64], SIZE), &sizes))
        }
        "shape.shape_of" => {
            let rank = builder.tensor(operands[0])?.dims.len() as i64;
            let sizes = (0..rank).map(|axis| size(builder, operands[0], axis));
            let sizes: Vec<_> = sizes.collect::<Option<_>>()?;
            vector(builder, &sizes, SIZE)
        }
        "shape.from_extents" => vector(builder, operands, SIZE),
        "shape.rank" => {
            let rank = extents(builder, operands[0])?.len();
            Some(constant(builder, rank as i64))
        }
        "shape.num_elements" => {
            let sizes = extents(builder, operands[0])?;
            product(builder, &sizes)
        }
        "shape.add" => builder.elementwise("add", operands),
        "shape.mul" => builder.elementwise("multiply", operands),
        "shape.broadcast" => broadcast(builder, operands),
        _ => None,
    }
}

fn constant(builder: &mut Builder, value: i64) -> ValueId {
    builder.integers(TensorType::new([], SIZE), &[value])
}

fn size(builder: &mut Builder, array: ValueId, axis: i64) -> Option<ValueId> {
    builder
        .tensor(array)?
        .dims
        .get(usize::try_from(axis).ok()?)?;
    let attrs = [("dimension", MlirAttr::int(axis))];
    let narrow = builder.add(
        "get_dimension_size",
        &[array],
        TensorType::new([], "i32"),
        attrs,
    );
    builder.convert(narrow, SIZE)
}

fn vector(builder: &mut Builder, scalars: &[ValueId], element: &str) -> Option<ValueId> {
    let ty = TensorType::new([scalars.len() as i64], element);
    if scalars.is_empty() {
        return Some(builder.integers(ty, &[]));
    }
    let parts = scalars.iter().map(|&scalar| builder.reshape(scalar, &[1]));
    let parts: Vec<_> = parts.collect::<Option<_>>()?;
    Some(builder.add("concatenate", &parts, ty, [("dimension", MlirAttr::int(0))]))
}

/// The sizes in a shape.
fn extents(builder: &mut Builder, shape: ValueId) -> Option<Vec<ValueId>> {
    let rank = *builder
        .tensor(shape)?
        .dims
        .first()
        .filter(|&&rank| rank != DYNAMIC)?;
    let extent = |axis| {
        let index = constant(builder, axis);
        extract(builder, shape, &[index])
    };
    (0..rank).map(extent).collect()
}

fn extract(builder: &mut Builder, array: ValueId, indices: &[ValueId]) -> Option<ValueId> {
    if indices.is_empty() {
        return Some(array);
    }
    let ones = vec![1; indices.len()];
    let ty = TensorType::new(ones.clone(), &builder.tensor(array)?.element);
    let known: Option<Vec<i64>> = indices
        .iter()
        .map(|&index| builder.integer(index))
        .collect();
    let element = match known {
        Some(starts) => {
            let limits: Vec<i64> = starts.iter().map(|start| start.saturating_add(1)).collect();
            let bounds = [
                ("start_indices", starts),
                ("limit_indices", limits),
                ("strides", ones),
            ];
            builder.add(
                "slice",
                &[array],
                ty,
                bounds.map(|(name, list)| (name, MlirAttr::array(list))),
            )
        }
        None => {
            let operands = [&[array], indices].concat();
            builder.add(
                "dynamic_slice",
                &operands,
                ty,
                [("slice_sizes", MlirAttr::array(ones))],
            )
        }
    };
    builder.reshape(element, &[])
}

fn product(builder: &mut Builder, sizes: &[ValueId]) -> Option<ValueId> {
    let one = constant(builder, 1);
    sizes.iter().try_fold(one, |all, &size| {
        builder.elementwise("multiply", &[all, size])
    })
}

fn reshape_to(
    builder: &mut Builder,
    array: ValueId,
    sizes: &[ValueId],
    ty: TensorType,
) -> Option<ValueId> {
    let shape = vector(builder, sizes, SIZE)?;
    Some(builder.add("dynamic_reshape", &[array, shape], ty, []))
}

fn collapse(builder: &mut Builder, op: &Op, result: TensorType) -> Option<ValueId> {
    let array = op.operands[0];
    let merged = |group: &MlirAttr| {
        let sizes = group
            .as_ints()?
            .into_iter()
            .map(|axis| size(builder, array, axis));
        let sizes: Vec<_> = sizes.collect::<Option<_>>()?;
        product(builder, &sizes)
    };
    let groups = op.attrs.items("reassociation").iter();
    let sizes: Vec<_> = groups.map(merged).collect::<Option<_>>()?;
    reshape_to(builder, array, &sizes, result)
}

/// As NumPy does: shapes are aligned at their ends, and a size of 1 gives way.
fn broadcast(builder: &mut Builder, shapes: &[ValueId]) -> Option<ValueId> {
    let one = constant(builder, 1);
    let mut reversed: Vec<ValueId> = Vec::new();
    for &shape in shapes {
        for (axis, size) in extents(builder, shape)?.into_iter().rev().enumerate() {
            if axis == reversed.len() {
                reversed.push(one);
            }
            let gives_way = builder.compare("EQ", size, one)?;
            reversed[axis] = builder.elementwise("select", &[gives_way, reversed[axis], size])?;
        }
    }
    reversed.reverse();
    vector(builder, &reversed, SIZE)
}
