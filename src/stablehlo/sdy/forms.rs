//! Rewrites `sdy` ops between their custom syntax and the generic form.
//!
//! Invariant: in generic form, an op with a body has a second, empty region. MLIR
//! takes an unknown op with exactly one region for a symbol table, and would then
//! not find the functions that the body calls.
//! Invariant: a mesh that replica groups may name has a function declaration of the
//! same name beside it, marked [`STAND_IN`]. An unknown op is no symbol to MLIR.

use super::mesh;
use crate::stablehlo::scan::{self, Edits};
use crate::stablehlo::syntax::{self, Cursor, join};
use crate::support::error::{Error, Result};

pub const STAND_IN: &str = "sdy.stand_in";

/// A part of an op's custom syntax, between its name and its attribute dictionary.
#[derive(Clone, Copy)]
enum Part {
    Operand,
    /// Operands in parentheses.
    Operands,
    /// `%a, %b`, whose types follow the colon.
    Returned,
    /// `@name =`.
    Symbol,
    /// An attribute's name, the keyword before it, and what its generic form has before and after
    /// it.
    Attr(&'static str, &'static str, &'static str, &'static str),
    /// An enum's case as a word, stored as its index.
    Case(&'static str, &'static str, &'static [&'static str]),
    Body,
}

use Part::*;

const fn sharding(name: &'static str, keyword: &'static str) -> Part {
    Attr(name, keyword, "#sdy.sharding", "")
}

const fn axes(name: &'static str) -> Part {
    Attr(name, "", "#sdy<axis_ref_list", ">")
}

const fn axis_lists(name: &'static str) -> Part {
    Attr(name, "", "#sdy<list_of_axis_ref_lists", ">")
}

const OUT: Part = sharding("out_sharding", "out_sharding=");
const INS: Part = Attr(
    "in_shardings",
    "in_shardings=",
    "#sdy.sharding_per_value<",
    ">",
);
const OUTS: Part = Attr(
    "out_shardings",
    "out_shardings=",
    "#sdy.sharding_per_value<",
    ">",
);
const MANUAL: Part = Attr("manual_axes", "manual_axes=", "#sdy<manual_axes", ">");
const REDUCTION: Part = Case("reduction_op", "", &["sum", "max", "min"]);
const DIRECTION: Part = Case(
    "allowed_direction",
    "allowed_direction=",
    &["NONE", "FORWARD", "BACKWARD", "BOTH"],
);

fn parts(op: &str) -> Option<&'static [Part]> {
    Some(match op.strip_prefix("sdy.")? {
        "mesh" => &[Symbol, Attr("mesh", "", "#sdy.mesh", "")],
        "sharding_constraint" | "reshard" => const { &[Operand, sharding("sharding", "")] },
        "return" => &[Returned],
        "manual_computation" => &[Operands, INS, OUTS, MANUAL, Body],
        "named_computation" => &[Attr("name", "<", "", ""), Operands, INS, OUTS, Body],
        "sharding_group" => &[Operand, Attr("group_id", "group_id=", "", " : i64")],
        "data_flow_edge" => const { &[Operand, sharding("sharding", "sharding=")] },
        "func_data_flow_edge" => &[Operand],
        "propagation_barrier" => &[Operand, DIRECTION],
        "all_gather" => const { &[axis_lists("gathering_axes"), Operand, OUT] },
        "all_slice" => const { &[axis_lists("slicing_axes"), Operand, OUT] },
        "all_to_all" => &[
            Attr("params", "", "#sdy<all_to_all_param_list", ">"),
            Operand,
            OUT,
        ],
        "collective_permute" => &[Operand, OUT],
        "all_reduce" => const { &[REDUCTION, axes("reduction_axes"), Operand, OUT] },
        "reduce_scatter" => const { &[REDUCTION, axis_lists("reduce_scatter_axes"), Operand, OUT] },
        "sharded_to_unreduced" => const { &[axis_lists("axes"), Operand, OUT] },
        "replicated_to_unreduced" => const { &[axes("axes"), Operand, OUT] },
        _ => return None,
    })
}

