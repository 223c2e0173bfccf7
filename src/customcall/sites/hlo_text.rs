//! The custom calls of HLO text, found without parsing the rest, and edited in place.

use std::cell::OnceCell;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::hlo_lexer::{Cursor, is_name_byte, skip_quoted};
use crate::customcall::call::{Call, Rewrites, Signature, Sites};
use crate::error::{Error, Result};
use crate::hlo::{self, ApiVersion, OperandAlias, Shape};
use crate::stablehlo::scan::Edits;

const OPCODE: &str = "custom-call";

pub struct HloSites<'t> {
    text: &'t str,
    calls: Vec<Call>,
    sites: Vec<Site<'t>>,
    definitions: OnceCell<Definitions<'t>>,
}

struct Site<'t> {
    opcode: Range<usize>,
    operands: Range<usize>,
    attributes: Vec<Attribute<'t>>,
}

struct Attribute<'t> {
    name: &'t str,
    comma: usize,
    start: usize,
    value: Range<usize>,
}

/// Where each `=` is, in order and by the name before it.
#[derive(Default)]
struct Definitions<'t> {
    all: Vec<usize>,
    by_name: FxHashMap<&'t str, Vec<usize>>,
}

impl<'t> HloSites<'t> {
    pub fn new(text: &'t str) -> Result<Self> {
        let mut found = Self { text, calls: Vec::new(), sites: Vec::new(), definitions: OnceCell::new() };
        // `code` only moves forward, and never rests inside a string or a comment.
        let (bytes, mut code) = (text.as_bytes(), 0);
        for start in memchr::memmem::find_iter(bytes, OPCODE) {
            let mut cursor = Cursor::new(text, start);
            let is_opcode =
                start > 0 && !is_name_byte(bytes[start - 1]) && matches!(cursor.name(), OPCODE | "custom-call-start");
            if !is_opcode || cursor.peek() != Some(b'(') {
                continue;
            }
            while let Some(length) = bytes.get(code..start).and_then(|between| memchr::memchr2(b'"', b'/', between)) {
                code = skip_quoted(bytes, code + length);
            }
            if code > start {
                continue;
            }
            let opcode = start..cursor.at;
            let operands = cursor.group()?;
            // An arrow makes it a computation of that name.
            if cursor.peek() != Some(b'-') {
                let site = Site { opcode, operands, attributes: read_attributes(&mut cursor)? };
                found.calls.push(site.call(text)?);
                found.sites.push(site);
            }
            code = cursor.at;
        }
        Ok(found)
    }

    pub fn rewrite(&self, rewrites: &Rewrites) -> String {
        let mut edits = Edits::default();
        for (index, new) in rewrites {
            let (old, site) = (&self.calls[*index], &self.sites[*index]);
            let end = site.attributes.last().map_or(site.operands.end, |last| last.value.end);
            let mut set = |name: &str, value: Option<String>| match (site.attribute(name), value) {
                (Some(attribute), Some(value)) => edits.replace(attribute.value.clone(), value),
                (Some(attribute), None) => attribute.delete(self.text, &mut edits),
                (None, Some(value)) => edits.insert(end, format!(", {name}={value}")),
                (None, None) => {}
            };
            if new.target != old.target {
                set("custom_call_target", Some(quote(new.target.as_bytes())));
            }
            if new.version != old.version {
                set("api_version", (new.version != ApiVersion::Original).then(|| new.version.name().to_owned()));
            }
            if new.config != old.config {
                let dictionary = str::from_utf8(&new.config).ok().filter(|_| new.version == ApiVersion::TypedFfi);
                let value = dictionary.map_or_else(|| quote(&new.config), str::to_owned);
                set("backend_config", (!new.config.is_empty()).then_some(value));
            }
        }
        edits.apply(self.text)
    }

    fn shape(&self, span: Range<usize>) -> Result<Shape> {
        hlo::text::parse_shape(&self.text[span.clone()])
            .map_err(|error| Error::input(error.message()).with_label(span, "in this shape"))
    }

