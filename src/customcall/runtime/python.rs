//! Takes kernels from Python extension modules, by running the user's Python inside this process.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::components;
use crate::customcall::Platform;
use crate::customcall::ffi::abi::Function;
use crate::customcall::ffi::library::Library;
use crate::customcall::trampolines::{LOADER, escaped_string};
use crate::support::error::{Error, Result};

const EMBEDDED: &str = include_str!("../python/embedded.py");

const DESCRIBE: &str = "import json, os, sys, sysconfig
get = sysconfig.get_config_var
names = [get('INSTSONAME'), 'libpython%s.so.1.0' % get('LDVERSION'), 'libpython%s.so' % get('LDVERSION')]
folders = [get('LIBDIR'), os.path.join(sys.base_prefix, 'lib'), get('LIBPL')]
paths = [os.path.join(folder, name) for folder in folders if folder for name in names if name and '.so' in name]
print(json.dumps({'executable': sys.executable, 'library': next(filter(os.path.exists, paths), None)}))";

#[derive(Deserialize)]
struct Installation {
    executable: String,
    library: Option<PathBuf>,
}

struct Interpreter {
    lock: unsafe extern "C" fn() -> c_int,
    unlock: unsafe extern "C" fn(c_int),
    run: unsafe extern "C" fn(*const c_char, *const c_void) -> c_int,
}

/// Answers each request of `python/embedded.py` with an address, with none, or with what went
/// wrong.
pub fn find(wanted: &[Value], platform: Platform) -> Result<Vec<Result<Option<Function>, String>>> {
    static INTERPRETER: OnceLock<Result<Interpreter>> = OnceLock::new();
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let interpreter = INTERPRETER
        .get_or_init(Interpreter::start)
        .as_ref()
        .map_err(Clone::clone)?;
    let failed = |error: std::io::Error| {
        Error::environment(format!("cannot exchange a file with Python: {error}"))
    };
    let file = tempfile::NamedTempFile::new().map_err(failed)?;
    std::fs::write(
        &file,
        json!({"wanted": wanted, "platform": platform}).to_string(),
    )
    .map_err(failed)?;
    interpreter.run(&format!(
        "sys.modules['xlatool_embedded'].answer({})",
        escaped_string(&file.path().to_string_lossy())
    ))?;
    let answers: Vec<Result<Option<usize>, String>> =
        serde_json::from_slice(&std::fs::read(&file).map_err(failed)?)
            .map_err(|error| failed(error.into()))?;
    // SAFETY: each is a capsule's pointer, and Python never unloads an extension module.
    let kernel =
        |address: usize| unsafe { Function::new(std::ptr::with_exposed_provenance_mut(address)) };
    Ok(answers
        .into_iter()
        .map(|answer| Ok(answer?.and_then(kernel)))
        .collect())
}

impl Interpreter {
    fn start() -> Result<Self> {
        let command = components::python_command();
        let unusable = |why: String| {
            Error::environment(format!("cannot load kernels from Python: {} {why}", command.display()))
                .with_help("set XLATOOL_PYTHON to a Python, 3.9 or newer, that has a shared library (libpython3.X.so)")
        };
        let output = Command::new(&command)
            .args(["-I", "-c", DESCRIBE])
            .stdin(Stdio::null())
            .output();
        let output = output.map_err(|error| unusable(format!("does not start: {error}")))?;
        let installation: Installation = serde_json::from_slice(&output.stdout).map_err(|_| {
            unusable(format!(
                "failed: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            ))
        })?;
        let path = installation
            .library
            .ok_or_else(|| unusable("has no shared library".to_owned()))?;
        // Extension modules expect Python's symbols in the process.
        let library =
            Library::open_global(&path).map_err(|error| unusable(error.message().to_owned()))?;
        let program: Vec<u32> = installation
            .executable
            .chars()
            .map(u32::from)
            .chain([0])
            .collect();
        // SAFETY: these are functions of Python's stable ABI, called in the order that it asks for.
        // The program's name, which leads Python to its virtual environment, is leaked to outlive
        // it.
        let interpreter = unsafe {
            library.function::<unsafe extern "C" fn(*const u32)>("Py_SetProgramName")?(
                program.leak().as_ptr(),
            );
            library.function::<unsafe extern "C" fn(c_int)>("Py_InitializeEx")?(0);
            library.function::<unsafe extern "C" fn() -> *mut c_void>("PyEval_SaveThread")?();
            Self {
                lock: library.function("PyGILState_Ensure")?,
                unlock: library.function("PyGILState_Release")?,
                run: library.function("PyRun_SimpleStringFlags")?,
            }
        };
        for (name, source) in [("xlatool_loader", LOADER), ("xlatool_embedded", EMBEDDED)] {
            let define = format!("sys.modules['{name}'] = module = types.ModuleType('{name}')");
            interpreter.run(&format!(
                "import sys, types\n{define}\nexec({}, vars(module))",
                escaped_string(source)
            ))?;
        }
        Ok(interpreter)
    }

    fn run(&self, code: &str) -> Result<()> {
        let code = CString::new(code).unwrap_or_default();
        // SAFETY: the interpreter is initialized, and its lock is held while the code runs.
        let status = unsafe {
            let state = (self.lock)();
            let status = (self.run)(code.as_ptr(), std::ptr::null());
            (self.unlock)(state);
            status
        };
        match status {
            0 => Ok(()),
            _ => Err(Error::environment("Python could not run the kernel loader")
                .with_help("it needs Python 3.9 or newer, with ctypes; -v shows the traceback")),
        }
    }
}