/// The edits that make every `sdy` op readable without the dialect.
pub fn to_generic(text: &str) -> Result<Edits> {
    let mut edits = Edits::default();
    if !text.contains("sdy.") {
        return Ok(edits);
    }
    let names_meshes = text.contains(mesh::GROUPS);
    for (at, token) in syntax::tokens(text) {
        let mut cursor = Cursor::new(text, at + token.len());
        let name = token.trim_matches('"');
        let quoted = token.starts_with('"');
        let Some(parts) = parts(name) else {
            continue;
        };
        if cursor.rest().starts_with(['=', '}']) {
            continue;
        }
        if let Some((symbol, _)) = (names_meshes && name == "sdy.mesh")
            .then(|| mesh_definition(cursor))
            .flatten()
        {
            edits.replace(
                at..at,
                format!(
                    "func.func private @{}() attributes {{{STAND_IN}}} ",
                    scan::symbol(&symbol)
                ),
            );
        }
        if quoted {
            if let Some(Generic {
                body: Some(body),
                regions: 1,
                ..
            }) = Generic::read(&mut cursor)
            {
                edits.replace(body.end + 1..body.end + 1, ", {}");
            }
        } else if read_custom(at, name, parts, &mut cursor, &mut edits).is_none() {
            let error =
                Error::input(format!("malformed `{name}`")).with_code(crate::stablehlo::INVALID);
            return Err(error.with_label(cursor.at..cursor.at + 1, "not expected here"));
        }
    }
    Ok(edits)
}

/// The symbol and the mesh of the `sdy.mesh`, in either form, whose name ends at `cursor`.
pub fn mesh_definition(mut cursor: Cursor<'_>) -> Option<(String, &str)> {
    if cursor.eat("@") {
        let symbol = syntax::unquote_text(cursor.item()?);
        cursor.expect("=")?;
        return Some((symbol, cursor.item()?));
    }
    let mut op = Generic::read(&mut cursor)?;
    Some((syntax::unquote_text(op.take("sym_name")?), op.take("mesh")?))
}

fn read_custom(
    start: usize,
    name: &str,
    parts: &[Part],
    cursor: &mut Cursor,
    edits: &mut Edits,
) -> Option<()> {
    let mut operands = String::new();
    let mut attrs = Vec::new();
    let mut tail_start = None;
    let operand = |cursor: &mut Cursor| {
        cursor
            .item()
            .filter(|item| item.starts_with('%'))
            .map(str::to_owned)
    };
    for &part in parts {
        match part {
            Operand => operands = operand(cursor)?,
            Operands => operands = cursor.group('(')?.to_owned(),
            Returned => {
                while cursor.rest().starts_with('%') {
                    operands += &operand(cursor)?;
                    operands += if cursor.eat(",") { ", " } else { break };
                }
            }
            Symbol => {
                attrs.push(format!(
                    "sym_name = {}",
                    syntax::quote(syntax::unquote(cursor.item()?.strip_prefix('@')?))
                ));
                cursor.expect("=")?;
            }
            Attr(attr, keyword, before, after) if eat_keyword(cursor, keyword) => {
                attrs.push(format!("{attr} = {before}{}{after}", cursor.item()?));
                cursor.expect(if keyword == "<" { ">" } else { "" })?;
            }
            Attr(..) => {}
            Case(attr, keyword, cases) => {
                eat_keyword(cursor, keyword);
                attrs.extend(
                    cases
                        .iter()
                        .position(|case| cursor.eat(case))
                        .map(|case| format!("{attr} = {case} : i32")),
                );
            }
            Body => {
                let arguments = cursor.group('(')?;
                let body = cursor.group('{')?;
                edits.replace(
                    start..cursor.at - body.len() - 1,
                    format!("\"{name}\"({operands}) ({{ ^bb0({arguments}):"),
                );
                tail_start = Some(cursor.at);
            }
        }
    }
    let mut end = cursor.at;
    if let Some(dictionary) = cursor.group('{') {
        attrs.extend(syntax::split(dictionary).into_iter().map(str::to_owned));
        end = cursor.at;
    }
    let attrs = join(attrs);
    if let Some(tail_start) = tail_start {
        edits.replace(tail_start..end, format!(", {{}}) {{{attrs}}}"));
        return Some(());
    }
    let mut types = Vec::new();
    for index in 0..syntax::split(&operands).len() {
        cursor.expect(if index == 0 { ":" } else { "," })?;
        types.push(cursor.term()?);
        end = cursor.at;
    }
    let types = join(types);
    let results = if matches!(name, "sdy.return" | "sdy.sharding_group") {
        ""
    } else {
        &types
    };
    // Without operands the cursor has run on to the next line.
    let end = if name == "sdy.return" && operands.is_empty() {
        start + name.len()
    } else {
        end
    };
    edits.replace(
        start..end,
        format!("\"{name}\"({operands}) {{{attrs}}} : ({types}) -> ({results})"),
    );
    Some(())
}

fn eat_keyword(cursor: &mut Cursor, keyword: &str) -> bool {
    match keyword.strip_suffix('=') {
        Some(word) => cursor.eat(word) && cursor.eat("="),
        None => cursor.eat(keyword),
    }
}

