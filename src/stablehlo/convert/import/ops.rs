//! The ops that become one instruction, perhaps with its operands adjusted.

use super::{ImportedResults, Importer, Scope};
use crate::hlo::text::Quoted;
use crate::hlo::{
    ComparisonType, ElementType, InstrId, Instruction, Literal, Opcode, PaddingDimension, Shape,
    SliceDimension, UnknownAttribute, WindowDimension, attr,
};
use crate::stablehlo::convert::attrs;
use crate::stablehlo::convert::counterparts::{Counterpart, region_attrs, window_attrs};
use crate::stablehlo::newer;
use crate::stablehlo::tree::{MlirAttr, Op};
use crate::support::error::Result;

impl<'m> Importer<'m> {
    pub(super) fn instructions(
        &mut self,
        op: &'m Op,
        operands: Vec<InstrId>,
        scope: &mut Scope,
    ) -> Result<ImportedResults> {
        Ok(ImportedResults::Packed(match op.kind() {
            "constant" | "chlo.constant" | "sdy.constant" => self.constant(op, scope)?,
            "func.call" | "composite" => self.call(op, operands, scope)?,
            "custom_call" => return self.custom_call(op, operands, scope),
            "while" => return self.while_loop(op, operands, scope),
            "if" | "case" => self.conditional(op, operands[0], scope)?,
            "async_start" => self.async_start(op, operands, scope)?,
            "async_done" => scope.add(Instruction::new(
                Opcode::AsyncDone,
                self.result_shape(op)?,
                operands,
            )),
            "infeed" | "outfeed" | "send" | "recv" => return self.transfer(op, operands, scope),
            "all_to_all" => return self.all_to_all(op, operands, scope),
            "broadcast" | "broadcast_in_dim" => self.broadcast(op, operands[0], scope)?,
            "dynamic_reshape" => self.bounded_reshape(op, &operands, scope)?,
            "einsum" | "unary_einsum" => self.einsum(op, &operands, scope)?,
            "torch_index_select" => self.index_select(op, operands, scope)?,
            "cross-replica-sum" => self.cross_replica_sum(op, operands[0], scope)?,
            kind if kind.starts_with("sdy.") => return self.shardy_op(op, operands, scope),
            // XLA's parser cannot read the padding of a scalar, which changes nothing.
            "pad" if self.result_shape(op)?.is_scalar() => operands[0],
            kind if Counterpart::of_op(kind).is_none() && newer::is_unknown(&op.name) => {
                scope.add(self.unknown_op(op, operands)?)
            }
            _ => {
                let mut instruction = self.counterpart(op, operands)?;
                self.adjust(op, &mut instruction, scope)?;
                scope.add(instruction)
            }
        }))
    }

    /// The instruction that the table of counterparts gives, without its shape's or operands'
    /// special cases.
    pub(super) fn counterpart(
        &mut self,
        op: &'m Op,
        operands: Vec<InstrId>,
    ) -> Result<Instruction> {
        let counterpart = Counterpart::of_op(op.kind()).ok_or_else(|| {
            let is_dynamic = op.kind().contains("dynamic_");
            op.error(if is_dynamic {
                "takes a shape that is not constant, which HLO cannot"
            } else {
                "has no counterpart in HLO"
            })
        })?;
        let mut instruction =
            Instruction::new(counterpart.opcode, self.result_shape(op)?, operands);
        attrs::to_hlo(
            counterpart,
            &op.attrs,
            |name| self.mesh(name),
            &mut instruction,
        )
        .map_err(|name| op.error(format_args!("has a `{name}` with no counterpart in HLO")))?;
        for (index, attr) in region_attrs(counterpart.opcode).enumerate() {
            instruction.set_value(
                attr,
                self.region(op, index, &format!("{}_region", op.kind()), &[])?
                    .into(),
            );
        }
        Ok(instruction)
    }

    /// It keeps its name with the dialect, and its attributes as strings of MLIR's text.
    fn unknown_op(&mut self, op: &'m Op, operands: Vec<InstrId>) -> Result<Instruction> {
        let attribute = |(name, value): (&str, &MlirAttr)| UnknownAttribute {
            name: name.to_owned(),
            value: Quoted(value.to_string().as_bytes()).to_string(),
        };
        let own = op
            .attrs
            .iter()
            .filter(|(name, _)| !name.starts_with("mhlo.") && !name.starts_with("sdy."));
        let regions = (0..op.regions.len()).map(|index| self.region(op, index, "region", &[]));
        let regions = regions.collect::<Result<Vec<_>>>()?;
        Ok(
            Instruction::new(Opcode::Unknown, self.result_shape(op)?, operands)
                .with(attr::UNKNOWN_OPCODE, &*op.name)
                .with(attr::UNKNOWN, Vec::from_iter(own.map(attribute)))
                .with(attr::CALLED_COMPUTATIONS, regions),
        )
    }

