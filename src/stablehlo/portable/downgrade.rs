//! Writes a StableHLO module as the text of `vhlo` ops of an earlier version.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::opset::{self, Form, Group};
use crate::hlo::numeric::FloatFormat;
use crate::stablehlo::LIBRARY_VERSION;
use crate::stablehlo::Version;
use crate::stablehlo::syntax::{self, Cursor, join, quote};
use crate::stablehlo::tree::{
    ConvDimensions, Dense, MlirAttr, MlirAttrs, MlirModule, Op, Region, TensorType, Type, ValueId,
    element_type,
};
use crate::support::error::{Error, Result};

const API_VERSIONS: [&str; 5] = [
    "UNSPECIFIED",
    "ORIGINAL",
    "STATUS_RETURNING",
    "STATUS_RETURNING_UNIFIED",
    "TYPED_FFI",
];

/// Gives the text and its version: `oldest`, or the first later one that can hold the program.
pub fn downgrade(module: &MlirModule, oldest: Version) -> Result<(String, Version)> {
    let mut version = oldest;
    // A first round finds the version, so that every op of the second has that version's form.
    loop {
        let out = MlirModule {
            attrs: module.attrs.clone(),
            locations: module.locations.clone(),
            ..MlirModule::default()
        };
        let mut writer = Writer {
            module,
            out,
            version,
            needed: version,
            values: FxHashMap::default(),
        };
        writer.out.ops = writer.ops(&module.ops)?;
        if writer.needed == version {
            return Ok((format!("{:#}", writer.out), version));
        }
        version = writer.needed;
    }
}

/// Checks that `artifact` has the floats of `module`. Writing them leans on how one MLIR library
/// behaves.
pub fn check_floats(module: &MlirModule, artifact: &[u8]) -> Result<()> {
    fn collect(attr: &MlirAttr, floats: &mut BTreeSet<String>) {
        match attr {
            MlirAttr::Float(_, ty) if !ty.is_empty() => _ = floats.insert(attr.to_string()),
            MlirAttr::List(items) => items.iter().for_each(|item| collect(item, floats)),
            MlirAttr::Dict(entries) => entries.iter().for_each(|(_, value)| collect(value, floats)),
            _ => {}
        }
    }
    let [wanted, written] = [module, &super::decode(artifact)?].map(|module| {
        let mut floats = BTreeSet::new();
        let mut visit = |op: &Op| {
            op.attrs
                .iter()
                .for_each(|(_, value)| collect(value, &mut floats))
        };
        module.ops.iter().for_each(|op| op.walk(&mut visit));
        floats
    });
    match wanted.difference(&written).next() {
        Some(lost) => Err(Error::environment(format!(
            "this MLIR library cannot write {lost} into a portable artifact"
        ))
        .with_help("`xlatool setup mlir` installs one that can")),
        None => Ok(()),
    }
}

struct Writer<'m> {
    module: &'m MlirModule,
    out: MlirModule,
    version: Version,
    needed: Version,
    /// Each value's copy, and whether that has a `vhlo` type.
    values: FxHashMap<ValueId, (ValueId, bool)>,
}

