//! What makes a value wrong: a NaN or an infinity in it, or a difference from a reference.

use super::frames::{Frame, Probe, Side, Tracer};
use crate::backends::device::Device;
use crate::diagnose::Reference;
use crate::exec::RunOptions;
use crate::formats::capture::NonFinite;
use crate::hlo::*;
use crate::support::error::Result;
use crate::tensor::{self, Comparison, Tolerance};

pub struct Symptom {
    pub(super) side: Side,
    /// `None` to look for what is `sought`.
    pub(super) reference: Option<(Side, Tolerance)>,
    pub(super) sought: NonFinite,
}

impl Symptom {
    pub fn non_finite(sought: NonFinite, device: &Device, options: &RunOptions) -> Self {
        Self {
            side: Side::new(device, options),
            reference: None,
            sought,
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
            sought: NonFinite::Nan,
        }
    }

    pub(super) fn of_infinity(&self) -> Self {
        Self {
            side: self.side.clone(),
            reference: None,
            sought: NonFinite::Inf,
        }
    }

    pub(super) fn is_infinity(&self) -> bool {
        self.sought == NonFinite::Inf
    }

    /// Of the finding.
    pub fn code(&self) -> &'static str {
        match self.sought {
            _ if self.reference.is_some() => "run::first_difference",
            NonFinite::Nan => "run::first_nan",
            NonFinite::Inf => "run::first_inf",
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
            Broadcast | Reshape | Transpose | Concatenate | Reverse | Bitcast => true,
            // Most arithmetic can make a number or a NaN of an infinity.
            _ if self.sought == NonFinite::Inf => false,
            Dot | Convolution => true,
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
                .map(|array| {
                    let is_sought = add_is_sought(self.sought, &mut module[id], array);
                    add_any(&mut module[id], is_sought, or)
                })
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

pub(super) fn reducer() -> Computation {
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

pub(super) fn add_is_sought(
    sought: NonFinite,
    computation: &mut Computation,
    array: InstrId,
) -> InstrId {
    match sought {
        NonFinite::Nan => computation.add_compare(Direction::Ne, array, array),
        NonFinite::Inf => add_is_infinite(computation, array),
    }
}

pub(super) fn add_any(computation: &mut Computation, marks: InstrId, or: CompId) -> InstrId {
    let axes = (0..computation[marks].shape.rank() as i64).collect();
    add_or_along(computation, marks, axes, or)
}

pub(super) fn add_or_along(
    computation: &mut Computation,
    marks: InstrId,
    axes: Vec<i64>,
    or: CompId,
) -> InstrId {
    let lengths = (0_i64..).zip(computation[marks].shape.dimensions());
    let kept = lengths.filter(|(axis, _)| !axes.contains(axis));
    let shape = Shape::array(
        ElementType::Pred,
        Vec::from_iter(kept.map(|(_, &length)| length)),
    );
    let none = computation.add_scalar(ElementType::Pred, 0);
    let any = Instruction::new(Opcode::Reduce, shape, [marks, none]);
    computation.add(any.with(attr::DIMENSIONS, axes).with(attr::TO_APPLY, or))
}

pub(super) fn add_is_infinite(computation: &mut Computation, array: InstrId) -> InstrId {
    let element = computation[array].shape.element_type();
    if element.is_complex() {
        let parts = [Opcode::Real, Opcode::Imag].map(|opcode| {
            let part = computation.add_with_type(opcode, element.real_part(), &[array]);
            add_is_infinite(computation, part)
        });
        return computation.add_elementwise(Opcode::Or, &parts);
    }
    let is_finite = computation.add_with_type(Opcode::IsFinite, ElementType::Pred, &[array]);
    let is_number = computation.add_compare(Direction::Eq, array, array);
    computation.add_elementwise(Opcode::Xor, &[is_finite, is_number])
}
