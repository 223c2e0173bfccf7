//! What every backend does, and the plain data that goes in and out.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::cluster::{Deployment, Node};
use super::interface::Interface;
use super::options::CompileOptions;
use super::profile::Profile;
use super::schema::PluginSchema;
use super::signature::ProgramSignature;
use crate::backends::ffi_handler::FfiHandler;
use crate::hlo::Module;
use crate::stablehlo::Version;
use crate::support::error::{Error, Result};
use crate::support::mapping::Bytes;
use crate::support::memo;
use crate::tensor::Tensor;

/// A compiler and its runtime. All but [`Backend::describe`] runs foreign code, and belongs in a
/// worker.
pub trait Backend {
    fn describe(&self) -> &Description;

    /// Comes before all that follows.
    fn start(&self, needs: &Start) -> Result<Machine>;

    /// This process's membership, once it has started as one of many.
    fn node(&self) -> Option<&Node> {
        None
    }

    /// Gives a custom call target its code.
    fn register(&self, target: &str, kernel: &Kernel) -> Result<()>;

    fn compile(&self, job: &Job, signature: &ProgramSignature) -> Result<Box<dyn Executable>>;

    /// Runs the passes on `job`, and then generates the code of the `HloModuleProto` in their result's
    /// place.
    fn compile_in_place_of(
        &self,
        _job: &Job,
        _optimized: &[u8],
        _signature: &ProgramSignature,
    ) -> Result<Box<dyn Executable>> {
        Err(Error::environment(
            "only jaxlib can replace a module after its passes",
        ))
    }

    /// Takes what [`Executable::serialize`] gave, and the options that it was compiled with.
    fn load(
        &self,
        code: &[u8],
        options: &CompileOptions,
        signature: &ProgramSignature,
        interface: &Interface,
    ) -> Result<Box<dyn Executable>>;
}

/// What the programs of one worker ask of a backend.
#[derive(Default)]
pub struct Start {
    /// As many as the widest program spans.
    pub devices: usize,
    /// Some kernel will be a [`Kernel::Handler`], so XLA must run in this process.
    pub has_handlers: bool,
    /// The modules of each [`Kernel::OfJaxlib`].
    pub jaxlib_modules: BTreeSet<String>,
    pub argument_bytes: u64,
}

/// The code of a custom call target. Only a backend with [`Description::jaxlib_kernels`] takes any
/// but a handler.
pub enum Kernel {
    Handler(FfiHandler),
    /// jaxlib's own, from this module.
    OfJaxlib(String),
    /// It does nothing, or fails with its target's name.
    Stub {
        fails: bool,
    },
}

impl Kernel {
    pub(super) fn handler(&self) -> Result<FfiHandler> {
        match self {
            Self::Handler(handler) => Ok(*handler),
            _ => Err(Error::environment(
                "only jaxlib's CPU client has kernels of its own",
            )),
        }
    }
}

/// A compiled program on its devices.
pub trait Executable {
    fn interface(&self) -> &Interface;

    /// Only for one that was compiled; a loaded one has forgotten its code.
    fn serialize(&self) -> Result<Vec<u8>>;

    /// The module after the compiler's passes.
    fn optimized_module(&self) -> Result<Module>;

    /// The compiler's estimates for one device, such as `flops` and `bytes accessed`.
    fn costs(&self) -> Result<Properties>;

    fn memory_use(&self) -> Result<MemoryUse>;

    /// Does what a transfer of these arguments needs only the first time.
    fn reserve(&mut self, _arguments: &[Argument]) -> Result<()> {
        Ok(())
    }

    /// Brings the arguments to the devices and waits for them. With `repeats` there will be several
    /// executions. A second call replaces the arguments, and earlier results must be fetched by then.
    fn supply(
        &mut self,
        arguments: Vec<Argument>,
        repeats: bool,
        traffic: &mut Traffic,
    ) -> Result<Vec<Residency>>;

    /// One execution whose time does not count.
    fn warm_up(&mut self) -> Result<()> {
        self.execute(1).map(drop)
    }

    /// Executes once, or up to `most` times where that is cheaper. Gives the milliseconds of each
    /// execution.
    fn execute(&mut self, most: usize) -> Result<Vec<f64>>;

    /// Records further executions.
    fn profile(&mut self, executions: usize, before_each: &dyn Fn()) -> Result<Profile>;

    /// Those of the latest execution. They may stay on the devices.
    fn take_results(&mut self) -> Result<Vec<Argument>>;
}

/// What is known of a backend before it starts.
#[derive(Clone, Debug)]
pub struct Description {
    /// As `--device` takes it.
    pub device: String,
    /// The compiler's package and version.
    pub title: String,
    /// Tells builds of the compiler apart, the same way on every machine.
    pub digest: String,
    pub compiler: Compiler,
    /// The file that holds XLA.
    pub library: Option<std::path::PathBuf>,
    pub is_gpu: bool,
    /// Whether it can generate code for a module that is optimized already.
    pub takes_optimized: bool,
    /// Nobody named this compiler, so its known faults are avoided.
    pub is_default: bool,
    /// For jaxlib's CPU client: each target that it has a kernel for, and the kernel's module.
    pub jaxlib_kernels: Option<BTreeMap<String, String>>,
    pub deployment: Deployment,
    pub stablehlo_version: Option<Version>,
    /// Empty for a compiler that is not XLA.
    pub schema: PluginSchema,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    /// XLA, or whatever else is behind a PJRT plugin. Several can share a worker.
    Pjrt,
    /// XLA as a release of JAX has it. It converts HLO to StableHLO before it compiles.
    Jaxlib,
    /// Takes StableHLO alone, for one device, and does not tell the time of its transfers.
    Iree,
}

