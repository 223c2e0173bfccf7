//! Where in the user's program an instruction comes from, and sums by that.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::hlo::{self, CompId, Computation, InstrId, Instruction, Module, Opcode};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Provenance {
    /// The named scopes around it, such as `jit(step)/Encoder/layer_3`.
    pub scope: Option<String>,
    /// `file:line`
    pub source: Option<String>,
}

/// What rows are summed by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    /// The opcode, a custom call's target, or the op that a fusion is built around.
    Op,
    /// The named scopes around an instruction.
    Scope,
    /// The line of source code.
    Line,
}

/// The provenance of all of a module's instructions. The compiler's own, such as fusions and copies,
/// record little. They take it from what they hold, else from what they are made of, else from what
/// they serve, else from the loop or the call around them.
pub struct Origins<'m> {
    pub module: &'m Module,
    /// By computation: the first instruction that calls it, and that instruction's site.
    callers: Vec<Option<(CompId, InstrId)>>,
    sites: Vec<Site<'m>>,
    /// By computation and instruction.
    places: Vec<Vec<Place<'m>>>,
}

/// What is known of an instruction without its callers.
#[derive(Clone, Copy, Default)]
struct Place<'m> {
    name: Option<&'m str>,
    line: Option<Line<'m>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Line<'m> {
    file: &'m str,
    number: i32,
    is_users: bool,
}

/// An instruction as one chain of calls reaches it.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site<'m> {
    /// Its scopes and its primitive, from the outermost function on.
    pub op_name: String,
    /// What the names in the computations that it calls continue.
    prefix: String,
    line: Option<Line<'m>>,
}

impl<'m> Origins<'m> {
    pub fn new(module: &'m Module) -> Self {
        let order = module.post_order();
        let mut origins = Self {
            module,
            callers: vec![None; module.id_limit()],
            sites: vec![Site::default(); module.id_limit()],
            places: vec![Vec::new(); module.id_limit()],
        };
        let mut is_called = vec![false; module.id_limit()];
        for &id in order.iter().rev() {
            for (at, instruction) in module[id].instructions() {
                for callee in instruction.callees() {
                    origins.callers[callee.index()].get_or_insert((id, at));
                    is_called[callee.index()] |=
                        is_called[id.index()] || instruction.opcode == Opcode::Call;
                }
            }
        }
        for &id in &order {
            origins.places[id.index()] = origins.places_in(&module[id], is_called[id.index()]);
        }
        for &id in order.iter().rev() {
            if let Some((host, caller)) = origins.caller(id) {
                origins.sites[id.index()] = origins.site(host, caller);
            }
        }
        origins
    }

    /// In a computation that has several callers, as the first of them reaches it.
    pub fn of(&self, computation: CompId, id: InstrId) -> Provenance {
        self.site(computation, id).provenance()
    }