    /// The shape that the instruction whose `=` is at `equals` declares.
    fn declared_shape(&self, equals: usize) -> Result<Shape> {
        let mut cursor = Cursor::new(self.text, equals + 1);
        match cursor.shape()? {
            Some(span) => self.shape(span),
            None => Err(Error::input("a custom call depends on a shape that the text leaves out")
                .with_label(cursor.next()..cursor.next(), "write the shape here")
                .with_help("`xlatool parse` prints the module with every shape")),
        }
    }

    /// Reads `(a, f32[2] b)` or `{f32[2], f32[2]}` into one tuple.
    fn shapes(&self, list: Range<usize>) -> Result<Shape> {
        let (mut cursor, mut shapes) = (Cursor::new(self.text, list.start + 1), Vec::new());
        while cursor.next() + 1 < list.end {
            shapes.push(match cursor.shape()? {
                Some(span) => self.shape(span)?,
                None => self.declared_shape(self.definition(&mut cursor)?)?,
            });
            while !cursor.eat(b',') && cursor.next() + 1 < list.end {
                cursor.value()?;
            }
        }
        Ok(Shape::tuple(shapes))
    }

    fn definition(&self, cursor: &mut Cursor<'_>) -> Result<usize> {
        let (start, name) = (cursor.next(), cursor.name().trim_start_matches('%'));
        let places = self.definitions().by_name.get(name).map_or(&[][..], Vec::as_slice);
        places[..places.partition_point(|&equals| equals < start)].last().copied().ok_or_else(|| {
            Error::input(format!("`{name}` is not defined before this custom call"))
                .with_label(start..cursor.at, "used here")
        })
    }

    fn definitions(&self) -> &Definitions<'t> {
        self.definitions.get_or_init(|| {
            let (bytes, mut definitions, mut at) = (self.text.as_bytes(), Definitions::default(), 0);
            while let Some(length) = memchr::memchr3(b'"', b'/', b'=', &bytes[at..]) {
                let found = at + length;
                if bytes[found] == b'=' {
                    let before = self.text[at..found].trim_end();
                    let (earlier, name) = before
                        .split_at(before.len() - before.bytes().rev().take_while(|&byte| is_name_byte(byte)).count());
                    let is_attribute = earlier == "{" || earlier.trim_end().ends_with(',');
                    if !is_attribute {
                        definitions.all.push(found);
                        definitions.by_name.entry(name.trim_start_matches('%')).or_default().push(found);
                    }
                }
                at = skip_quoted(bytes, found);
            }
            definitions
        })
    }

    fn aliases(&self, value: Range<usize>) -> Result<Vec<OperandAlias>> {
        let (mut cursor, mut aliases) = (Cursor::new(self.text, value.start + 1), Vec::new());
        let numbers = |span: Range<usize>| -> Vec<i64> {
            self.text[span].split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
        };
        while cursor.peek() == Some(b'{') {
            let output_index = numbers(cursor.group()?);
            cursor.eat(b':');
            let place = numbers(cursor.group()?);
            let (&operand, operand_index) =
                place.split_first().ok_or_else(|| cursor.expected("an operand's number"))?;
            aliases.push(OperandAlias { output_index, operand, operand_index: operand_index.to_vec() });
            cursor.eat(b',');
        }
        Ok(aliases)
    }
}