impl Description {
    pub fn is_xla_cpu(&self) -> bool {
        !self.is_gpu && self.schema.is_xla()
    }

    pub fn is_older_than(&self, stablehlo: Version) -> bool {
        self.stablehlo_version.is_some_and(|own| own < stablehlo)
    }

    /// Whether the compiler's library holds a string, such as the name of a pass, a flag or a
    /// library call. One that cannot be read is taken to.
    pub fn has_literal(&self, name: &str) -> bool {
        let search = || {
            Ok(self
                .library
                .as_ref()
                .is_none_or(|library| has_literal(library, name)))
        };
        memo::remembered(
            "literal-1",
            &format!("{} {:?} {name}", self.digest, self.library),
            search,
        )
        .unwrap_or(true)
    }
}

pub fn has_literal(library: &Path, name: &str) -> bool {
    let image = std::fs::File::open(library).and_then(|file| Bytes::of_file(&file, u64::MAX, true));
    // The linker keeps only the longer of two literals that end alike, which a plain word may do
    // by chance.
    let start = if name.contains(['-', '_']) { "" } else { "\0" };
    let literal = format!("{start}{name}\0");
    let image = image.ok().flatten();
    image.is_none_or(|image| memchr::memmem::find(&image, literal.as_bytes()).is_some())
}

/// What a compiler is given.
#[derive(Clone, Debug)]
pub struct Job {
    pub format: CodeFormat,
    pub code: Vec<u8>,
    pub options: CompileOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeFormat {
    /// An `HloModuleProto`.
    Hlo,
    /// StableHLO text.
    Mlir,
}

/// An array on its way into an executable, or out of one.
#[derive(Clone)]
pub enum Argument {
    Host(Tensor),
    Device(Rc<dyn Resident>),
}

/// A result that has not left its devices. The backend that made it can take it as it is.
pub trait Resident: Any {
    fn to_host(&self, traffic: &mut Traffic) -> Result<Tensor>;
}

impl Argument {
    pub fn to_host(&self, traffic: &mut Traffic) -> Result<Tensor> {
        match self {
            Self::Host(tensor) => Ok(tensor.clone()),
            Self::Device(resident) => resident.to_host(traffic),
        }
    }

    /// The result that it is, if the backend with this type of result made it.
    pub fn resident<T: Resident>(&self) -> Option<Rc<T>> {
        let Self::Device(resident) = self else {
            return None;
        };
        (resident.clone() as Rc<dyn Any>).downcast().ok()
    }
}

/// A client's option, or a fact about a plugin, a device or an executable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Property {
    Text(String),
    Integer(i64),
    Integers(Vec<i64>),
    Float(f32),
    Flag(bool),
}

pub type Properties = BTreeMap<String, Property>;

/// Where an argument was when its module ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Residency {
    /// On the host, so it was copied.
    Host,
    /// On the device already, as an earlier module's result.
    Device,
    /// On the host, where the device reads it with no copy.
    Unified,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    pub to_device_bytes: u64,
    pub to_host_bytes: u64,
}

/// Bytes of device memory that one execution needs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MemoryUse {
    pub code_bytes: i64,
    pub argument_bytes: i64,
    pub output_bytes: i64,
    pub alias_bytes: i64,
    pub temporary_bytes: i64,
}

impl MemoryUse {
    pub fn total_bytes(self) -> u64 {
        (self.argument_bytes + self.output_bytes - self.alias_bytes + self.temporary_bytes).max(0)
            as u64
    }
}

/// The plugin and the hardware that machine code belongs to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    pub plugin: String,
    pub plugin_digest: String,
    pub device: String,
    /// A card's model, or a processor's instruction sets.
    /// It is empty for code that was compiled with no card.
    pub hardware: String,
    /// Of an NVIDIA card, such as `9.0`.
    #[serde(default)]
    pub compute_capability: String,
    /// The versions of the driver and the libraries. They shape new code, and old code still loads.
    #[serde(skip)]
    pub runtime: String,
}

impl Machine {
    pub fn accept(&self, made_for: &Machine) -> Result<()> {
        let is_same_hardware = match made_for.hardware.is_empty() {
            true => self.compute_capability == made_for.compute_capability,
            false => self.hardware == made_for.hardware,
        };
        if self.plugin_digest == made_for.plugin_digest && is_same_hardware {
            return Ok(());
        }
        let describe = |machine: &Machine| {
            let build = machine.plugin_digest.get(..8).unwrap_or_default();
            let hardware = if self.device == made_for.device {
                format!(" [{}]", machine.hardware)
            } else {
                String::new()
            };
            format!(
                "{}{hardware} with {}, build {build}",
                machine.device, machine.plugin
            )
        };
        Err(Error::input(format!(
            "the executable was made for {},\nand this is {}",
            describe(made_for),
            describe(self)
        ))
        .with_help(
            "choose its device with --device and --plugin, or compile the module again here",
        ))
    }
}
