//! Decides whether the parameters that have no array may be generated.

use super::Inputs;
use crate::backends::Port;
use crate::exec::read::Program;
use crate::exec::read::arguments::{Assignment, Given, describe};
use crate::support::error::{Error, Result, clip};
use crate::worker;

/// `missing` are the parameters with no array. Names all that is generated or passed over.
pub(super) fn check(inputs: &Inputs, assignment: &Assignment<'_>, missing: &[&Port]) -> Result<()> {
    let (constants, arguments): (Vec<&Port>, Vec<&Port>) =
        missing.iter().partition(|port| port.is_jax_constant);
    for (archive, keys) in &assignment.spare {
        let keys = Vec::from_iter(keys.iter().map(|key| format!("`{key}`")));
        worker::note(format!(
            "note: the module has no parameter for {} of {}",
            clip(&keys.join(", "), 400),
            archive.name()
        ));
    }
    check_arguments(inputs, assignment, &arguments)?;
    check_constants(inputs, &constants)
}

/// A capture promises the script's own arguments.
pub(super) fn check_capture(inputs: &Inputs, program: &Program, missing: &[&Port]) -> Result<()> {
    let Some(record) = &program.record else {
        return Ok(());
    };
    if program.has_captured_arguments() || missing.is_empty() || !inputs.given.is_empty() {
        return Ok(());
    }
    let message = format!("{}: {}", record.stem, record.why_without("arguments"));
    if inputs.fills_missing {
        worker::note(format!("note: {message}; they are generated"));
        return Ok(());
    }
    Err(Error::input(message).with_code("feed::missing").with_help(
        "capture it again with its arrays, give them with --inputs, or generate them with \
         --fill-missing",
    ))
}

fn check_arguments(inputs: &Inputs, assignment: &Assignment<'_>, missing: &[&Port]) -> Result<()> {
    if missing.is_empty() || inputs.given.is_empty() {
        return Ok(());
    }
    let listed = describe(missing.iter().copied());
    let refuse = |message, help: &str| {
        Err(Error::input(message)
            .with_code("feed::missing")
            .with_help(help))
    };
    let is_stored = |given: &Option<Given<'_>>| matches!(given, Some(Given::Stored(..)));
    if let Some((archive, _)) = assignment.spare.first()
        && !assignment.arrays.iter().any(is_stored)
    {
        return refuse(
            format!(
                "cannot tell which parameter takes any array of {}",
                archive.name()
            ),
            &format!("name the arrays arr_0, arr_1, ... or after the parameters: {listed}"),
        );
    }
    let count = counted(missing.len(), "parameter");
    if inputs.given.has_files() && !inputs.fills_missing {
        return refuse(
            format!("no array was given for {count}: {listed}"),
            "give each with --input NAME=SPEC or another --inputs, or generate them with \
             --fill-missing",
        );
    }
    worker::note(format!("note: generating {count}: {listed}"));
    Ok(())
}

fn check_constants(inputs: &Inputs, missing: &[&Port]) -> Result<()> {
    if missing.is_empty() {
        return Ok(());
    }
    let count = counted(missing.len(), "constant");
    let listed = describe(missing.iter().copied());
    let values_matter = inputs.is_checked || inputs.given.has_values();
    if values_matter && !inputs.fills_missing && !inputs.fills_constants {
        let message = format!(
            "the module lacks the values of {count} that JAX captured as `jax.const` parameters: \
             {listed}"
        );
        return Err(Error::input(message)
            .with_code("feed::constants")
            .with_help(
                "give each with --input NAME=SPEC, export the function with `jax.export`, or run \
                 on made-up values with --fill-missing",
            ));
    }
    worker::note(format!(
        "warning: the program's constants are made up, and so are the results: {listed}"
    ));
    Ok(())
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
