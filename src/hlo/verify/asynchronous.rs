//! Operations that start in one instruction and end in another, and transfers to and from the host.

use super::op::{Context, Op};
use super::rule::Rule;
use crate::hlo::{Attr, Computation, ElementType, Instruction, MAIN_THREAD, Opcode, Shape};
use crate::support::error::{Error, Result};

/// Each start, and what ends it.
const PAIRS: [(Opcode, Opcode); 7] = [
    (Opcode::AllGatherStart, Opcode::AllGatherDone),
    (Opcode::AllReduceStart, Opcode::AllReduceDone),
    (Opcode::AsyncStart, Opcode::AsyncDone),
    (
        Opcode::CollectivePermuteStart,
        Opcode::CollectivePermuteDone,
    ),
    (Opcode::CopyStart, Opcode::CopyDone),
    (Opcode::Recv, Opcode::RecvDone),
    (Opcode::Send, Opcode::SendDone),
];

/// Whether an operation in flight may pass through it, as when a loop is pipelined.
fn is_conduit(instruction: &Instruction) -> bool {
    use Opcode::*;
    matches!(
        instruction.opcode,
        Call | Conditional
            | Copy
            | CustomCall
            | Domain
            | GetTupleElement
            | OptimizationBarrier
            | Parameter
            | Tuple
            | While
    )
}

/// Every start is ended, and used for nothing else.
pub(super) fn pairs(context: &Context, computation: &Computation, errors: &mut Vec<Error>) {
    let mut users = None;
    for (id, start) in computation.instructions() {
        let opcode = if start.opcode == Opcode::AsyncUpdate {
            Opcode::AsyncStart
        } else {
            start.opcode
        };
        let Some(&(_, done)) = PAIRS.iter().find(|&&(start, _)| start == opcode) else {
            continue;
        };
        let users = &users.get_or_insert_with(|| computation.users())[id];
        let op = Op::new(context, computation, start);
        let ends = |user: &Instruction| {
            user.opcode == done || done == Opcode::AsyncDone && user.opcode == Opcode::AsyncUpdate
        };
        let mut others = users
            .iter()
            .map(|&user| &computation[user])
            .filter(|user| !is_conduit(user));
        let (message, culprit) = match (others.next(), others.next()) {
            (None, _) if users.is_empty() && id != computation.root() => {
                (format!("no {done} ends this {}", start.opcode), None)
            }
            (Some(user), _) if !ends(user) => (
                format!("user: expected {done}, found {}", user.opcode),
                Some(user),
            ),
            (_, Some(user)) => (
                format!("expected one {done} as its user, found another user"),
                Some(user),
            ),
            _ => continue,
        };
        let error = op.error(Rule::AsyncPair, op.opcode_span(), message, "starts here");
        errors.push(error.at(culprit.and_then(Instruction::opcode_span), "used here"));
    }
}

fn expect_started(op: &Op, start: Opcode) -> Result<()> {
    let source = op.source(0);
    if source.opcode == start
        || start == Opcode::AsyncStart && source.opcode == Opcode::AsyncUpdate
        || is_conduit(source)
    {
        return Ok(());
    }
    let message = format!(
        "operand of {}: expected {start}, found {}",
        op.opcode, source.opcode
    );
    Err(op
        .error(Rule::AsyncPair, op.operands_span(), message, "ends here")
        .at(source.opcode_span(), "comes from here"))
}

/// A part of the tuple that a start gives.
fn in_flight<'m>(op: &Op<'m>, index: i64) -> Result<&'m Shape> {
    op.operand(0)
        .at(&[index])
        .ok_or_else(|| op.at_operand(Rule::OperandShape, 0, "the tuple that a start gives"))
}

pub(super) fn done(op: &Op) -> Result<()> {
    if let Some(&(start, _)) = PAIRS.iter().find(|&&(_, done)| done == op.opcode) {
        expect_started(op, start)?;
    }
    let start = op.source(0);
    if matches!(start.opcode, Opcode::Send | Opcode::Recv) && start.channel_id().is_some() {
        let channel = |of: &Instruction| (of.channel_id(), of.is_host_transfer());
        if channel(start) != channel(op) {
            let message = format!(
                "`channel_id` and `is_host_transfer` must be those of `{}`",
                start.name()
            );
            let error = op.error(
                Rule::Channel,
                op.attribute_span(Attr::ChannelId),
                message,
                "here",
            );
            return Err(error.at(start.attribute_span(Attr::ChannelId), "and here"));
        }
    }
    match op.opcode {
        Opcode::AllReduceDone => op.expect_result(op.operand(0)),
        Opcode::CopyDone => op.expect_result(in_flight(op, 0)?),
        Opcode::RecvDone => {
            op.expect_result(&Shape::tuple([in_flight(op, 0)?.clone(), Shape::token()]))
        }
        Opcode::SendDone => op.expect_result(&Shape::token()),
        _ => op.expect_result(in_flight(op, 1)?),
    }
}

