//! Tuples, tokens, and the operations that run a whole computation.

use super::callee::Call;
use super::op::Op;
use super::rule::Rule;
use super::{custom_call, sharding};
use crate::hlo::{Attr, ElementType, MAIN_THREAD, Opcode, Shape};
use crate::support::error::Result;

pub(super) fn parameter(op: &Op) -> Result<()> {
    match op.parameter_replication().len() {
        0 => Ok(()),
        found => op.expect_length(
            Attr::ParameterReplication,
            found,
            op.shape.leaves().len(),
            "one for each array",
        ),
    }
}

pub(super) fn tuple(op: &Op) -> Result<()> {
    let elements = op.shape.tuple_elements();
    if !op.shape.is_tuple() || elements.len() != op.operands.len() {
        return Err(op.at_result(Shape::tuple(op.operand_shapes().cloned())));
    }
    // Naming the one element is clearer than printing two long tuples.
    match elements
        .iter()
        .zip(op.operand_shapes())
        .position(|(element, operand)| !element.compatible(operand))
    {
        Some(index) => Err(op.at_operand(
            Rule::ResultShape,
            index,
            format!("{} as in the result", elements[index]),
        )),
        None => Ok(()),
    }
}

pub(super) fn get_tuple_element(op: &Op) -> Result<()> {
    let tuple = op.operand(0);
    let index = op.required(Attr::Index, op.tuple_index())?;
    if !tuple.is_tuple() {
        return Err(op.at_operand(Rule::OperandType, 0, "a tuple"));
    }
    match tuple.at(&[index]) {
        Some(element) if element.compatible(&op.shape) => Ok(()),
        Some(element) => Err(op.at_result(element)),
        None => {
            let message = format!(
                "`index`: expected less than {}, found {index}",
                tuple.tuple_elements().len()
            );
            Err(op.at_attribute(Rule::Bounds, Attr::Index, message))
        }
    }
}

pub(super) fn add_dependency(op: &Op) -> Result<()> {
    op.expect_token(1)?;
    op.expect_result(op.operand(0))
}

/// The operands go to the parameters, and the root is the result.
fn passes_through(op: &Op, call: &Call) -> Result<()> {
    (0..call.callee.parameters.len())
        .try_for_each(|index| call.expect_parameter(index, op.operand(index)))?;
    let root = call.callee.root();
    if op.shape.compatible(&root.shape) {
        return Ok(());
    }
    Err(op.at_result(&root.shape).at(
        root.shape_span(),
        format!("the root of `{}`", call.callee.computation.name),
    ))
}

pub(super) fn call(op: &Op) -> Result<()> {
    passes_through(
        op,
        &op.callee(Attr::ToApply, op.to_apply(), op.operands.len())?,
    )?;
    if !op.is_composite() {
        return Ok(());
    }
    let get = |key: &str| {
        op.frontend_attributes()
            .and_then(|attributes| attributes.get(key))
    };
    let problem = if get("composite.name").is_none_or(String::is_empty) {
        "a composite call needs the frontend attribute `composite.name`"
    } else if get("composite.version").is_some_and(|version| version.parse::<u64>().is_err()) {
        "`composite.version` must be a number of at least 0"
    } else if get("composite.attributes").is_some_and(String::is_empty) {
        "`composite.attributes` must not be empty"
    } else {
        return Ok(());
    };
    Err(op.at_attribute(Rule::AttributeValue, Attr::FrontendAttributes, problem))
}

pub(super) fn fusion(op: &Op) -> Result<()> {
    let id = op.required(Attr::Calls, op.calls())?;
    // Operands beyond the parameters only order the fusion after them.
    let call = op.callee(
        Attr::Calls,
        Some(id),
        op.context
            .callee(id)
            .parameters
            .len()
            .min(op.operands.len()),
    )?;
    passes_through(op, &call)?;
    same_thread(op, Attr::Calls, &call)?;
    custom_call::operand_aliases(op)
}

pub(super) fn while_loop(op: &Op) -> Result<()> {
    let state = op.operand(0);
    let body = op.callee(Attr::Body, op.body(), 1)?;
    let condition = op.callee(Attr::Condition, op.condition(), 1)?;
    condition.expect_parameter(0, state)?;
    condition.expect_predicate()?;
    body.expect_parameter(0, state)?;
    body.expect_root(state)?;
    op.expect_result(state)?;
    same_thread(op, Attr::Body, &body)?;
    same_thread(op, Attr::Condition, &condition)?;
    sharding::expect_alike(
        op,
        [
            body.callee.root(),
            body.callee.parameter(0),
            condition.callee.parameter(0),
        ],
    )
}

pub(super) fn conditional(op: &Op) -> Result<()> {
    let branches = op.branch_computations();
    op.required(Attr::BranchComputations, branches.first())?;
    op.expect_operand_count(branches.len() + 1)?;
    match (op.operand(0).element_type(), op.operand(0).rank()) {
        (ElementType::Pred, 0) => op.expect_length(
            Attr::BranchComputations,
            branches.len(),
            2,
            "for true and false",
        )?,
        (ElementType::S32, 0) => {}
        _ => return Err(op.at_operand(Rule::OperandType, 0, "pred[] or s32[]")),
    }
    for (index, &branch) in branches.iter().enumerate() {
        let call = op.callee(Attr::BranchComputations, Some(branch), 1)?;
        call.expect_parameter(0, op.operand(index + 1))?;
        call.expect_root(&op.shape)?;
        same_thread(op, Attr::BranchComputations, &call)?;
    }
    sharding::expect_alike(
        op,
        branches
            .iter()
            .map(|&branch| op.context.callee(branch).root()),
    )
}

fn same_thread(op: &Op, attr: Attr, call: &Call) -> Result<()> {
    let callee = call.callee.computation;
    let [expected, found] = [op.computation, callee]
        .map(|each| each.execution_thread.as_deref().unwrap_or(MAIN_THREAD));
    if expected == found {
        return Ok(());
    }
    let message = format!(
        "thread of `{}`: expected \"{expected}\" as for its caller, found \"{found}\"",
        callee.name
    );
    let help = format!("only {} moves work to another thread", Opcode::AsyncStart);
    Err(op
        .error(
            Rule::Thread,
            op.attribute_span(attr),
            message,
            "called here",
        )
        .with_help(help))
}
