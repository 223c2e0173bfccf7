//! A program as it was read: its code, the arrays that it takes and gives, and the devices that it
//! spans.
//!
//! Invariant: nothing here depends on the device that will run it.

pub(super) mod arguments;
mod elided;
pub(super) mod entry;
mod grid;
mod hlo;
mod names;
mod options;
mod recorded;
mod siblings;
mod stablehlo;
pub(super) mod stored;
mod whole_arrays;

use std::borrow::Cow;

use crate::analysis::inspect::{self, meshes_in_text};
use crate::backends::{ProgramSignature, iree};
use crate::formats::capture::Record;
use crate::formats::dump::{CompilerOptions, DumpedModule, Stage};
use crate::hlo::{Mesh, Module, verify};
use crate::source::{Format, Source};
use crate::stablehlo::SymbolicShapes;
use crate::support::error::{Error, Result};
use crate::tensor::Tensor;
pub use arguments::Arguments;
pub(super) use hlo::channel;
pub use options::ReadOptions;
use stored::StoredExecutable;

pub struct Program {
    /// What labels in errors point into.
    pub source: Source,
    pub code: Code,
    pub signature: ProgramSignature,
    /// The arguments that a snapshot recorded.
    pub snapshot: Vec<Tensor>,
    /// What its capture knows of it.
    pub record: Option<Record>,
    /// The platform that an export was made, or specialized, for.
    pub platform: Option<&'static str>,
    /// The arguments of an exported function that JAX left out of its module.
    pub unused_arguments: Vec<usize>,
    /// Whether the user had a say in its parameters' dimensions.
    pub has_open_shapes: bool,
    /// What its dump says that it was compiled with.
    pub dumped_options: CompilerOptions,
    /// How it was read, for its route.
    pub steps: Vec<String>,
    /// Its optimization barriers must hold through all of a compiler's passes.
    pub keeps_barriers: bool,
    /// It is for a pass and will not run, so it is lowered only as far as the compiler must read it.
    pub is_verbatim: bool,
}

pub enum Code {
    /// Verified, with arrays alone as parameters and results.
    Hlo(Box<Module>),
    /// The source's text.
    Stablehlo,
    Executable(Box<StoredExecutable>),
    /// The source's bytes.
    Vmfb,
}

/// The dump that a file lies in, and the file's stage.
type DumpOrigin = Option<(DumpedModule, Stage)>;

impl Program {
    pub fn read(source: Source, options: &ReadOptions) -> Result<Self> {
        let origin = source.path().and_then(DumpedModule::around);
        let dumped_options = origin
            .as_ref()
            .map(|(dump, _)| dump.options())
            .transpose()?
            .unwrap_or_default();
        let replicas = options.replicas.or(dumped_options.replicas);
        let partitions = options.partitions.or(dumped_options.partitions);
        let mut options = ReadOptions {
            replicas,
            partitions,
            ..options.clone()
        };
        if !options.sizes.is_empty() {
            options.shapes = SymbolicShapes::read(&source)?.with(&options.sizes)?;
        }
        let record = origin.as_ref().map(|(dump, _)| dump.record());
        Ok(Self {
            dumped_options,
            record: record.transpose()?.flatten(),
            ..Self::read_code(source, &origin, &options)?
        })
    }

    fn read_code(source: Source, origin: &DumpOrigin, options: &ReadOptions) -> Result<Self> {
        let format = source.format()?;
        let is_stablehlo = matches!(
            format,
            Format::MlirText | Format::MlirBytecode | Format::JaxExport
        );
        if !options.export_platforms.is_empty() && !is_stablehlo {
            let message = format!(
                "--export-platforms is for JAX exports, and {} is not one",
                source.name()
            );
            return Err(Error::usage(message));
        }
        let placed = |error: Error| error.in_source(&source);
        let (code, signature) = match format {
            Format::HloText | Format::HloProtoText | Format::HloProto | Format::HloJson => {
                return hlo::read(source, origin, options);
            }
            Format::MlirText | Format::MlirBytecode | Format::JaxExport => {
                return stablehlo::read(source, options);
            }
            Format::Executable => {
                let stored = StoredExecutable::decode(source.bytes()).map_err(placed)?;
                let signature = stored.header.signature.clone();
                (Code::Executable(Box::new(stored)), signature)
            }
            Format::Vmfb => (Code::Vmfb, iree::signature(source.bytes()).map_err(placed)?),
        };
        grid::refuse_change(signature.grid, options)?;
        Ok(Self::new(source, code, signature))
    }