pub(super) fn copy_start(op: &Op) -> Result<()> {
    op.expect_result(&Shape::tuple([
        op.operand(0).clone(),
        op.operand(0).clone(),
        Shape::scalar(ElementType::U32),
    ]))
}

fn transfer(data: &Shape) -> Shape {
    Shape::tuple([
        data.clone(),
        Shape::scalar(ElementType::U32),
        Shape::token(),
    ])
}

pub(super) fn send(op: &Op) -> Result<()> {
    op.expect_result(&transfer(op.operand(0)))
}

pub(super) fn recv(op: &Op) -> Result<()> {
    op.expect_result(&transfer(op.shape.at(&[0]).unwrap_or(&op.shape)))
}

pub(super) fn infeed(op: &Op) -> Result<()> {
    op.expect_token(0)?;
    op.expect_result(&Shape::tuple([
        op.shape.at(&[0]).unwrap_or(&op.shape).clone(),
        Shape::token(),
    ]))
}

pub(super) fn outfeed(op: &Op) -> Result<()> {
    op.expect_token(1)?;
    op.outfeed_shape()
        .map_or(Ok(()), |shape| op.expect_operand_shape(0, shape))?;
    // Before tokens, the result was written `()`, which XLA still reads.
    if op.shape.is_tuple() && op.shape.tuple_elements().is_empty() && !op.context.is_inferring() {
        Ok(())
    } else {
        op.expect_result(&Shape::token())
    }
}

/// Operands and results may be bound late, by an `async-update`.
fn is_prefix(part: &Shape, whole: &Shape) -> bool {
    let parts = part.tuple_elements();
    let wholes = whole.tuple_elements();
    part.compatible(whole)
        || part.is_tuple()
            && parts.len() <= wholes.len()
            && parts.iter().zip(wholes).all(|(a, b)| is_prefix(a, b))
}

/// The operands and the result that the instruction's own tuple has bound so far.
fn bound<'m>(op: &Op<'m>) -> Result<(&'m Shape, &'m Shape)> {
    match op.instruction.shape.tuple_elements() {
        [operands, result, ..] if operands.is_tuple() => Ok((operands, result)),
        _ => Err(op.at_result("((operands...), result, context...)")),
    }
}

pub(super) fn async_start(op: &Op) -> Result<()> {
    let (operands, result) = bound(op)?;
    op.expect_operand_count(operands.tuple_elements().len())?;
    operands
        .tuple_elements()
        .iter()
        .enumerate()
        .try_for_each(|(index, shape)| op.expect_operand_shape(index, shape))?;
    let id = op.required(Attr::Calls, op.calls())?;
    let call = op.callee(
        Attr::Calls,
        Some(id),
        op.context
            .callee(id)
            .parameters
            .len()
            .max(op.operands.len()),
    )?;
    for (index, operand) in op.operand_shapes().enumerate() {
        if !is_prefix(operand, &call.callee.parameter(index).shape) {
            return Err(call.mismatch(Some(index), operand));
        }
    }
    if !is_prefix(result, &call.callee.root().shape) {
        return Err(call.mismatch(None, result));
    }
    let expected = Some(op.async_execution_thread())
        .filter(|name| !name.is_empty())
        .unwrap_or(MAIN_THREAD);
    let found = call
        .callee
        .computation
        .execution_thread
        .as_deref()
        .unwrap_or(MAIN_THREAD);
    if found != expected && found != MAIN_THREAD {
        let message = format!(
            "thread of `{}`: expected \"{expected}\", found \"{found}\"",
            call.callee.computation.name
        );
        return Err(op.error(
            Rule::Thread,
            op.attribute_span(Attr::Calls),
            message,
            "called here",
        ));
    }
    Ok(())
}

pub(super) fn async_update(op: &Op) -> Result<()> {
    op.expect_operands_from(1)?;
    expect_started(op, Opcode::AsyncStart)?;
    let (operands, result) = bound(op)?;
    let earlier = in_flight(op, 0)?;
    let late = op.operand_shapes().skip(1);
    let expected = Shape::tuple(earlier.tuple_elements().iter().chain(late).cloned());
    let counts_agree = expected.tuple_elements().len() == operands.tuple_elements().len();
    if !counts_agree || !is_prefix(&expected, operands) || !is_prefix(in_flight(op, 1)?, result) {
        return Err(op.at_result(format!("({expected}, {}, context...)", in_flight(op, 1)?)));
    }
    Ok(())
}

pub(super) fn async_done(op: &Op) -> Result<()> {
    expect_started(op, Opcode::AsyncStart)?;
    let start = op.source(0);
    let bound = in_flight(op, 1)?;
    match start.calls() {
        Some(id) if start.opcode == Opcode::AsyncStart => {
            op.expect_result(&op.context.callee(id).root().shape)
        }
        _ if is_prefix(bound, &op.shape) => Ok(()),
        _ => Err(op.at_result(bound)),
    }
}
