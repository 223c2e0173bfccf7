//! The `xlatool` command: a file for each subcommand.

mod adopt;
mod apply;
mod bench;
mod bisect;
mod bisect_report;
mod cache;
mod call_report;
mod calls;
mod capture;
mod capture_report;
mod checked_files;
mod compare;
mod compile;
mod completions;
mod devices;
mod diff;
mod dump_args;
mod extract;
mod filter_args;
mod findings;
mod gate_args;
mod given_flags;
mod graph;
mod input_args;
mod inspect;
mod instructions;
mod lint;
mod memory;
mod migrate;
mod module_io;
mod opt;
mod parse;
mod pass_report;
mod port;
mod progress;
mod reduce;
mod run;
mod runtime_args;
mod setup;
mod shape_args;
mod speedup;
mod split;
mod target_args;
mod terminal;
mod trampolines;
mod trial_args;
mod tune;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser};
use xlatool::support::error::Result;
use xlatool::support::inputs;
use xlatool::support::settings::{self, Settings, Size};

/// Speed up, debug, run and convert XLA programs, and migrate their custom calls.
#[derive(Parser)]
#[command(name = "xlatool", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Args)]
struct Global {
    /// Show the logs of plugins and compilers.
    #[arg(short, long, global = true, help_heading = "Global options")]
    verbose: bool,
    /// Never download a component.
    #[arg(long, global = true, help_heading = "Global options", env = "XLATOOL_OFFLINE", value_parser = clap::builder::FalseyValueParser::new())]
    offline: bool,
    /// Refuse modules larger than this once decompressed [default: 2G].
    #[arg(
        long,
        global = true,
        help_heading = "Global options",
        env = "XLATOOL_MAX_MODULE_SIZE",
        value_name = "SIZE"
    )]
    max_module_size: Option<Size>,
    /// Refuse to allocate arrays larger than this [default: the machine's memory].
    #[arg(
        long,
        global = true,
        help_heading = "Global options",
        env = "XLATOOL_MAX_ARRAY_SIZE",
        value_name = "SIZE"
    )]
    max_array_size: Option<Size>,
}

/// Declares the subcommands, each named as its module is.
macro_rules! commands {
    ($($heading:literal: [$($module:ident::$name:ident,)*])*) => {
        /// The subcommands' names, under what people want to do.
        const GROUPS: &[(&str, &[&str])] = &[$(($heading, &[$(stringify!($module)),*])),*];

        #[derive(clap::Subcommand)]
        enum Command {
            $($($name(Box<$module::$name>),)*)*
        }

        impl Command {
            fn describe(name: &str) -> Option<clap::Command> {
                match name {
                    $($(stringify!($module) => Some($module::$name::augment_args(clap::Command::new(stringify!($module)))),)*)*
                    _ => None,
                }
            }

            fn run(self) -> Result<ExitCode> {
                match self {
                    $($(Self::$name(command) => command.run(),)*)*
                }
            }
        }
    };
}

commands! {
    "Run a program": [
        run::Run,
        capture::Capture,
        compile::Compile,
        bench::Bench,
    ]
    "Make it faster": [
        lint::Lint,
        speedup::Speedup,
        apply::Apply,
        tune::Tune,
    ]
    "Find out why it is large, slow or wrong": [
        memory::Memory,
        compare::Compare,
        bisect::Bisect,
        reduce::Reduce,
    ]
    "Read and change modules": [
        inspect::Inspect,
        graph::Graph,
        diff::Diff,
        verify::Verify,
        parse::Parse,
        opt::Opt,
        extract::Extract,
    ]
    "Migrate custom calls": [
        calls::Calls,
        migrate::Migrate,
        port::Port,
        trampolines::Trampolines,
        adopt::Adopt,
    ]
    "Set up": [
        devices::Devices,
        setup::Setup,
        cache::Cache,
        completions::Completions,
    ]
}

/// clap lists subcommands under one heading, so each group is listed as a command of its own.
fn with_grouped_help(cli: clap::Command) -> clap::Command {
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n\n");
    for &(heading, names) in GROUPS {
        let members = names.iter().filter_map(|name| cli.find_subcommand(name));
        let mut group = clap::Command::new(heading)
            .subcommands(members.cloned())
            .subcommand_help_heading(heading)
            .disable_help_flag(true)
            .disable_help_subcommand(true)
            .help_template("{all-args}");
        template += &format!("{}\n", group.render_help().ansi());
    }
    cli.help_template(template + "Options:\n{options}")
}

/// Describing every subcommand's options costs start-up time and memory, so only help and mistakes
/// pay for it.
fn parse_arguments() -> (Cli, ArgMatches) {
    let quickly = || {
        let chosen = Command::describe(std::env::args_os().nth(1)?.to_str()?)?;
        let matches = Global::augment_args(clap::Command::new("xlatool"))
            .subcommand(chosen)
            .try_get_matches()
            .ok()?;
        Some((Cli::from_arg_matches(&matches).ok()?, matches))
    };
    quickly().unwrap_or_else(|| {
        let matches = with_grouped_help(Cli::command()).get_matches();
        let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        (cli, matches)
    })
}

/// Every command's `-o` is announced here, so reading that file is refused before any long work.
fn run(command: Command, matches: &ArgMatches) -> Result<ExitCode> {
    if let Some((_, flags)) = matches.subcommand() {
        given_flags::remember(flags);
        if let Ok(Some(output)) = flags.try_get_one::<PathBuf>("output") {
            inputs::reserve_output(output)?;
        }
    }
    command.run()
}

fn main() -> ExitCode {
    // Some flags read their files as they are parsed.
    inputs::track();
    let (cli, matches) = parse_arguments();
    let Global {
        verbose,
        offline,
        max_module_size,
        max_array_size,
    } = cli.global;
    settings::set(Settings {
        verbose,
        offline,
        max_module_size,
        max_array_size,
    });
    xlatool::support::report_shrinking();
    xlatool::worker::observe(progress::show);
    // Only `run` can share a program among a launcher's tasks.
    if let Command::Bench(_) | Command::Compare(_) | Command::Bisect(_) | Command::Tune(_) =
        cli.command
    {
        xlatool::backends::cluster::note_lone_task();
    }
    let code = run(cli.command, &matches).unwrap_or_else(|error| {
        let code = error.fault() as u8;
        terminal::report(error);
        ExitCode::from(code)
    });
    xlatool::worker::reap();
    xlatool::python::stop_all();
    code
}
