//! One operation: its name, opcode, shape, operands and attributes, and where text had them.

use std::ops::Range;
use std::sync::Arc;

use compact_str::CompactString;
use smallvec::SmallVec;

use super::{Attr, CompId, InstrId, Key, Kind, Literal, Opcode, Shape, Value, attr};

pub type Operands = SmallVec<[InstrId; 4]>;

/// The typed getters, such as `dimensions()`, come from the table in `attribute.rs`.
#[derive(Clone, Debug)]
pub struct Instruction {
    pub opcode: Opcode,
    pub shape: Shape,
    pub operands: Operands,
    pub(super) name: CompactString,
    pub(super) attributes: Attributes,
    pub(super) place: Place,
}

/// Sorted by [`Attr`], and shared by instructions whose text spells them alike until one changes.
#[derive(Clone, Debug, Default)]
pub(super) struct Attributes(Option<Arc<Entries>>);

#[derive(Clone, Debug, Default)]
struct Entries {
    /// A bit for each attribute in the list.
    present: u128,
    list: SmallVec<[AttrEntry; 1]>,
}

#[derive(Clone, Debug)]
struct AttrEntry {
    attr: Attr,
    /// Counted from [`Place::attributes`], so that it holds for all who share it.
    span: Range<u32>,
    value: Value,
}

/// The bits of the attributes that name computations.
const CALLING: u128 = {
    let mut bits = 0;
    let mut index = 0;
    while index < Attr::ALL.len() {
        bits |= (matches!(
            Attr::ALL[index].kind(),
            Kind::Computation | Kind::Computations
        ) as u128)
            << index;
        index += 1;
    }
    bits
};

/// Where each part starts in the text. All zero when there was no text.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Place {
    pub name: u32,
    pub name_end: u32,
    pub shape: u32,
    pub opcode: u32,
    pub operands: u32,
    pub attributes: u32,
}

impl Attributes {
    fn entries(&self) -> &[AttrEntry] {
        self.0.as_ref().map_or(&[], |entries| &entries.list)
    }

    #[inline]
    fn entry(&self, attr: Attr) -> Option<&AttrEntry> {
        let entries = self.0.as_ref()?;
        let bit = 1_u128 << attr as u32;
        (entries.present & bit != 0)
            .then(|| &entries.list[(entries.present & (bit - 1)).count_ones() as usize])
    }

    pub(super) fn insert(&mut self, opcode: Opcode, attr: Attr, value: Value, span: Range<u32>) {
        self.remove(attr);
        if !attr.is_default(opcode, &value) {
            let entries = Arc::make_mut(self.0.get_or_insert_default());
            let index = entries.list.partition_point(|entry| entry.attr < attr);
            entries.present |= 1 << attr as u32;
            entries.list.insert(index, AttrEntry { attr, span, value });
        }
    }

    fn remove(&mut self, attr: Attr) -> Option<Value> {
        self.entry(attr)?;
        let entries = Arc::make_mut(self.0.as_mut()?);
        entries.present &= !(1 << attr as u32);
        Some(
            entries
                .list
                .remove(entries.list.partition_point(|entry| entry.attr < attr))
                .value,
        )
    }
}

impl Instruction {
    /// Without a name; [`Computation::add`](super::Computation::add) gives it one.
    pub fn new(opcode: Opcode, shape: Shape, operands: impl IntoIterator<Item = InstrId>) -> Self {
        Self {
            opcode,
            shape,
            operands: operands.into_iter().collect(),
            name: Default::default(),
            attributes: Default::default(),
            place: Default::default(),
        }
    }

    /// The body of a fusion, and `None` for any other instruction.
    pub fn fused_computation(&self) -> Option<CompId> {
        match self.opcode {
            Opcode::Fusion => self.calls(),
            _ => None,
        }
    }

    pub fn parameter(number: usize, shape: Shape) -> Self {
        Self::new(Opcode::Parameter, shape, []).with(attr::PARAMETER_NUMBER, number as i64)
    }

    pub fn constant(literal: Literal) -> Self {
        Self::new(Opcode::Constant, literal.shape().clone(), []).with(attr::LITERAL, literal)
    }

    /// Without `%`.
    #[inline]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// As text and protos spell it, also when it is [`Opcode::Unknown`].
    #[inline]
    pub fn opcode_name(&self) -> &str {
        if self.opcode == Opcode::Unknown {
            self.unknown_opcode()
        } else {
            self.opcode.name()
        }
    }

    pub fn set_name(&mut self, name: &str) {
        self.name = name.into();
    }

    pub fn named(mut self, name: &str) -> Self {
        self.set_name(name);
        self
    }

    pub fn set<T: Into<Value>>(&mut self, key: Key<T>, value: impl Into<T>) {
        self.set_value(key.0, value.into().into());
    }

    pub fn with<T: Into<Value>>(mut self, key: Key<T>, value: impl Into<T>) -> Self {
        self.set(key, value);
        self
    }

