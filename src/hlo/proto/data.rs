//! Shapes and literals, to and from their messages.

use super::xla_data::{
    LayoutProto, LiteralProto, ProgramShapeProto, ShapeProto, SplitConfigProto, TileProto,
};
use super::{convert, invalid};
use crate::hlo::{ElementType, Layout, Literal, Shape, Signature, is_permutation};
use crate::support::error::{Error, Result};

impl From<&Shape> for ShapeProto {
    fn from(shape: &Shape) -> Self {
        Self {
            element_type: shape.element_type().number(),
            dimensions: shape.dimensions().to_vec(),
            tuple_shapes: shape
                .tuple_elements()
                .iter()
                .chain(shape.buffer_array())
                .map(Self::from)
                .collect(),
            layout: shape.layout().map(LayoutProto::from),
            is_dynamic_dimension: (0..shape.rank())
                .map(|dimension| shape.is_dynamic_dimension(dimension))
                .collect(),
        }
    }
}

impl TryFrom<ShapeProto> for Shape {
    type Error = Error;

    fn try_from(proto: ShapeProto) -> Result<Self> {
        let element_type = ElementType::from_number(proto.element_type).ok_or_else(|| {
            invalid(format!(
                "the element type {} is unknown",
                proto.element_type
            ))
        })?;
        let elements: Vec<Shape> = convert(proto.tuple_shapes)?;
        match (element_type, &elements[..]) {
            (ElementType::Tuple, _) => Ok(Self::tuple(elements)),
            (ElementType::Buffer, [array]) if array.is_array() => Ok(Self::buffer(array.clone())),
            (ElementType::Buffer, _) => Err(invalid("a buffer holds one array")),
            _ => {
                let rank = proto.dimensions.len();
                let layout = proto.layout.map(Layout::try_from).transpose()?;
                // An empty layout leaves the choice open, except for a scalar, which has no choice.
                let layout = if rank == 0 {
                    layout.or(Some(Layout::default()))
                } else {
                    layout.filter(|layout| *layout != Layout::default())
                };
                let shape = Self::new(
                    element_type,
                    proto.dimensions,
                    proto.is_dynamic_dimension,
                    layout,
                );
                shape.check().map_err(invalid)?;
                Ok(shape)
            }
        }
    }
}

impl From<&Layout> for LayoutProto {
    fn from(layout: &Layout) -> Self {
        let split = |(dimension, split_indices)| SplitConfigProto {
            dimension,
            split_indices,
        };
        Self {
            minor_to_major: layout.minor_to_major.clone(),
            tiles: layout
                .tiles
                .iter()
                .map(|tile| TileProto {
                    dimensions: tile.clone(),
                })
                .collect(),
            element_size_in_bits: layout.element_size_in_bits,
            memory_space: layout.memory_space,
            physical_shape: layout
                .physical_shape
                .as_ref()
                .map(|shape| Box::new(shape.into())),
            index_primitive_type: layout.index_type.map_or(0, ElementType::number),
            pointer_primitive_type: layout.pointer_type.map_or(0, ElementType::number),
            dynamic_shape_metadata_prefix_bytes: layout.metadata_prefix_bytes,
            tail_padding_alignment_in_elements: if layout.tail_padding_alignment == 0 {
                1
            } else {
                layout.tail_padding_alignment
            },
            split_configs: layout.splits.iter().cloned().map(split).collect(),
            ..Self::default()
        }
    }
}

impl TryFrom<LayoutProto> for Layout {
    type Error = Error;

