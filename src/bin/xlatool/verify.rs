//! `xlatool verify`: reports every error in many files.

use std::path::PathBuf;
use std::process::ExitCode;

use xlatool::formats;
use xlatool::hlo::verify;
use xlatool::source::{Format, Source};
use xlatool::stablehlo;
use xlatool::support::error::{Error, Result};
use xlatool::support::parallel;

use crate::dump_args::DumpArgs;
use crate::filter_args::FilterArgs;
use crate::{findings, terminal};

const EXAMPLES: &str = "\
Examples:
  xlatool verify model.hlo
  xlatool verify dump/ exports/*.mlir       files and whole folders
  xlatool verify tests/ --format github     annotate a pull request";

/// Check modules, and report every error with its place.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Verify {
    /// HLO or StableHLO files, folders that hold some, or - for stdin.
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// How to report the errors.
    #[arg(long, value_enum, default_value_t)]
    format: findings::Format,
    /// In HLO, let floating-point types stand in for each other, as XLA does for a TPU.
    #[arg(long)]
    allow_mixed_precision: bool,
    #[command(flatten)]
    files: FilterArgs,
    #[command(flatten)]
    dump: DumpArgs,
}

enum Checked {
    Done(Vec<Error>),
    /// MLIR runs in a forked worker, which has to wait until no thread runs.
    Stablehlo(Box<Source>),
}

impl Verify {
    pub fn run(self) -> Result<ExitCode> {
        let paths = self
            .dump
            .selection()
            .all(&self.paths, &self.files.filter())?;
        let options = verify::Options {
            mixed_precision: self.allow_mixed_precision,
            ..Default::default()
        };
        let is_alone = paths.len() == 1;
        let checked = parallel::map(&paths, |path| {
            let check = |source| check(source, options, is_alone);
            let each: Vec<Result<Checked>> =
                match Source::read(path).and_then(formats::container::each_module) {
                    Ok(modules) => modules.into_iter().map(check).collect(),
                    Err(error) => vec![Err(error)],
                };
            each
        });
        let finish = |checked| match checked {
            Ok(Checked::Done(errors)) => errors,
            Ok(Checked::Stablehlo(source)) => {
                stablehlo::verify(&source).map_or_else(Error::into_list, |()| Vec::new())
            }
            Err(error) => Error::into_list(error),
        };
        let by_file: Vec<Vec<Error>> = checked
            .into_iter()
            .map(|modules| modules.into_iter().flat_map(finish).collect())
            .collect();
        let invalid = by_file.iter().filter(|errors| !errors.is_empty()).count();
        let errors: Vec<Error> = by_file.into_iter().flatten().collect();
        let count = errors.len();
        let fault = errors.iter().map(Error::fault).max();
        findings::show(errors, self.format)?;
        if self.format == findings::Format::Human {
            match (count, paths.len()) {
                (0 | 1, 1) => {}
                (0, files) => terminal::note(format_args!("All {files} files are valid.")),
                (_, 1) => terminal::note(format_args!("{count} errors.")),
                (1, files) => terminal::note(format_args!("1 error in 1 of {files} files.")),
                (_, files) => terminal::note(format_args!(
                    "{count} errors in {invalid} of {files} files."
                )),
            }
        }
        Ok(fault.map_or(ExitCode::SUCCESS, |fault| ExitCode::from(fault as u8)))
    }
}

fn check(source: Source, options: verify::Options, is_alone: bool) -> Result<Checked> {
    if matches!(
        source.format()?,
        Format::MlirText | Format::MlirBytecode | Format::JaxExport
    ) {
        return Ok(Checked::Stablehlo(Box::new(source)));
    }
    let (module, mut errors) = formats::read_hlo_recovering(&source)?;
    errors.extend(
        module
            .iter()
            .flat_map(|module| verify::verify_with(module, options)),
    );
    errors.extend(module.iter().flat_map(stablehlo::check_meshes));
    errors.sort_by_key(|error| error.labels().first().map(|(span, _)| span.start));
    if is_alone {
        // The process is about to end, and freeing a large module takes a tenth of the run.
        std::mem::forget(module);
    }
    Ok(Checked::Done(
        errors
            .into_iter()
            .map(|error| error.in_source(&source))
            .collect(),
    ))
}
