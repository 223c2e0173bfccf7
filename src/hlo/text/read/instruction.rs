//! One instruction: its name, shape, opcode and operands.

use super::cursor::{error, quoted};
use super::ends::{position, word_length};
use super::shape::starts_with_short_type;
use super::{Reader, Scope, duplicate};
use crate::hlo::instruction::Place;
use crate::hlo::verify::{infer_shape, unknown_opcode};
use crate::hlo::{Computation, ElementType, InstrId, Instruction, Opcode, Shape, attr};
use crate::support::error::{Error, Result};

/// Finding a similar name takes a pass over all names, so only the first errors get one.
const MOST_SUGGESTIONS: usize = 50;

fn offset(at: usize) -> u32 {
    at.try_into().unwrap_or(u32::MAX)
}

impl<'a> Reader<'a> {
    /// `ROOT name = ...`. A broken instruction still gets its name, so that its users are no
    /// errors.
    pub(super) fn statement(&mut self, scope: &mut Scope) -> Result<()> {
        let start = self.cursor.at;
        let is_root = self.cursor.eat_word("ROOT");
        let name = self
            .cursor
            .name("an instruction or `}`")
            .inspect_err(|_| self.has_gaps = true)?;
        let span = self.cursor.span_of(name);
        let mut instruction =
            Instruction::new(Opcode::CustomCall, self.no_shape.clone(), []).named(name);
        instruction.place = Place {
            name: offset(span.start),
            name_end: offset(span.end),
            ..Place::default()
        };
        let outcome = self
            .cursor
            .expect(b'=')
            .and_then(|()| self.definition(scope, &mut instruction));
        if outcome.is_err() {
            self.replace_broken(&mut instruction);
        }
        let id = scope.computation.add(instruction);
        if let Some(first) = scope.names.insert(&scope.computation, name, id) {
            self.errors.push(duplicate(
                "an instruction",
                name,
                span,
                scope.computation[first].name_span(),
            ));
        }
        if is_root && let Some(first) = scope.root.replace(id) {
            let second = error(
                "second_root",
                start..start + "ROOT".len(),
                "a computation has only one ROOT",
            );
            self.errors.push(second.with_label(
                scope.computation[first].name_span().unwrap_or_default(),
                "the first",
            ));
        }
        outcome
    }

    fn replace_broken(&mut self, instruction: &mut Instruction) {
        let is_parameter = instruction.opcode == Opcode::Parameter;
        self.has_gaps |= instruction.shape.address() == self.no_shape.address();
        self.has_gaps |= is_parameter && instruction.parameter_number().is_none();
        if !is_parameter {
            (instruction.opcode, instruction.attributes) = (Opcode::CustomCall, Default::default());
            instruction.operands.clear();
            instruction.set(attr::CUSTOM_CALL_TARGET, "broken");
        }
    }

    /// All that follows the `=`.
    fn definition(&mut self, scope: &mut Scope, instruction: &mut Instruction) -> Result<()> {
        instruction.place.shape = offset(self.cursor.start());
        let shape = self.cursor.optional_shape()?;
        self.operation(scope, instruction, shape, true)
    }

    /// The opcode and what follows it.
    fn operation(
        &mut self,
        scope: &mut Scope,
        instruction: &mut Instruction,
        shape: Option<Shape>,
        has_attributes: bool,
    ) -> Result<()> {
        let has_shape = shape.is_some();
        shape
            .into_iter()
            .for_each(|shape| instruction.shape = shape);
        instruction.place.opcode = offset(self.cursor.start());
        let (opcode, wrapped) = self.opcode(has_shape)?;
        let spelling = &self.cursor.text[instruction.place.opcode as usize..self.cursor.at];
        instruction.opcode = opcode;
        instruction.place.operands = offset(self.cursor.at);
        if !has_shape
            && (wrapped.is_some() || matches!(opcode, Opcode::Parameter | Opcode::Constant))
        {
            return Err(needs_shape(instruction));
        }
        self.cursor.expect(b'(')?;
        match opcode {
            Opcode::Parameter => {
                let number = (self.cursor.start(), self.cursor.integer()?);
                self.cursor.expect(b')')?;
                instruction.place.attributes = offset(self.cursor.at);
                self.parameter_attributes(scope, instruction, number, has_attributes)?;
            }
            Opcode::Constant => {
                let literal = self.cursor.literal(&instruction.shape)?;
                self.cursor.expect(b')')?;
                instruction.place.attributes = offset(self.cursor.at);
                self.attributes(scope, instruction, has_attributes)?;
                instruction.set(attr::LITERAL, literal);
            }
            _ => {
                while self.cursor.more(b')', instruction.operands.is_empty())? {
                    instruction.operands.push(self.operand(scope)?);
                }
                instruction.place.attributes = offset(self.cursor.at);
                match wrapped {
                    Some(wrapped) => {
                        self.async_sugar(scope, instruction, wrapped, has_attributes)?
                    }
                    None => self.attributes(scope, instruction, has_attributes)?,
                }
            }
        }
        if opcode == Opcode::Unknown {
            instruction.set(attr::UNKNOWN_OPCODE, spelling);
            self.link_mentioned_computations(instruction);
        }
        if opcode == Opcode::AsyncStart {
            self.share_with_wrapped(instruction);
        }
        if let Some(implied) = implied_shape(&scope.computation, instruction) {
            instruction.shape = implied;
        } else if !has_shape {
            let inferred = infer_shape(&self.module, &scope.computation, instruction);
            instruction.shape = inferred.ok_or_else(|| needs_shape(instruction))?;
        }
        // A shape made here can be deeper or larger than any in the text.
        if instruction.shape.is_tuple()
            && (!has_shape || opcode == Opcode::Send)
            && instruction.shape.is_unreasonable()
        {
            instruction.shape = self.no_shape.clone();
            return Err(needs_shape(instruction));
        }
        Ok(())
    }

