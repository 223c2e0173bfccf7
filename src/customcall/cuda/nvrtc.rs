//! NVIDIA's run-time compiler. cudarc's loader knows neither CUDA 13's file name nor pip's folders,
//! so this one finds it.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use cudarc::nvrtc::sys::nvrtcProgram as Program;

use crate::components::{self, Component};
use crate::customcall::ffi::library::Library;
use crate::support::error::{Error, Result};

pub struct Nvrtc {
    library: Library,
    include_folders: Vec<PathBuf>,
}

pub struct Compiled {
    pub ptx: String,
    /// Empty when the options ask for a virtual architecture.
    pub cubin: Vec<u8>,
    /// The entry's mangled name.
    pub entry: String,
}

impl Nvrtc {
    /// The one beside the CUDA plugin, else a toolkit's.
    pub fn load() -> Result<Self> {
        let plugin = components::find_any(&[Component::Cuda13, Component::Cuda12])?;
        let mut folders = plugin
            .map(|plugin| components::nvidia_library_folders(&plugin.path))
            .unwrap_or_default();
        let toolkits = ["CUDA_HOME", "CUDA_PATH"]
            .into_iter()
            .filter_map(std::env::var_os)
            .chain(["/usr/local/cuda".into()]);
        folders.extend(toolkits.map(|toolkit| Path::new(&toolkit).join("lib64")));
        let include_folders = folders
            .iter()
            .map(|folder| folder.with_file_name("include"))
            .filter(|folder| folder.is_dir())
            .collect();
        // The empty path leaves the search to the system.
        for folder in folders.iter().chain([&PathBuf::new()]) {
            let mut names = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"].into_iter();
            if let Some(library) = names.find_map(|name| Library::open(&folder.join(name)).ok()) {
                // NVRTC asks for these by name, which finds them once they are loaded.
                let files = folder.read_dir().into_iter().flatten().flatten();
                for builtins in files.filter(|file| {
                    file.file_name()
                        .to_string_lossy()
                        .starts_with("libnvrtc-builtins.so.")
                }) {
                    Library::open(&builtins.path())?;
                }
                return Ok(Self {
                    library,
                    include_folders,
                });
            }
        }
        Err(
            Error::environment("a .cu kernel needs NVRTC (libnvrtc.so), which is not installed")
                .with_help("run `xlatool setup cuda13`, or give the kernel as `ptx`"),
        )
    }

    pub fn include_folders(&self) -> &[PathBuf] {
        &self.include_folders
    }

    pub fn version(&self) -> (c_int, c_int) {
        let mut version = (0, 0);
        // SAFETY: this is the function's signature, and it writes two integers.
        unsafe {
            if let Ok(get) = self
                .library
                .function::<unsafe extern "C" fn(&mut c_int, &mut c_int) -> c_int>("nvrtcVersion")
            {
                get(&mut version.0, &mut version.1);
            }
        }
        version
    }

    /// The inner error is the compiler's log.
    pub fn compile(
        &self,
        text: &str,
        path: &Path,
        entry: &str,
        options: &[String],
    ) -> Result<Result<Compiled, String>> {
        type Text = *const c_char;
        let c_string = |text: &str| {
            CString::new(text)
                .map_err(|_| Error::input(format!("{} or its options hold a NUL", path.display())))
        };
        let text = c_string(text)?;
        let name = c_string(&path.to_string_lossy())?;
        let entry = c_string(entry)?;
        let options: Vec<CString> = options
            .iter()
            .map(|option| c_string(option))
            .collect::<Result<_>>()?;
        let options: Vec<Text> = options.iter().map(|option| option.as_ptr()).collect();
        let library = &self.library;
        let mut program = null_mut();
        let mut lowered = null();
        // SAFETY: the signatures are NVRTC's, the strings outlive the calls, and the program is
        // destroyed last.
        unsafe {
            let create: unsafe extern "C" fn(
                &mut Program,
                Text,
                Text,
                c_int,
                *const Text,
                *const Text,
            ) -> c_int = library.function("nvrtcCreateProgram")?;
            let add_name: unsafe extern "C" fn(Program, Text) -> c_int =
                library.function("nvrtcAddNameExpression")?;
            let compile: unsafe extern "C" fn(Program, c_int, *const Text) -> c_int =
                library.function("nvrtcCompileProgram")?;
            let lower: unsafe extern "C" fn(Program, Text, &mut Text) -> c_int =
                library.function("nvrtcGetLoweredName")?;
            let destroy: unsafe extern "C" fn(&mut Program) -> c_int =
                library.function("nvrtcDestroyProgram")?;
            if create(
                &mut program,
                text.as_ptr(),
                name.as_ptr(),
                0,
                null(),
                null(),
            ) != 0
            {
                return Err(Error::environment("NVRTC cannot start a compilation"));
            }
            let succeeded = add_name(program, entry.as_ptr()) == 0
                && compile(program, options.len() as c_int, options.as_ptr()) == 0
                && lower(program, entry.as_ptr(), &mut lowered) == 0;
            let as_text = |bytes: Vec<u8>| {
                String::from_utf8_lossy(&bytes)
                    .trim_end_matches('\0')
                    .to_owned()
            };
            let outcome = match succeeded {
                true => Ok(Compiled {
                    ptx: as_text(self.output(program, "PTX")?),
                    cubin: self.output(program, "CUBIN")?,
                    entry: CStr::from_ptr(lowered).to_string_lossy().into_owned(),
                }),
                false => Err(as_text(self.output(program, "ProgramLog")?)),
            };
            destroy(&mut program);
            Ok(outcome)
        }
    }

    /// # Safety
    /// `program` must be live.
    unsafe fn output(&self, program: Program, kind: &str) -> Result<Vec<u8>> {
        // SAFETY: each output has this pair of functions, and the second writes as many bytes as
        // the first says.
        unsafe {
            let measure: unsafe extern "C" fn(Program, &mut usize) -> c_int =
                self.library.function(&format!("nvrtcGet{kind}Size"))?;
            let copy: unsafe extern "C" fn(Program, *mut u8) -> c_int =
                self.library.function(&format!("nvrtcGet{kind}"))?;
            let mut size = 0;
            measure(program, &mut size);
            let mut bytes = vec![0; size];
            if size > 0 {
                copy(program, bytes.as_mut_ptr());
            }
            Ok(bytes)
        }
    }
}
