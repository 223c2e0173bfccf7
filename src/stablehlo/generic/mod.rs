//! Reads the generic form that MLIR prints into a tree, where melior cannot copy it out.
//!
//! Invariant: MLIR has verified the text, so what does not fit is no fault of the user's.

mod attrs;

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::components::Component;
use crate::stablehlo::dialects::Resources;
use crate::stablehlo::input::{Input, Position};
use crate::stablehlo::newer;
use crate::stablehlo::scan::Edits;
use crate::stablehlo::sdy::forms::STAND_IN;
use crate::stablehlo::syntax::{self, Cursor};
use crate::stablehlo::tree::{
    Loc, Location, MlirAttrs, MlirModule, Op, Region, Span, Type, ValueId,
};
use crate::support::error::{Error, Result, clip};

/// `input` is what MLIR parsed before it printed `text`.
pub fn read(text: &str, input: &Input) -> Result<MlirModule> {
    let definitions = text.lines().filter(|line| line.starts_with(['#', '!']));
    let aliases: FxHashMap<_, _> = definitions
        .filter_map(|line| line.split_once(" = "))
        .collect();
    let start = text.find("\"builtin.module\"(").unwrap_or(0);
    let mut reader = Reader {
        cursor: Cursor::new(text, start),
        input,
        resources: Resources::of(text),
        has_other_aliases: aliases.keys().any(|name| !name.starts_with("#loc")),
        aliases,
        values: FxHashMap::default(),
        locations: FxHashMap::default(),
        with_blocks: None,
        out: MlirModule::default(),
    };
    let Some(mut module) = reader.op() else {
        let line = clip(reader.cursor.rest().lines().next().unwrap_or_default(), 200);
        let error = Error::environment(format!("cannot read what MLIR prints, at `{line}`"));
        return Err(match reader.with_blocks {
            Some(op) => op.error("has several blocks"),
            None => error.with_help(Component::Mlir.how_to_get()),
        });
    };
    Ok(MlirModule {
        attrs: module.attrs,
        ops: module.regions.pop().unwrap_or_default().ops,
        ..reader.out
    })
}

struct Reader<'t> {
    cursor: Cursor<'t>,
    input: &'t Input<'t>,
    resources: Resources<'t>,
    aliases: FxHashMap<&'t str, &'t str>,
    has_other_aliases: bool,
    /// An op's results have one name, and consecutive ids from this one on.
    values: FxHashMap<&'t str, ValueId>,
    locations: FxHashMap<&'t str, (Loc, Option<Position>)>,
    /// The op at which reading stopped, because the tree cannot hold it.
    with_blocks: Option<Op>,
    out: MlirModule,
}

impl<'t> Reader<'t> {
    fn op(&mut self) -> Option<Op> {
        let mut result_name = None;
        if self.cursor.rest().starts_with('%') {
            result_name = self.cursor.item();
            while self.cursor.item()? != "=" {}
        }
        let name = syntax::unquote_text(self.cursor.item()?);
        let operands = syntax::split(self.cursor.group('(')?).into_iter();
        let operands = operands
            .map(|name| self.value(name))
            .collect::<Option<_>>()?;
        let mut op = Op::new(newer::own_name(&name), operands, Vec::new());
        let has_successors = self.cursor.rest().starts_with('[');
        if let Some(properties) = self.cursor.group('<') {
            op.attrs = self.attrs(Cursor::new(properties, 0).group('{')?);
        }
        if has_successors || self.cursor.eat("(") {
            while !self.cursor.eat(")") {
                let region = self.region();
                if self.with_blocks.is_none() && self.cursor.rest().starts_with(['^', '[']) {
                    self.with_blocks = Some(op);
                    return None;
                }
                // `sdy::forms` adds an empty region.
                let region = region?;
                if !(region.ops.is_empty() && op.name.starts_with("sdy.")) {
                    op.regions.push(region);
                }
                self.cursor.eat(",");
            }
        }
        if let Some(dictionary) = self.cursor.group('{') {
            op.attrs.0.extend(self.attrs(dictionary).0);
        }
        self.cursor.expect(":")?;
        self.cursor.group('(')?;
        self.cursor.expect("->")?;
        let types = self.cursor.group('(').or_else(|| self.cursor.term())?;
        op.results = Vec::from_iter(
            syntax::split(types)
                .into_iter()
                .map(|ty| self.add_value(ty)),
        );
        self.values
            .extend(result_name.zip(op.results.first().copied()));
        let position;
        (op.location, position) = self.trailing_location()?;
        op.offset = position.and_then(|position| self.input.offset(position));
        Some(op)
    }

