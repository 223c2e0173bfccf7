//! What makes a value wrong: a NaN in it, or a difference from a reference.

use super::frames::{Frame, Probe, Side, Tracer};
use crate::backends::device::Device;
use crate::diagnose::Reference;
use crate::exec::RunOptions;
use crate::hlo::*;
use crate::support::error::Result;
use crate::tensor::{self, Comparison, Tolerance};

pub struct Symptom {
    pub(super) side: Side,
    /// `None` to look for NaNs.
    pub(super) reference: Option<(Side, Tolerance)>,
}

impl Symptom {
    pub fn nan(device: &Device, options: &RunOptions) -> Self {
        Self {
            side: Side::new(device, options),
            reference: None,
        }
    }

    pub fn difference(
        device: &Device,
        reference: &Reference,
        tolerance: Tolerance,
        options: &RunOptions,
    ) -> Self {
        let side = Side::new(device, options);
        Self {
            reference: Some((side.with_reference(reference), tolerance)),
            side,
        }
    }

    /// The side whose values a part of the module is run on.
    pub(super) fn trusted(&self) -> &Side {
        self.reference
            .as_ref()
            .map_or(&self.side, |(reference, _)| reference)
    }

    pub(super) fn can_show_in(&self, array: &Shape) -> bool {
        let element = array.element_type();
        array.is_array()
            && array.element_count() > 0
            && (self.reference.is_some() || element.is_float() || element.is_complex())
    }

    /// Whether an instruction can be right though its operand is wrong. Rounding can hide any
    /// difference, so for those no op stands out.
    pub(super) fn may_end_at(&self, instruction: &Instruction) -> bool {
        use Opcode::*;
        let passes_all_on = match instruction.opcode {
            Select | Power | Compare => false,
            Broadcast | Reshape | Transpose | Concatenate | Reverse | Dot | Convolution
            | Bitcast => true,
            opcode => opcode.is_elementwise(),
        };
        self.reference.is_none() && !passes_all_on
    }

    /// For each array that `probe` gives.
    pub(super) fn shows_in(
        &self,
        tracer: &Tracer<'_>,
        frame: &Frame,
        probe: Probe<'_>,
    ) -> Result<Vec<bool>> {
        if self.reference.is_some() {
            return Ok(self
                .comparisons(tracer, frame, probe)?
                .iter()
                .map(|each| !each.agrees())
                .collect());
        }
        // Only a flag for each array leaves the device.
        let flags = tracer.evaluate(frame, &self.side, &|module, id| {
            let arrays = probe(module, id);
            let or = module.add(reducer());
            arrays
                .into_iter()
                .map(|array| add_has_nan(&mut module[id], array, or))
                .collect()
        })?;
        Ok(flags
            .iter()
            .map(|flag| flag.bytes().iter().any(|&byte| byte != 0))
            .collect())
    }

    /// Empty without a reference.
    pub(super) fn comparisons(
        &self,
        tracer: &Tracer<'_>,
        frame: &Frame,
        probe: Probe<'_>,
    ) -> Result<Vec<Comparison>> {
        let Some((reference, tolerance)) = &self.reference else {
            return Ok(Vec::new());
        };
        let got = tracer.evaluate(frame, &self.side, probe)?;
        let wanted = tracer.evaluate(frame, reference, probe)?;
        got.iter()
            .zip(&wanted)
            .map(|(got, want)| tensor::compare(got, want, *tolerance))
            .collect()
    }
}

fn reducer() -> Computation {
    let mut computation = Computation::new("any");
    let flags = [0, 1].map(|number| {
        computation.add(Instruction::parameter(
            number,
            Shape::scalar(ElementType::Pred),
        ))
    });
    let root = computation.add_elementwise(Opcode::Or, &flags);
    computation.set_root(root);
    computation
}

fn add_has_nan(computation: &mut Computation, array: InstrId, or: CompId) -> InstrId {
    let axes: Vec<i64> = (0..computation[array].shape.rank() as i64).collect();
    let is_nan = computation.add_compare(Direction::Ne, array, array);
    let none = computation.add_scalar(ElementType::Pred, 0);
    let any = Instruction::new(
        Opcode::Reduce,
        Shape::scalar(ElementType::Pred),
        [is_nan, none],
    );
    computation.add(any.with(attr::DIMENSIONS, axes).with(attr::TO_APPLY, or))
}
