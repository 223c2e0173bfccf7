//! Replaces an op that takes shapes as operands with its static counterpart, once those are known.

use super::Refiner;
use crate::stablehlo::tree::{Dense, MlirAttr, Op, Region, Type, ValueId};
use crate::support::error::Result;

/// A dynamic op or call target, its static counterpart, and the attributes that its last operands
/// become.
/// [`RESULT`] is the last result's shape.
const COUNTERPARTS: [(&str, &str, &[&str]); 11] = [
    (
        "dynamic_broadcast_in_dim",
        "stablehlo.broadcast_in_dim",
        &[RESULT],
    ),
    ("dynamic_conv", "stablehlo.convolution", &["padding"]),
    ("dynamic_gather", "stablehlo.gather", &["slice_sizes"]),
    ("dynamic_iota", "stablehlo.iota", &[RESULT]),
    (
        "dynamic_pad",
        "stablehlo.pad",
        &["edge_padding_low", "edge_padding_high", "interior_padding"],
    ),
    ("dynamic_reshape", "stablehlo.reshape", &[RESULT]),
    (
        "real_dynamic_slice",
        "stablehlo.slice",
        &["start_indices", "limit_indices", "strides"],
    ),
    (
        "stablehlo.dynamic_approx_top_k",
        "stablehlo.custom_call",
        &["top_k"],
    ),
    (
        "stablehlo.dynamic_reduce_window",
        "stablehlo.reduce_window",
        &[
            "window_dimensions",
            "window_strides",
            "base_dilations",
            "window_dilations",
            "padding",
        ],
    ),
    (
        "stablehlo.dynamic_rng_bit_generator",
        "stablehlo.rng_bit_generator",
        &[RESULT],
    ),
    ("stablehlo.dynamic_top_k", "chlo.top_k", &["k"]),
];

const RESULT: &str = "";
const SHAPE_OPERANDS: &str = "indices_of_shape_operands";

