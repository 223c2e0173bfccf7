//! Spells other producers' MLIR as today's StableHLO, by edits that keep the numbers of the lines.
//!
//! This is the part of normalizing that needs no MLIR. [`super::normalize`] has the rest.

use rustc_hash::FxHashMap;

use super::LIBRARY_VERSION;
use super::newer::Written;
use super::portable;
use super::scan::{self, Edits};
use super::syntax::{self, Cursor, join};
use super::tree::{MlirAttr, Type};

/// The dialects that XLA's compilers read.
const COMPILER_DIALECTS: [&str; 7] = [
    "builtin",
    "chlo",
    "func",
    "mhlo",
    "sdy",
    "stablehlo",
    "vhlo",
];

/// Lists that are `array<...>` today. MHLO, and StableHLO until early 2024, have `dense<...>`.
const LISTS: &str = "base_dilations broadcast_dimensions broadcast_sizes dimensions \
                     edge_padding_high edge_padding_low fft_length interior_padding \
                     known_expanding_dimensions known_nonexpanding_dimensions lhs_dilation \
                     limit_indices permutation rhs_dilation slice_sizes start_indices strides \
                     window_dilations window_dimensions window_reversal window_strides";

/// Elementwise ops of MHLO that CHLO has and StableHLO has not.
const MHLO_IN_CHLO: &str = "acos acosh asin asinh atanh cosh erf sinh";

const RESOURCE: &str = "dense_resource";
const ELIDED: &str = "dense_resource<__elided__>";

fn is_listed(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|listed| listed == name)
}

/// Adds the edits that turn MHLO and older syntax into StableHLO.
pub fn to_stablehlo(text: &str, edits: &mut Edits) {
    // For each open brace, whether it starts a dictionary that is an attribute's value.
    let mut braces = Vec::new();
    let mut previous = "";
    let mut resume = 0;
    for (at, token) in syntax::tokens(text) {
        let after = Cursor::new(text, at + token.len());
        let end = match token {
            "{" => {
                braces.push(previous == "=");
                None
            }
            "}" => braces.pop().and(None),
            _ if at < resume => None,
            "opaque" if previous == "=" || previous.ends_with("constant") => {
                elided(at, after, edits)
            }
            "sdy.constant" => {
                edits.replace(at..after.at, "stablehlo.constant");
                None
            }
            _ if token
                .trim_start_matches(['"', '#', '!'])
                .starts_with("mhlo") =>
            {
                from_mhlo(text, at, token, edits)
            }
            _ if matches!(previous, "{" | ",") && braces.last() == Some(&false) => {
                as_array(text, token, after, edits)
            }
            _ => None,
        };
        resume = end.unwrap_or(resume);
        previous = token;
    }
}

/// Whether it has an op of MHLO that [`to_stablehlo`] leaves, and that needs MHLO's attributes.
pub fn needs_mhlo(text: &str) -> bool {
    scan::find_outside_strings(text, "mhlo.").any(|at| {
        let before = text[..at].chars().next_back().unwrap_or(' ');
        let start = if before == '"' { at - 1 } else { at };
        let mut cursor = Cursor::new(text, start);
        let kind = cursor
            .item()
            .and_then(|token| mhlo_op(token, cursor.rest()));
        (before == '"' || before.is_whitespace()) && kind.is_some_and(|kind| !has_twin(kind))
    })
}

/// The name without its dialect, if the token is an op's and not an attribute's.
fn mhlo_op<'t>(token: &'t str, next: &str) -> Option<&'t str> {
    let is_op = match token.starts_with('"') {
        true => next.starts_with('('),
        false => !next.starts_with(['=', ',', '}']) || token == "mhlo.return",
    };
    if !is_op {
        return None;
    }
    token.trim_matches('"').strip_prefix("mhlo.")
}

