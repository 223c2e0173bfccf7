//! Follows single floating-point numbers, since torch-mlir computes the length of a range with
//! them.
//!
//! Invariant: only an integer that comes of them is folded. The ops themselves stay.

use rustc_hash::FxHashMap;

use crate::hlo::numeric::{FloatFormat, little_endian};
use crate::stablehlo::tree::{MlirAttr, MlirModule, Op, TensorType, ValueId, element_type};

#[derive(Default)]
pub struct Fractions(FxHashMap<ValueId, f64>);

impl Fractions {
    /// Notes `op`'s result, if it follows from these and from the `integers` that are known.
    pub fn learn(
        &mut self,
        op: &Op,
        module: &MlirModule,
        integers: &FxHashMap<ValueId, Vec<i64>>,
    ) -> Option<()> {
        let &[result] = &op.results[..] else {
            return None;
        };
        let ty = module.type_of(result).as_tensor()?;
        // Narrower types are computed in a wider one, and would round differently here.
        let is_single = ty.element_count() == Some(1) && matches!(&*ty.element, "f32" | "f64");
        if !is_single {
            return None;
        }
        let format = FloatFormat::of(element_type(&ty.element)?)?;
        let operand = |index: usize| {
            let value = op.operands.get(index)?;
            let integer = || {
                Some(f64::from(
                    i32::try_from(*integers.get(value)?.first()?).ok()?,
                ))
            };
            self.0.get(value).copied().or_else(integer)
        };
        let value = match (op.kind(), op.attrs.get("value")) {
            ("constant", Some(MlirAttr::Dense(dense))) => format.decode(little_endian(&dense.data)),
            ("convert" | "reshape" | "broadcast_in_dim", _) => operand(0)?,
            ("ceil", _) => operand(0)?.ceil(),
            ("floor", _) => operand(0)?.floor(),
            ("add", _) => operand(0)? + operand(1)?,
            ("subtract", _) => operand(0)? - operand(1)?,
            ("multiply", _) => operand(0)? * operand(1)?,
            ("divide", _) => operand(0)? / operand(1)?,
            _ => return None,
        };
        self.0.insert(result, format.decode(format.encode(value)));
        Some(())
    }

    /// The result of an op that converts one of them to a size.
    pub fn truncated(&self, op: &Op, result: &TensorType) -> Option<Vec<i64>> {
        let is_size = op.kind() == "convert" && matches!(&*result.element, "i32" | "i64");
        if !is_size {
            return None;
        }
        let value = *self.0.get(op.operands.first()?)?;
        let is_annotated = op.attrs.iter().any(|(name, _)| name.contains('.'));
        (value.abs() <= f64::from(i32::MAX) && !is_annotated).then(|| vec![value as i64])
    }
}
