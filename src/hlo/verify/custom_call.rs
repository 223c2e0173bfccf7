//! Custom calls: their layouts, aliases and configuration. Their shapes are the kernel's business.

use super::op::Op;
use super::rule::Rule;
use super::shapes;
use crate::hlo::{ApiVersion, Attr, Joined, Shape};
use crate::support::error::Result;

pub(super) fn check(op: &Op) -> Result<()> {
    layouts(op)?;
    if matches!(op.custom_call_target(), "Pin" | "Unpin") {
        op.expect_operand_count(1)?;
        op.expect_length(
            Attr::OutputToOperandAliasing,
            op.output_to_operand_aliasing().len(),
            1,
            "for the buffer",
        )?;
    }
    let skips_aliases = |key: &String| key == "xla_skip_custom_call_alias_shape_check";
    if !op
        .frontend_attributes()
        .is_some_and(|attributes| attributes.keys().any(skips_aliases))
    {
        operand_aliases(op)?;
    }
    config(op)
}

fn layouts(op: &Op) -> Result<()> {
    const ATTR: Attr = Attr::OperandLayoutConstraints;
    let Some(constraints) = op.operand_layout_constraints() else {
        return Ok(());
    };
    if matches!(op.custom_call_target(), "LayoutConstraint" | "control_dep") {
        return Ok(());
    }
    op.expect_length(
        ATTR,
        constraints.0.len(),
        op.operands.len(),
        "one for each operand",
    )?;
    for (index, (found, expected)) in constraints.0.iter().zip(op.operand_shapes()).enumerate() {
        let problem = match shapes::well_formed(found) {
            Err((_, problem)) => problem,
            Ok(()) if !found.compatible(expected) => {
                format!("expected {expected} with a layout, found {found:#}")
            }
            Ok(()) => continue,
        };
        return Err(op.at_attribute(
            Rule::CustomCallLayout,
            ATTR,
            format!("constraint of operand {index}: {problem}"),
        ));
    }
    Ok(())
}

pub(super) fn operand_aliases(op: &Op) -> Result<()> {
    fn array(shape: &Shape) -> &Shape {
        shape.buffer_array().unwrap_or(shape)
    }
    for alias in op.output_to_operand_aliasing() {
        let output_index = Joined(&alias.output_index, ",");
        let operand_index = Joined(&alias.operand_index, ",");
        let operand = usize::try_from(alias.operand)
            .ok()
            .and_then(|index| op.operand_shapes().nth(index));
        let number = alias.operand;
        let problem = match (
            op.shape.at(&alias.output_index),
            operand.map(|shape| shape.at(&alias.operand_index)),
        ) {
            (None, _) => format!("the result {} has no part {{{output_index}}}", op.shape),
            (_, None) => format!("there is no operand {number}"),
            (_, Some(None)) => format!("operand {number} has no part {{{operand_index}}}"),
            (Some(output), Some(Some(operand))) if !array(output).compatible(array(operand)) => {
                format!(
                    "result {{{output_index}}} reuses operand {number}: expected {operand}, found \
                     {output}"
                )
            }
            _ => continue,
        };
        return Err(op.at_attribute(Rule::Alias, Attr::OutputToOperandAliasing, problem));
    }
    Ok(())
}

fn config(op: &Op) -> Result<()> {
    let config = op.backend_config().trim_ascii();
    let is_dictionary = config.is_empty() || config.starts_with(b"{") && config.ends_with(b"}");
    // The compiler replaces this target itself, and reads its string as a module's name.
    let reaches_ffi = op.api_version() == ApiVersion::TypedFfi
        && op.custom_call_target() != "_xla_multi_module_call";
    if reaches_ffi && !is_dictionary {
        let message = "`backend_config` of a typed FFI call: expected a dictionary of attributes, \
                       found a plain string";
        let help =
            "write it as {opaque = \"...\"}, or let `xlatool migrate` convert the legacy call";
        return Err(op
            .at_attribute(Rule::CustomCallConfig, Attr::BackendConfig, message)
            .with_help(help));
    }
    Ok(())
}
