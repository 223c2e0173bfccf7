//! `xlatool completions`: shell completions and man pages, made from the command line's definition.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::{Generator, Shell};
use xlatool::support::error::Result;
use xlatool::support::files;

use crate::{Cli, terminal};

const EXAMPLES: &str = "\
Examples:
  xlatool completions bash > ~/.local/share/bash-completion/completions/xlatool
  xlatool completions zsh > ~/.zfunc/_xlatool
  xlatool completions fish > ~/.config/fish/completions/xlatool.fish
  xlatool completions --write ~/.local/share    then `man xlatool-run` works";

/// Print a shell's completion script, or write all scripts and the man pages.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[group(required = true, multiple = false)]
pub struct Completions {
    /// The shell to print the script for.
    shell: Option<Shell>,
    /// Write DIR/completions for bash, zsh and fish, and DIR/man/man1.
    #[arg(long, value_name = "DIR")]
    write: Option<PathBuf>,
}

impl Completions {
    pub fn run(self) -> Result<ExitCode> {
        if let Some(shell) = self.shell {
            terminal::print(script(shell))?;
        }
        if let Some(folder) = self.write {
            for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
                write(
                    &folder.join("completions"),
                    &shell.file_name("xlatool"),
                    &script(shell),
                )?;
            }
            let mut command = Cli::command().disable_help_subcommand(true);
            command.build();
            write_manual(&command, &folder.join("man/man1"))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn script(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "xlatool", &mut script);
    script
}

/// A page for the command, and one for each subcommand.
fn write_manual(command: &clap::Command, folder: &Path) -> Result<()> {
    let page = clap_mangen::Man::new(command.clone())
        .source(concat!("xlatool ", env!("CARGO_PKG_VERSION")));
    let mut text = Vec::new();
    page.render(&mut text)
        .map_err(|error| files::cannot_write(folder, &error))?;
    // Examples keep their line breaks, which roff would otherwise fill.
    let text =
        String::from_utf8_lossy(&text).replace(".SH EXTRA\nExamples:\n", ".SH EXAMPLES\n.nf\n");
    write(folder, &page.get_filename(), text.as_bytes())?;
    command
        .get_subcommands()
        .filter(|inner| !inner.is_hide_set())
        .try_for_each(|inner| write_manual(inner, folder))
}

fn write(folder: &Path, name: &str, content: &[u8]) -> Result<()> {
    files::create_folder(folder)?;
    files::write_atomic(&folder.join(name), content)
}
