//! IREE as a [`Backend`].

use std::rc::Rc;

use super::compile::compile;
use super::driver::Driver;
use super::run::{self, Repetitions};
use super::vmfb::VmfbSignature;
use crate::backends::contract::{
    Argument, Backend, Compiler, Description, Executable, Job, Machine, MemoryUse, Properties,
    Residency, Resident, Traffic,
};
use crate::backends::host::Processor;
use crate::backends::interface::Interface;
use crate::backends::options::CompileOptions;
use crate::backends::profile::Profile;
use crate::backends::signature::{Grid, Port, ProgramSignature};
use crate::backends::target::Target;
use crate::backends::{Kernel, Start};
use crate::components::{self, Component};
use crate::hlo::Module;
use crate::support::error::{Error, Result};
use crate::tensor::Tensor;

const TITLE: &str = "IREE";

pub struct IreeBackend {
    /// `None` when it only compiles.
    driver: Option<Driver>,
    target: Target,
    description: Description,
}

impl IreeBackend {
    /// Installs the runtime if it is missing.
    pub fn find(driver: Driver) -> Result<Self> {
        let mut backend = Self::for_target(driver.target(None)?);
        components::locate(Component::Iree)?;
        backend.driver = Some(driver);
        backend.description.device = format!("iree:{driver}");
        Ok(backend)
    }

    pub fn for_target(target: Target) -> Self {
        let description = Description {
            device: target.to_string(),
            title: TITLE.to_owned(),
            digest: String::new(),
            compiler: Compiler::Iree,
            library: None,
            is_gpu: target != Target::Host,
            takes_optimized: false,
            is_default: false,
            jaxlib_kernels: None,
            deployment: Default::default(),
            stablehlo_version: None,
            schema: Default::default(),
        };
        Self {
            driver: None,
            target,
            description,
        }
    }

    fn executable(&self, vmfb: Vec<u8>, signature: &ProgramSignature) -> Box<dyn Executable> {
        let interface = Interface::plain(signature);
        Box::new(Vmfb {
            vmfb,
            driver: self.driver,
            interface,
            arguments: Vec::new(),
            warmup: 0,
            results: Vec::new(),
        })
    }
}

/// What a compiled module takes and gives.
pub fn signature(vmfb: &[u8]) -> Result<ProgramSignature> {
    let VmfbSignature {
        function,
        parameters,
        results,
    } = VmfbSignature::of(vmfb)?;
    let ports = |arrays: Vec<_>, stem: &str| {
        let port = |(index, (element, dims))| Port::new(format!("{stem}{index}"), element, dims);
        arrays.into_iter().enumerate().map(port).collect()
    };
    Ok(ProgramSignature {
        name: function,
        parameters: ports(parameters, "arg"),
        results: ports(results, "out"),
        grid: Grid::SINGLE,
        channels: Vec::new(),
    })
}

impl Backend for IreeBackend {
    fn describe(&self) -> &Description {
        &self.description
    }

    fn start(&self, _needs: &Start) -> Result<Machine> {
        // A compiled module runs where there is no compiler.
        let compiler = components::find(Component::Mlir)?.map(|found| found.path);
        let modified = compiler
            .as_ref()
            .and_then(|path| path.metadata().ok()?.modified().ok());
        Ok(Machine {
            plugin: TITLE.to_owned(),
            plugin_digest: format!("{compiler:?} {modified:?}"),
            device: format!("{} ({})", self.description.device, self.target),
            hardware: Processor::detect().features.join(" "),
            compute_capability: String::new(),
            runtime: self.target.to_string(),
        })
    }

    fn register(&self, target: &str, _kernel: &Kernel) -> Result<()> {
        Err(
            Error::input(format!("IREE cannot call the kernel of `{target}`"))
                .with_help("use --device cpu"),
        )
    }

    fn compile(&self, job: &Job, signature: &ProgramSignature) -> Result<Box<dyn Executable>> {
        let vmfb = compile(&String::from_utf8_lossy(&job.code), self.target)?;
        Ok(self.executable(vmfb, signature))
    }

    fn load(
        &self,
        code: &[u8],
        _: &CompileOptions,
        signature: &ProgramSignature,
        _: &Interface,
    ) -> Result<Box<dyn Executable>> {
        Ok(self.executable(code.to_vec(), signature))
    }
}

/// Every batch of executions is a process of its own, so it takes the arguments and warms up again.
struct Vmfb {
    vmfb: Vec<u8>,
    driver: Option<Driver>,
    interface: Interface,
    arguments: Vec<Tensor>,
    warmup: usize,
    results: Vec<Tensor>,
}

fn only_from_xla<T>(what: &str) -> Result<T> {
    Err(Error::usage(format!("IREE gives no {what}"))
        .with_help("use a device of XLA's, such as cpu or cuda:0"))
}

impl Executable for Vmfb {
    fn interface(&self) -> &Interface {
        &self.interface
    }

    fn serialize(&self) -> Result<Vec<u8>> {
        Ok(self.vmfb.clone())
    }

    fn optimized_module(&self) -> Result<Module> {
        only_from_xla("optimized HLO")
    }

    fn costs(&self) -> Result<Properties> {
        self.memory_use().map(|_| Properties::new())
    }

    fn memory_use(&self) -> Result<MemoryUse> {
        only_from_xla("estimate of costs")
    }

    fn supply(
        &mut self,
        arguments: Vec<Argument>,
        _repeats: bool,
        traffic: &mut Traffic,
    ) -> Result<Vec<Residency>> {
        self.arguments = arguments
            .iter()
            .map(|argument| argument.to_host(traffic))
            .collect::<Result<_>>()?;
        traffic.to_device_bytes += self
            .arguments
            .iter()
            .map(|array| array.bytes().len() as u64)
            .sum::<u64>();
        Ok(Vec::new())
    }

    fn warm_up(&mut self) -> Result<()> {
        self.warmup += 1;
        Ok(())
    }

    fn execute(&mut self, most: usize) -> Result<Vec<f64>> {
        let driver = self
            .driver
            .ok_or_else(|| Error::usage("a module that is compiled for a target does not run"))?;
        let repetitions = Repetitions {
            warmup: self.warmup,
            timed: most,
        };
        let execution = run::run(&self.vmfb, driver, &self.arguments, repetitions)?;
        self.results = execution.results;
        Ok(execution
            .samples
            .iter()
            .map(|sample| sample.as_secs_f64() * 1e3)
            .collect())
    }

    fn profile(&mut self, _executions: usize, _before_each: &dyn Fn()) -> Result<Profile> {
        Err(Error::usage("--profile needs a PJRT plugin's profiler")
            .with_help("use --device cuda:0"))
    }

    fn take_results(&mut self) -> Result<Vec<Argument>> {
        Ok(self
            .results
            .drain(..)
            .map(|result| Argument::Device(Rc::new(Fetched(result))))
            .collect())
    }
}

/// A result that the runtime has copied from the device already.
struct Fetched(Tensor);

impl Resident for Fetched {
    fn to_host(&self, traffic: &mut Traffic) -> Result<Tensor> {
        traffic.to_host_bytes += self.0.bytes().len() as u64;
        Ok(self.0.clone())
    }
}
