//! The `xlatool` command: a file for each subcommand.

mod progress;
#[allow(dead_code)]
mod findings;
#[allow(dead_code)]
mod terminal;

use std::process::ExitCode;

use clap::Parser;
use xlatool::error::Result;

/// Read, verify, transform, compile, run and time HLO and StableHLO, and migrate XLA custom calls.
#[derive(Parser)]
#[command(name = "xlatool", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Show the logs of plugins and compilers.
    #[arg(short, long, global = true, help_heading = "Global options")]
    verbose: bool,
    /// Never download a component.
    #[arg(long, global = true, help_heading = "Global options", env = "XLATOOL_OFFLINE", value_parser = clap::builder::FalseyValueParser::new())]
    offline: bool,
}

#[derive(clap::Subcommand)]
enum Command {}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {}
    }
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    xlatool::settings::set(xlatool::settings::Settings { verbose: cli.verbose, offline: cli.offline });
    xlatool::exec::worker::observe(progress::show);
    cli.command.run().unwrap_or_else(|error| {
        let code = error.fault() as u8;
        terminal::report(error);
        ExitCode::from(code)
    })
}