    fn new(source: Source, code: Code, signature: ProgramSignature) -> Self {
        let form = match code {
            Code::Hlo(_) => "read as HLO, and verify",
            Code::Stablehlo => "read as StableHLO",
            Code::Executable(_) | Code::Vmfb => "read as compiled code",
        };
        Self {
            source,
            code,
            signature,
            snapshot: Vec::new(),
            record: None,
            platform: None,
            unused_arguments: Vec::new(),
            has_open_shapes: false,
            dumped_options: CompilerOptions::default(),
            steps: vec![form.to_owned()],
            keeps_barriers: false,
            is_verbatim: false,
        }
    }

    /// For a module that was made or changed in memory, which no compiler vouches for any more.
    pub fn from_module(module: Module) -> Result<Self> {
        Self::from_module_with(module, &ReadOptions::default())
    }

    pub fn from_module_with(mut module: Module, options: &ReadOptions) -> Result<Self> {
        module.header.forget_compiler();
        let source = Source::from_text(&module.name, "");
        hlo::from_module(module, source, &None, options)
    }

    /// For one of XLA's passes. It keeps its tuples, fusions and calls, and loses only its schedule.
    pub(super) fn verbatim(module: &Module) -> Result<Self> {
        let mut module = module.clone();
        let grid = grid::settle(&mut module, Stage::Before, &ReadOptions::default())?;
        // The devices that are now stated may not be those of its shardings.
        let lenient = verify::Options {
            unknown_opcodes: true,
            ..Default::default()
        };
        Error::all(verify::verify_with(&module, lenient))?;
        if elided::first(&module).is_some() {
            return Err(Error::input(
                "XLA's passes need the values of the constants that are printed as {...}",
            )
            .with_help("give the module as a proto, or dump it with large constants"));
        }
        module.header.is_scheduled = false;
        module.remove_unreachable();
        let signature = ProgramSignature {
            name: module.name.clone(),
            parameters: Vec::new(),
            results: Vec::new(),
            grid,
            channels: Default::default(),
        };
        let source = Source::from_text(&module.name, "");
        Ok(Self {
            is_verbatim: true,
            ..Self::new(source, Code::Hlo(Box::new(module)), signature)
        })
    }

    /// Another text of the same program, for the same devices and with the same compiler options.
    pub fn with_source(
        &self,
        source: Source,
        device: &crate::backends::device::Device,
    ) -> Result<Self> {
        let options = ReadOptions {
            replicas: Some(self.signature.grid.replicas),
            partitions: Some(self.signature.grid.partitions),
            platform: device.jax_platform(),
            ..ReadOptions::default()
        };
        Ok(Self {
            dumped_options: self.dumped_options.clone(),
            ..Self::read_code(source, &None, &options)?
        })
    }

    /// The program as HLO with the signature that its text has, for what gives it back changed.
    pub fn as_written(&self) -> Result<Module> {
        if !matches!(self.code, Code::Hlo(_)) {
            return self.module().map(Cow::into_owned);
        }
        let written = crate::formats::read_hlo(&self.source)?;
        match elided::first(&written) {
            // A sibling in its dump has lent it the constants.
            Some(_) => self.module().map(Cow::into_owned),
            None => Ok(written),
        }
    }

    /// The meshes that its shardings name. Converting StableHLO leaves only their devices.
    pub fn meshes(&self) -> Vec<Mesh> {
        let mut meshes = meshes_in_text(self.source.text().unwrap_or_default());
        if let Code::Hlo(module) = &self.code {
            meshes.extend(inspect::meshes(module));
        }
        meshes
    }

    /// The program as HLO, for what must look at its instructions.
    pub fn module(&self) -> Result<Cow<'_, Module>> {
        match &self.code {
            Code::Hlo(module) => Ok(Cow::Borrowed(module)),
            Code::Stablehlo => crate::formats::read_hlo(&self.source).map(Cow::Owned),
            Code::Executable(_) | Code::Vmfb => Err(Error::usage(format!(
                "{} is compiled already",
                self.source.name()
            ))
            .with_help("this needs the module that it was compiled from")),
        }
    }
}
