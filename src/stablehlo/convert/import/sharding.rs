//! Shardings, and Shardy's ops as custom calls: GSPMD's where they do, and else Shardy's own.

use super::{ImportedResults, Importer, Scope};
use crate::hlo::{
    self, InstrId, Instruction, MeshAxis, NamedSharding, Opcode, Shape, Sharding, ShardingKind,
    attr, shardy,
};
use crate::stablehlo::sdy::mesh;
use crate::stablehlo::syntax::join;
use crate::stablehlo::tree::{MlirAttr, MlirAttrs, MlirModule, Op};
use crate::support::error::Result;

impl<'m> Importer<'m> {
    fn named(&self, op: &Op, text: &str) -> Result<NamedSharding> {
        let sharding = mesh::parse_sharding(text, |name| self.mesh(name));
        let sharding = sharding.ok_or_else(|| {
            op.error(format_args!(
                "has the sharding {text}, which does not fit its mesh"
            ))
        })?;
        Ok(NamedSharding {
            manual: self.manual_axes.clone(),
            ..sharding
        })
    }

    fn held(&self, op: &Op, named: NamedSharding) -> Result<Sharding> {
        if self.keeps_meshes {
            Ok(over_mesh(named))
        } else {
            tiled(op, named)
        }
    }

    fn per_value(&self, op: &Op, attr: Option<&str>) -> Result<Vec<NamedSharding>> {
        let texts = attr
            .and_then(mesh::per_value)
            .ok_or_else(|| op.error("has malformed shardings"))?;
        texts.into_iter().map(|text| self.named(op, text)).collect()
    }

    /// The sharding that an op's, an argument's or a result's attributes give; for several results,
    /// a tuple's.
    pub(super) fn sharding(&self, op: &Op, attrs: &MlirAttrs) -> Result<Option<Sharding>> {
        Ok(Some(
            match (attrs.text("sdy.sharding"), attrs.get("mhlo.sharding")) {
                (Some(text), _) if text.starts_with("#sdy.sharding_per_value") => {
                    let each = self
                        .per_value(op, Some(text))?
                        .into_iter()
                        .map(|named| self.held(op, named));
                    match <[Sharding; 1]>::try_from(each.collect::<Result<Vec<_>>>()?) {
                        Ok([only]) => only,
                        Err(each) => ShardingKind::Tuple(each).into(),
                    }
                }
                (Some(text), _) => self.held(op, self.named(op, text)?)?,
                (None, Some(MlirAttr::String(bytes))) => {
                    let parsed = match std::str::from_utf8(bytes) {
                        Ok(text) if text.starts_with('{') => hlo::text::parse_sharding(text),
                        _ => hlo::proto::decode_sharding(bytes),
                    };
                    parsed.map_err(|error| {
                        op.error(format_args!(
                            "has a malformed `mhlo.sharding`: {}",
                            error.message()
                        ))
                    })?
                }
                _ => return Ok(None),
            },
        ))
    }

    pub(super) fn shardy_op(
        &mut self,
        op: &'m Op,
        operands: Vec<InstrId>,
        scope: &mut Scope,
    ) -> Result<ImportedResults> {
        let wanted = op.attrs.text("sharding").or(op.attrs.text("out_sharding"));
        Ok(match (op.kind(), wanted, &*operands) {
            ("sdy.manual_computation", ..) => {
                ImportedResults::Each(self.manual_computation(op, operands, scope)?)
            }
            ("sdy.named_computation", ..) => {
                let callee = self.region(op, 0, op.attrs.text("name").unwrap_or("named"), &[])?;
                let call = Instruction::new(Opcode::Call, self.result_shape(op)?, operands);
                ImportedResults::Packed(scope.add(call.with(attr::TO_APPLY, callee)))
            }
            (_, Some(text), &[operand]) if self.keeps_meshes => {
                ImportedResults::Each(vec![constrain(operand, self.named(op, text)?, scope)])
            }
            (_, Some(text), &[operand]) => {
                let sharding = self.named(op, text)?;
                let mut constraint = marker(
                    op,
                    shardy::CONSTRAINT,
                    scope.shape(operand),
                    operand,
                    sharding.clone(),
                )?;
                leave_open(&mut constraint, &sharding);
                ImportedResults::Each(vec![scope.add(constraint)])
            }
            // These only steer Shardy's propagation.
            (
                "sdy.sharding_group"
                | "sdy.propagation_barrier"
                | "sdy.data_flow_edge"
                | "sdy.func_data_flow_edge",
                ..,
            ) => ImportedResults::Each(operands),
            _ => return Err(op.error("has no counterpart in HLO")),
        })
    }

