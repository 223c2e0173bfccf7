//! Constants that a dump printed as `{...}`.

use super::ReadOptions;
use crate::hlo::{Instruction, Literal, Module, Shape, attr};
use crate::support::error::{Error, Result};
use crate::tensor::{self, Fill};
use crate::worker;

pub fn first(module: &Module) -> Option<&Instruction> {
    module
        .instructions()
        .find(|instruction| is_elided(instruction))
}

/// Makes their values up if the user allows it, and refuses the module otherwise. `reasons` say why
/// its dump could not supply them.
pub fn fill(
    module: &mut Module,
    options: &ReadOptions,
    reasons: &[String],
    is_captured: bool,
) -> Result<()> {
    let Some(example) = first(module) else {
        return Ok(());
    };
    let count = module
        .instructions()
        .filter(|instruction| is_elided(instruction))
        .count();
    let constants = if count == 1 {
        "1 constant".to_owned()
    } else {
        format!("{count} constants")
    };
    if !options.fill_elided {
        let reasons: String = reasons.iter().map(|reason| format!("\n{reason}")).collect();
        let (holder, remedy) = match is_captured {
            true if module.header.is_scheduled => (
                "the capture's optimized module",
                "leave --stage out to compile the captured module, which has them",
            ),
            true => ("this capture", "capture again without --no-arrays"),
            false => (
                "this dump",
                "name the dump's module.mlir, dump again with --xla_dump_large_constants",
            ),
        };
        let error = Error::input(format!(
            "the values of {constants} were elided from {holder}{reasons}"
        ))
        .with_code("prepare::elided")
        .with_help(format!(
            "{remedy}, or run on made-up values with --fill-elided"
        ));
        return Err(error.at(example.span(), "printed as {...}"));
    }
    let mut seed = !options.seed;
    for computation in module.computations_mut() {
        for id in computation.ids().to_vec() {
            if let Some(literal) = computation[id]
                .literal()
                .filter(|literal| literal.is_elided())
            {
                let literal = invent(literal.shape(), Some(literal), &mut seed)?;
                computation[id].set(attr::LITERAL, literal);
            }
        }
    }
    worker::note(format!(
        "warning: the values of {constants} were elided and are made up, and so are the results"
    ));
    Ok(())
}

fn is_elided(instruction: &Instruction) -> bool {
    instruction.literal().is_some_and(Literal::is_elided)
}

/// Keeps the parts of a tuple that were printed.
fn invent(shape: &Shape, printed: Option<&Literal>, seed: &mut u64) -> Result<Literal> {
    if let Some(whole) = printed.filter(|literal| !literal.is_elided()) {
        return Ok(whole.clone());
    }
    if shape.is_tuple() {
        let parts = shape.tuple_elements().iter().enumerate();
        let parts = parts.map(|(index, part)| {
            invent(
                part,
                printed.and_then(|tuple| tuple.tuple_elements().get(index)),
                seed,
            )
        });
        return Ok(Literal::tuple(parts.collect::<Result<_>>()?));
    }
    *seed = seed.wrapping_sub(1);
    Literal::array(
        shape.clone(),
        tensor::generate(shape.element_type(), &shape.sizes(), Fill::Default, *seed)?
            .bytes()
            .to_vec(),
    )
}
