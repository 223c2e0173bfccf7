//! A running backend, and the executables that it compiles or loads.
//!
//! Invariant: a [`Session`] exists only inside a worker.

pub mod cache;
mod fallback;
mod flags;
pub mod pass_log;
mod pass_names;
mod refusal;

use std::cell::RefCell;
use std::collections::HashSet;

use super::feed::host_channels;
use super::lower::{self, Input, Lowered};
use super::read::Program;
use super::read::stored::{ExecutableHeader, StoredExecutable};
use crate::backends::cluster::Reach;
use crate::backends::{
    Backend, CompileOptions, Description, Executable, Interface, Job, Machine, Traffic, XlaFlag,
};
use crate::customcall::Kernels;
use crate::support::error::{Error, Result};
use crate::worker;
use cache::{Cache, Key, Lookup};
pub(super) use fallback::{Shortcuts, with_fallbacks};
pub(super) use pass_names::check_pass_names;

/// What shapes a compilation besides the program.
#[derive(Clone, Default)]
pub struct BuildOptions {
    pub flags: Vec<XlaFlag>,
    pub kernels: Kernels,
    pub no_cache: bool,
    /// A cache of its own, in place of the user's.
    pub cache_folder: Option<std::path::PathBuf>,
    /// An optimized module is compiled anew, even where it could run as it is.
    pub reoptimize: bool,
}

impl BuildOptions {
    fn cache(&self) -> Result<Cache> {
        self.cache_folder
            .clone()
            .map_or_else(Cache::open, |folder| Ok(Cache::unlimited(folder)))
    }

    pub(super) fn lower<'p>(
        &self,
        program: &'p Program,
        compiler: &Description,
    ) -> Result<Lowered<'p>> {
        lower::lower(program, compiler, &self.kernels, self.reoptimize)
    }
}

pub(super) struct Session<'a> {
    pub backend: &'a dyn Backend,
    pub machine: Machine,
    pub shortcuts: &'a Shortcuts,
    registered: RefCell<HashSet<String>>,
}

pub(super) struct Built {
    pub executable: Box<dyn Executable>,
    /// The bytes that it was loaded from, unless it was compiled. A loaded executable serializes
    /// without its code.
    pub loaded_from: Option<Vec<u8>>,
    pub skipped_passes: bool,
    flags: Vec<XlaFlag>,
}

impl<'a> Session<'a> {
    /// With as many devices as the widest program spans.
    pub fn open(
        backend: &'a dyn Backend,
        devices: usize,
        shortcuts: &'a Shortcuts,
    ) -> Result<Self> {
        Ok(Self {
            backend,
            machine: backend.start(devices)?,
            shortcuts,
            registered: RefCell::default(),
        })
    }

    /// Loads the kernels that a program calls, and hands them to the backend.
    pub fn register(&self, lowered: &Lowered<'_>, kernels: &Kernels) -> Result<()> {
        let program = lowered.program;
        let platform = lower::platform(self.backend.describe());
        let mut handlers = Vec::new();
        if !lowered.needs.is_empty() {
            worker::stage("loading kernels");
            handlers = kernels
                .load(&lowered.needs, platform)
                .map_err(|error| error.in_source(&program.source))?;
        }
        if !program.outline.channels.is_empty() {
            handlers.extend(host_channels::handlers(platform)?);
        }
        handlers.retain(|handler| self.registered.borrow_mut().insert(handler.name.clone()));
        handlers
            .iter()
            .try_for_each(|handler| self.backend.register(&handler.name, handler.function))
    }

    /// Compiles a program, or loads it from the cache or from its own file.
    pub fn build(&self, lowered: &Lowered<'_>, choices: &BuildOptions) -> Result<Built> {
        let program = lowered.program;
        let outline = &lowered.program.outline;
        let mut options = CompileOptions::new(outline.grid);
        let loaded = match &lowered.input {
            Input::Job(job) => return self.compile_or_fetch(job, lowered, choices),
            _ if !choices.flags.is_empty() || choices.reoptimize => {
                let flag = if choices.reoptimize {
                    "--reoptimize"
                } else {
                    "--xla-flag"
                };
                let error = Error::usage(format!("{flag} cannot change a stored executable"));
                return Err(error.with_help("give it to `xlatool compile`"));
            }
            Input::Stored(stored) => {
                options.flags = flags::for_loading(&stored.header.flags);
                self.machine
                    .accept(&stored.header.made_for)
                    .and_then(|()| self.load(stored, &options, program))
            }
            Input::Bare(code) => self
                .backend
                .load(code, &options, outline, &Interface::plain(outline))
                .map(|executable| Built {
                    executable,
                    loaded_from: Some(code.to_vec()),
                    skipped_passes: false,
                    flags: Vec::new(),
                }),
        };
        loaded.map_err(|error| error.in_source(&program.source))
    }

