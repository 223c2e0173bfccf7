//! StableHLO that is newer than the MLIR library: the ops of recent versions, and ops that nobody
//! here knows.
//!
//! MLIR refuses an unknown op in a dialect that it has, so they pass through it in a dialect that
//! it lacks.
//!
//! Invariant: outside MLIR, every op has its own name.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::scan::Edits;
use super::syntax::{self, Cursor, join};
use super::tree::{Type, element_type};
use super::{INVALID, LIBRARY_VERSION, portable};
use crate::support::error::{Error, Result};

/// Goes before the name of an op, and so becomes its dialect.
const STAND_IN: &str = "newer.";

const LIBRARY_CHLO: &str = "_asin_acos_kernel acos acosh asin asinh atan atanh bessel_i1e conj \
                            constant constant_like cosh digamma erf erf_inv erfc is_inf \
                            is_neg_inf is_pos_inf lgamma mulhi next_after polygamma ragged_dot \
                            scan sinh square tan top_k zeta";

/// An op without regions, in generic form or in the syntax of an elementwise op.
pub struct Written<'t> {
    pub name: &'t str,
    /// From its name to the end of its types.
    pub span: Range<usize>,
    pub operands: Vec<&'t str>,
    /// The bare words among a comparison's operands.
    pub keywords: Vec<&'t str>,
    pub attributes: Vec<&'t str>,
    pub operand_types: Vec<&'t str>,
    /// In parentheses, if there are several.
    pub result_type: &'t str,
}

impl<'t> Written<'t> {
    /// `token` is the op's name, and starts at `start`.
    pub fn read(text: &'t str, start: usize, token: &'t str) -> Option<Self> {
        let mut cursor = Cursor::new(text, start + token.len());
        let mut items = Vec::new();
        if token.starts_with('"') {
            items = syntax::split(cursor.group('(')?);
        } else {
            items.push(cursor.item()?);
            while cursor.eat(",") {
                items.push(cursor.item()?);
            }
        }
        let (operands, keywords): (Vec<&str>, _) =
            items.into_iter().partition(|item| item.starts_with('%'));
        let properties = cursor
            .group('<')
            .and_then(|inside| Cursor::new(inside, 0).group('{'));
        let attributes = properties
            .into_iter()
            .chain(cursor.group('{'))
            .flat_map(syntax::split)
            .collect();
        cursor.expect(":")?;
        let (operand_types, result_type) = match cursor.group('(') {
            Some(types) => (
                syntax::split(types),
                cursor.expect("->").and_then(|()| cursor.term())?,
            ),
            None => cursor
                .term()
                .map(|only| (vec![only; operands.len()], only))?,
        };
        let name = token.trim_matches('"');
        Some(Self {
            name,
            span: start..cursor.at,
            operands,
            keywords,
            attributes,
            operand_types,
            result_type,
        })
    }

    /// Its attributes and types, as they end a generic op or a call.
    pub fn tail(&self) -> String {
        format!(
            "{} : ({}) -> {}",
            self.dictionary(),
            join(&self.operand_types),
            self.result_type
        )
    }

    fn dictionary(&self) -> String {
        if self.attributes.is_empty() {
            String::new()
        } else {
            format!(" {{{}}}", join(&self.attributes))
        }
    }

    /// Replaces it, and keeps the numbers of the lines that follow.
    pub fn replace(&self, text: &str, new: &str, edits: &mut Edits) {
        let lost_lines = text[self.span.clone()]
            .matches('\n')
            .count()
            .saturating_sub(new.matches('\n').count());
        edits.replace(
            self.span.clone(),
            format!("{new}{}", "\n".repeat(lost_lines)),
        );
    }

    /// The constraints of the recent ops, which the library cannot check.
    pub fn check(&self) -> Result<()> {
        let (count, takes_complex) = match self.name {
            "stablehlo.fma" => (3, false),
            "stablehlo.exp2" | "stablehlo.log2" => (1, true),
            _ => return Ok(()),
        };
        let result = Type::parse(self.result_type);
        let element = result
            .as_tensor()
            .and_then(|tensor| element_type(&tensor.element));
        let problem = if self.operands.len() != count || self.operand_types.len() != count {
            format!("takes {count} operands, found {}", self.operands.len())
        } else if self
            .operand_types
            .iter()
            .any(|ty| Type::parse(ty) != result)
        {
            "needs one type for its operands and its result".to_owned()
        } else if element
            .is_some_and(|element| !(element.is_float() || takes_complex && element.is_complex()))
        {
            format!("needs floating-point operands, found {result}")
        } else {
            return Ok(());
        };
        let name = self.span.start..self.span.start + self.name.len();
        Err(Error::input(format!("`{}` {problem}", self.name))
            .with_code(INVALID)
            .with_label(name, ""))
    }
}

