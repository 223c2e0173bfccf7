//! The `arith` dialect, on values that are tensors by now.

use super::Builder;
use crate::stablehlo::tree::{Dense, MlirAttr, Op, ValueId};

/// `None` for an op that has no counterpart.
pub fn lower(builder: &mut Builder, op: &mut Op) -> Option<ValueId> {
    let result = builder.tensor(*op.results.first()?)?;
    let operands = &*op.operands;
    let kind = match op.name.strip_prefix("arith.")? {
        "constant" => {
            return match op.attrs.remove("value")? {
                MlirAttr::Float(value, _) => builder.floats(result, &[value]),
                MlirAttr::Int(value, _) => Some(builder.integers(result, &[value])),
                MlirAttr::Bool(value) => Some(builder.integers(result, &[value.into()])),
                MlirAttr::Dense(dense) => {
                    let value = MlirAttr::Dense(Dense {
                        ty: result.clone(),
                        ..dense
                    });
                    Some(builder.add("constant", &[], result, [("value", value)]))
                }
                elided => Some(builder.add("constant", &[], result, [("value", elided)])),
            };
        }
        "extf" | "truncf" | "fptosi" => return builder.convert(operands[0], &result.element),
        "index_cast" | "extsi" | "trunci" | "sitofp" => {
            return signed_convert(builder, operands[0], &result.element);
        }
        "index_castui" | "extui" | "uitofp" => {
            let operand = unsigned(builder, operands[0])?;
            return builder.convert(operand, &result.element);
        }
        "bitcast" => {
            return builder.change_element("bitcast_convert", operands[0], &result.element);
        }
        "cmpi" => return compare_integers(builder, op),
        "cmpf" => return compare_floats(builder, op),
        "floordivsi" => return divide_rounding(builder, operands, false),
        "ceildivsi" => return divide_rounding(builder, operands, true),
        // StableHLO's arithmetic on booleans is logical, and does not wrap.
        "addi" | "subi" if result.element == "i1" => "xor",
        "maxsi" | "minsi" if result.element == "i1" => return None,
        "addi" | "addf" => "add",
        "subi" | "subf" => "subtract",
        "muli" | "mulf" => "multiply",
        "divsi" | "divf" => "divide",
        "remsi" | "remf" => "remainder",
        "maxsi" | "maximumf" => "maximum",
        "minsi" | "minimumf" => "minimum",
        "negf" => "negate",
        "andi" => "and",
        "ori" => "or",
        "xori" => "xor",
        "shli" => "shift_left",
        "shrsi" => "shift_right_arithmetic",
        "shrui" => "shift_right_logical",
        "select" => "select",
        _ => return None,
    };
    builder.elementwise(kind, operands)
}

/// To `arith`, a boolean is an integer of one bit: true is -1, and truncating keeps the low bit.
fn signed_convert(builder: &mut Builder, mut value: ValueId, element: &str) -> Option<ValueId> {
    let from = builder.tensor(value)?;
    if from.element == "i1" {
        let wide = builder.convert(value, "i8")?;
        value = builder.elementwise("negate", &[wide])?;
    } else if element == "i1" {
        let one = builder.integers(from, &[1]);
        value = builder.elementwise("and", &[value, one])?;
    }
    builder.convert(value, element)
}

fn unsigned(builder: &mut Builder, value: ValueId) -> Option<ValueId> {
    match &*builder.tensor(value)?.element {
        "i1" => Some(value),
        element => builder.convert(value, &format!("u{element}")),
    }
}

fn compare_integers(builder: &mut Builder, op: &Op) -> Option<ValueId> {
    /// In the order of the predicate's cases. The last four are unsigned.
    const DIRECTIONS: [&str; 10] = ["EQ", "NE", "LT", "LE", "GT", "GE", "LT", "LE", "GT", "GE"];
    const FIRST_UNSIGNED: usize = 6;
    let predicate = usize::try_from(op.attrs.int("predicate")?).ok()?;
    let [left, right] = [0, 1].map(|index| match predicate < FIRST_UNSIGNED {
        true => signed_convert(builder, op.operands[index], "i64"),
        false => unsigned(builder, op.operands[index]),
    });
    builder.compare(DIRECTIONS.get(predicate)?, left?, right?)
}

fn compare_floats(builder: &mut Builder, op: &Op) -> Option<ValueId> {
    // Of the predicates that hold for a NaN, StableHLO has only `une`.
    let direction = match op.attrs.int("predicate")? {
        1 => "EQ",
        2 => "GT",
        3 => "GE",
        4 => "LT",
        5 => "LE",
        13 => "NE",
        _ => return None,
    };
    builder.compare(direction, op.operands[0], op.operands[1])
}

/// StableHLO rounds towards zero, which is one off for an inexact quotient of the wrong sign.
fn divide_rounding(builder: &mut Builder, operands: &[ValueId], is_up: bool) -> Option<ValueId> {
    let ty = builder.tensor(operands[0])?;
    let quotient = builder.elementwise("divide", operands)?;
    let remainder = builder.elementwise("remainder", operands)?;
    let remainder_sign = builder.elementwise("sign", &[remainder])?;
    let divisor_sign = builder.elementwise("sign", &[operands[1]])?;
    let lost_sign = builder.elementwise("multiply", &[remainder_sign, divisor_sign])?;
    let zero = builder.integers(ty, &[0]);
    let step = builder.elementwise(
        if is_up { "maximum" } else { "minimum" },
        &[lost_sign, zero],
    )?;
    builder.elementwise("add", &[quotient, step])
}
