//! Finds each kernel's address, and wraps it in a typed handler.

use std::time::Duration;

use serde_json::json;

use super::{
    CALLBACK, Kernels, Need, Needs, Purpose, SKIPPED, checks, jax_kernels, python, recording,
};
use crate::backends::{Description, FfiHandler, Kernel};
use crate::customcall::ffi::abi::{Bundle, RawKernel};
use crate::customcall::ffi::handler;
use crate::customcall::ffi::library::Library;
use crate::customcall::manifest::{FilePath, KernelOrigin};
use crate::customcall::{Platform, VERSIONS, cuda};
use crate::hlo::ApiVersion;
use crate::support::error::{Error, Result};
use crate::worker;

/// A target, and code for it that stays valid for the life of the process.
pub struct Handler {
    pub name: String,
    pub kernel: Kernel,
}

impl Kernels {
    /// Whether any of the kernels is loaded into the worker, where XLA must then run too.
    pub fn needs_handlers(&self, needs: &Needs, compiler: &Description) -> bool {
        let mut all = needs.0.iter();
        all.any(|(name, need)| self.in_jaxlib(name, need, compiler).is_none())
    }

    /// What jaxlib's CPU client provides by itself.
    fn in_jaxlib(&self, name: &str, need: &Need, compiler: &Description) -> Option<Kernel> {
        compiler.jaxlib_kernels.as_ref()?;
        match &need.jaxlib_module {
            Some(module) => Some(Kernel::OfJaxlib(module.clone())),
            None => self.stub_fails(name).map(|fails| Kernel::Stub { fails }),
        }
    }

    /// `None` for a target that needs real code.
    fn stub_fails(&self, name: &str) -> Option<bool> {
        let fails = name.starts_with(CALLBACK);
        (fails || name == SKIPPED || self.purpose != Purpose::Running).then_some(fails)
    }

    /// Reports all that is missing at once, with labels in the prepared program's source.
    pub fn load(&self, needs: &Needs, compiler: &Description) -> Result<Vec<Handler>> {
        // A mistaken --load is an error even when the program needs nothing from it.
        let libraries = self.open_libraries()?;
        let mut handlers = Vec::new();
        let mut errors = Vec::<Error>::new();
        for (name, need) in &needs.0 {
            let handler = || {
                self.handler(name, need, Platform::of(compiler), &libraries)
                    .map(Kernel::Handler)
            };
            match self
                .in_jaxlib(name, need, compiler)
                .map_or_else(handler, Ok)
            {
                Ok(kernel) => handlers.push(Handler {
                    name: name.clone(),
                    kernel,
                }),
                Err(error)
                    if errors
                        .iter()
                        .any(|earlier| earlier.message() == error.message()) => {}
                Err(error) => errors.push(match (&need.span, error.file()) {
                    (Some(span), None) => error.with_label(span.clone(), "called here"),
                    _ => error,
                }),
            }
        }
        Error::all(errors).map(|()| handlers)
    }

    fn handler(
        &self,
        name: &str,
        need: &Need,
        platform: Platform,
        libraries: &[Library],
    ) -> Result<FfiHandler> {
        let target = self.manifest.target(name);
        let owned = name.to_owned();
        let command_buffer =
            platform == Platform::Gpu && target.is_some_and(|target| target.command_buffer);
        if let Some(fails) = self.stub_fails(name) {
            return handler::native(platform, false, None, move |_| match fails {
                true => Err(Error::input(&owned)),
                false => Ok(()),
            });
        }
        let Some(number) = need.version else {
            return handler::native(platform, false, None, move |frame| {
                checks::run(&owned, frame)
            });
        };
        if let Some(KernelOrigin::Cuda(kernel)) = self.manifest.origin(name, platform) {
            let launcher =
                cuda::Launcher::new(name, kernel).map_err(|error| match error.file() {
                    Some(_) => error,
                    None => self.manifest.blame_target(error, name, &["gpu"]),
                })?;
            return handler::native(platform, command_buffer, None, move |frame| {
                launcher.launch(frame)
            });
        }
        let version = VERSIONS
            .into_iter()
            .find(|version| version.number() == number)
            .unwrap_or(ApiVersion::TypedFfi);
        let Bundle { execute, earlier } = self.find(name, platform, libraries)?;
        let earlier = match version {
            ApiVersion::TypedFfi => earlier,
            _ => earlier.map(|_| None),
        };
        let mut kernel = RawKernel::new(name, platform, version, execute);
        kernel.flat_tuples = target.is_some_and(|target| target.flat_tuples);
        kernel.command_buffer = command_buffer;
        let handler = handler::for_kernel(kernel, earlier)?;
        match self.recording.clone() {
            Some(folder) => handler::native(platform, false, Some(handler), move |frame| {
                recording::record(&folder, &owned, frame)
            }),
            None => Ok(handler),
        }
    }

