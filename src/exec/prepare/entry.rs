//! Gives the entry computation the signature that PJRT takes: static arrays in, a flat list of arrays out.

use crate::error::{Error, Result};
use crate::hlo::*;
use crate::passes;

/// `shapes` gives the sizes of bounded parameters; one that it leaves open is as large as its bound.
pub fn flatten(module: &mut Module, shapes: &[Option<Vec<usize>>]) -> Result<()> {
    passes::flatten_entry(module);
    let mut signature = module.entry_signature();
    let entry = module.entry_mut();
    for (number, (id, declared)) in entry.parameters().into_iter().zip(&mut signature.parameters).enumerate() {
        let bounded = entry[id].shape.clone();
        if !bounded.is_static() {
            let given = shapes.get(number).and_then(Option::as_deref);
            let shape =
                static_shape(&bounded, given).map_err(|error| error.at(entry[id].shape_span(), "this parameter"))?;
            *declared = shape.with_layout(declared.layout().cloned());
            let parameter = entry.add(entry[id].clone());
            entry[parameter].shape = shape;
            let value = with_bounds(entry, parameter, &bounded);
            entry.replace(id, value);
        }
        *declared = host_layout(declared);
    }
    entry.restore_order();
    signature.result = signature.result.map_arrays(&mut host_layout);
    module.header.entry_layout = Some(signature);
    Ok(())
}

/// Tiles are how a TPU stores an array; no plugin's host transfer takes them, and they change no value.
/// Nor can PJRT state the order of packed elements.
fn host_layout(shape: &Shape) -> Shape {
    if shape.element_type() != ElementType::Pred && (1..8).contains(&shape.element_type().bit_width()) {
        return shape.with_default_layout();
    }
    let plain =
        |layout: &Layout| Layout { memory_space: layout.memory_space, ..Layout::new(layout.minor_to_major.clone()) };
    shape.with_layout(shape.layout().map(plain))
}

fn static_shape(shape: &Shape, given: Option<&[usize]>) -> Result<Shape> {
    if shape.is_unbounded() {
        return Err(Error::input(format!("no plugin runs a parameter of the unbounded shape {shape}"))
            .with_help("write a size, or a bound such as <=8"));
    }
    let sizes: Vec<i64> =
        given.map_or(shape.dimensions().to_vec(), |given| given.iter().map(|&size| size as i64).collect());
    let fits = |(axis, (size, bound)): (usize, (&i64, &i64))| {
        size == bound || (size < bound && shape.is_dynamic_dimension(axis))
    };
    if sizes.len() != shape.rank() || !sizes.iter().zip(shape.dimensions()).enumerate().all(fits) {
        return Err(Error::input(format!("an array of dimensions {sizes:?} does not fit {shape}")));
    }
    Ok(Shape::new(shape.element_type(), sizes, Vec::new(), shape.layout().cloned()))
}

/// Pads a static array to the bounds of `bounded`, and tells XLA its true sizes.
fn with_bounds(entry: &mut Computation, array: InstrId, bounded: &Shape) -> InstrId {
    let (element, bounds, sizes) =
        (bounded.element_type(), bounded.dimensions(), entry[array].shape.dimensions().to_vec());
    let zero = entry.add_scalar(element, 0);
    let padding: Vec<_> = bounds
        .iter()
        .zip(&sizes)
        .map(|(bound, size)| PaddingDimension { low: 0, high: bound - size, interior: 0 })
        .collect();
    let mut value = entry
        .add(Instruction::new(Opcode::Pad, Shape::array(element, bounds), [array, zero]).with(attr::PADDING, padding));
    let mut dynamic = vec![false; bounds.len()];
    for axis in (0..bounds.len()).filter(|&axis| bounded.is_dynamic_dimension(axis)) {
        dynamic[axis] = true;
        let shape = Shape::new(element, bounds.to_vec(), dynamic.clone(), bounded.layout().cloned());
        let size = entry.add_scalar(ElementType::S32, sizes[axis] as u64);
        value = entry.add(
            Instruction::new(Opcode::SetDimensionSize, shape, [value, size]).with(attr::DIMENSIONS, vec![axis as i64]),
        );
    }
    value
}