    fn constant(&self, op: &Op, scope: &mut Scope) -> Result<InstrId> {
        let shape = self.result_shape(op)?;
        let dense = match op.attrs.get("value") {
            Some(MlirAttr::Dense(dense)) => dense,
            Some(MlirAttr::Raw(text)) if text.starts_with("dense_resource") => {
                return Ok(scope.add(Instruction::constant(Literal::elided(shape))));
            }
            _ => return Err(op.error("does not hold its values")),
        };
        if shape.element_count() == 0 {
            return Ok(scope.add(Instruction::constant(Literal::array(shape, Vec::new())?)));
        }
        let stored = if dense.is_splat() {
            Shape::scalar(shape.element_type())
        } else {
            shape.clone()
        };
        let constant = scope.add(Instruction::constant(Literal::array(
            stored,
            dense.data.clone(),
        )?));
        Ok(scope.computation.add_broadcast(constant, &shape, &[]))
    }

    /// Adds what HLO spells differently, or demands that StableHLO does not.
    fn adjust(&self, op: &Op, instruction: &mut Instruction, scope: &mut Scope) -> Result<()> {
        let first = instruction
            .operands
            .first()
            .map_or_else(Shape::token, |&operand| scope.shape(operand));
        let lists = |names: [&str; 3]| {
            let [a, b, c] = names.map(|name| op.attrs.ints(name));
            a.into_iter().zip(b).zip(c).map(|((a, b), c)| (a, b, c))
        };
        match instruction.opcode {
            Opcode::Select | Opcode::Clamp => {
                let shape = instruction.shape.clone();
                instruction.operands.iter_mut().for_each(|operand| {
                    *operand = scope.computation.add_broadcast(*operand, &shape, &[])
                });
            }
            Opcode::Compare
                if instruction.comparison_type()
                    == Some(ComparisonType::default_for(first.element_type())) =>
            {
                instruction.remove(attr::COMPARISON_TYPE);
            }
            Opcode::Convert
                if first.element_type().is_complex()
                    && !instruction.shape.element_type().is_complex() =>
            {
                let real = first.with_element_type(first.element_type().real_part());
                instruction.operands[0] = scope.add(Instruction::new(
                    Opcode::Real,
                    real,
                    [instruction.operands[0]],
                ));
            }
            Opcode::Dot if op.kind() == "dot" => {
                instruction.set(attr::LHS_CONTRACTING_DIMS, [first.rank() as i64 - 1]);
                instruction.set(attr::RHS_CONTRACTING_DIMS, [0]);
            }
            Opcode::OptimizationBarrier => {
                instruction.operands = [scope.pack(&instruction.operands)].into_iter().collect()
            }
            Opcode::Pad => {
                let sides = lists(["edge_padding_low", "edge_padding_high", "interior_padding"]);
                instruction.set(
                    attr::PADDING,
                    Vec::from_iter(sides.map(|(low, high, interior)| PaddingDimension {
                        low,
                        high,
                        interior,
                    })),
                );
            }
            Opcode::Slice => {
                let bounds = lists(["start_indices", "limit_indices", "strides"]);
                instruction.set(
                    attr::SLICE,
                    Vec::from_iter(bounds.map(|(start, limit, stride)| SliceDimension {
                        start,
                        limit,
                        stride,
                    })),
                );
            }
            Opcode::Rng => instruction.operands.truncate(2),
            Opcode::Sort => {
                let axis = op.attrs.int("dimension").unwrap_or(-1);
                instruction.set(
                    attr::DIMENSIONS,
                    [if axis < 0 {
                        axis + first.rank() as i64
                    } else {
                        axis
                    }],
                );
            }
            Opcode::TopK => {
                instruction.set(attr::LARGEST, true);
                instruction.set(
                    attr::IS_STABLE,
                    op.attrs.get("is_stable") != Some(&MlirAttr::Bool(false)),
                );
            }
            Opcode::Convolution => {
                let kernel = scope.shape(instruction.operands[1]);
                let axes = instruction.dim_labels().cloned().unwrap_or_default();
                let sizes = axes
                    .kernel_spatial
                    .iter()
                    .map(|&axis| kernel.dimensions()[axis as usize]);
                instruction.set(attr::WINDOW, window(op, Opcode::Convolution, sizes));
            }
            Opcode::SelectAndScatter
                if first.element_type() != instruction.shape.element_type() =>
            {
                return Err(op.error("sums in a wider type than it selects in, which HLO cannot"));
            }
            opcode @ (Opcode::ReduceWindow | Opcode::SelectAndScatter) => {
                let sizes = op.attrs.ints("window_dimensions");
                instruction.set(
                    attr::WINDOW,
                    window(
                        op,
                        opcode,
                        (0..first.rank()).map(|axis| *sizes.get(axis).unwrap_or(&1)),
                    ),
                );
            }
            _ => {}
        }
        self.promote(instruction, scope);
        Ok(())
    }

