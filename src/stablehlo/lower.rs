//! Lowers StableHLO text to what an older plugin reads.
//!
//! Invariant: only CHLO's newest ops need MLIR. All else is an edit in which lines keep their
//! numbers.
//! Invariant: a plugin takes an attribute that it does not know for a harmless
//! annotation, so one that changes the result is refused here.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::Version;
use super::expand::expand;
use super::input::Input;
use super::jaxlib::read_with_any;
use super::newer::Written;
use super::scan::{self, Edits};
use super::sdy::{forms, mesh};
use super::syntax::{self, Cursor, join};
use super::tree::{MlirAttr, Type};
use super::{convert, dialects, masks, old_releases, portable};
use crate::hlo::{
    self, Arity, ComparisonType, Computation, Direction, Instruction, Mesh, Opcode, attr,
};
use crate::support::error::{Error, Result};

const WEAK_ORDER: &str = "WEAKORDER";

/// It gained `is_stable`. Without that it is stable, which is right in both cases.
const TOP_K: &str = "chlo.top_k";

/// What changed since the oldest supported plugin: a token, and the version that brought it.
const NEWER: [(&str, Version); 8] = [
    ("result_accuracy", [1, 9, 0]),
    ("stablehlo.async_start", [1, 15, 0]),
    ("stablehlo.async_done", [1, 15, 0]),
    (mesh::GROUPS, [1, 16, 0]),
    ("result_tilings", [1, 18, 0]),
    ("stablehlo.collective_reduce", [1, 19, 0]),
    ("has_dynamic_root", [1, 20, 0]),
    (TOP_K, NEWER_CHLO_SINCE),
];

/// CHLO has no versions of its own. Every plugin from this StableHLO version on knows these ops.
const NEWER_CHLO: [&str; 2] = ["chlo.mulhi", "chlo.scan"];
const NEWER_CHLO_SINCE: Version = [1, 20, 0];

/// From this version on, MLIR stores a boolean in a byte.
const BYTE_MASKS_SINCE: Version = [1, 20, 0];

/// The code of the error for a program that needs a newer compiler.
pub const NEWER_THAN_PLUGIN: &str = "prepare::newer_than_plugin";

/// Replaces the instructions of an HLO module that a compiler lacks with older ones.
pub type Expander<'a> = &'a dyn Fn(&mut hlo::Module) -> Result<()>;

/// Rewrites what is newer than the plugin's StableHLO `version`, or names what cannot be rewritten.
pub fn lower<'t>(text: &'t str, version: Version, expander: Expander) -> Result<Cow<'t, str>> {
    let is_newer = |name: &str| version < NEWER_CHLO_SINCE && NEWER_CHLO.contains(&name);
    let mut text = for_compiler(text);
    if NEWER_CHLO
        .iter()
        .any(|name| is_newer(name) && scan::find_outside_strings(&text, name).next().is_some())
    {
        let expanded = |input: &Input| expand(read_with_any(input, "")?, |op| is_newer(&op.name));
        let module = Input::text(text)?.placing_errors(expanded)?;
        text = super::plain_text(&module).into();
    }
    let mut edits = edit(&text, version)?;
    call_expansions(&text, version, expander, &mut edits)?;
    old_releases::edit(&text, version, &mut edits);
    masks::spell_out(&text, version >= BYTE_MASKS_SINCE, &mut edits);
    Ok(if edits.is_empty() {
        text
    } else {
        edits.apply(&text).into()
    })
}

fn for_compiler(text: &str) -> Cow<'_, str> {
    let mut edits = Edits::default();
    if !dialects::needs_mhlo(text) {
        dialects::to_stablehlo(text, &mut edits);
    }
    dialects::for_compiler(text, &mut edits);
    if edits.is_empty() {
        text.into()
    } else {
        edits.apply(text).into()
    }
}

/// Replaces each elementwise op that the plugin lacks with a call of a function that computes it
/// from older ones.
fn call_expansions(
    text: &str,
    version: Version,
    expander: Expander,
    edits: &mut Edits,
) -> Result<()> {
    let lacked = [
        ("stablehlo.exp2", Opcode::Exp2),
        ("stablehlo.fma", Opcode::Fma),
        ("stablehlo.log2", Opcode::Log2),
    ];
    let mut lacked = lacked.to_vec();
    lacked.retain(|(name, _)| {
        portable::since(&name["stablehlo.".len()..]) > Some(version) && text.contains(name)
    });
    if version < portable::WEAK_ORDER_SINCE && text.contains(WEAK_ORDER) {
        lacked.push(("stablehlo.compare", Opcode::Compare));
    }
    if lacked.is_empty() {
        return Ok(());
    }
    let aliases = scan::Aliases::new(text);
    let mut functions = FxHashMap::default();
    let first_function = scan::entry_function(text)?.start;
    for (at, token) in syntax::tokens(text) {
        let Some(&(_, opcode)) = lacked
            .iter()
            .find(|(name, _)| *name == token.trim_matches('"'))
        else {
            continue;
        };
        // The plugin says what is malformed.
        let Some(mut op) = Written::read(text, at, token).filter(|op| !op.operands.is_empty())
        else {
            continue;
        };
        let direction = weak_direction(&text[op.span.clone()]);
        if opcode == Opcode::Compare && direction.is_none() {
            continue;
        }
        op.check()?;
        let ty = Type::parse(
            aliases
                .resolve(scan::Piece {
                    text: op.operand_types[0],
                    start: at,
                })
                .text,
        );
        let next = functions.len();
        let number = *functions
            .entry((opcode, direction, ty.clone()))
            .or_insert(next);
        let name = format!("xlatool.{opcode}.{number}");
        if number == next {
            let function = expansion(&name, opcode, direction, &ty, expander);
            let labelled = |error: Error| {
                error
                    .context(format!("`{}`", op.name))
                    .with_label(at..at + token.len(), "")
            };
            edits.insert(
                first_function,
                function.map_err(labelled)?.replace('\n', " "),
            );
        }
        // An op's own attributes have no dialect, and mean nothing on a call.
        op.attributes.retain(|entry| {
            entry
                .split('=')
                .next()
                .is_some_and(|name| name.contains('.'))
        });
        op.replace(
            text,
            &format!("func.call @{name}({}){}", join(&op.operands), op.tail()),
            edits,
        );
    }
    Ok(())
}

