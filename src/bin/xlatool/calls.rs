//! `xlatool calls`: lists custom calls.

use std::path::PathBuf;
use std::process::ExitCode;

use xlatool::customcall::adopt::ImportReport;
use xlatool::customcall::{self, ApiVersion, Batch, Manifest, Migration, Platform};
use xlatool::support::error::{Error, Result};
use xlatool::support::table::Table;

use crate::checked_files::CheckedFiles;
use crate::dump_args::DumpArgs;
use crate::filter_args::FilterArgs;
use crate::{call_report, terminal};

/// List the custom calls of modules, each with its API version, and the legacy ones in source.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xlatool calls model.mlir
  xlatool calls models/ --format json
  xlatool calls models/ --emit-manifest > calls.yaml
  xlatool calls py:celerite2.jax --emit-manifest calls.yaml")]
pub struct Calls {
    /// Modules in any format, source files, folders of them, or `-`. `py:MODULE` imports a Python
    /// library, and lists the kernels that it registers.
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// A manifest, for the targets that it marks as built in.
    #[arg(long, value_name = "FILE")]
    manifest: Option<PathBuf>,
    /// Write a starter manifest for these calls, to FILE or to stdout.
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-", conflicts_with = "format")]
    emit_manifest: Option<PathBuf>,
    /// The platform of the starter manifest's kernels.
    #[arg(long, value_enum, default_value = "cpu", requires = "emit_manifest")]
    platform: Platform,
    #[command(flatten)]
    files: FilterArgs,
    #[command(flatten)]
    dump: DumpArgs,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Human,
    Json,
}

impl Calls {
    pub fn run(self) -> Result<ExitCode> {
        // It may hold edits, or be a module that was meant as a PATH.
        if let Some(output) = self
            .emit_manifest
            .as_ref()
            .filter(|output| output.is_file())
        {
            return Err(Error::usage(format!("{} exists", output.display()))
                .with_help("name a new file for the manifest"));
        }
        let as_library = |path: &PathBuf| {
            if path.exists() {
                return None;
            }
            crate::adopt::python_module(path.to_str()?).ok()
        };
        let libraries: Vec<String> = self.paths.iter().filter_map(as_library).collect();
        if libraries.len() == self.paths.len() {
            let for_files = [
                "manifest",
                "platform",
                "exclude",
                "respect_gitignore",
                "ignore_unknown",
                "dumped_module",
                "stage",
            ];
            crate::given_flags::refuse(&for_files, "on a Python library")?;
            return self
                .list_kernels(&ImportReport::of(&libraries)?)
                .map(|()| ExitCode::SUCCESS);
        }
        if !libraries.is_empty() {
            return Err(Error::usage(
                "a Python library and modules cannot be listed together",
            ));
        }
        let (selection, filter) = (self.dump.selection(), self.files.filter());
        let manifest = Manifest::read(self.manifest.as_deref())?;
        if let Some(output) = &self.emit_manifest {
            let batch = Batch::migrate(
                &selection.all(&self.paths, &filter)?,
                &Migration::new(ApiVersion::TypedFfi, &manifest, self.platform),
                false,
            )?;
            terminal::emit(
                Some(output),
                customcall::starter_manifest(&batch.folder(&manifest)?, self.platform).as_bytes(),
            )?;
            call_report::point_to_upgrade(batch.dropped_kernels());
            return Ok(ExitCode::SUCCESS);
        }
        let CheckedFiles { modules, findings } =
            CheckedFiles::find(&self.paths, &selection, &filter, &manifest)?;
        let (calls, errors) = customcall::list(&modules, &manifest, None);
        match self.format {
            Format::Json => terminal::print_json(&call_report::json(&calls, &findings))?,
            Format::Human if calls.is_empty() && findings.is_empty() && errors.is_empty() => {
                terminal::note("no custom calls in modules, and no legacy ones in source")
            }
            Format::Human => {
                let lines = findings
                    .iter()
                    .map(|finding| call_report::describe(finding) + "\n");
                terminal::print(call_report::table(&calls) + &String::from_iter(lines))?;
                call_report::point_to_upgrade(call_report::dropped(&calls));
            }
        }
        Error::all(errors).map(|()| ExitCode::SUCCESS)
    }

    fn list_kernels(&self, survey: &ImportReport) -> Result<()> {
        if let Some(output) = &self.emit_manifest {
            return terminal::emit(Some(output), survey.manifest(output).as_bytes());
        }
        let mut table = Table::new(&["target", "platform", "kind", "capsule"]);
        let mut rows = Vec::new();
        for kernel in &survey.kernels {
            let capsule = kernel
                .capsule
                .as_ref()
                .map(|at| format!("{}.{}", at.python, at.capsule));
            let kind = if kernel.is_typed { "typed" } else { "legacy" };
            table.row([
                kernel.name.clone(),
                kernel.platform.to_string(),
                kind.to_owned(),
                capsule.unwrap_or_default(),
            ]);
            rows.push(serde_json::json!({
                "target": kernel.name, "platform": kernel.platform, "typed": kernel.is_typed, "capsule": kernel.capsule,
            }));
        }
        match self.format {
            Format::Json => terminal::print_json(&rows),
            Format::Human => terminal::print(table.to_string()),
        }
    }
}