    pub fn site(&self, computation: CompId, id: InstrId) -> Site<'m> {
        self.site_under(&self.sites[computation.index()], computation, id)
    }

    pub fn site_under(&self, caller: &Site<'m>, computation: CompId, id: InstrId) -> Site<'m> {
        let instruction = &self.module[computation][id];
        let place = self.place(computation, id);
        let op_name = place.name.map_or_else(
            || caller.op_name.clone(),
            |name| hlo::nested_op_name(&caller.prefix, name).into_owned(),
        );
        let is_named = (instruction.metadata()).is_some_and(|own| !own.op_name.is_empty());
        let prefix = match instruction.opcode {
            Opcode::Call | Opcode::While | Opcode::Conditional if is_named => op_name.clone(),
            Opcode::Call | Opcode::While | Opcode::Conditional => caller.prefix.clone(),
            _ => String::new(),
        };
        Site {
            op_name,
            prefix,
            line: users_line(place.line, caller.line),
        }
    }

    /// The first instruction that calls a computation.
    pub fn caller(&self, computation: CompId) -> Option<(CompId, InstrId)> {
        self.callers[computation.index()]
    }

    fn place(&self, computation: CompId, id: InstrId) -> Place<'m> {
        let found = self.places[computation.index()].get(id.index());
        found.copied().unwrap_or_default()
    }

    /// Those of its callees are known already.
    fn places_in(&self, computation: &'m Computation, is_called: bool) -> Vec<Place<'m>> {
        let mut places = vec![Place::default(); computation.id_limit()];
        for (id, instruction) in computation.instructions() {
            let own = Place::with_held(self.module, instruction, is_called);
            places[id.index()] = match main_operand(computation, instruction) {
                _ if own.is_complete() => own,
                Some(operand) => own
                    .or(self.writer_in_loop(&computation[operand], instruction))
                    .or(places[operand.index()]),
                None => own,
            };
        }
        // In reverse, so that an instruction's first user has the last word.
        let mut served = vec![Place::default(); computation.id_limit()];
        let mut loops = BTreeMap::new();
        for (id, instruction) in computation.instructions().rev() {
            let place = places[id.index()].or(served[id.index()]);
            places[id.index()] = place;
            if let (Some(body), &[state]) = (instruction.body(), &instruction.operands[..]) {
                loops.insert(state, body);
            }
            let slots = loops.get(&id).map(|&body| self.readers_in_loop(body));
            for (slot, operand) in (0..).zip(&instruction.operands) {
                let reader = slots.as_ref().and_then(|slots| slots.get(&slot).copied());
                let earlier = &mut served[operand.index()];
                *earlier = reader.unwrap_or_default().or(place).or(*earlier);
            }
        }
        places
    }

    /// For an element of a loop's result, the place of what writes it.
    fn writer_in_loop(&self, the_loop: &Instruction, element: &Instruction) -> Place<'m> {
        let writer = || {
            let body = the_loop.body()?;
            let root = &self.module[body][self.module[body].root()];
            let slot = usize::try_from(element.tuple_index()?).ok()?;
            let &writer = root.operands.get(slot)?;
            (root.opcode == Opcode::Tuple).then(|| self.place(body, writer))
        };
        writer().unwrap_or_default()
    }

    /// By slot of a loop's state, the place of what reads it.
    fn readers_in_loop(&self, id: CompId) -> BTreeMap<i64, Place<'m>> {
        let body = &self.module[id];
        let reader = |(at, element): (InstrId, &Instruction)| {
            let (slot, &state) = element.tuple_index().zip(element.operands.first())?;
            (body[state].opcode == Opcode::Parameter).then(|| (slot, self.place(id, at)))
        };
        body.instructions().rev().filter_map(reader).collect()
    }
}

/// The largest. A tuple is made of no one thing.
fn main_operand(computation: &Computation, instruction: &Instruction) -> Option<InstrId> {
    match &instruction.operands[..] {
        _ if instruction.opcode == Opcode::Tuple => None,
        // Measuring a loop's whole state for each of its elements would be quadratic.
        &[only] => Some(only),
        several => {
            (several.iter().rev().copied()).max_by_key(|&id| computation[id].shape.byte_size())
        }
    }
}

/// The first, unless only the second is the user's.
fn users_line<'m>(first: Option<Line<'m>>, second: Option<Line<'m>>) -> Option<Line<'m>> {
    let users = [first, second]
        .into_iter()
        .flatten()
        .find(|line| line.is_users);
    users.or(first).or(second)
}

impl<'m> Place<'m> {
    /// Under a call, a name without a scope is one that continues the call's. Elsewhere it says nothing.
    fn recorded(module: &'m Module, instruction: &'m Instruction, is_called: bool) -> Self {
        let Some(metadata) = instruction.metadata() else {
            return Self::default();
        };
        let name = &*metadata.op_name;
        let is_scoped = name.contains('/') || (is_called && !name.is_empty());
        let source = module.header.stack_frames.source_of(metadata);
        Self {
            name: (is_scoped && instruction.opcode != Opcode::Parameter).then_some(name),
            line: source.map(|(file, number)| Line {
                file,
                number,
                is_users: hlo::is_users_file(file),
            }),
        }
    }

    /// A fusion records its root, though a product in it does nearly all of its work.
    fn with_held(module: &'m Module, instruction: &'m Instruction, is_called: bool) -> Self {
        let recorded = |each| Self::recorded(module, each, is_called);
        let held = || {
            let callee = instruction.calls().into_iter();
            callee.flat_map(|id| module[id].instructions().rev().map(|(_, each)| each))
        };
        let products =
            held().filter(|each| matches!(each.opcode, Opcode::Dot | Opcode::Convolution));
        let mut found = Self::default();
        for each in products.chain([instruction]).chain(held()).map(recorded) {
            found.name = found.name.or(each.name);
            found.line = users_line(found.line, each.line);
            if found.is_complete() {
                break;
            }
        }
        found
    }

