//! The attributes after an instruction's operands, in old and new spellings.

use std::ops::Range;

use super::cursor::{error, quoted};
use super::{Reader, Scope};
use crate::hlo::instruction::Attributes;
use crate::hlo::{
    Attr, CompId, ComparisonType, ElementType, Instruction, Kind, Opcode, UnknownAttribute, Value,
    attr,
};
use crate::support::error::{Error, Result};

/// XLA's name for a computation written in the place of an attribute's value.
pub(super) const INLINE_NAME: &str = "_";

/// Longer lines are rarely alike, and not worth a look in the cache.
const LONGEST_CACHED: usize = 600;

/// The attributes of one instruction, as they are read.
pub(super) struct AttributeList {
    opcode: Opcode,
    /// Spans count from here.
    base: usize,
    attributes: Attributes,
    /// A bit for each [`Attr`] that the text spelled out, stored or not.
    seen: u128,
    /// `true_computation` and `false_computation`.
    branches: [Option<CompId>; 2],
    unknown: Vec<UnknownAttribute>,
    first_unknown: Range<usize>,
}

impl AttributeList {
    pub fn new(opcode: Opcode, base: usize) -> Self {
        Self {
            opcode,
            base,
            attributes: Default::default(),
            seen: Default::default(),
            branches: Default::default(),
            unknown: Default::default(),
            first_unknown: Default::default(),
        }
    }

    fn has_seen(&self, attr: Attr) -> bool {
        self.seen & 1 << attr as u32 != 0
    }

    /// Lets a required attribute be missing.
    pub fn excuse(&mut self, attr: Attr) {
        self.seen |= 1 << attr as u32;
    }

    fn insert(&mut self, attr: Attr, value: Value, span: Range<usize>) -> Result<()> {
        if self.has_seen(attr) {
            return Err(error(
                "duplicate_attribute",
                span,
                format!("`{}` is given twice", attr.name()),
            ));
        }
        self.seen |= 1 << attr as u32;
        let relative = |at: usize| at.saturating_sub(self.base).try_into().unwrap_or(u32::MAX);
        self.attributes.insert(
            self.opcode,
            attr,
            value,
            relative(span.start)..relative(span.end),
        );
        Ok(())
    }

    /// Fills in what text may leave out, and demands the rest.
    pub fn finish(
        mut self,
        instruction: &mut Instruction,
        first_operand: Option<&Instruction>,
    ) -> Result<()> {
        let span = instruction.opcode_span().unwrap_or_default();
        let on_pred =
            first_operand.is_some_and(|operand| operand.shape.element_type() == ElementType::Pred);
        match (self.opcode, self.branches) {
            (Opcode::Conditional, [Some(yes), Some(no)]) if on_pred => {
                self.insert(Attr::BranchComputations, vec![yes, no].into(), 0..0)?;
            }
            (Opcode::Conditional, branches) if on_pred || branches != [None, None] => {
                let message = "a conditional on a pred has `true_computation` and \
                               `false_computation`; one on an s32 has `branch_computations`";
                return Err(error("missing_attribute", span, message));
            }
            (Opcode::TopK, _) => {
                for attr in [Attr::Largest, Attr::IsStable] {
                    if !self.has_seen(attr) {
                        self.insert(attr, true.into(), 0..0)?;
                    }
                }
            }
            _ => {}
        }
        let is_excused = match self.opcode {
            Opcode::Parameter | Opcode::Constant => true,
            Opcode::Broadcast => first_operand.is_none_or(|operand| operand.shape.is_scalar()),
            _ => false,
        };
        if let Some(missing) = self
            .opcode
            .required_attributes()
            .iter()
            .find(|&&attr| !self.has_seen(attr) && !is_excused)
        {
            return Err(self.missing(*missing, span));
        }
        if !self.unknown.is_empty() {
            let unknown = std::mem::take(&mut self.unknown);
            self.insert(Attr::Unknown, unknown.into(), self.first_unknown.clone())?;
        }
        instruction.attributes = self.attributes;
        Ok(())
    }

    #[cold]
    fn missing(&self, attr: Attr, span: Range<usize>) -> Error {
        let missing = error(
            "missing_attribute",
            span,
            format!("{} needs the attribute `{}`", self.opcode, attr.name()),
        );
        match crate::support::error::closest(
            attr.name(),
            self.unknown.iter().map(|unknown| unknown.name.as_str()),
        ) {
            Some(found) => missing.with_help(format!(
                "`{found}` is unknown; did you mean `{}`?",
                attr.name()
            )),
            None => missing,
        }
    }
}

