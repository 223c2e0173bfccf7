//! The calls that pass strings. melior's take them for UTF-8 without NULs and never null, and
//! MLIR's are none of these.
#![allow(unsafe_code)]

use std::ffi::c_void;

use melior::Context;
use melior::ir::attribute::{Attribute, AttributeLike, DenseElementsAttribute, StringAttribute};
use melior::ir::bytecode_writer_config::BytecodeWriterConfig;
use melior::ir::operation::OperationPrintingFlags;
use melior::ir::{Identifier, Location, Module, Type, TypeLike};
use melior::pass::PassManager;
use mlir_sys::{MlirDiagnostic, MlirLogicalResult, MlirStringCallback, MlirStringRef};

use crate::stablehlo::input::Position;
use crate::stablehlo::mlir::diagnostics::Diagnostic;

fn reference(bytes: &[u8]) -> MlirStringRef {
    MlirStringRef {
        data: bytes.as_ptr().cast(),
        length: bytes.len(),
    }
}

/// # Safety
/// `data` points to `length` bytes, or `length` is 0.
unsafe fn copy(data: *const c_void, length: usize) -> Vec<u8> {
    if length == 0 {
        Vec::new()
    } else {
        // SAFETY: the caller's promise; an empty buffer may be null.
        unsafe { std::slice::from_raw_parts(data.cast(), length) }.to_vec()
    }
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

/// Gathers what a call hands to its string callback.
fn collect<T>(call: impl FnOnce(MlirStringCallback, *mut c_void) -> T) -> (T, Vec<u8>) {
    unsafe extern "C" fn append(part: MlirStringRef, bytes: *mut c_void) {
        // SAFETY: `bytes` is the vector below, and MLIR passes a valid string.
        unsafe { (*bytes.cast::<Vec<u8>>()).extend(copy(part.data.cast(), part.length)) }
    }
    let mut bytes = Vec::<u8>::new();
    (call(Some(append), (&raw mut bytes).cast()), bytes)
}

fn printed(print: impl FnOnce(MlirStringCallback, *mut c_void)) -> String {
    String::from_utf8(collect(print).1)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

pub fn module_text(module: &Module, with_locations: bool) -> String {
    let flags = OperationPrintingFlags::new().enable_debug_info(with_locations, false);
    let op = module.as_operation().to_raw();
    // SAFETY: the module and the flags outlive the call.
    printed(|append, text| unsafe {
        mlir_sys::mlirOperationPrintWithFlags(op, flags.to_raw(), append, text)
    })
}

pub fn attribute_text(attribute: Attribute) -> String {
    // SAFETY: the attribute's context is alive.
    printed(|append, text| unsafe {
        mlir_sys::mlirAttributePrint(attribute.to_raw(), append, text)
    })
}

pub fn type_text(ty: Type) -> String {
    // SAFETY: the type's context is alive.
    printed(|append, text| unsafe { mlir_sys::mlirTypePrint(ty.to_raw(), append, text) })
}

pub fn identifier_text(identifier: Identifier) -> String {
    let name = identifier.as_string_ref().to_raw();
    // SAFETY: the identifier's context owns its bytes.
    String::from_utf8_lossy(&unsafe { copy(name.data.cast(), name.length) }).into_owned()
}

/// `None` when the format `version` cannot hold the module.
pub fn bytecode(module: &Module, version: i64) -> Option<Vec<u8>> {
    let op = module.as_operation().to_raw();
    let config = BytecodeWriterConfig::new();
    config.set_desired_emit_version(version);
    // SAFETY: the module and the configuration outlive the call.
    let write = |append, bytes| unsafe {
        mlir_sys::mlirOperationWriteBytecodeWithConfig(op, config.to_raw(), append, bytes)
    };
    let (written, bytes) = collect(write);
    (written.value != 0).then_some(bytes)
}

/// Appends the passes of a textual pipeline, or gives MLIR's complaint.
pub fn add_pipeline(manager: &PassManager, pipeline: &str) -> Result<(), String> {
    let manager = manager.as_operation_pass_manager().to_raw();
    let terminated = [pipeline.as_bytes(), &[0]].concat();
    let text = reference(&terminated[..pipeline.len()]);
    // SAFETY: the manager and the text outlive the call.
    let (added, message) = collect(|append, message| unsafe {
        mlir_sys::mlirOpPassManagerAddPipeline(manager, text, append, message)
    });
    if added.value != 0 {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&message).into_owned())
    }
}

/// Where a location lies in the text that was parsed, which has no file name.
pub fn position(location: Location) -> Option<Position> {
    let is_parsed = location.is_file_line_col_range()
        && matches!(
            &*identifier_text(location.file_line_col_range_filename()),
            "" | "-"
        );
    is_parsed.then(|| {
        (
            location.file_line_col_range_start_line(),
            location.file_line_col_range_start_column(),
        )
    })
}

/// Hands every error to `handle`. Warnings and remarks go to the worker's log.
pub fn on_error(context: &Context, handle: impl FnMut(Diagnostic) + 'static) {
    type Handler = Box<dyn FnMut(Diagnostic)>;
    unsafe fn report(diagnostic: MlirDiagnostic) -> Diagnostic {
        // SAFETY: the caller's diagnostic is alive, and so are its location and its notes.
        unsafe {
            let notes = 0..mlir_sys::mlirDiagnosticGetNumNotes(diagnostic);
            Diagnostic {
                message: printed(|append, text| {
                    mlir_sys::mlirDiagnosticPrint(diagnostic, append, text)
                }),
                position: position(Location::from_raw(mlir_sys::mlirDiagnosticGetLocation(
                    diagnostic,
                ))),
                notes: notes
                    .map(|index| report(mlir_sys::mlirDiagnosticGetNote(diagnostic, index)))
                    .collect(),
            }
        }
    }
    unsafe extern "C" fn call(
        diagnostic: MlirDiagnostic,
        handler: *mut c_void,
    ) -> MlirLogicalResult {
        // SAFETY: `handler` is the leaked box below, the context has no threads, and the diagnostic
        // is alive.
        unsafe {
            let is_error = mlir_sys::mlirDiagnosticGetSeverity(diagnostic)
                == mlir_sys::MlirDiagnosticSeverity_MlirDiagnosticError;
            if is_error {
                (*handler.cast::<Handler>())(report(diagnostic));
            }
            MlirLogicalResult {
                value: is_error.into(),
            }
        }
    }
    let handler = Box::into_raw(Box::<Handler>::new(Box::new(handle)));
    // SAFETY: the handler is never freed.
    unsafe {
        mlir_sys::mlirContextAttachDiagnosticHandler(
            context.to_raw(),
            Some(call),
            handler.cast(),
            None,
        )
    };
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
