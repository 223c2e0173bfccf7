//! `xlatool graph`

use std::path::PathBuf;
use std::process::ExitCode;

use xlatool::analysis::extract::find_computation;
use xlatool::analysis::graph;
use xlatool::diagnose::profile::TraceNotes;
use xlatool::formats;
use xlatool::support::error::{Error, Result};

use crate::dump_args::DumpArgs;
use crate::shape_args::ShapeArgs;
use crate::terminal;

/// Draw a module, as Graphviz DOT or as one HTML page to explore.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  xlatool graph model.hlo -o model.html
  xlatool graph model.hlo --computation fused_computation.3 | dot -Tsvg > fusion.svg")]
pub struct Graph {
    /// The module in any format, or `-` for standard input.
    file: PathBuf,
    /// Write here instead of to standard output.
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// What to write [default: html if OUT ends in .html, else dot].
    #[arg(long, value_name = "FORMAT")]
    to: Option<GraphFormat>,
    /// Start from this computation instead of the scopes or the entry.
    #[arg(long, value_name = "NAME")]
    computation: Option<String>,
    /// Colour by the times in a trace of `run --profile`.
    #[arg(long, value_name = "TRACE.json")]
    profile: Option<PathBuf>,
    #[command(flatten)]
    shapes: ShapeArgs,
    #[command(flatten)]
    dump: DumpArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum GraphFormat {
    /// Graphviz's language.
    Dot,
    /// A page with pan, zoom and search that needs no network.
    Html,
}

impl Graph {
    pub fn run(self) -> Result<ExitCode> {
        let extension = self
            .output
            .as_ref()
            .and_then(|path| path.extension()?.to_str())
            .map(str::to_ascii_lowercase);
        let picture = match (self.to, extension.as_deref()) {
            (Some(picture), _) => picture,
            (None, Some("html" | "htm")) => GraphFormat::Html,
            (None, Some(image @ ("svg" | "png" | "pdf"))) => {
                return Err(
                    Error::usage(format!("graph writes DOT or HTML, not {image}")).with_help(
                        format!("let Graphviz draw it: xlatool graph FILE | dot -T{image} > OUT"),
                    ),
                );
            }
            (None, _) => GraphFormat::Dot,
        };
        let source = self.shapes.apply(self.dump.read(&self.file)?)?;
        let mut module = formats::read_hlo(&source)?;
        let mut times = graph::Times::default();
        if let Some(path) = &self.profile {
            let notes = TraceNotes::read(path)?;
            let profiled = xlatool::hlo::text::parse(&notes.module).map_err(|error| {
                Error::input(format!(
                    "the module in {} is damaged: {}",
                    path.display(),
                    error.message()
                ))
            })?;
            let names: std::collections::BTreeSet<&str> =
                module.instructions().map(|each| each.name()).collect();
            if !module.header.is_scheduled
                || notes.ms.keys().any(|name| !names.contains(name.as_str()))
            {
                terminal::note(format!(
                    "note: the times are of the optimized `{}`, so that is drawn",
                    profiled.name
                ));
                module = profiled;
            }
            times = graph::Times::new(&module, notes.ms);
        }
        let top = self
            .computation
            .map(|name| find_computation(&module, &name));
        let top = top.transpose()?;
        let text = match picture {
            GraphFormat::Dot => graph::dot(&module, top.unwrap_or(module.entry_id()), &times),
            GraphFormat::Html => graph::html(&module, top, &times),
        };
        terminal::emit(self.output.as_deref(), text.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}
