//! cuDNN's attention as plain ops, for a device that lacks it and for a run in a wider type.
//!
//! Invariant: the backward call is computed from the operands that cuDNN uses, the rows' saved sums
//! among them, so a call that is given the wrong ones goes wrong here too.

use serde_json::Value as Json;

use super::arrays::Arrays;
use super::axes::{Axis, View, without};
use super::call::{Mask, TARGETS};
use crate::hlo::*;

/// Calls with dropout, sequence lengths, paging or a score function stay.
pub fn expand_attention(module: &mut Module) -> bool {
    let mut changed = false;
    for id in module.ids().to_vec() {
        let calls = module[id].instructions();
        let calls: Vec<_> = calls
            .filter_map(|(at, _)| Attention::read(&module[id], at))
            .collect();
        if calls.is_empty() {
            continue;
        }
        let mut computation = module.take(id);
        computation.set_root(computation.root());
        let mut arrays = Arrays {
            module,
            computation: &mut computation,
        };
        for call in calls {
            let plain = arrays.on_behalf_of(call.id, |arrays| call.expand(arrays));
            arrays.computation.replace(call.id, plain);
        }
        computation.restore_order();
        module[id] = computation;
        changed = true;
    }
    changed
}

struct Attention {
    id: InstrId,
    is_backward: bool,
    scale: f64,
    mask: Mask,
    batch: Axis,
    /// The key's heads, and the query heads that share each.
    heads: [Axis; 2],
    query: Axis,
    key: Axis,
    feature: Axis,
    value_feature: Axis,
    /// The axes of each operand and of each result but the workspace.
    operands: Vec<Vec<Axis>>,
    results: Vec<Vec<Axis>>,
    bias: Option<usize>,
}

impl Attention {
    fn read(computation: &Computation, id: InstrId) -> Option<Self> {
        let call = &computation[id];
        let targets = TARGETS.as_flattened();
        let kind = targets
            .iter()
            .position(|&it| it == call.custom_call_target())?;
        let (is_backward, has_bias) = (kind >= 2, kind % 2 == 1);
        let config: Json = serde_json::from_slice(call.backend_config()).ok()?;
        let config = &config["cudnn_fmha_backend_config"];
        let window = config["sliding_window_length"]
            .as_i64()
            .filter(|&size| size > 0);
        let mask = match config["mask_type"].as_str().unwrap_or("NO_MASK") {
            "NO_MASK" if window.is_none() => Mask::None,
            "CAUSAL" => Mask::Causal { window },
            _ => return None,
        };
        let first = ["bmm1", "bmm2_grad_gemm2"][usize::from(is_backward)];
        let numbers = &config[format!("{first}_dot_dimension_numbers")];
        let is_sequence_first = numbers["rhs_batch_dimensions"][1] == "2";
        let sizes = |index: usize| {
            let shape = &computation[*call.operands.get(index)?].shape;
            <[i64; 4]>::try_from(shape.dimensions()).ok()
        };
        let heads_first = |[a, b, c, d]: [i64; 4]| match is_sequence_first {
            true => [a, c, b, d],
            false => [a, b, c, d],
        };
        let [batch, heads, queries, features] = heads_first(sizes(0)?);
        let [_, key_heads, keys, value_features] = heads_first(sizes(2)?);
        let groups = heads.checked_div(key_heads)?;
        let mut strides = 0..;
        let [batch, key_head, group, query, key, feature, value_feature] = [
            batch,
            key_heads,
            groups,
            queries,
            keys,
            features,
            value_features,
        ]
        .map(|size| Axis {
            stride: strides.next().unwrap_or_default(),
            size,
        });
        let heads = [key_head, group];
        let result = |heads: &[Axis], along, feature| [&[batch], heads, &[along, feature]].concat();
        let operand = |heads: &[Axis], along, feature| match is_sequence_first {
            true => [&[batch, along], heads, &[feature]].concat(),
            false => result(heads, along, feature),
        };
        let inputs = [
            (&heads[..], query, feature),
            (&heads[..1], key, feature),
            (&heads[..1], key, value_feature),
        ];
        let rows = vec![batch, key_head, group, query];
        let mut operands = Vec::from(inputs.map(|(a, b, c)| operand(a, b, c)));
        let mut results = vec![result(&heads, query, value_feature), rows.clone()];
        if is_backward {
            operands.extend([rows, operand(&heads, query, value_feature)]);
            results = Vec::from(inputs.map(|(a, b, c)| result(a, b, c)));
        }
        let bias = has_bias.then_some(operands.len());
        if let Some(index) = bias {
            let [batches, head_count, ..] = sizes(index)?;
            let mut axes = Vec::from_iter((batches > 1).then_some(batch));
            if head_count > 1 {
                axes.extend(&heads);
            }
            axes.extend([query, key]);
            results.extend(is_backward.then(|| axes.clone()));
            operands.push(axes);
        }
        operands.extend(is_backward.then(|| operand(&heads, query, value_feature)));

        let (_, shapes) = call.shape.tuple_elements().split_last()?;
        let fits = |(shape, axes): (&Shape, &Vec<Axis>)| {
            let count = (axes.iter()).try_fold(1_u64, |n, axis| n.checked_mul(axis.size as u64));
            shape.element_type().is_float() && Some(shape.element_count()) == count
        };
        let operand_shapes = call.operands.iter().map(|&id| &computation[id].shape);
        let is_plain = call.operands.len() == operands.len()
            && call.callees().next().is_none()
            && shapes.len() <= results.len()
            && operand_shapes
                .zip(&operands)
                .chain(shapes.iter().zip(&results))
                .all(fits);
        is_plain.then_some(Self {
            id,
            is_backward,
            scale: config["fmha_scale"].as_f64()?,
            mask,
            batch,
            heads,
            query,
            key,
            feature,
            value_feature,
            operands,
            results,
            bias,
        })
    }

