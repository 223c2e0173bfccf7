//! Calls, composites and custom calls, among them those that stand for an HLO opcode.

use super::{ImportedResults, Importer, Scope};
use crate::hlo::{
    ApiVersion, InstrId, Instruction, Layout, LayoutConstraints, Opcode, OperandAlias,
    ReplicaGroups, Shape, attr,
};
use crate::stablehlo::sdy::mesh::read_groups;
use crate::stablehlo::tree::{MlirAttr, MlirAttrs, Op};
use crate::support::error::Result;

impl<'m> Importer<'m> {
    pub(super) fn call(
        &mut self,
        op: &'m Op,
        operands: Vec<InstrId>,
        scope: &mut Scope,
    ) -> Result<InstrId> {
        let shape = self.result_shape(op)?;
        let name = op.attrs.text("name").unwrap_or_default();
        let attributes = op.attrs.fields("composite_attributes");
        if let Some(native) = name
            .strip_prefix("chlo.")
            .and_then(|name| native(name, attributes, &shape, &operands))
        {
            return Ok(scope.add(native));
        }
        let callee = self.callee(
            op,
            op.attrs.text("callee").or(op.attrs.text("decomposition")),
        )?;
        let mut call = Instruction::new(Opcode::Call, shape, operands).with(attr::TO_APPLY, callee);
        if op.kind() == "composite" {
            if !op.regions.is_empty() {
                return Err(op.error("has regions, which a composite call in HLO cannot"));
            }
            let version = op.attrs.int("version").unwrap_or(0).to_string();
            let entries = [
                ("name", name.to_owned()),
                ("attributes", format!("{{{attributes}}}")),
                ("version", version),
            ];
            call.set(
                attr::FRONTEND_ATTRIBUTES,
                entries.map(|(key, value)| (format!("composite.{key}"), value)),
            );
            call.set(attr::IS_COMPOSITE, true);
        }
        Ok(scope.add(call))
    }

