use std::path::{Path, PathBuf};
use std::process::ExitCode;

use xlatool::customcall::{Folder, Kernels, Platform};
use xlatool::support::error::Result;

use crate::terminal;

/// Write typed FFI trampolines from a manifest alone, for a library that emits its calls while
/// tracing.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  xlatool trampolines --manifest calls.yaml -o mylib/trampolines
  make -C mylib/trampolines")]
pub struct Trampolines {
    /// The kernels, each with its `api_version`.
    #[arg(long, value_name = "FILE")]
    manifest: PathBuf,
    /// The folder to write.
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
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
        let folder = Folder::of_manifest(kernels.manifest(), self.platform)?;
        if !self.no_load {
            check_libraries(&kernels, &folder.placed_kernels())?;
        }
        folder.render(&self.output)?.write()?;
        describe(&folder, &self.output);
        Ok(ExitCode::SUCCESS)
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

pub fn describe(folder: &Folder<'_>, place: &Path) {
    for name in folder.left_out() {
        terminal::note(format!(
            "warning: `{name}` is CUDA source, which only `xlatool run` launches; it has no GPU trampoline"
        ));
    }
    let place = place.display();
    let count = folder.target_count();
    let plural = if count == 1 { "" } else { "s" };
    terminal::note(format!(
        "{place} holds {count} target{plural}: run `make -C {place}`, then call `register.register()`"
    ));
}
