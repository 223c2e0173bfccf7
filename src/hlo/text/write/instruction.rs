//! One instruction, with async sugar where the reader would make the same of it.

use std::fmt::{self, Write};

use rustc_hash::FxHashMap;

use super::{PrintOptions, Printer, literal};
use crate::hlo::text::{SHARED_WITH_WRAPPED, WRAPPED_NAME};
use crate::hlo::{
    Arity, Attr, CompId, ComparisonType, Computation, ElementType, InstrId, Instruction, Module,
    Opcode, Value,
};

/// For each computation, whether sugar stands for it.
pub(super) fn sugared_computations(module: &Module, options: &PrintOptions) -> Vec<bool> {
    let mut hidden = vec![false; module.id_limit()];
    if options.canonical {
        return hidden;
    }
    let mut callers = vec![0_usize; module.id_limit()];
    callers[module.entry_id().index()] = 1;
    for instruction in module.instructions() {
        for callee in instruction.callees() {
            callers[callee.index()] += 1;
            hidden[callee.index()] =
                callers[callee.index()] == 1 && is_sugar(instruction, &module[callee]);
        }
    }
    hidden
}

fn is_sugar(start: &Instruction, wrapped: &Computation) -> bool {
    let ([operands, result, ..], Opcode::AsyncStart) = (start.shape.tuple_elements(), start.opcode)
    else {
        return false;
    };
    let root = &wrapped[wrapped.root()];
    let parameters = wrapped.parameters();
    let is_plain = |id: &InstrId| wrapped[*id].attributes().count() == 1;
    let is_alike = |&attr: &Attr| match SHARED_WITH_WRAPPED.contains(&attr) {
        true => root.value(attr) == start.value(attr),
        false => !root.has(attr),
    };
    // Sugar has one `output_to_operand_aliasing`, and gives it to a custom call or a fusion if it
    // wraps one.
    let without_aliases = if matches!(root.opcode, Opcode::CustomCall | Opcode::Fusion) {
        start
    } else {
        root
    };
    wrapped.name.starts_with(WRAPPED_NAME)
        && root.opcode.has_async_sugar()
        && root.opcode != Opcode::Conditional
        && [Arity::Variadic, Arity::Fixed(parameters.len())].contains(&root.opcode.arity())
        && wrapped.ids().len() == parameters.len() + 1
        && root.operands[..] == parameters
        && parameters.iter().all(is_plain)
        && operands.is_tuple()
        && parameters
            .iter()
            .map(|&id| &wrapped[id].shape)
            .eq(operands.tuple_elements())
        && root.shape == *result
        && Attr::COMMON.iter().all(is_alike)
        && !without_aliases.has(Attr::OutputToOperandAliasing)
        && !start.has(Attr::Unknown)
        && wrapped.execution_thread.as_deref().unwrap_or("") == start.async_execution_thread()
}

pub(super) fn sugared_steps(
    computation: &Computation,
    order: &[InstrId],
    hidden: &[bool],
) -> FxHashMap<InstrId, CompId> {
    let mut steps = FxHashMap::default();
    for &id in order {
        let instruction = &computation[id];
        let wrapped = match instruction.opcode {
            Opcode::AsyncStart => instruction.calls().filter(|callee| hidden[callee.index()]),
            Opcode::AsyncUpdate | Opcode::AsyncDone => instruction
                .operands
                .first()
                .and_then(|step| steps.get(step).copied()),
            _ => None,
        };
        steps.extend(wrapped.map(|wrapped| (id, wrapped)));
    }
    steps
}

