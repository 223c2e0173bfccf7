//! Turns a `vhlo` op of any version into today's StableHLO op.

use super::damaged;
use super::opset::{self, Form, Group};
use crate::stablehlo::tree::{ConvDimensions, MlirAttr, MlirAttrs, MlirModule, Op, Roles};
use crate::support::error::Result;

/// `parent` names the op that holds it. An op of another dialect stays as it is.
pub fn upgrade(mut op: Op, parent: &str, module: &MlirModule) -> Result<Op> {
    if let Some(name) = op.name.strip_prefix("vhlo.") {
        let kind = opset::kind_of(name);
        let Some(&newest) = Form::all(kind).last() else {
            return Ok(Op {
                name: format!("stablehlo.{kind}"),
                ..op
            });
        };
        if Form::named(name).is_none() {
            return Err(damaged(format_args!("the op `vhlo.{name}` is unknown")));
        }
        op.name = match newest.op {
            "func" | "call" => format!("func.{}", newest.op),
            "return" if parent.starts_with("vhlo.func_") => "func.return".to_owned(),
            name => format!("stablehlo.{name}"),
        };
        let rank = match op.attrs.get("input_spatial_dimensions") {
            Some(_) => op.attrs.ints("input_spatial_dimensions").len(),
            None => op
                .operands
                .first()
                .map_or(0, |&operand| module.type_of(operand).dims().len()),
        };
        upgrade_attrs(&mut op.attrs, newest, rank);
    }
    Ok(op)
}

fn upgrade_attrs(attrs: &mut MlirAttrs, form: Form, rank: usize) {
    if form.op == "dynamic_conv" {
        // The first version repeated its padding operand here.
        attrs.remove("padding");
    }
    // StableHLO wants both lists of layouts or neither.
    let has_layouts =
        attrs.items("operand_layouts").len() + attrs.items("result_layouts").len() > 0;
    for name in form
        .attrs()
        .filter(|name| !(has_layouts && name.ends_with("_layouts")))
    {
        if attrs
            .get(name)
            .zip(opset::default(form.op, name, rank))
            .is_some_and(|(is, usual)| opset::same(is, &usual))
        {
            attrs.remove(name);
        }
    }
    for group in form.groups() {
        if let Some(gathered) = gather(group, attrs) {
            attrs.set(group.attr, gathered);
        }
    }
    if form.attrs().any(|name| name == "channel_id") {
        let [handle, kind] =
            ["channel_id", "channel_type"].map(|name| attrs.remove(name)?.as_int());
        if handle.is_some() || matches!(form.op, "send" | "recv") {
            let fields = [("handle", handle), ("type", kind)]
                .map(|(name, value)| (name, MlirAttr::number(value.unwrap_or(0))));
            attrs.set("channel_handle", MlirAttr::record("channel_handle", fields));
        }
    }
    for name in form.attrs() {
        let Some(value) = attrs.remove(name) else {
            continue;
        };
        let value = match (name, value) {
            ("callee" | "decomposition", value) => symbol(value),
            ("called_computations", MlirAttr::List(names)) => {
                MlirAttr::List(names.into_iter().map(symbol).collect())
            }
            ("use_global_device_ids" | "has_dynamic_root", _) => MlirAttr::Unit,
            ("value" | "padding" | "replica_groups" | "source_target_pairs", value) => value,
            (_, MlirAttr::Dense(dense)) => {
                MlirAttr::Array(dense.ty.element.clone(), dense.ints().unwrap_or_default())
            }
            (_, value) => value,
        };
        attrs.set(name, value);
    }
}

/// `vhlo` stores a symbol as a string.
pub fn symbol(attr: MlirAttr) -> MlirAttr {
    if let MlirAttr::String(name) = attr {
        MlirAttr::Symbol(String::from_utf8_lossy(&name).into_owned())
    } else {
        attr
    }
}

fn gather(group: &Group, attrs: &mut MlirAttrs) -> Option<MlirAttr> {
    let field = |value: MlirAttr| match value {
        MlirAttr::Int(value, _) => Some(MlirAttr::number(value)),
        MlirAttr::Dense(dense) => dense
            .ints()
            .filter(|values| !values.is_empty())
            .map(|values| MlirAttr::numbers(&values)),
        other => Some(other),
    };
    let fields: MlirAttrs = group
        .fields()
        .filter_map(|name| Some((name, field(attrs.remove(name)?)?)))
        .collect();
    match group.kind {
        "dot_algorithm" if fields.0.is_empty() => None,
        "conv" => {
            let names: Vec<_> = group.fields().collect();
            let int = |index: usize| fields.int(names[index]).unwrap_or(0);
            let roles = |at: usize| Roles {
                named: [int(at), int(at + 1)],
                spatial: fields.ints(names[at + 2]),
            };
            Some(ConvDimensions([0, 3, 6].map(roles)).to_attr())
        }
        kind => Some(MlirAttr::Record(kind.to_owned(), fields)),
    }
}
