//! Shardings over meshes, and the edges of a `shard_map`, as Shardy's attributes and ops.
//!
//! Other modules get tiled shardings, which every partitioner reads.

use super::{Exporter, Site};
use crate::hlo::{
    self, Computation, Instruction, Mesh, NamedSharding, Opcode, Shape, Sharding, ShardingKind,
    shardy,
};
use crate::stablehlo::sdy::mesh::{axes_text, mesh_text, sharding_text};
use crate::stablehlo::syntax::join;
use crate::stablehlo::tree::{MlirAttr, MlirAttrs, Op, ValueId};
use crate::support::error::Result;

/// The meshes of a module that needs Shardy's ops, and none for any other.
pub(super) fn meshes(module: &hlo::Module) -> Vec<Mesh> {
    let has_edge = module
        .instructions()
        .any(|each| matches!(each.custom_call_target(), shardy::ENTER | shardy::LEAVE));
    let mut meshes = Vec::new();
    if (has_edge || shardy::is_beyond_gspmd(module)) && !shardy::has_strings(module) {
        for named in module
            .instructions()
            .filter_map(Instruction::sharding)
            .flat_map(shardy::named_leaves)
        {
            if !meshes.contains(&named.mesh) {
                meshes.push(named.mesh.clone());
            }
        }
    }
    meshes
}

fn mesh_name(index: usize) -> String {
    if index == 0 {
        "mesh".to_owned()
    } else {
        format!("mesh_{index}")
    }
}

impl<'m> Exporter<'m> {
    pub(super) fn mesh_ops(&self) -> Result<Vec<Op>> {
        let define = |(index, mesh): (usize, &Mesh)| {
            let attrs = [
                ("sym_name", MlirAttr::string(mesh_name(index))),
                ("mesh", MlirAttr::Raw(mesh_text(mesh)?)),
            ];
            Ok(Op {
                attrs: attrs.into_iter().collect(),
                ..Op::new("sdy.mesh", Vec::new(), Vec::new())
            })
        };
        self.meshes.iter().enumerate().map(define).collect()
    }

    /// `None` for a sharding that is over no mesh, which leaves the choice to Shardy.
    fn text(&self, sharding: Option<&Sharding>, shape: &Shape) -> Option<String> {
        let ShardingKind::Named(named) = &sharding?.kind else {
            return None;
        };
        let index = self.meshes.iter().position(|mesh| *mesh == named.mesh)?;
        Some(sharding_text(named, &mesh_name(index), shape.rank()))
    }

    /// For an argument, a result or a constraint.
    pub(super) fn shardy_attr(
        &self,
        sharding: Option<&Sharding>,
        shape: &Shape,
    ) -> Option<MlirAttr> {
        self.text(sharding, shape)
            .map(|text| MlirAttr::Raw(format!("#sdy.sharding{text}")))
    }

    /// For all results of an op. One without results is still placed on a device.
    pub(super) fn shardy_attr_of(&self, instruction: &Instruction) -> Option<MlirAttr> {
        let leaves = Some(instruction.shape.leaves()).filter(|leaves| !leaves.is_empty());
        let leaves = leaves
            .unwrap_or(vec![&instruction.shape])
            .into_iter()
            .enumerate();
        per_value(
            leaves.map(|(index, shape)| self.text(instruction.sharding()?.leaf(index), shape)),
        )
    }