    fn try_from(proto: LayoutProto) -> Result<Self> {
        if proto.dim_level_types.iter().any(|&level| level != 0) {
            return Err(invalid("XLA no longer has sparse layouts"));
        }
        let array_type = |number| ElementType::from_number(number).filter(|found| found.is_array());
        Ok(Self {
            minor_to_major: proto.minor_to_major,
            tiles: proto
                .tiles
                .into_iter()
                .map(|tile| tile.dimensions)
                .collect(),
            tail_padding_alignment: Some(proto.tail_padding_alignment_in_elements)
                .filter(|&n| n != 1)
                .unwrap_or(0),
            index_type: array_type(proto.index_primitive_type),
            pointer_type: array_type(proto.pointer_primitive_type),
            element_size_in_bits: proto.element_size_in_bits,
            memory_space: proto.memory_space,
            splits: proto
                .split_configs
                .into_iter()
                .map(|split| (split.dimension, split.split_indices))
                .collect(),
            physical_shape: proto
                .physical_shape
                .map(|shape| (*shape).try_into())
                .transpose()?,
            metadata_prefix_bytes: proto.dynamic_shape_metadata_prefix_bytes,
        })
    }
}

impl From<&Signature> for ProgramShapeProto {
    fn from(signature: &Signature) -> Self {
        Self {
            parameters: signature.parameters.iter().map(ShapeProto::from).collect(),
            result: Some((&signature.result).into()),
            parameter_names: (0..signature.parameters.len())
                .map(|number| format!("p{number}"))
                .collect(),
        }
    }
}

impl TryFrom<ProgramShapeProto> for Signature {
    type Error = Error;

    fn try_from(proto: ProgramShapeProto) -> Result<Self> {
        Ok(Self {
            parameters: convert(proto.parameters)?,
            result: proto.result.unwrap_or_default().try_into()?,
        })
    }
}

/// Declares which field of a `LiteralProto` holds each element type.
macro_rules! literal_fields {
    (bytes { $($byte_type:ident $byte_field:ident)* } numbers { $($type:ident $field:ident $number:ident)* }) => {
        fn store(proto: &mut LiteralProto, element_type: ElementType, bytes: &[u8]) {
            match element_type {
                ElementType::Pred => proto.preds = bytes.iter().map(|&byte| byte != 0).collect(),
                $(ElementType::$byte_type => proto.$byte_field = bytes.to_vec(),)*
                $(ElementType::$type => {
                    proto.$field = bytes.as_chunks().0.iter().map(|&chunk| $number::from_le_bytes(chunk)).collect();
                })*
                ElementType::Tuple | ElementType::Opaque | ElementType::Token | ElementType::Buffer => {}
            }
        }

        fn load(proto: LiteralProto, element_type: ElementType) -> Vec<u8> {
            match element_type {
                ElementType::Pred => proto.preds.into_iter().map(u8::from).collect(),
                $(ElementType::$byte_type => proto.$byte_field,)*
                $(ElementType::$type => proto.$field.into_iter().map($number::to_le_bytes).collect::<Vec<_>>().into_flattened(),)*
                ElementType::Tuple | ElementType::Opaque | ElementType::Token | ElementType::Buffer => Vec::new(),
            }
        }
    };
}

literal_fields! {
    bytes {
        S1 s1s  S2 s2s  S4 s4s  S8 s8s  S16 s16s  U1 u1s  U2 u2s  U4 u4s  U8 u8s  U16 u16s  F16 f16s  BF16 bf16s
        F4E2M1FN f4e2m1fns  F6E2M3FN f6e2m3fns  F6E3M2FN f6e3m2fns  F8E3M4 f8e3m4s  F8E4M3 f8e4m3s  F8E4M3FN f8e4m3fns
        F8E4M3B11FNUZ f8e4m3b11fnuzs  F8E4M3FNUZ f8e4m3fnuzs  F8E5M2 f8e5m2s  F8E5M2FNUZ f8e5m2fnuzs  F8E8M0FNU f8e8m0fnus
    }
    numbers {
        S32 s32s i32  S64 s64s i64  U32 u32s u32  U64 u64s u64  F32 f32s f32  F64 f64s f64  C64 c64s f32  C128 c128s f64
    }
}

