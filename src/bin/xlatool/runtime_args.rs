//! The flags of all commands that compile.

use std::path::PathBuf;
use std::time::Duration;

use xlatool::backends::XlaFlag;
use xlatool::backends::device::Device;
use xlatool::customcall::Kernels;
use xlatool::exec::{BuildOptions, Evaluator, Inputs, ReadOptions};
use xlatool::support::error::{Error, Result};

use crate::input_args::InputArgs;

/// How a file becomes a program.
#[derive(clap::Args)]
#[command(next_help_heading = "Program")]
pub struct ProgramArgs {
    /// Run this many replicas, whatever the module says.
    #[arg(long, value_name = "N", value_parser = count)]
    replicas: Option<usize>,
    /// Split it into this many partitions, whatever the module says.
    #[arg(long, value_name = "N", value_parser = count)]
    partitions: Option<usize>,
    /// A parameter's dimensions, such as 8x128, for symbolic or bounded shapes. Give one for each parameter, in order; `_` skips a parameter. Or the size of an export's named dimension, such as batch=8.
    #[arg(long, value_name = "DIMS", value_parser = shape_value)]
    shape: Vec<ShapeValue>,
    /// The platforms of a multi-platform JAX export, in the order of the export.
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    export_platforms: Vec<String>,
    /// Make up the values of constants that were printed as {...}, or that JAX captured.
    #[arg(long)]
    fill_elided: bool,
    /// The seed of every value that is made up.
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    #[command(flatten)]
    pub kernels: KernelArgs,
}

/// Where the kernels of custom calls are.
#[derive(clap::Args)]
pub struct KernelArgs {
    /// A shared library, or py:MODULE, with kernels for custom calls. A target's name is its
    /// symbol.
    #[arg(long, value_name = "LIB")]
    load: Vec<String>,
    /// A manifest that binds custom call targets to kernels.
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// Run past Python callbacks that return nothing, such as jax.debug.print.
    #[arg(long)]
    skip_callbacks: bool,
}

#[derive(Clone)]
pub struct Dimensions(pub Option<Vec<usize>>);

/// One `--shape`.
#[derive(Clone)]
pub enum ShapeValue {
    Parameter(Dimensions),
    Named(String, u64),
}

impl ShapeValue {
    pub fn parameters(values: &[Self]) -> impl Iterator<Item = &Dimensions> {
        values.iter().filter_map(|value| match value {
            Self::Parameter(dimensions) => Some(dimensions),
            Self::Named(..) => None,
        })
    }

    pub fn named(values: &[Self]) -> Vec<(String, u64)> {
        let named = values.iter().filter_map(|value| match value {
            Self::Parameter(_) => None,
            Self::Named(name, size) => Some((name.clone(), *size)),
        });
        named.collect()
    }

    pub fn refuse_mixture(values: &[Self]) -> Result<()> {
        if Self::parameters(values).next().is_some() && !Self::named(values).is_empty() {
            return Err(Error::usage(
                "--shape takes either parameters' dimensions or NAME=SIZE, not both",
            ));
        }
        Ok(())
    }
}

pub fn shape_value(text: &str) -> Result<ShapeValue, &'static str> {
    match text.split_once('=') {
        Some((name, size)) => Ok(ShapeValue::Named(name.to_owned(), count(size)? as u64)),
        None => dimensions(text).map(ShapeValue::Parameter),
    }
}

/// How a program is compiled.
#[derive(clap::Args)]
#[command(next_help_heading = "Compiler")]
pub struct CompilerArgs {
    #[command(flatten)]
    pub route: RouteArgs,
    /// Neither read nor write the compilation cache.
    #[arg(long)]
    no_cache: bool,
    /// Undo an optimized module's fusions and compile it again. By default it runs as it is.
    #[arg(long)]
    reoptimize: bool,
    /// Stop compiling and running after this long, with exit code 4.
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
}

/// What chooses and sets up the compiler.
#[derive(clap::Args)]
pub struct RouteArgs {
    /// Any PJRT plugin, in place of the device's own.
    #[arg(long, value_name = "PATH")]
    pub plugin: Option<PathBuf>,
    /// Set one of XLA's debug options, spelled as in XLA_FLAGS, which is honoured too.
    #[arg(long, value_name = "NAME=VALUE", allow_hyphen_values = true)]
    xla_flag: Vec<XlaFlag>,
    /// Take debug options from a file that `tune -o` wrote.
    #[arg(long, value_name = "FILE", value_parser = flags_file)]
    flags_from: Option<FlagsFile>,
    /// Print the compiler, and each change that is made to the module for it, on stderr.
    #[arg(long)]
    pub explain: bool,
}

#[derive(Clone)]
struct FlagsFile(Vec<XlaFlag>);

fn flags_file(path: &str) -> Result<FlagsFile> {
    xlatool::diagnose::tune::read_flags(path.as_ref()).map(FlagsFile)
}

