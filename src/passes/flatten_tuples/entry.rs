//! Flattens the entry's signature, and all that the header says about it. The order of the arrays
//! stays.

use super::boundary::{
    CallingConvention, flat, flat_sharding, flatten_signature, is_flat, leaf_shardings,
};
use crate::hlo::{Module, Shape, Signature};

pub fn flatten_entry(module: &mut Module) -> bool {
    let Signature { parameters, result } = module.entry_signature();
    if is_flat(&result) && !parameters.iter().any(Shape::is_tuple) {
        return false;
    }
    flatten_signature(module.entry_mut(), CallingConvention::TimeStatistics);

    let header = &mut module.header;
    let all = Shape::tuple(parameters.iter().cloned());
    let new_number =
        |number: i64, index: &[i64]| all.leaves_before(&[&[number], index].concat()) as i64;
    // A whole tuple has no memory of its own to give.
    let is_leaf = |shape: Option<&Shape>| shape.is_some_and(|shape| !shape.is_tuple());
    header
        .aliases
        .retain(|alias| is_leaf(result.at(&alias.output_index)));
    let has_many_results = flat(&result).is_tuple();
    for alias in &mut header.aliases {
        alias.parameter = new_number(alias.parameter, &std::mem::take(&mut alias.parameter_index));
        alias.output_index = Vec::from_iter(
            has_many_results.then(|| result.leaves_before(&alias.output_index) as i64),
        );
    }
    header.donors.retain(|(number, index)| {
        is_leaf(all.at(&[*number]).and_then(|parameter| parameter.at(index)))
    });
    header
        .donors
        .iter_mut()
        .for_each(|(number, index)| *number = new_number(*number, &std::mem::take(index)));

    let may_propagate = &mut header.allow_spmd_sharding_propagation_to_parameters;
    if may_propagate.len() == parameters.len() {
        let each = may_propagate
            .iter()
            .zip(&parameters)
            .flat_map(|(&may, shape)| vec![may; shape.leaves().len()]);
        *may_propagate = each.collect();
    }
    let shardings = header.spmd_parameter_shardings.iter().zip(&parameters);
    header.spmd_parameter_shardings = shardings
        .flat_map(|(sharding, shape)| leaf_shardings(sharding, shape))
        .collect();
    header.spmd_output_sharding = header
        .spmd_output_sharding
        .take()
        .and_then(|of| flat_sharding(&of, &result));
    header.entry_layout = Some(Signature {
        parameters: all.leaves().into_iter().cloned().collect(),
        result: flat(&result),
    });
    true
}