/// The attribute that `key` names on this opcode.
pub(super) fn lookup(opcode: Opcode, key: &str) -> Option<Attr> {
    let key = match key {
        "all_reduce_id" => "channel_id",
        "async_thread_name" => "async_execution_thread",
        key => key,
    };
    // A parameter's number and a constant's literal stand in the place of operands.
    let has_own = !matches!(opcode, Opcode::Parameter | Opcode::Constant);
    let own = opcode
        .attributes()
        .filter(|&attr| has_own && attr != Attr::UnknownOpcode);
    own.chain(Attr::COMMON.iter().copied())
        .find(|attr| attr.name() == key)
}

impl<'a> Reader<'a> {
    pub(super) fn attributes(
        &mut self,
        scope: &Scope,
        instruction: &mut Instruction,
        allowed: bool,
    ) -> Result<()> {
        let opcode = instruction.opcode;
        let base = self.cursor.at;
        let line = if allowed { self.rest_of_line() } else { None };
        if let Some(attributes) =
            line.and_then(|line| self.take_known(opcode, line, base + line.len()))
        {
            instruction.attributes = attributes;
            drop_default_comparison(scope, instruction);
            return Ok(());
        }
        let mut gathered = AttributeList::new(opcode, base);
        let mut end = base;
        let computations = self.module.id_limit();
        while allowed && self.cursor.eat(b',') {
            let start = self.cursor.start();
            let key = self.cursor.key()?;
            self.attribute(scope, &mut gathered, key, start)?;
            end = self.cursor.at;
        }
        if end == base && opcode.required_attributes().is_empty() {
            return Ok(());
        }
        // What depends on the operands or on this computation holds for no other line.
        let is_shareable = opcode != Opcode::Conditional
            && (opcode != Opcode::Broadcast || gathered.has_seen(Attr::Dimensions))
            && !gathered.has_seen(Attr::ControlPredecessors)
            && computations == self.module.id_limit();
        // These are seldom the same twice.
        let is_shareable = is_shareable
            && !gathered.has_seen(Attr::ChannelId)
            && !gathered.has_seen(Attr::ToApply);
        let first_operand = instruction
            .operands
            .first()
            .map(|&id| &scope.computation[id]);
        gathered.finish(instruction, first_operand)?;
        if let Some(line) = line.filter(|line| is_shareable && base + line.len() == end) {
            self.attribute_lists
                .insert((opcode, line), instruction.attributes.clone());
        }
        drop_default_comparison(scope, instruction);
        Ok(())
    }

    /// A parameter's attributes and its number, which many small computations have alike.
    pub(super) fn parameter_attributes(
        &mut self,
        scope: &Scope,
        parameter: &mut Instruction,
        (start, number): (usize, i64),
        allowed: bool,
    ) -> Result<()> {
        const COMMON_NUMBERS: Range<i64> = 0..16;
        let end = self.cursor.at + self.rest_of_line().map_or(0, <[u8]>::len);
        let spelling = (allowed && COMMON_NUMBERS.contains(&number))
            .then(|| &self.cursor.text.as_bytes()[start..end]);
        if let Some(attributes) =
            spelling.and_then(|spelling| self.take_known(Opcode::Parameter, spelling, end))
        {
            parameter.attributes = attributes;
            return Ok(());
        }
        let outcome = self.attributes(scope, parameter, allowed);
        parameter.set(attr::PARAMETER_NUMBER, number);
        outcome?;
        let is_whole = self.cursor.text.as_bytes()
            [end.min(self.cursor.at)..end.max(self.cursor.at)]
            .trim_ascii()
            .is_empty();
        if let Some(spelling) = spelling
            && is_whole
            && !parameter.has(Attr::ControlPredecessors)
        {
            self.attribute_lists
                .insert((Opcode::Parameter, spelling), parameter.attributes.clone());
        }
        Ok(())
    }

    /// Moves to `end` if attributes were spelled like this before, and no more follow on the next
    /// line.
    #[inline]
    fn take_known(&mut self, opcode: Opcode, spelling: &'a [u8], end: usize) -> Option<Attributes> {
        let known = self.attribute_lists.get(&(opcode, spelling))?;
        let before = std::mem::replace(&mut self.cursor.at, end);
        if self.cursor.peek() == b',' {
            self.cursor.at = before;
            return None;
        }
        Some(known.clone())
    }

