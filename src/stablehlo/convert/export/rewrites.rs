//! The instructions for which StableHLO needs several ops.

use super::{Exporter, Site};
use crate::hlo::{Computation, ElementType, Opcode, Shape, inverse_permutation};
use crate::stablehlo::tree::{MlirAttr, MlirAttrs, Op, Region, ValueId};
use crate::support::error::Result;

impl Exporter<'_> {
    /// Appends an op with one result.
    fn step<const N: usize>(
        &mut self,
        site: &mut Site,
        name: &str,
        operands: &[ValueId],
        attrs: [(&str, MlirAttr); N],
        shape: &Shape,
    ) -> Result<ValueId> {
        let results = self.emit(
            site,
            name,
            operands.to_vec(),
            attrs.into_iter().collect(),
            shape,
        )?;
        results
            .first()
            .copied()
            .ok_or_else(|| site.error("has no result"))
    }

    /// The corner of an array that starts at `start` along its first axis and at 0 along the
    /// others.
    fn corner(
        &mut self,
        site: &mut Site,
        operand: ValueId,
        start: i64,
        shape: &Shape,
    ) -> Result<ValueId> {
        let starts: Vec<_> = std::iter::once(start)
            .chain(std::iter::repeat(0))
            .take(shape.rank())
            .collect();
        let limits: Vec<_> = starts
            .iter()
            .zip(shape.dimensions())
            .map(|(start, size)| start + size)
            .collect();
        let bounds = [
            ("start_indices", starts),
            ("limit_indices", limits),
            ("strides", vec![1; shape.rank()]),
        ];
        self.step(
            site,
            "slice",
            &[operand],
            bounds.map(|(name, values)| (name, MlirAttr::array(values))),
            shape,
        )
    }

    /// HLO lets an elementwise instruction mix floating-point types; the widest one wins.
    pub(super) fn unify_precision(
        &mut self,
        site: &mut Site,
        computation: &Computation,
        operands: &mut [ValueId],
    ) -> Result<()> {
        let shapes: Vec<_> = site
            .instruction
            .operands
            .iter()
            .map(|&operand| &computation[operand].shape)
            .collect();
        let floats = shapes
            .iter()
            .copied()
            .chain([&site.instruction.shape])
            .map(Shape::element_type)
            .filter(|each| each.is_float());
        let Some(widest) = floats.max_by_key(|element| element.bit_width()) else {
            return Ok(());
        };
        for (operand, shape) in operands.iter_mut().zip(shapes) {
            if shape.element_type().is_float() && shape.element_type() != widest {
                *operand = self.step(
                    site,
                    "convert",
                    &[*operand],
                    [],
                    &shape.with_element_type(widest),
                )?;
            }
        }
        Ok(())
    }

    /// The same bytes under another shape and layout: into memory order, reshaped, and out of
    /// memory order.
    pub(super) fn bitcast(&mut self, site: &mut Site, from: &Shape) -> Result<Vec<ValueId>> {
        let to = &site.instruction.shape;
        let alike = from.is_array()
            && from.element_count() == to.element_count()
            && from.byte_size() == to.byte_size();
        if !alike || from.is_tiled() || to.is_tiled() {
            return Err(site.error(
                "changes the size of elements or has tiles, which StableHLO cannot express",
            ));
        }
        let stored_from = from.major_to_minor();
        let stored_to = to.major_to_minor();
        let mut value = site.operands[0][0];
        if !stored_from.is_sorted() {
            value = self.step(
                site,
                "transpose",
                &[value],
                [("permutation", MlirAttr::array(stored_from))],
                &from.as_stored(),
            )?;
        }
        value = self.step(
            site,
            "reshape",
            &[value],
            [],
            &to.as_stored().with_element_type(from.element_type()),
        )?;
        if !stored_to.is_sorted() {
            value = self.step(
                site,
                "transpose",
                &[value],
                [(
                    "permutation",
                    MlirAttr::array(inverse_permutation(&stored_to)),
                )],
                &to.with_element_type(from.element_type()),
            )?;
        }
        Ok(vec![if from.element_type() == to.element_type() {
            value
        } else {
            self.step(site, "bitcast_convert", &[value], [], to)?
        }])
    }

    pub(super) fn dynamic_reshape(&mut self, site: &mut Site) -> Result<Vec<ValueId>> {
        let operands = site.operands.concat();
        let list = |length| Shape::array(ElementType::S32, [length]);
        let sizes = operands[1..]
            .iter()
            .map(|&size| self.step(site, "reshape", &[size], [], &list(1)))
            .collect::<Result<Vec<_>>>()?;
        let sizes = self.step(
            site,
            "concatenate",
            &sizes,
            [("dimension", MlirAttr::int(0))],
            &list(sizes.len() as i64),
        )?;
        self.emit(
            site,
            "dynamic_reshape",
            vec![operands[0], sizes],
            MlirAttrs::default(),
            &site.instruction.shape,
        )
    }

    /// CHLO's `top_k` takes only the largest.
    pub(super) fn bottom_k(&mut self, site: &mut Site, from: &Shape) -> Result<Vec<ValueId>> {
        let last = MlirAttr::int(from.rank() as i64 - 1);
        let positions = from.with_element_type(ElementType::S32);
        let iota = self.step(
            site,
            "iota",
            &[],
            [("iota_dimension", last.clone())],
            &positions,
        )?;
        let scalars = [
            from.element_type(),
            from.element_type(),
            ElementType::S32,
            ElementType::S32,
        ]
        .map(Shape::scalar);
        let arguments = self.leaves(site.instruction, &Shape::tuple(scalars))?;
        let mut inner = Site {
            instruction: site.instruction,
            operands: Vec::new(),
            ops: Vec::new(),
        };
        let mut attrs: MlirAttrs = [(
            "comparison_direction",
            MlirAttr::case("comparison_direction", "LT"),
        )]
        .into_iter()
        .collect();
        if from.element_type().is_float() {
            attrs.set(
                "compare_type",
                MlirAttr::case("comparison_type", "TOTALORDER"),
            );
        }
        let less = self.emit(
            &mut inner,
            "compare",
            arguments[..2].to_vec(),
            attrs,
            &Shape::scalar(ElementType::Pred),
        )?;
        inner
            .ops
            .push(Op::new("stablehlo.return", less, Vec::new()));
        let attrs = [("dimension", last), ("is_stable", MlirAttr::Bool(true))]
            .into_iter()
            .collect();
        let sorted = self.emit(
            site,
            "sort",
            vec![site.operands[0][0], iota],
            attrs,
            &Shape::tuple([from.clone(), positions]),
        )?;
        let comparator = Region {
            arguments: arguments.into_iter().map(|value| (value, None)).collect(),
            ops: inner.ops,
        };
        site.ops
            .last_mut()
            .into_iter()
            .for_each(|sort| sort.regions = vec![comparator.clone()]);
        let shapes = site.instruction.shape.tuple_elements();
        sorted
            .into_iter()
            .zip(shapes)
            .map(|(value, shape)| self.corner(site, value, 0, shape))
            .collect()
    }

    /// One operand for each member of the group: they are stacked, exchanged and taken apart.
    pub(super) fn all_to_all_of_tuple(&mut self, site: &mut Site) -> Result<Vec<ValueId>> {
        let operands = site.operands.concat();
        let piece = site.instruction.shape.leaves().first().copied();
        let piece = piece.ok_or_else(|| site.error("has no result"))?;
        let stack = |count: usize| {
            Shape::array(
                piece.element_type(),
                [&[count as i64], piece.dimensions()].concat(),
            )
        };
        let rows = operands
            .iter()
            .map(|&operand| self.step(site, "reshape", &[operand], [], &stack(1)))
            .collect::<Result<Vec<_>>>()?;
        let stacked = self.step(
            site,
            "concatenate",
            &rows,
            [("dimension", MlirAttr::int(0))],
            &stack(rows.len()),
        )?;
        let (name, mut attrs) = Self::counterpart_attrs(site, Opcode::AllToAll)?;
        self.fill_groups(site, &mut attrs);
        for (name, value) in [
            ("split_dimension", 0),
            ("concat_dimension", 0),
            ("split_count", rows.len() as i64),
        ] {
            attrs.set(name, MlirAttr::int(value));
        }
        let exchanged = self.emit(site, name, vec![stacked], attrs, &stack(rows.len()))?[0];
        let row = |index| {
            let row = self.corner(site, exchanged, index, &stack(1))?;
            self.step(site, "reshape", &[row], [], piece)
        };
        (0..rows.len() as i64).map(row).collect()
    }
}