/// The direction of a comparison in the weak order.
fn weak_direction(written: &str) -> Option<Direction> {
    let words = || syntax::tokens(written).map(|(_, word)| word);
    words()
        .any(|word| word == WEAK_ORDER)
        .then(|| words().find_map(Direction::from_name))?
}

/// The text of a private function that computes one op.
fn expansion(
    name: &str,
    opcode: Opcode,
    direction: Option<Direction>,
    ty: &Type,
    expander: Expander,
) -> Result<String> {
    let shape = convert::shape_of(ty).filter(|shape| shape.is_array() && !shape.is_unbounded());
    let shape = shape.ok_or_else(|| {
        Error::input(format!(
            "the plugin lacks it, and {ty} is not a type of HLO"
        ))
    })?;
    let mut body = Computation::new(name);
    let count = if let Arity::Fixed(count) = opcode.arity() {
        count
    } else {
        0
    };
    let operands: Vec<_> = (0..count)
        .map(|number| body.add(Instruction::parameter(number, shape.clone())))
        .collect();
    if let Some(direction) = direction {
        let compare = body.add_compare(direction, operands[0], operands[1]);
        body[compare].set(attr::COMPARISON_TYPE, ComparisonType::WeakOrder);
    } else {
        body.add_elementwise(opcode, &operands);
    }
    let mut module = hlo::Module::new(name);
    module.add(body);
    expander(&mut module)?;
    let mut exported = convert::export(&module)?;
    exported.ops[0]
        .attrs
        .set("sym_name", MlirAttr::string(name));
    exported.ops[0]
        .attrs
        .set("sym_visibility", MlirAttr::string("private"));
    Ok(exported.ops_text())
}

fn edit(text: &str, version: Version) -> Result<Edits> {
    let newer: Vec<_> = NEWER
        .iter()
        .filter(|(word, since)| *since > version && text.contains(word))
        .collect();
    if newer.is_empty() {
        return Ok(Edits::default());
    }
    let mut edits = Edits::default();
    for (at, token) in syntax::tokens(text) {
        let Some(&&(word, since)) = newer
            .iter()
            .find(|(word, _)| token.trim_matches('"') == *word)
        else {
            continue;
        };
        let error = |message: String| Error::input(message).with_label(at..at + token.len(), "");
        if word == TOP_K {
            let mut cursor = Cursor::new(text, at + token.len());
            if let Some(arguments) = cursor
                .group('(')
                .filter(|arguments| arguments.contains("is_stable"))
            {
                let end = cursor.at - 1;
                edits.replace(
                    end - arguments.len() + arguments.rfind(',').unwrap_or(arguments.len())..end,
                    "",
                );
            }
            continue;
        }
        if word != mesh::GROUPS {
            let [needed, present] =
                [since, version].map(|[major, minor, _]| format!("{major}.{minor}"));
            return Err(error(format!(
                "`{word}` needs StableHLO {needed}, and this compiler has {present}"
            ))
            .with_code(NEWER_THAN_PLUGIN)
            .with_help("use a newer one, such as --device jax:cpu@0.12.2"));
        }
        let written = Cursor::new(text, at).term().unwrap_or(token);
        let groups = mesh::read_groups(&MlirAttr::parse(written), |name| find_mesh(text, name));
        let groups = groups
            .ok_or_else(|| error("these replica groups do not name axes of a mesh".to_owned()))?;
        let rows = join(groups.iter().map(|group| format!("[{}]", join(group))));
        let newlines = "\n".repeat(written.matches('\n').count());
        let table = format!(
            "dense<[{rows}]> : tensor<{}x{}xi64>{newlines}",
            groups.len(),
            groups[0].len()
        );
        edits.replace(at..at + written.len(), table);
    }
    Ok(edits)
}

/// The mesh that an `sdy.mesh`, in either form, defines as `name`.
fn find_mesh(text: &str, name: &str) -> Option<Mesh> {
    let definitions =
        syntax::tokens(text).filter(|(_, token)| token.trim_matches('"') == "sdy.mesh");
    let mut definitions = definitions
        .filter_map(|(at, token)| forms::mesh_definition(Cursor::new(text, at + token.len())));
    mesh::parse_mesh(definitions.find(|(symbol, _)| symbol == name)?.1)
}
