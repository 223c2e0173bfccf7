//! Rewrites what other producers write into plain StableHLO, for every command that converts.

mod builder;
mod quantized;
mod scalars;
mod shapes;

use super::tree::{MlirModule, Op, Type};
use crate::support::error::Result;
use builder::Builder;
pub use quantized::lower as lower_quantized;

/// The dialects in which producers compute sizes and scalars.
const HOST_DIALECTS: [&str; 4] = ["arith.", "cf.", "shape.", "tensor."];

fn is_host_op(op: &Op) -> bool {
    HOST_DIALECTS
        .iter()
        .any(|dialect| op.name.starts_with(dialect))
}

/// Leaves out foreign ops beside the functions, and computes sizes and scalars on tensors.
pub fn normalize(mut module: MlirModule) -> Result<MlirModule> {
    module.ops.retain(|op| {
        let is_ours = ["func.", "sdy.", "stablehlo.", "chlo."]
            .iter()
            .any(|dialect| op.name.starts_with(dialect));
        is_ours || !op.results.is_empty()
    });
    if !module.any(is_host_op) {
        return Ok(module);
    }
    builder::retype(&mut module, &as_tensor);
    builder::rewrite(&mut module, &mut |builder: &mut Builder, op: &mut Op| {
        if !is_host_op(op) {
            return Ok(None);
        }
        let results = match op.name.starts_with("arith.") {
            true => scalars::lower(builder, op).map(|result| vec![result]),
            false => shapes::lower(builder, op),
        };
        let results = results.ok_or_else(|| op.error("has no counterpart in StableHLO"))?;
        Ok(Some(results))
    })?;
    Ok(module)
}

/// A scalar becomes a tensor with no axes, and `index` becomes `i64`.
fn as_tensor(ty: &Type) -> Option<Type> {
    let (dims, element) = match ty {
        Type::Other(name) if name == "!shape.size" => (&[][..], "index"),
        Type::Other(name) if super::tree::element_type(name).is_some() => (&[][..], &**name),
        Type::Tensor(tensor) if tensor.element == "index" => (&*tensor.dims, "index"),
        _ => return None,
    };
    Some(Type::tensor(
        dims,
        if element == "index" { "i64" } else { element },
    ))
}