    #[inline]
    pub fn has(&self, attr: impl Into<Attr>) -> bool {
        self.attributes.entry(attr.into()).is_some()
    }

    pub fn remove(&mut self, attr: impl Into<Attr>) -> Option<Value> {
        self.attributes.remove(attr.into())
    }

    #[inline]
    pub fn value(&self, attr: Attr) -> Option<&Value> {
        self.attributes.entry(attr).map(|entry| &entry.value)
    }

    /// For copying by reflection. `value` must be of the attribute's kind.
    pub fn set_value(&mut self, attr: Attr, value: Value) {
        let span = self
            .attributes
            .entry(attr)
            .map_or(0..0, |entry| entry.span.clone());
        self.attributes.insert(self.opcode, attr, value, span);
    }

    /// Takes over an attribute, if `other` has it.
    pub fn copy_attribute(&mut self, other: &Instruction, attr: Attr) {
        if let Some(value) = other.value(attr) {
            self.set_value(attr, value.clone());
        }
    }

    /// All that are set, in the order of [`Attr`].
    pub fn attributes(&self) -> impl Iterator<Item = (Attr, &Value)> + Clone {
        self.attributes
            .entries()
            .iter()
            .map(|entry| (entry.attr, &entry.value))
    }

    /// [`Instruction::attributes`] without metadata and other annotations.
    pub fn semantic_attributes(&self) -> impl Iterator<Item = (Attr, &Value)> + Clone {
        self.attributes().filter(|(attr, _)| !attr.is_annotation())
    }

    /// Whether it belongs to a program that is written for each partition.
    pub fn crosses_partitions(&self) -> bool {
        self.opcode == Opcode::PartitionId
            || self.opcode.is_collective() && self.channel_id().is_some()
    }

    /// Operands, then control predecessors.
    pub fn predecessors(&self) -> impl Iterator<Item = InstrId> + '_ {
        self.operands
            .iter()
            .chain(self.control_predecessors())
            .copied()
    }

    /// Changes every operand and control predecessor.
    pub fn map_predecessors(&mut self, mut change: impl FnMut(InstrId) -> InstrId) {
        self.operands
            .iter_mut()
            .for_each(|operand| *operand = change(*operand));
        if self.has(Attr::ControlPredecessors) {
            let mut seen = rustc_hash::FxHashSet::default();
            let changed = self.control_predecessors().iter().map(|&id| change(id));
            self.set(
                attr::CONTROL_PREDECESSORS,
                changed.filter(|&id| seen.insert(id)).collect::<Vec<_>>(),
            );
        }
    }

    /// Every computation that it calls, through any attribute.
    pub fn callees(&self) -> impl Iterator<Item = CompId> + '_ {
        let calls = self
            .attributes
            .0
            .as_ref()
            .is_some_and(|entries| entries.present & CALLING != 0);
        (if calls {
            self.attributes.entries()
        } else {
            &[]
        })
        .iter()
        .flat_map(|entry| match &entry.value {
            Value::Computation(id) => std::slice::from_ref(id),
            Value::Computations(ids) => ids,
            _ => &[],
        })
        .copied()
    }

    pub fn map_callees(&mut self, mut change: impl FnMut(CompId) -> CompId) {
        if self.callees().next().is_none() {
            return;
        }
        for entry in self
            .attributes
            .0
            .iter_mut()
            .flat_map(|entries| &mut Arc::make_mut(entries).list)
        {
            match &mut entry.value {
                Value::Computation(id) => *id = change(*id),
                Value::Computations(ids) => ids.iter_mut().for_each(|id| *id = change(*id)),
                _ => {}
            }
        }
    }

    /// From its name to the end of its operands. Spans are `None` unless it was read from text.
    pub fn span(&self) -> Option<Range<usize>> {
        span(self.place.name, self.place.attributes)
    }

    pub fn name_span(&self) -> Option<Range<usize>> {
        span(self.place.name, self.place.name_end).or_else(|| self.span())
    }

    pub fn shape_span(&self) -> Option<Range<usize>> {
        span(self.place.shape, self.place.opcode.saturating_sub(1)).or_else(|| self.span())
    }

    pub fn opcode_span(&self) -> Option<Range<usize>> {
        span(self.place.opcode, self.place.operands)
    }

    /// The whole list, with its parentheses.
    pub fn operands_span(&self) -> Option<Range<usize>> {
        span(self.place.operands, self.place.attributes)
    }

    /// `name=value`, or the opcode when the attribute is not stored.
    pub fn attribute_span(&self, attr: impl Into<Attr>) -> Option<Range<usize>> {
        let at = |offset: u32| self.place.attributes.saturating_add(offset);
        if self.place.attributes == 0 {
            return self.opcode_span();
        }
        self.attributes
            .entry(attr.into())
            .and_then(|entry| span(at(entry.span.start), at(entry.span.end)))
            .or_else(|| self.opcode_span())
    }
}

fn span(start: u32, end: u32) -> Option<Range<usize>> {
    (start < end).then_some(start as usize..end as usize)
}
