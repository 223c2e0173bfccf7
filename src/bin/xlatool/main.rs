//! The `xlatool` command: a file for each subcommand.

mod bench;
mod cache;
mod call_report;
mod calls;
mod compile;
mod completions;
mod devices;
mod diff;
mod extract;
mod findings;
mod graph;
mod inspect;
mod migrate;
mod module_io;
mod opt;
mod parse;
mod progress;
mod reduce;
mod run;
mod runtime_args;
mod setup;
mod terminal;
mod trampolines;
mod verify;

use std::process::ExitCode;

use clap::Parser;
use xlatool::error::Result;
use xlatool::settings::{self, Settings, Size};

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
    /// Refuse modules larger than this once decompressed [default: 2G].
    #[arg(long, global = true, help_heading = "Global options", env = "XLATOOL_MAX_MODULE_SIZE", value_name = "SIZE")]
    max_module_size: Option<Size>,
    /// Refuse to allocate arrays larger than this [default: the machine's memory].
    #[arg(long, global = true, help_heading = "Global options", env = "XLATOOL_MAX_ARRAY_SIZE", value_name = "SIZE")]
    max_array_size: Option<Size>,
}

#[derive(clap::Subcommand)]
enum Command {
    Run(Box<run::Run>),
    Compile(compile::Compile),
    Bench(bench::Bench),
    Parse(parse::Parse),
    Verify(verify::Verify),
    Opt(opt::Opt),
    Inspect(inspect::Inspect),
    Diff(diff::Diff),
    Graph(graph::Graph),
    Calls(calls::Calls),
    Migrate(migrate::Migrate),
    Trampolines(trampolines::Trampolines),
    Extract(extract::Extract),
    Reduce(reduce::Reduce),
    Devices(devices::Devices),
    Cache(cache::Cache),
    Setup(setup::Setup),
    Completions(completions::Completions),
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Run(command) => command.run(),
            Self::Compile(command) => command.run(),
            Self::Bench(command) => command.run(),
            Self::Devices(command) => command.run(),
            Self::Cache(command) => command.run(),
            Self::Parse(command) => command.run(),
            Self::Verify(command) => command.run(),
            Self::Opt(command) => command.run(),
            Self::Extract(command) => command.run(),
            Self::Reduce(command) => command.run(),
            Self::Inspect(command) => command.run(),
            Self::Diff(command) => command.run(),
            Self::Graph(command) => command.run(),
            Self::Calls(command) => command.run(),
            Self::Migrate(command) => command.run(),
            Self::Trampolines(command) => command.run(),
            Self::Setup(command) => command.run(),
            Self::Completions(command) => command.run(),
        }
    }
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let Cli { verbose, offline, max_module_size, max_array_size, .. } = cli;
    settings::set(Settings { verbose, offline, max_module_size, max_array_size });
    xlatool::exec::worker::observe(progress::show);
    let code = cli.command.run().unwrap_or_else(|error| {
        let code = error.fault() as u8;
        terminal::report(error);
        ExitCode::from(code)
    });
    xlatool::exec::worker::reap();
    code
}
