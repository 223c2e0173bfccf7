//! Turns HLO text into a [`Module`].
//!
//! `cursor` and the files that extend it read values. [`Reader`] adds what needs names:
//! instructions, computations, and going on after an error.

mod annotations;
mod attributes;
mod cursor;
mod ends;
mod header;
mod instruction;
mod literal;
mod name_table;
mod shape;
mod sharding;
pub(super) mod skim;
mod sugar;
mod values;

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::hlo::instruction::Attributes;
use crate::hlo::quoting::string_length;
use crate::hlo::{
    CompId, Computation, Header, InstrId, Kind, Literal, MAIN_THREAD, Module, Opcode, Shape,
    Sharding, UnknownAttribute, Value,
};
use crate::support::error::{Error, Result};
use cursor::{Cursor, error, quoted};
use name_table::NameTable;

/// Reading stops after this many errors.
const MOST_ERRORS: usize = 500;
const MOST_RESERVED_SPELLINGS: usize = 3500;

/// Gives every error, joined by [`Error::all`].
pub fn parse(text: &str) -> Result<Module> {
    let (module, errors) = parse_recovering(text);
    Error::all(errors)?;
    module.ok_or_else(|| Error::input("the text is not an HLO module"))
}

/// Every error, and if possible a module in which each broken instruction is a custom call of its
/// declared shape.
pub fn parse_recovering(text: &str) -> (Option<Module>, Vec<Error>) {
    read_module(Cursor::new(text))
}

pub fn parse_shape(text: &str) -> Result<Shape> {
    whole(text, Cursor::shape)
}

/// `{devices=[2,1]<=[2]}`
pub fn parse_sharding(text: &str) -> Result<Sharding> {
    whole(text, Cursor::sharding)
}

/// `f32[2]{0} {1, 2}`
pub fn parse_literal(text: &str) -> Result<Literal> {
    whole(text, Cursor::shaped_literal)
}

/// The value of an attribute that names no instruction and no computation.
pub fn parse_value(kind: Kind, text: &str) -> Result<Value> {
    whole(text, |cursor| cursor.value(kind))
}

/// `name=value`
pub fn parse_unknown_attribute(text: &str) -> Result<UnknownAttribute> {
    whole(text, |cursor| {
        let key = cursor.key()?;
        cursor.unknown_attribute(key)
    })
}

/// What follows a module's name, from the first comma on.
pub fn parse_header(text: &str) -> Result<Header> {
    whole(text, Cursor::header)
}

fn whole<'a, T>(text: &'a str, read: impl FnOnce(&mut Cursor<'a>) -> Result<T>) -> Result<T> {
    let mut cursor = Cursor::new(text);
    let value = read(&mut cursor)?;
    if cursor.at_end() {
        Ok(value)
    } else {
        Err(cursor.expected("the end of the text"))
    }
}

struct Reader<'a> {
    cursor: Cursor<'a>,
    module: Module,
    computations: FxHashMap<&'a str, CompId>,
    /// The attributes on the rest of a line, by their spelling.
    attribute_lists: FxHashMap<(Opcode, &'a [u8]), Attributes>,
    /// How many nameless operands of each opcode there have been.
    anonymous: FxHashMap<Opcode, usize>,
    /// Stands in until an instruction's shape is known.
    no_shape: Shape,
    errors: Vec<Error>,
    /// Whether an error left an instruction without a shape, so that checking shapes would mislead.
    has_gaps: bool,
}

/// A computation being read.
struct Scope {
    computation: Computation,
    names: NameTable,
    /// What `tuple#1` has made so far.
    elements: FxHashMap<(InstrId, usize), InstrId>,
    root: Option<InstrId>,
}

