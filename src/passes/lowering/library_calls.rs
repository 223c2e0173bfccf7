//! The calls of cuBLAS and cuDNN that XLA's GPU passes make, as the ops that they were made from.

use serde_json::Value as Json;

use super::term::{self, Term};
use crate::hlo::*;

/// Whether only the passes make such a call, so that they do not expect to be given one.
pub(super) fn is_made_by_passes(target: &str) -> bool {
    [
        "__cublas$",
        "__cudnn$conv",
        "__cudnn$norm",
        "__cub$",
        "__cusolver$",
    ]
    .iter()
    .any(|prefix| target.starts_with(prefix))
}

/// `None` for a call, or a configuration, that has no rule here.
pub(super) fn as_plain_ops(computation: &mut Computation, id: InstrId) -> Option<InstrId> {
    let call = computation[id].clone();
    let config: Json = serde_json::from_slice(call.backend_config()).ok()?;
    // A second result is scratch memory.
    let (result, scratch) = match call.shape.leaves()[..] {
        [result] => (result.clone(), None),
        [result, scratch] if scratch.element_type().bit_width() == 8 && scratch.rank() == 1 => {
            (result.clone(), Some(scratch.clone()))
        }
        _ => return None,
    };
    let value = match call.custom_call_target() {
        "__cublas$gemm" | "__cublas$lt$matmul" => {
            product(computation, &call, &result, &config["gemm_backend_config"])?
        }
        "__cublas$triangularSolve" => triangular_solve(computation, &call, &result, &config)?,
        "__cudnn$convForward" | "__cudnn$convBiasActivationForward" => convolution(
            computation,
            &call,
            &result,
            &config["cudnn_conv_backend_config"],
        )?,
        _ => return None,
    };
    let scratch = scratch.map(|shape| computation.add_zeros(&shape));
    Some(computation.add_nested(&call.shape, &mut std::iter::once(value).chain(scratch)))
}

/// `epilogue(alpha * (a . b) + beta * c + bias)`
fn product(
    computation: &mut Computation,
    call: &Instruction,
    result: &Shape,
    config: &Json,
) -> Option<InstrId> {
    let (&[lhs, rhs], rest) = call.operands.split_first_chunk()?;
    let mut rest = rest.iter().copied();
    let mut dot = Instruction::new(Opcode::Dot, result.clone(), [lhs, rhs]);
    dot.copy_attribute(call, Attr::Metadata);
    for (key, name) in [
        (attr::LHS_BATCH_DIMS, "lhs_batch_dimensions"),
        (attr::RHS_BATCH_DIMS, "rhs_batch_dimensions"),
        (attr::LHS_CONTRACTING_DIMS, "lhs_contracting_dimensions"),
        (attr::RHS_CONTRACTING_DIMS, "rhs_contracting_dimensions"),
    ] {
        let axes = words(&config["dot_dimension_numbers"][name]).map(|axis| axis.parse().ok());
        dot.set(key, axes.collect::<Option<Vec<i64>>>()?);
    }
    let precision = &config["precision_config"];
    let precisions = words(&precision["operand_precision"]).map(Precision::from_name);
    dot.set(
        attr::OPERAND_PRECISION,
        precisions.collect::<Option<Vec<_>>>()?,
    );
    let algorithm = precision["algorithm"].as_str().unwrap_or("ALG_UNSET");
    dot.set(
        attr::DOT_ALGORITHM,
        DotAlgorithm::from_name(algorithm.strip_prefix("ALG_")?)?,
    );
    if number(&config["alpha_imag"]) != 0.0 {
        return None;
    }
    let mut value = computation.add(dot);
    value = scaled(computation, value, number(&config["alpha_real"]));
    let beta = number(&config["beta"]);
    if beta != 0.0 {
        let addend = scaled(computation, rest.next()?, beta);
        value = sum(computation, value, addend);
    }
    let mut epilogue = config["epilogue"].as_str().unwrap_or("DEFAULT");
    if let Some(activation) = epilogue.strip_prefix("BIAS") {
        // The bias runs along the axis that is fastest in memory.
        let bias = rest.next()?;
        let axis = *result.major_to_minor().last()?;
        let fits = computation[bias].shape.dimensions() == [result.dimensions()[axis as usize]];
        let bias = fits.then(|| computation.add_broadcast(bias, result, &[axis]))?;
        value = sum(computation, value, bias);
        epilogue = activation.trim_start_matches('_');
    }
    rest.next()
        .is_none()
        .then(|| activate(computation, value, epilogue))?
}