impl Writer<'_> {
    fn typed(&mut self, like: ValueId, versioned: bool) -> Result<ValueId> {
        let ty = self.module.type_of(like);
        Ok(self.out.add_value(if versioned {
            Type::Other(type_text(ty)?)
        } else {
            ty.clone()
        }))
    }

    fn define(&mut self, value: ValueId, versioned: bool) -> Result<ValueId> {
        let copy = self.typed(value, versioned)?;
        self.values.insert(value, (copy, versioned));
        Ok(copy)
    }

    fn ops(&mut self, ops: &[Op]) -> Result<Vec<Op>> {
        let mut body = Vec::new();
        for op in ops {
            let kind = op
                .name
                .strip_prefix("stablehlo.")
                .or(op.name.strip_prefix("func."));
            let versioned = kind.is_some();
            let mut copy = Op {
                location: op.location,
                ..Op::default()
            };
            (copy.name, copy.attrs) = match kind {
                Some(kind) => self.versioned(op, kind)?,
                None => (op.name.clone(), op.attrs.clone()),
            };
            for &operand in &op.operands {
                let &(value, is_versioned) = self
                    .values
                    .get(&operand)
                    .ok_or_else(|| op.error("uses a later value"))?;
                let passed = if is_versioned == versioned {
                    value
                } else {
                    self.typed(operand, versioned)?
                };
                if passed != value {
                    body.push(Op::new(
                        "builtin.unrealized_conversion_cast",
                        vec![value],
                        vec![passed],
                    ));
                }
                copy.operands.push(passed);
            }
            for region in &op.regions {
                let arguments = region
                    .arguments
                    .iter()
                    .map(|&(value, at)| Ok((self.define(value, versioned)?, at)));
                let arguments = arguments.collect::<Result<_>>()?;
                copy.regions.push(Region {
                    arguments,
                    ops: self.ops(&region.ops)?,
                });
            }
            copy.results = op
                .results
                .iter()
                .map(|&result| self.define(result, versioned))
                .collect::<Result<_>>()?;
            body.push(copy);
        }
        Ok(body)
    }

    fn versioned(&mut self, op: &Op, kind: &str) -> Result<(String, MlirAttrs)> {
        let forms = Form::all(kind);
        let newest = *forms
            .last()
            .ok_or_else(|| op.error("has no place in a portable artifact"))?;
        let mut attrs = op.attrs.clone();
        newest.groups().for_each(|group| spread(group, &mut attrs));
        if let Some(MlirAttr::Record(_, channel)) = attrs.remove("channel_handle") {
            attrs.set(
                "channel_id",
                MlirAttr::int(channel.int("handle").unwrap_or(0)),
            );
            if matches!(kind, "send" | "recv") {
                attrs.set(
                    "channel_type",
                    MlirAttr::int(channel.int("type").unwrap_or(0)),
                );
            }
        }
        let rank = op
            .operands
            .first()
            .map_or(0, |&operand| self.module.type_of(operand).dims().len());
        let rank = if attrs.get("input_spatial_dimensions").is_some() {
            rank.saturating_sub(2)
        } else {
            rank
        };
        let is_usual = |name| {
            attrs.get(name).is_none_or(|is| {
                opset::default(kind, name, rank).is_some_and(|usual| opset::same(is, &usual))
            })
        };
        let fits = |form: &&Form| {
            let structure = (kind.starts_with("all_") && op.operands.len() > 1)
                || (kind == "composite" && !op.regions.is_empty());
            (form.number == newest.number || !structure)
                && newest
                    .attrs()
                    .all(|name| is_usual(name) || form.attrs().any(|other| other == name))
        };
        let form = *forms
            .iter()
            .rfind(|form| form.since <= self.version)
            .filter(fits)
            .unwrap_or(&newest);
        self.needed = self.needed.max(form.since);
        if let Some(MlirAttr::Record(..)) = attrs.get("replica_groups") {
            self.needed = self.needed.max([1, 16, 0]);
        }
        if attrs.text("compare_type") == Some("WEAKORDER") {
            self.needed = self.needed.max(super::WEAK_ORDER_SINCE);
        }
        let mut written = MlirAttrs::default();
        for name in form.attrs() {
            let value = attrs
                .remove(name)
                .or_else(|| opset::default(kind, name, rank));
            let text = match (
                name,
                value.ok_or_else(|| op.error(format_args!("lacks `{name}`")))?,
            ) {
                ("api_version", MlirAttr::Int(version @ 0..=4, _)) => {
                    format!(
                        "#vhlo<api_version_v1 API_VERSION_{}>",
                        API_VERSIONS[version as usize]
                    )
                }
                (_, MlirAttr::Unit) => attr_text(&MlirAttr::Bool(true))?,
                (_, value) => attr_text(&value)?,
            };
            written.set(name, MlirAttr::Raw(text));
        }
        for (name, value) in attrs
            .iter()
            .filter(|(name, _)| newest.attrs().all(|own| own != *name))
        {
            written.set(name, MlirAttr::Raw(attr_text(value)?));
        }
        let dialect = if form.since > LIBRARY_VERSION {
            super::NEWER_VHLO
        } else {
            "vhlo"
        };
        Ok((format!("{dialect}.{kind}_v{}", form.number), written))
    }
}

