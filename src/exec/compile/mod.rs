//! A running backend, and the executables that it compiles or loads.
//!
//! Invariant: a [`Session`] exists only inside a worker.

pub mod cache;
mod flags;
pub mod kernel_log;
mod packed;
pub mod pass_log;
mod pass_names;
mod refusal;
mod retry;
mod warnings;
mod xla_flags;

use std::cell::RefCell;
use std::collections::HashSet;

use super::feed::host_channels;
use super::lower::Input;
use super::plan::{BuildOptions, Plan};
use super::read::Program;
use super::read::stored::{ExecutableHeader, StoredExecutable};
use crate::backends::cluster::Deployment;
use crate::backends::{
    Backend, CompileOptions, Executable, Interface, Job, Machine, MemoryUse, Start, Traffic,
    XlaFlag,
};
use crate::customcall::Platform;
use crate::support::error::{Error, Result};
use crate::worker;
use cache::{Cache, Key, Lookup};
pub use flags::disabled_passes;
pub(super) use flags::without_dumps;
pub(super) use pass_names::check_pass_names;
pub(super) use retry::{Shortcuts, with_retries};
pub(super) use warnings::warnings_in;
pub(super) use xla_flags::explain_abort;
pub use xla_flags::text as inherited_xla_flags;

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
    pub memory_bytes: Option<u64>,
    flags: Vec<XlaFlag>,
}

impl<'a> Session<'a> {
    /// Starts the backend of the first plan, for all of them. `argument_bytes` will be sent to it.
    pub fn open(
        plans: &[&'a Plan<'_>],
        options: &BuildOptions,
        argument_bytes: u64,
        shortcuts: &'a Shortcuts,
    ) -> Result<Self> {
        let backend = &*plans[0].backend;
        let mut needs = Start {
            argument_bytes,
            ..Start::default()
        };
        for plan in plans {
            let (signature, kernels) = (&plan.program.signature, &plan.lowered.needs);
            needs.devices = needs.devices.max(signature.grid.devices());
            needs.has_handlers |= !signature.channels.is_empty()
                || options.kernels.needs_handlers(kernels, plan.compiler());
            needs.jaxlib_modules.extend(kernels.jaxlib_modules());
            xla_flags::export(&flags::of_plan(plan, options)?, plan.compiler())?;
        }
        Ok(Self {
            backend,
            machine: backend.start(&needs)?,
            shortcuts,
            registered: RefCell::default(),
        })
    }

    /// Loads the kernels that a program calls, and hands them to the backend.
    pub fn register(&self, plan: &Plan<'_>, options: &BuildOptions) -> Result<()> {
        let program = plan.program;
        let mut handlers = Vec::new();
        if !plan.lowered.needs.is_empty() {
            worker::stage("loading kernels");
            handlers = options
                .kernels
                .load(&plan.lowered.needs, plan.compiler())
                .map_err(|error| error.in_source(&program.source))?;
        }
        if !program.signature.channels.is_empty() {
            handlers.extend(host_channels::handlers(Platform::of(plan.compiler()))?);
        }
        handlers.retain(|handler| self.registered.borrow_mut().insert(handler.name.clone()));
        handlers
            .iter()
            .try_for_each(|handler| self.backend.register(&handler.name, &handler.kernel))
    }

