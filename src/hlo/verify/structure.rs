//! The graphs: of instructions within a computation, and of calls between computations.

use super::op::{Context, Op};
use super::rule::Rule;
use crate::hlo::{Attr, CompId, Computation, InstrId, Instruction, Module, Opcode};
use crate::support::error::Error;

/// Without a root or an entry, nothing else can be looked at.
pub(super) fn empty_parts(module: &Module) -> Vec<Error> {
    if module.ids().is_empty() {
        return vec![Rule::Empty.error("the module has no computation")];
    }
    let empty = module
        .computations()
        .map(|(_, each)| each)
        .filter(|each| each.ids().is_empty());
    empty
        .map(|each| {
            Rule::Empty
                .error(format!("`{}` has no instruction", each.name))
                .at(each.span.clone(), "here")
        })
        .collect()
}

pub(super) fn computation(context: &Context, id: CompId, errors: &mut Vec<Error>) {
    parameters(context, id, errors);
    order(context, &context.module[id], errors);
}

fn parameters(context: &Context, id: CompId, errors: &mut Vec<Error>) {
    let callee = context.callee(id);
    let count = callee.parameters.len();
    for index in 0..count {
        let op = Op::new(context, callee.computation, callee.parameter(index));
        let number = op.parameter_number().unwrap_or(-1);
        let duplicate = index
            .checked_sub(1)
            .map(|index| callee.parameter(index))
            .filter(|duplicate| duplicate.parameter_number() == Some(number));
        let message = match duplicate {
            Some(duplicate) => format!("`{}` is parameter {number} already", duplicate.name()),
            None if (0..count as i64).contains(&number) => continue,
            None => format!(
                "parameter number: expected 0 to {} with none left out, found {number}",
                count - 1
            ),
        };
        let error = op.error(Rule::ParameterNumber, op.operands_span(), message, "here");
        errors.push(error.at(
            duplicate.and_then(|duplicate| duplicate.operands_span()),
            "and here",
        ));
    }
}

/// The edges from an instruction to a predecessor that does not come before it in `order`.
fn backward_edges(computation: &Computation, order: &[InstrId]) -> Vec<(InstrId, InstrId)> {
    let mut seen = vec![false; computation.id_limit()];
    let mut edges = Vec::new();
    for &id in order {
        computation[id]
            .predecessors()
            .filter(|earlier| !seen[earlier.index()])
            .for_each(|later| edges.push((id, later)));
        seen[id.index()] = true;
    }
    edges.dedup();
    edges
}

fn order(context: &Context, computation: &Computation, errors: &mut Vec<Error>) {
    let is_in_id_order =
        |(id, each): (InstrId, &Instruction)| each.predecessors().all(|earlier| earlier < id);
    if computation.ids().is_sorted() && computation.instructions().all(is_in_id_order) {
        return;
    }
    let as_listed = backward_edges(computation, computation.ids());
    if as_listed.is_empty() {
        return;
    }
    // What no reordering mends is a cycle.
    let cycles = backward_edges(computation, &computation.post_order());
    let (rule, edges) = match cycles.is_empty() {
        false => (Rule::Cycle, cycles),
        true if context.module.header.is_scheduled => (Rule::Schedule, as_listed),
        true => return,
    };
    for (id, needed) in edges {
        let op = Op::new(context, computation, &computation[id]);
        let needed = &computation[needed];
        let message = match rule {
            Rule::Cycle => format!("it depends on itself, through `{}`", needed.name()),
            _ => format!(
                "it is scheduled before `{}`, which it depends on",
                needed.name()
            ),
        };
        errors.push(
            op.error(rule, op.span(), message, "needed here")
                .at(needed.name_span(), "defined here"),
        );
    }
}

pub(super) fn call_graph(context: &Context, errors: &mut Vec<Error>) {
    let module = context.module;
    let mut seen = vec![false; module.id_limit()];
    let mut is_fused = vec![false; module.id_limit()];
    for id in module.post_order() {
        for (_, instruction) in module[id].instructions() {
            let op = Op::new(context, &module[id], instruction);
            for callee in instruction.callees() {
                let name = &module[callee].name;
                if !seen[callee.index()] {
                    let message =
                        format!("the call of `{name}` leads back to `{}`", module[id].name);
                    let error = op
                        .error(Rule::Recursion, op.span(), message, "calls")
                        .at(module[callee].span.clone(), "this");
                    errors.push(error.with_help("XLA has no recursion: use `while`"));
                } else if op.opcode == Opcode::Fusion && callee == module.entry_id() {
                    errors.push(op.at_attribute(
                        Rule::Fusion,
                        Attr::Calls,
                        "the entry computation cannot be fused",
                    ));
                } else if op.opcode == Opcode::Fusion
                    && !std::mem::replace(&mut is_fused[callee.index()], true)
                {
                    fused_expression(context, &module[callee], errors);
                }
            }
        }
        seen[id.index()] = true;
    }
}

/// A fusion is an expression: everything in it leads to its root.
fn fused_expression(context: &Context, fused: &Computation, errors: &mut Vec<Error>) {
    let mut is_used = vec![false; fused.id_limit()];
    fused
        .instructions()
        .flat_map(|(_, user)| &user.operands)
        .for_each(|operand| is_used[operand.index()] = true);
    let may_have_effects = |of: &Instruction| !of.opcode.is_pure() || of.callees().next().is_some();
    if let Some((_, user)) = fused
        .instructions()
        .find(|(_, user)| user.operands.contains(&fused.root()))
    {
        let op = Op::new(context, fused, user);
        let root = &fused[fused.root()];
        let error = op.error(
            Rule::Fusion,
            op.operands_span(),
            "nothing may use the root of a fusion",
            "used here",
        );
        errors.push(error.at(root.name_span(), "the root"));
    } else if let Some((_, unused)) = fused
        .instructions()
        .find(|&(id, each)| !is_used[id.index()] && id != fused.root() && !may_have_effects(each))
    {
        let op = Op::new(context, fused, unused);
        errors.push(op.error(
            Rule::Fusion,
            op.name_span(),
            "in a fusion, all but the root must be used",
            "unused",
        ));
    }
}

/// XLA wants the layouts of all of a module's all-reduces fixed, or of none.
pub(super) fn layout_constraints(
    context: &Context,
    computation: &Computation,
    first: &mut Option<bool>,
    errors: &mut Vec<Error>,
) {
    let is_all_reduce =
        |of: &&Instruction| matches!(of.opcode, Opcode::AllReduce | Opcode::AllReduceStart);
    for instruction in computation
        .instructions()
        .map(|(_, each)| each)
        .filter(is_all_reduce)
    {
        let expected = *first.get_or_insert(instruction.constrain_layout());
        if instruction.constrain_layout() != expected {
            let message = format!(
                "`constrain_layout`: expected {expected} as in the module's first all-reduce"
            );
            errors.push(Op::new(context, computation, instruction).at_attribute(
                Rule::Layout,
                Attr::ConstrainLayout,
                message,
            ));
        }
    }
}