fn read_module(mut cursor: Cursor<'_>) -> (Option<Module>, Vec<Error>) {
    // Growing hashes every long spelling again. Real models have a new one in each kilobyte or so.
    let spellings = (cursor.text.len() >> 10).min(MOST_RESERVED_SPELLINGS);
    cursor.values.reserve(spellings);
    let attribute_lists = FxHashMap::with_capacity_and_hasher(spellings, Default::default());
    let mut reader = Reader {
        cursor,
        module: Default::default(),
        computations: Default::default(),
        attribute_lists,
        anonymous: Default::default(),
        no_shape: Shape::tuple([]),
        errors: Default::default(),
        has_gaps: false,
    };
    if let Err(error) = reader.module() {
        reader.errors.push(error);
        reader.has_gaps = true;
    }
    if reader.has_gaps {
        // No verifier will see this module, and among errors an unknown op is most likely one more.
        let unknown = reader
            .module
            .instructions()
            .filter(|each| each.opcode == Opcode::Unknown);
        let errors = unknown.map(|op| {
            crate::hlo::verify::unknown_opcode(op.opcode_name()).at(op.opcode_span(), "")
        });
        reader.errors.extend(errors);
    }
    ((!reader.has_gaps).then_some(reader.module), reader.errors)
}

fn duplicate(what: &str, name: &str, span: Range<usize>, first: Option<Range<usize>>) -> Error {
    let duplicate = error(
        "duplicate_name",
        span,
        format!("there already is {what} named {}", quoted(name)),
    );
    duplicate.at(first, "first defined here")
}

impl<'a> Reader<'a> {
    fn module(&mut self) -> Result<()> {
        let has_header = self.cursor.eat_word("HloModule");
        if has_header {
            self.module.name = self.cursor.name("the module's name")?.to_owned();
            // The oldest dumps end the name with a colon.
            self.cursor.eat(b':');
            self.module.header = self.cursor.header()?;
        }
        self.module.header.stack_frames = self.cursor.stack_frames()?;
        let mut entry: Option<CompId> = None;
        loop {
            let start = self.cursor.start();
            let is_entry = self.cursor.eat_word("ENTRY");
            let id = self.computation(if has_header {
                "a computation"
            } else {
                "`HloModule` or a computation"
            })?;
            if is_entry && let Some(first) = entry.replace(id) {
                let second = error(
                    "second_entry",
                    start..start + "ENTRY".len(),
                    "a module has only one ENTRY",
                );
                self.errors.push(second.with_label(
                    self.module[first].span.clone().unwrap_or_default(),
                    "the first",
                ));
            }
            if self.cursor.at_end() {
                self.module.set_entry(entry.unwrap_or(id));
                break;
            }
        }
        if !has_header {
            self.module.name = format!("module_{}", self.module.entry().name);
        }
        Ok(())
    }

    fn computation(&mut self, what: &str) -> Result<CompId> {
        let name = self.cursor.name(what)?;
        let span = self.cursor.span_of(name);
        if name == "HloModule" {
            return Err(error("syntax", span, "a second module starts here")
                .with_help("keep one module in a file"));
        }
        let declared = if self.cursor.peek() == b'(' {
            Some(self.declared_result()?)
        } else {
            None
        };
        let mut computation = self.body(name)?;
        let root = &computation[computation.root()];
        if let Some((shape, span)) =
            declared.filter(|(shape, _)| !self.has_gaps && !shape.compatible(&root.shape))
        {
            let message = format!(
                "computation {} is declared to give {shape}, but its root is {}",
                quoted(name),
                root.shape
            );
            self.errors.push(
                error("declared_shape", span, message)
                    .with_label(root.span().unwrap_or_default(), "the root"),
            );
        }
        while self.cursor.eat(b',') {
            match self.cursor.key()? {
                "execution_thread" | "thread_name" => {
                    computation.execution_thread =
                        Some(self.cursor.string()?).filter(|thread| thread != MAIN_THREAD);
                }
                "backend_config" => {
                    computation.backend_config = self.cursor.dictionary_or_string()?
                }
                key => computation
                    .unknown_attributes
                    .push(self.cursor.unknown_attribute(key)?),
            }
        }
        computation.span = Some(span.clone());
        let id = self.module.add(computation);
        if let Some(first) = self.computations.insert(name, id) {
            self.errors.push(duplicate(
                "a computation",
                name,
                span,
                self.module[first].span.clone(),
            ));
        }
        Ok(id)
    }

