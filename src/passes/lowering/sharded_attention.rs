//! Stands in for JAX's sharded cuDNN attention in a module that is compiled only to be looked at.
//!
//! JAX partitions that call in Python, in a process that is gone, and the module holds only its types.
//! The stand-in reads and writes the same arrays between two barriers, and splits along the batch and
//! the heads as attention does. Its numbers mean nothing.

use crate::hlo::{Computation, InstrId, Instruction, Module, Opcode, Shape};
use crate::support::error::Result;

pub const PARTITIONED_IN_PYTHON: &str = "CustomSPMDPartitioning";

/// Q, K and V come first, then a bias and the lengths and offsets of sequences, which may be empty.
const LEAST_OPERANDS: usize = 8;

/// Says whether there was any.
pub fn stand_in_for_attention(module: &mut Module) -> Result<bool> {
    let mut has_changed = false;
    for computation in module.computations_mut() {
        computation.rewrite(|computation, id| {
            if !is_attention(computation, &computation[id]) {
                return Ok(None);
            }
            has_changed = true;
            let call = computation[id].clone();
            Ok(Some(stand_in(computation, &call)))
        })?;
    }
    Ok(has_changed)
}

fn is_attention(computation: &Computation, call: &Instruction) -> bool {
    if call.custom_call_target() != PARTITIONED_IN_PYTHON || call.operands.len() < LEAST_OPERANDS {
        return false;
    }
    let operand = |index: usize| computation[call.operands[index]].shape.dimensions();
    let (query @ &[batch, tokens, heads, _], key @ &[key_batch, _, key_heads, _]) =
        (operand(0), operand(1))
    else {
        return false;
    };
    let results: Vec<&[i64]> = call
        .shape
        .leaves()
        .iter()
        .map(|leaf| leaf.dimensions())
        .collect();
    let forward: [&[i64]; 2] = [query, &[batch, heads, tokens]];
    let backward = [query, key, key, operand(3)];
    let is_forward = !results.is_empty() && forward.starts_with(&results);
    let is_backward = results.len() > 2 && backward.starts_with(&results);
    ![query, key].concat().contains(&0)
        && batch == key_batch
        && heads % key_heads == 0
        && operand(2) == key
        && (is_forward || is_backward)
}

fn stand_in(computation: &mut Computation, call: &Instruction) -> InstrId {
    let first_added = computation.ids().len();
    let inputs = behind_barrier(computation, &call.operands);
    let query = computation[inputs[0]].shape.clone();
    let mut mixed = inputs[0];
    for &input in &inputs[1..] {
        if computation[input].shape.element_count() > 0 {
            let term = spread_like(computation, input, &query);
            mixed = computation.add_elementwise(Opcode::Add, &[mixed, term]);
        }
    }
    let mut results = vec![mixed];
    for (shape, &input) in call.shape.leaves().into_iter().zip(&inputs).skip(1) {
        let result = if shape.rank() == 4 {
            computation.add_elementwise(Opcode::Negate, &[input])
        } else {
            let rows = first_along(computation, mixed, &[3]);
            computation.add_transpose(rows, vec![0, 2, 1])
        };
        results.push(computation.add_convert(result, shape.element_type()));
    }
    let results = behind_barrier(computation, &results);
    let whole = if call.shape.is_tuple() {
        computation.add_tuple(&results)
    } else {
        results[0]
    };
    let added = computation.ids()[first_added..].to_vec();
    for added in added {
        computation[added].copy_attribute(call, crate::hlo::Attr::Metadata);
    }
    whole
}

fn behind_barrier(computation: &mut Computation, values: &[InstrId]) -> Vec<InstrId> {
    let tuple = computation.add_tuple(values);
    let shape = computation[tuple].shape.clone();
    let barrier = computation.add(Instruction::new(
        Opcode::OptimizationBarrier,
        shape,
        [tuple],
    ));
    (0..values.len())
        .map(|index| computation.add_element(barrier, index))
        .collect()
}

/// An array of the query's shape that depends on `input`, and keeps its batch and heads in place.
fn spread_like(computation: &mut Computation, input: InstrId, query: &Shape) -> InstrId {
    let dims = computation[input].shape.dimensions().to_vec();
    let [batch, tokens, heads] = [0, 1, 2].map(|axis| query.dimensions()[axis]);
    let input = computation.add_convert(input, query.element_type());
    match dims[..] {
        _ if dims == query.dimensions() => input,
        _ if dims == [batch, heads, tokens] => {
            let rows = computation.add_transpose(input, vec![0, 2, 1]);
            computation.add_broadcast(rows, query, &[0, 1, 2])
        }
        [own_batch, _, own_heads, _] if own_batch == batch && heads % own_heads == 0 => {
            let array = |dims: &[i64]| Shape::array(query.element_type(), dims);
            let each = first_along(computation, input, &[1, 3]);
            let grouped = array(&[batch, own_heads, heads / own_heads]);
            let repeated = computation.add_broadcast(each, &grouped, &[0, 1]);
            let flat = computation.add_reshape(repeated, array(&[batch, heads]));
            computation.add_broadcast(flat, query, &[0, 2])
        }
        _ => {
            let scalar = first_along(computation, input, &Vec::from_iter(0..dims.len()));
            computation.add_broadcast(scalar, query, &[])
        }
    }
}

/// The first element along each of `axes`, which the result lacks.
fn first_along(computation: &mut Computation, value: InstrId, axes: &[usize]) -> InstrId {
    let shape = computation[value].shape.clone();
    let sizes = || shape.dimensions().iter().copied().enumerate();
    let corner = sizes().map(|(axis, size)| if axes.contains(&axis) { 1 } else { size });
    let corner = computation.add_corner(
        value,
        0,
        Shape::array(shape.element_type(), Vec::from_iter(corner)),
    );
    let kept = sizes()
        .filter(|(axis, _)| !axes.contains(axis))
        .map(|(_, size)| size);
    computation.add_reshape(
        corner,
        Shape::array(shape.element_type(), Vec::from_iter(kept)),
    )
}