/// Replaces a record with an attribute for each of its fields.
fn spread(group: &Group, attrs: &mut MlirAttrs) {
    let Some(record) = attrs.remove(group.attr) else {
        return;
    };
    if let Some(ConvDimensions(operands)) = ConvDimensions::parse(&record) {
        let values = operands.map(|roles| {
            [
                MlirAttr::int(roles.named[0]),
                MlirAttr::int(roles.named[1]),
                MlirAttr::array(roles.spatial),
            ]
        });
        group
            .fields()
            .zip(values.into_iter().flatten())
            .for_each(|(name, value)| attrs.set(name, value));
        return;
    }
    for name in group.fields() {
        let value = match record.fields().and_then(|fields| fields.get(name)) {
            Some(MlirAttr::Int(value, _)) => MlirAttr::int(*value),
            Some(MlirAttr::Raw(element)) => MlirAttr::Type(Type::parse(element)),
            Some(value) => value
                .as_ints()
                .map_or_else(|| value.clone(), MlirAttr::array),
            None if name == "index_vector_dim" => MlirAttr::int(0),
            None => MlirAttr::array([]),
        };
        attrs.set(name, value);
    }
}

fn attr_text(attr: &MlirAttr) -> Result<String> {
    let all = |items: &[MlirAttr]| {
        items
            .iter()
            .map(attr_text)
            .collect::<Result<Vec<_>>>()
            .map(join)
    };
    Ok(match attr {
        MlirAttr::Bool(value) => format!("#vhlo.bool_v1<{value}>"),
        MlirAttr::Int(..) => format!("#vhlo.integer_v1<{attr}>"),
        MlirAttr::Float(value, ty) => {
            let format = element_type(ty)
                .filter(|element| element.bit_width() > 8)
                .and_then(FloatFormat::of);
            let format = format.ok_or_else(|| {
                Error::input(format!("MLIR cannot write {attr} into a portable artifact"))
            })?;
            // Upstream parses this as an `f64` whatever its type, and stores those bits. So it is
            // given the bits.
            format!(
                "#vhlo.float_v1<0x{:X} : {}>",
                format.encode(*value),
                element_text(ty)?
            )
        }
        MlirAttr::String(bytes) => format!("#vhlo.string_v1<{}>", quote(bytes)),
        MlirAttr::Symbol(name) => format!("#vhlo.string_v1<{}>", quote(name)),
        MlirAttr::Type(ty) => format!("#vhlo.type_v1<{}>", type_text(ty)?),
        MlirAttr::List(items) => format!("#vhlo.array_v1<[{}]>", all(items)?),
        MlirAttr::Dict(entries) => {
            let entry = |(name, value): (&str, _)| {
                Ok(format!(
                    "#vhlo.string_v1<{}> = {}",
                    quote(name),
                    attr_text(value)?
                ))
            };
            format!(
                "#vhlo.dict_v1<{{{}}}>",
                join(entries.iter().map(entry).collect::<Result<Vec<_>>>()?)
            )
        }
        MlirAttr::Array(element, values) => {
            format!(
                "#vhlo.tensor_v1<{}>",
                Dense::from_ints(TensorType::new([values.len() as i64], element), values)
            )
        }
        MlirAttr::Dense(dense) => format!("#vhlo.tensor_v1<{dense}>"),
        MlirAttr::Enum(kind, case) => format!("#vhlo<{kind}_v1 {case}>"),
        MlirAttr::Record(kind, fields) if kind == "result_accuracy" => {
            let field = |name, usual: &str| {
                fields
                    .get(name)
                    .map_or(usual.to_owned(), MlirAttr::to_string)
            };
            let atol = field("atol", "0.0");
            let rtol = field("rtol", "0.0");
            let ulps = field("ulps", "0");
            let mode = field("mode", "");
            let mode = mode.replace(
                "#stablehlo.result_accuracy_mode<",
                "#vhlo<result_accuracy_mode_v1 ",
            );
            format!(
                "#vhlo.result_accuracy_v1<atol = {atol}, rtol = {rtol}, ulps = {ulps}, mode = \
                 {mode}>"
            )
        }
        MlirAttr::Record(kind, fields) => {
            let entries = fields.iter().map(|(name, value)| record_field(name, value));
            format!(
                "#vhlo.{kind}_v1<{}>",
                join(entries.collect::<Result<Vec<_>>>()?)
            )
        }
        MlirAttr::Unit | MlirAttr::Raw(_) => attr.to_string(),
    })
}

fn record_field(name: &str, value: &MlirAttr) -> Result<String> {
    let text = value.to_string();
    Ok(match name {
        "output_tuple_indices" => format!("outputTupleIndices = {text}"),
        "operand_index" => format!("operandIndex = {text}"),
        "operand_tuple_indices" => format!("operandTupleIndices = {text}"),
        "sub_axis_info" => {
            let (pre_size, size) = text
                .trim_start_matches('(')
                .split_once(')')
                .unwrap_or_default();
            format!("{name} = #vhlo.sub_axis_info_v1<pre_size = {pre_size}, size = {size}>")
        }
        "device_ids" => format!("{name} = #vhlo.tensor_v1<{text}>"),
        "size" => format!("{name} = {text}"),
        _ => format!("{name} = {}", attr_text(value)?),
    })
}

