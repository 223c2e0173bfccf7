//! Which flags are on the command line, so that a command can refuse those that it would ignore.

use std::sync::OnceLock;

use clap::ArgMatches;
use clap::parser::ValueSource;
use xlatool::support::error::{Error, Result};

/// The flags that choose and set up a compiler.
pub const COMPILER: &[&str] = &["device", "plugin", "xla_flag", "flags_from"];
/// The flags that say where the kernels of custom calls are.
pub const KERNELS: &[&str] = &["load", "manifest", "skip_callbacks"];

/// By the names of their fields.
static GIVEN: OnceLock<Vec<String>> = OnceLock::new();

pub fn remember(subcommand: &ArgMatches) {
    let names = subcommand.ids().map(clap::Id::as_str);
    let given =
        names.filter(|name| subcommand.value_source(name) == Some(ValueSource::CommandLine));
    GIVEN.get_or_init(|| given.map(str::to_owned).collect());
}

/// Fails if one of `flags` was given. `when` ends the sentence "--flag has no effect ...".
pub fn refuse(flags: &[&str], when: &str) -> Result<()> {
    let mut given = GIVEN.get().into_iter().flatten();
    let Some(name) = given.find(|name| flags.contains(&name.as_str())) else {
        return Ok(());
    };
    let flag = name.trim_start_matches("dumped_").replace('_', "-");
    Err(Error::usage(format!("--{flag} has no effect {when}")).with_help("leave it out"))
}
