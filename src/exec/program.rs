//! A program as it was read: its code, the arrays that it takes and gives, and the devices that it spans.
//!
//! Invariant: nothing here depends on a plugin.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::stored::Stored;
use super::{dump, prepare, read_stablehlo, worker};
use crate::error::{Error, Result};
use crate::hlo::{self, ElementType, Module, Shape};
use crate::source::{Format, Source};
use crate::tensor::{Tensor, Type};

pub struct Program {
    /// What labels in errors point into.
    pub source: Source,
    pub code: Code,
    pub outline: Outline,
    /// The arguments that a snapshot recorded.
    pub recorded: Vec<Tensor>,
    /// The platform that an export was made, or specialized, for.
    pub platform: Option<&'static str>,
    /// The arguments of an exported function that JAX left out of its module.
    pub unused_arguments: Vec<usize>,
}

pub enum Code {
    /// Verified, with arrays alone as parameters and results.
    Hlo(Box<Module>),
    /// The source's text.
    Stablehlo,
    Executable(Box<Stored>),
    /// The source's bytes.
    Vmfb,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    pub name: String,
    pub parameters: Vec<Port>,
    pub results: Vec<Port>,
    pub grid: Grid,
    /// The names of its channels to and from the host.
    pub channels: Vec<String>,
}

/// A parameter or a result, without the leading axes of its [`Grid`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Port {
    pub name: String,
    pub element: ElementType,
    pub dims: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grid {
    pub replicas: usize,
    pub partitions: usize,
    /// The module is one partition's program already, so its arrays have a leading partition axis.
    pub is_per_partition: bool,
}

/// What the user says about a program beyond its file.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub replicas: Option<usize>,
    pub partitions: Option<usize>,
    pub fill_elided: bool,
    pub seed: u64,
    /// The platforms of a multi-platform export whose file does not list them.
    pub export_platforms: Vec<String>,
    /// The device's platform as JAX names it: `cpu`, `cuda` or `rocm`.
    pub platform: &'static str,
    /// For each parameter its dimensions, where they are known. They fix symbolic and bounded ones.
    pub shapes: Vec<Option<Vec<usize>>>,
}

impl Program {
    pub fn open(path: &std::path::Path, options: &ReadOptions) -> Result<Self> {
        let path: PathBuf = if path.is_dir() { dump::only_module(path)? } else { path.to_owned() };
        Self::read(Source::read(&path)?, options)
    }

    pub fn read(source: Source, options: &ReadOptions) -> Result<Self> {
        let options = &dump::complete(&source, options);
        let format = source.format()?;
        if !options.export_platforms.is_empty()
            && !matches!(format, Format::MlirText | Format::MlirBytecode | Format::JaxExport)
        {
            return Err(Error::usage(format!(
                "--export-platforms is for JAX exports, and {} is not one",
                source.name()
            )));
        }
        match format {
            Format::HloText | Format::HloProtoText => {
                Self::from_hlo(crate::program::read_hlo(&source)?, source, options)
            }
            Format::HloProto => {
                let file = hlo::proto::decode_file(source.bytes()).map_err(|error| error.in_source(&source))?;
                let recorded = file.arguments.iter().map(Tensor::from_literal).collect::<Result<Vec<_>>>()?.concat();
                Ok(Self { recorded, ..Self::from_hlo(file.module, source, options)? })
            }
            Format::MlirText | Format::MlirBytecode | Format::JaxExport => read_stablehlo::read(source, options),
            Format::Executable => {
                let stored = Stored::decode(source.bytes()).map_err(|error| error.in_source(&source))?;
                let outline = stored.header.outline.clone();
                outline.grid.refuse_change(options)?;
                Ok(Self::new(source, Code::Executable(Box::new(stored)), outline))
            }
            Format::Vmfb => {
                let outline = super::iree::outline(&source)?;
                outline.grid.refuse_change(options)?;
                Ok(Self::new(source, Code::Vmfb, outline))
            }
        }
    }

    pub(super) fn new(source: Source, code: Code, outline: Outline) -> Self {
        Self { source, code, outline, recorded: Vec::new(), platform: None, unused_arguments: Vec::new() }
    }

    /// For a module that was made in memory.
    pub fn from_module(module: Module) -> Result<Self> {
        let source = Source::from_text(&module.name, "");
        Self::from_hlo(module, source, &ReadOptions::default())
    }

