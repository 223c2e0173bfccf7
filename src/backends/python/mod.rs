//! The user's Python, running inside this process, so that arrays and kernels cross with no copy.
//!
//! Invariant: only a worker comes here, and it holds one Python for the rest of its life.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::{Mutex, OnceLock, PoisonError};

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::components::{self, Jaxlib, Python};
use crate::support::error::{Error, Result};
use crate::tensor::Tensor;

type Object = *mut c_void;

/// The start of a `Py_buffer`, and room for the rest.
#[repr(C)]
struct View {
    data: *const u8,
    owner: Object,
    length: isize,
    rest: [usize; 8],
}

/// Declares the functions of Python's stable ABI that are used.
macro_rules! functions {
    ($($field:ident = $name:literal ($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        struct Functions {
            $($field: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Functions {
            /// # Safety
            /// `library` must be a libpython that is never closed.
            unsafe fn find(library: &Library) -> Result<Self, libloading::Error> {
                // SAFETY: these are the types that the stable ABI gives them.
                unsafe { Ok(Self { $($field: *library.get($name)?,)* }) }
            }
        }
    };
}

functions! {
    set_program_name = "Py_SetProgramName"(*const u32);
    initialize = "Py_InitializeEx"(c_int);
    save_thread = "PyEval_SaveThread"() -> Object;
    lock = "PyGILState_Ensure"() -> c_int;
    unlock = "PyGILState_Release"(c_int);
    run = "PyRun_SimpleStringFlags"(*const c_char, Object) -> c_int;
    module = "PyImport_AddModule"(*const c_char) -> Object;
    attribute = "PyObject_GetAttrString"(Object, *const c_char) -> Object;
    call = "PyObject_CallObject"(Object, Object) -> Object;
    new_tuple = "PyTuple_New"(isize) -> Object;
    set_item = "PyTuple_SetItem"(Object, isize, Object) -> c_int;
    item = "PyTuple_GetItem"(Object, isize) -> Object;
    tuple_size = "PyTuple_Size"(Object) -> isize;
    new_bytes = "PyBytes_FromStringAndSize"(*const u8, isize) -> Object;
    new_memory_view = "PyMemoryView_FromMemory"(*const u8, isize, c_int) -> Object;
    view = "PyObject_GetBuffer"(Object, *mut View, c_int) -> c_int;
    release_view = "PyBuffer_Release"(*mut View);
    release = "Py_DecRef"(Object);
    print_error = "PyErr_Print"();
}

pub struct Interpreter {
    pub executable: PathBuf,
    functions: Functions,
    defined: Mutex<BTreeSet<&'static str>>,
    /// Python may keep a view of one for as long as it likes.
    lent: Mutex<Vec<Tensor>>,
}

/// Binary data for a call.
pub enum Blob<'a> {
    Copied(&'a [u8]),
    /// Python sees the array's own memory, and cannot write it.
    Lent(&'a Tensor),
}

static RUNNING: OnceLock<Result<Interpreter>> = OnceLock::new();

impl Interpreter {
    /// The one that runs already, else the active Python.
    pub fn any() -> Result<&'static Self> {
        let start = || Self::start(&Python::describe(&components::python_command(), None)?);
        RUNNING.get_or_init(start).as_ref().map_err(Clone::clone)
    }

    /// That of a jaxlib, with the module `xlatool_releases` in it.
    pub fn with_jaxlib(jaxlib: &Jaxlib) -> Result<&'static Self> {
        let running = RUNNING
            .get_or_init(|| Self::start(&jaxlib.python))
            .as_ref()
            .map_err(Clone::clone)?;
        let undrivable = |error: Error| {
            Error::environment(format!(
                "cannot drive jaxlib {}: {}",
                jaxlib.version,
                error.message()
            ))
            .with_help("check that it imports in its Python, or name another release")
        };
        running
            .define("xlatool_releases", include_str!("releases.py"))
            .map_err(undrivable)?;
        Ok(running)
    }

    fn start(python: &Python) -> Result<Self> {
        const GATE: &str = include_str!("gate.py");
        let unusable = |why: String| {
            Error::environment(format!(
                "cannot run {} inside xlatool: {why}",
                python.executable.display()
            ))
            .with_help("install its libpython3.X.so, or name another Python in XLATOOL_PYTHON")
        };
        let path = python
            .library
            .as_ref()
            .ok_or_else(|| unusable("it has no shared library".to_owned()))?;
        let program: Vec<u32> = python
            .executable
            .to_string_lossy()
            .chars()
            .map(u32::from)
            .chain([0])
            .collect();
        let gate = CString::new(GATE).unwrap_or_default();
        // SAFETY: the library is Python's own and is never closed; it is global, since extension
        // modules expect its symbols in the process. The calls come in the order that Python asks
        // for, and the program's name, which leads it to its virtual environment, is leaked to
        // outlive it.
        let functions = unsafe {
            let library = Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL)
                .map_err(|error| unusable(error.to_string()))?;
            let functions = Functions::find(Box::leak(Box::new(library)))
                .map_err(|error| unusable(error.to_string()))?;
            (functions.set_program_name)(program.leak().as_ptr());
            (functions.initialize)(0);
            if (functions.run)(gate.as_ptr(), null_mut()) != 0 {
                return Err(unusable("it is broken; -v shows the traceback".to_owned()));
            }
            (functions.save_thread)();
            functions
        };
        let executable = python.executable.clone();
        let this = Self {
            executable,
            functions,
            defined: Mutex::default(),
            lent: Mutex::default(),
        };
        if let Some(site) = &python.first_site {
            this.call::<()>("__main__.search_first", json!({"site": site}), &[])?;
        }
        Ok(this)
    }

    /// Makes a module of `source`, unless that has been done.
    pub fn define(&self, name: &'static str, source: &str) -> Result<()> {
        let mut defined = self.defined.lock().unwrap_or_else(PoisonError::into_inner);
        if !defined.contains(name) {
            self.call::<()>(
                "__main__.define",
                json!({"name": name, "source": source}),
                &[],
            )?;
            defined.insert(name);
        }
        Ok(())
    }

    /// Calls `module.function` with the blobs, and with an object's entries as keywords. An
    /// exception is an error.
    pub fn call<T: DeserializeOwned>(
        &self,
        function: &str,
        keywords: Value,
        blobs: &[Blob<'_>],
    ) -> Result<T> {
        self.call_with(function, keywords, blobs, |answer, _| Ok(answer))
    }

    /// For a function that gives bytes.
    pub fn call_for_bytes(
        &self,
        function: &str,
        keywords: Value,
        blobs: &[Blob<'_>],
    ) -> Result<Vec<u8>> {
        self.call_with(function, keywords, blobs, |(), bytes| Ok(bytes.to_vec()))
    }

    /// `read` gets the function's answer, and the bytes that came with it.
    pub fn call_with<A: DeserializeOwned, T>(
        &self,
        function: &str,
        keywords: Value,
        blobs: &[Blob<'_>],
        read: impl FnOnce(A, &[u8]) -> Result<T>,
    ) -> Result<T> {
        let request = json!([function, keywords]).to_string();
        let unreadable =
            |why: String| Error::environment(format!("Python gave no answer to {function}: {why}"));
        let answer = |answer: &[u8], bytes: &[u8]| {
            let answer: Result<A, String> =
                serde_json::from_slice(answer).map_err(|error| unreadable(error.to_string()))?;
            read(answer.map_err(Error::input)?, bytes)
        };
        self.through_gate(request.as_bytes(), blobs, answer)
            .unwrap_or_else(|| Err(unreadable("-v shows the traceback".to_owned())))
    }

    /// Calls `gate` of `gate.py`, which gives a pair of byte buffers.
    fn through_gate<T>(
        &self,
        request: &[u8],
        blobs: &[Blob<'_>],
        read: impl FnOnce(&[u8], &[u8]) -> T,
    ) -> Option<T> {
        const READ_ONLY: c_int = 0x100;
        const CONTIGUOUS_BYTES: c_int = 0;
        let python = &self.functions;
        let request = Blob::Copied(request);
        // SAFETY: the interpreter's lock is held throughout. The tuple takes over its items, each
        // object that we own is released once, a lent array stays in `lent` for good, and the views
        // outlive `read`.
        unsafe {
            let state = (python.lock)();
            let arguments = (python.new_tuple)(1 + blobs.len() as isize);
            for (index, blob) in (0..).zip(std::iter::once(&request).chain(blobs)) {
                let object = match *blob {
                    Blob::Copied(bytes) => (python.new_bytes)(bytes.as_ptr(), bytes.len() as isize),
                    Blob::Lent(tensor) => {
                        self.lent
                            .lock()
                            .unwrap_or_else(PoisonError::into_inner)
                            .push(tensor.clone());
                        (python.new_memory_view)(
                            tensor.bytes().as_ptr(),
                            tensor.bytes().len() as isize,
                            READ_ONLY,
                        )
                    }
                };
                (python.set_item)(arguments, index, object);
            }
            let gate = (python.attribute)((python.module)(c"__main__".as_ptr()), c"gate".as_ptr());
            let pair = (python.call)(gate, arguments);
            let mut views: [View; 2] = std::mem::zeroed();
            let is_pair = !pair.is_null() && (python.tuple_size)(pair) == 2;
            let is_viewed = is_pair
                && (0..).zip(&mut views).all(|(index, view)| {
                    (python.view)((python.item)(pair, index), view, CONTIGUOUS_BYTES) == 0
                });
            let bytes = |view: &View| match view.length {
                0 => &[][..],
                length => std::slice::from_raw_parts(view.data, length as usize),
            };
            let answer = is_viewed.then(|| read(bytes(&views[0]), bytes(&views[1])));
            if !is_viewed {
                (python.print_error)();
            }
            views
                .iter_mut()
                .for_each(|view| (python.release_view)(view));
            [pair, gate, arguments]
                .into_iter()
                .for_each(|object| (python.release)(object));
            (python.unlock)(state);
            answer
        }
    }
}