impl ProgramArgs {
    pub fn inputs(&self, given: &InputArgs) -> Result<Inputs> {
        Ok(Inputs {
            fills_constants: self.fill_elided,
            ..given.read(self.seed)?
        })
    }

    pub fn read_options(&self, device: &Device) -> ReadOptions {
        ReadOptions {
            replicas: self.replicas,
            partitions: self.partitions,
            fill_elided: self.fill_elided,
            seed: self.seed,
            export_platforms: self.export_platforms.clone(),
            platform: device.jax_platform(),
            shapes: ShapeValue::parameters(&self.shape)
                .map(|stated| stated.0.clone())
                .collect(),
            sizes: ShapeValue::named(&self.shape),
            arguments: Default::default(),
        }
    }

    /// A `--shape` that changed nothing must at least be true.
    pub fn check_shapes(&self, program: &xlatool::exec::Program) -> Result<()> {
        ShapeValue::refuse_mixture(&self.shape)?;
        let used = ShapeValue::parameters(&self.shape)
            .enumerate()
            .filter(|(index, _)| !program.unused_arguments.contains(index));
        for (index, (_, Dimensions(stated))) in used.enumerate() {
            match (program.signature.parameters.get(index), stated) {
                (None, _) => {
                    return Err(Error::usage(format!(
                        "--shape was given {} times for {index} parameters",
                        self.shape.len()
                    )));
                }
                (Some(port), Some(dims)) if port.dims != *dims => {
                    return Err(Error::usage(format!(
                        "--shape cannot change parameter {index}, which is {}",
                        port.ty()
                    )));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// For a command that makes up no inputs.
    pub fn refuse_unused_seed(&self) -> Result<()> {
        if self.fill_elided {
            return Ok(());
        }
        crate::given_flags::refuse(&["seed"], "here without --fill-elided")
    }

    /// Modules that share their inputs also share `--shape`, so one of them must need it.
    pub fn refuse_unused_shapes(programs: &[&xlatool::exec::Program]) -> Result<()> {
        if programs.iter().any(|program| program.has_open_shapes) {
            return Ok(());
        }
        crate::given_flags::refuse(&["shape"], "on a module whose shapes are all static")
    }

    pub fn changes_the_code(&self) -> bool {
        self.replicas.is_some() || self.partitions.is_some() || !self.shape.is_empty()
    }
}

impl KernelArgs {
    pub fn read(&self) -> Result<Kernels> {
        Ok(Kernels::new(&self.load, self.manifest.as_deref())?
            .skipping_callbacks(self.skip_callbacks))
    }
}

impl RouteArgs {
    pub fn build_options(&self, kernels: Kernels) -> BuildOptions {
        let from_file = self.flags_from.iter().flat_map(|file| &file.0);
        BuildOptions {
            flags: from_file.chain(&self.xla_flag).cloned().collect(),
            kernels,
            explains: self.explain,
            ..BuildOptions::default()
        }
    }

    /// The device that was named, else the default one, with --plugin.
    pub fn device(&self, named: Option<&Device>) -> Result<Device> {
        Device::or_default(named)?.with_plugin(self.plugin.clone())
    }

    pub fn evaluator(
        &self,
        named: Option<&Device>,
        kernels: &KernelArgs,
        timeout: Option<Duration>,
    ) -> Result<Evaluator> {
        Ok(Evaluator {
            device: self.device(named)?,
            build: self.build_options(kernels.read()?),
            timeout,
        })
    }
}

impl CompilerArgs {
    pub fn build_options(&self, kernels: Kernels) -> BuildOptions {
        BuildOptions {
            no_cache: self.no_cache,
            reoptimize: self.reoptimize,
            ..self.route.build_options(kernels)
        }
    }

    /// Whether any flag asks for another compilation than a dump had.
    pub fn changes_the_code(&self) -> bool {
        let route = &self.route;
        route.plugin.is_some()
            || route.flags_from.is_some()
            || !route.xla_flag.is_empty()
            || self.reoptimize
    }
}

pub fn count(text: &str) -> Result<usize, &'static str> {
    text.parse()
        .ok()
        .filter(|&count| count > 0)
        .ok_or("expected a whole number from 1 on")
}

pub fn not_negative(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("expected a number of at least 0")
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or("expected a number of seconds above 0")
}

/// Takes an element type at either end, as in `8x128xf32` and `f32[8,128]`.
pub fn dimensions(text: &str) -> Result<Dimensions, &'static str> {
    if text == "_" {
        return Ok(Dimensions(None));
    }
    let is_size =
        |part: &&str| !part.is_empty() && xlatool::tensor::element_from_name(part).is_none();
    let sizes = text
        .split(['x', ',', '[', ']', ' '])
        .filter(is_size)
        .map(str::parse)
        .collect::<Result<_, _>>();
    sizes
        .map(|sizes| Dimensions(Some(sizes)))
        .map_err(|_| "expected sizes such as 8x128")
}