fn library_lacks(name: &str) -> bool {
    match name.split_once('.') {
        Some(("stablehlo", kind)) => {
            portable::since(kind).is_none_or(|version| version > LIBRARY_VERSION)
        }
        Some(("chlo", kind)) => {
            !kind.starts_with("broadcast_") && !LIBRARY_CHLO.split(' ').any(|op| op == kind)
        }
        _ => false,
    }
}

/// Whether an op that passed through MLIR as a stand-in is one that we know all the same.
pub fn is_known(name: &str) -> bool {
    name.strip_prefix("stablehlo.")
        .and_then(portable::since)
        .is_some()
}

/// Whether it is an op of StableHLO or CHLO that neither we nor the library know.
pub fn is_unknown(name: &str) -> bool {
    library_lacks(name) && !is_known(name)
}

/// The op's own name, from the one that MLIR has for it.
pub fn own_name(name: &str) -> &str {
    name.strip_prefix(STAND_IN).unwrap_or(name)
}

/// Adds the edits that turn each op that the library lacks into a stand-in.
pub fn to_stand_ins(text: &str, edits: &mut Edits) -> Result<()> {
    let mut lacks = FxHashMap::default();
    for (at, token) in syntax::tokens(text) {
        let name = token.trim_matches('"');
        let is_ours = name.starts_with("stablehlo.") || name.starts_with("chlo.");
        if !is_ours || !*lacks.entry(name).or_insert_with(|| library_lacks(name)) {
            continue;
        }
        match Written::read(text, at, token) {
            Some(op) if op.keywords.is_empty() => {
                op.check()?;
                op.replace(
                    text,
                    &format!("\"{STAND_IN}{name}\"({}){}", join(&op.operands), op.tail()),
                    edits,
                );
            }
            None if token.starts_with('"') => _ = rename_with_regions(text, at, token, edits),
            // MLIR says what it cannot read.
            _ => {}
        }
    }
    Ok(())
}

/// An unknown op has no properties that MLIR's C API shows, so they join its attributes.
fn rename_with_regions(text: &str, start: usize, token: &str, edits: &mut Edits) -> Option<()> {
    let mut cursor = Cursor::new(text, start + token.len());
    cursor.group('(')?;
    let after_operands = cursor.at;
    let properties = cursor
        .group('<')
        .and_then(|inside| Cursor::new(inside, 0).group('{'));
    let after_properties = cursor.at;
    cursor.group('(')?;
    let after_regions = cursor.at;
    let attributes = properties
        .into_iter()
        .chain(cursor.group('{'))
        .flat_map(syntax::split);
    edits.insert(start + 1, STAND_IN);
    edits.delete(after_operands..after_properties);
    edits.replace(
        after_regions..cursor.at,
        format!(" {{{}}} ", join(attributes)),
    );
    Some(())
}

/// Gives the stand-ins of printed text their own names, and those that we know their own syntax.
pub fn from_stand_ins(text: String) -> String {
    let quoted = format!("\"{STAND_IN}");
    if !text.contains(&quoted) {
        return text;
    }
    let mut edits = Edits::default();
    for (at, token) in syntax::tokens(&text).filter(|(_, token)| token.starts_with(&quoted)) {
        let name = own_name(token.trim_matches('"'));
        match Written::read(&text, at, token) {
            Some(op) if is_known(name) => {
                let custom = format!(
                    "{name} {}{} : {}",
                    join(&op.operands),
                    op.dictionary(),
                    op.result_type
                );
                op.replace(&text, &custom, &mut edits);
            }
            _ if library_lacks(name) => edits.delete(at + 1..at + quoted.len()),
            _ => {}
        }
    }
    edits.apply(&text)
}
