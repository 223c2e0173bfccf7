//! StableHLO's types as HLO's shapes, and back.

use crate::hlo::{Layout, Shape};
use crate::stablehlo::tree::{DYNAMIC, TensorType, Type, element_type};

pub fn shape_of(ty: &Type) -> Option<Shape> {
    Some(match ty {
        Type::Tensor(tensor) => array_shape(tensor)?,
        Type::Tuple(types) => Shape::tuple(types.iter().map(shape_of).collect::<Option<Vec<_>>>()?),
        Type::Token => Shape::token(),
        Type::Other(text) => Shape::buffer(array_shape(&TensorType::parse(
            text.strip_prefix("memref<")?.strip_suffix('>')?,
        )?)?),
        Type::Function(..) => return None,
    })
}

fn array_shape(tensor: &TensorType) -> Option<Shape> {
    let size = |(axis, &size): (usize, &i64)| match size {
        DYNAMIC => tensor.bounds.get(axis).copied().unwrap_or(Shape::UNBOUNDED),
        size => size,
    };
    let dimensions = tensor.dims.iter().enumerate().map(size);
    let dynamic = tensor.dims.iter().map(|&size| size == DYNAMIC);
    let layout = Some(Layout::row_major(tensor.dims.len()));
    Some(Shape::new(
        element_type(&tensor.element)?,
        dimensions.collect(),
        dynamic.collect(),
        layout,
    ))
}

pub fn type_of(shape: &Shape) -> Option<Type> {
    Some(match shape.buffer_array() {
        Some(array) => Type::Other(type_of(array)?.to_string().replacen("tensor", "memref", 1)),
        None if shape.is_tuple() => Type::Tuple(
            shape
                .tuple_elements()
                .iter()
                .map(type_of)
                .collect::<Option<_>>()?,
        ),
        None if shape.is_token() => Type::Token,
        None => {
            let split = |(axis, &size)| {
                if shape.is_dynamic_dimension(axis) {
                    (DYNAMIC, size)
                } else {
                    (size, DYNAMIC)
                }
            };
            let (dims, mut bounds): (Vec<_>, Vec<_>) =
                shape.dimensions().iter().enumerate().map(split).unzip();
            if bounds.iter().all(|&bound| bound == DYNAMIC) {
                bounds.clear();
            }
            Type::Tensor(TensorType {
                dims,
                element: crate::hlo::ElementType::mlir_name(shape.element_type())?.to_owned(),
                bounds,
            })
        }
    })
}

/// JAX's names for the memory spaces of a layout.
pub const MEMORY_KINDS: [(&str, i64); 2] = [("pinned_host", 5), ("unpinned_host", 5)];
