//! The custom calls of MLIR text, edited in place.

use crate::customcall::attributes;
use crate::customcall::call::{Call, CallSignature, Rewrites, Sites, VERSIONS};
use crate::hlo::{ApiVersion, ElementType, Layout, OperandAlias, Shape};
use crate::stablehlo::scan::{
    self, Aliases, Attribute, CustomCall, Dictionary, Edits, Lexer, Piece,
};
use crate::stablehlo::{self, Type};
use crate::support::error::{Error, Result};

/// Where JAX puts a typed call's attributes, leaving `api_version` at 1.
const JAX_CONFIG: &str = "mhlo.backend_config";

pub struct MlirSites<'t> {
    text: &'t str,
    aliases: Aliases<'t>,
    calls: Vec<Call>,
    sites: Vec<CustomCall<'t>>,
}

/// An attribute's name and its new value; `None` removes it.
type Change = (&'static str, Option<String>);

impl<'t> MlirSites<'t> {
    pub fn new(text: &'t str) -> Result<Self> {
        let mut found = Self {
            text,
            aliases: Aliases::new(text),
            calls: Vec::new(),
            sites: scan::custom_calls(text)?,
        };
        found.calls = found
            .sites
            .iter()
            .map(|site| found.call(site))
            .collect::<Result<_>>()?;
        Ok(found)
    }

    /// Each call as it is written, in the order of [`Sites::calls`].
    pub fn written(&self) -> &[CustomCall<'t>] {
        &self.sites
    }

    pub fn value(&self, site: &CustomCall<'t>, name: &str) -> Option<Piece<'t>> {
        site.attribute(name)
            .map(|attribute| self.aliases.resolve(attribute.value))
    }

    fn call(&self, site: &CustomCall<'t>) -> Result<Call> {
        let mut version = self
            .value(site, "api_version")
            .map_or(Ok(ApiVersion::Original), version)?;
        let mut config = self.value(site, "backend_config");
        let has_own = config.is_some_and(|config| config.text.starts_with('{'));
        if let (ApiVersion::Original | ApiVersion::TypedFfi, Some(dictionary), false) =
            (version, self.value(site, JAX_CONFIG), has_own)
        {
            (version, config) = (ApiVersion::TypedFfi, Some(dictionary));
        }
        Ok(Call {
            target: site.target.to_string(),
            version,
            config: match config {
                Some(string) if string.text.starts_with('"') => scan::unquote(string)?.into_owned(),
                other => other.map_or("", |dictionary| dictionary.text).into(),
            },
            has_side_effect: self
                .value(site, "has_side_effect")
                .is_some_and(|value| value.text == "true"),
            calls_computations: self
                .value(site, "called_computations")
                .is_some_and(|list| list.text.contains('@')),
            operand_count: site.operand_types.len(),
            span: Some(site.op.span()),
        })
    }

    pub fn rewrite(&self, rewrites: &Rewrites) -> String {
        let mut edits = Edits::default();
        for (index, new) in rewrites {
            let old = &self.calls[*index];
            let site = &self.sites[*index];
            if new.target != old.target {
                let is_symbol = site.target_piece.text.starts_with('@');
                let name = if is_symbol {
                    format!("@{}", scan::symbol(&new.target))
                } else {
                    scan::quote(new.target.as_bytes())
                };
                edits.replace(site.target_piece.span(), name);
            }
            let mut changes = changes(old, new);
            let is_retyped = changes.iter().any(|(name, _)| *name == "backend_config");
            if is_retyped && new.version == old.version {
                // JAX's spelling of a typed call has the version 1.
                changes.push(("api_version", Some("4 : i32".to_owned())));
            }
            let added = changes
                .iter()
                .filter(|(name, _)| site.attribute(name).is_none());
            let added: Vec<_> = added
                .filter_map(|(name, value)| Some((*name, format!("{name} = {}", value.as_ref()?))))
                .collect();
            for (position, dictionary) in site.dictionaries.iter().enumerate() {
                let is_optional = !site.op.text.starts_with('"');
                self.edit(
                    dictionary,
                    &changes,
                    if position == 0 { &added } else { &[] },
                    is_optional,
                    &mut edits,
                );
            }
            if site.dictionaries.is_empty() && !added.is_empty() {
                let entries: Vec<&str> = added.iter().map(|(_, entry)| &**entry).collect();
                edits.insert(site.operands.end(), format!(" {{{}}}", entries.join(", ")));
            }
        }
        edits.apply(self.text)
    }

    /// New entries go where their names sort, as MLIR would print them.
    fn edit(
        &self,
        dictionary: &Dictionary<'_>,
        changes: &[Change],
        added: &[(&str, String)],
        is_optional: bool,
        edits: &mut Edits,
    ) {
        let change = |entry: &Attribute<'_>| {
            changes
                .iter()
                .find(|(name, _)| entry.name == *name)
                .map(|(_, value)| value)
        };
        let is_kept = |entry: &&Attribute<'_>| !matches!(change(entry), Some(None));
        let last_kept = dictionary
            .entries
            .iter()
            .rfind(is_kept)
            .map(|entry| entry.piece.end());
        if last_kept.is_none()
            && added.is_empty()
            && is_optional
            && !dictionary.piece.text.contains("//")
        {
            let start = self.text[..dictionary.piece.start]
                .trim_end_matches(' ')
                .len();
            return edits.delete(start..dictionary.piece.end());
        }
        let mut previous_end = None;
        for entry in &dictionary.entries {
            match change(entry) {
                Some(Some(value)) if entry.value.text.is_empty() => {
                    edits.insert(entry.piece.end(), format!(" = {value}"))
                }
                Some(Some(value)) => edits.replace(entry.value.span(), value),
                // An entry takes the comma after it along, or at the end of the list the one
                // before.
                Some(None) if last_kept > Some(entry.piece.end()) => {
                    edits.delete(entry.piece.span());
                    self.delete_comma(entry.piece.end(), edits);
                }
                Some(None) => {
                    previous_end
                        .into_iter()
                        .for_each(|end| self.delete_comma(end, edits));
                    edits.delete(entry.piece.span());
                }
                None => {}
            }
            previous_end = Some(entry.piece.end());
        }
        for (position, (name, text)) in added.iter().enumerate() {
            match (
                dictionary
                    .entries
                    .iter()
                    .filter(is_kept)
                    .find(|entry| *entry.name > **name),
                last_kept,
            ) {
                (Some(later), _) => edits.insert(later.piece.start, format!("{text}, ")),
                (None, Some(end)) => edits.insert(end, format!(", {text}")),
                (None, None) => edits.insert(
                    dictionary.piece.start + 1,
                    [if position > 0 { ", " } else { "" }, text].concat(),
                ),
            }
        }
    }

    fn delete_comma(&self, after: usize, edits: &mut Edits) {
        let comma = Lexer::at(self.text, after).next_offset();
        edits.delete(comma..self.text.len() - self.text[comma + 1..].trim_start_matches(' ').len());
    }

    fn shapes(&self, types: &[Piece<'t>]) -> Result<Vec<Shape>> {
        types
            .iter()
            .map(|&piece| self.shape(&Type::read(self.aliases.resolve(piece))?, piece, 0))
            .collect()
    }

    /// `written` is the outermost type, for errors.
    fn shape(&self, of_type: &Type, written: Piece<'t>, depth: usize) -> Result<Shape> {
        match of_type {
            Type::Tuple(elements) => {
                let elements = elements
                    .iter()
                    .map(|element| self.shape(element, written, depth + 1));
                Ok(Shape::tuple(elements.collect::<Result<Vec<_>>>()?))
            }
            // An alias for a tuple could double the leaves at every level, so it is followed only
            // at the top.
            Type::Other(name) if let Some(definition) = self.aliases.definition(name) => {
                match Type::read(definition)? {
                    Type::Other(_) => Ok(Shape::scalar(ElementType::Opaque)),
                    Type::Tuple(_) if depth > 1 => {
                        Err(Error::input("tuple types nest too deeply through aliases")
                            .with_label(written.span(), "write this type out"))
                    }
                    resolved => self.shape(&resolved, written, depth),
                }
            }
            _ => {
                let shape =
                    stablehlo::shape_of(of_type).unwrap_or(Shape::scalar(ElementType::Opaque));
                // A kernel sees a buffer as an array.
                Ok(shape.buffer_array().cloned().unwrap_or(shape))
            }
        }
    }

    /// Gives each leaf the layout that the list `name` has for it.
    fn with_layouts(&self, shape: Shape, site: &CustomCall<'t>, name: &str) -> Result<Shape> {
        let Some(list) = self.value(site, name) else {
            return Ok(shape);
        };
        let layout = |item: Piece<'t>| {
            attributes::layout(self.aliases.resolve(item)).ok_or_else(|| {
                Error::input("this is not a layout")
                    .with_label(item.span(), "here")
                    .with_help("write it like dense<[1, 0]> : tensor<2xindex>")
            })
        };
        let layouts = scan::list_items(list)?.into_iter().map(layout);
        let layouts = layouts.collect::<Result<Vec<_>>>()?;
        let mut layouts = shape
            .leaves()
            .into_iter()
            .zip(layouts)
            .filter(|(leaf, _)| leaf.is_array())
            .map(|(_, layout)| layout);
        Ok(shape.map_arrays(&mut |array| match layouts
            .next()
            .filter(|layout| layout.len() == array.rank())
        {
            Some(order) => array.with_layout(Some(Layout {
                minor_to_major: order,
                ..Layout::row_major(0)
            })),
            None => array.clone(),
        }))
    }
}

impl Sites for MlirSites<'_> {
    fn calls(&self) -> &[Call] {
        &self.calls
    }

    fn source_line(&self, index: usize) -> Option<String> {
        let places = scan::call_stack(self.text, self.sites[index].end, &self.aliases);
        let (file, line) =
            crate::hlo::users_place(places.iter().map(|(file, line)| (&**file, *line)))?;
        Some(format!("{file}:{line}"))
    }

    fn signature(&self, index: usize) -> Result<CallSignature> {
        let site = &self.sites[index];
        let mut results = self.shapes(&site.result_types)?;
        let result = if results.len() == 1 {
            results.remove(0)
        } else {
            Shape::tuple(results)
        };
        let aliases = self
            .value(site, "output_operand_aliases")
            .map(scan::list_items)
            .transpose()?
            .unwrap_or_default();
        Ok(CallSignature {
            operands: self.with_layouts(
                Shape::tuple(self.shapes(&site.operand_types)?),
                site,
                "operand_layouts",
            )?,
            result: self.with_layouts(result, site, "result_layouts")?,
            aliases: aliases
                .into_iter()
                .map(|item| alias(self.aliases.resolve(item)))
                .collect::<Result<_>>()?,
        })
    }
}

