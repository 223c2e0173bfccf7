//! Compiles a program without running it, and gives one of the compiler's products.

use std::cell::RefCell;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::compile::cache::{Cache, Key};
use super::compile::kernel_log::Owners;
use super::compile::pass_log::{PassLog, PassTimes};
use super::compile::{
    Built, Session, check_pass_names, explain_abort, warnings_in, with_retries, without_dumps,
};
use super::feed;
use super::lower::DISABLED_PASSES;
use super::plan::{BuildOptions, Destination, Plan, plan};
use super::read::{Code, Program};
use super::run::report::{self, Array};
use super::run::timing::timed;
use crate::analysis::inspect::keep_mesh;
use crate::analysis::memory::Usage;
use crate::backends::{self, Description, MemoryUse, Properties, XlaFlag};
use crate::formats::dump::{self, DumpedModule, PassStage, SHARDING_PASSES, Stage};
use crate::hlo::{self, Module};
use crate::source::Source;
use crate::support::error::{Error, Result};
use crate::support::files::{self, ScratchFolder};
use crate::{formats, worker};

pub struct Compilation<'a> {
    plan: Plan<'a>,
    options: BuildOptions,
    timeout: Option<Duration>,
    caches_assignment: bool,
    /// Those of the latest compilation.
    warnings: RefCell<Vec<String>>,
}

/// What the cache holds for [`Compilation::memory`].
#[derive(Serialize, Deserialize)]
struct Assignment {
    proto: serde_bytes::ByteBuf,
    warnings: Vec<String>,
}

/// The field names are those of `compile --emit report --json`.
#[derive(Debug, Serialize, Deserialize)]
pub struct CompileReport {
    pub module: String,
    pub device: String,
    pub plugin: String,
    pub replicas: usize,
    pub partitions: usize,
    pub compile_ms: f64,
    /// XLA's estimates for one device, such as `flops` and `bytes accessed`.
    pub cost: Properties,
    pub memory: MemoryUse,
    pub parameters: Vec<Array>,
    pub outputs: Vec<Array>,
}

/// Autotuning compiles small modules of its own, and the program's own ends last.
pub fn own_module(dump: &Path) -> Option<DumpedModule> {
    let ended = |module: &DumpedModule| {
        module
            .file(Stage::Optimized)?
            .metadata()
            .ok()?
            .modified()
            .ok()
    };
    dump::modules(dump).into_iter().max_by_key(ended)
}

