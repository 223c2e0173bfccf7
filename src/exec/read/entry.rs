//! Gives the entry computation the signature that PJRT takes: static arrays in, a flat list of
//! arrays out.

use crate::backends::Port;
use crate::hlo::*;
use crate::passes;
use crate::support::error::{Error, Result};

/// Tuples go, and so do layouts that no transfer takes.
pub fn flatten(module: &mut Module) {
    if passes::flatten_entry(module) {
        module.header.forget_compiler();
    }
    let mut signature = module.entry_signature();
    signature
        .parameters
        .iter_mut()
        .for_each(|declared| *declared = host_layout(declared));
    signature.result = signature.result.map_arrays(&mut host_layout);
    module.header.entry_layout = Some(signature);
}

/// Makes bounded parameters static: of the `given` sizes, or else as large as their bounds.
pub(super) fn fix_bounds(
    module: &mut Module,
    given: &[Option<Vec<usize>>],
    ports: &mut [Port],
) -> Result<()> {
    let mut signature = module.entry_signature();
    let entry = module.entry_mut();
    let parameters = entry.parameters();
    if parameters.iter().all(|&id| entry[id].shape.is_static()) {
        return Ok(());
    }
    for (number, id) in parameters.into_iter().enumerate() {
        let bounded = entry[id].shape.clone();
        if bounded.is_static() {
            continue;
        }
        let shape = static_shape(&bounded, given[number].as_deref())
            .map_err(|error| error.at(entry[id].shape_span(), "this parameter"))?;
        ports[number].dims = shape.sizes();
        signature.parameters[number] = shape.with_default_layout();
        let parameter = entry.add(entry[id].clone());
        entry[parameter].shape = shape.with_default_layout();
        let value = with_bounds(entry, parameter, &bounded);
        entry.replace(id, value);
    }
    entry.restore_order();
    module.header.entry_layout = Some(signature);
    module.header.forget_compiler();
    Ok(())
}

/// Tiles are how a TPU stores an array; no plugin's host transfer takes them, and they change no
/// value.
/// Nor can PJRT state the order of packed elements, or fetch a bounded array that is not row-major.
fn host_layout(shape: &Shape) -> Shape {
    let is_packed = shape.element_type() != ElementType::Pred
        && (1..8).contains(&shape.element_type().bit_width());
    if is_packed || !shape.is_static() {
        return shape.with_default_layout();
    }
    let plain = |layout: &Layout| Layout {
        memory_space: layout.memory_space,
        ..Layout::new(layout.minor_to_major.clone())
    };
    shape.with_layout(shape.layout().map(plain))
}

fn static_shape(shape: &Shape, given: Option<&[usize]>) -> Result<Shape> {
    if shape.is_unbounded() {
        return Err(Error::input(format!(
            "no plugin runs a parameter of the unbounded shape {shape}"
        ))
        .with_help("write a size, or a bound such as <=8"));
    }
    let sizes: Vec<i64> = given.map_or(shape.dimensions().to_vec(), |given| {
        given.iter().map(|&size| size as i64).collect()
    });
    let fits = |(axis, (size, bound)): (usize, (&i64, &i64))| {
        size == bound || (size < bound && shape.is_dynamic_dimension(axis))
    };
    if sizes.len() != shape.rank() || !sizes.iter().zip(shape.dimensions()).enumerate().all(fits) {
        return Err(Error::input(format!(
            "an array of dimensions {sizes:?} does not fit {shape}"
        )));
    }
    Ok(Shape::new(
        shape.element_type(),
        sizes,
        Vec::new(),
        shape.layout().cloned(),
    ))
}

/// Pads a static array to the bounds of `bounded`, and tells XLA its true sizes.
fn with_bounds(entry: &mut Computation, array: InstrId, bounded: &Shape) -> InstrId {
    let element = bounded.element_type();
    let bounds = bounded.dimensions();
    let sizes = entry[array].shape.dimensions().to_vec();
    let zero = entry.add_scalar(element, 0);
    let padding: Vec<_> = bounds
        .iter()
        .zip(&sizes)
        .map(|(bound, size)| PaddingDimension {
            low: 0,
            high: bound - size,
            interior: 0,
        })
        .collect();
    let mut value = entry.add(
        Instruction::new(Opcode::Pad, Shape::array(element, bounds), [array, zero])
            .with(attr::PADDING, padding),
    );
    let mut dynamic = vec![false; bounds.len()];
    for axis in (0..bounds.len()).filter(|&axis| bounded.is_dynamic_dimension(axis)) {
        dynamic[axis] = true;
        let shape = Shape::new(
            element,
            bounds.to_vec(),
            dynamic.clone(),
            bounded.layout().cloned(),
        );
        let size = entry.add_scalar(ElementType::S32, sizes[axis] as u64);
        value = entry.add(
            Instruction::new(Opcode::SetDimensionSize, shape, [value, size])
                .with(attr::DIMENSIONS, vec![axis as i64]),
        );
    }
    value
}