/// `activation(scale * conv(x, w) + bias + side_scale * side)`
fn convolution(
    computation: &mut Computation,
    call: &Instruction,
    result: &Shape,
    config: &Json,
) -> Option<InstrId> {
    let (&[input, kernel], rest) = call.operands.split_first_chunk()?;
    // Integer convolutions have vectorized layouts and saturate.
    if !computation[input].shape.element_type().is_float() {
        return None;
    }
    let mut convolution = Instruction::new(Opcode::Convolution, result.clone(), [input, kernel]);
    for attr in [
        Attr::Window,
        Attr::DimLabels,
        Attr::FeatureGroupCount,
        Attr::OperandPrecision,
        Attr::Metadata,
    ] {
        convolution.copy_attribute(call, attr);
    }
    let mut value = computation.add(convolution);
    value = scaled(
        computation,
        value,
        config["conv_result_scale"].as_f64().unwrap_or(1.0),
    );
    if let Some(&bias) = rest.first() {
        let bias = computation.add_broadcast(bias, result, &[call.dim_labels()?.output_feature]);
        value = sum(computation, value, bias);
    }
    if let Some(&side) = rest.get(1) {
        let side = scaled(computation, side, number(&config["side_input_scale"]));
        value = sum(computation, value, side);
    }
    activate(
        computation,
        value,
        config["activation_mode"].as_str().unwrap_or("kNone"),
    )
}

fn triangular_solve(
    computation: &mut Computation,
    call: &Instruction,
    result: &Shape,
    config: &Json,
) -> Option<InstrId> {
    let is_set = |name: &str| config[name].as_bool().unwrap_or(false);
    let solve = Instruction::new(
        Opcode::TriangularSolve,
        result.clone(),
        call.operands.iter().copied(),
    )
    .with(attr::LEFT_SIDE, is_set("left_side"))
    .with(attr::LOWER, is_set("lower"))
    .with(attr::UNIT_DIAGONAL, is_set("unit_diagonal"))
    .with(
        attr::TRANSPOSE_A,
        Transpose::from_name(config["transpose_a"].as_str()?)?,
    );
    Some(computation.add(solve))
}

fn activate(computation: &mut Computation, value: InstrId, name: &str) -> Option<InstrId> {
    let formula: for<'f, 'c> fn(Term<'f, 'c>) -> Term<'f, 'c> = match name {
        "" | "DEFAULT" | "kNone" => return Some(value),
        "RELU" | "kRelu" => |x| x.binary(Opcode::Maximum, x.constant(0.0)),
        "kRelu6" => |x| {
            x.binary(Opcode::Maximum, x.constant(0.0))
                .binary(Opcode::Minimum, x.constant(6.0))
        },
        "kElu" => |x| x.is(Direction::Gt, 0.0).select(x, x.unary(Opcode::Expm1)),
        "SILU" => |x| x * x.unary(Opcode::Logistic),
        "GELU" => |x| {
            const CUBIC_FACTOR: f64 = 0.044715;
            let inner = (x + x * x * x * CUBIC_FACTOR) * std::f64::consts::FRAC_2_PI.sqrt();
            x * ((inner.unary(Opcode::Tanh) + 1.0) * 0.5)
        },
        _ => return None,
    };
    Some(term::evaluate(computation, &[value], |terms| {
        formula(terms[0])
    }))
}

fn scaled(computation: &mut Computation, value: InstrId, factor: f64) -> InstrId {
    if factor == 1.0 {
        value
    } else {
        term::evaluate(computation, &[value], |terms| terms[0] * factor)
    }
}

fn sum(computation: &mut Computation, value: InstrId, addend: InstrId) -> InstrId {
    term::evaluate(computation, &[value, addend], |terms| {
        terms[0] + terms[1].convert(terms[0].element())
    })
}

/// Protobuf's JSON leaves zeros out.
fn number(value: &Json) -> f64 {
    value.as_f64().unwrap_or(0.0)
}

/// It also writes 64-bit integers as strings.
fn words(list: &Json) -> impl Iterator<Item = &str> {
    list.as_array()
        .into_iter()
        .flatten()
        .map(|item| item.as_str().unwrap_or_default())
}
