//! Async sugar: `dot-start(a, b)` stands for an `async-start` that calls a computation of one
//! `dot`.

use super::attributes::{AttributeList, lookup};
use super::cursor::error;
use super::{Reader, Scope};
use crate::hlo::text::{SHARED_WITH_WRAPPED, WRAPPED_NAME};
use crate::hlo::{Arity, Attr, CompId, Computation, ElementType, Instruction, Opcode, Shape, attr};
use crate::support::error::Result;

/// How far back an update or a done looks for its start, so that a long chain stays linear.
const LONGEST_CHAIN: usize = 1000;

impl<'a> Reader<'a> {
    pub(super) fn async_sugar(
        &mut self,
        scope: &Scope,
        instruction: &mut Instruction,
        wrapped: Opcode,
        has_attributes: bool,
    ) -> Result<()> {
        let shapes = match (instruction.opcode, instruction.shape.tuple_elements()) {
            (Opcode::AsyncDone, _) => (Vec::new(), instruction.shape.clone()),
            (_, [operands, result, ..]) if operands.is_tuple() => {
                (operands.tuple_elements().to_vec(), result.clone())
            }
            // Before 2023 a single operand had no tuple around it.
            (_, [operand, result, ..]) => (vec![operand.clone()], result.clone()),
            _ => {
                let span = instruction.shape_span().unwrap_or_default();
                return Err(error(
                    "shape",
                    span,
                    "an async operation's shape is ((operands), result, context)",
                ));
            }
        };
        if instruction.opcode == Opcode::AsyncStart {
            return self.async_start(scope, instruction, wrapped, has_attributes, shapes);
        }
        self.attributes(scope, instruction, has_attributes)?;
        let Some(id) = chain_computation(&scope.computation, instruction) else {
            return Ok(());
        };
        let computation = &mut self.module[id];
        let found = computation[computation.root()].opcode;
        if found != wrapped {
            let span = instruction.opcode_span().unwrap_or_default();
            return Err(error(
                "async_chain",
                span,
                format!("this continues an async {found}, not an async {wrapped}"),
            ));
        }
        // An update may bind more operands, or the result, after the start.
        bind(computation, &shapes.0, &shapes.1);
        Ok(())
    }

    /// With or without sugar, XLA gives some attributes of a start to what it wraps too.
    pub(super) fn share_with_wrapped(&mut self, start: &Instruction) {
        let Some(wrapped) = start.calls().map(|id| &mut self.module[id]) else {
            return;
        };
        let root = wrapped.root();
        for (attr, value) in SHARED_WITH_WRAPPED
            .iter()
            .filter_map(|&attr| Some((attr, start.value(attr)?)))
        {
            wrapped[root].set_value(attr, value.clone());
        }
    }

    fn async_start(
        &mut self,
        scope: &Scope,
        start: &mut Instruction,
        wrapped: Opcode,
        has_attributes: bool,
        (mut operands, result): (Vec<Shape>, Shape),
    ) -> Result<()> {
        let base = self.cursor.at;
        let mut outer = AttributeList::new(Opcode::AsyncStart, base);
        let mut inner = AttributeList::new(wrapped, base);
        while has_attributes && self.cursor.eat(b',') {
            let at = self.cursor.start();
            let key = self.cursor.key()?;
            let is_outer = match lookup(Opcode::AsyncStart, key) {
                Some(Attr::OutputToOperandAliasing) => {
                    !matches!(wrapped, Opcode::CustomCall | Opcode::Fusion)
                }
                Some(attr) => attr != Attr::Calls,
                None => key == "async_group_id",
            };
            self.attribute(
                scope,
                if is_outer { &mut outer } else { &mut inner },
                key,
                at,
            )?;
        }
        let mut computation = Computation::new(WRAPPED_NAME);
        let mut root = Instruction::new(wrapped, result.clone(), []).named(wrapped.name());
        root.place = start.place;
        inner.finish(
            &mut root,
            start.operands.first().map(|&id| &scope.computation[id]),
        )?;
        let callee = match wrapped {
            Opcode::Call => root.to_apply().or(root.calls()),
            _ => root.calls(),
        };
        let id = computation.add(root);
        computation.set_root(id);
        let arity = if let Arity::Fixed(count) = wrapped.arity() {
            count
        } else {
            0
        };
        // Operands that an update binds later get XLA's stand-in shape until then.
        operands.resize(
            operands.len().max(arity),
            Shape::array(ElementType::F32, [1]),
        );
        bind(&mut computation, &operands, &result);
        if let Some(callee) = callee {
            let signature = self.module[callee].signature();
            bind(&mut computation, &signature.parameters, &signature.result);
        }
        outer.excuse(Attr::Calls);
        outer.finish(start, None)?;
        computation.execution_thread =
            Some(start.async_execution_thread().to_owned()).filter(|thread| !thread.is_empty());
        computation.span = start.opcode_span();
        start.set(attr::CALLS, self.module.add(computation));
        Ok(())
    }
}

/// The computation that the start of this chain calls, if updates alone lead back to it.
fn chain_computation(computation: &Computation, instruction: &Instruction) -> Option<CompId> {
    let before = |step: &Instruction| step.operands.first().map(|&id| &computation[id]);
    let mut chain =
        std::iter::successors(before(instruction), |step| before(step)).take(LONGEST_CHAIN);
    chain
        .find(|step| step.opcode != Opcode::AsyncUpdate)
        .filter(|step| step.opcode == Opcode::AsyncStart)?
        .calls()
}

/// Makes a wrapping computation take and give these shapes.
fn bind(computation: &mut Computation, operands: &[Shape], result: &Shape) {
    let root = computation.root();
    let parameters = computation.parameters();
    for (number, shape) in operands.iter().enumerate() {
        match parameters.get(number) {
            Some(&id) if computation[id].shape.compatible(shape) => {}
            Some(&id) => computation[id].shape = shape.clone(),
            None => {
                let mut parameter =
                    Instruction::parameter(number, shape.clone()).named("async_param");
                parameter.place = computation[root].place;
                let id = computation.add(parameter);
                computation[root].operands.push(id);
            }
        }
    }
    if !computation[root].shape.compatible(result) {
        computation[root].shape = result.clone();
    }
    computation.restore_order();
}
