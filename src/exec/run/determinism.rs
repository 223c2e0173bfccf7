//! Holds repeated executions against each other, bit for bit.

use crate::support::error::{Error, Result};
use crate::tensor::{self, Tensor, Tolerance};
use crate::worker;

/// Fewer than two runs check nothing.
pub(super) fn check(
    module: &str,
    runs: usize,
    mut execute: impl FnMut() -> Result<Vec<Tensor>>,
) -> Result<()> {
    if runs < 2 {
        return Ok(());
    }
    let first = execute()?;
    for run in 2..=runs {
        let results = execute()?;
        if let Some(index) = first.iter().zip(&results).position(|(a, b)| a != b) {
            let comparison = tensor::compare(
                &results[index],
                &first[index],
                Tolerance {
                    rtol: Some(0.0),
                    atol: Some(0.0),
                    ..Tolerance::default()
                },
            )?;
            let how = if comparison.agrees() {
                "in the bits of a zero or a NaN".to_owned()
            } else {
                comparison.to_string()
            };
            return Err(Error::input(format!(
                "{module} is not deterministic: out{index} of run {run} differs from run 1: {how}"
            ))
            .with_code("run::not_deterministic")
            .with_help("on a GPU, --xla-flag xla_gpu_deterministic_ops=true avoids atomic sums"));
        }
    }
    worker::note(format!("{runs} runs gave the same bits"));
    Ok(())
}