fn has_twin(kind: &str) -> bool {
    let is_shared = portable::since(kind).is_some_and(|version| version <= LIBRARY_VERSION);
    kind == "copy" || is_listed(MHLO_IN_CHLO, kind) || (is_shared && !kind.starts_with("async_"))
}

/// Gives the end of what it replaced, if that is more than the token.
fn from_mhlo(text: &str, at: usize, token: &str, edits: &mut Edits) -> Option<usize> {
    let mut after = Cursor::new(text, at + token.len());
    let span = at..after.at;
    let next = after.rest();
    if token.starts_with(['#', '!']) {
        let kind = match token.split_once('.') {
            Some((_, kind)) => kind,
            None => after.group('<')?.split_whitespace().next()?,
        };
        const SHARED: &str = "channel_handle comparison_direction comparison_type conv dot \
                              dot_algorithm fft_type gather output_operand_alias precision \
                              result_accuracy result_accuracy_mode rng_algorithm rng_distribution \
                              scatter token transpose type_extensions";
        if token.starts_with("#mhlo.rng_") {
            let case = after.group('<')?;
            edits.replace(at..after.at, MlirAttr::case(kind, case).to_string());
        } else if is_listed(SHARED, kind) {
            edits.replace(span, token.replacen("mhlo", "stablehlo", 1));
        }
        return None;
    }
    let kind = mhlo_op(token, next).filter(|kind| has_twin(kind))?;
    if is_listed(MHLO_IN_CHLO, kind) {
        let op = Written::read(text, at, token)?;
        let generic = format!("\"chlo.{kind}\"({}){}", join(&op.operands), op.tail());
        op.replace(text, &generic, edits);
        return Some(op.span.end);
    }
    let twin = if kind == "copy" { "convert" } else { kind };
    edits.replace(
        span,
        token.replace(&format!("mhlo.{kind}"), &format!("stablehlo.{twin}")),
    );
    None
}

/// `cursor` stands after the attribute's name.
fn as_array(text: &str, name: &str, mut cursor: Cursor<'_>, edits: &mut Edits) -> Option<usize> {
    /// A list has an entry for each axis.
    const LONGEST: usize = 1024;
    cursor.expect("=")?;
    let start = cursor.at;
    cursor.expect("dense").filter(|()| is_listed(LISTS, name))?;
    let written = cursor.group('<')?.trim();
    cursor.expect(":")?;
    let Type::Tensor(tensor) = Type::parse(cursor.term()?) else {
        return None;
    };
    let count = tensor.element_count().filter(|&count| count <= LONGEST)?;
    let values = match MlirAttr::parse(written) {
        _ if count == 0 => Vec::new(),
        MlirAttr::List(items) => items.iter().map(MlirAttr::as_int).collect::<Option<_>>()?,
        splat => vec![splat.as_int()?; count],
    };
    let element = if tensor.element == "i1" { "i1" } else { "i64" };
    let array = MlirAttr::Array(element.to_owned(), values);
    let newlines = "\n".repeat(text[start..cursor.at].matches('\n').count());
    edits.replace(start..cursor.at, format!(" {array}{newlines}"));
    Some(cursor.at)
}

/// Until 2022, MLIR printed an elided constant as `opaque<"elided_large_const", "0xDEADBEEF">`.
fn elided(at: usize, mut cursor: Cursor<'_>, edits: &mut Edits) -> Option<usize> {
    cursor
        .group('<')
        .filter(|inside| inside.contains("0xDEADBEEF"))?;
    edits.replace(at..cursor.at, ELIDED);
    Some(cursor.at)
}

/// The blobs of a file's `{-# dialect_resources ... #-}`.
pub struct Resources<'t> {
    /// Where that section starts.
    start: Option<usize>,
    digits: FxHashMap<&'t str, &'t str>,
}

