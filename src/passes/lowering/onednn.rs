//! The calls of oneDNN that XLA's CPU passes can make, as the ops that they were made from.

use serde_json::Value as Json;

use super::term;
use crate::hlo::*;

/// What such a call expects of its buffers differs between releases of XLA, and none checks it.
pub fn is_onednn_call(instruction: &Instruction) -> bool {
    instruction.custom_call_target().starts_with("__onednn$")
}

/// Reducers for the ops that the calls become.
#[derive(Clone, Copy)]
pub(super) struct Reducers {
    sum: CompId,
    maximum: CompId,
}

impl Reducers {
    pub fn add_to(module: &mut Module) -> Self {
        let [sum, maximum] = [Opcode::Add, Opcode::Maximum].map(|opcode| {
            let mut reducer = Computation::new(format!("onednn.{opcode}"));
            let scalar = |number| Instruction::parameter(number, Shape::scalar(ElementType::F32));
            let operands = [0, 1].map(|number| reducer.add(scalar(number)));
            reducer.add_elementwise(opcode, &operands);
            module.add(reducer)
        });
        Self { sum, maximum }
    }
}

/// `None` for a call, or a configuration, that has no rule here.
pub(super) fn as_plain_ops(
    computation: &mut Computation,
    id: InstrId,
    reducers: Reducers,
) -> Option<InstrId> {
    let call = computation[id].clone();
    let config: Json = serde_json::from_slice(call.backend_config()).ok()?;
    let operands: Vec<InstrId> = call
        .operands
        .iter()
        .map(|&operand| computation.add_convert(operand, ElementType::F32))
        .collect();
    let last_axis = call
        .shape
        .is_array()
        .then(|| call.shape.rank() as i64 - 1)?;
    let value = match (call.custom_call_target(), &operands[..]) {
        ("__onednn$softmax", &[x]) => {
            let axis = config["onednn_softmax_config"]["softmax_axis"]
                .as_i64()
                .unwrap_or(0);
            (0..=last_axis)
                .contains(&axis)
                .then(|| softmax(computation, x, axis, reducers))?
        }
        ("__onednn$layernorm", &[x, scale, shift]) => {
            let config = &config["onednn_layer_norm_config"];
            let epsilon = f32::from_bits(config["epsilon_typecast"].as_i64()? as u32);
            let row = [*call.shape.dimensions().last()?];
            let is_plain = config["rescale"] == "SCALE_AND_SHIFT"
                && config["fusions"].is_null()
                && [scale, shift]
                    .iter()
                    .all(|&id| computation[id].shape.dimensions() == row);
            is_plain
                .then(|| layer_norm(computation, [x, scale, shift], epsilon.into(), reducers))?
        }
        _ => return None,
    };
    Some(computation.add_convert(value, call.shape.element_type()))
}

/// Reduces along one axis, and repeats the result along it.
fn along(
    computation: &mut Computation,
    x: InstrId,
    axis: i64,
    reducer: CompId,
    start: f64,
) -> InstrId {
    let shape = computation[x].shape.clone();
    let others: Vec<i64> = (0..shape.rank() as i64)
        .filter(|&other| other != axis)
        .collect();
    let sizes: Vec<i64> = others
        .iter()
        .map(|&other| shape.dimensions()[other as usize])
        .collect();
    let start = computation.add_filled(&Shape::scalar(ElementType::F32), start);
    let reduce = Instruction::new(
        Opcode::Reduce,
        Shape::array(ElementType::F32, sizes),
        [x, start],
    );
    let reduced = computation.add(
        reduce
            .with(attr::DIMENSIONS, vec![axis])
            .with(attr::TO_APPLY, reducer),
    );
    computation.add_broadcast(reduced, &shape, &others)
}

fn softmax(computation: &mut Computation, x: InstrId, axis: i64, reducers: Reducers) -> InstrId {
    let greatest = along(computation, x, axis, reducers.maximum, f64::NEG_INFINITY);
    let grown = term::evaluate(computation, &[x, greatest], |terms| {
        (terms[0] - terms[1]).unary(Opcode::Exp)
    });
    let total = along(computation, grown, axis, reducers.sum, 0.0);
    computation.add_elementwise(Opcode::Divide, &[grown, total])
}

/// Along the last axis.
fn layer_norm(
    computation: &mut Computation,
    [x, scale, shift]: [InstrId; 3],
    epsilon: f64,
    reducers: Reducers,
) -> InstrId {
    let shape = computation[x].shape.clone();
    let axis = shape.rank() as i64 - 1;
    let count = shape.dimensions()[axis as usize] as f64;
    let total = along(computation, x, axis, reducers.sum, 0.0);
    let centred = term::evaluate(computation, &[x, total], |terms| {
        terms[0] - terms[1] / count
    });
    let squares = computation.add_elementwise(Opcode::Multiply, &[centred, centred]);
    let squares = along(computation, squares, axis, reducers.sum, 0.0);
    let [scale, shift] = [scale, shift].map(|row| computation.add_broadcast(row, &shape, &[axis]));
    term::evaluate(computation, &[centred, squares, scale, shift], |terms| {
        terms[0] * (terms[1] / count + epsilon).unary(Opcode::Rsqrt) * terms[2] + terms[3]
    })
}
