//! Replaces chosen CHLO ops with upstream's expansion of them into StableHLO.
//!
//! Only those ops go through MLIR, each in a function of its own, so the rest of the
//! module keeps its places in the user's text.

use rustc_hash::FxHashMap;

use super::input::Input;
use super::jaxlib::read_with_any;
use super::refine::{self, Specialization};
use super::tree::{MlirAttr, MlirModule, Op, Region, Type, ValueId};
use crate::support::error::Result;

const PIPELINE: &str = "func.func(chlo-legalize-to-stablehlo,canonicalize)";

pub fn expand(mut module: MlirModule, chosen: impl Fn(&Op) -> bool) -> Result<MlirModule> {
    let mut samples = MlirModule {
        types: module.types.clone(),
        locations: module.locations.clone(),
        ..MlirModule::default()
    };
    let mut found = Vec::new();
    collect(&module.ops, &chosen, &mut found);
    if found.is_empty() {
        return Ok(module);
    }
    for (index, op) in found.iter().enumerate() {
        let function = wrap(op, index, &mut samples);
        samples.ops.push(function);
    }
    let mut expanded = Input::with_module(samples, |input| read_with_any(input, PIPELINE))?;
    let mut bodies = Vec::new();
    for (function, op) in std::mem::take(&mut expanded.ops).into_iter().zip(found) {
        expanded.ops = vec![function];
        // Broadcasting ops leave computations on shapes behind.
        let refined =
            expanded.any(|op| !op.name.starts_with("stablehlo.") && !op.name.starts_with("func."));
        let refined = refined
            .then(|| refine::refine(&expanded, &Specialization::default()).ok())
            .flatten();
        let result = refined.as_ref().unwrap_or(&expanded);
        if result.any(|inner| inner.name == op.name) {
            return Err(op.error("cannot be expanded into StableHLO"));
        }
        bodies.push(absorb(
            result.ops[0].region(0)?,
            result,
            op,
            &mut module.types,
        ));
    }
    let mut splicer = Splicer {
        bodies: bodies.into_iter(),
        renamed: FxHashMap::default(),
    };
    splicer.ops(&mut module.ops, &chosen);
    Ok(module)
}

/// In the order of the text, without looking inside a chosen op.
fn collect<'m>(ops: &'m [Op], chosen: &impl Fn(&Op) -> bool, found: &mut Vec<&'m Op>) {
    for op in ops {
        if chosen(op) {
            found.push(op);
        } else {
            op.regions
                .iter()
                .for_each(|region| collect(&region.ops, chosen, found));
        }
    }
}

fn wrap(op: &Op, index: usize, samples: &mut MlirModule) -> Op {
    let types = samples.types_of(&op.operands);
    let arguments: Vec<_> = types
        .iter()
        .map(|ty| samples.add_value(ty.clone()))
        .collect();
    let ops = vec![
        Op {
            operands: arguments.clone(),
            ..op.clone()
        },
        Op::new("func.return", op.results.clone(), Vec::new()),
    ];
    let mut function = Op::new("func.func", Vec::new(), Vec::new());
    function
        .attrs
        .set("sym_name", MlirAttr::string(format!("op{index}")));
    function.attrs.set(
        "function_type",
        MlirAttr::Type(Type::Function(types, samples.types_of(&op.results))),
    );
    function.regions.push(Region {
        arguments: arguments.into_iter().map(|value| (value, None)).collect(),
        ops,
    });
    function
}

/// A copy of an expansion's body with values of the module that `types` belongs to, placed at `op`.
fn absorb(body: &Region, from: &MlirModule, op: &Op, types: &mut Vec<Type>) -> Region {
    fn visit(region: &mut Region, at: &Op, rename: &mut impl FnMut(&mut ValueId)) {
        for (argument, location) in &mut region.arguments {
            rename(argument);
            *location = None;
        }
        for op in &mut region.ops {
            (op.location, op.offset) = (at.location, at.offset);
            op.operands
                .iter_mut()
                .chain(&mut op.results)
                .for_each(&mut *rename);
            op.regions
                .iter_mut()
                .for_each(|region| visit(region, at, rename));
        }
    }
    let mut copy = body.clone();
    let mut renamed = FxHashMap::default();
    visit(&mut copy, op, &mut |value| {
        *value = *renamed.entry(*value).or_insert_with(|| {
            types.push(from.type_of(*value).clone());
            ValueId(types.len() as u32 - 1)
        });
    });
    copy
}

struct Splicer {
    bodies: std::vec::IntoIter<Region>,
    renamed: FxHashMap<ValueId, ValueId>,
}

impl Splicer {
    fn ops(&mut self, ops: &mut Vec<Op>, chosen: &dyn Fn(&Op) -> bool) {
        for mut op in std::mem::take(ops) {
            op.operands
                .iter_mut()
                .for_each(|value| *value = self.renamed.get(value).copied().unwrap_or(*value));
            let Some(mut body) = chosen(&op).then(|| self.bodies.next()).flatten() else {
                op.regions
                    .iter_mut()
                    .for_each(|region| self.ops(&mut region.ops, chosen));
                ops.push(op);
                continue;
            };
            self.renamed
                .extend(body.values().into_iter().zip(op.operands));
            self.ops(&mut body.ops, &|_| false);
            self.renamed.extend(
                op.results
                    .into_iter()
                    .zip(body.ops.pop().unwrap_or_default().operands),
            );
            ops.append(&mut body.ops);
        }
    }
}