fn changes(old: &Call, new: &Call) -> Vec<Change> {
    let is_typed = |call: &Call| call.version == ApiVersion::TypedFfi;
    let mut changes = Vec::new();
    if new.version != old.version {
        let number = format!("{} : i32", new.version.number());
        changes.push((
            "api_version",
            (new.version != ApiVersion::Original).then_some(number),
        ));
    }
    if is_typed(new) != is_typed(old) || is_typed(new) && new.config != old.config {
        let config = if is_typed(new) {
            String::from_utf8_lossy(&new.config).into_owned()
        } else {
            scan::quote(&new.config)
        };
        changes.push(("backend_config", (!new.config.is_empty()).then_some(config)));
        changes.push((JAX_CONFIG, None));
    }
    if new.has_side_effect != old.has_side_effect {
        changes.push(("has_side_effect", Some(new.has_side_effect.to_string())));
    }
    changes
}

fn version(value: Piece<'_>) -> Result<ApiVersion> {
    let word = value.text.split(':').next().unwrap_or_default().trim();
    let spells = |version: &ApiVersion| {
        word.parse() == Ok(version.number()) || word.trim_end_matches('>').ends_with(version.name())
    };
    VERSIONS
        .into_iter()
        .chain([ApiVersion::Unspecified])
        .find(spells)
        .ok_or_else(|| {
            Error::input(format!("unknown API version `{word}`"))
                .with_label(value.span(), "here")
                .with_help(
                    "the versions are 1 (original), 2 (status-returning), 3 (unified) and 4 \
                     (typed FFI)",
                )
        })
}

fn alias(item: Piece<'_>) -> Result<OperandAlias> {
    let mut alias = OperandAlias {
        output_index: Vec::new(),
        operand: 0,
        operand_index: Vec::new(),
    };
    let mut lexer = Lexer::new(item);
    lexer.take()?;
    for field in lexer.list("<", ">", Lexer::item)? {
        match field
            .text
            .split_once('=')
            .map(|(name, value)| (name.trim(), numbers(value)))
        {
            Some(("output_tuple_indices", path)) => alias.output_index = path,
            Some(("operand_tuple_indices", path)) => alias.operand_index = path,
            Some(("operand_index", number)) if number.len() == 1 => alias.operand = number[0],
            _ => {
                return Err(Error::input("this is not a field of an alias")
                    .with_label(field.span(), "here"));
            }
        }
    }
    Ok(alias)
}

fn numbers(text: &str) -> Vec<i64> {
    text.split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .collect()
}
