//! Replaces ops with sequences of StableHLO's.

use rustc_hash::FxHashMap;

use crate::hlo::numeric::FloatFormat;
use crate::stablehlo::tree::{
    Dense, Loc, MlirAttr, MlirModule, Op, TensorType, Type, ValueId, element_type,
};
use crate::support::error::Result;

/// Builds an op's replacement and gives its results, or gives `None` to keep the op.
pub type Rule<'r> = dyn FnMut(&mut Builder, &mut Op) -> Result<Option<Vec<ValueId>>> + 'r;

#[derive(Default)]
pub struct Builder {
    types: Vec<Type>,
    /// The region that is being made.
    pub ops: Vec<Op>,
    renamed: FxHashMap<ValueId, ValueId>,
    /// The values that are one known integer.
    integers: FxHashMap<ValueId, i64>,
    /// Those of the op that is being replaced.
    location: Loc,
    offset: Option<usize>,
}

/// Changes the types of all values and functions. `change` gives `None` for one that stays.
pub fn retype(module: &mut MlirModule, change: &dyn Fn(&Type) -> Option<Type>) {
    fn visit(ty: &mut Type, change: &dyn Fn(&Type) -> Option<Type>) {
        match ty {
            Type::Tuple(parts) => parts.iter_mut().for_each(|part| visit(part, change)),
            Type::Function(inputs, results) => {
                let parts = inputs.iter_mut().chain(results);
                parts.for_each(|part| visit(part, change));
            }
            _ => *ty = change(ty).unwrap_or_else(|| ty.clone()),
        }
    }
    module.types.iter_mut().for_each(|ty| visit(ty, change));
    for (_, attr) in module.ops.iter_mut().flat_map(|op| &mut op.attrs.0) {
        if let MlirAttr::Type(signature) = attr {
            visit(signature, change);
        }
    }
}

/// Shows `rule` each op, after the ops in its regions.
pub fn rewrite(module: &mut MlirModule, rule: &mut Rule) -> Result<()> {
    let mut builder = Builder {
        types: std::mem::take(&mut module.types),
        ..Builder::default()
    };
    builder.region(&mut module.ops, rule)?;
    module.types = builder.types;
    Ok(())
}

impl Builder {
    fn region(&mut self, ops: &mut Vec<Op>, rule: &mut Rule) -> Result<()> {
        let outer = std::mem::take(&mut self.ops);
        for mut op in std::mem::take(ops) {
            for operand in &mut op.operands {
                *operand = self.renamed.get(operand).copied().unwrap_or(*operand);
            }
            for region in &mut op.regions {
                self.region(&mut region.ops, rule)?;
            }
            (self.location, self.offset) = (op.location, op.offset);
            match rule(self, &mut op)? {
                Some(results) => self.renamed.extend(op.results.into_iter().zip(results)),
                None => self.ops.push(op),
            }
        }
        *ops = std::mem::replace(&mut self.ops, outer);
        Ok(())
    }

    /// `None` for a value that is no ranked tensor.
    pub fn tensor(&self, value: ValueId) -> Option<TensorType> {
        self.types[value.0 as usize].as_tensor().cloned()
    }

    pub fn integer(&self, value: ValueId) -> Option<i64> {
        self.integers.get(&value).copied()
    }

    pub fn value(&mut self, ty: TensorType) -> ValueId {
        self.types.push(Type::Tensor(ty));
        ValueId(self.types.len() as u32 - 1)
    }

    /// Adds an op of StableHLO that has one result.
    pub fn add<const N: usize>(
        &mut self,
        kind: &str,
        operands: &[ValueId],
        ty: TensorType,
        attrs: [(&str, MlirAttr); N],
    ) -> ValueId {
        let result = self.value(ty);
        self.ops.push(Op {
            attrs: attrs.into_iter().collect(),
            location: self.location,
            offset: self.offset,
            ..Op::new(
                &format!("stablehlo.{kind}"),
                operands.to_vec(),
                vec![result],
            )
        });
        result
    }

    /// An op whose result has the type of its last operand.
    pub fn elementwise(&mut self, kind: &str, operands: &[ValueId]) -> Option<ValueId> {
        let ty = self.tensor(*operands.last()?)?;
        Some(self.add(kind, operands, ty, []))
    }

    /// `kind` is `convert` or `bitcast_convert`.
    pub fn change_element(&mut self, kind: &str, value: ValueId, element: &str) -> Option<ValueId> {
        let from = self.tensor(value)?;
        if from.element == element {
            return Some(value);
        }
        let element = element.to_owned();
        Some(self.add(kind, &[value], TensorType { element, ..from }, []))
    }

    pub fn convert(&mut self, value: ValueId, element: &str) -> Option<ValueId> {
        self.change_element("convert", value, element)
    }

    pub fn reshape(&mut self, value: ValueId, dims: &[i64]) -> Option<ValueId> {
        let ty = TensorType::new(dims, &self.tensor(value)?.element);
        Some(self.add("reshape", &[value], ty, []))
    }

    pub fn compare(&mut self, direction: &str, left: ValueId, right: ValueId) -> Option<ValueId> {
        let ty = TensorType::new(self.tensor(left)?.dims, "i1");
        let name = "comparison_direction";
        Some(self.add(
            "compare",
            &[left, right],
            ty,
            [(name, MlirAttr::case(name, direction))],
        ))
    }

    /// One value stands for all.
    pub fn integers(&mut self, ty: TensorType, values: &[i64]) -> ValueId {
        let dense = MlirAttr::Dense(Dense::from_ints(ty.clone(), values));
        let is_scalar = ty.dims.is_empty();
        let constant = self.add("constant", &[], ty, [("value", dense)]);
        if let (true, &[only]) = (is_scalar, values) {
            self.integers.insert(constant, only);
        }
        constant
    }

    /// One value stands for all.
    pub fn floats(&mut self, ty: TensorType, values: &[f64]) -> Option<ValueId> {
        let element = element_type(&ty.element)?;
        let format = FloatFormat::of(element)?;
        let bytes = |&value: &f64| {
            let bits = format.encode(value).to_le_bytes();
            bits.into_iter().take(element.byte_width())
        };
        let data = values.iter().flat_map(bytes).collect();
        let dense = MlirAttr::Dense(Dense {
            ty: ty.clone(),
            data,
        });
        Some(self.add("constant", &[], ty, [("value", dense)]))
    }
}
