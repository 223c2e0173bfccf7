//! Upgrades calls in MLIR text. Only the calls, and the names of their results, change.

use rustc_hash::FxHashMap;

use super::Choice;
use super::rules::{self, OldCall, Successor};
use crate::customcall::attributes;
use crate::customcall::call::{CallSignature, Sites};
use crate::customcall::sites::MlirSites;
use crate::hlo::{Joined, Shape};
use crate::stablehlo::Type;
use crate::stablehlo::scan::{self, Aliases, CustomCall, Edits, Kind, Lexer, Piece};
use crate::support::error::{Error, Result};

/// What is known of a value from where it was last defined.
enum Definition<'t> {
    /// A lexer just past the op's name.
    Constant(Lexer<'t>),
    /// The new names of the results that went by this name.
    Renamed(Vec<String>),
}

struct Upgrader<'t> {
    sites: MlirSites<'t>,
    aliases: Aliases<'t>,
    definitions: FxHashMap<&'t str, Definition<'t>>,
    edits: Edits,
}

/// `None` when no call moves.
pub fn upgrade_mlir(text: &str, is_chosen: Choice<'_>) -> Result<Option<String>> {
    let sites = MlirSites::new(text)?;
    let calls = sites.calls().iter().zip(sites.written()).enumerate();
    let chosen: FxHashMap<usize, usize> = calls
        .filter(|(_, (call, _))| rules::is_dropped(call) && is_chosen(call))
        .map(|(index, (_, written))| (written.op.start, index))
        .collect();
    if chosen.is_empty() {
        return Ok(None);
    }
    let mut upgrader = Upgrader {
        sites,
        aliases: Aliases::new(text),
        definitions: FxHashMap::default(),
        edits: Edits::default(),
    };
    let mut lexer = Lexer::at(text, 0);
    while !lexer.is_done() {
        let start = lexer.next_offset();
        let Some(names) = result_names(&mut lexer) else {
            let token = lexer.take()?;
            match token.kind {
                Kind::Sigil if is_declared(lexer, text, start) => {
                    upgrader.definitions.remove(token.piece.text);
                }
                Kind::Sigil => upgrader.rename(token.piece),
                _ if token.piece.text.contains("func.func") => upgrader.definitions.clear(),
                _ => {}
            }
            continue;
        };
        if let Some(&index) = chosen.get(&lexer.next_offset()) {
            let end = upgrader.replace(index, start, &names)?;
            lexer = Lexer::at(text, end);
            continue;
        }
        names
            .iter()
            .for_each(|(name, _)| drop(upgrader.definitions.remove(name)));
        let mut ahead = lexer;
        if ahead
            .take()?
            .piece
            .text
            .trim_matches('"')
            .ends_with(".constant")
        {
            upgrader
                .definitions
                .insert(names[0].0, Definition::Constant(ahead));
        }
    }
    Ok(Some(upgrader.edits.apply(text)))
}

/// Takes `%a, %b:2 =`, if that comes next. Gives each name and its number of results.
fn result_names<'t>(lexer: &mut Lexer<'t>) -> Option<Vec<(&'t str, usize)>> {
    /// No kernel had more, and looking further would take time for each operand of a long list.
    const MOST_NAMES: usize = 16;
    let mut ahead = *lexer;
    let mut names = Vec::new();
    while ahead.starts_with(b'%') && names.len() < MOST_NAMES {
        let name = ahead.take().ok()?.piece.text;
        let count = match ahead.eat(":") {
            true => ahead.take().ok()?.piece.text.parse().ok()?,
            false => 1,
        };
        names.push((name, count));
        if ahead.eat("=") {
            *lexer = ahead;
            return Some(names);
        }
        ahead.eat(",").then_some(())?;
    }
    None
}

/// Whether the name just taken is a block's argument, whose colon follows it at once. The colon
/// before an op's types has a space, unless the text was written by hand.
fn is_declared(mut after: Lexer<'_>, text: &str, start: usize) -> bool {
    let is_close = after.next_offset() == after.offset();
    let is_listed = text[..start].trim_end().ends_with(['(', ',']);
    is_close && is_listed && after.eat(":") && after.item().is_ok() && {
        after.starts_with(b')') || after.starts_with(b',') || after.eat("loc")
    }
}

impl<'t> Upgrader<'t> {
    fn new_name(&self, value: &str) -> Option<&String> {
        let (name, number) = value.split_once('#').unwrap_or((value, "0"));
        match self.definitions.get(name)? {
            Definition::Renamed(names) => names.get(number.parse::<usize>().ok()?),
            Definition::Constant(_) => None,
        }
    }