    /// `None` for an instruction that is not Shardy's. The call of a body stands for the whole
    /// `shard_map`.
    pub(super) fn shardy_op(
        &mut self,
        site: &mut Site<'m>,
        computation: &'m Computation,
    ) -> Result<Option<Vec<ValueId>>> {
        if self.meshes.is_empty() {
            return Ok(None);
        }
        let instruction = site.instruction;
        let is_body = instruction
            .to_apply()
            .is_some_and(|callee| self.module[callee].name.contains(shardy::BODY));
        let is_copy = instruction.opcode == Opcode::Copy && instruction.shape.is_array();
        let values = site.operands.concat();
        Ok(Some(match instruction.custom_call_target() {
            _ if is_body => self.manual_computation(site, computation)?,
            shardy::ENTER | shardy::LEAVE => values,
            target
                if is_copy
                    || target == shardy::CONSTRAINT
                    || target == shardy::RESULT_CONSTRAINT =>
            {
                match self.shardy_attr(instruction.sharding(), &instruction.shape) {
                    Some(sharding) if instruction.shape.is_array() => {
                        let attrs = [("sharding", sharding)].into_iter().collect();
                        self.emit(
                            site,
                            "sdy.sharding_constraint",
                            values,
                            attrs,
                            &instruction.shape,
                        )?
                    }
                    _ => values,
                }
            }
            _ => return Ok(None),
        }))
    }

    fn manual_computation(
        &mut self,
        site: &mut Site<'m>,
        computation: &'m Computation,
    ) -> Result<Vec<ValueId>> {
        let call = site.instruction;
        let malformed =
            || site.error("is the body of a shard_map whose edges or shardings are missing");
        let source = |of: &Instruction| {
            let first = &computation[*of.operands.first()?];
            Some(if first.opcode == Opcode::GetTupleElement {
                &computation[first.operands[0]]
            } else {
                first
            })
        };
        let enter = source(call).filter(|enter| enter.custom_call_target() == shardy::ENTER);
        let leave = computation
            .instructions()
            .map(|(_, each)| each)
            .find(|each| {
                each.custom_call_target() == shardy::LEAVE
                    && source(each).is_some_and(|from| std::ptr::eq(from, call))
            });
        let inside = [Some(call), enter]
            .into_iter()
            .flatten()
            .filter_map(Instruction::sharding);
        let inside = inside
            .flat_map(shardy::named_leaves)
            .find(|named| !named.manual.is_empty());
        let Some(inside) = inside else {
            // No axis is manual, so it is a plain call.
            return self.call(site, &call.shape);
        };
        // A token has no sharding of its own.
        let unsplit = Sharding::from(ShardingKind::Named(Box::new(NamedSharding::over(
            inside.mesh.clone(),
        ))));
        let text = |sharding, shape: &Shape| {
            self.text(
                if shape.is_token() {
                    Some(&unsplit)
                } else {
                    sharding
                },
                shape,
            )
        };
        let wholes = enter
            .into_iter()
            .flat_map(|enter| &enter.operands)
            .map(|&whole| &computation[whole]);
        let result = leave.map_or(&call.shape, |leave| &leave.shape);
        let results = result.leaves().into_iter().enumerate();
        let results = results
            .map(|(index, shape)| text(leave?.sharding().and_then(|all| all.leaf(index)), shape));
        let attrs: MlirAttrs = [
            (
                "in_shardings",
                per_value(wholes.map(|whole| text(whole.sharding(), &whole.shape)))
                    .ok_or_else(malformed)?,
            ),
            ("out_shardings", per_value(results).ok_or_else(malformed)?),
            (
                "manual_axes",
                MlirAttr::Raw(format!(
                    "#sdy<manual_axes{{{}}}>",
                    axes_text(&inside.mesh, &inside.manual)
                )),
            ),
        ]
        .into_iter()
        .collect();
        let body = call.to_apply().ok_or_else(malformed)?;
        let regions = vec![self.region(body, None, "sdy.return")?];
        let results = self.leaves(call, result)?;
        site.ops.push(Op {
            attrs,
            regions,
            ..Op::new(
                "sdy.manual_computation",
                site.operands.concat(),
                results.clone(),
            )
        });
        Ok(results)
    }
}

fn per_value(texts: impl Iterator<Item = Option<String>>) -> Option<MlirAttr> {
    let texts = texts.collect::<Option<Vec<_>>>()?;
    Some(MlirAttr::Raw(format!(
        "#sdy.sharding_per_value<[{}]>",
        join(texts)
    )))
}
