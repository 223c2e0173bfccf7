//! One buffer as the user sees it: its size, its line and its role.

use serde::Serialize;

use super::assignment::{Allocation, Kind};
use super::liveness::{Span, Step};
use super::roles::{Role, Roles};
use crate::analysis::lineage::stacked_value;
use crate::analysis::origin::{self, Grouping, Origins, Provenance};
use crate::hlo::{self, Opcode, Shape};

#[derive(Clone, Serialize)]
pub struct Buffer {
    pub bytes: u64,
    /// Of `bytes`, what its layout adds to its elements.
    pub padding_bytes: u64,
    pub shape: String,
    pub kind: Kind,
    pub instruction: String,
    pub op: String,
    /// JAX's name for an argument.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(flatten)]
    pub provenance: Provenance,
    #[serde(flatten)]
    pub role: Role,
    pub first_step: usize,
    pub last_step: usize,
}

/// What buffers are summed by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum By {
    /// What it is for: an argument, an activation saved for the backward pass, a gradient.
    Role,
    /// The opcode, a custom call's target, or the op that a fusion is built around.
    Op,
    /// The named scopes around an instruction.
    Scope,
    /// The line of source code.
    Line,
}

impl By {
    pub(super) fn grouping(self) -> Option<Grouping> {
        match self {
            Self::Role => None,
            Self::Op => Some(Grouping::Op),
            Self::Scope => Some(Grouping::Scope),
            Self::Line => Some(Grouping::Line),
        }
    }
}

impl Buffer {
    /// No line and no scope made the arguments, so they stand together.
    pub(super) fn key(&self, by: By) -> &str {
        match by.grouping() {
            None => &self.role.role,
            Some(_) if self.op == "parameter" && by != By::Op => "(arguments)",
            Some(grouping) => grouping.key(&self.op, &self.provenance),
        }
    }

    pub(super) fn part_of_role(&self) -> &str {
        let part = self.role.part.as_deref();
        part.or(self.provenance.source.as_deref())
            .unwrap_or(&self.role.role)
    }
}

/// Makes a [`Buffer`] of a span.
pub(super) struct Describer<'a> {
    origins: &'a Origins<'a>,
    roles: Roles<'a>,
    allocations: &'a [Allocation],
    steps: &'a [Step],
    /// By allocation: JAX's name for the argument that it holds at first.
    arguments: Vec<Option<&'a str>>,
    argument_roles: Vec<Role>,
    /// By step, since one instruction may write thousands of buffers.
    writers: Vec<Option<(&'a str, Provenance)>>,
}

impl<'a> Describer<'a> {
    pub fn new(
        origins: &'a Origins<'a>,
        allocations: &'a [Allocation],
        steps: &'a [Step],
        written: &[Span<'_>],
    ) -> Self {
        let mut arguments = vec![None; allocations.len()];
        for span in written {
            let step = &steps[span.writer];
            let instruction = &origins.module[step.computation][step.instruction];
            if let (Opcode::Parameter, Some(metadata)) =
                (instruction.opcode, instruction.metadata())
            {
                arguments[span.allocation] =
                    Some(&*metadata.op_name).filter(|name| !name.is_empty());
            }
        }
        Self {
            origins,
            roles: Roles::new(origins),
            allocations,
            steps,
            argument_roles: Role::of_arguments(&arguments),
            arguments,
            writers: vec![None; steps.len()],
        }
    }

    pub fn buffer(&mut self, span: &Span<'_>) -> Buffer {
        let module = self.origins.module;
        let [writer, reader] = [span.writer, span.reader]
            .map(|step| (self.steps[step].computation, self.steps[step].instruction));
        let instruction = &module[writer.0][writer.1];
        let (op, provenance) = self.writers[span.writer].get_or_insert_with(|| {
            (
                origin::op_of(module, instruction),
                self.origins.of(writer.0, writer.1),
            )
        });
        let shape = (instruction.shape.at(&span.value.index)).unwrap_or(&instruction.shape);
        let held_as = self.allocations[span.allocation].kind;
        let kind = match held_as {
            Kind::Argument if instruction.opcode == Opcode::Parameter => Kind::Argument,
            Kind::Argument | Kind::Result if span.last + 1 == self.steps.len() => Kind::Result,
            Kind::Constant => Kind::Constant,
            _ => Kind::Temporary,
        };
        let argument = self.arguments[span.allocation];
        let role = match kind {
            // A donated argument keeps its role when it is updated.
            Kind::Argument | Kind::Result if held_as == Kind::Argument => {
                self.argument_roles[span.allocation].clone()
            }
            Kind::Argument | Kind::Result => Role::named("results"),
            Kind::Constant => Role::named("constants"),
            Kind::Temporary => self.roles.of_temporary(writer, reader, shape),
        };
        let stacked = stacked_value(self.origins, writer, &span.value.index);
        Buffer {
            bytes: span.value.bytes,
            padding_bytes: span.value.bytes.saturating_sub(unpadded_bytes(shape)),
            shape: shape.with_layout(None).to_string(),
            kind,
            instruction: instruction.name().to_owned(),
            op: (*op).to_owned(),
            name: match kind {
                Kind::Argument => argument.map(str::to_owned),
                _ => None,
            },
            provenance: match stacked {
                Some((computation, id)) => self.origins.of(computation, id),
                None => provenance.clone(),
            },
            role,
            first_step: span.first,
            last_step: span.last,
        }
    }
}

fn unpadded_bytes(shape: &Shape) -> u64 {
    let bits = shape
        .element_count()
        .saturating_mul(shape.element_type().bit_width().into());
    if shape.element_type() == hlo::ElementType::Pred {
        shape.element_count()
    } else {
        bits.div_ceil(8)
    }
}
