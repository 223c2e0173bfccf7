//! `xlatool parse`

use std::path::PathBuf;
use std::process::ExitCode;

use xlatool::formats::{self, Language};
use xlatool::hlo::text::PrintOptions;
use xlatool::hlo::{Module, json, proto, text};
use xlatool::support::error::{Error, Result};

use crate::dump_args::DumpArgs;
use crate::module_io::{Editable, export_with_fixed_shapes, output_file};
use crate::shape_args::ShapeArgs;
use crate::{given_flags, terminal};

/// Read a module and print it, or convert it to another format.
///
/// Constants, layouts and metadata are kept. HLO is not verified here.
#[derive(clap::Args)]
#[command(
    visible_alias = "convert",
    after_help = "\
Examples:
  xlatool parse model.hlo.pb                            Print a proto as HLO text
  xlatool parse model.hlo --to proto -o model.hlo.pb    And back
  xlatool parse model.mlir --to hlo                     StableHLO to HLO
  xlatool parse model.hlo --to export -o model.export   For jax.export.deserialize
  xlatool parse model.hlo --style short --elide-constants
  xlatool parse model.hlo --to json | jq '.computations[].instructions[].opcode'"
)]
pub struct Parse {
    /// The module in any format, or `-` for standard input.
    file: PathBuf,
    /// The format to write [default: the text form of the input's language; a JAX export stays one,
    /// unless OUT is standard output or ends in .mlir or .txt].
    #[arg(long, value_name = "FORMAT")]
    to: Option<Target>,
    /// Write here instead of to standard output.
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Leave out, with a warning, the unknown proto fields that the output has no place for.
    #[arg(long)]
    allow_lossy: bool,
    #[command(flatten)]
    print: Print,
    #[command(flatten)]
    shapes: ShapeArgs,
    #[command(flatten)]
    dump: DumpArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Target {
    /// HLO text.
    Hlo,
    /// A binary HloModuleProto.
    Proto,
    /// An HloModuleProto in protobuf's text format.
    Pbtxt,
    /// HLO as JSON, for scripts.
    Json,
    /// StableHLO text.
    Stablehlo,
    /// A StableHLO portable artifact.
    Bytecode,
    /// A file that `jax.export.deserialize` loads.
    Export,
}

impl Target {
    fn of(language: Language) -> Self {
        match language {
            Language::Hlo => Self::Hlo,
            Language::Proto => Self::Proto,
            Language::Stablehlo => Self::Stablehlo,
            Language::Bytecode => Self::Bytecode,
            Language::Json => Self::Json,
            Language::Export => Self::Export,
        }
    }
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Printing HLO")]
struct Print {
    /// How HLO text looks.
    #[arg(long)]
    style: Option<Style>,
    /// Leave out metadata.
    #[arg(long)]
    no_metadata: bool,
    /// Leave out layouts.
    #[arg(long)]
    no_layouts: bool,
    /// Put each operand's shape before its name.
    #[arg(long)]
    operand_shapes: bool,
    /// Print constants of more than N elements as `{...}`; N is 10 unless given.
    #[arg(long, value_name = "N", num_args = 0..=1, require_equals = true, default_missing_value = "10")]
    elide_constants: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Style {
    /// As XLA dumps it.
    Long,
    /// No `%`, signatures or metadata.
    Short,
    /// Short, with names and order that depend on the graph alone.
    Canonical,
}

impl Print {
    fn options(&self) -> PrintOptions {
        let style = match self.style {
            None | Some(Style::Long) => PrintOptions::default(),
            Some(Style::Short) => PrintOptions::short(),
            Some(Style::Canonical) => PrintOptions::canonical(),
        };
        PrintOptions {
            metadata: style.metadata && !self.no_metadata,
            layouts: !self.no_layouts,
            operand_shapes: self.operand_shapes,
            most_elements: self.elide_constants,
            ..style
        }
    }

