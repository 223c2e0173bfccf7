//! The entry function of a module that is refined: its arguments' shapes, their names, and the
//! platform's index.

use rustc_hash::FxHashMap;

use super::{Facts, Specialization, constant};
use crate::stablehlo::tree::{DYNAMIC, MlirAttr, MlirModule, Op, Type, ValueId};
use crate::support::error::{Error, Result};

/// An export's entry only calls the user's function, which alone has the arguments' names.
pub(super) fn name_arguments(functions: &mut [Op]) {
    let Some((entry, others)) = functions.split_last_mut() else {
        return;
    };
    let is_wrapped = |name: &str| name.starts_with("_wrapped_jax_export_main");
    let wrapped = others.iter().find(|function| is_wrapped(function.symbol()));
    let (Some(body), Some(inner)) = (
        entry.regions.first_mut(),
        wrapped.and_then(|it| it.regions.first()),
    ) else {
        return;
    };
    let call = (body.ops.iter()).find(|op| op.attrs.text("callee").is_some_and(is_wrapped));
    let operands = call.iter().flat_map(|call| call.operands.iter().copied());
    let names: FxHashMap<ValueId, _> = operands.zip(&inner.arguments).collect();
    for (value, location) in &mut body.arguments {
        *location = names.get(value).and_then(|(_, name)| *name).or(*location);
    }
}

pub fn is_platform_index(function: &Op, index: usize) -> bool {
    function
        .attrs_of("arg_attrs", index)
        .and_then(|attrs| attrs.text("jax.global_constant"))
        == Some("_platform_index")
}

pub(super) fn entry_facts(
    module: &MlirModule,
    entry: &Op,
    specialization: &Specialization,
) -> Result<Vec<Facts>> {
    let mut types = module.types_of(&entry.region(0)?.values());
    let mut facts = Vec::new();
    if let Some(index) = specialization.platform_index
        && is_platform_index(entry, 0)
    {
        facts.push((types.remove(0), Some(vec![index as i64])));
    }
    for (index, ty) in types.into_iter().enumerate() {
        let given = specialization.shapes.get(index).and_then(Option::as_ref);
        facts.push(match (given, &ty) {
            (Some(dims), Type::Tensor(tensor)) if ty.is_symbolic() && fits(dims, &tensor.dims) => {
                (Type::tensor(dims.clone(), &tensor.element), None)
            }
            _ if !ty.is_symbolic() => (ty, None),
            (Some(dims), _) => {
                return Err(Error::input(format!(
                    "argument {index} is {ty}, and its input has the shape {dims:?}"
                )));
            }
            (None, _) => {
                return Err(
                    Error::input(format!("argument {index} has the symbolic shape {ty}"))
                        .with_help("give its size with `--shape`, or run it with an `--input`"),
                );
            }
        });
    }
    Ok(facts)
}

pub(super) fn fits(dims: &[i64], declared: &[i64]) -> bool {
    dims.len() == declared.len()
        && dims
            .iter()
            .zip(declared)
            .all(|(&is, &said)| is >= 0 && [is, DYNAMIC].contains(&said))
}

pub(super) fn drop_platform_argument(main: &mut Op, types: &[Type], index: usize) {
    let (value, _) = main.regions[0].arguments.remove(0);
    if let Some(tensor) = types[value.0 as usize].as_tensor() {
        main.regions[0]
            .ops
            .insert(0, constant(value, tensor, &[index as i64]));
    }
    main.attrs.set(
        "arg_attrs",
        MlirAttr::List(main.attrs.items("arg_attrs")[1..].to_vec()),
    );
}
