//! HLO to StableHLO.
//!
//! Invariant: the module has been verified.
//! Invariant: tuples are flattened, as StableHLO's control flow demands: an instruction
//! stands for the list of its leaves. Only custom calls see tuples again.

mod annotations;
mod calls;
mod ops;
mod rewrites;
mod shardy;

use rustc_hash::{FxHashMap, FxHashSet};

use super::shapes::type_of;
use crate::hlo::{self, CompId, InstrId, Instruction, Opcode, Shape};
use crate::stablehlo::tree::{Loc, MlirAttr, MlirAttrs, MlirModule, Op, Region, Type, ValueId};
use crate::support::error::{Error, Result};

pub fn export(module: &hlo::Module) -> Result<MlirModule> {
    module.check_listed_devices(|_| true)?;
    let mut exporter = Exporter {
        module,
        out: Default::default(),
        functions: Default::default(),
        names: Default::default(),
        locations: Default::default(),
        meshes: shardy::meshes(module),
        depth: 0,
    };
    exporter.function(module.entry_id())?;
    // The entry was finished last, and reads best first.
    exporter.out.ops.rotate_right(1);
    exporter.out.ops.splice(..0, exporter.mesh_ops()?);
    exporter.annotate_module()?;
    Ok(exporter.out)
}

struct Exporter<'m> {
    module: &'m hlo::Module,
    out: MlirModule,
    functions: FxHashMap<CompId, String>,
    names: FxHashSet<String>,
    locations: FxHashMap<&'m hlo::Metadata, Loc>,
    /// Empty unless shardings are written as Shardy's.
    meshes: Vec<hlo::Mesh>,
    depth: usize,
}

/// An instruction being exported, and the ops made for it so far.
struct Site<'m> {
    instruction: &'m Instruction,
    /// The leaves of each operand; for a `get-tuple-element`, only those that it takes.
    operands: Vec<Vec<ValueId>>,
    ops: Vec<Op>,
}

impl Site<'_> {
    fn error(&self, problem: impl std::fmt::Display) -> Error {
        error(self.instruction, problem)
    }
}

fn error(instruction: &Instruction, problem: impl std::fmt::Display) -> Error {
    let error = Error::input(format!(
        "the `{}` named {} {problem}",
        instruction.opcode_name(),
        instruction.name()
    ));
    error.at(instruction.opcode_span(), "")
}

/// `None` for all of them. Copying a wide tuple for each of its elements would be quadratic.
fn used_leaves(instruction: &Instruction, operand: &Shape) -> Option<std::ops::Range<usize>> {
    if instruction.opcode != Opcode::GetTupleElement {
        return None;
    }
    operand.leaves_at(&[instruction.tuple_index().unwrap_or(0)])
}

fn ty(instruction: &Instruction, shape: &Shape) -> Result<Type> {
    type_of(shape).ok_or_else(|| {
        error(
            instruction,
            format_args!("has the shape {shape}, which has no counterpart in StableHLO"),
        )
    })
}

impl<'m> Exporter<'m> {
    fn leaves(&mut self, instruction: &Instruction, shape: &Shape) -> Result<Vec<ValueId>> {
        shape
            .leaves()
            .into_iter()
            .map(|leaf| Ok(self.out.add_value(ty(instruction, leaf)?)))
            .collect()
    }

    /// Appends an op with a result for each leaf of `shape`. A name without a dialect is
    /// StableHLO's.
    fn emit(
        &mut self,
        site: &mut Site,
        name: &str,
        operands: Vec<ValueId>,
        attrs: MlirAttrs,
        shape: &Shape,
    ) -> Result<Vec<ValueId>> {
        let name = if name.contains('.') {
            name.to_owned()
        } else {
            format!("stablehlo.{name}")
        };
        let results = self.leaves(site.instruction, shape)?;
        site.ops.push(Op {
            attrs,
            ..Op::new(&name, operands, results.clone())
        });
        Ok(results)
    }

    fn function(&mut self, id: CompId) -> Result<String> {
        if let Some(name) = self.functions.get(&id) {
            return Ok(name.clone());
        }
        let is_entry = id == self.module.entry_id();
        let stem = if is_entry {
            "main"
        } else {
            &self.module[id].name
        };
        let numbered = (1..).map(|number| format!("{stem}_{number}"));
        let name = std::iter::once(stem.to_owned())
            .chain(numbered)
            .find(|name| !self.names.contains(name))
            .unwrap_or_default();
        self.names.insert(name.clone());
        self.functions.insert(id, name.clone());
        let body = self.region(id, None, "func.return")?;
        let signature = Type::Function(
            self.out.types_of(&body.values()),
            self.out.types_of(body.returned()),
        );
        let mut function = Op {
            regions: vec![body],
            ..Op::new("func.func", Vec::new(), Vec::new())
        };
        function.attrs.set("sym_name", MlirAttr::string(&name));
        function.attrs.set(
            "sym_visibility",
            MlirAttr::string(if is_entry { "public" } else { "private" }),
        );
        function
            .attrs
            .set("function_type", MlirAttr::Type(signature));
        self.annotate_function(id, &mut function)?;
        self.out.ops.push(function);
        Ok(name)
    }

    /// A computation as a region. With `captured`, those values stand for its one parameter and it
    /// has no arguments.
    fn region(
        &mut self,
        id: CompId,
        captured: Option<&[ValueId]>,
        terminator: &str,
    ) -> Result<Region> {
        let computation = &self.module[id];
        let mut region = Region::default();
        self.depth += 1;
        if self.depth > crate::stablehlo::DEEPEST_NESTING {
            return Err(Error::input(format!(
                "the computation {} lies too deep in calls: conversion to StableHLO goes {} deep",
                computation.name,
                crate::stablehlo::DEEPEST_NESTING
            ))
            .with_help("flatten the calls first, with `xlatool opt --passes inline`"));
        }
        let mut values = vec![Vec::new(); computation.id_limit()];
        for id in computation.parameters() {
            let parameter = &computation[id];
            values[id.index()] = match captured {
                Some(captured) => captured.to_vec(),
                None => self.leaves(parameter, &parameter.shape)?,
            };
            let location = self.location(parameter);
            if captured.is_none() {
                region
                    .arguments
                    .extend(values[id.index()].iter().map(|&value| (value, location)));
            }
        }
        for id in computation
            .post_order()
            .into_iter()
            .filter(|&id| computation[id].opcode != Opcode::Parameter)
        {
            let instruction = &computation[id];
            let leaves_of = |&operand: &InstrId| {
                let all = &values[operand.index()];
                let used = used_leaves(instruction, &computation[operand].shape);
                used.and_then(|used| all.get(used)).unwrap_or(all).to_vec()
            };
            let operands = instruction.operands.iter().map(leaves_of).collect();
            let mut site = Site {
                instruction,
                operands,
                ops: Vec::new(),
            };
            values[id.index()] = self.instruction(&mut site, computation)?;
            self.annotate(&mut site)?;
            region.ops.append(&mut site.ops);
        }
        region.ops.push(Op::new(
            terminator,
            std::mem::take(&mut values[computation.root().index()]),
            Vec::new(),
        ));
        self.depth -= 1;
        Ok(region)
    }
}
