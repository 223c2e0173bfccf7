//! What callers see of a module's entry, which a trip through HLO must keep.

use super::tree::{Loc, Location, MlirAttr, MlirAttrs, MlirModule, Op, Type};
use crate::support::error::{Error, Result};

/// The types of the entry's parameters.
pub(super) fn parameters(module: &MlirModule) -> Result<Vec<Type>> {
    Ok(module.types_of(&module.entry()?.region(0)?.values()))
}

pub(super) fn results(module: &MlirModule) -> Result<Vec<Type>> {
    let end = module.entry()?.region(0)?.ops.last();
    Ok(end.map_or(Vec::new(), |end| module.types_of(&end.operands)))
}

/// Whether a caller of one can call the other.
pub(super) fn is_same(first: &MlirModule, second: &MlirModule) -> Result<bool> {
    let devices = |module: &MlirModule| module.attrs.int("mhlo.num_partitions").unwrap_or(1);
    Ok(parameters(first)? == parameters(second)?
        && results(first)? == results(second)?
        && devices(first) == devices(second))
}

/// Copies the names of the entry's parameters and results, and the other attributes of JAX's that
/// HLO has no place for.
pub(super) fn copy_names(original: &MlirModule, module: &mut MlirModule) -> Result<()> {
    let old = original.entry()?;
    let counts = |module| Ok::<_, Error>([parameters(module)?.len(), results(module)?.len()]);
    let lengths = counts(original)?;
    if lengths != counts(module)? {
        return Ok(());
    }
    copy_attributes(&original.attrs, &mut module.attrs);
    let mut name = |location: Loc| match original.locations.get(location? as usize)? {
        Location::Name(name, _) => module.add_location(Location::Name(name.clone(), None)),
        _ => None,
    };
    let arguments = old.region(0)?.arguments.iter();
    let names: Vec<Loc> = arguments.map(|&(_, location)| name(location)).collect();
    let symbol = module.entry()?.symbol().to_owned();
    let is_entry = |op: &&mut Op| op.name == "func.func" && op.symbol() == symbol;
    let Some(new) = module.ops.iter_mut().find(is_entry) else {
        return Ok(());
    };
    for ((_, location), name) in new.regions[0].arguments.iter_mut().zip(names) {
        *location = name.or(*location);
    }
    for (list, length) in ["arg_attrs", "res_attrs"].into_iter().zip(lengths) {
        let merged = (0..length).map(|index| {
            let mut attrs = new.attrs_of(list, index).cloned().unwrap_or_default();
            if let Some(old) = old.attrs_of(list, index) {
                copy_attributes(old, &mut attrs);
            }
            MlirAttr::Dict(attrs)
        });
        let merged = MlirAttr::List(merged.collect());
        new.attrs.set(list, merged);
    }
    Ok(())
}

fn copy_attributes(from: &MlirAttrs, to: &mut MlirAttrs) {
    for (name, value) in from.iter() {
        // HLO carries donations itself.
        if name.starts_with("jax.") && name != "jax.buffer_donor" {
            to.set(name, value.clone());
        }
    }
}