    /// The attributes on this line, if there are any and the line is short.
    #[inline]
    fn rest_of_line(&self) -> Option<&'a [u8]> {
        let rest = Some(self.cursor.rest()).filter(|rest| rest.first() == Some(&b','))?;
        Some(
            rest[..memchr::memchr(b'\n', &rest[..rest.len().min(LONGEST_CACHED)])?]
                .trim_ascii_end(),
        )
    }

    /// The value after `key=`.
    pub(super) fn attribute(
        &mut self,
        scope: &Scope,
        into: &mut AttributeList,
        key: &str,
        start: usize,
    ) -> Result<()> {
        let (attr, value) = match (lookup(into.opcode, key), into.opcode, key) {
            (Some(attr), ..) => (attr, self.value(scope, attr.kind())?),
            (None, Opcode::Conditional, "true_computation" | "false_computation") => {
                into.branches[usize::from(key == "false_computation")] = Some(self.callee()?);
                return Ok(());
            }
            (None, Opcode::CustomCall, "to_apply") => {
                (Attr::CalledComputations, vec![self.callee()?].into())
            }
            (None, Opcode::Compare, "order") => {
                let order = |word: &str| match word {
                    "TOTAL" => Some(ComparisonType::TotalOrder),
                    "WEAK" => Some(ComparisonType::WeakOrder),
                    "PARTIAL" => Some(ComparisonType::Float),
                    _ => None,
                };
                (
                    Attr::ComparisonType,
                    self.cursor
                        .choice(&["TOTAL", "WEAK", "PARTIAL"], order)?
                        .into(),
                )
            }
            (None, Opcode::CopyStart, "is_cross_program_prefetch") => {
                match self.cursor.boolean()? {
                    true => (Attr::CrossProgramPrefetchIndex, 0.into()),
                    false => return Ok(()),
                }
            }
            // XLA reads these and keeps neither: the first follows from the channel, the second
            // from the operands.
            (None, Opcode::AllReduce | Opcode::AllReduceStart | Opcode::ReduceScatter, "mode")
            | (
                None,
                Opcode::AsyncStart | Opcode::AsyncUpdate | Opcode::AsyncDone,
                "async_group_id",
            ) => {
                return self.cursor.raw_value().map(drop);
            }
            (None, ..) => {
                into.unknown.push(self.cursor.unknown_attribute(key)?);
                if into.unknown.len() == 1 {
                    into.first_unknown = start..self.cursor.at;
                }
                return Ok(());
            }
        };
        into.insert(attr, value, start..self.cursor.at)
    }

    fn value(&mut self, scope: &Scope, kind: Kind) -> Result<Value> {
        Ok(match kind {
            Kind::Computation => self.callee()?.into(),
            Kind::Computations => self.braced(Self::callee)?.into(),
            Kind::Instructions => {
                let mut ids = self.braced(|reader| {
                    let name = reader.cursor.name("an instruction's name")?;
                    scope
                        .names
                        .get(&scope.computation, name)
                        .ok_or_else(|| reader.undefined(scope, name, reader.cursor.span_of(name)))
                })?;
                ids.dedup();
                ids.into()
            }
            kind => self.cursor.value(kind)?,
        })
    }

    fn braced<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.cursor.expect(b'{')?;
        let mut items = Vec::new();
        while self.cursor.more(b'}', items.is_empty())? {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A computation's name, or its body in place.
    fn callee(&mut self) -> Result<CompId> {
        if self.cursor.peek() == b'{' {
            self.cursor.descend()?;
            let computation = self.body(INLINE_NAME)?;
            self.cursor.depth -= 1;
            return Ok(self.module.add(computation));
        }
        let name = self.cursor.name("a computation's name")?;
        self.computations.get(name).copied().ok_or_else(|| {
            let message = format!(
                "no computation named {} comes before this one",
                quoted(name)
            );
            let undefined = error("undefined_name", self.cursor.span_of(name), message)
                .with_help("define each computation before its callers; none may call itself");
            undefined.suggesting(
                name,
                self.module
                    .computations()
                    .map(|(_, computation)| computation.name.as_str()),
            )
        })
    }
}

#[inline]
fn drop_default_comparison(scope: &Scope, instruction: &mut Instruction) {
    if instruction.opcode == Opcode::Compare
        && let (Some(written), Some(&operand)) =
            (instruction.comparison_type(), instruction.operands.first())
        && written.is_implied_by(scope.computation[operand].shape.element_type())
    {
        instruction.remove(attr::COMPARISON_TYPE);
    }
}