fn counterpart(op: &Op) -> Option<(&'static str, &'static [&'static str])> {
    let name = op
        .attrs
        .text("call_target_name")
        .filter(|target| target.contains('.'))
        .unwrap_or(op.kind());
    COUNTERPARTS
        .iter()
        .find(|(dynamic, ..)| *dynamic == name)
        .map(|&(_, counterpart, attrs)| (counterpart, attrs))
}

pub fn takes_shapes(op: &Op) -> bool {
    counterpart(op).is_some()
        || op.attrs.get(SHAPE_OPERANDS).is_some()
        || op.attrs.text("call_target_name") == Some("shape_assertion")
}

impl Refiner<'_> {
    /// Rewrites `op` if it can, and gives the results' dimensions where operands stated them.
    pub(super) fn make_static(&mut self, op: &mut Op, body: &mut Vec<Op>) -> Result<Vec<Vec<i64>>> {
        let mut stated = self.take_shape_operands(op)?;
        if op.kind() == "rng" {
            stated.extend(
                op.operands
                    .last()
                    .and_then(|shape| self.known.get(shape))
                    .cloned(),
            );
        }
        let Some((counterpart, names)) = counterpart(op) else {
            return Ok(stated);
        };
        let kept = op.operands.len().saturating_sub(names.len());
        let Some(values) = op.operands[kept..]
            .iter()
            .map(|value| self.known.get(value).cloned())
            .collect::<Option<Vec<_>>>()
        else {
            self.slice_at_unknown_start(op, body);
            return Ok(stated);
        };
        op.operands.truncate(kept);
        let was_call =
            std::mem::replace(&mut op.name, counterpart.to_owned()) == "stablehlo.custom_call";
        let callee = op.attrs.items("called_computations").first().cloned();
        if was_call && op.kind() != "custom_call" {
            op.attrs
                .0
                .retain(|(name, _)| name == "rng_algorithm" || name.ends_with(".sharding"));
        }
        op.attrs.0.retain(|(name, _)| !name.starts_with("known_"));
        for (&name, values) in names.iter().zip(values) {
            let scalar = MlirAttr::int(values.first().copied().unwrap_or(0));
            match name {
                RESULT if was_call => stated = vec![Vec::new(), values],
                RESULT => stated = vec![values],
                "padding" => op
                    .attrs
                    .set(name, MlirAttr::Dense(Dense::table(&values, 2))),
                "k" => op.attrs.set(name, scalar),
                "top_k" => {
                    let list = ["mhlo.backend_config", "backend_config"]
                        [usize::from(op.attrs.int("api_version") == Some(4))];
                    let mut config = op.attrs.fields(list).clone();
                    config.set(name, scalar);
                    op.attrs.set(list, MlirAttr::Dict(config));
                    op.attrs
                        .set("call_target_name", MlirAttr::string("ApproxTopK"));
                }
                _ => op.attrs.set(name, MlirAttr::array(values)),
            }
        }
        if let Some(callee) = callee
            && op.kind() == "reduce_window"
        {
            op.regions.push(
                self.body_of(&callee)
                    .ok_or_else(|| op.error("has no reduction"))?,
            );
        }
        Ok(stated)
    }

    /// JAX tells a custom call its results' shapes in operands that the kernel never sees.
    fn take_shape_operands(&self, op: &mut Op) -> Result<Vec<Vec<i64>>> {
        let indices = op
            .attrs
            .remove(SHAPE_OPERANDS)
            .and_then(|indices| indices.as_ints())
            .unwrap_or_default();
        let shape = |&index: &i64| self.known.get(op.operands.get(index as usize)?).cloned();
        let shapes = indices
            .iter()
            .map(shape)
            .collect::<Option<_>>()
            .ok_or_else(|| op.error("has a result of unknown shape"))?;
        fn drop_at<T: Clone>(items: &[T], indices: &[i64]) -> Vec<T> {
            (0..)
                .zip(items)
                .filter(|(index, _)| !indices.contains(index))
                .map(|(_, item)| item.clone())
                .collect()
        }
        op.operands = drop_at(&op.operands, &indices);
        if let Some(MlirAttr::List(layouts)) = op.attrs.get("operand_layouts") {
            op.attrs.set(
                "operand_layouts",
                MlirAttr::List(drop_at(layouts, &indices)),
            );
        }
        Ok(shapes)
    }

    /// A function's body as a reduction's region. XLA takes no calls there.
    fn body_of(&mut self, callee: &MlirAttr) -> Option<Region> {
        let name = callee.as_text()?;
        let (source, arguments) = self
            .instances
            .iter()
            .find(|(_, (copy, _))| copy == name)?
            .0
            .clone();
        let mut region = self
            .region(self.functions.get(source)?.regions.first()?, arguments)
            .ok()?;
        region.ops.last_mut()?.name = "stablehlo.return".to_owned();
        Some(region)
    }

    /// A `real_dynamic_slice` from `start` to `start + sizes` is a `dynamic_slice`.
    fn slice_at_unknown_start(&mut self, op: &mut Op, body: &mut Vec<Op>) -> Option<()> {
        let ("real_dynamic_slice", &[operand, start, limit, strides]) = (op.kind(), &*op.operands)
        else {
            return None;
        };
        let (_, sizes) = self
            .sums
            .get(&limit)
            .filter(|(base, _)| *base == start)?
            .clone();
        self.known
            .get(&strides)
            .filter(|strides| strides.iter().all(|&stride| stride == 1))?;
        let element = self.out.type_of(start).as_tensor()?.element.clone();
        let mut index_at = |axis: i64| -> ValueId {
            let [slice, scalar] =
                [vec![1], Vec::new()].map(|dims| self.out.add_value(Type::tensor(dims, &element)));
            let bounds = [
                ("start_indices", axis),
                ("limit_indices", axis + 1),
                ("strides", 1),
            ];
            let attrs = bounds
                .into_iter()
                .map(|(name, value)| (name, MlirAttr::array([value])))
                .collect();
            body.push(Op {
                attrs,
                ..Op::new("stablehlo.slice", vec![start], vec![slice])
            });
            body.push(Op::new("stablehlo.reshape", vec![slice], vec![scalar]));
            scalar
        };
        op.operands = std::iter::once(operand)
            .chain((0..sizes.len() as i64).map(&mut index_at))
            .collect();
        op.name = "stablehlo.dynamic_slice".to_owned();
        op.attrs.set("slice_sizes", MlirAttr::array(sizes));
        Some(())
    }
}
