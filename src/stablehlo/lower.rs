//! Lowers StableHLO text to what an older plugin reads.
//!
//! Invariant: only CHLO's newest ops need MLIR. All else is an edit in which lines keep their numbers.
//! Invariant: a plugin takes an attribute that it does not know for a harmless
//! annotation, so one that changes the result is refused here.

use std::borrow::Cow;

use super::expand::expand;
use super::input::Input;
use super::mlir;
use super::scan::{self, Edits};
use super::sdy::{forms, mesh};
use super::syntax::{self, Cursor, join};
use super::tree::Attr;
use crate::error::{Error, Result};
use crate::hlo::Mesh;

/// A StableHLO version: major, minor, patch.
pub type Version = [u32; 3];

/// It gained `is_stable`. Without that it is stable, which is right in both cases.
const TOP_K: &str = "chlo.top_k";

/// What changed since the oldest supported plugin: a token, and the version that brought it.
const NEWER: [(&str, Version); 7] = [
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

/// Rewrites what is newer than the plugin's StableHLO `version`, or names what cannot be rewritten.
pub fn lower(text: &str, version: Version) -> Result<Cow<'_, str>> {
    let edited = edit(text, version)?;
    let is_newer = |name: &str| version < NEWER_CHLO_SINCE && NEWER_CHLO.contains(&name);
    if !NEWER_CHLO.iter().any(|name| is_newer(name) && scan::find_outside_strings(text, name).next().is_some()) {
        return Ok(edited);
    }
    let module =
        Input::text(edited)?.placing_errors(|input| expand(mlir::read(input, "")?, |op| is_newer(&op.name)))?;
    Ok(super::plain_text(&module).into())
}

fn edit(text: &str, version: Version) -> Result<Cow<'_, str>> {
    let newer: Vec<_> = NEWER.iter().filter(|(word, since)| *since > version && text.contains(word)).collect();
    if newer.is_empty() {
        return Ok(text.into());
    }
    let mut edits = Edits::default();
    for (at, token) in syntax::tokens(text) {
        let Some(&&(word, since)) = newer.iter().find(|(word, _)| token.trim_matches('"') == *word) else { continue };
        let error = |message: String| Error::input(message).with_label(at..at + token.len(), "");
        if word == TOP_K {
            let mut cursor = Cursor::new(text, at + token.len());
            if let Some(arguments) = cursor.group('(').filter(|arguments| arguments.contains("is_stable")) {
                let end = cursor.at - 1;
                edits.replace(end - arguments.len() + arguments.rfind(',').unwrap_or(arguments.len())..end, "");
            }
            continue;
        }
        if word != mesh::GROUPS {
            let [needed, present] = [since, version].map(|[major, minor, _]| format!("{major}.{minor}"));
            return Err(error(format!("`{word}` needs StableHLO {needed}, and the plugin has {present}"))
                .with_help("choose a newer plugin with --plugin"));
        }
        let written = Cursor::new(text, at).term().unwrap_or(token);
        let groups = mesh::read_groups(&Attr::parse(written), |name| find_mesh(text, name));
        let groups = groups.ok_or_else(|| error("these replica groups do not name axes of a mesh".to_owned()))?;
        let rows = join(groups.iter().map(|group| format!("[{}]", join(group))));
        let newlines = "\n".repeat(written.matches('\n').count());
        let table = format!("dense<[{rows}]> : tensor<{}x{}xi64>{newlines}", groups.len(), groups[0].len());
        edits.replace(at..at + written.len(), table);
    }
    Ok(if edits.is_empty() { text.into() } else { edits.apply(text).into() })
}

/// The mesh that an `sdy.mesh`, in either form, defines as `name`.
fn find_mesh(text: &str, name: &str) -> Option<Mesh> {
    let definitions = syntax::tokens(text).filter(|(_, token)| token.trim_matches('"') == "sdy.mesh");
    let mut definitions =
        definitions.filter_map(|(at, token)| forms::mesh_definition(Cursor::new(text, at + token.len())));
    mesh::parse_mesh(definitions.find(|(symbol, _)| symbol == name)?.1)
}