/// A literal's message, with its elements in the order that the layouts of `shape` give them.
pub(super) fn encode_literal(literal: &Literal, shape: &Shape) -> Result<LiteralProto> {
    if literal.is_elided() {
        return Err(
            Error::input("its values were elided as `{...}` when the module was printed")
                .with_code("proto::elided")
                .with_help(
                    "dump the module again with XLA_FLAGS=--xla_dump_large_constants=true, or as \
                     a proto",
                ),
        );
    }
    if !literal.shape().compatible(shape) {
        return Err(Error::input(format!(
            "a constant of shape {shape} holds a value of shape {}",
            literal.shape()
        )));
    }
    let order = |array: &Shape| {
        array.layout().map_or_else(
            || Layout::row_major(array.rank()),
            |layout| Layout::new(&*layout.minor_to_major),
        )
    };
    let shape = shape.map_arrays(&mut |array| array.with_layout(Some(order(array))));
    let elements = literal.tuple_elements().iter().zip(shape.tuple_elements());
    let mut proto = LiteralProto {
        shape: Some((&shape).into()),
        tuple_literals: elements
            .map(|(element, shape)| encode_literal(element, shape))
            .collect::<Result<_>>()?,
        ..LiteralProto::default()
    };
    if !shape.dynamic_dimensions().is_empty() {
        proto.dynamic_sizes = shape.dimensions().iter().map(|&size| size as i32).collect();
    }
    let bytes = literal.bytes().unwrap_or_default();
    store(
        &mut proto,
        shape.element_type(),
        reorder(&shape, bytes, true)?.as_deref().unwrap_or(bytes),
    );
    Ok(proto)
}

impl TryFrom<LiteralProto> for Literal {
    type Error = Error;

    fn try_from(mut proto: LiteralProto) -> Result<Self> {
        let shape = Shape::try_from(proto.shape.take().unwrap_or_default())?;
        if shape.is_tuple() {
            return Ok(Self::tuple(convert(proto.tuple_literals)?));
        }
        let is_short = proto
            .dynamic_sizes
            .iter()
            .zip(shape.dimensions())
            .any(|(&size, &bound)| i64::from(size) != bound);
        if is_short || shape.is_unbounded() || !(shape.is_array() || shape.is_token()) {
            return Err(invalid(format!(
                "a constant must fill an array, and this one of shape {shape} does not"
            )));
        }
        let bytes = load(proto, shape.element_type());
        // TensorFlow empties the literals of the optimized modules that it hands out.
        if bytes.is_empty() && shape.byte_size() > 0 {
            return Ok(Self::elided(shape));
        }
        let stored = Self::array(shape.clone(), bytes)?;
        match reorder(&shape, stored.bytes().unwrap_or_default(), false)? {
            Some(bytes) => Self::array(shape, bytes),
            None => Ok(stored),
        }
    }
}

/// Moves elements from row-major order into that of the shape's layout, or back. `None` when the
/// two are the same.
fn reorder(shape: &Shape, bytes: &[u8], into_layout: bool) -> Result<Option<Vec<u8>>> {
    let Some(layout) = shape.layout().filter(|layout| !layout.is_row_major()) else {
        return Ok(None);
    };
    let sizes = shape.dimensions();
    let width = shape.element_type().byte_width();
    if !is_permutation(&layout.minor_to_major, sizes.len()) {
        return Err(invalid(format!(
            "the layout of {shape:#} does not list each dimension once"
        )));
    }
    let mut strides = vec![0; sizes.len()];
    layout
        .minor_to_major
        .iter()
        .fold(width, |stride, &dimension| {
            strides[dimension as usize] = stride;
            stride * sizes[dimension as usize] as usize
        });
    let axes: Vec<_> = sizes
        .iter()
        .map(|&size| size as usize)
        .zip(strides)
        .filter(|&(size, _)| size > 1)
        .collect();
    let mut moved = vec![0; bytes.len()];
    for element in 0..bytes.len() / width {
        let step = |(rest, at): (usize, usize), &(size, stride): &(usize, usize)| {
            (rest / size, at + rest % size * stride)
        };
        let row_major = element * width;
        let laid_out = axes.iter().rev().fold((element, 0), step).1;
        let (from, to) = if into_layout {
            (row_major, laid_out)
        } else {
            (laid_out, row_major)
        };
        moved[to..to + width].copy_from_slice(&bytes[from..from + width]);
    }
    Ok(Some(moved))
}