    pub(super) fn from_hlo(mut module: Module, source: Source, options: &ReadOptions) -> Result<Self> {
        let placed = |error: Error| error.in_source(&source);
        let grid = prepare::devices::settle_grid(&mut module, options).map_err(placed)?;
        Error::all(hlo::verify::verify(&module)).map_err(placed)?;
        module.remove_unreachable();
        if prepare::elided::first(&module).is_some()
            && let Some(original) = dump::original_stablehlo(&source)
        {
            let whole = Self::read(Source::read(&original)?, options)?;
            let signature = module.entry().signature();
            if signature.parameters.iter().map(Shape::sizes).eq(whole
                .outline
                .parameters
                .iter()
                .map(|port| port.dims.clone()))
            {
                worker::note(format!(
                    "note: {} has elided constants, so {} runs in its place",
                    source.name(),
                    original.display()
                ));
                return Ok(whole);
            }
        }
        prepare::elided::fill(&mut module, options).map_err(placed)?;
        prepare::entry::flatten(&mut module, &options.shapes).map_err(placed)?;

        let entry = module.entry();
        let parameters = entry.parameters().into_iter().map(|id| Port::new(entry[id].name(), &entry[id].shape));
        let results = entry[entry.root()].shape.leaves().into_iter().enumerate();
        let results = results.map(|(index, shape)| Port::new(&format!("out{index}"), shape));
        let channels = module.instructions().filter_map(prepare::host_transfers::channel).collect();
        let outline = Outline {
            channels,
            name: module.name.clone(),
            parameters: parameters.collect(),
            results: results.collect(),
            grid,
        };
        Ok(Self::new(source, Code::Hlo(Box::new(module)), outline))
    }

    /// The program as HLO, for what must look at its instructions.
    pub fn module(&self) -> Result<std::borrow::Cow<'_, Module>> {
        match &self.code {
            Code::Hlo(module) => Ok(std::borrow::Cow::Borrowed(module)),
            Code::Stablehlo => crate::program::read_hlo(&self.source).map(std::borrow::Cow::Owned),
            Code::Executable(_) | Code::Vmfb => {
                Err(Error::usage(format!("{} is compiled already", self.source.name()))
                    .with_help("this needs the module that it was compiled from"))
            }
        }
    }
}

impl Port {
    fn new(name: &str, shape: &Shape) -> Self {
        Self { name: name.to_owned(), element: shape.element_type(), dims: shape.sizes() }
    }

    pub fn is_token(&self) -> bool {
        self.element == ElementType::Token
    }

    /// The array that the user gives or gets.
    pub fn whole(&self, grid: Grid) -> Self {
        let leading = if self.is_token() { Vec::new() } else { grid.leading_axes() };
        Self { dims: [leading, self.dims.clone()].concat(), ..self.clone() }
    }

    pub fn ty(&self) -> Type<'_> {
        Type(self.element, &self.dims)
    }

    /// Saturates.
    pub fn bytes(&self) -> u64 {
        self.dims.iter().fold(self.element.byte_width() as u64, |bytes, &size| bytes.saturating_mul(size as u64))
    }
}

impl Grid {
    pub const SINGLE: Self = Self { replicas: 1, partitions: 1, is_per_partition: false };

    pub(super) fn new(replicas: usize, partitions: usize) -> Result<Self> {
        /// Each one on the CPU is a thread.
        const MOST_DEVICES: usize = 4096;
        if !(1..=MOST_DEVICES).contains(&replicas.saturating_mul(partitions)) {
            return Err(Error::input(format!("cannot run {replicas} replicas of {partitions} partitions")).with_help(
                format!("a run spans 1 to {MOST_DEVICES} devices; --replicas and --partitions override the module"),
            ));
        }
        Ok(Self { replicas, partitions, is_per_partition: false })
    }

    pub fn devices(self) -> usize {
        self.replicas * self.partitions
    }

    pub(super) fn leading_axes(self) -> Vec<usize> {
        let axes = [(self.replicas > 1, self.replicas), (self.is_per_partition, self.partitions)];
        axes.into_iter().filter_map(|(present, size)| present.then_some(size)).collect()
    }

    fn refuse_change(self, options: &ReadOptions) -> Result<()> {
        let differs = |asked: Option<usize>, fixed| asked.is_some_and(|asked| asked != fixed);
        if differs(options.replicas, self.replicas) || differs(options.partitions, self.partitions) {
            return Err(Error::usage(format!(
                "it was compiled for {} replicas of {} partitions",
                self.replicas, self.partitions
            ))
            .with_help("give --replicas and --partitions to `xlatool compile`"));
        }
        Ok(())
    }
}
