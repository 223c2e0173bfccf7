//! The names that JAX gives a StableHLO entry's parameters and results.

use std::path::Path;

use crate::backends::{Port, ProgramSignature};
use crate::hlo::ElementType;
use crate::source::Source;
use crate::stablehlo::Type;
use crate::stablehlo::scan::{self, Aliases, Declaration};
use crate::support::error::Result;

/// Gives a dumped module's arrays the names in the StableHLO that it was made of. They are only a
/// convenience.
pub(super) fn lend_names(original: &Path, signature: &mut ProgramSignature) {
    if let Ok(named) = Source::read(original).and_then(|source| named_ports(source.text()?)) {
        copy_names(&named, signature);
    }
}

pub(super) fn copy_names(
    (parameters, results): &(Vec<Port>, Vec<Port>),
    signature: &mut ProgramSignature,
) {
    for (named, ports) in [
        (parameters, &mut signature.parameters),
        (results, &mut signature.results),
    ] {
        if named.len() != ports.len() {
            continue;
        }
        for (named, port) in named.iter().zip(ports) {
            port.jax_name = named.jax_name.clone().or(port.jax_name.take());
            port.is_jax_constant = named.is_jax_constant;
        }
    }
}

/// The entry's parameters and results with their names alone: of their types, only a token's is
/// right.
pub(super) fn named_ports(text: &str) -> Result<(Vec<Port>, Vec<Port>)> {
    let entry = scan::entry_function(text)?;
    let aliases = Aliases::new(text);
    Ok((
        unshaped(&entry.arguments, "arg", &aliases),
        unshaped(&entry.results, "out", &aliases),
    ))
}

pub(super) fn unshaped<'t>(
    values: &[Declaration<'t>],
    stem: &str,
    aliases: &Aliases<'t>,
) -> Vec<Port> {
    let port = |(index, value): (usize, &Declaration<'t>)| {
        let is_token = matches!(Type::read(aliases.resolve(value.of_type)), Ok(Type::Token));
        let element = if is_token {
            ElementType::Token
        } else {
            ElementType::Pred
        };
        Port {
            jax_name: value.jax_name(aliases),
            is_jax_constant: value.attribute("jax.const").is_some(),
            ..Port::new(format!("{stem}{index}"), element, Vec::new())
        }
    };
    values.iter().enumerate().map(port).collect()
}