    /// `(x: f32[2]) -> f32[]`. As in XLA, the parameters here are only a comment.
    fn declared_result(&mut self) -> Result<(Shape, Range<usize>)> {
        self.cursor.list(b"()", |cursor| {
            cursor.name("a parameter's name")?;
            cursor.eat(b':');
            cursor.shape().map(drop)
        })?;
        self.cursor.expect_symbol("->")?;
        let start = self.cursor.start();
        Ok((self.cursor.shape()?, start..self.cursor.at))
    }

    /// The braces and the instructions between them.
    fn body(&mut self, name: &str) -> Result<Computation> {
        let mut scope = Scope {
            computation: Computation::new(name),
            names: Default::default(),
            elements: Default::default(),
            root: Default::default(),
        };
        self.cursor.expect(b'{')?;
        while !self.cursor.eat(b'}') {
            let start = self.cursor.at;
            let depth = self.cursor.depth;
            let Err(error) = self.statement(&mut scope) else {
                continue;
            };
            self.cursor.depth = depth;
            let is_nested = depth > 0 && name == attributes::INLINE_NAME;
            if is_nested || self.errors.len() >= MOST_ERRORS || !self.skip_statement(start) {
                return Err(error);
            }
            self.errors.push(error);
        }
        if scope.computation.ids().is_empty() {
            let close = self.cursor.at - 1..self.cursor.at;
            return Err(error(
                "empty_computation",
                close,
                format!("computation {} has no instruction", quoted(name)),
            ));
        }
        scope
            .computation
            .set_root(scope.root.unwrap_or(scope.computation.root()));
        Ok(scope.computation)
    }

    /// Moves past a broken instruction, to the next one or to the computation's end. False when
    /// there is neither.
    fn skip_statement(&mut self, start: usize) -> bool {
        let cursor = &mut self.cursor;
        let mut depth = 0_usize;
        let failed_at = std::mem::replace(&mut cursor.at, start);
        while cursor.at < cursor.text.len() {
            match cursor.byte(0) {
                b'"' => {
                    // A string that runs past its line is taken to lack its closing quote.
                    let string = &cursor.rest()
                        [..string_length(cursor.rest()).unwrap_or(cursor.rest().len())];
                    cursor.at += memchr::memchr(b'\n', string).unwrap_or(string.len()) - 1;
                }
                b'{' => depth += 1,
                b'}' if depth == 0 => {
                    return cursor.probe(|cursor| cursor.eat(b'}') && cursor.at_boundary());
                }
                b'}' => depth -= 1,
                b'\n' if cursor.at_statement() => return true,
                b'\n' if cursor.at >= failed_at && cursor.byte(1) == b'}' => depth = 0,
                _ => {}
            }
            cursor.at += 1;
        }
        false
    }
}

impl Cursor<'_> {
    /// Whether the next line starts like an instruction.
    fn at_statement(&mut self) -> bool {
        let line = self.rest()[1..]
            .split(|&byte| byte == b'\n')
            .next()
            .unwrap_or_default();
        !line.trim_ascii().is_empty()
            && self.probe(|cursor| {
                cursor.eat_word("ROOT");
                cursor.eat(b'%');
                !cursor.word().is_empty() && cursor.byte(0) == b' ' && cursor.peek() == b'='
            })
    }

    /// Whether the text ends here, or a computation starts.
    fn at_boundary(&mut self) -> bool {
        self.at_end() || {
            self.eat_word("ENTRY");
            self.eat(b'%');
            !self.word().is_empty() && matches!(self.peek(), b'{' | b'(')
        }
    }
}