    fn rename(&mut self, value: Piece<'t>) {
        if let Some(name) = self.new_name(value.text).cloned() {
            self.edits.replace(value.span(), name);
        }
    }

    fn constant(&self, value: &str) -> Option<Vec<u8>> {
        let &Definition::Constant(mut lexer) = self.definitions.get(value)? else {
            return None;
        };
        let generic = match lexer.starts_with(b'(') {
            true => lexer
                .group()
                .and_then(|_| scan::Dictionary::read_generic(&mut lexer))
                .ok()?,
            false => scan::Dictionary::read_generic(&mut lexer).ok()?,
        };
        let literal = match generic
            .iter()
            .find_map(|attributes| attributes.get("value"))
        {
            Some(attribute) => attribute.value,
            None => {
                let start = lexer.next_offset();
                lexer.expect("dense").and_then(|()| lexer.group()).ok()?;
                lexer
                    .expect(":")
                    .and_then(|()| lexer.expect("tensor"))
                    .ok()?;
                lexer.group().ok()?;
                lexer.since(start)
            }
        };
        attributes::constant_bytes(self.aliases.resolve(literal))
    }

    /// Replaces the statement that begins at `start`, and gives its end.
    fn replace(&mut self, index: usize, start: usize, names: &[(&'t str, usize)]) -> Result<usize> {
        let written = &self.sites.written()[index];
        let operands =
            Lexer::new(written.operands).list("(", ")", |lexer| Ok(lexer.take()?.piece.text))?;
        let signature = self.sites.signature(index)?;
        let constant = |operand: usize| self.constant(operands.get(operand)?);
        let call = &self.sites.calls()[index];
        let successor = OldCall {
            call,
            signature: &signature,
            constant: &constant,
        }
        .successor()?;
        if operands.len() != written.operand_types.len() {
            return Err(call.label(Error::input("each operand needs a type"), "this call"));
        }
        let current = |&value: &&str| {
            self.new_name(value)
                .map_or(value, String::as_str)
                .to_owned()
        };
        let mut writer = Writer {
            written,
            signature: &signature,
            operands: operands.iter().map(current).collect(),
            result_types: self.leaf_types(written)?,
            has_shapes: written.attribute("indices_of_shape_operands").is_some(),
            stem: format!("%upgraded{index}"),
            lines: Vec::new(),
        };
        let mut results = writer.write(successor).into_iter();
        let (end, statements) = (written.end, writer.lines.join("\n    "));
        self.edits.replace(start..end, statements);
        for &(name, count) in names {
            let renamed = Definition::Renamed(results.by_ref().take(count).collect());
            self.definitions.insert(name, renamed);
        }
        Ok(end)
    }

    fn leaf_types(&self, written: &CustomCall<'t>) -> Result<Vec<String>> {
        let mut leaves = Vec::new();
        for &piece in &written.result_types {
            match Type::read(self.aliases.resolve(piece))? {
                Type::Tuple(elements) => leaves.extend(elements.iter().map(Type::to_string)),
                array => leaves.push(array.to_string()),
            }
        }
        Ok(leaves)
    }
}

/// Writes the statements that take one call's place.
struct Writer<'w> {
    written: &'w CustomCall<'w>,
    signature: &'w CallSignature,
    operands: Vec<String>,
    result_types: Vec<String>,
    /// With symbolic shapes, the last operands give the shape of each result.
    has_shapes: bool,
    stem: String,
    lines: Vec<String>,
}

impl Writer<'_> {
    /// Gives the names of the old results. The successor comes last where it can, so that it keeps
    /// the call's location.
    fn write(&mut self, successor: Successor) -> Vec<String> {
        let (statement, kept) = match successor {
            Successor::Fft {
                operand,
                kind,
                lengths,
            } => {
                let statement = format!(
                    "{} = \"stablehlo.fft\"({}) {{fft_length = array<i64: {}>, fft_type = \
                     #stablehlo<fft_type {}>}} : ({}) -> {}",
                    self.stem,
                    self.operands[operand],
                    Joined(&lengths, ", "),
                    kind.name(),
                    self.written.operand_types[operand].text,
                    self.result_types[0],
                );
                (statement, vec![0])
            }
            Successor::Kernel {
                target,
                attributes,
                operands,
                results,
            } => (self.call(&target, &attributes, operands, &results), results),
        };
        let count = self.result_types.len();
        let name = |old: usize| match kept.iter().position(|&at| at == old) {
            Some(_) if kept.len() == 1 => self.stem.clone(),
            Some(place) => format!("{}#{place}", self.stem),
            None => self.zeros(old),
        };
        let names: Vec<String> = (0..count).map(name).collect();
        self.lines.push(statement);
        match &self.written.result_types[..] {
            [tuple] if self.signature.result.is_tuple() => {
                let name = format!("{}_tuple", self.stem);
                self.lines.push(format!(
                    "{name} = stablehlo.tuple {} : {}",
                    names.join(", "),
                    tuple.text
                ));
                vec![name]
            }
            _ => names,
        }
    }