    pub(super) fn custom_call(
        &mut self,
        op: &'m Op,
        operands: Vec<InstrId>,
        scope: &mut Scope,
    ) -> Result<ImportedResults> {
        let target = op
            .attrs
            .text("call_target_name")
            .ok_or_else(|| op.error("has a target that is not UTF-8"))?;
        let shape = self.result_shape(op)?;
        let results = self.shapes(op, &op.results)?;
        if let Some(native) = target
            .strip_prefix("mhlo.")
            .and_then(|name| native(name, op.attrs.fields("mhlo.attributes"), &shape, &operands))
        {
            return Ok(ImportedResults::Packed(scope.add(native)));
        }
        let callees = op
            .attrs
            .items("called_computations")
            .iter()
            .map(|name| self.callee(op, name.as_text()));
        let callees = callees.collect::<Result<Vec<_>>>()?;
        let dictionary = ["backend_config", "mhlo.backend_config"]
            .into_iter()
            .find_map(|name| op.attrs.get(name)?.fields());
        match (target, dictionary, &*callees) {
            ("ApproxTopK", Some(config), &[comparator])
                if operands.len() == 2 * results.len() && !results.is_empty() =>
            {
                // The exact answer is among the approximate ones.
                let inputs = operands[..results.len()].to_vec();
                let sort = Instruction::new(
                    Opcode::Sort,
                    Shape::one_or_tuple(inputs.iter().map(|&id| scope.shape(id))),
                    inputs,
                )
                .with(attr::DIMENSIONS, [config.int("reduction_dim").unwrap_or(0)])
                .with(attr::TO_APPLY, comparator);
                let sorted = scope.add(sort);
                let sorted = scope.unpack(sorted, results.len()).into_iter().zip(results);
                return Ok(ImportedResults::Each(
                    sorted
                        .map(|(id, shape)| scope.computation.add_corner(id, 0, shape))
                        .collect(),
                ));
            }
            ("ragged_all_to_all", Some(config), _) => {
                let groups = config
                    .get("replica_groups")
                    .and_then(|groups| read_groups(groups, |name| self.mesh(name)));
                let mut exchange = Instruction::new(Opcode::RaggedAllToAll, shape, operands);
                exchange.set(
                    attr::REPLICA_GROUPS,
                    ReplicaGroups::List(groups.ok_or_else(|| op.error("has no replica groups"))?),
                );
                config
                    .int("channel_id")
                    .into_iter()
                    .for_each(|channel| exchange.set(attr::CHANNEL_ID, channel));
                return Ok(ImportedResults::Packed(scope.add(exchange)));
            }
            _ => {}
        }
        if op.attrs.get("result_tilings").is_some() {
            return Err(op.error("has `result_tilings`, which xlatool cannot convert"));
        }
        let (version, config) = match (dictionary, op.attrs.get("backend_config")) {
            (Some(entries), _) => (
                Some(ApiVersion::TypedFfi),
                format!("{{{entries}}}").into_bytes(),
            ),
            (None, config) => {
                let version =
                    ApiVersion::from_number(op.attrs.int("api_version").unwrap_or(1) as i32);
                (
                    version,
                    if let Some(MlirAttr::String(bytes)) = config {
                        bytes.clone()
                    } else {
                        Vec::new()
                    },
                )
            }
        };
        let aliases = op
            .attrs
            .items("output_operand_aliases")
            .iter()
            .filter_map(MlirAttr::fields)
            .map(alias);
        let mut call = Instruction::new(Opcode::CustomCall, shape, operands)
            .with(attr::CUSTOM_CALL_TARGET, target)
            .with(
                attr::API_VERSION,
                version.ok_or_else(|| op.error("has an unknown `api_version`"))?,
            )
            .with(attr::BACKEND_CONFIG, config)
            .with(
                attr::CUSTOM_CALL_HAS_SIDE_EFFECT,
                op.attrs.flag("has_side_effect"),
            )
            .with(attr::CALLED_COMPUTATIONS, callees)
            .with(attr::OUTPUT_TO_OPERAND_ALIASING, Vec::from_iter(aliases));
        if op.attrs.get("operand_layouts").is_some() {
            let constraints = laid_out(
                &self.shapes(op, &op.operands)?,
                op.attrs.items("operand_layouts"),
            );
            call.set(
                attr::OPERAND_LAYOUT_CONSTRAINTS,
                LayoutConstraints(constraints),
            );
            call.shape = match op.attrs.items("result_layouts") {
                layouts if call.shape.is_tuple() => {
                    Shape::tuple(laid_out(call.shape.tuple_elements(), layouts))
                }
                layouts => Shape::one_or_tuple(laid_out(&results, layouts)),
            };
        }
        Ok(ImportedResults::Packed(scope.add(call)))
    }
}

/// The instruction that a CHLO composite, or an `mhlo.` custom call, was made from.
fn native(
    name: &str,
    attributes: &MlirAttrs,
    shape: &Shape,
    operands: &[InstrId],
) -> Option<Instruction> {
    let &[operand] = operands else { return None };
    let instruction = |opcode| Instruction::new(opcode, shape.clone(), [operand]);
    Some(match name {
        "erf" => instruction(Opcode::Erf),
        "tan" => instruction(Opcode::Tan),
        "top_k" | "topk" => {
            let unless_false = |name| attributes.get(name) != Some(&MlirAttr::Bool(false));
            let top = instruction(Opcode::TopK).with(attr::K, attributes.int("k")?);
            top.with(attr::LARGEST, unless_false("largest"))
                .with(attr::IS_STABLE, unless_false("is_stable"))
        }
        _ => return None,
    })
}

fn alias(fields: &MlirAttrs) -> OperandAlias {
    OperandAlias {
        output_index: fields.ints("output_tuple_indices"),
        operand: fields.int("operand_index").unwrap_or(0),
        operand_index: fields.ints("operand_tuple_indices"),
    }
}

fn laid_out(shapes: &[Shape], layouts: &[MlirAttr]) -> Vec<Shape> {
    let layout = |index: usize| layouts.get(index)?.as_ints().map(Layout::new);
    let shape = |(index, shape): (usize, &Shape)| match layout(index) {
        Some(layout) if shape.is_array() => shape.with_layout(Some(layout)),
        _ => shape.clone(),
    };
    shapes.iter().enumerate().map(shape).collect()
}
