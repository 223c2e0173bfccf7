//! `xlatool migrate`: moves custom calls to another API version.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use xlatool::customcall::sources::{Finding, Project};
use xlatool::customcall::{
    self, ApiVersion, Baseline, Batch, Folder, Kernels, Manifest, Migration, Platform,
};
use xlatool::diagnose::proof;
use xlatool::support::error::{Error, Result};
use xlatool::support::{files, inputs};

use crate::call_report::{self, Format};
use crate::checked_files::CheckedFiles;
use crate::dump_args::DumpArgs;
use crate::filter_args::FilterArgs;
use crate::input_args::InputArgs;
use crate::terminal::{self, count};
use crate::{given_flags, trampolines};

/// Move custom calls to another API version, and write the trampolines that keep their kernels as
/// they are.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xlatool migrate . --check
  xlatool migrate py:celerite2 --check --format sarif
  xlatool migrate model.mlir --diff
  xlatool migrate models/ --write --manifest calls.yaml --trampolines gen --verify
  xlatool migrate old.jaxexport --upgrade -o new.jaxexport
  xlatool migrate model.hlo --to unified --platform gpu --trampolines gen -o old.hlo")]
#[command(
    mut_arg("input", |input| input.allow_hyphen_values(true)),
    mut_group("InputArgs", |group| group.requires("verify"))
)]
pub struct Migrate {
    /// Modules in any format, folders of them, or `-`. --check also reads Python, Cython, C, C++ and
    /// CUDA source, and that of `py:MODULE`.
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The version to move to, by name or as 1 to 4.
    #[arg(long, value_name = "VERSION", default_value = "typed-ffi", value_parser = versions())]
    to: ApiVersion,
    /// Move only these targets. A final `*` matches any ending.
    #[arg(long, value_name = "TARGET", value_delimiter = ',')]
    only: Vec<String>,
    /// Leave these targets as they are.
    #[arg(long, value_name = "TARGET", value_delimiter = ',')]
    skip: Vec<String>,
    /// Allow `--to original`, where a kernel's failure aborts the process.
    #[arg(long)]
    allow_lossy: bool,
    /// Move calls of kernels that jaxlib has dropped to today's, or to plain ops, and refresh
    /// expired exports.
    #[arg(long)]
    upgrade: bool,

    /// Write the module here, and not to stdout.
    #[arg(short, long, value_name = "OUT", help_heading = "Output", conflicts_with_all = ["write", "diff"])]
    output: Option<PathBuf>,
    /// Change the files in place.
    #[arg(long, help_heading = "Output")]
    write: bool,
    /// Print the changes as a unified diff.
    #[arg(long, help_heading = "Output")]
    diff: bool,
    /// Change nothing; list the calls left to move, and exit with 1 if there are any.
    #[arg(long, help_heading = "Output", conflicts_with_all = ["output", "write", "trampolines", "verify"])]
    check: bool,
    /// How --check lists the calls.
    #[arg(
        long,
        value_enum,
        default_value_t,
        help_heading = "Output",
        requires = "check",
        conflicts_with = "diff"
    )]
    format: Format,
    /// For --check: accept the calls that `--check --format json` once wrote to this file.
    #[arg(
        long,
        value_name = "FILE",
        help_heading = "Output",
        requires = "check",
        conflicts_with = "diff"
    )]
    baseline: Option<PathBuf>,
    /// Add the trampolines to this folder, with a Makefile and register.py.
    #[arg(long, value_name = "DIR", help_heading = "Output")]
    trampolines: Option<PathBuf>,

    /// Says where each target's kernel is.
    #[arg(long, value_name = "FILE", help_heading = "Kernels")]
    manifest: Option<PathBuf>,
    /// The platform of targets that the manifest does not place.
    #[arg(long, value_enum, default_value = "cpu", help_heading = "Kernels")]
    platform: Platform,
    /// Do not load the manifest's libraries to check their symbols.
    #[arg(long, help_heading = "Kernels", conflicts_with = "verify")]
    no_load: bool,
    /// First call each kernel directly and through its built trampoline, or beside the kernel that
    /// it replaces, and compare the bytes.
    #[arg(long, help_heading = "Kernels")]
    verify: bool,
    /// For --verify: a library, or `py:MODULE`, with kernels named like their targets.
    #[arg(
        long,
        value_name = "LIB",
        help_heading = "Kernels",
        requires = "verify"
    )]
    load: Vec<String>,
    /// For --verify: how long one call, or one run of a module, may take.
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = crate::runtime_args::seconds, help_heading = "Kernels", requires = "verify")]
    timeout: Duration,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    files: FilterArgs,
    #[command(flatten)]
    dump: DumpArgs,
}