fn type_text(ty: &Type) -> Result<String> {
    let all = |types: &[Type]| {
        types
            .iter()
            .map(type_text)
            .collect::<Result<Vec<_>>>()
            .map(join)
    };
    let or_unit = |text: String| {
        if text.is_empty() {
            "()".to_owned()
        } else {
            text
        }
    };
    Ok(match ty {
        Type::Tensor(tensor) => {
            let bounds = match tensor.bounds.as_slice() {
                [] => String::new(),
                bounds => format!(", #vhlo.type_extensions_v1<bounds = [{}]>", join(bounds)),
            };
            format!(
                "!vhlo.tensor_v1<{}{}{bounds}>",
                tensor.shape_prefix(),
                element_text(&tensor.element)?
            )
        }
        Type::Tuple(types) if types.is_empty() => {
            return Err(Error::input(
                "MLIR cannot write `tuple<>` into a portable artifact",
            ));
        }
        Type::Tuple(types) => format!("!vhlo.tuple_v1<{}>", all(types)?),
        Type::Token => "!vhlo.token_v1".to_owned(),
        Type::Function(inputs, results) => {
            format!(
                "!vhlo.func_v1<({}) -> {}>",
                or_unit(all(inputs)?),
                or_unit(all(results)?)
            )
        }
        Type::Other(text) => element_text(text)?,
    })
}

fn element_text(text: &str) -> Result<String> {
    let unsupported = || {
        Error::input(format!(
            "the type {text} has no place in a portable artifact"
        ))
    };
    let mut cursor = Cursor::new(text, 0);
    Ok(
        match (cursor.item().unwrap_or_default(), cursor.group('<')) {
            ("i1", None) => "!vhlo.bool_v1".to_owned(),
            // Upstream spells it so.
            ("tf32", None) => "!vhlo.tf31_v1".to_owned(),
            (name, None) if name == "none" || element_type(name).is_some() => {
                format!("!vhlo.{name}_v1")
            }
            ("complex", Some(part)) => format!("!vhlo.complex_v1<{}>", element_text(part)?),
            ("memref", Some(inside)) => type_text(&Type::Tensor(
                TensorType::parse(inside).ok_or_else(unsupported)?,
            ))?
            .replacen("tensor", "buffer", 1),
            ("!stablehlo.future", Some(inside)) => {
                type_text(&Type::parse(&format!("tuple<{inside}>")))?.replacen("tuple", "future", 1)
            }
            ("!quant.uniform", Some(inside)) => quantized(inside).ok_or_else(unsupported)?,
            _ => return Err(unsupported()),
        },
    )
}

/// Rewrites `i8<min:max>:f32, scale:zero`, or `i8:f32:axis, {scale:zero, ...}`.
fn quantized(inside: &str) -> Option<String> {
    let mut cursor = Cursor::new(inside, 0);
    let storage = cursor.item()?;
    let signed = storage.starts_with('i');
    let storage = storage.replacen('u', "ui", 1);
    let range = match cursor.group('<') {
        Some(range) => range.to_owned(),
        None => element_type(&storage)?
            .integer_range()
            .map(|(min, max)| format!("{min}:{max}"))?,
    };
    cursor.expect(":")?;
    let types = format!(
        "{}:{}",
        element_text(&storage).ok()?,
        element_text(cursor.item()?).ok()?
    );
    let axis = if cursor.eat(":") { cursor.item() } else { None };
    cursor.expect(",")?;
    let pairs = syntax::split(cursor.group('{').unwrap_or_else(|| cursor.rest()));
    let (scales, zeros): (Vec<_>, Vec<_>) = pairs
        .iter()
        .map(|pair| pair.split_once(':').unwrap_or((pair, "0")))
        .unzip();
    let scales = join(scales);
    let zeros = join(zeros);
    let flags = u8::from(signed);
    Some(match axis {
        Some(axis) => format!(
            "!vhlo.quant_per_axis_v1<{types}, {axis}, [{scales}], [{zeros}], {range}, {flags}>"
        ),
        None => format!("!vhlo.quant_v1<{types}, {scales}:{zeros}, {range}, {flags}>"),
    })
}
