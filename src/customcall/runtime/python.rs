//! Takes kernels from Python extension modules.
#![allow(unsafe_code)]

use serde_json::{Value, json};

use crate::customcall::Platform;
use crate::customcall::ffi::abi::{Bundle, Function};
use crate::customcall::trampolines::LOADER;
use crate::python::{Interpreter, Setup};
use crate::support::error::Result;

/// Answers each request of `python/embedded.py` with a kernel, with none, or with what went
/// wrong.
pub fn find(wanted: &[Value], platform: Platform) -> Result<Vec<Result<Option<Bundle>, String>>> {
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let python = Interpreter::in_worker()
        .map_err(|error| error.context("cannot load kernels from Python"))?;
    python.prepare(
        &Setup::default()
            .define("xlatool_loader", LOADER)
            .define("xlatool_embedded", include_str!("../python/embedded.py")),
    )?;
    let request = json!({"requests": wanted, "platform": platform});
    let answers: Vec<Result<Option<[usize; 4]>, String>> =
        python.call("xlatool_embedded.answer", request, &[])?;
    // SAFETY: each is a capsule's pointer, and Python never unloads an extension module.
    let kernel =
        |address: usize| unsafe { Function::new(std::ptr::with_exposed_provenance_mut(address)) };
    let bundle = |[earlier @ .., execute]: [usize; 4]| {
        Some(Bundle {
            execute: kernel(execute)?,
            earlier: earlier.map(kernel),
        })
    };
    Ok(answers
        .into_iter()
        .map(|answer| Ok(answer?.and_then(bundle)))
        .collect())
}