    fn is_complete(self) -> bool {
        self.name.is_some() && self.line.is_some_and(|line| line.is_users)
    }

    /// JAX keeps ten frames, which may all be a library's. A neighbour in the same scope then knows more.
    fn or(self, other: Self) -> Self {
        let scope = |place: Self| Some(place.name?.rsplit_once('/')?.0);
        Self {
            name: self.name.or(other.name),
            line: match scope(self) == scope(other) {
                true => users_line(self.line, other.line),
                false => self.line.or(other.line),
            },
        }
    }
}

impl Site<'_> {
    pub fn provenance(&self) -> Provenance {
        // Merged ops are named `one/op;other/op`. Combined collectives are named
        // `shared/(one/op:other/op)`, and list their lines in place of a file.
        let name = self.op_name.split(';').next().unwrap_or_default();
        let scope = name.split_once("/(").or_else(|| name.rsplit_once('/'));
        let source = |Line { file, number, .. }| match file.split_once(',') {
            Some((first, _)) if number == 0 => first.to_owned(),
            _ => format!("{file}:{number}"),
        };
        Provenance {
            scope: scope.map(|(scope, _)| scope.to_owned()),
            source: self.line.map(source),
        }
    }
}

impl Provenance {
    /// The line where it is known, else the scope.
    pub fn brief(&self) -> String {
        const WIDEST: usize = 70;
        let text = self
            .source
            .as_deref()
            .or(self.scope.as_deref())
            .unwrap_or_default();
        keep_end(text, WIDEST)
    }
}

/// Whether an op of this name belongs to a gradient's backward pass, or is recomputed for it.
pub fn is_backward(op_name: &str) -> bool {
    op_name.contains("transpose(")
}

/// A path or a scope says most at its end.
pub fn keep_end(text: &str, most: usize) -> String {
    match text.len().checked_sub(most) {
        Some(excess @ 1..) => format!("…{}", &text[text.ceil_char_boundary(excess + 1)..]),
        _ => text.to_owned(),
    }
}

/// The opcode. For a call of a kernel, its target; for a fusion, the op that it is built around.
pub fn op_of<'m>(module: &'m Module, instruction: &'m Instruction) -> &'m str {
    use Opcode::*;
    const HEAVY: [Opcode; 8] = [
        Dot,
        Convolution,
        Scatter,
        ReduceWindow,
        Reduce,
        Gather,
        DynamicUpdateSlice,
        Transpose,
    ];
    let fused = instruction.fused_computation();
    let has = |opcode: &Opcode| {
        fused.is_some_and(|id| {
            module[id]
                .instructions()
                .any(|(_, each)| each.opcode == *opcode)
        })
    };
    match instruction.opcode {
        CustomCall => instruction.custom_call_target(),
        _ => HEAVY
            .into_iter()
            .find(has)
            .map_or(instruction.opcode_name(), |opcode| opcode.name()),
    }
}

impl Grouping {
    pub fn name(self) -> &'static str {
        match self {
            Self::Op => "op",
            Self::Scope => "scope",
            Self::Line => "line",
        }
    }

    pub fn key<'a>(self, op: &'a str, provenance: &'a Provenance) -> &'a str {
        let key = match self {
            Self::Op => Some(op),
            Self::Scope => provenance.scope.as_deref(),
            Self::Line => provenance.source.as_deref(),
        };
        key.unwrap_or("(unknown)")
    }
}

/// Each key with the sum of its values and their number.
pub fn sum_by_key<K: Ord, V: Default + Copy + std::ops::Add<Output = V>>(
    pairs: impl IntoIterator<Item = (K, V)>,
) -> Vec<(K, V, usize)> {
    let mut sums: BTreeMap<K, (V, usize)> = BTreeMap::new();
    for (key, value) in pairs {
        let (sum, count) = sums.entry(key).or_default();
        *sum = *sum + value;
        *count += 1;
    }
    sums.into_iter()
        .map(|(key, (sum, count))| (key, sum, count))
        .collect()
}
