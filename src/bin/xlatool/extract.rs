//! `xlatool extract`: cuts a part out of a module.

use std::path::PathBuf;
use std::process::ExitCode;

use xlatool::analysis::extract;
use xlatool::analysis::split::{self, Split};
use xlatool::backends::device::Device;
use xlatool::diagnose::trace::Tracer;
use xlatool::exec::{Program, ReadOptions, RunOptions};
use xlatool::hlo::{Module, verify};
use xlatool::source::Source;
use xlatool::support::error::{Error, Result};
use xlatool::support::files;
use xlatool::tensor::Archive;
use xlatool::{formats, passes};

use crate::dump_args::DumpArgs;
use crate::input_args::InputArgs;
use crate::module_io::{ModuleOptions, arrays_beside};
use crate::shape_args::ShapeArgs;
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  xlatool extract model.hlo --instruction dot.7               dot.7 and all that it needs
  xlatool extract model.hlo --instruction dot.7 --height 0    dot.7 alone
  xlatool extract model.hlo --computation body.12 | xlatool run -
  xlatool extract model.mlir --scope layer_3 --inputs args.npz -o layer.mlir
  xlatool extract optimized.hlo --split fusion -o parts && xlatool bench parts";

/// Cut an instruction, a computation or a layer out of a module, as a module that runs by itself.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(
    mut_arg("input", |input| input.short(None)),
    mut_group("InputArgs", |group| group.requires_all(["scope", "output"]))
)]
pub struct Extract {
    /// An HLO or StableHLO file, or - for stdin.
    file: PathBuf,
    /// The instruction whose result the new module gives; several give a tuple.
    #[arg(
        short,
        long,
        value_name = "NAME",
        value_delimiter = ',',
        required_unless_present_any = ["computation", "scope", "split"]
    )]
    instruction: Vec<String>,
    /// Keep operands up to this many steps away, and make parameters of the rest [default: keep
    /// all].
    #[arg(long, value_name = "N", requires = "instruction")]
    height: Option<usize>,
    /// The computation that becomes the entry; with --instruction or --scope, the one to look in.
    #[arg(short, long, value_name = "NAME")]
    computation: Option<String>,
    /// The instructions under a named scope, such as 'Encoder/layer_3' or '*/attention*'. With inputs,
    /// the module runs, and the values that enter the part are saved beside it as OUT.npz.
    #[arg(long, value_name = "GLOB", conflicts_with = "instruction")]
    scope: Option<String>,
    /// Write every such part into the folder of -o, equal ones once.
    #[arg(long, value_name = "BY", requires = "output", conflicts_with_all = ["instruction", "computation", "scope"])]
    split: Option<Split>,
    #[command(flatten)]
    input: InputArgs,
    /// For --inputs: the device to run on [default: XLATOOL_DEVICE, else cpu].
    #[arg(short, long, requires = "InputArgs")]
    device: Option<Device>,
    #[command(flatten)]
    module: ModuleOptions,
    #[command(flatten)]
    shapes: ShapeArgs,
    #[command(flatten)]
    dump: DumpArgs,
}

impl Extract {
    pub fn run(self) -> Result<ExitCode> {
        let source = self.shapes.apply(self.dump.read(&self.file)?)?;
        if let Some(pattern) = &self.scope
            && !self.input.is_empty()
        {
            return self.with_real_inputs(source, pattern);
        }
        let mut module = self.module.read_verified(&source)?;
        if let Some(by) = self.split {
            let folder = self
                .module
                .file()
                .ok_or_else(|| Error::usage("--split writes a folder, so -o must name one"))?;
            let parts = split::split(&module, by).map_err(|error| error.in_source(&source))?;
            let language = self.module.language(&source)?;
            let encode = |part: &Module| self.encode(part, &source, language);
            crate::split::write(&parts, folder, language.extension(), encode)?;
            return Ok(ExitCode::SUCCESS);
        }
        let part = match (self.computation.as_deref(), &self.instruction[..]) {
            _ if let Some(pattern) = &self.scope => {
                passes::inline(&mut module)?;
                extract::scope(&module, self.computation.as_deref(), pattern)?.part
            }
            (Some(name), []) => extract::computation(&module, name)?,
            (within, names) => extract::instructions(&module, within, names, self.height)?,
        };
        let content = self.encode(&part, &source, self.module.language(&source)?)?;
        terminal::emit(self.module.file(), &content)?;
        Ok(ExitCode::SUCCESS)
    }

    fn with_real_inputs(&self, source: Source, pattern: &str) -> Result<ExitCode> {
        let Some(output) = self.module.file() else {
            return Err(Error::usage(
                "--inputs saves arrays beside the part, so -o must name a file",
            ));
        };
        let saved = arrays_beside(output)?;
        let inputs = self.input.read(0)?;
        let device = Device::or_default(self.device.as_ref())?;
        let language = self.module.language(&source)?;
        let read = ReadOptions {
            platform: device.jax_platform(),
            arguments: inputs.given.clone(),
            ..ReadOptions::default()
        };
        let chain = [Program::read(source, &read)?];
        let arguments = inputs.resolve(&chain)?;
        let tracer = Tracer::new(&chain[0], &arguments)?;
        let layer = extract::scope(&tracer.module, self.computation.as_deref(), pattern)?;
        let values = tracer.first_values(
            layer.computation,
            &layer.inputs,
            &device,
            &RunOptions::default(),
        )?;
        let mut both = files::Replacements::default();
        both.prepare(
            output,
            &self.encode(&layer.part, &chain[0].source, language)?,
        )?;
        both.prepare(&saved, &Archive::encode_in_order(&values)?)?;
        both.commit(terminal::note)?;
        let when = if layer.computation == tracer.module.entry_id() {
            ""
        } else {
            " the first time"
        };
        terminal::note(format!(
            "{} has the values that enter it{when}, for `run --inputs`",
            saved.display()
        ));
        Ok(ExitCode::SUCCESS)
    }

    fn encode(
        &self,
        part: &Module,
        source: &Source,
        language: formats::Language,
    ) -> Result<Vec<u8>> {
        let errors = verify::verify_with(part, self.module.verify_options());
        Error::all(errors).map_err(|error| {
            error
                .context("this part is not valid by itself")
                .in_source(source)
        })?;
        formats::write(part, language)
    }
}