impl Printer<'_> {
    pub(super) fn instruction(&mut self, computation: &Computation, id: InstrId) -> fmt::Result {
        let instruction = &computation[id];
        let module = self.module;
        self.instruction_name(computation, id);
        self.out += " = ";
        self.shape(&instruction.shape);
        self.out.push(' ');
        let wrapped = self.sugared.get(&id).map(|&wrapped| &module[wrapped]);
        match wrapped {
            Some(wrapped) => {
                self.out += wrapped[wrapped.root()].opcode.name();
                self.out += &instruction.opcode.name()["async".len()..];
            }
            None => self.out += instruction.opcode_name(),
        }
        self.operands(computation, instruction)?;
        if let Some(wrapped) = wrapped
            && instruction.opcode == Opcode::AsyncStart
        {
            self.attributes(wrapped, &wrapped[wrapped.root()], |attr| {
                !Attr::COMMON.contains(&attr)
            })?;
        }
        let are_callees_mentioned =
            instruction.opcode == Opcode::Unknown && self.mentions_callees(instruction);
        self.attributes(computation, instruction, |attr| match attr {
            Attr::ParameterNumber | Attr::UnknownOpcode => false,
            Attr::CalledComputations => !are_callees_mentioned,
            Attr::Literal => instruction.opcode != Opcode::Constant,
            Attr::Calls => wrapped.is_none(),
            _ => true,
        })
    }

    /// Whether the unknown attributes of an unknown op name what it calls.
    fn mentions_callees(&self, instruction: &Instruction) -> bool {
        let values = || {
            instruction
                .unknown_attributes()
                .iter()
                .map(|unknown| &unknown.value)
        };
        instruction
            .callees()
            .all(|callee| values().any(|value| value.contains(&self.module[callee].name)))
    }

    fn operands(&mut self, computation: &Computation, instruction: &Instruction) -> fmt::Result {
        self.out.push('(');
        match (instruction.opcode, instruction.literal()) {
            (Opcode::Parameter, _) => {
                write!(self.out, "{}", instruction.parameter_number().unwrap_or(0))?
            }
            (Opcode::Constant, Some(value)) => {
                literal::write(&mut self.out, value, self.options.most_elements)?
            }
            (Opcode::Constant, None) => self.out += "{...}",
            _ => {
                for (index, &operand) in instruction.operands.iter().enumerate() {
                    match index {
                        0 => {}
                        _ if index % 5 == 0 && self.options.signatures => {
                            write!(self.out, ", /*index={index}*/")?
                        }
                        _ => self.out += ", ",
                    }
                    if self.options.operand_shapes {
                        self.shape(&computation[operand].shape);
                        self.out.push(' ');
                    }
                    self.instruction_name(computation, operand);
                }
            }
        }
        self.out.write_char(')')
    }

    fn attributes(
        &mut self,
        computation: &Computation,
        instruction: &Instruction,
        keep: impl Fn(Attr) -> bool,
    ) -> fmt::Result {
        // What text must spell out even where the IR stores nothing.
        let spelled: &[Attr] = match instruction.opcode {
            Opcode::TopK => &[Attr::Largest, Attr::IsStable],
            Opcode::Dot | Opcode::DotGeneral | Opcode::RaggedDot | Opcode::ScaledDot => {
                &[Attr::LhsContractingDims, Attr::RhsContractingDims]
            }
            opcode => opcode.required_attributes(),
        };
        let mut absent = spelled
            .iter()
            .copied()
            .filter(|&attr| !instruction.has(attr))
            .peekable();
        let write = |printer: &mut Self, attr: Attr, value: &Value| match keep(attr) {
            true => printer.attribute(computation, instruction, attr, value),
            false => Ok(()),
        };
        for stored in instruction.attributes().map(Some).chain([None]) {
            while let Some(attr) =
                absent.next_if(|&attr| stored.is_none_or(|(next, _)| attr < next))
            {
                attr.default_value()
                    .map_or(Ok(()), |value| write(self, attr, &value))?;
            }
            stored.map_or(Ok(()), |(attr, value)| write(self, attr, value))?;
        }
        Ok(())
    }

    fn attribute(
        &mut self,
        computation: &Computation,
        instruction: &Instruction,
        attr: Attr,
        value: &Value,
    ) -> fmt::Result {
        let on_pred = || {
            instruction
                .operands
                .first()
                .is_some_and(|&id| computation[id].shape.element_type() == ElementType::Pred)
        };
        match value {
            _ if attr.is_annotation() && !self.options.metadata => Ok(()),
            Value::Opaque(_) => Ok(()),
            // The older spelling, `type=`, has no word for it.
            Value::ComparisonType(ComparisonType::WeakOrder) => self.out.write_str(", order=WEAK"),
            Value::Unknown(unknown) => self.unknown_attributes(unknown),
            Value::Computations(branches)
                if attr == Attr::BranchComputations && branches.len() == 2 && on_pred() =>
            {
                for (name, &branch) in [", true_computation=", ", false_computation="]
                    .into_iter()
                    .zip(branches)
                {
                    self.out += name;
                    self.computation_name(branch);
                }
                Ok(())
            }
            _ => {
                self.out.extend([", ", attr.name(), "="]);
                self.value(computation, attr, value)
            }
        }
    }
}