    fn shape_operand(&self, result: usize) -> usize {
        (self.operands.len() + result).saturating_sub(self.result_types.len())
    }

    fn zeros(&mut self, result: usize) -> String {
        let name = format!("{}_unused{result}", self.stem);
        let of_type = &self.result_types[result];
        let element = self.signature.result.leaves()[result].element_type();
        let zero = match () {
            () if element.is_complex() => "(0.0, 0.0)",
            () if element.is_float() => "0.0",
            () => "0",
        };
        if !self.has_shapes {
            self.lines.push(format!(
                "{name} = stablehlo.constant dense<{zero}> : {of_type}"
            ));
            return name;
        }
        let scalar = format!("tensor<{}>", element.mlir_name().unwrap_or_default());
        let shape = self.shape_operand(result);
        self.lines.extend([
            format!("{name}_zero = stablehlo.constant dense<{zero}> : {scalar}"),
            format!(
                "{name} = stablehlo.dynamic_broadcast_in_dim {name}_zero, {}, dims = [] : \
                 ({scalar}, {}) -> {of_type}",
                self.operands[shape], self.written.operand_types[shape].text
            ),
        ]);
        name
    }

    /// In JAX's spelling of a typed call, which any version of a portable artifact can hold.
    fn call(
        &self,
        target: &str,
        config: &str,
        mut operands: Vec<usize>,
        results: &[usize],
    ) -> String {
        fn list(places: &[usize], spell: impl Fn(usize) -> String) -> String {
            places
                .iter()
                .map(|&at| spell(at))
                .collect::<Vec<_>>()
                .join(", ")
        }
        let mut attributes = Vec::new();
        let alias = |(operand, result): (usize, usize)| {
            let path = if results.len() > 1 {
                result.to_string()
            } else {
                String::new()
            };
            format!(
                "#stablehlo.output_operand_alias<output_tuple_indices = [{path}], operand_index = \
                 {operand}, operand_tuple_indices = []>"
            )
        };
        let aliases = rules::kept_aliases(self.signature, &operands, results);
        let aliases: Vec<String> = aliases.into_iter().map(alias).collect();
        if self.has_shapes {
            let places: Vec<usize> = (operands.len()..).take(results.len()).collect();
            attributes.push(format!(
                "indices_of_shape_operands = dense<[{}]> : tensor<{}xi64>",
                Joined(&places, ", "),
                places.len()
            ));
            operands.extend(results.iter().map(|&result| self.shape_operand(result)));
        }
        let operand_shapes = self.signature.operands.tuple_elements();
        let result_shapes = self.signature.result.leaves();
        attributes.extend([
            format!("mhlo.backend_config = {config}"),
            format!(
                "operand_layouts = [{}]",
                list(&operands, |at| layout(&operand_shapes[at]))
            ),
            format!("output_operand_aliases = [{}]", aliases.join(", ")),
            format!(
                "result_layouts = [{}]",
                list(results, |at| layout(result_shapes[at]))
            ),
        ]);
        let count = if results.len() > 1 {
            format!(":{}", results.len())
        } else {
            String::new()
        };
        format!(
            "{}{count} = stablehlo.custom_call @{target}({}) {{{}}} : ({}) -> ({})",
            self.stem,
            list(&operands, |at| self.operands[at].clone()),
            attributes.join(", "),
            list(&operands, |at| self.written.operand_types[at]
                .text
                .to_owned()),
            list(results, |at| self.result_types[at].clone()),
        )
    }
}

fn layout(shape: &Shape) -> String {
    let order: Vec<i64> = shape.major_to_minor().into_iter().rev().collect();
    match order.len() {
        0 => "dense<> : tensor<0xindex>".to_owned(),
        rank => format!("dense<[{}]> : tensor<{rank}xindex>", Joined(&order, ", ")),
    }
}