    /// Compiles a program, or loads it from the cache or from its own file.
    pub fn build(&self, plan: &Plan<'_>, choices: &BuildOptions) -> Result<Built> {
        let program = plan.program;
        let signature = &program.signature;
        let mut options = CompileOptions::new(signature.grid);
        let loaded = match &plan.lowered.input {
            Input::Job(job) => return self.compile_or_fetch(job, plan, choices),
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
                    .and_then(|()| self.load(stored, &options, plan))
            }
            Input::Bare(code) => self
                .backend
                .load(code, &options, signature, &Interface::plain(signature))
                .map(|executable| Built {
                    executable,
                    loaded_from: Some(code.to_vec()),
                    skipped_passes: false,
                    memory_bytes: None,
                    flags: Vec::new(),
                }),
        };
        loaded.map_err(|error| error.in_source(&program.source))
    }

    /// All that shapes a program's code. `None` where the compiler must run whatever the cache holds.
    pub fn cache_key(&self, plan: &Plan<'_>, choices: &BuildOptions) -> Result<Option<Key>> {
        let Input::Job(job) = &plan.lowered.input else {
            return Ok(None);
        };
        let options = flags::settle(
            job.options.clone(),
            plan.program,
            plan.compiler(),
            &choices.flags,
        )?;
        let key = Key::of(
            &job.code,
            &options,
            &plan.program.signature,
            &self.machine,
            xla_flags::text(),
        );
        Ok((!flags::asks_for_dump(&options)).then_some(key))
    }

    fn compile_or_fetch(
        &self,
        job: &Job,
        plan: &Plan<'_>,
        choices: &BuildOptions,
    ) -> Result<Built> {
        let program = plan.program;
        let compiler = self.backend.describe();
        let options = flags::settle(job.options.clone(), program, compiler, &choices.flags)?;
        // The nodes of a cluster tune their kernels together, so all must compile.
        let is_shared = matches!(compiler.deployment, Deployment::Cluster(_));
        // Whoever asks for a dump needs the compiler to run.
        let mut cache = if choices.no_cache || is_shared || flags::asks_for_dump(&options) {
            None
        } else {
            Some(Cache::of(choices)?)
        };
        let key = Key::of(
            &job.code,
            &options,
            &program.signature,
            &self.machine,
            xla_flags::text(),
        );
        match cache.as_ref().map(|cache| cache.get(&key)) {
            Some(Lookup::Hit(stored)) => {
                self.shortcuts.use_cache(Some(&key));
                let options = CompileOptions {
                    flags: stored.header.flags.clone(),
                    ..options.clone()
                };
                if let Ok(built) = self.load(&stored, &options, plan) {
                    return Ok(built);
                }
                self.shortcuts.use_cache(None);
            }
            Some(Lookup::Barred) => cache = None,
            Some(Lookup::Miss) | None => {}
        }

        if !is_shared && flags::shares_autotuning(&options.flags) {
            self.start_cudnn(plan, &options.flags)?;
        }
        worker::stage(format!(
            "compiling {} for {}",
            program.signature.name, compiler.device
        ));
        let refused = |error: Error| refusal::explain(&error, job, compiler, plan.source());
        let skipped_passes = options.skips_passes;
        // One node alone cannot try again.
        if skipped_passes && !is_shared {
            self.shortcuts.skip_passes();
        }
        let settled = Job {
            options: xla_flags::without_exported(&options, compiler),
            ..job.clone()
        };
        let mut executable = self
            .backend
            .compile(&settled, &program.signature)
            .map_err(refused)?;
        if options.widens_collectives
            && let Some(widened) = packed::widened(&*executable, compiler)?
        {
            executable =
                self.backend
                    .compile_in_place_of(&settled, &widened, &program.signature)?;
        }
        let flags = flags::to_store(options.flags, compiler);
        let built = Built {
            memory_bytes: executable.memory_use().ok().map(MemoryUse::total_bytes),
            executable,
            loaded_from: None,
            skipped_passes,
            flags,
        };
        if let Some(cache) = cache {
            // Serializing is the plugin's code too, and can crash.
            self.shortcuts.use_cache(Some(&key));
            cache.offer(&key, self.store(&built, plan).as_ref());
            self.shortcuts.use_cache(None);
        }
        Ok(built)
    }

    fn load(
        &self,
        stored: &StoredExecutable,
        options: &CompileOptions,
        plan: &Plan<'_>,
    ) -> Result<Built> {
        worker::stage("loading the executable");
        self.start_cudnn(plan, &options.flags)?;
        let StoredExecutable {
            header,
            executable: code,
        } = stored;
        let options = xla_flags::without_exported(options, plan.compiler());
        Ok(Built {
            executable: self.backend.load(
                code,
                &options,
                &plan.program.signature,
                &header.interface,
            )?,
            loaded_from: Some(code.clone()),
            skipped_passes: header.skipped_passes,
            memory_bytes: header.memory_bytes,
            flags: header.flags.clone(),
        })
    }

    /// cuDNN cannot start while a CUDA graph is recorded, and only autotuning starts it earlier. So
    /// a convolution runs outside of a graph first.
    fn start_cudnn(&self, beside: &Plan<'_>, flags: &[XlaFlag]) -> Result<()> {
        const CONVOLUTION: &str = "HloModule start_cudnn
            ENTRY main {
              x = f32[1,4,4,8] iota(), iota_dimension=1
              w = f32[3,3,8,8] iota(), iota_dimension=2
              ROOT y = f32[1,2,2,8] convolution(x, w), window={size=3x3}, \
                                   dim_labels=b01f_01io->b01f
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
        let ran = self
            .build(&beside.with(&program, &options)?, &options)
            .and_then(|mut built| {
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

    pub fn store(&self, built: &Built, plan: &Plan<'_>) -> Result<StoredExecutable> {
        let header = ExecutableHeader {
            made_for: self.machine.clone(),
            signature: plan.program.signature.clone(),
            interface: built.executable.interface().clone(),
            needs: plan.lowered.needs.clone(),
            fills: Vec::new(),
            flags: built.flags.clone(),
            skipped_passes: built.skipped_passes,
            memory_bytes: built.memory_bytes,
        };
        let executable = built
            .loaded_from
            .clone()
            .map_or_else(|| built.executable.serialize(), Ok)?;
        Ok(StoredExecutable { header, executable })
    }
}