    /// The opcode, and the one that it wraps if it is async sugar such as `dot-start`.
    fn opcode(&mut self, has_shape: bool) -> Result<(Opcode, Option<Opcode>)> {
        let word = self.cursor.word();
        if let Some(opcode) = Opcode::from_name(word) {
            return Ok((opcode, None));
        }
        if word.is_empty() {
            return Err(self.cursor.expected("an opcode"));
        }
        let sugar = Opcode::ASYNC_STEPS.into_iter().find_map(|(step, suffix)| {
            Some((
                step,
                Some(
                    Opcode::from_name(word.strip_suffix(suffix)?)
                        .filter(|inner| inner.has_async_sugar())?,
                ),
            ))
        });
        // Nothing can infer the shape of an unknown op.
        let unknown =
            (has_shape && self.cursor.rest().starts_with(b"(")).then_some((Opcode::Unknown, None));
        sugar
            .or(unknown)
            .ok_or_else(|| unknown_opcode(word).with_label(self.cursor.span_of(word), ""))
    }

    /// An unknown op may call computations through any attribute, and they must stay with it.
    fn link_mentioned_computations(&self, instruction: &mut Instruction) {
        let values = instruction
            .unknown_attributes()
            .iter()
            .map(|unknown| &unknown.value);
        let words = values.flat_map(|value| value.split(['{', '}', ',', ' ', '%']));
        let mentioned = words.filter_map(|word| self.computations.get(word).copied());
        let callees: Vec<_> = instruction.callees().chain(mentioned).collect();
        instruction.set(attr::CALLED_COMPUTATIONS, callees);
    }

    fn operand(&mut self, scope: &mut Scope) -> Result<InstrId> {
        let start = self.cursor.start();
        if let Some(id) = self.operand_as_defined(scope) {
            return Ok(id);
        }
        let declared = self.cursor.optional_shape()?;
        let name_start = self.cursor.start();
        let name = self.cursor.name("an operand")?;
        let span = self.cursor.span_of(name);
        if self.cursor.peek() == b'(' {
            self.cursor.at = name_start;
            return self.anonymous_operand(scope, start, declared);
        }
        let Some(mut id) = scope.names.get(&scope.computation, name) else {
            return Err(self.undefined(scope, name, span));
        };
        while self.cursor.eat(b'#') {
            id = self.tuple_element(scope, id, name_start)?;
        }
        let defined = &scope.computation[id];
        if let Some(declared) =
            declared.filter(|declared| !declared.compatible(&defined.shape) && !self.has_gaps)
        {
            let message = format!(
                "operand {} is written as {declared}, but it is {}",
                quoted(name),
                defined.shape
            );
            let mismatch = error("operand_shape", start..span.end, message);
            self.errors
                .push(mismatch.with_label(defined.shape_span().unwrap_or(span), "defined here"));
        }
        Ok(id)
    }

