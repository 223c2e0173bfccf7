//! The MLIR library through the few functions of its C API that we need, for a build without LLVM.
//!
//! A module comes out as the generic form that MLIR prints. Nothing is freed: the worker's exit frees
//! all of MLIR at once, so every handle here stays valid.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::c_void;

use super::diagnostics::Diagnostic;
use super::library::{Library, WalkedOp};
use crate::stablehlo::generic;
use crate::stablehlo::input::{Input, Position};
use crate::stablehlo::tree::MlirModule;
use crate::support::error::Result;

/// Each of MLIR's handles is a struct of one pointer, which C passes as that pointer.
type Handle = *mut c_void;
/// `MlirLogicalResult`: 0 is a failure.
type Success = i8;
type Append = unsafe extern "C" fn(StringRef, *mut c_void);

#[repr(C)]
#[derive(Clone, Copy)]
struct StringRef {
    data: *const u8,
    length: usize,
}

macro_rules! c_api {
    ($(fn $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        struct Api {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Api {
            fn load(library: &Library) -> Result<Self> {
                // SAFETY: each field has the type that MLIR's headers give the function of its name.
                unsafe { Ok(Self { $($name: library.function(stringify!($name))?,)* }) }
            }
        }
    };
}

c_api! {
    fn mlirDialectRegistryCreate() -> Handle;
    fn mlirContextCreateWithRegistry(Handle, bool) -> Handle;
    fn mlirContextSetAllowUnregisteredDialects(Handle, bool);
    fn mlirContextIsRegisteredOperation(Handle, StringRef) -> bool;
    fn mlirContextAttachDiagnosticHandler(Handle, unsafe extern "C" fn(Handle, *mut c_void) -> Success, *mut c_void, *const c_void) -> u64;
    fn mlirDiagnosticGetSeverity(Handle) -> u32;
    fn mlirDiagnosticPrint(Handle, Append, *mut c_void);
    fn mlirDiagnosticGetLocation(Handle) -> Handle;
    fn mlirDiagnosticGetNumNotes(Handle) -> isize;
    fn mlirDiagnosticGetNote(Handle, isize) -> Handle;
    fn mlirIdentifierStr(Handle) -> StringRef;
    fn mlirLocationIsAFileLineColRange(Handle) -> bool;
    fn mlirLocationFileLineColRangeGetFilename(Handle) -> Handle;
    fn mlirLocationFileLineColRangeGetStartLine(Handle) -> i32;
    fn mlirLocationFileLineColRangeGetStartColumn(Handle) -> i32;
    fn mlirModuleCreateParse(Handle, StringRef) -> Handle;
    fn mlirModuleGetOperation(Handle) -> Handle;
    fn mlirPassManagerCreate(Handle) -> Handle;
    fn mlirPassManagerGetAsOpPassManager(Handle) -> Handle;
    fn mlirOpPassManagerAddPipeline(Handle, StringRef, Append, *mut c_void) -> Success;
    fn mlirPassManagerRunOnOp(Handle, Handle) -> Success;
    fn mlirOpPrintingFlagsCreate() -> Handle;
    fn mlirOpPrintingFlagsEnableDebugInfo(Handle, bool, bool);
    fn mlirOpPrintingFlagsPrintGenericOpForm(Handle);
    fn mlirOperationPrintWithFlags(Handle, Handle, Append, *mut c_void);
    fn mlirBytecodeWriterConfigCreate() -> Handle;
    fn mlirBytecodeWriterConfigDesiredEmitVersion(Handle, i64);
    fn mlirOperationWriteBytecodeWithConfig(Handle, Handle, Append, *mut c_void) -> Success;
    fn mlirOperationWalk(Handle, unsafe extern "C" fn(Handle, *mut c_void) -> u32, *mut c_void, u32);
    fn mlirOperationGetName(Handle) -> Handle;
    fn mlirOperationGetLocation(Handle) -> Handle;
    fn mlirOperationGetParentOperation(Handle) -> Handle;
    fn mlirOperationGetNumResults(Handle) -> isize;
}

/// What the handler of diagnostics shares with the context.
struct Shared {
    api: Api,
    context: Handle,
    errors: RefCell<Vec<Diagnostic>>,
}

pub struct Context(&'static Shared);

pub struct Passes(Handle);

pub struct Module {
    shared: &'static Shared,
    operation: Handle,
}

impl Context {
    pub fn new(library: Library) -> Result<Self> {
        unsafe extern "C" fn keep_error(diagnostic: Handle, shared: *mut c_void) -> Success {
            const ERROR: u32 = 0;
            // SAFETY: `shared` is leaked below, the context has no threads, and the diagnostic is alive.
            unsafe {
                let shared = &*shared.cast::<Shared>();
                let is_error = (shared.api.mlirDiagnosticGetSeverity)(diagnostic) == ERROR;
                if is_error {
                    shared.errors.borrow_mut().push(shared.api.copy(diagnostic));
                }
                is_error.into()
            }
        }
        let api = Api::load(&library)?;
        // SAFETY: each handle comes from the call before.
        unsafe {
            let registry = (api.mlirDialectRegistryCreate)();
            library.register(registry)?;
            // Threads cost more to start than they save, and would reorder diagnostics.
            let context = (api.mlirContextCreateWithRegistry)(registry, false);
            (api.mlirContextSetAllowUnregisteredDialects)(context, true);
            let errors = RefCell::default();
            let shared: &Shared = Box::leak(Box::new(Shared {
                api,
                context,
                errors,
            }));
            let data = std::ptr::from_ref(shared).cast_mut().cast();
            (shared.api.mlirContextAttachDiagnosticHandler)(
                context,
                keep_error,
                data,
                std::ptr::null(),
            );
            Ok(Self(shared))
        }
    }

    /// All that MLIR has reported since the last call.
    pub fn take_errors(&self) -> Vec<Diagnostic> {
        self.0.errors.take()
    }

    /// Parses and verifies text or bytecode.
    pub fn parse(&self, bytes: &[u8]) -> Option<Module> {
        let Shared { api, context, .. } = self.0;
        // SAFETY: the text is never freed, and a module that is not null is valid.
        unsafe {
            let module = (api.mlirModuleCreateParse)(*context, StringRef::leaked(bytes));
            (!module.is_null()).then(|| Module {
                shared: self.0,
                operation: (api.mlirModuleGetOperation)(module),
            })
        }
    }

    /// The passes of a textual pipeline, or MLIR's complaint.
    pub fn passes(&self, pipeline: &str) -> Result<Passes, String> {
        let Shared { api, context, .. } = self.0;
        let pipeline = StringRef::leaked(pipeline.as_bytes());
        // SAFETY: each handle comes from the call before.
        unsafe {
            let manager = (api.mlirPassManagerCreate)(*context);
            let nested = (api.mlirPassManagerGetAsOpPassManager)(manager);
            match collect(|append, to| {
                (api.mlirOpPassManagerAddPipeline)(nested, pipeline, append, to)
            }) {
                (0, complaint) => Err(lossy(complaint)),
                _ => Ok(Passes(manager)),
            }
        }
    }
}

impl Module {
    /// Says whether every pass succeeded.
    pub fn run(&mut self, passes: &Passes) -> bool {
        // SAFETY: a worker has one context, to which both handles belong.
        unsafe { (self.shared.api.mlirPassManagerRunOnOp)(passes.0, self.operation) != 0 }
    }

    pub fn text(&self, with_locations: bool) -> String {
        self.print(with_locations, false)
    }

    pub fn to_tree(&self, input: &Input) -> Result<MlirModule> {
        generic::read(&self.print(true, true), input)
    }

    fn print(&self, with_locations: bool, is_generic: bool) -> String {
        let api = &self.shared.api;
        // SAFETY: the flags come from the first call.
        unsafe {
            let flags = (api.mlirOpPrintingFlagsCreate)();
            (api.mlirOpPrintingFlagsEnableDebugInfo)(flags, with_locations, false);
            if is_generic {
                (api.mlirOpPrintingFlagsPrintGenericOpForm)(flags);
            }
            lossy(
                collect(|append, to| {
                    (api.mlirOperationPrintWithFlags)(self.operation, flags, append, to)
                })
                .1,
            )
        }
    }

    /// `None` when the format `version` cannot hold the module.
    pub fn bytecode(&self, version: i64) -> Option<Vec<u8>> {
        let api = &self.shared.api;
        // SAFETY: the configuration comes from the first call.
        let (written, bytes) = unsafe {
            let config = (api.mlirBytecodeWriterConfigCreate)();
            (api.mlirBytecodeWriterConfigDesiredEmitVersion)(config, version);
            collect(|append, to| {
                (api.mlirOperationWriteBytecodeWithConfig)(self.operation, config, append, to)
            })
        };
        (written != 0).then_some(bytes)
    }

    /// Visits each op, and then the ops inside it if `visit` returns true.
    pub fn walk(&self, visit: &mut dyn FnMut(WalkedOp) -> bool) {
        type Walk<'w> = (&'w Module, &'w mut dyn FnMut(WalkedOp) -> bool);
        const PRE_ORDER: u32 = 0;
        unsafe extern "C" fn step(op: Handle, walk: *mut c_void) -> u32 {
            const ADVANCE: u32 = 0;
            const SKIP: u32 = 2;
            // SAFETY: `walk` is the pair below, and MLIR passes an op of its module.
            let goes_inside = unsafe {
                let (module, visit) = &mut *walk.cast::<Walk>();
                let Shared { api, context, .. } = module.shared;
                let name = (api.mlirIdentifierStr)((api.mlirOperationGetName)(op));
                visit(WalkedOp {
                    name: lossy(name.bytes().to_vec()),
                    position: api.position((api.mlirOperationGetLocation)(op)),
                    is_top_level: (api.mlirOperationGetParentOperation)(op) == module.operation,
                    has_results: (api.mlirOperationGetNumResults)(op) > 0,
                    is_registered: (api.mlirContextIsRegisteredOperation)(*context, name),
                })
            };
            if goes_inside { ADVANCE } else { SKIP }
        }
        let mut walk: Walk = (self, visit);
        // SAFETY: `walk` outlives the call.
        unsafe {
            (self.shared.api.mlirOperationWalk)(
                self.operation,
                step,
                (&raw mut walk).cast(),
                PRE_ORDER,
            )
        }
    }
}

impl Api {
    /// # Safety
    /// The diagnostic is alive.
    unsafe fn copy(&self, diagnostic: Handle) -> Diagnostic {
        // SAFETY: so are its location and its notes.
        unsafe {
            let notes = 0..(self.mlirDiagnosticGetNumNotes)(diagnostic);
            Diagnostic {
                message: lossy(
                    collect(|append, to| (self.mlirDiagnosticPrint)(diagnostic, append, to)).1,
                ),
                position: self.position((self.mlirDiagnosticGetLocation)(diagnostic)),
                notes: notes
                    .map(|index| self.copy((self.mlirDiagnosticGetNote)(diagnostic, index)))
                    .collect(),
            }
        }
    }

    /// Where a location lies in the text that was parsed, which has no file name.
    ///
    /// # Safety
    /// `location` is an `MlirLocation`.
    unsafe fn position(&self, location: Handle) -> Option<Position> {
        // SAFETY: the location's kind is checked before its parts are read.
        unsafe {
            if !(self.mlirLocationIsAFileLineColRange)(location) {
                return None;
            }
            let file =
                (self.mlirIdentifierStr)((self.mlirLocationFileLineColRangeGetFilename)(location));
            matches!(file.bytes(), b"" | b"-").then(|| {
                (
                    (self.mlirLocationFileLineColRangeGetStartLine)(location) as usize,
                    (self.mlirLocationFileLineColRangeGetStartColumn)(location) as usize,
                )
            })
        }
    }
}

impl StringRef {
    /// MLIR's lexer reads the byte after the end, and a module may keep pointing into its bytecode.
    fn leaked(bytes: &[u8]) -> Self {
        Self {
            data: [bytes, &[0]].concat().leak().as_ptr(),
            length: bytes.len(),
        }
    }

    /// # Safety
    /// The string is still alive.
    unsafe fn bytes(&self) -> &[u8] {
        match self.length {
            0 => &[],
            // SAFETY: the caller's promise; only an empty string may be null.
            length => unsafe { std::slice::from_raw_parts(self.data, length) },
        }
    }
}

/// Gathers what a call hands to its string callback.
fn collect<T>(call: impl FnOnce(Append, *mut c_void) -> T) -> (T, Vec<u8>) {
    unsafe extern "C" fn append(part: StringRef, bytes: *mut c_void) {
        // SAFETY: `bytes` is the vector below, and MLIR passes a valid string.
        unsafe { (*bytes.cast::<Vec<u8>>()).extend(part.bytes()) }
    }
    let mut bytes = Vec::<u8>::new();
    (call(append, (&raw mut bytes).cast()), bytes)
}

fn lossy(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}
