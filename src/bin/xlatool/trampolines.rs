//! `xlatool trampolines`: writes trampolines from a manifest, or the handler to replace one.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use xlatool::customcall::{self, ApiVersion, Batch, Folder, Kernels, Migration, Platform};
use xlatool::formats::walk;
use xlatool::support::error::{Error, Result};

use crate::terminal;

/// Write typed FFI trampolines from a manifest alone, for a library that emits its calls while
/// tracing.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xlatool trampolines --manifest calls.yaml -o mylib/trampolines
  make -C mylib/trampolines
  xlatool trampolines --manifest calls.yaml --native scale --from models -o scale.cc")]
pub struct Trampolines {
    /// The kernels, each with its `api_version`.
    #[arg(long, value_name = "FILE")]
    manifest: PathBuf,
    /// The folder to write. With --native, a new file or a folder for it [default: stdout].
    #[arg(short, long, value_name = "DIR", required_unless_present = "native")]
    output: Option<PathBuf>,
    /// Write the typed handler that is to replace this target's legacy kernel, for you to fill in.
    #[arg(long, value_name = "TARGET", conflicts_with = "no_load")]
    native: Option<String>,
    /// For --native: modules that call the target, which tell the types of its buffers.
    #[arg(long, value_name = "PATH", requires = "native")]
    from: Vec<PathBuf>,
    /// The platform of targets that have neither `cpu` nor `gpu`.
    #[arg(long, value_enum, default_value = "cpu")]
    platform: Platform,
    /// Do not load the manifest's libraries to check their symbols.
    #[arg(long)]
    no_load: bool,
}

impl Trampolines {
    pub fn run(self) -> Result<ExitCode> {
        let kernels = Kernels::new(&[], Some(&self.manifest))?;
        if let Some(target) = &self.native {
            return self
                .write_native(&kernels, target)
                .map(|()| ExitCode::SUCCESS);
        }
        let output = self.output.unwrap_or_default();
        let folder = Folder::of_manifest(kernels.manifest(), self.platform)?;
        if !self.no_load {
            check_libraries(&kernels, &folder.placed_kernels())?;
        }
        let targets = folder.render(&output)?.write()?;
        describe(&folder, &output, targets);
        Ok(ExitCode::SUCCESS)
    }

    fn write_native(&self, kernels: &Kernels, target: &str) -> Result<()> {
        let manifest = kernels.manifest();
        let modules = walk::programs(&self.from, &walk::Filter::default())?;
        let migration = Migration::new(ApiVersion::TypedFfi, manifest, self.platform);
        let folder = Batch::migrate(&modules, &migration, false)?.folder(manifest)?;
        let handler = customcall::native_handler(&folder, target, self.platform)?;
        let file = self.output.as_ref().map(|output| match output.is_dir() {
            true => output.join(format!("{}.cc", target.replace('/', "_"))),
            false => output.clone(),
        });
        if let Some(file) = file.as_ref().filter(|file| file.is_file()) {
            return Err(
                Error::usage(format!("{} exists, and may hold your work", file.display()))
                    .with_help("name a new file"),
            );
        }
        terminal::emit(file.as_deref(), handler.as_bytes())
    }
}

pub fn check_libraries(kernels: &Kernels, used: &[(&str, Platform)]) -> Result<()> {
    for library in kernels.check_libraries(used)? {
        terminal::note(format!(
            "warning: {} does not exist yet, so its symbols are not checked",
            library.display()
        ));
    }
    Ok(())
}

pub fn describe(folder: &Folder<'_>, place: &Path, targets: usize) {
    for name in folder.left_out() {
        terminal::note(format!(
            "warning: `{name}` is CUDA source, which only `xlatool run` launches; it has no GPU \
             trampoline"
        ));
    }
    let place = place.display();
    let targets = terminal::count(targets, "target");
    terminal::note(format!(
        "{place} holds {targets}: run `make -C {place}`, then call `register.register()`"
    ));
}