impl Sites for HloSites<'_> {
    fn calls(&self) -> &[Call] {
        &self.calls
    }

    fn signature(&self, index: usize) -> Result<Signature> {
        let (site, all) = (&self.sites[index], &self.definitions().all);
        let equals = all[..all.partition_point(|&equals| equals < site.opcode.start)].last();
        let equals = equals.ok_or_else(|| Cursor::new(self.text, site.opcode.start).expected("a name and a shape"))?;
        let mut result = self.declared_shape(*equals)?;
        if site.opcode.len() > OPCODE.len() {
            // An asynchronous start has the shape (operands, result, context).
            result = result.at(&[1]).unwrap_or(&result).clone();
        }
        let value = |name| site.attribute(name).map(|attribute| attribute.value.clone());
        let constraints = value("operand_layout_constraints").map(|list| self.shapes(list)).transpose()?;
        let aliases = value("output_to_operand_aliasing").map(|list| self.aliases(list)).transpose()?;
        Ok(super::module::signature(
            self.shapes(site.operands.clone())?,
            constraints,
            result,
            aliases.unwrap_or_default(),
        ))
    }
}

fn quote(bytes: &[u8]) -> String {
    hlo::text::Quoted(bytes).to_string()
}

fn read_attributes<'t>(cursor: &mut Cursor<'t>) -> Result<Vec<Attribute<'t>>> {
    let mut attributes = Vec::with_capacity(4);
    while cursor.eat(b',') {
        let (comma, start, name) = (cursor.at - 1, cursor.next(), cursor.name());
        if !cursor.eat(b'=') {
            return Err(cursor.expected("`name=value`"));
        }
        let is_tuple = cursor.peek() == Some(b'(');
        let mut value = cursor.value()?;
        // A literal's shape and its elements have a space between them; a tuple's parentheses hold both.
        if name == "literal" && (!is_tuple || cursor.peek() == Some(b'(')) {
            value.end = cursor.value()?.end;
        }
        attributes.push(Attribute { name, comma, start, value });
    }
    Ok(attributes)
}

impl<'t> Site<'t> {
    fn attribute(&self, name: &str) -> Option<&Attribute<'t>> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    fn call(&self, text: &str) -> Result<Call> {
        let value = |name| self.attribute(name).map(|attribute| attribute.value.clone());
        let bytes = |span: Range<usize>| match text[span.clone()].strip_prefix('"') {
            Some(rest) => rest
                .strip_suffix('"')
                .and_then(|inside| Some(hlo::text::unescape(inside.as_bytes()).ok()?.into_owned()))
                .ok_or_else(|| {
                    Error::input("this string is malformed")
                        .with_label(span, "here")
                        .with_help(r"HLO writes a byte in octal, as \377")
                }),
            None => Ok(text[span].into()),
        };
        let target = value("custom_call_target").ok_or_else(|| {
            Error::input("a custom call has no `custom_call_target`").with_label(self.opcode.clone(), "this one")
        })?;
        let version = value("api_version").map_or(Ok(ApiVersion::Original), |span| {
            ApiVersion::from_name(&text[span.clone()]).ok_or_else(|| {
                Error::input(format!("unknown API version `{}`", &text[span.clone()]))
                    .with_label(span, "here")
                    .with_help(format!("the versions are {}", ApiVersion::NAMES[1..].join(", ")))
            })
        })?;
        let has_items = |span: Range<usize>| text[span].bytes().any(is_name_byte);
        Ok(Call {
            target: String::from_utf8(bytes(target.clone())?)
                .map_err(|_| Error::input("a target's name is not UTF-8").with_label(target, "this one"))?,
            version,
            config: value("backend_config").map(bytes).transpose()?.unwrap_or_default(),
            has_side_effect: value("custom_call_has_side_effect").is_some_and(|span| &text[span] == "true"),
            calls_computations: value("called_computations").or_else(|| value("to_apply")).is_some_and(has_items),
            span: Some(self.opcode.clone()),
        })
    }
}

impl Attribute<'_> {
    /// Keeps any comment between the comma and the name.
    fn delete(&self, text: &str, edits: &mut Edits) {
        if text[self.comma + 1..self.start].trim().is_empty() {
            edits.delete(self.comma..self.value.end);
        } else {
            edits.delete(self.comma..self.comma + 1);
            edits.delete(self.start..self.value.end);
        }
    }
}