    fn open_libraries(&self) -> Result<Vec<Library>> {
        self.libraries
            .iter()
            .map(|path| Library::open(path))
            .collect()
    }

    /// The address of one kernel.
    pub(crate) fn address(&self, name: &str, platform: Platform) -> Result<Bundle> {
        self.find(name, platform, &self.open_libraries()?)
    }

    /// Whether a typed handler has stages before `execute`. One that does not load has none.
    pub fn has_stages(&self, name: &str, platform: Platform, timeout: Duration) -> bool {
        let ask = || {
            Ok(self
                .address(name, platform)?
                .earlier
                .iter()
                .any(Option::is_some))
        };
        self.may_have(name, platform) && worker::isolate(Some(timeout), ask).unwrap_or(false)
    }

    fn find(&self, name: &str, platform: Platform, libraries: &[Library]) -> Result<Bundle> {
        worker::stage(format!("loading the kernel of {name}"));
        let symbol = match self.manifest.origin(name, platform) {
            Some(KernelOrigin::Symbol {
                library: Some(library),
                symbol,
            }) => {
                return self.in_library(name, platform, library, symbol);
            }
            Some(KernelOrigin::Python(origin)) => {
                let request = serde_json::to_value(origin)
                    .map_err(|error| Error::input(error.to_string()))?;
                let answer = python::find(&[request], platform)?
                    .pop()
                    .unwrap_or(Ok(None));
                let help = "check `python`, `path` and `capsule`, and that XLATOOL_PYTHON is the \
                            Python that the module was built for";
                let blame = |why| {
                    self.manifest.blame_target(
                        Error::input(why).with_help(help),
                        name,
                        &[platform.name(), "python"],
                    )
                };
                return answer
                    .map_err(blame)?
                    .ok_or_else(|| self.missing(name, platform));
            }
            Some(KernelOrigin::Symbol {
                library: None,
                symbol,
            }) => symbol,
            _ => name,
        };
        if let Some(function) = libraries
            .iter()
            .find_map(|library| Some(library.bundle(symbol, library.own_symbol(symbol)?)))
        {
            return Ok(function);
        }
        let requests: Vec<_> = self
            .python_modules
            .iter()
            .map(|module| json!({"module": module, "key": symbol}))
            .collect();
        for answer in python::find(&requests, platform)? {
            let help = "--load py:MODULE takes a module with `registrations()`, in the Python of \
                        XLATOOL_PYTHON or the PATH";
            if let Some(function) = answer.map_err(|why| Error::input(why).with_help(help))? {
                return Ok(function);
            }
        }
        match jax_kernels::modules(symbol, platform).as_slice() {
            [] => Err(self.missing(name, platform)),
            modules => jax_kernels::load(symbol, modules, platform),
        }
    }

    fn in_library(
        &self,
        name: &str,
        platform: Platform,
        library: &FilePath,
        symbol: &str,
    ) -> Result<Bundle> {
        let blame = |error, key| {
            self.manifest
                .blame_target(error, name, &[platform.name(), key])
        };
        let opened = Library::open(&library.path).map_err(|error| blame(error, "library"))?;
        opened
            .symbol(symbol)
            .map(|execute| opened.bundle(symbol, execute))
            .ok_or_else(|| {
                let error = Error::input(format!(
                    "there is no symbol `{symbol}` in {}",
                    library.path.display()
                ))
                .with_help(
                    "`nm -D` lists a library's symbols; a C++ kernel must be declared extern \"C\"",
                );
                blame(error, "symbol")
            })
    }

    /// Checks in a worker that the manifest's libraries load and hold these kernels. Gives those
    /// that are not built yet.
    pub fn check_libraries(&self, kernels: &[(&str, Platform)]) -> Result<Vec<&std::path::Path>> {
        let in_library =
            |&(name, platform): &(_, Platform)| match self.manifest.origin(name, platform)? {
                KernelOrigin::Symbol {
                    library: Some(library),
                    symbol,
                } => Some((name, platform, library, symbol)),
                _ => None,
            };
        let (built, absent): (Vec<_>, Vec<_>) = kernels
            .iter()
            .filter_map(in_library)
            .partition(|(_, _, library, _)| library.path.exists());
        if !built.is_empty() {
            worker::isolate(None, || {
                let found = built.iter().map(|&(name, platform, library, symbol)| {
                    self.in_library(name, platform, library, symbol)
                });
                let mut errors: Vec<Error> = found.filter_map(Result::err).collect();
                errors.dedup_by(|a, b| a.message() == b.message());
                Error::all(errors)
            })?;
        }
        let mut absent: Vec<_> = absent
            .into_iter()
            .map(|(_, _, library, _)| &*library.path)
            .collect();
        absent.sort();
        absent.dedup();
        Ok(absent)
    }
}
