//! Computes the small integer tensors that shapes are made of.

use super::Facts;
use crate::stablehlo::tree::{MlirAttr, Op, TensorType, element_type, wrap};

/// Enough for any shape or padding.
const MOST_ELEMENTS: usize = 64;

/// The elements of `op`'s one result, if they follow from what is known of its operands.
pub fn fold(op: &Op, operands: &[Facts], result: &TensorType) -> Option<Vec<i64>> {
    let element = element_type(&result.element)
        .filter(|element| !element.is_float() && !element.is_complex())?;
    let count = result
        .element_count()
        .filter(|&count| count <= MOST_ELEMENTS)?;
    // An annotation would be lost with the op.
    if op.attrs.iter().any(|(name, _)| name.contains('.')) {
        return None;
    }
    let known = |index: usize| operands.get(index)?.1.as_deref();
    // A scalar operand stands for all elements. A `ui64` past `i64` would compare wrongly.
    let at = |operand: usize, index: usize| {
        let value = known(operand)
            .and_then(|values| values.get(if values.len() == 1 { 0 } else { index }))?;
        (*value >= 0 || operands[operand].0.as_tensor()?.element != "ui64").then_some(*value)
    };
    let values = match op.kind() {
        "constant" | "arith.constant" => op.attrs.get("value").and_then(MlirAttr::as_ints)?,
        "shape.const_shape" => op.attrs.ints("shape"),
        "get_dimension_size" => {
            vec![
                *operands
                    .first()?
                    .0
                    .dims()
                    .get(op.attrs.int("dimension")? as usize)
                    .filter(|&&n| n >= 0)?,
            ]
        }
        "reshape" => known(0)?.to_vec(),
        "broadcast_in_dim" => vec![known(0).filter(|values| values.len() == 1)?[0]; count],
        "concatenate" if op.attrs.int("dimension") == Some(0) => (0..operands.len())
            .map(known)
            .collect::<Option<Vec<_>>>()?
            .concat(),
        "iota" if result.dims.len() == 1 => (0..count as i64).collect(),
        "slice" if result.dims.len() == 1 => {
            let first = |name| op.attrs.ints(name).first().map(|&value| value as usize);
            known(0)?
                .iter()
                .copied()
                .skip(first("start_indices")?)
                .step_by(first("strides")?.max(1))
                .take(count)
                .collect()
        }
        _ => (0..count)
            .map(|index| scalar(op, |operand| at(operand, index), result.element == "i1"))
            .collect::<Option<_>>()?,
    };
    let is_foldable =
        count > 0 || matches!(op.kind(), "constant" | "concatenate" | "shape.const_shape");
    (values.len() == count && is_foldable).then(|| {
        values
            .into_iter()
            .map(|value| wrap(value, element))
            .collect()
    })
}

fn scalar(op: &Op, operand: impl Fn(usize) -> Option<i64>, is_boolean: bool) -> Option<i64> {
    let a = operand(0)?;
    let b = || operand(1);
    Some(match op.kind() {
        "convert" if is_boolean => i64::from(a != 0),
        "convert" => a,
        "abs" => a.wrapping_abs(),
        "negate" => a.wrapping_neg(),
        "sign" => a.signum(),
        "not" => !a,
        "add" if !is_boolean => a.wrapping_add(b()?),
        "subtract" => a.wrapping_sub(b()?),
        "multiply" => a.wrapping_mul(b()?),
        "divide" => a.checked_div(b()?)?,
        "remainder" => a.checked_rem(b()?)?,
        "power" => a.checked_pow(b()?.try_into().ok()?)?,
        "maximum" => a.max(b()?),
        "minimum" => a.min(b()?),
        "and" => a & b()?,
        "or" => a | b()?,
        "xor" => a ^ b()?,
        "select" => operand(if a != 0 { 1 } else { 2 })?,
        "clamp" => b()?.max(a).min(operand(2)?),
        "compare" => i64::from(match op.attrs.text("comparison_direction")? {
            "EQ" => a == b()?,
            "NE" => a != b()?,
            "GE" => a >= b()?,
            "GT" => a > b()?,
            "LE" => a <= b()?,
            _ => a < b()?,
        }),
        _ => return None,
    })
}
