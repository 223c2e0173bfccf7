//! Gives every loop a counter that ends it, so that a module on made-up inputs cannot run for ever.

use super::build::{overwrite, unshare_sealed};
use super::catalog::Action;
use crate::hlo::{
    Attr, Computation, Direction, ElementType, InstrId, Instruction, Module, Opcode, Shape, attr,
};
use crate::support::error::{Error, Result};

const DEFAULT_BOUND: i32 = 100;

pub(super) fn action(argument: Option<&str>) -> Result<Action> {
    let parse = |text: &str| {
        let wrong = || {
            Error::usage(format!(
                "expected a number of iterations from 0 to {}, found `{text}`",
                i32::MAX
            ))
        };
        text.parse()
            .ok()
            .filter(|&bound| bound >= 0)
            .ok_or_else(wrong)
    };
    let bound = argument.map_or(Ok(DEFAULT_BOUND), parse)?;
    Ok(Box::new(move |module, context| {
        let loops = bound_loops(module, bound);
        if loops > 0 {
            (context.note)(format!(
                "bound-loops: loops that need more than {bound} iterations now give other results"
            ));
        }
        Ok(loops > 0)
    }))
}

fn bound_loops(module: &mut Module, bound: i32) -> usize {
    let mut count = 0;
    for id in module.post_order() {
        let mut computation = module.take(id);
        computation.set_root(computation.root());
        for id in computation.ids().to_vec() {
            let (Some(condition), Some(body)) =
                (computation[id].condition(), computation[id].body())
            else {
                continue;
            };
            let condition = module.add(counted_condition(module[condition].clone(), bound));
            let body = module.add(counted_body(module[body].clone()));
            let zero = computation.add_scalar(ElementType::S32, 0);
            let state = computation.add_tuple(&[zero, computation[id].operands[0]]);

            let mut counted = computation[id]
                .clone()
                .with(attr::CONDITION, condition)
                .with(attr::BODY, body);
            // These describe the old state, and the old trip count.
            [Attr::Sharding, Attr::Origin, Attr::BackendConfig]
                .into_iter()
                .for_each(|attr| drop(counted.remove(attr)));
            (counted.shape, counted.operands[0]) = (computation[state].shape.clone(), state);
            let counted = computation.add(counted);
            become_state(&mut computation, id, counted);
            count += 1;
        }
        computation.restore_order();
        module[id] = computation;
    }
    if count > 0 {
        module.remove_unreachable();
        unshare_sealed(module);
    }
    count
}

/// Makes an instruction give the old state within the pair of counter and state.
fn become_state(computation: &mut Computation, id: InstrId, pair: InstrId) {
    let element = Instruction::new(
        Opcode::GetTupleElement,
        computation[id].shape.clone(),
        [pair],
    )
    .with(attr::INDEX, 1);
    overwrite(&mut computation[id], element);
}

/// Makes a computation take the pair. Gives the counter and the old root.
fn take_counter(computation: &mut Computation) -> (InstrId, InstrId) {
    let root = computation.root();
    let state = computation.parameters()[0];
    let shape = Shape::tuple([
        Shape::scalar(ElementType::S32),
        computation[state].shape.clone(),
    ]);
    let pair = computation.add(Instruction::parameter(0, shape));
    become_state(computation, state, pair);
    (computation.add_element(pair, 0), root)
}

fn counted_condition(mut condition: Computation, bound: i32) -> Computation {
    let ((counter, goes_on), bound) = (
        take_counter(&mut condition),
        condition.add_scalar(ElementType::S32, bound as u64),
    );
    let predicate = |opcode, operands: [InstrId; 2]| {
        Instruction::new(opcode, Shape::scalar(ElementType::Pred), operands)
    };
    let has_time = condition
        .add(predicate(Opcode::Compare, [counter, bound]).with(attr::DIRECTION, Direction::Lt));
    let root = condition.add(predicate(Opcode::And, [has_time, goes_on]));
    condition.set_root(root);
    condition.restore_order();
    condition
}

fn counted_body(mut body: Computation) -> Computation {
    let ((counter, state), one) = (
        take_counter(&mut body),
        body.add_scalar(ElementType::S32, 1),
    );
    let next = body.add(Instruction::new(
        Opcode::Add,
        Shape::scalar(ElementType::S32),
        [counter, one],
    ));
    let root = body.add_tuple(&[next, state]);
    body.set_root(root);
    body.restore_order();
    body
}