    fn compile_or_fetch(
        &self,
        job: &Job,
        lowered: &Lowered<'_>,
        choices: &BuildOptions,
    ) -> Result<Built> {
        let program = lowered.program;
        let compiler = self.backend.describe();
        let settle =
            |job: &Job| flags::settle(job.options.clone(), program, compiler, &choices.flags);
        let options = settle(job)?;
        // The nodes of a cluster tune their kernels together, so all must compile.
        let is_shared = matches!(compiler.reach, Reach::Cluster(_));
        // Whoever asks for a dump needs the compiler to run.
        let mut cache = if choices.no_cache || is_shared || flags::asks_for_dump(&options) {
            None
        } else {
            Some(choices.cache()?)
        };
        let key = Key::of(
            &job.code,
            &options,
            &program.outline,
            &self.machine,
            &flags::environment_text(),
        );
        match cache.as_ref().map(|cache| cache.get(&key)) {
            Some(Lookup::Hit(stored)) => {
                self.shortcuts.use_cache(Some(&key));
                let options = CompileOptions {
                    flags: stored.header.flags.clone(),
                    ..options.clone()
                };
                if let Ok(built) = self.load(&stored, &options, program) {
                    return Ok(built);
                }
                self.shortcuts.use_cache(None);
            }
            Some(Lookup::Barred) => cache = None,
            Some(Lookup::Miss) | None => {}
        }

        if !is_shared && flags::shares_autotuning(&options.flags) {
            self.start_cudnn(&options.flags)?;
        }
        worker::stage(format!(
            "compiling {} for {}",
            program.outline.name, compiler.device
        ));
        let refused = |error: Error| refusal::explain(&error, job, compiler, lowered.source());
        let finished = match lower::finish(job, self.backend).map_err(refused)? {
            Some(finished) => Job {
                options: settle(&finished)?,
                ..finished
            },
            None => Job {
                options,
                ..job.clone()
            },
        };
        let skipped_passes = finished.options.skips_passes;
        // One node alone cannot try again.
        if skipped_passes && !is_shared {
            self.shortcuts.skip_passes();
        }
        let executable = self
            .backend
            .compile(&finished, &program.outline)
            .map_err(refused)?;
        let flags = flags::to_store(finished.options.flags, compiler);
        let built = Built {
            executable,
            loaded_from: None,
            skipped_passes,
            flags,
        };
        if let Some(cache) = cache {
            // Serializing is the plugin's code too, and can crash.
            self.shortcuts.use_cache(Some(&key));
            cache.offer(&key, self.store(&built, lowered).as_ref());
            self.shortcuts.use_cache(None);
        }
        Ok(built)
    }

    fn load(
        &self,
        stored: &StoredExecutable,
        options: &CompileOptions,
        program: &Program,
    ) -> Result<Built> {
        worker::stage("loading the executable");
        self.start_cudnn(&options.flags)?;
        let StoredExecutable {
            header,
            executable: code,
        } = stored;
        Ok(Built {
            executable: self
                .backend
                .load(code, options, &program.outline, &header.interface)?,
            loaded_from: Some(code.clone()),
            skipped_passes: header.skipped_passes,
            flags: header.flags.clone(),
        })
    }

    /// cuDNN cannot start while a CUDA graph is recorded, and only autotuning starts it earlier. So
    /// a convolution runs outside of a graph first.
    fn start_cudnn(&self, flags: &[XlaFlag]) -> Result<()> {
        const CONVOLUTION: &str = "HloModule start_cudnn
            ENTRY main {
              x = f32[1,4,4,8] iota(), iota_dimension=1
              w = f32[3,3,8,8] iota(), iota_dimension=2
              ROOT y = f32[1,2,2,8] convolution(x, w), window={size=3x3}, dim_labels=b01f_01io->b01f
            }";
        if !self.backend.describe().is_gpu || !flags::records_convolutions(flags) {
            return Ok(());
        }
        let program = Program::from_module(crate::hlo::text::parse(CONVOLUTION)?)?;
        let options = BuildOptions {
            no_cache: true,
            flags: vec![
                XlaFlag::new("xla_gpu_autotune_level", "0"),
                XlaFlag::new("xla_gpu_enable_command_buffer", ""),
            ],
            ..BuildOptions::default()
        };
        let lowered = options.lower(&program, self.backend.describe())?;
        let ran = self.build(&lowered, &options).and_then(|mut built| {
            let executable = &mut built.executable;
            executable.supply(Vec::new(), false, &mut Traffic::default())?;
            executable.execute(1)
        });
        // The program itself may have no convolution.
        if let Err(error) = ran {
            worker::note(format!("note: cuDNN did not start: {}", error.message()));
        }
        Ok(())
    }

    pub fn store(&self, built: &Built, lowered: &Lowered<'_>) -> Result<StoredExecutable> {
        let header = ExecutableHeader {
            made_for: self.machine.clone(),
            outline: lowered.program.outline.clone(),
            interface: built.executable.interface().clone(),
            needs: lowered.needs.clone(),
            fills: Vec::new(),
            flags: built.flags.clone(),
            skipped_passes: built.skipped_passes,
        };
        let executable = built
            .loaded_from
            .clone()
            .map_or_else(|| built.executable.serialize(), Ok)?;
        Ok(StoredExecutable { header, executable })
    }
}
