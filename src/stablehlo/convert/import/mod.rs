//! StableHLO to HLO.
//!
//! Invariant: MLIR has verified the module, so StableHLO's own ops have the operands,
//! attributes and regions that their definitions demand. Ops of other dialects may not.

mod annotations;
mod calls;
mod control;
mod ops;
mod reshaping;
mod sharding;

use rustc_hash::FxHashMap;

use super::shapes::shape_of;
use crate::hlo::{self, CompId, Computation, InstrId, Instruction, Mesh, MeshAxis, Opcode, Shape};
use crate::stablehlo::tree::{MlirModule, Op, Region, ValueId};
use crate::support::error::Result;

/// Whether upstream's expansion has to replace an op first. HLO's newest opcodes are avoided, as
/// older plugins lack them.
pub fn needs_expanding(op: &Op) -> bool {
    let is_native = matches!(
        op.kind(),
        "chlo.erf" | "chlo.top_k" | "chlo.ragged_dot" | "chlo.constant"
    );
    op.name.starts_with("chlo.") && !is_native && !crate::stablehlo::newer::is_unknown(&op.name)
}

pub fn import(module: &MlirModule) -> Result<hlo::Module> {
    let mut definitions = FxHashMap::default();
    module.ops.iter().for_each(|op| {
        op.walk(&mut |op| definitions.extend(op.results.iter().map(|&result| (result, op))))
    });
    let mut importer = Importer {
        module,
        symbols: module.ops.iter().map(|op| (op.symbol(), op)).collect(),
        definitions,
        functions: FxHashMap::default(),
        manual_axes: Vec::new(),
        keeps_meshes: sharding::is_beyond_gspmd(module),
        depth: 0,
        out: hlo::Module::new(module.attrs.text("sym_name").unwrap_or("main")),
    };
    let entry = module.entry()?;
    let id = importer.function(entry)?;
    importer.out.set_entry(id);
    importer.annotate_entry(entry)?;
    Ok(importer.out)
}

struct Importer<'m> {
    module: &'m MlirModule,
    symbols: FxHashMap<&'m str, &'m Op>,
    definitions: FxHashMap<ValueId, &'m Op>,
    /// Each function's computation, for each set of manual axes; `None` while it is being made.
    functions: FxHashMap<(&'m str, Vec<MeshAxis>), Option<CompId>>,
    /// The axes along which the current op is inside a `sdy.manual_computation`.
    manual_axes: Vec<MeshAxis>,
    /// Shardings stay over their meshes, as Shardy reads them, since tiles would not do.
    keeps_meshes: bool,
    depth: usize,
    out: hlo::Module,
}

/// A computation being made.
struct Scope {
    computation: Computation,
    values: FxHashMap<ValueId, InstrId>,
}

impl Scope {
    fn new(name: &str) -> Self {
        Self {
            computation: Computation::new(name),
            values: FxHashMap::default(),
        }
    }

    fn add(&mut self, instruction: Instruction) -> InstrId {
        self.computation.add(instruction)
    }

    fn shape(&self, id: InstrId) -> Shape {
        self.computation[id].shape.clone()
    }

    /// One value as it is, and any other number as a tuple.
    fn pack(&mut self, ids: &[InstrId]) -> InstrId {
        if let [only] = ids {
            *only
        } else {
            self.computation.add_tuple(ids)
        }
    }

    /// The reverse of [`Scope::pack`].
    fn unpack(&mut self, id: InstrId, count: usize) -> Vec<InstrId> {
        if count == 1 {
            vec![id]
        } else {
            (0..count)
                .map(|index| self.computation.add_element(id, index))
                .collect()
        }
    }

    fn bind(&mut self, values: &[ValueId], packed: InstrId) {
        let ids = self.unpack(packed, values.len());
        self.values.extend(values.iter().copied().zip(ids));
    }
}

impl<'m> Importer<'m> {
    fn shapes(&self, op: &Op, values: &[ValueId]) -> Result<Vec<Shape>> {
        let shape = |&value| {
            let ty = self.module.type_of(value);
            shape_of(ty).ok_or_else(|| {
                op.error(format_args!(
                    "has the type {ty}, which has no counterpart in HLO"
                ))
            })
        };
        values.iter().map(shape).collect()
    }

    /// The shape of the instruction that stands for all of an op's results.
    fn result_shape(&self, op: &Op) -> Result<Shape> {
        self.shapes(op, &op.results).map(Shape::one_or_tuple)
    }

    fn mesh(&self, name: &str) -> Option<Mesh> {
        crate::stablehlo::sdy::mesh::find(self.module, name)
    }

    fn callee(&mut self, op: &Op, name: Option<&str>) -> Result<CompId> {
        let function = name
            .and_then(|name| self.symbols.get(name))
            .filter(|symbol| symbol.name == "func.func");
        self.function(function.ok_or_else(|| op.error("names no function"))?)
    }

