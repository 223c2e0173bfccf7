//! The arithmetic in the calls of cuBLAS and cuDNN that XLA's GPU passes make.

use serde_json::Value as Json;

use super::convolution::convolution_factors;
use crate::hlo::{Instruction, Shape};

fn is_library_call(call: &Instruction) -> bool {
    ["__cublas$", "__cudnn$"]
        .iter()
        .any(|prefix| call.custom_call_target().starts_with(prefix))
}

/// The last result of such a call is scratch memory, of which it touches little.
pub(super) fn useful_result_bytes(call: &Instruction) -> u64 {
    let scratch = match call.shape.tuple_elements() {
        [_, .., last]
            if is_library_call(call)
                && last.rank() == 1
                && last.element_type().bit_width() == 8 =>
        {
            last.byte_size()
        }
        _ => 0,
    };
    call.shape.byte_size().saturating_sub(scratch)
}

/// Their product is its flops. `None` for a call that is not known.
pub(super) fn factors(call: &Instruction, operands: &[&Shape]) -> Option<Vec<u64>> {
    if !is_library_call(call) {
        return None;
    }
    let target = call.custom_call_target();
    let result = *call.shape.leaves().first()?;
    let (&first, &second) = operands.first().zip(operands.get(1))?;
    let size = |shape: &Shape, axis: i64| {
        u64::try_from(*shape.dimensions().get(usize::try_from(axis).ok()?)?).ok()
    };
    if target.starts_with("__cudnn$conv") {
        // The backward forms do the work of the forward one, with its three arrays in other roles.
        let [input, filter, output] = match target {
            "__cudnn$convBackwardInput" => [result, second, first],
            "__cudnn$convBackwardFilter" => [first, result, second],
            _ => [first, second, result],
        };
        return convolution_factors(
            call,
            [input, output],
            size(filter, call.dim_labels()?.kernel_input_feature)?,
        );
    }
    let config: Json = serde_json::from_slice(call.backend_config()).ok()?;
    if target.starts_with("__cudnn$fmha") {
        // Two products over the scores going forward, and five going back.
        let products = if target.contains("Backward") { 5 } else { 2 };
        let scores = numbers(
            &config["cudnn_fmha_backend_config"]["intermediate_tensor_shape"]["dimensions"],
        )?;
        let head = size(first, first.rank() as i64 - 1)?;
        return Some(
            [2, products, head]
                .into_iter()
                .chain(scores.into_iter().map(|size| size as u64))
                .collect(),
        );
    }
    if target == "__cublas$triangularSolve" {
        return Some(vec![
            2,
            second.element_count(),
            size(first, first.rank() as i64 - 1)?,
        ]);
    }
    let contracted = numbers(
        &config["gemm_backend_config"]["dot_dimension_numbers"]["lhs_contracting_dimensions"],
    )?;
    let sizes = contracted.into_iter().map(|axis| size(first, axis));
    [Some(2), Some(result.element_count())]
        .into_iter()
        .chain(sizes)
        .collect()
}

/// Protobuf's JSON writes integers of 64 bits as strings.
fn numbers(list: &Json) -> Option<Vec<i64>> {
    let number = |item: &Json| item.as_i64().or_else(|| item.as_str()?.parse().ok());
    list.as_array()?.iter().map(number).collect()
}
