//! The arithmetic in a convolution, without what padding and holes spare.

use crate::hlo::{Instruction, Shape, WindowDimension};

/// Their product is its flops.
pub(super) fn convolution_factors(
    op: &Instruction,
    [input, output]: [&Shape; 2],
    features: u64,
) -> Option<Vec<u64>> {
    let labels = op.dim_labels()?;
    let size = |shape: &Shape, dimension: i64| {
        shape
            .dimensions()
            .get(usize::try_from(dimension).ok()?)
            .map(|&size| size.max(0))
    };
    let outer =
        [labels.output_batch, labels.output_feature].map(|dimension| size(output, dimension));
    let mut factors = vec![2, features, outer[0]? as u64, outer[1]? as u64];
    for ((window, &from), &to) in op
        .window()
        .iter()
        .zip(&labels.input_spatial)
        .zip(&labels.output_spatial)
    {
        factors.push(taps(window, size(input, from)?, size(output, to)?));
    }
    Some(factors)
}

/// The pairs of a result's and a kernel's position along one dimension that meet an input, not
/// padding or a hole.
fn taps(window: &WindowDimension, inputs: i64, results: i64) -> u64 {
    const MOST_COUNTED: u64 = 1 << 20;
    let all = (results as u64).saturating_mul(window.size.max(0) as u64);
    if all == 0 || all > MOST_COUNTED {
        return all / window.base_dilation.max(1) as u64;
    }
    let [stride, dilation, low, holes] = [
        window.stride,
        window.window_dilation,
        window.padding_low,
        window.base_dilation.max(1),
    ]
    .map(i128::from);
    let places = (0..results).flat_map(|result| {
        (0..window.size)
            .map(move |tap| i128::from(result) * stride + i128::from(tap) * dilation - low)
    });
    places
        .filter(|&place| place >= 0 && place % holes == 0 && place / holes < inputs.into())
        .count() as u64
}