    fn region(&mut self) -> Option<Region> {
        let mut region = Region::default();
        self.cursor.expect("{")?;
        if self.cursor.rest().starts_with('^') {
            self.cursor.item()?;
            let has_arguments = self.cursor.eat("(");
            while has_arguments && !self.cursor.eat(")") {
                let name = self.cursor.item()?;
                self.cursor.expect(":")?;
                let ty = self.cursor.term()?;
                let value = self.add_value(ty);
                self.values.insert(name, value);
                region.arguments.push((value, self.trailing_location()?.0));
                self.cursor.eat(",");
            }
            self.cursor.expect(":")?;
        }
        while !self.cursor.eat("}") {
            if self.cursor.rest().starts_with('^') {
                return None;
            }
            let op = self.op()?;
            if op.attrs.get(STAND_IN).is_none() {
                region.ops.push(op);
            }
        }
        Some(region)
    }

    fn value(&self, name: &str) -> Option<ValueId> {
        let (name, index) = name.split_once('#').unwrap_or((name, "0"));
        Some(ValueId(
            self.values.get(name)?.0 + index.parse::<u32>().ok()?,
        ))
    }

    fn add_value(&mut self, ty: &'t str) -> ValueId {
        let ty = Type::parse(&self.without_aliases(ty));
        self.out.add_value(ty)
    }

    fn attrs(&self, dictionary: &'t str) -> MlirAttrs {
        attrs::dictionary(&self.without_aliases(dictionary), &self.resources)
    }

    /// MLIR names long tuples, quantized types and the like.
    fn without_aliases(&self, text: &'t str) -> Cow<'t, str> {
        if !self.has_other_aliases {
            return text.into();
        }
        let mut edits = Edits::default();
        for (at, token) in syntax::tokens(text) {
            if let Some(meaning) = self.aliases.get(token) {
                let meaning = self.without_aliases(meaning).into_owned();
                edits.replace(at..at + token.len(), meaning);
            }
        }
        edits.apply(text).into()
    }

    fn trailing_location(&mut self) -> Option<(Loc, Option<Position>)> {
        self.cursor.expect("loc")?;
        let text = self.cursor.group('(')?;
        self.location(text)
    }

    /// A location in the user's program, or a position in the text that MLIR parsed.
    fn location(&mut self, text: &'t str) -> Option<(Loc, Option<Position>)> {
        if let Some(&known) = self.locations.get(text) {
            return Some(known);
        }
        let mut cursor = Cursor::new(text, 0);
        let location = match cursor.item()? {
            "unknown" => return Some((None, None)),
            alias if alias.starts_with('#') => {
                let meaning = self.aliases.get(alias)?.strip_prefix("loc(")?;
                let found = self.location(meaning.strip_suffix(')')?)?;
                self.locations.insert(text, found);
                return Some(found);
            }
            "callsite" => {
                let both = cursor.group('(')?;
                let mut words = Cursor::new(both, 0);
                while words.item()? != "at" {}
                let callee = self.location(both[..words.at - "at".len()].trim())?.0;
                let caller = self.location(words.rest())?.0;
                Location::CallSite { callee, caller }
            }
            "fused" => {
                cursor.group('<');
                let parts = syntax::split(cursor.group('[')?).into_iter();
                let parts = parts.map(|part| Some(self.location(part)?.0));
                Location::Fused(parts.collect::<Option<_>>()?)
            }
            file if cursor.eat(":") => {
                let span = span(syntax::unquote_text(file), cursor.rest())?;
                if matches!(&*span.file, "" | "-") {
                    return Some((None, Some((span.line as usize, span.column as usize))));
                }
                Location::File(span)
            }
            name => {
                let child = match cursor.group('(') {
                    Some(child) => self.location(child)?.0,
                    None => None,
                };
                Location::Name(syntax::unquote_text(name), child)
            }
        };
        let found = (self.out.add_location(location), None);
        self.locations.insert(text, found);
        Some(found)
    }
}

/// `numbers` is `3:4`, `3:4 to :9` or `3:4 to 5:9`.
fn span(file: String, numbers: &str) -> Option<Span> {
    let (start, end) = numbers.split_once(" to ").unwrap_or((numbers, numbers));
    let (line, column) = start.split_once(':').unwrap_or((start, "0"));
    let (end_line, end_column) = end.split_once(':').unwrap_or((end, "0"));
    let line = line.parse().ok()?;
    Some(Span {
        file,
        line,
        column: column.parse().ok()?,
        end_line: end_line.parse().unwrap_or(line),
        end_column: end_column.parse().ok()?,
    })
}
