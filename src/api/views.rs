//! Read-only views of a module's parts.

use std::fmt;

use crate::hlo::{self, text};

/// A computation of a [`Module`](crate::Module).
#[derive(Clone, Copy)]
pub struct Computation<'m> {
    module: &'m hlo::Module,
    inner: &'m hlo::Computation,
}

/// An instruction of a [`Computation`]. It prints as its line of HLO text.
#[derive(Clone, Copy)]
pub struct Instruction<'m> {
    owner: Computation<'m>,
    id: hlo::InstrId,
}

impl<'m> Computation<'m> {
    pub(super) fn new(module: &'m hlo::Module, inner: &'m hlo::Computation) -> Self {
        Self { module, inner }
    }

    /// Its name, without `%`.
    pub fn name(self) -> &'m str {
        &self.inner.name
    }

    /// Every instruction, each after its operands.
    pub fn instructions(self) -> impl Iterator<Item = Instruction<'m>> {
        self.inner.ids().iter().map(move |&id| self.instruction(id))
    }

    /// Its parameters, by their numbers.
    pub fn parameters(self) -> impl Iterator<Item = Instruction<'m>> {
        self.inner
            .parameters()
            .into_iter()
            .map(move |id| self.instruction(id))
    }

    /// The instruction that gives its result.
    pub fn root(self) -> Instruction<'m> {
        self.instruction(self.inner.root())
    }

    fn instruction(self, id: hlo::InstrId) -> Instruction<'m> {
        Instruction { owner: self, id }
    }
}

impl<'m> Instruction<'m> {
    pub(super) fn inner(self) -> &'m hlo::Instruction {
        &self.owner.inner[self.id]
    }

    /// Its name, without `%`.
    pub fn name(self) -> &'m str {
        self.inner().name()
    }

    /// Its opcode as HLO text spells it, such as `dynamic-slice`.
    pub fn opcode(self) -> &'m str {
        self.inner().opcode_name()
    }

    /// Its result's shape without the layout, such as `f32[8,128]` or `(s32[], pred[4])`.
    pub fn shape(self) -> String {
        self.inner().shape.to_string()
    }

    /// The dimensions of its result, unless that is a tuple or a token. A bounded one counts as its
    /// bound.
    pub fn dimensions(self) -> Option<&'m [i64]> {
        let shape = &self.inner().shape;
        shape.is_array().then(|| shape.dimensions())
    }

    /// Its operands, in order.
    pub fn operands(self) -> impl Iterator<Item = Instruction<'m>> {
        self.inner()
            .operands
            .iter()
            .map(move |&id| self.owner.instruction(id))
    }

    /// The computations that it calls, such as a loop's body and condition.
    pub fn called_computations(self) -> impl Iterator<Item = Computation<'m>> {
        let module = self.owner.module;
        self.inner()
            .callees()
            .map(move |id| Computation::new(module, &module[id]))
    }
}

impl fmt::Display for Instruction<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Computation { module, inner } = self.owner;
        out.write_str(&text::instruction_text(
            module,
            inner,
            self.id,
            &text::PrintOptions::default(),
        ))
    }
}