impl<'t> Resources<'t> {
    pub fn of(text: &'t str) -> Self {
        /// `"0x`, then four bytes of alignment.
        const BEFORE_DATA: usize = 3 + 8;
        let start = scan::find_outside_strings(text, "{-#").next();
        let mut digits = FxHashMap::default();
        let mut before = ["", ""];
        for (_, token) in syntax::tokens(start.map_or("", |start| &text[start + 3..])) {
            if before[1] == ":" && token.starts_with("\"0x") {
                let hex = token.get(BEFORE_DATA..token.len() - 1);
                digits.extend(hex.map(|hex| (before[0].trim_matches('"'), hex)));
            }
            before = [before[1], token];
        }
        Self { start, digits }
    }

    /// A blob's bytes in hexadecimal; `None` when it was elided.
    pub fn get(&self, name: &str) -> Option<&'t str> {
        self.digits.get(name.trim().trim_matches('"')).copied()
    }
}

/// Each `dense_resource<name>`, with its name.
fn resource_uses(text: &str) -> impl Iterator<Item = (std::ops::Range<usize>, &str)> {
    scan::find_outside_strings(text, RESOURCE).filter_map(|at| {
        let mut cursor = Cursor::new(text, at + RESOURCE.len());
        let name = cursor.group('<')?;
        Some((at..cursor.at, name))
    })
}

/// Adds the edits that only a compiler needs: it reads no resources, and no foreign attributes.
pub fn for_compiler(text: &str, edits: &mut Edits) {
    let resources = Resources::of(text);
    for (span, name) in resource_uses(text) {
        if let Some(hex) = resources.get(name) {
            edits.replace(span, format!("dense<\"0x{hex}\">"));
        }
    }
    let code = &text[..resources.start.unwrap_or(text.len())];
    let mut resume = 0;
    for (at, token) in syntax::tokens(code) {
        if at < resume {
            continue;
        }
        let Some(name) = token.strip_prefix('#') else {
            continue;
        };
        let is_alias = !name.contains('.') && !code[at + token.len()..].starts_with('<');
        if is_alias || !is_foreign(name) || name.starts_with("sparse_tensor") {
            continue;
        }
        let written = Cursor::new(code, at).term().unwrap_or(token);
        let newlines = "\n".repeat(written.matches('\n').count());
        resume = at + written.len();
        edits.replace(at..resume, format!("unit{newlines}"));
    }
    if let Some(start) = resources.start {
        let end = text.rfind("#-}").map_or(text.len(), |end| end + 3);
        edits.delete(start..end.max(start));
    }
}

fn is_foreign(name: &str) -> bool {
    let dialect = name.split('.').next().unwrap_or_default();
    !COMPILER_DIALECTS.contains(&dialect)
}

/// What stands between a module's text and a compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Incompatibility {
    /// Ops of other dialects, of which a compiler may know some.
    ForeignOps,
    Quantized,
    Elided,
}

pub fn incompatibility(text: &str) -> Option<Incompatibility> {
    let has = |sign| scan::find_outside_strings(text, sign).next().is_some();
    let resources = Resources::of(text);
    let lacks_values = resource_uses(text).any(|(_, name)| resources.get(name).is_none());
    if lacks_values || has("opaque<") {
        return Some(Incompatibility::Elided);
    }
    if has("!quant.") {
        return Some(Incompatibility::Quantized);
    }
    let code = &text[..resources.start.unwrap_or(text.len())];
    let mut previous = "";
    let is_foreign_op = |(at, token): (usize, &str)| {
        let name = token.trim_matches('"');
        let is_name = name.starts_with(|first: char| first.is_ascii_lowercase());
        let is_in_location = matches!(previous, "(" | "[" | "," | "at");
        previous = &code[at..at + token.len()];
        if !is_name || is_in_location || !name.contains('.') || !is_foreign(name) {
            return false;
        }
        let next = Cursor::new(code, at + token.len()).rest();
        match token.starts_with('"') {
            true => next.starts_with('('),
            false => !next.starts_with(['=', ',', '}']),
        }
    };
    syntax::tokens(code)
        .any(is_foreign_op)
        .then_some(Incompatibility::ForeignOps)
}