    /// Takes `f32[2]{0} %x` without reading the shape, if the definition of `x` spells it the same.
    #[inline]
    fn operand_as_defined(&mut self, scope: &Scope) -> Option<InstrId> {
        const LONGEST_SHAPE: usize = 128;
        let text = self.cursor.text;
        let rest = Some(self.cursor.rest()).filter(|rest| starts_with_short_type(rest))?;
        let shape = &rest[..position(&rest[..rest.len().min(LONGEST_SHAPE)], b'%')?];
        let start = self.cursor.at + shape.len() + 1;
        let end = start + word_length(&text.as_bytes()[start..]);
        let id = scope.names.get(&scope.computation, &text[start..end])?;
        let defined = &scope.computation[id];
        let is_alike = text
            .as_bytes()
            .get(defined.place.shape as usize..defined.place.opcode as usize)
            == Some(shape);
        // An implied shape need not be the written one.
        let is_as_written = defined.shape.is_array() && defined.opcode != Opcode::AddDependency;
        (is_alike && is_as_written && matches!(text.as_bytes().get(end), Some(b',' | b')'))).then(
            || {
                self.cursor.at = end;
                id
            },
        )
    }

    #[cold]
    pub(super) fn undefined(
        &self,
        scope: &Scope,
        name: &str,
        span: std::ops::Range<usize>,
    ) -> Error {
        let message = format!(
            "no instruction named {} comes before this one",
            quoted(name)
        );
        let undefined = error("undefined_name", span, message)
            .with_help("define each instruction before its users, in the same computation");
        let count = if self.errors.len() < MOST_SUGGESTIONS {
            usize::MAX
        } else {
            0
        };
        undefined.suggesting(
            name,
            scope
                .computation
                .instructions()
                .rev()
                .map(|(_, each)| each.name())
                .take(count),
        )
    }

    /// An instruction written in the place of an operand: `add(negate(x), y)`.
    fn anonymous_operand(
        &mut self,
        scope: &mut Scope,
        start: usize,
        shape: Option<Shape>,
    ) -> Result<InstrId> {
        let mut instruction = Instruction::new(Opcode::CustomCall, self.no_shape.clone(), []);
        instruction.place = Place {
            name: offset(start),
            shape: offset(start),
            ..Place::default()
        };
        self.cursor.descend()?;
        self.operation(scope, &mut instruction, shape, false)?;
        self.cursor.depth -= 1;
        let count = self.anonymous.entry(instruction.opcode).or_default();
        let suffix = if *count == 0 {
            String::new()
        } else {
            format!(".{count}")
        };
        *count += 1;
        instruction.set_name(&format!("{}.anon{suffix}", instruction.opcode));
        Ok(scope.computation.add(instruction))
    }

    /// The index after `tuple#`.
    fn tuple_element(
        &mut self,
        scope: &mut Scope,
        tuple: InstrId,
        start: usize,
    ) -> Result<InstrId> {
        let index = usize::try_from(self.cursor.integer()?).unwrap_or(usize::MAX);
        let computation = &mut scope.computation;
        let span = start..self.cursor.at;
        if index >= computation[tuple].shape.tuple_elements().len() {
            return Err(error(
                "tuple_index",
                span,
                format!("{} has no such element", computation[tuple].shape),
            ));
        }
        Ok(*scope.elements.entry((tuple, index)).or_insert_with(|| {
            let name = format!("{}_{index}", computation[tuple].name());
            let id = computation.add_element(tuple, index);
            computation[id].set_name(&name);
            computation[id].place = Place {
                name: offset(span.start),
                attributes: offset(span.end),
                ..Place::default()
            };
            id
        }))
    }
}

/// The shape that XLA gives to these opcodes whatever the text declares.
fn implied_shape(computation: &Computation, instruction: &Instruction) -> Option<Shape> {
    let operand = || {
        instruction
            .operands
            .first()
            .map(|&id| &computation[id].shape)
    };
    let first = |shape: &Shape| shape.tuple_elements().first().cloned();
    let context = || Shape::scalar(ElementType::U32);
    Some(match instruction.opcode {
        Opcode::AfterAll | Opcode::Outfeed | Opcode::SendDone => Shape::token(),
        Opcode::AddDependency => operand()?.clone(),
        Opcode::Send => Shape::tuple([operand()?.clone(), context(), Shape::token()]),
        Opcode::Recv => Shape::tuple([first(&instruction.shape)?, context(), Shape::token()]),
        Opcode::RecvDone => Shape::tuple([first(operand()?)?, Shape::token()]),
        Opcode::Infeed => Shape::tuple([first(&instruction.shape)?, Shape::token()]),
        _ => return None,
    })
}

fn needs_shape(instruction: &Instruction) -> Error {
    let message = format!(
        "the shape of this {} cannot be inferred",
        instruction.opcode
    );
    error(
        "missing_shape",
        instruction.opcode_span().unwrap_or_default(),
        message,
    )
    .with_help("write the shape before the opcode, as in `x = f32[2] ...`")
}