fn versions() -> impl TypedValueParser<Value = ApiVersion> {
    let values = customcall::VERSIONS.into_iter().zip(["1", "2", "3", "4"]);
    PossibleValuesParser::new(values.map(|(version, number)| {
        PossibleValue::new(customcall::version_name(version)).alias(number)
    }))
    .try_map(|name| customcall::parse_version(&name).ok_or("unknown version"))
}

impl Migrate {
    pub fn run(self) -> Result<ExitCode> {
        self.refuse_unused_flags()?;
        let kernels = Kernels::new(&self.load, self.manifest.as_deref())?;
        let CheckedFiles {
            modules: paths,
            mut findings,
        } = self.files(kernels.manifest())?;
        let migration = Migration {
            to: self.to,
            manifest: kernels.manifest(),
            platform: self.platform,
            only: &self.only,
            skip: &self.skip,
            allow_lossy: self.allow_lossy,
            upgrade: self.upgrade,
        };
        // A hook gets a few files at a time, and an upgraded call has another name.
        if !self.files.filter().ignores_unknown && !self.upgrade {
            let in_source = Vec::from_iter(findings.iter().map(|finding| &*finding.target));
            customcall::check_only_selects(&paths, &in_source, &migration)?;
        }
        findings.retain(|finding| migration.selects_name(&finding.target));
        if self.check && !self.diff {
            return self.list_pending(&paths, findings, &migration);
        }
        let prints_module = self.check_destination(&paths)?;
        let batch = Batch::migrate(&paths, &migration, prints_module)?;
        if !self.no_load && !self.check {
            trampolines::check_libraries(&kernels, &batch.kernels())?;
        }
        let folder = (self.verify || self.trampolines.is_some())
            .then(|| batch.folder(kernels.manifest()))
            .transpose()?;
        if self.verify
            && let Some(folder) = &folder
        {
            self.prove(&batch, folder, &kernels)?;
        }
        self.deliver(
            &batch,
            folder.as_ref().zip(self.trampolines.as_deref()),
            prints_module,
        )?;
        let found_calls = self.check && batch.files.iter().any(|(file, _)| file.is_changed());
        findings
            .iter()
            .map(call_report::describe)
            .for_each(terminal::note);
        call_report::advise(&[], &findings);
        Ok(if found_calls || !findings.is_empty() {
            ExitCode::FAILURE
        } else {
            ExitCode::SUCCESS
        })
    }

    fn refuse_unused_flags(&self) -> Result<()> {
        if self.upgrade && self.to != ApiVersion::TypedFfi {
            return Err(Error::usage(
                "today's kernels are typed, so --upgrade cannot go with that --to",
            ));
        }
        if self.to != ApiVersion::Original {
            given_flags::refuse(&["allow_lossy"], "without --to original")?;
        }
        if self.check || self.manifest.is_none() {
            given_flags::refuse(&["no_load"], "with --check, or without --manifest")?;
        }
        Ok(())
    }

    /// The modules to migrate, which the result may replace. A check and a hook read source too.
    fn files(&self, manifest: &Manifest) -> Result<CheckedFiles> {
        let allow = |paths: &[PathBuf]| paths.iter().for_each(|path| inputs::allow_replacing(path));
        allow(&self.paths);
        let (selection, filter) = (self.dump.selection(), self.files.filter());
        let reads_source =
            self.to == ApiVersion::TypedFfi && (self.check || filter.ignores_unknown);
        let files = match reads_source {
            true => CheckedFiles::find(&self.paths, &selection, &filter, manifest)?,
            false => CheckedFiles {
                modules: selection
                    .all(&self.paths, &filter)
                    .map_err(|error| self.pointing_to_port(error))?,
                findings: Vec::new(),
            },
        };
        allow(&files.modules);
        Ok(files)
    }

