//! Generates code a second time for a program whose collectives would overrun packed arrays.

use crate::backends::{Description, Executable};
use crate::exec::lower::verify_after;
use crate::hlo;
use crate::passes::lowering::widen_packed_collectives;
use crate::support::error::{Error, Result};

/// The optimized module with its collectives widened, as a proto. `None` if it needs no change.
pub(super) fn widened(
    compiled: &dyn Executable,
    compiler: &Description,
) -> Result<Option<Vec<u8>>> {
    let mut module = compiled.optimized_module()?;
    if !widen_packed_collectives(&mut module)? {
        return Ok(None);
    }
    if !compiler.takes_optimized {
        let title = &compiler.title;
        let message = format!("{title} sends 2-bit integers between CPU devices wrongly");
        return Err(Error::environment(message)
            .with_help("install jaxlib 0.12, or use 4-bit integers in the sharded arrays"));
    }
    verify_after(&module, "widen collectives of packed integers")?;
    hlo::proto::encode_with_large_ids(&module).map(Some)
}
