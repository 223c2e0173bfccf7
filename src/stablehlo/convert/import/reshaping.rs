//! The ops that move data in ways for which HLO needs several instructions.

use super::{ImportedResults, Importer, Scope};
use crate::hlo::{ElementType, InstrId, Instruction, Literal, Opcode, ReplicaGroups, Shape, attr};
use crate::stablehlo::sdy::mesh::read_groups;
use crate::stablehlo::tree::Op;
use crate::support::error::Result;

impl Scope {
    /// The `dot` of two arrays with a label for each dimension. Shared labels are summed unless
    /// `kept`.
    fn contract(
        &mut self,
        lhs: (InstrId, Vec<u8>),
        rhs: (InstrId, Vec<u8>),
        kept: &[u8],
    ) -> (InstrId, Vec<u8>) {
        let (batch, summed): (Vec<u8>, Vec<u8>) = lhs
            .1
            .iter()
            .filter(|label| rhs.1.contains(label))
            .partition(|label| kept.contains(label));
        let both = [&lhs.1[..], &rhs.1[..]].concat();
        let free = both
            .iter()
            .filter(|label| !batch.contains(label) && !summed.contains(label));
        let labels: Vec<u8> = batch.iter().chain(free).copied().collect();
        let axes = |among: &[u8], labels: &[u8]| -> Vec<i64> {
            labels
                .iter()
                .filter_map(|label| among.iter().position(|other| other == label))
                .map(|at| at as i64)
                .collect()
        };
        let sizes = [
            self.shape(lhs.0).dimensions(),
            self.shape(rhs.0).dimensions(),
        ]
        .concat();
        let shape =
            Shape::array(self.shape(lhs.0).element_type(), sizes).with_axes(&axes(&both, &labels));
        let dot = Instruction::new(Opcode::Dot, shape, [lhs.0, rhs.0])
            .with(attr::LHS_BATCH_DIMS, axes(&lhs.1, &batch))
            .with(attr::RHS_BATCH_DIMS, axes(&rhs.1, &batch))
            .with(attr::LHS_CONTRACTING_DIMS, axes(&lhs.1, &summed))
            .with(attr::RHS_CONTRACTING_DIMS, axes(&rhs.1, &summed));
        (self.add(dot), labels)
    }
}

impl<'m> Importer<'m> {
    /// HLO's broadcast neither stretches a dimension of size 1 nor reorders dimensions.
    pub(super) fn broadcast(
        &self,
        op: &Op,
        operand: InstrId,
        scope: &mut Scope,
    ) -> Result<InstrId> {
        let from = scope.shape(operand);
        let to = self.result_shape(op)?;
        let targets = match op.kind() {
            "broadcast" => ((to.rank() - from.rank()) as i64..to.rank() as i64).collect(),
            _ => op.attrs.ints("broadcast_dimensions"),
        };
        let stays = |&axis: &i64| {
            from.dimensions()[axis as usize] == to.dimensions()[targets[axis as usize] as usize]
        };
        let kept: Vec<i64> = (0..from.rank() as i64).filter(stays).collect();
        let mut placed: Vec<(i64, i64)> = kept
            .iter()
            .map(|&axis| targets[axis as usize])
            .zip(0..)
            .collect();
        placed.sort_unstable();
        let (targets, order): (Vec<_>, Vec<_>) = placed.into_iter().unzip();
        let squeezed = scope
            .computation
            .add_reshape(operand, from.with_axes(&kept));
        let ordered = scope.computation.add_transpose(squeezed, order);
        if targets.len() == to.rank() {
            return Ok(ordered);
        }
        Ok(scope.add(
            Instruction::new(Opcode::Broadcast, to, [ordered]).with(attr::DIMENSIONS, targets),
        ))
    }

    /// HLO takes each size as a scalar.
    pub(super) fn bounded_reshape(
        &self,
        op: &Op,
        operands: &[InstrId],
        scope: &mut Scope,
    ) -> Result<InstrId> {
        let shape = self.result_shape(op)?;
        let sizes = scope.computation.add_convert(operands[1], ElementType::S32);
        let size = |axis| {
            let one =
                scope
                    .computation
                    .add_corner(sizes, axis, Shape::array(ElementType::S32, [1]));
            scope
                .computation
                .add_reshape(one, Shape::scalar(ElementType::S32))
        };
        let operands: Vec<_> = std::iter::once(operands[0])
            .chain((0..shape.rank() as i64).map(size))
            .collect();
        Ok(scope.add(Instruction::new(Opcode::DynamicReshape, shape, operands)))
    }

    /// HLO puts the received pieces back along the dimension that it split.
    pub(super) fn all_to_all(
        &mut self,
        op: &'m Op,
        operands: Vec<InstrId>,
        scope: &mut Scope,
    ) -> Result<ImportedResults> {
        let number = |name| op.attrs.int(name).unwrap_or(0);
        let split = number("split_dimension");
        let concat = number("concat_dimension");
        let count = number("split_count").max(1);
        let mut results = Vec::new();
        for (operand, shape) in operands.into_iter().zip(self.shapes(op, &op.results)?) {
            let mut exchange = self.counterpart(op, vec![operand])?;
            let from = scope.shape(operand);
            exchange.shape = from.clone();
            let exchanged = scope.add(exchange);
            if split == concat {
                results.push(exchanged);
                continue;
            }
            let mut dims = from.dimensions().to_vec();
            dims[split as usize] /= count;
            dims.insert(split as usize, count);
            let pieces = scope
                .computation
                .add_reshape(exchanged, Shape::array(from.element_type(), dims));
            let mut order: Vec<i64> = (0..=from.rank() as i64)
                .filter(|&axis| axis != split)
                .collect();
            order.insert(concat as usize, split);
            let moved = scope.computation.add_transpose(pieces, order);
            results.push(scope.computation.add_reshape(moved, shape));
        }
        Ok(ImportedResults::Each(results))
    }

