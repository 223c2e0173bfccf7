//! Says what makes a contraction costly, and what to write in Python in its place.

use super::labels::Axis;
use super::network::{Array, Factor, Network, Seen};
use crate::hlo::{Computation, InstrId, Opcode};

pub(super) fn describe(network: &Network, computation: &Computation) -> (&'static str, String) {
    const CASES: [(Seen, &str, &str); 4] = [
        (
            Seen::ONE_HOT,
            "A product with a one-hot array multiplies mostly by zero",
            "index in place of `one_hot(ids, n) @ table`: `table.at[ids].get(mode=\"fill\", \
             fill_value=0, wrap_negative_indices=False)`; for the transposed product, use \
             `jax.ops.segment_sum(rows, ids, n)`",
        ),
        (
            Seen::SPARSE,
            "A product with a constant matrix multiplies mostly by zero",
            "keep only the elements that are not zero and their columns: `(values * \
             x[columns]).sum(1)`",
        ),
        (
            Seen::DIAGONAL,
            "A whole matrix product is computed, where a diagonal is all that counts",
            "write `a * v` for `a @ jnp.diag(v)`, `jnp.sum(a * b.T)` for `jnp.trace(a @ b)`, and \
             `jnp.sum(a * b.T, 1)` for `jnp.diag(a @ b)`",
        ),
        (
            Seen::INDEXING,
            "A product is computed on the side of an indexing that has more rows",
            "multiply where there are fewer rows: `(h @ w)[i]` when `i` repeats the rows of `h`, \
             and `h[i] @ w` when it picks a few",
        ),
    ];
    if let Some((_, message, advice)) = CASES.iter().find(|(seen, ..)| network.seen.contains(*seen))
    {
        return (message, (*advice).to_owned());
    }
    let message = match network.seen.contains(Seen::REPEAT) {
        true => "A product or a sum runs over values that were repeated",
        false => "Products and sums are computed in a costly order",
    };
    (
        message,
        format!("write them as one `{}`", as_einsum(network, computation)),
    )
}

fn as_einsum(network: &Network, computation: &Computation) -> String {
    let mut named = Vec::new();
    let mut letters = |axes: &[Axis]| -> String {
        let letter = |label| {
            let at = named
                .iter()
                .position(|&each| each == label)
                .unwrap_or(named.len());
            named.extend((at == named.len()).then_some(label));
            ('a'..='z').chain('A'..='Z').nth(at).unwrap_or('?')
        };
        network.labels.atoms(axes).into_iter().map(letter).collect()
    };
    let has_axes = |factor: &&Factor| !network.labels.atoms(&factor.axes).is_empty();
    let mut factors = Vec::from_iter(network.factors.iter().filter(has_axes));
    factors.sort_by_key(|factor| instruction_of(factor));
    let inputs = Vec::from_iter(factors.iter().map(|factor| letters(&factor.axes))).join(",");
    let output = letters(&network.output);
    let operands = factors
        .iter()
        .map(|factor| operand_name(factor, computation));
    let operands = Vec::from_iter(operands).join(", ");
    format!("jnp.einsum(\"{inputs}->{output}\", {operands}, optimize=\"optimal\")")
}

fn instruction_of(factor: &Factor) -> Option<InstrId> {
    match factor.array {
        Array::Value(id) | Array::Mask(id, _) => Some(id),
        Array::Constant(_) => None,
    }
}

/// Only an argument has the user's name. Any other value goes by its shape and its op.
fn operand_name(factor: &Factor, computation: &Computation) -> String {
    let Some(value) = instruction_of(factor).map(|id| &computation[id]) else {
        return "<a constant>".to_owned();
    };
    match value.metadata().map(|metadata| &*metadata.op_name) {
        Some(name) if value.opcode == Opcode::Parameter && !name.is_empty() => name.to_owned(),
        _ => format!("<the {:?} {}>", value.shape.dimensions(), value.opcode),
    }
}