fn lacks_algorithm(call: &hlo::Instruction) -> bool {
    call.custom_call_target().starts_with("__cudnn$conv")
        && memchr::memmem::find(call.backend_config(), br#""algo_id":"-1""#).is_some()
}

/// Text can say how a partitioned module's arguments were split only on its parameters.
fn restore_parameter_shardings(module: &mut Module) {
    let shardings = module.header.spmd_parameter_shardings.clone();
    let entry = module.entry_mut();
    for (id, sharding) in entry.parameters().into_iter().zip(shardings) {
        if entry[id].sharding().is_none() {
            entry[id].set(hlo::attr::SHARDING, sharding);
        }
    }
}

impl<'a> Compilation<'a> {
    pub fn new(
        program: &'a Program,
        destination: Destination<'_>,
        options: &BuildOptions,
        timeout: Option<Duration>,
    ) -> Result<Self> {
        let mut options = options.clone();
        let caches_assignment = !options.no_cache;
        // Only a card can load what the cache holds.
        options.no_cache |= matches!(destination, Destination::Cards(..));
        Ok(Self {
            plan: plan(program, destination, &options)?,
            options,
            timeout,
            caches_assignment,
            warnings: RefCell::default(),
        })
    }

    pub fn compiler(&self) -> &Description {
        self.plan.compiler()
    }

    /// A file that `run` takes.
    pub fn executable(&self) -> Result<Vec<u8>> {
        let mut options = self.options.clone();
        // XLA keeps the dump flags in an executable, and whoever ran it would write their inputs
        // into that folder. So the dump comes from a compilation of its own.
        if let Some(flags) = without_dumps(&options.flags, self.compiler()) {
            self.with_built(&options, |_, _, _, _| Ok(()))?;
            options.flags = flags;
        }
        if let Some(bytes) = self.runnable(&options)? {
            return Ok(bytes);
        }
        worker::note(
            "warning: cuDNN picks a convolution's algorithm only on a card, so this executable \
             has plain kernels for them, which are far slower; for speed, compile on the card, or \
             give --target a dump with autotuning results",
        );
        let theirs = options
            .flags
            .iter()
            .rfind(|flag| flag.name == DISABLED_PASSES);
        let theirs = theirs.map_or(String::new(), |flag| format!(",{}", flag.value));
        let passes = format!("conv-rewriter{theirs}");
        options.flags.push(XlaFlag::new(DISABLED_PASSES, &passes));
        self.runnable(&options)?.ok_or_else(|| {
            Error::input("the module calls cuDNN for a convolution, and names no algorithm")
                .with_help("compile it on the card, with --device cuda:0")
        })
    }

    /// `None` when it would fail on the card, for want of an algorithm for a convolution.
    fn runnable(&self, options: &BuildOptions) -> Result<Option<Vec<u8>>> {
        let fills = feed::fills_of(self.plan.program);
        let bytes = self.with_built(options, |session, plan, built, _| {
            let is_unchosen = self.compiler().is_gpu
                && (built.executable.optimized_module())
                    .is_ok_and(|module| module.instructions().any(lacks_algorithm));
            if is_unchosen {
                return Ok(None);
            }
            let mut stored = session.store(built, plan)?;
            stored.header.fills.clone_from(&fills);
            Ok(Some(serde_bytes::ByteBuf::from(stored.encode()?)))
        });
        Ok(bytes?.map(serde_bytes::ByteBuf::into_vec))
    }

    /// The backend's own bytes, such as IREE's vmfb.
    pub fn code(&self) -> Result<Vec<u8>> {
        let code = self.with_built(&self.options, |session, plan, built, _| {
            Ok(serde_bytes::ByteBuf::from(
                session.store(built, plan)?.executable,
            ))
        });
        Ok(code?.into_vec())
    }

    /// How the compiler has placed the parameters and the results.
    pub fn interface(&self) -> Result<crate::backends::Interface> {
        self.with_built(&self.options, |_, _, built, _| {
            Ok(built.executable.interface().clone())
        })
    }

    pub fn optimized_hlo(&self) -> Result<String> {
        self.with_built(&self.options, |_, _, built, _| self.optimized_text(built))
    }

    fn optimized_text(&self, built: &Built) -> Result<String> {
        let mut module = built.executable.optimized_module()?;
        // jaxlib gives the module without its configuration.
        let grid = self.plan.program.signature.grid;
        module.header.replica_count = grid.replicas as i64;
        module.header.num_partitions = grid.partitions as i64;
        if grid.partitions > 1 {
            restore_parameter_shardings(&mut module);
            keep_mesh(&mut module, &self.plan.program.meshes());
        }
        Ok(hlo::text::print(&module))
    }

    /// The optimized module, and for a sharded program the module just before partitioning.
    pub fn optimized_and_propagated(&self) -> Result<(Module, Option<Module>)> {
        let flags = [
            ("xla_dump_hlo_pass_re", SHARDING_PASSES),
            ("xla_dump_hlo_as_text", "true"),
        ];
        let (folder, optimized) =
            self.dump_and_read(&flags, |built, _| self.optimized_text(built))?;
        let propagated = own_module(folder.path()).and_then(|module| module.propagated());
        let propagated = propagated.map(|file| crate::formats::read_hlo(&Source::read(&file)?));
        Ok((hlo::text::parse(&optimized)?, propagated.transpose()?))
    }

    pub fn report(&self) -> Result<CompileReport> {
        // A loaded executable has forgotten what the compiler estimated.
        let options = BuildOptions {
            no_cache: true,
            ..self.options.clone()
        };
        self.with_built(&options, |session, _, built, compile_ms| {
            let signature = &self.plan.program.signature;
            let mut cost = built.executable.costs()?;
            let memory = built.executable.memory_use()?;
            let interface = built.executable.interface();
            if cost.is_empty() && session.backend.describe().schema.is_xla() {
                let own =
                    crate::analysis::inspect::total_cost(&built.executable.optimized_module()?);
                let figures = [
                    ("flops", own.flops),
                    ("transcendentals", own.transcendentals),
                    ("bytes accessed", own.bytes),
                ];
                cost.extend(figures.map(|(name, value)| {
                    (name.to_owned(), backends::Property::Float(value as f32))
                }));
            }
            // The figures for each operand are of the last instruction only.
            cost.retain(|name, _| !name.contains('{'));
            Ok(CompileReport {
                module: signature.name.clone(),
                device: session.machine.device.clone(),
                plugin: session.machine.plugin.clone(),
                replicas: signature.grid.replicas,
                partitions: signature.grid.partitions,
                compile_ms,
                cost,
                memory,
                parameters: report::arrays(
                    &signature.parameters,
                    &interface.parameters,
                    signature.grid,
                ),
                outputs: report::arrays(&signature.results, &interface.results, signature.grid),
            })
        })
    }

    /// The optimized LLVM IR of every kernel.
    pub fn llvm(&self) -> Result<String> {
        self.dumped(
            |name| name.ends_with(".ll") && name.contains("with-opt"),
            "; ",
        )
    }

    pub fn ptx(&self) -> Result<String> {
        let compiler = self.compiler();
        if !compiler.is_gpu {
            return Err(Error::usage(format!("{} makes no PTX", compiler.device))
                .with_help("add --device cuda:0 or --target h100, or use --emit llvm"));
        }
        self.dumped(|name| name.ends_with(".ptx"), "// ")
    }

    /// Has the compiler dump into a new folder, with those of `flags` that it knows. Also gives the
    /// milliseconds that compiling took.
    pub fn dump(&self, flags: &[(&str, &str)]) -> Result<(ScratchFolder, f64)> {
        self.dump_and_read(flags, |_, compile_ms| Ok(compile_ms))
    }

    fn dump_and_read<T: Serialize + serde::de::DeserializeOwned>(
        &self,
        flags: &[(&str, &str)],
        read: impl Fn(&Built, f64) -> Result<T>,
    ) -> Result<(ScratchFolder, T)> {
        self.check_is_for_xla()?;
        let schema = &self.compiler().schema;
        let folder = files::scratch_folder()?;
        let path = folder.path().to_string_lossy();
        let always = [
            ("xla_dump_to", &*path),
            ("xla_dump_hlo_module_re", ".*"),
            ("xla_dump_max_hlo_modules", "-1"),
        ];
        let known = always
            .iter()
            .chain(flags)
            .filter(|(name, _)| schema.option(name).is_some());
        let mut options = self.options.clone();
        options
            .flags
            .extend(known.map(|(name, value)| XlaFlag::new(name, value)));
        let product =
            self.with_built(&options, |_, _, built, compile_ms| read(built, compile_ms))?;
        folder.check_is_complete()?;
        Ok((folder, product))
    }

    fn check_is_for_xla(&self) -> Result<()> {
        if !matches!(self.plan.program.code, Code::Hlo(_) | Code::Stablehlo) {
            self.plan.program.module()?;
        }
        let compiler = self.compiler();
        match compiler.schema.is_xla() {
            true => Ok(()),
            false => Err(
                Error::usage(format!("this needs XLA, which {} is not", compiler.title))
                    .with_help("use --device cpu or cuda:0"),
            ),
        }
    }

    pub fn pass_log(&self) -> Result<PassLog> {
        self.check_is_for_xla()?;
        check_pass_names(&self.plan, &self.options.flags)?;
        PassLog::record(&self.plan, &self.options, self.timeout)
    }

    /// After a timeout, it has the times up to there, and that error.
    pub fn pass_times(&self) -> Result<PassTimes> {
        self.check_is_for_xla()?;
        check_pass_names(&self.plan, &self.options.flags)?;
        // A compiler that is stopped gives no module, so the kernels' lines must come from a dump.
        let folder = files::scratch_folder()?;
        let mut options = self.options.clone();
        if self.timeout.is_some() && without_dumps(&options.flags, self.compiler()).is_none() {
            options.flags.extend([
                XlaFlag::new("xla_dump_to", &folder.path().to_string_lossy()),
                XlaFlag::new("xla_dump_hlo_as_proto", "true"),
            ]);
        }
        let dumped = || {
            let source = Source::read(own_module(folder.path())?.proto(Stage::Optimized)?).ok()?;
            formats::read_hlo(&source)
                .ok()
                .map(|each| Owners::of(&each))
        };
        let log = PassLog::record(&self.plan, &options, self.timeout)?;
        log.times(|| dumped().unwrap_or_default())
            .map_err(|error| match error.code() {
                Some(worker::TIMEOUT | worker::INTERRUPTED) => error,
                // The log has taken the compiler's own words about a failure.
                _ => self.optimized_hlo().err().unwrap_or(error),
            })
    }

    /// The module as the passes get it, and after each that changes it.
    pub fn stages(&self) -> Result<(ScratchFolder, Vec<PassStage>)> {
        let (folder, _) = self.dump(&[
            ("xla_dump_hlo_pass_re", ".*"),
            ("xla_dump_hlo_as_text", "true"),
        ])?;
        let stages = own_module(folder.path())
            .map(|module| module.pass_stages())
            .transpose()?;
        Ok((folder, stages.unwrap_or_default()))
    }

    /// What holds the memory of one device.
    pub fn memory(&self) -> Result<Usage> {
        self.check_is_for_xla()?;
        let cached = self.assignment_key()?.zip(Cache::of(&self.options).ok());
        if let Some(Assignment { proto, warnings }) =
            cached.as_ref().and_then(|(key, cache)| cache.record(key))
            && let Some(usage) =
                Usage::of_proto(&Source::from_bytes("the cache", proto.into_vec())?)?
        {
            warnings.into_iter().for_each(worker::note);
            return Ok(usage);
        }
        let (folder, _) = self.dump(&[
            ("xla_dump_hlo_as_proto", "true"),
            ("xla_dump_hlo_as_text", "false"),
            ("xla_dump_compress_protos", "false"),
        ])?;
        let dumped = own_module(folder.path());
        if let Some((key, cache)) = &cached
            && let Some(proto) = dumped
                .as_ref()
                .and_then(|module| module.proto(Stage::Optimized))
        {
            let (proto, warnings) = (files::read(proto)?.into(), self.warnings.take());
            cache.offer_record(key, &Assignment { proto, warnings });
        }
        let usage = dumped.as_ref().map(Usage::of_dump).transpose()?.flatten();
        usage.ok_or_else(|| {
            Error::environment(format!(
                "{} dumped no buffer assignment",
                self.compiler().title
            ))
        })
    }

    fn assignment_key(&self) -> Result<Option<Key>> {
        if !self.caches_assignment {
            return Ok(None);
        }
        let key = self.with_session(&self.options, |session, plan, options| {
            Ok(session
                .cache_key(plan, options)?
                .map(|key| *key.of_assignment().as_bytes()))
        });
        Ok(key?.map(Key::from_bytes))
    }

    /// PJRT has no call for generated code, so it is taken from a dump.
    fn dumped(&self, is_wanted: fn(&str) -> bool, comment: &str) -> Result<String> {
        // Newer plugins dump code only when asked by this flag.
        let (folder, _) = self.dump(&[("xla_dump_emitter_re", "^(llvm|ptx)$")])?;
        let failed = |error| files::cannot_read(folder.path(), &error);
        let mut names: Vec<String> = std::fs::read_dir(folder.path())
            .map_err(failed)?
            .flatten()
            .map(|file| file.file_name().to_string_lossy().into_owned())
            .collect();
        names.retain(|name| is_wanted(name));
        names.sort();
        if names.is_empty() {
            worker::note(
                "note: the compiler generated no such code; the module only calls libraries or \
                 moves data",
            );
        }
        let section = |name: &String| {
            Ok(format!(
                "{comment}{name}\n{}\n",
                std::fs::read_to_string(Path::join(folder.path(), name)).map_err(failed)?
            ))
        };
        names.iter().map(section).collect()
    }

    fn with_built<T: Serialize + serde::de::DeserializeOwned>(
        &self,
        options: &BuildOptions,
        read: impl Fn(&Session<'_>, &Plan<'_>, &Built, f64) -> Result<T>,
    ) -> Result<T> {
        check_pass_names(&self.plan, &options.flags)?;
        self.with_session(options, |session, plan, options| {
            session.register(plan, options)?;
            let mut compile_ms = 0.0;
            let built = timed(&mut compile_ms, || session.build(plan, options))?;
            read(session, plan, &built, compile_ms)
        })
    }

    fn with_session<T: Serialize + serde::de::DeserializeOwned>(
        &self,
        options: &BuildOptions,
        job: impl Fn(&Session<'_>, &Plan<'_>, &BuildOptions) -> Result<T>,
    ) -> Result<T> {
        let warn = |log: &str| {
            self.warnings.replace(warnings_in(log, self.plan.program));
            self.warnings.borrow().iter().for_each(worker::note);
        };
        with_retries(
            std::slice::from_ref(&self.plan),
            options,
            &|plans, options, shortcuts| {
                let plan = &plans[0];
                let watch = worker::Watch {
                    timeout: self.timeout,
                    explain: &explain_abort,
                    read_log: &warn,
                    ..Default::default()
                };
                worker::isolate_watching(watch, || {
                    job(
                        &Session::open(&[plan], options, 0, shortcuts)?,
                        plan,
                        options,
                    )
                })
            },
        )
    }
}