    fn expand(&self, arrays: &mut Arrays) -> InstrId {
        let call = arrays.computation[self.id].clone();
        let operands: Vec<_> = (call.operands.iter().zip(&self.operands))
            .map(|(&id, axes)| arrays.convert(&View::new(id, axes.clone()), ElementType::F32))
            .collect();
        let logits = self.logits(arrays, &operands);
        let values = match self.is_backward {
            true => self.backward(arrays, &logits, &operands),
            false => self.forward(arrays, &logits, &operands[2]),
        };
        let shapes = call.shape.tuple_elements();
        let mut elements = Vec::new();
        for (index, shape) in shapes[..shapes.len() - 1].iter().enumerate() {
            let value = arrays.convert(&values[index], shape.element_type());
            let id = arrays.arrange(&value, &[&self.results[index]]);
            elements.push(arrays.computation.add_reshape(id, shape.clone()));
        }
        elements.push(arrays.computation.add_zeros(&shapes[shapes.len() - 1]));
        arrays.computation.add_tuple(&elements)
    }

    fn logits(&self, arrays: &mut Arrays, operands: &[View]) -> View {
        let scores = arrays.dot(&operands[0], &operands[1], &[self.feature]);
        let mut logits = arrays.with_number(Opcode::Multiply, &scores, self.scale);
        if let Some(index) = self.bias {
            logits = arrays.map(Opcode::Add, &[&logits, &operands[index]]);
        }
        let Mask::Causal { window } = self.mask else {
            return logits;
        };
        let [queries, keys] = [self.query, self.key].map(|axis| arrays.iota(axis));
        let distance = arrays.map(Opcode::Subtract, &[&queries, &keys]);
        let mut visible = arrays.compare(&distance, Direction::Ge, 0.0);
        if let Some(window) = window {
            let is_near = arrays.compare(&distance, Direction::Lt, window as f64);
            visible = arrays.map(Opcode::And, &[&visible, &is_near]);
        }
        arrays.keep(&visible, &logits, f64::NEG_INFINITY)
    }

    fn forward(&self, arrays: &mut Arrays, logits: &View, value: &View) -> Vec<View> {
        let peak = arrays.reduce(Opcode::Maximum, logits, &[self.key]);
        let weights = exponential(arrays, logits, &peak);
        let sums = arrays.reduce(Opcode::Add, &weights, &[self.key]);
        let weights = arrays.map(Opcode::Divide, &[&weights, &sums]);
        let log_sums = arrays.map(Opcode::Log, &[&sums]);
        vec![
            arrays.dot(&weights, value, &[self.key]),
            arrays.map(Opcode::Add, &[&log_sums, &peak]),
        ]
    }

    fn backward(&self, arrays: &mut Arrays, logits: &View, operands: &[View]) -> Vec<View> {
        let [query, key, value, log_sums, gradient, .., output] = operands else {
            unreachable!("`read` has counted the operands");
        };
        let weights = exponential(arrays, logits, log_sums);
        let mean = arrays.map(Opcode::Multiply, &[gradient, output]);
        let mean = arrays.reduce(Opcode::Add, &mean, &[self.value_feature]);
        let of_weights = arrays.dot(gradient, value, &[self.value_feature]);
        let centered = arrays.map(Opcode::Subtract, &[&of_weights, &mean]);
        let of_logits = arrays.map(Opcode::Multiply, &[&weights, &centered]);
        let of_scores = arrays.with_number(Opcode::Multiply, &of_logits, self.scale);
        let queries = [self.heads[1], self.query];
        let mut gradients = vec![
            arrays.dot(&of_scores, key, &[self.key]),
            arrays.dot(&of_scores, query, &queries),
            arrays.dot(&weights, gradient, &queries),
        ];
        if let Some(index) = self.bias {
            let shared = without(
                &[self.batch, self.heads[0], self.heads[1]],
                &operands[index].axes,
            );
            gradients.push(arrays.reduce(Opcode::Add, &of_logits, &shared));
        }
        gradients
    }
}

fn exponential(arrays: &mut Arrays, logits: &View, shift: &View) -> View {
    let shifted = arrays.map(Opcode::Subtract, &[logits, shift]);
    arrays.map(Opcode::Exp, &[&shifted])
}