    /// A StableHLO reduction may sum in a wider type than its operands have; HLO's operands are
    /// converted first.
    fn promote(&self, instruction: &mut Instruction, scope: &mut Scope) {
        let results: Vec<ElementType> = instruction
            .shape
            .leaves()
            .iter()
            .map(|leaf| leaf.element_type())
            .collect();
        let count = results.len();
        let result_of = |index: usize| match instruction.opcode {
            Opcode::Reduce | Opcode::ReduceWindow | Opcode::AllReduce | Opcode::ReduceScatter => {
                Some(index % count)
            }
            Opcode::Scatter | Opcode::CollectiveReduce if index < count => Some(index),
            Opcode::Scatter => index.checked_sub(count + 1),
            _ => None,
        };
        let wanted: Vec<_> = (0..instruction.operands.len())
            .map(|index| result_of(index).map(|at| results[at]))
            .collect();
        for (operand, element) in instruction.operands.iter_mut().zip(wanted) {
            *operand = element.map_or(*operand, |element| {
                scope.computation.add_convert(*operand, element)
            });
        }
    }

    /// HLO gives data and token as one tuple, and finishes a `send` or `recv` in a second
    /// instruction.
    fn transfer(
        &mut self,
        op: &'m Op,
        operands: Vec<InstrId>,
        scope: &mut Scope,
    ) -> Result<ImportedResults> {
        let Some((&token, data)) = operands.split_last() else {
            return Err(op.error("has no token"));
        };
        let mut instruction = self.counterpart(op, vec![token])?;
        let mut received = self.shapes(op, &op.results)?;
        received.pop();
        let count = received.len();
        let payload = match instruction.opcode {
            Opcode::Infeed => Shape::tuple(received),
            Opcode::Recv => Shape::one_or_tuple(received),
            opcode => {
                let sent = if opcode == Opcode::Send {
                    scope.pack(data)
                } else {
                    scope.computation.add_tuple(data)
                };
                instruction.operands.insert(0, sent);
                scope.shape(sent)
            }
        };
        let with_token = Shape::tuple([payload.clone(), Shape::token()]);
        let in_flight = Shape::tuple([
            payload.clone(),
            Shape::scalar(ElementType::U32),
            Shape::token(),
        ]);
        let mut finish = |opcode, shape, mut start: Instruction| {
            let pairs = op.attrs.ints("source_target_pairs");
            if !pairs.is_empty() {
                let pairs: Vec<_> = pairs
                    .chunks_exact(2)
                    .map(|pair| format!("{{{},{}}}", pair[0], pair[1]))
                    .collect();
                let entry = (
                    "_xla_send_recv_source_target_pairs".to_owned(),
                    format!("{{{}}}", pairs.join(",")),
                );
                start.set(attr::FRONTEND_ATTRIBUTES, [entry]);
            }
            let mut done = start.clone();
            start.shape = in_flight.clone();
            (done.opcode, done.shape, done.operands) =
                (opcode, shape, [scope.add(start)].into_iter().collect());
            done
        };
        let last = match instruction.opcode {
            Opcode::Send => finish(Opcode::SendDone, Shape::token(), instruction),
            Opcode::Recv => finish(Opcode::RecvDone, with_token, instruction),
            Opcode::Outfeed => instruction.with(attr::OUTFEED_SHAPE, payload),
            _ => {
                instruction.shape = with_token;
                instruction
            }
        };
        let opcode = last.opcode;
        let last = scope.add(last);
        if matches!(opcode, Opcode::SendDone | Opcode::Outfeed) {
            return Ok(ImportedResults::Packed(last));
        }
        let [data, token] = [0, 1].map(|index| scope.computation.add_element(last, index));
        let mut results = match opcode {
            Opcode::Infeed => (0..count)
                .map(|index| scope.computation.add_element(data, index))
                .collect(),
            _ => scope.unpack(data, count),
        };
        results.push(token);
        Ok(ImportedResults::Each(results))
    }
}

fn window(op: &Op, opcode: Opcode, sizes: impl Iterator<Item = i64>) -> Vec<WindowDimension> {
    let [_, base, window] = window_attrs(opcode);
    let item = |name: Option<&str>, index: usize, usual| {
        name.and_then(|name| op.attrs.ints(name).get(index).copied())
            .unwrap_or(usual)
    };
    let dimension = |(axis, size)| WindowDimension {
        size,
        stride: item(Some("window_strides"), axis, 1),
        padding_low: item(Some("padding"), 2 * axis, 0),
        padding_high: item(Some("padding"), 2 * axis + 1, 0),
        base_dilation: item(base, axis, 1),
        window_dilation: item(window, axis, 1),
        reversed: item(Some("window_reversal"), axis, 0) != 0,
    };
    sizes.enumerate().map(dimension).collect()
}
