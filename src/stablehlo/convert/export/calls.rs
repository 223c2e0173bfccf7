//! Calls, fusions, composites and custom calls.

use super::{Exporter, Site, ty};
use crate::hlo::{self, ApiVersion, Computation, Layout, OperandAlias, Shape};
use crate::stablehlo::convert::attrs::{parse_dictionary, write_groups};
use crate::stablehlo::tree::{Dense, MlirAttr, MlirAttrs, Op, TensorType, ValueId};
use crate::support::error::Result;

/// What XLA's library calls carry beside their `backend_config`.
const REFUSED: [hlo::Attr; 3] = [hlo::Attr::Window, hlo::Attr::DimLabels, hlo::Attr::Literal];

impl Exporter<'_> {
    pub(super) fn call(&mut self, site: &mut Site, shape: &Shape) -> Result<Vec<ValueId>> {
        let instruction = site.instruction;
        let callee = MlirAttr::Symbol(
            self.function(
                instruction
                    .callees()
                    .next()
                    .ok_or_else(|| site.error("calls nothing"))?,
            )?,
        );
        let recorded = |key: &str| {
            instruction
                .frontend_attributes()?
                .get(&format!("composite.{key}"))
        };
        let (true, Some(name)) = (instruction.is_composite(), recorded("name")) else {
            return self.emit(
                site,
                "func.call",
                site.operands.concat(),
                [("callee", callee)].into_iter().collect(),
                shape,
            );
        };
        let attrs = [
            ("name", Some(MlirAttr::string(name))),
            ("decomposition", Some(callee)),
            (
                "composite_attributes",
                recorded("attributes").and_then(|text| parse_dictionary(text)),
            ),
            (
                "version",
                recorded("version")
                    .and_then(|text| text.parse().ok())
                    .map(MlirAttr::int32),
            ),
        ];
        let attrs = attrs
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .collect();
        self.emit(site, "composite", site.operands.concat(), attrs, shape)
    }

    /// A kernel can tell tuples from their leaves, so they are put together again.
    pub(super) fn custom_call(
        &mut self,
        site: &mut Site,
        computation: &Computation,
    ) -> Result<Vec<ValueId>> {
        let instruction = site.instruction;
        let shape = &site.instruction.shape;
        if let Some(attr) = REFUSED.into_iter().find(|&attr| instruction.has(attr)) {
            return Err(site.error(format_args!(
                "has `{}`, which has no counterpart in StableHLO",
                attr.name()
            )));
        }
        let mut operands = Vec::new();
        for (&operand, leaves) in instruction.operands.iter().zip(site.operands.clone()) {
            operands.push(self.assemble(
                site,
                &computation[operand].shape,
                &mut leaves.into_iter(),
            )?);
        }
        let attrs = self.custom_call_attrs(site)?;
        let elements = shape.tuple_elements();
        if !shape.is_tuple() || (elements.len() != 1 && !elements.iter().any(Shape::is_tuple)) {
            return self.emit(site, "custom_call", operands, attrs, shape);
        }
        let tuple = self.out.add_value(ty(instruction, shape)?);
        site.ops.push(Op {
            attrs,
            ..Op::new("stablehlo.custom_call", operands, vec![tuple])
        });
        self.take_apart(site, tuple, shape)
    }

    fn custom_call_attrs(&mut self, site: &Site) -> Result<MlirAttrs> {
        let instruction = site.instruction;
        let config = site.instruction.backend_config();
        let config = match instruction.api_version() {
            ApiVersion::TypedFfi if config.is_empty() => Some(MlirAttr::Dict(MlirAttrs::default())),
            ApiVersion::TypedFfi => {
                let dictionary = std::str::from_utf8(config).ok().and_then(parse_dictionary);
                Some(dictionary.ok_or_else(|| {
                    site.error("is a typed FFI call whose `backend_config` is not a dictionary")
                })?)
            }
            _ => (!config.is_empty()).then(|| MlirAttr::string(config)),
        };
        let list = |items: Vec<MlirAttr>| (!items.is_empty()).then_some(MlirAttr::List(items));
        let callees = instruction
            .called_computations()
            .iter()
            .map(|&callee| self.function(callee).map(MlirAttr::Symbol));
        let constraints = instruction
            .operand_layout_constraints()
            .map(|constraints| &constraints.0);
        let results = if instruction.shape.is_tuple() {
            instruction.shape.tuple_elements()
        } else {
            std::slice::from_ref(&instruction.shape)
        };
        let nested =
            constraints.is_some_and(|shapes| shapes.iter().chain(results).any(Shape::is_tuple));
        if nested {
            return Err(site.error("fixes the layouts inside a tuple, which StableHLO cannot"));
        }
        let version =
            Some(instruction.api_version()).filter(|&version| version != ApiVersion::Original);
        let attrs = [
            (
                "call_target_name",
                Some(MlirAttr::string(instruction.custom_call_target())),
            ),
            (
                "api_version",
                version.map(|version| MlirAttr::int32(version.number().into())),
            ),
            ("backend_config", config),
            (
                "has_side_effect",
                instruction
                    .custom_call_has_side_effect()
                    .then_some(MlirAttr::Bool(true)),
            ),
            ("called_computations", list(callees.collect::<Result<_>>()?)),
            (
                "output_operand_aliases",
                list(
                    instruction
                        .output_to_operand_aliasing()
                        .iter()
                        .map(alias)
                        .collect(),
                ),
            ),
            ("operand_layouts", constraints.map(|shapes| layouts(shapes))),
            ("result_layouts", constraints.map(|_| layouts(results))),
        ];
        Ok(attrs
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .collect())
    }

    fn assemble(
        &mut self,
        site: &mut Site,
        shape: &Shape,
        leaves: &mut impl Iterator<Item = ValueId>,
    ) -> Result<ValueId> {
        if !shape.is_tuple() {
            return leaves
                .next()
                .ok_or_else(|| site.error("takes an unfinished operation"));
        }
        let elements = shape
            .tuple_elements()
            .iter()
            .map(|element| self.assemble(site, element, leaves))
            .collect::<Result<_>>()?;
        let tuple = self.out.add_value(ty(site.instruction, shape)?);
        site.ops
            .push(Op::new("stablehlo.tuple", elements, vec![tuple]));
        Ok(tuple)
    }

    fn take_apart(
        &mut self,
        site: &mut Site,
        value: ValueId,
        shape: &Shape,
    ) -> Result<Vec<ValueId>> {
        let mut leaves = if shape.is_tuple() {
            Vec::new()
        } else {
            vec![value]
        };
        for (index, shape) in (0..).zip(shape.tuple_elements()) {
            let element = self.out.add_value(ty(site.instruction, shape)?);
            let attrs = [("index", MlirAttr::int32(index))].into_iter().collect();
            site.ops.push(Op {
                attrs,
                ..Op::new("stablehlo.get_tuple_element", vec![value], vec![element])
            });
            leaves.extend(self.take_apart(site, element, shape)?);
        }
        Ok(leaves)
    }

    /// JAX writes it as a custom call, and XLA reads that back.
    pub(super) fn ragged_all_to_all(&mut self, site: &mut Site) -> Result<Vec<ValueId>> {
        let groups = site
            .instruction
            .replica_groups()
            .map_or(Ok(Vec::new()), hlo::ReplicaGroups::to_lists)?;
        let channel = site
            .instruction
            .channel_id()
            .map(|channel| ("channel_id", MlirAttr::int(channel)));
        let config = MlirAttr::Dict(
            [("replica_groups", write_groups(&groups))]
                .into_iter()
                .chain(channel)
                .collect(),
        );
        let attrs = [
            ("call_target_name", MlirAttr::string("ragged_all_to_all")),
            ("api_version", MlirAttr::int32(4)),
            ("backend_config", config),
        ];
        self.emit(
            site,
            "custom_call",
            site.operands.concat(),
            attrs.into_iter().collect(),
            &site.instruction.shape,
        )
    }
}

fn alias(alias: &OperandAlias) -> MlirAttr {
    let fields = [
        (
            "output_tuple_indices",
            MlirAttr::numbers(&alias.output_index),
        ),
        ("operand_index", MlirAttr::number(alias.operand)),
        (
            "operand_tuple_indices",
            MlirAttr::numbers(&alias.operand_index),
        ),
    ];
    MlirAttr::record("output_operand_alias", fields)
}

fn layouts(shapes: &[Shape]) -> MlirAttr {
    let layout = |shape: &Shape| {
        let order = shape
            .layout()
            .cloned()
            .unwrap_or_else(|| Layout::row_major(shape.rank()))
            .minor_to_major;
        MlirAttr::Dense(Dense::from_ints(
            TensorType::new([order.len() as i64], "index"),
            &order,
        ))
    };
    MlirAttr::List(shapes.iter().map(layout).collect())
}
