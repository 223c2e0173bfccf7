//! Checks that the meshes and axes which shardings name exist. MLIR lacks the dialect, and to HLO
//! they are strings.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{forms, mesh};
use crate::hlo::{Attr, Mesh, Module};
use crate::stablehlo::syntax::{self, Cursor};
use crate::support::error::{Error, Result};

const CODE: &str = "sdy::mesh";

type Meshes = FxHashMap<String, Mesh>;

pub fn check_text(text: &str) -> Result<()> {
    if !text.contains("sdy.") {
        return Ok(());
    }
    let definition = |(at, token): (usize, &str)| {
        let (name, body) = forms::mesh_definition(Cursor::new(text, at + token.len()))?;
        Some((name, mesh::parse_mesh(body)?))
    };
    let ops = syntax::tokens(text).filter(|(_, token)| token.trim_matches('"') == "sdy.mesh");
    let meshes: Meshes = ops.filter_map(definition).collect();
    Error::all(problems(text, &meshes).map(|(span, error)| error.with_label(span, "")))
}

fn meshes_in_string(module: &Module) -> Meshes {
    let listed = module.header.frontend_attributes.get("xla.sdy.meshes");
    let entries = listed.and_then(|listed| Cursor::new(listed, 0).group('{'));
    syntax::entries(entries.unwrap_or_default())
        .into_iter()
        .filter_map(|(name, body)| Some((syntax::unquote_text(name), mesh::parse_mesh(body)?)))
        .collect()
}

/// Reads a `#sdy.sharding_per_value` that an HLO module holds as a string.
pub fn shardings_in_string(module: &Module, text: &str) -> Option<Vec<crate::hlo::Sharding>> {
    let meshes = meshes_in_string(module);
    let read = |text| {
        let named = mesh::parse_sharding(text, |name| meshes.get(name).cloned())?;
        Some(crate::hlo::ShardingKind::Named(Box::new(named)).into())
    };
    mesh::per_value(text)?.into_iter().map(read).collect()
}

pub fn check_hlo(module: &Module) -> Vec<Error> {
    let meshes = meshes_in_string(module);
    let mut errors = Vec::new();
    for instruction in module.instructions() {
        for (key, value) in instruction.frontend_attributes().into_iter().flatten() {
            if key.starts_with("xla.sdy.") {
                let span = instruction.attribute_span(Attr::FrontendAttributes);
                errors
                    .extend(problems(value, &meshes).map(|(_, error)| error.at(span.clone(), "")));
            }
        }
    }
    errors
}

/// Looks at each `<@mesh, [...]...>`.
fn problems<'t>(text: &'t str, meshes: &'t Meshes) -> impl Iterator<Item = (Range<usize>, Error)> {
    let openings = syntax::tokens(text).filter(|(_, token)| *token == "<");
    openings.filter_map(|(start, _)| {
        let mut cursor = Cursor::new(text, start + 1);
        let symbol = cursor.rest().starts_with('@').then(|| cursor.item())??;
        let span = cursor.at - symbol.len()..cursor.at;
        cursor.expect(",")?;
        cursor.expect("[")?;
        let Some(mesh) = meshes.get(&syntax::unquote_text(&symbol[1..])) else {
            let error = Error::input(format!("the module defines no mesh {symbol}"));
            let names = meshes.keys().map(String::as_str);
            return Some((span, error.with_code(CODE).suggesting(&symbol[1..], names)));
        };
        let sharding = Cursor::new(text, start).item()?;
        let axes = || mesh.axes.iter().map(|(name, _)| name.as_str());
        let (at, axis) = syntax::tokens(sharding).find(|(_, token)| {
            token.starts_with('"') && !axes().any(|name| name == syntax::unquote_text(token))
        })?;
        let error = Error::input(format!("the mesh {symbol} has no axis {axis}"))
            .with_code(CODE)
            .with_help(format!("its axes are [{}]", syntax::join(axes())));
        Some((start + at..start + at + axis.len(), error))
    })
}