    fn manual_computation(
        &mut self,
        op: &'m Op,
        operands: Vec<InstrId>,
        scope: &mut Scope,
    ) -> Result<Vec<InstrId>> {
        let inputs = self.per_value(op, op.attrs.text("in_shardings"))?;
        let outputs = self.per_value(op, op.attrs.text("out_shardings"))?;
        let region = op.region(0)?;
        if inputs.len() != operands.len()
            || region.arguments.len() != operands.len()
            || outputs.len() != op.results.len()
            || region.returned().len() != outputs.len()
        {
            return Err(op.error(
                "does not have one sharding and one value of its body for each operand and result",
            ));
        }
        let manual = match inputs.iter().chain(&outputs).next() {
            Some(any) => mesh::manual_axes(&any.mesh, op)
                .ok_or_else(|| op.error("has malformed `manual_axes`"))?,
            None => Vec::new(),
        };
        if self.keeps_meshes {
            return self.shardy_region(op, operands, [inputs, outputs], &manual, scope);
        }
        let mut pieces = Vec::new();
        for ((operand, whole), shape) in operands
            .into_iter()
            .zip(inputs)
            .zip(self.shapes(op, &region.values())?)
        {
            let from = (whole.clone(), scope.shape(operand));
            let to = (within(whole, &manual), shape);
            pieces.push(cross(op, shardy::GSPMD_ENTER, operand, from, to, scope)?);
        }
        let outer = self.manual_axes.clone();
        self.manual_axes.extend(&manual);
        self.manual_axes.sort_by_key(|axis| axis.index);
        let callee = self.region(op, 0, "manual_computation", &[]);
        self.manual_axes = outer;
        let call = Instruction::new(
            Opcode::Call,
            self.out[callee.clone()?].signature().result,
            pieces,
        );
        let call = scope.add(call.with(attr::TO_APPLY, callee?));
        let results = scope
            .unpack(call, outputs.len())
            .into_iter()
            .zip(outputs)
            .zip(self.shapes(op, &op.results)?);
        let join = |((piece, whole), shape): ((InstrId, NamedSharding), Shape)| {
            let from = (within(whole.clone(), &manual), scope.shape(piece));
            cross(op, shardy::GSPMD_LEAVE, piece, from, (whole, shape), scope)
        };
        results.map(join).collect()
    }

    /// A `sdy.manual_computation` as JAX's dumps have it. Inside, shardings do not repeat the
    /// manual axes.
    fn shardy_region(
        &mut self,
        op: &'m Op,
        operands: Vec<InstrId>,
        [inputs, outputs]: [Vec<NamedSharding>; 2],
        manual: &[MeshAxis],
        scope: &mut Scope,
    ) -> Result<Vec<InstrId>> {
        let local = |wholes: &[NamedSharding]| {
            together(wholes.iter().map(|whole| within(whole.clone(), manual)))
        };
        let body = self.region(op, 0, shardy::BODY, &[])?;
        let signature = self.out[body].signature();
        let mut pieces = Vec::new();
        if !operands.is_empty() {
            let pinned = operands
                .into_iter()
                .zip(&inputs)
                .map(|(id, whole)| constrain(id, whole.clone(), scope));
            let enter = edge(
                shardy::ENTER,
                Shape::one_or_tuple(signature.parameters),
                pinned.collect(),
                local(&inputs),
            );
            let enter = scope.add(enter);
            pieces = scope.unpack(enter, inputs.len());
        }
        let mut call = Instruction::new(Opcode::Call, signature.result, pieces)
            .with(attr::TO_APPLY, body)
            .with(
                attr::FRONTEND_ATTRIBUTES,
                [("inlineable".to_owned(), "xla_late".to_owned())],
            );
        if outputs.is_empty() {
            scope.add(call);
            return Ok(Vec::new());
        }
        call.set(attr::SHARDING, local(&outputs));
        let count = outputs.len();
        let call = scope.add(call);
        let pieces = scope.unpack(call, count);
        let leave = scope.add(edge(
            shardy::LEAVE,
            self.result_shape(op)?,
            pieces,
            together(outputs.into_iter()),
        ));
        Ok(scope.unpack(leave, count))
    }
}

