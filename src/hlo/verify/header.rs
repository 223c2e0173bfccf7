//! What the `HloModule` line says, against the entry computation.

use rustc_hash::FxHashSet;

use super::op::Callee;
use super::op::Context;
use super::rule::Rule;
use super::shapes;
use crate::hlo::{Header, Instruction, Joined, Shape};
use crate::support::error::{Error, closest};

const KNOWN: [&str; 7] = [
    "buffer_donor",
    "entry_computation_layout",
    "frontend_attributes",
    "input_output_alias",
    "is_scheduled",
    "num_partitions",
    "replica_count",
];

pub(super) fn check(context: &Context, errors: &mut Vec<Error>) {
    let header = &context.module.header;
    let entry = context.callee(context.module.entry_id());
    for (name, count) in [
        ("replica_count", header.replica_count),
        ("num_partitions", header.num_partitions),
    ] {
        if count < 1 {
            errors.push(error(
                header,
                Rule::Header,
                name,
                format!("expected at least 1, found {count}"),
            ));
        }
    }
    for unknown in &header.unknown_attributes {
        // XLA keeps adding settings here, so only a near miss is taken for a mistake.
        if !context.options.unknown_attributes
            && let Some(name) = closest(&unknown.name, KNOWN)
        {
            let error = error(
                header,
                Rule::UnknownAttribute,
                &unknown.name,
                "a module has no such attribute".into(),
            );
            errors.push(error.with_help(format!("did you mean `{name}`?")));
        }
    }
    entry_layout(header, entry, errors);
    aliases(header, entry, errors);
}

fn error(header: &Header, rule: Rule, attribute: &str, problem: String) -> Error {
    rule.error(format!("`{attribute}`: {problem}"))
        .at(header.span(attribute), "here")
}

fn entry_layout(header: &Header, entry: Callee, errors: &mut Vec<Error>) {
    const NAME: &str = "entry_computation_layout";
    let Some(layout) = &header.entry_layout else {
        return;
    };
    if layout.parameters.len() != entry.parameters.len() {
        let problem = format!(
            "expected {} parameters, found {}",
            entry.parameters.len(),
            layout.parameters.len()
        );
        errors.push(
            error(header, Rule::EntryLayout, NAME, problem)
                .at(entry.computation.span.clone(), "the entry"),
        );
        return;
    }
    let mut compare = |number: Option<usize>, found: &Shape, actual: &Instruction| {
        let problem = match shapes::well_formed(found) {
            _ if !found.compatible(&actual.shape) => {
                format!("expected {}, found {found}", actual.shape)
            }
            // A flaw that the instruction shares is reported there.
            Err((_, problem)) if *found != actual.shape => problem,
            _ => return,
        };
        let part = number.map_or("the result".to_owned(), |number| {
            format!("parameter {number}")
        });
        let error = error(
            header,
            Rule::EntryLayout,
            NAME,
            format!("{part}: {problem}"),
        );
        errors.push(error.at(actual.shape_span(), format!("{part} of the entry")));
    };
    layout
        .parameters
        .iter()
        .enumerate()
        .for_each(|(number, found)| compare(Some(number), found, entry.parameter(number)));
    compare(None, &layout.result, entry.root());
}

fn parameter_part<'m>(entry: Callee<'m>, number: i64, index: &[i64]) -> Result<&'m Shape, String> {
    let known = usize::try_from(number)
        .ok()
        .filter(|&number| number < entry.parameters.len());
    let parameter = &entry
        .parameter(known.ok_or_else(|| format!("there is no parameter {number}"))?)
        .shape;
    parameter.at(index).ok_or_else(|| {
        format!(
            "parameter {number}, {parameter}, has no part {{{}}}",
            Joined(index, ",")
        )
    })
}

fn aliases(header: &Header, entry: Callee, errors: &mut Vec<Error>) {
    let mut given_up = FxHashSet::default();
    for alias in &header.aliases {
        let number = alias.parameter;
        let output = Joined(&alias.output_index, ",");
        let problem = match (
            entry.root().shape.at(&alias.output_index),
            parameter_part(entry, number, &alias.parameter_index),
        ) {
            (None, _) => format!(
                "the result, {}, has no part {{{output}}}",
                entry.root().shape
            ),
            (_, Err(problem)) => problem,
            _ if !given_up.insert((number, &alias.parameter_index)) => {
                format!("parameter {number} is reused twice")
            }
            (Some(result), Ok(parameter))
                if result.is_static()
                    && parameter.is_static()
                    && result.byte_size() != parameter.byte_size() =>
            {
                format!(
                    "result {{{output}}} reuses parameter {number}: expected the size of \
                     {parameter}, found {result}"
                )
            }
            _ => continue,
        };
        errors.push(error(header, Rule::Alias, "input_output_alias", problem));
    }
    for (number, index) in &header.donors {
        let problem = match parameter_part(entry, *number, index) {
            Err(problem) => problem,
            Ok(_) if given_up.contains(&(*number, index)) => {
                format!("parameter {number} has an alias already")
            }
            Ok(_) => continue,
        };
        errors.push(error(header, Rule::Alias, "buffer_donor", problem));
    }
}