    pub(super) fn index_select(
        &self,
        op: &Op,
        operands: Vec<InstrId>,
        scope: &mut Scope,
    ) -> Result<InstrId> {
        let table = scope.shape(operands[0]);
        let index_rank = scope.shape(operands[1]).rank() as i64;
        let [axis, batch] = ["dim", "batch_dims"].map(|name| op.attrs.int(name).unwrap_or(0));
        if !(0 <= batch && batch <= axis.min(index_rank) && axis < table.rank() as i64) {
            return Err(op.error("has a `dim` or `batch_dims` out of range"));
        }
        let shape = self.result_shape(op)?;
        let sizes = (0..).zip(table.dimensions()).map(|(at, &size)| {
            if at < batch || at == axis {
                size.min(1)
            } else {
                size
            }
        });
        let offsets = (batch..axis).chain(axis + index_rank - batch..shape.rank() as i64);
        let gather = Instruction::new(Opcode::Gather, shape, operands)
            .with(attr::OFFSET_DIMS, Vec::from_iter(offsets))
            .with(attr::COLLAPSED_SLICE_DIMS, [axis])
            .with(attr::START_INDEX_MAP, [axis])
            .with(attr::OPERAND_BATCHING_DIMS, Vec::from_iter(0..batch))
            .with(attr::START_INDICES_BATCHING_DIMS, Vec::from_iter(0..batch))
            .with(attr::INDEX_VECTOR_DIM, index_rank)
            .with(attr::SLICE_SIZES, Vec::from_iter(sizes));
        Ok(scope.add(gather))
    }

    /// A `dot` and a `transpose`. A label that only one operand has is summed by a product with
    /// ones.
    pub(super) fn einsum(
        &self,
        op: &Op,
        operands: &[InstrId],
        scope: &mut Scope,
    ) -> Result<InstrId> {
        let config = op.attrs.text("einsum_config").unwrap_or_default();
        let shape = self.result_shape(op)?;
        let unsupported = || {
            op.error(format_args!(
                "has `{config}`; each operand and the result need one distinct letter a dimension"
            ))
        };
        let (inputs, output) = config.split_once("->").ok_or_else(unsupported)?;
        let terms: Vec<_> = inputs.split(',').map(str::as_bytes).collect();
        let fits = |labels: &[u8], rank| {
            labels.len() == rank && (0..rank).all(|at| !labels[..at].contains(&labels[at]))
        };
        let each_fits = terms
            .iter()
            .zip(operands)
            .all(|(labels, &operand)| fits(labels, scope.shape(operand).rank()));
        if terms.len() != operands.len() || !each_fits || !fits(output.as_bytes(), shape.rank()) {
            return Err(unsupported());
        }
        let element = shape.element_type();
        let mut labelled = operands
            .iter()
            .zip(terms)
            .map(|(&operand, labels)| (operand, labels.to_vec()));
        let first = labelled.next().ok_or_else(unsupported)?;
        let first = (scope.computation.add_convert(first.0, element), first.1);
        let mut product = labelled.fold(first, |lhs, (rhs, labels)| {
            let rhs = (scope.computation.add_convert(rhs, element), labels);
            scope.contract(lhs, rhs, output.as_bytes())
        });
        let (axes, summed): (Vec<i64>, Vec<u8>) = (0..)
            .zip(&product.1)
            .filter(|(_, label)| !output.as_bytes().contains(label))
            .unzip();
        if !summed.is_empty() {
            let one = scope.add(Instruction::constant(Literal::scalar(element, 1.0)));
            let ones =
                scope
                    .computation
                    .add_broadcast(one, &scope.shape(product.0).with_axes(&axes), &[]);
            product = scope.contract(product, (ones, summed), output.as_bytes());
        }
        let order = output.bytes().map(|label| {
            product
                .1
                .iter()
                .position(|&other| other == label)
                .map(|at| at as i64)
        });
        Ok(scope.computation.add_transpose(
            product.0,
            order.collect::<Option<_>>().ok_or_else(unsupported)?,
        ))
    }

    pub(super) fn cross_replica_sum(
        &mut self,
        op: &Op,
        operand: InstrId,
        scope: &mut Scope,
    ) -> Result<InstrId> {
        let shape = scope.shape(operand);
        let mut sum = Scope::new("sum");
        let scalar = Shape::scalar(shape.element_type());
        let terms = [0, 1].map(|number| sum.add(Instruction::parameter(number, scalar.clone())));
        let total = sum.add(Instruction::new(Opcode::Add, scalar, terms));
        let groups = op
            .attrs
            .get("replica_groups")
            .and_then(|groups| read_groups(groups, |name| self.mesh(name)));
        let reduce = Instruction::new(Opcode::AllReduce, shape, [operand])
            .with(
                attr::REPLICA_GROUPS,
                ReplicaGroups::List(groups.ok_or_else(|| op.error("has no replica groups"))?),
            )
            .with(attr::TO_APPLY, self.finish(sum, &[total]));
        Ok(scope.add(reduce))
    }
}