    fn pointing_to_port(&self, error: Error) -> Error {
        match Project::read(&self.paths, &self.files.filter()) {
            Ok(project) if !project.is_empty() => error.with_help(
                "`xlatool port` rewrites a library's source, and --check lists what it would \
                 change",
            ),
            _ => error,
        }
    }

    fn list_pending(
        &self,
        paths: &[PathBuf],
        mut findings: Vec<Finding>,
        migration: &Migration<'_>,
    ) -> Result<ExitCode> {
        let baseline = self.baseline.as_deref().map(Baseline::read).transpose()?;
        let (mut calls, errors) = customcall::list(paths, migration.manifest, Some(migration));
        if let Some(mut baseline) = baseline {
            calls.retain(|call| !baseline.accepts(&call.file, &call.target));
            findings.retain(|finding| !baseline.accepts(&finding.file, &finding.target));
        }
        let fault = errors.iter().map(|error| error.fault() as u8).max();
        call_report::show_pending(&calls, &findings, errors, self.to, self.format)?;
        call_report::advise(&calls, &findings);
        let is_clean = calls.is_empty() && findings.is_empty();
        Ok(ExitCode::from(fault.unwrap_or((!is_clean).into())))
    }

    /// Whether one module goes to stdout or to `-o`.
    fn check_destination(&self, paths: &[PathBuf]) -> Result<bool> {
        let has_other_work = self.write || self.diff || self.verify || self.trampolines.is_some();
        if self.write && paths.iter().any(|path| path == Path::new("-")) {
            return Err(Error::usage("--write cannot change standard input")
                .with_help("leave it out, or use -o OUT"));
        }
        if paths.len() > 1 && (self.output.is_some() || !has_other_work) {
            return Err(
                Error::usage(format!("{} modules cannot go to one output", paths.len()))
                    .with_help("use --write, --diff or --check"),
            );
        }
        Ok(paths.len() == 1 && !self.write && !self.diff)
    }

    fn prove(&self, batch: &Batch, folder: &Folder<'_>, kernels: &Kernels) -> Result<()> {
        let inputs = self.input.read(0)?;
        let findings = proof::check(batch, folder, kernels, &inputs, self.timeout)?;
        findings.iter().for_each(terminal::note);
        proof::conclude(&findings)
    }

    /// Makes every output before it writes the first.
    fn deliver(
        &self,
        batch: &Batch,
        folder: Option<(&Folder<'_>, &Path)>,
        prints_module: bool,
    ) -> Result<()> {
        let diff = if self.diff {
            batch.diff()?
        } else {
            String::new()
        };
        let printed = match batch.files.first() {
            Some((file, _)) if prints_module => Some(file.bytes_for(self.output.as_deref())?),
            _ => None,
        };
        let replacements = if self.write {
            batch.replacements()?
        } else {
            files::Replacements::default()
        };
        let mut targets = 0;
        if let Some((folder, place)) = folder {
            // It must exist to be locked against a batch that runs beside this one.
            files::create_folder(place)?;
            targets = folder.render(place)?.write()?;
        }
        terminal::print(diff)?;
        replacements.commit(terminal::note)?;
        if let Some(content) = printed {
            terminal::emit(self.output.as_deref(), &content)?;
        }
        self.summarize(batch);
        let is_needed = batch
            .routes()
            .any(|route| route.is_changed && route.needs_trampoline());
        match folder {
            Some((folder, place)) => trampolines::describe(folder, place, targets),
            None if is_needed && !self.diff => terminal::note(
                "outside `xlatool run`, these calls need the trampolines that --trampolines DIR \
                 writes",
            ),
            None => {}
        }
        Ok(())
    }

    fn summarize(&self, batch: &Batch) {
        let files = || batch.files.iter().map(|(file, _)| file);
        let upgraded = || files().flat_map(|file| file.upgraded());
        for file in files().filter(|file| file.is_refreshed() && !self.diff) {
            terminal::note(format!(
                "{} had expired, and today's JAX now loads it",
                file.source().name()
            ));
        }
        if self.write {
            let calls =
                batch.routes().filter(|route| route.is_changed).count() + upgraded().count();
            let files = files().filter(|file| file.is_changed()).count();
            terminal::note(format!(
                "migrated {} in {}",
                count(calls, "call"),
                count(files, "file")
            ));
        }
        if !self.upgrade && self.manifest.is_none() {
            call_report::point_to_upgrade(batch.dropped_kernels());
        }
    }
}
