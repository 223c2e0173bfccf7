//! Loops, branches and asynchronous regions. What a region captures is passed to its computation.

use rustc_hash::FxHashSet;

use super::{ImportedResults, Importer, Scope};
use crate::hlo::{InstrId, Instruction, Opcode, Shape, attr};
use crate::stablehlo::tree::{MlirAttr, Op, Region, ValueId};
use crate::support::error::Result;

impl<'m> Importer<'m> {
    /// The values from outside that regions use. A splat is left out: it is made again inside,
    /// where XLA can see it.
    fn captures(&self, regions: &[Region]) -> Vec<ValueId> {
        let mut seen = FxHashSet::default();
        let mut captured = Vec::new();
        for region in regions {
            seen.extend(region.values());
            for op in &region.ops {
                op.walk(&mut |op| {
                    captured.extend(op.operands.iter().filter(|&&value| seen.insert(value)));
                    seen.extend(
                        op.results
                            .iter()
                            .copied()
                            .chain(op.regions.iter().flat_map(Region::values)),
                    );
                });
            }
        }
        let is_splat = |op: &&Op| {
            let is_small = |value: &MlirAttr| matches!(value, MlirAttr::Dense(dense) if dense.is_splat() || dense.ty.dims.is_empty());
            op.kind() == "constant" && op.attrs.get("value").is_some_and(is_small)
        };
        captured.retain(|value| !self.definitions.get(value).is_some_and(is_splat));
        captured
    }

    /// A scope whose one parameter holds `values`.
    fn packed_scope(&self, op: &Op, name: &str, values: &[ValueId]) -> Result<Scope> {
        let mut scope = Scope::new(name);
        let parameter = scope.add(Instruction::parameter(
            0,
            Shape::one_or_tuple(self.shapes(op, values)?),
        ));
        scope.bind(values, parameter);
        Ok(scope)
    }

    pub(super) fn while_loop(
        &mut self,
        op: &'m Op,
        mut state: Vec<InstrId>,
        scope: &mut Scope,
    ) -> Result<ImportedResults> {
        let captured = self.captures(&op.regions);
        state.extend(self.values(op, &captured, scope)?);
        let initial = scope.pack(&state);
        let mut instruction = Instruction::new(Opcode::While, scope.shape(initial), [initial]);
        for (index, (name, key)) in [("condition", attr::CONDITION), ("body", attr::BODY)]
            .into_iter()
            .enumerate()
        {
            let region = op.region(index)?;
            let mut inner =
                self.packed_scope(op, name, &[region.values(), captured.clone()].concat())?;
            let mut results = self.body(region, &mut inner)?;
            if name == "body" {
                results.extend(self.values(op, &captured, &mut inner)?);
            }
            instruction.set(key, self.finish(inner, &results));
        }
        let last = scope.add(instruction);
        Ok(if captured.is_empty() {
            ImportedResults::Packed(last)
        } else {
            ImportedResults::Each(scope.unpack(last, state.len()))
        })
    }

    pub(super) fn conditional(
        &mut self,
        op: &'m Op,
        selector: InstrId,
        scope: &mut Scope,
    ) -> Result<InstrId> {
        let mut operands = vec![selector];
        let mut branches = Vec::new();
        for region in &op.regions {
            let captured = self.captures(std::slice::from_ref(region));
            let passed = self.values(op, &captured, scope)?;
            operands.push(scope.pack(&passed));
            let mut inner = self.packed_scope(op, "branch", &captured)?;
            let results = self.body(region, &mut inner)?;
            branches.push(self.finish(inner, &results));
        }
        let conditional = Instruction::new(Opcode::Conditional, self.result_shape(op)?, operands);
        Ok(scope.add(conditional.with(attr::BRANCH_COMPUTATIONS, branches)))
    }

    pub(super) fn async_start(
        &mut self,
        op: &'m Op,
        mut operands: Vec<InstrId>,
        scope: &mut Scope,
    ) -> Result<InstrId> {
        let captured = self.captures(&op.regions);
        operands.truncate(op.region(0)?.arguments.len());
        operands.extend(self.values(op, &captured, scope)?);
        let called = self.region(op, 0, "async", &captured)?;
        let signature = self.out[called].signature();
        let shape = Shape::tuple([Shape::tuple(signature.parameters), signature.result]);
        Ok(scope
            .add(Instruction::new(Opcode::AsyncStart, shape, operands).with(attr::CALLS, called)))
    }
}