/// As [`shardy::is_beyond_gspmd`], before the conversion.
pub(super) fn is_beyond_gspmd(module: &MlirModule) -> bool {
    let is_partly_manual = |op: &Op| {
        let shardings = ["in_shardings", "out_shardings"]
            .map(|name| op.attrs.text(name).and_then(mesh::per_value));
        let first = shardings.into_iter().flatten().flatten().next()?;
        let over = mesh::parse_sharding(first, |name| mesh::find(module, name))?.mesh;
        Some(mesh::manual_axes(&over, op)?.len() < over.axes.len())
    };
    module.any(|op| {
        let holds_shardings = op.name.starts_with("sdy.") || op.name == "func.func";
        let own = op
            .attrs
            .iter()
            .filter(|(name, _)| holds_shardings || *name == "sdy.sharding");
        let is_unreduced = own
            .into_iter()
            .any(|(_, value)| value.to_string().contains("unreduced="));
        is_unreduced || (op.name == "sdy.manual_computation" && is_partly_manual(op) == Some(true))
    })
}

fn over_mesh(named: NamedSharding) -> Sharding {
    ShardingKind::Named(Box::new(named)).into()
}

/// The sharding of values that are packed into one instruction.
fn together(each: impl Iterator<Item = NamedSharding>) -> Sharding {
    match <[Sharding; 1]>::try_from(Vec::from_iter(each.map(over_mesh))) {
        Ok([only]) => only,
        Err(each) => ShardingKind::Tuple(each).into(),
    }
}

fn constrain(value: InstrId, sharding: NamedSharding, scope: &mut Scope) -> InstrId {
    let call = Instruction::new(Opcode::CustomCall, scope.shape(value), [value]);
    scope.add(
        call.with(attr::CUSTOM_CALL_TARGET, shardy::CONSTRAINT)
            .with(attr::SHARDING, over_mesh(sharding)),
    )
}

fn edge(target: &str, shape: Shape, operands: Vec<InstrId>, sharding: Sharding) -> Instruction {
    Instruction::new(Opcode::CustomCall, shape, operands)
        .with(attr::CUSTOM_CALL_TARGET, target)
        .with(attr::CUSTOM_CALL_HAS_SIDE_EFFECT, true)
        .with(attr::SHARDING, sharding)
}

fn tiled(op: &Op, named: NamedSharding) -> Result<Sharding> {
    let explicit = over_mesh(named).to_explicit();
    explicit.map_err(|error| {
        op.error(format_args!(
            "has a sharding that HLO cannot hold: {}",
            error.message()
        ))
    })
}

/// How a value is spread inside a region that is manual along `axes`.
fn within(mut sharding: NamedSharding, axes: &[MeshAxis]) -> NamedSharding {
    let is_free = |axis: &MeshAxis| axes.iter().all(|manual| manual.index != axis.index);
    sharding
        .dimensions
        .iter_mut()
        .for_each(|dimension| dimension.axes.retain(is_free));
    sharding.replicated.retain(is_free);
    sharding.unreduced.retain(is_free);
    sharding.manual.extend(axes);
    sharding.manual.sort_by_key(|axis| axis.index);
    sharding
}

fn marker(
    op: &Op,
    target: &str,
    shape: Shape,
    operand: InstrId,
    sharding: NamedSharding,
) -> Result<Instruction> {
    let call = Instruction::new(Opcode::CustomCall, shape, [operand])
        .with(attr::CUSTOM_CALL_TARGET, target);
    Ok(call.with(attr::SHARDING, tiled(op, sharding)?))
}

fn leave_open(marker: &mut Instruction, sharding: &NamedSharding) {
    let open: Vec<_> = sharding
        .dimensions
        .iter()
        .enumerate()
        .filter(|(_, each)| each.open)
        .map(|(axis, _)| axis)
        .collect();
    if !open.is_empty() {
        marker.set(
            attr::BACKEND_CONFIG,
            format!("unspecified_dims=[{}]", join(open).replace(' ', "")),
        );
    }
}

/// Takes a value into or out of a manual region.
fn cross(
    op: &Op,
    target: &str,
    value: InstrId,
    (before, old_shape): (NamedSharding, Shape),
    (after, new_shape): (NamedSharding, Shape),
    scope: &mut Scope,
) -> Result<InstrId> {
    if new_shape.is_token() {
        return Ok(value);
    }
    let mut pinned = marker(op, shardy::CONSTRAINT, old_shape, value, before.clone())?;
    leave_open(&mut pinned, &before);
    let mut crossed = marker(op, target, new_shape, scope.add(pinned), after.clone())?;
    leave_open(&mut crossed, &after);
    Ok(scope.add(crossed))
}
