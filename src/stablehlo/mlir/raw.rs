//! The few calls that melior lacks, or makes only for UTF-8 without NULs.
#![allow(unsafe_code)]

use std::ffi::c_void;

use melior::Context;
use melior::ir::Module;
use melior::ir::attribute::{Attribute, AttributeLike, DenseElementsAttribute, StringAttribute};
use melior::pass::PassManager;
use mlir_sys::MlirStringRef;

fn reference(bytes: &[u8]) -> MlirStringRef {
    MlirStringRef { data: bytes.as_ptr().cast(), length: bytes.len() }
}

/// # Safety
/// `data` points to `length` bytes, or `length` is 0.
unsafe fn copy(data: *const c_void, length: usize) -> Vec<u8> {
    // SAFETY: the caller's promise; an empty buffer may be null.
    if length == 0 { Vec::new() } else { unsafe { std::slice::from_raw_parts(data.cast(), length) }.to_vec() }
}

/// Parses and verifies text or bytecode. Faults go to the context's diagnostic handler.
pub fn parse<'c>(context: &'c Context, input: &[u8]) -> Option<Module<'c>> {
    // The lexer reads the byte after the end, and the module may keep pointing into bytecode.
    let terminated: &[u8] = [input, &[0]].concat().leak();
    // SAFETY: the buffer is never freed and a NUL follows it; a module that comes back is ours.
    unsafe {
        Module::from_option_raw(mlir_sys::mlirModuleCreateParse(
            context.to_raw(),
            reference(&terminated[..input.len()]),
        ))
    }
}

/// Appends the passes of a textual pipeline, or gives MLIR's complaint.
pub fn add_pipeline(manager: &PassManager, pipeline: &str) -> Result<(), String> {
    unsafe extern "C" fn append(part: MlirStringRef, message: *mut c_void) {
        // SAFETY: `message` is the vector below, and MLIR passes a valid string.
        unsafe { (*message.cast::<Vec<u8>>()).extend(copy(part.data.cast(), part.length)) }
    }
    let (manager, mut message) = (manager.as_operation_pass_manager().to_raw(), Vec::<u8>::new());
    let terminated = [pipeline.as_bytes(), &[0]].concat();
    let text = reference(&terminated[..pipeline.len()]);
    // SAFETY: the manager, the text and `message` outlive the call.
    let added =
        unsafe { mlir_sys::mlirOpPassManagerAddPipeline(manager, text, Some(append), (&raw mut message).cast()) };
    if added.value != 0 { Ok(()) } else { Err(String::from_utf8_lossy(&message).into_owned()) }
}

pub fn string_bytes(string: StringAttribute) -> Vec<u8> {
    // SAFETY: the attribute is a string, whose bytes its context owns.
    unsafe {
        let value = mlir_sys::mlirStringAttrGetValue(string.to_raw());
        copy(value.data.cast(), value.length)
    }
}

/// The stored elements of integers or floats that take `width` bytes each.
pub fn dense_bytes(attribute: Attribute, width: usize) -> Option<Vec<u8>> {
    let dense = DenseElementsAttribute::try_from(attribute).ok()?;
    let count = if dense.is_splat() { 1 } else { dense.len() };
    // SAFETY: MLIR stores `count` elements of whole bytes side by side, and its context owns them.
    Some(unsafe { copy(dense.raw_data(), count * width) })
}
