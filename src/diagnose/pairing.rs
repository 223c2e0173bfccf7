//! Which parameter or result of one program stands for which of another.

use crate::backends::Port;
use crate::exec::{Inputs, Outcome, Program};
use crate::support::error::{Error, Result};
use crate::tensor::{self, ArrayName, Tensor};

/// The arguments of two programs. Parameters of the same name get the same array, and the rest are
/// paired in order. A captured function keeps its own constants, which are part of it.
pub fn shared_arguments(old: &Program, new: &Program, inputs: &Inputs) -> Result<[Vec<Tensor>; 2]> {
    let is_shared = |port: &Port| !(port.is_jax_constant && new.has_captured_arguments());
    let [ours, theirs] = [old, new].map(|program| {
        let ports = program
            .signature
            .parameters
            .iter()
            .filter(|port| is_shared(port));
        Vec::from_iter(ports.map(|port| port.whole(program.signature.grid)))
    });
    let [old_file, new_file] = [old, new].map(|program| program.source.name());
    let unlike = |message| {
        Err(Error::input(message).with_help(
            "both sides get the same inputs; `xlatool bench` times modules that take different \
             ones",
        ))
    };
    if ours.len() != theirs.len() {
        let (ours, theirs) = (ours.len(), theirs.len());
        return unlike(format!(
            "{old_file} takes {ours} parameters, and {new_file} takes {theirs}"
        ));
    }
    let names = [&ours, &theirs].map(|ports| Vec::from_iter(ports.iter().map(Port::names)));
    let order = tensor::pair_by_name(&names[0], &names[1]);
    for (port, &index) in theirs.iter().zip(&order) {
        let twin = &ours[index];
        if port.ty() != twin.ty() {
            return unlike(format!(
                "parameter {index} is {} in {old_file}, and {} in {new_file}",
                twin.ty(),
                port.ty()
            ));
        }
        if inputs.given.has_names() && port.names().contradicts(twin.names()) {
            let (ours, theirs) = (twin.names(), port.names());
            return Err(Error::input(format!(
                "{old_file} takes `{ours}` where {new_file} takes `{theirs}`"
            ))
            .with_help(
                "give them the same name, or give the arrays in order with a bare --input each",
            ));
        }
    }
    // Either side's constants need values.
    let arguments = inputs.resolve(std::slice::from_ref(old))?;
    let is_new_constant =
        |(port, &index): (&Port, &usize)| port.is_jax_constant && !ours[index].is_jax_constant;
    if theirs.iter().zip(&order).any(is_new_constant) {
        inputs.resolve(std::slice::from_ref(new))?;
    }
    let shared = arguments.iter().zip(&old.signature.parameters);
    let shared = Vec::from_iter(shared.filter(|(_, port)| is_shared(port)));
    let mut paired = order.iter().map(|&index| shared[index].0);
    let own = new.recorded_arguments()?;
    let ports = new.signature.parameters.iter().enumerate();
    let reordered = ports.filter_map(|(index, port)| match is_shared(port) {
        true => paired.next().cloned(),
        false => own.get(index).cloned(),
    });
    let reordered = reordered.collect();
    Ok([arguments, reordered])
}

/// The old run's results, in the order of the new run's.
pub(super) fn counterparts(old: &Outcome, new: &Outcome) -> Vec<Tensor> {
    let (names, arrays): (Vec<ArrayName<'_>>, Vec<&Tensor>) = old.arrays().unzip();
    let new_names = Vec::from_iter(new.arrays().map(|(name, _)| name));
    if names.len() != new_names.len() {
        return arrays.into_iter().cloned().collect();
    }
    let order = tensor::pair_by_name(&names, &new_names);
    order
        .into_iter()
        .map(|index| arrays[index].clone())
        .collect()
}