    fn check_applies_to(&self, target: Target) -> Result<()> {
        let for_json = Self {
            no_metadata: self.no_metadata,
            elide_constants: self.elide_constants,
            ..Self::default()
        };
        if target == Target::Hlo
            || *self == Self::default()
            || (target == Target::Json && *self == for_json)
        {
            return Ok(());
        }
        Err(Error::usage("these print options apply to HLO text")
            .with_help("add `--to hlo`, or leave them out"))
    }
}

impl Parse {
    pub fn run(self) -> Result<ExitCode> {
        let input = Editable::read(&self.file, &self.dump)?;
        let specialized = self.shapes.specialize(&input.source)?;
        let source = specialized.as_ref().unwrap_or(&input.source);
        let language = Language::of(&input.source)?;
        let is_hlo = language.is_hlo();
        let usual = if is_hlo {
            Target::Hlo
        } else {
            Target::Stablehlo
        };
        let target = self.to.unwrap_or(usual);
        self.print.check_applies_to(target)?;
        if !is_hlo {
            given_flags::refuse(&["allow_lossy"], "on StableHLO")?;
        }
        let is_export = formats::is_export(&input.source);
        let keeps_export = match self.to {
            None => is_export && self.writes_binary_file(),
            Some(to) => is_export && to == Target::Export,
        };
        if keeps_export && specialized.is_some() {
            return Err(export_with_fixed_shapes());
        }

        if !keeps_export && (is_export || target != Target::of(language)) {
            input.protect()?;
        }
        let bytes = match target {
            _ if keeps_export => formats::verified_export(source)?,
            Target::Stablehlo if !is_hlo => formats::convert(source, Language::Stablehlo)?,
            Target::Bytecode if !is_hlo => formats::convert(source, Language::Bytecode)?,
            Target::Export if !is_hlo => formats::convert(source, Language::Export)?,
            _ => self
                .write(formats::read_hlo(source)?, target)
                .map_err(|error| error.in_source(source))?,
        };
        input.write(output_file(&self.output), bytes)?;
        Ok(ExitCode::SUCCESS)
    }

    /// Whether `-o` names a file, and its ending does not promise text.
    fn writes_binary_file(&self) -> bool {
        output_file(&self.output).is_some_and(|path| {
            let ending = path.extension().unwrap_or_default();
            ending != "mlir" && ending != "txt"
        })
    }

    fn write(&self, mut module: Module, target: Target) -> Result<Vec<u8>> {
        let lost = module.remove_opaque_fields(|field| match target {
            Target::Proto => field.encoded.is_empty(),
            Target::Pbtxt => field.encoded.is_empty() || field.unknown,
            Target::Json => false,
            _ => true,
        });
        let unknown: Vec<_> = lost
            .iter()
            .filter(|field| field.unknown)
            .map(|field| field.name.as_str())
            .collect();
        if !unknown.is_empty() && !self.allow_lossy {
            return Err(Error::input(format!(
                "the output has no place for the unknown {}",
                unknown.join(", ")
            ))
            .with_code("proto::unknown_field")
            .with_help("a newer XLA wrote this module; pass --allow-lossy to go on without them"));
        }
        let (bytes, also_lost) = match target {
            Target::Stablehlo => (formats::write(&module, Language::Stablehlo)?, Vec::new()),
            Target::Bytecode => (formats::write(&module, Language::Bytecode)?, Vec::new()),
            Target::Export => (formats::write(&module, Language::Export)?, Vec::new()),
            Target::Proto | Target::Pbtxt => (proto::encode(&module)?, proto::losses(&module)),
            Target::Json => (
                json::to_json(&module, &self.print.options()).into_bytes(),
                Vec::new(),
            ),
            Target::Hlo => (
                text::print_with(&module, &self.print.options()).into_bytes(),
                text::losses(&module),
            ),
        };
        let lost: Vec<_> = lost
            .into_iter()
            .map(|field| field.name)
            .chain(also_lost)
            .collect();
        if !lost.is_empty() {
            terminal::note(format_args!(
                "warning: the output has no place for {}",
                lost.join(", ")
            ));
        }
        // The process ends next, and freeing a large module is slow.
        std::mem::forget(module);
        if target == Target::Pbtxt {
            proto::binary_to_text(&bytes).map(String::into_bytes)
        } else {
            Ok(bytes)
        }
    }
}