/// An op in generic form, from after its name up to the colon before its type.
struct Generic<'t> {
    operands: &'t str,
    attrs: Vec<(&'t str, &'t str)>,
    /// The inside of its first region.
    body: Option<std::ops::Range<usize>>,
    regions: usize,
}

impl<'t> Generic<'t> {
    fn read(cursor: &mut Cursor<'t>) -> Option<Self> {
        let mut op = Self {
            operands: cursor.group('(')?,
            attrs: Vec::new(),
            body: None,
            regions: 0,
        };
        if let Some(properties) = cursor.group('<') {
            op.attrs = syntax::entries(Cursor::new(properties, 0).group('{')?);
        }
        if cursor.eat("(") {
            while let Some(region) = cursor.group('{') {
                op.body
                    .get_or_insert(cursor.at - 1 - region.len()..cursor.at - 1);
                op.regions += 1;
                cursor.eat(",");
            }
            cursor.expect(")")?;
        }
        op.attrs
            .extend(cursor.group('{').map(syntax::entries).unwrap_or_default());
        cursor.expect(":")?;
        Some(op)
    }

    fn take(&mut self, name: &str) -> Option<&'t str> {
        Some(
            self.attrs
                .remove(self.attrs.iter().position(|(key, _)| *key == name)?)
                .1,
        )
    }
}

/// Gives the `sdy` ops of printed text their custom syntax.
pub fn to_custom(text: &str) -> String {
    let mut edits = Edits::default();
    for (at, _) in text.match_indices(&format!("attributes {{{STAND_IN}}}")) {
        let start = text[..at].rfind('\n').unwrap_or(0);
        edits.replace(
            start..text[at..].find('\n').map_or(text.len(), |end| at + end),
            "",
        );
    }
    if text.contains("\"sdy.") {
        for (at, token) in syntax::tokens(text).filter(|(_, token)| token.starts_with("\"sdy.")) {
            // An op that does not fit its syntax stays generic.
            write_custom(text, at, token, &mut edits);
        }
    }
    edits.apply(text)
}

fn write_custom(text: &str, start: usize, token: &str, edits: &mut Edits) -> Option<()> {
    let name = token.trim_matches('"');
    let mut cursor = Cursor::new(text, start + token.len());
    let parts = parts(name)?;
    let mut op = Generic::read(&mut cursor)?;
    let mut head = name.to_owned();
    let colon = cursor.at - 1;
    for &part in parts {
        head += &match part {
            Operand | Returned if op.operands.is_empty() => continue,
            Operand | Returned => format!(" {}", op.operands),
            Operands => format!("({})", op.operands),
            Symbol => format!(
                " @{} =",
                scan::symbol(&syntax::unquote_text(op.take("sym_name")?))
            ),
            Attr(attr, "<", ..) => format!("<{}>", op.take(attr)?),
            Attr(attr, keyword, before, after) => match op.take(attr) {
                Some(value) => format!(
                    " {keyword}{}",
                    value.strip_prefix(before)?.strip_suffix(after)?
                ),
                None => continue,
            },
            Case(attr, keyword, cases) => match op
                .take(attr)
                .map(|value| value.strip_suffix(" : i32")?.parse().ok())
            {
                Some(Some(0usize)) if keyword.is_empty() => continue,
                Some(index) => format!(" {keyword}{}", cases.get(index?)?),
                None => continue,
            },
            Body => continue,
        };
    }
    let entry = |&(key, value): &(&str, &str)| {
        if value.is_empty() {
            key.to_owned()
        } else {
            format!("{key} = {value}")
        }
    };
    let attrs = if op.attrs.is_empty() {
        String::new()
    } else {
        format!(" {{{}}}", join(op.attrs.iter().map(entry)))
    };
    if let Some(body) = op.body {
        let mut inside = Cursor::new(text, body.start);
        let labelled = inside.eat("^bb0");
        let arguments = if labelled {
            inside.group('(').unwrap_or_default()
        } else {
            ""
        };
        let ops_start = if labelled {
            inside.expect(":").map(|()| inside.at)?
        } else {
            body.start
        };
        edits.replace(start..ops_start, format!("{head} ({arguments}) {{"));
        edits.replace(body.end + 1..colon, format!("{attrs} "));
        return Some(());
    }
    let types = cursor.group('(')?;
    cursor.expect("->")?;
    cursor.term()?;
    edits.replace(
        start..cursor.at,
        format!(
            "{head}{attrs}{}{types}",
            if types.is_empty() { "" } else { " : " }
        ),
    );
    Some(())
}