    fn function(&mut self, function: &'m Op) -> Result<CompId> {
        let key = (function.symbol(), self.manual_axes.clone());
        if let Some(made) = self.functions.get(&key) {
            return made.ok_or_else(|| {
                function.error(format_args!("@{} calls itself, which HLO cannot", key.0))
            });
        }
        self.functions.insert(key.clone(), None);
        let id = self.region(function, 0, key.0, &[])?;
        self.annotate_function(function, id)?;
        self.functions.insert(key, Some(id));
        Ok(id)
    }

    /// A computation with a parameter for each of a region's arguments, then for each of
    /// `captured`.
    fn region(
        &mut self,
        op: &'m Op,
        index: usize,
        name: &str,
        captured: &[ValueId],
    ) -> Result<CompId> {
        let region = op.region(index)?;
        let mut scope = Scope::new(name);
        let parameters = region
            .arguments
            .iter()
            .copied()
            .chain(captured.iter().map(|&value| (value, None)));
        for (number, (value, location)) in parameters.enumerate() {
            let mut parameter =
                Instruction::parameter(number, self.shapes(op, &[value])?.remove(0));
            self.name_parameter(&mut parameter, number, location);
            let id = scope.add(parameter);
            scope.values.insert(value, id);
        }
        let results = self.body(region, &mut scope)?;
        Ok(self.finish(scope, &results))
    }

    /// Imports a region's ops, and gives what it returns.
    fn body(&mut self, region: &'m Region, scope: &mut Scope) -> Result<Vec<InstrId>> {
        let Some((terminator, ops)) = region.ops.split_last() else {
            return Ok(Vec::new());
        };
        self.depth += 1;
        if self.depth > crate::stablehlo::DEEPEST_NESTING {
            return Err(terminator.error("lies too deep in calls"));
        }
        ops.iter().try_for_each(|op| self.op(op, scope))?;
        self.depth -= 1;
        self.values(terminator, &terminator.operands, scope)
    }

    fn finish(&mut self, mut scope: Scope, results: &[InstrId]) -> CompId {
        let root = scope.pack(results);
        scope.computation.set_root(root);
        // Constants that only regions used, and results that nothing takes out of a tuple.
        let users = scope.computation.users();
        let is_idle = |id, instruction: &Instruction| {
            id != root
                && users[id].is_empty()
                && matches!(
                    instruction.opcode,
                    Opcode::Constant | Opcode::GetTupleElement
                )
        };
        let kept = scope
            .computation
            .instructions()
            .filter(|&(id, each)| !is_idle(id, each))
            .map(|(id, _)| id)
            .collect();
        scope.computation.set_order(kept);
        self.out.add(scope.computation)
    }

    /// A value from outside the computation is computed again inside, where that needs no argument.
    fn values(&mut self, user: &Op, values: &[ValueId], scope: &mut Scope) -> Result<Vec<InstrId>> {
        let mut ids = Vec::new();
        for value in values {
            if !scope.values.contains_key(value) {
                let definition = self.definitions.get(value).filter(|op| {
                    is_repeatable(op) && self.depth < crate::stablehlo::DEEPEST_NESTING
                });
                let definition = definition.ok_or_else(|| {
                    user.error(
                        "uses a value from outside its region, which HLO allows only in `while`, \
                         `if` and `case`",
                    )
                })?;
                self.depth += 1;
                self.op(definition, scope)?;
                self.depth -= 1;
            }
            ids.push(scope.values[value]);
        }
        Ok(ids)
    }

    fn op(&mut self, op: &'m Op, scope: &mut Scope) -> Result<()> {
        let operands = self.values(op, &op.operands, scope)?;
        let first_new = scope.computation.ids().len();
        let made = self.instructions(op, operands, scope)?;
        self.annotate(op, &made, first_new, scope)?;
        let ids = match made {
            ImportedResults::Packed(id) => scope.unpack(id, op.results.len()),
            ImportedResults::Each(ids) if ids.len() >= op.results.len() => ids,
            ImportedResults::Each(_) => return Err(op.error("has too many results")),
        };
        scope.values.extend(op.results.iter().copied().zip(ids));
        Ok(())
    }
}

/// What stands for an op's results.
enum ImportedResults {
    /// As [`Scope::pack`] gives them.
    Packed(InstrId),
    Each(Vec<InstrId>),
}

fn is_repeatable(op: &Op) -> bool {
    let counterpart = super::counterparts::Counterpart::of_op(op.kind());
    op.kind().ends_with("constant")
        || (op.regions.is_empty()
            && counterpart.is_some_and(|counterpart| counterpart.opcode.is_pure()))
}
