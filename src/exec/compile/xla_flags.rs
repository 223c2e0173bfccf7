//! `XLA_FLAGS`: what the user has set there, and the flags of ours that XLA takes only that way.
//!
//! Compile options set a field to a value. The variable also takes edits of a list such as
//! `-reduce`, short names, and flags that are no field.

use std::sync::OnceLock;

use crate::backends::{CompileOptions, Description, OptionType, XlaFlag};
use crate::exec::lower::DISABLED_PASSES;
use crate::stablehlo::Version;
use crate::support::error::{Error, Result};
use crate::worker;

const VARIABLE: &str = "XLA_FLAGS";
pub(super) const ONLY_PASSES: &str = "xla_enable_hlo_passes_only";
/// The StableHLO version from which on XLA takes lists in compile options.
const LISTS_SINCE: Version = [1, 9, 0];

/// The user's, from before [`export`]. The variable may also name a file of flags.
pub fn text() -> &'static str {
    static TEXT: OnceLock<String> = OnceLock::new();
    TEXT.get_or_init(|| {
        let value = std::env::var(VARIABLE).unwrap_or_default();
        std::fs::read_to_string(value.trim()).unwrap_or(value)
    })
}

/// Split at the spaces outside quotes.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let mut quote = None;
    let is_gap = move |c: char| {
        if quote == Some(c) {
            quote = None;
        } else if quote.is_none() && matches!(c, '"' | '\'') {
            quote = Some(c);
        }
        quote.is_none() && c.is_whitespace()
    };
    text.split(is_gap).filter(|word| !word.is_empty())
}

pub(super) fn environment() -> Vec<XlaFlag> {
    let flags = words(text()).filter(|word| word.starts_with("--"));
    flags.filter_map(|word| word.parse().ok()).collect()
}

fn is_pass_list(name: &str) -> bool {
    [DISABLED_PASSES, ONLY_PASSES].contains(&name)
}

fn fits_compile_options(flag: &XlaFlag, compiler: &Description) -> bool {
    let takes_lists = !compiler.is_older_than(LISTS_SINCE);
    match compiler.schema.option(&flag.name) {
        _ if !compiler.schema.is_xla() => true,
        Some(OptionType::Boolean) => ["True", "False"].contains(&&*flag.value),
        Some(OptionType::Number) => flag.value.parse::<f64>().is_ok(),
        Some(OptionType::Choice(words)) => words.contains(&flag.value),
        Some(OptionType::Choices(words)) => {
            let mut given = flag.value.split_terminator(',');
            takes_lists && given.all(|word| words.iter().any(|known| known == word))
        }
        Some(OptionType::Text) if is_pass_list(&flag.name) => takes_lists,
        // The flag takes any case, and the field only capitals.
        Some(OptionType::Text) => flag.name != "xla_cpu_max_isa",
        Some(OptionType::Message) | None => false,
    }
}

/// All flags of one name go the way of the last, in order, since an edit builds on those before it.
fn is_exported(flag: &XlaFlag, all: &[XlaFlag], compiler: &Description) -> bool {
    let last = all.iter().rfind(|other| other.name == flag.name);
    !fits_compile_options(last.unwrap_or(flag), compiler)
}

pub(super) fn without_exported(options: &CompileOptions, compiler: &Description) -> CompileOptions {
    let mut kept = options.clone();
    kept.flags
        .retain(|flag| !is_exported(flag, &options.flags, compiler));
    kept
}

/// Adds to this worker's variable. It must come before XLA starts.
pub(super) fn export(flags: &[XlaFlag], compiler: &Description) -> Result<()> {
    let exported: Vec<&XlaFlag> = flags
        .iter()
        .filter(|flag| is_exported(flag, flags, compiler))
        .collect();
    if exported.is_empty() {
        log(text());
        return Ok(());
    }
    let mut all: Vec<String> = words(text()).map(str::to_owned).collect();
    for flag in exported {
        let name = &flag.name;
        if compiler.schema.option(name).is_none()
            && !(name.starts_with("xla_") && compiler.has_literal(name))
        {
            let error = Error::usage(format!("{} has no flag `{name}`", compiler.title));
            let names = compiler.schema.options().map(|(name, _)| name);
            return Err(error.with_help(HELP).suggesting(name, names));
        }
        let start = format!("--{name}=");
        if is_pass_list(name) {
            // XLA would join the lists, where the later is to replace the earlier.
            all.retain(|word| !word.starts_with(&start));
        }
        let value = &flag.to_string()[name.len() + 1..];
        all.push(format!(
            "{start}\"{}\"",
            value.replace('\\', "\\\\").replace('"', "\\\"")
        ));
    }
    let all = all.join(" ");
    log(&all);
    if std::env::var(VARIABLE).is_ok_and(|set| set == all) || worker::set_variable(VARIABLE, all) {
        return Ok(());
    }
    Err(
        Error::usage("the modules of this chain need different XLA_FLAGS")
            .with_help("run them one at a time"),
    )
}

/// XLA does not always name a flag that it refuses, so the worker's log lists them.
fn log(flags: &str) {
    if !flags.is_empty() {
        eprintln!("{VARIABLE}={}", Vec::from_iter(words(flags)).join(" "));
    }
}

const HELP: &str = "--xla-flag and XLA_FLAGS take the names and values of XLA's DebugOptions";

/// XLA aborts on a flag that it cannot read.
pub(in crate::exec) fn explain_abort(log: &str) -> Option<Error> {
    let complaint = |signs: &[&str]| {
        let line = log
            .lines()
            .find(|line| signs.iter().any(|sign| line.contains(sign)))?;
        Some(line.split_once("] ").map_or(line, |(_, text)| text))
    };
    let listed = || log.lines().rfind(|line| line.starts_with(VARIABLE));
    let complaint = complaint(&["Couldn't interpret value", "Unknown flag"])
        .or_else(|| complaint(&["Flag parsing failed"]).map(|vague| listed().unwrap_or(vague)))?;
    Some(Error::usage(format!("XLA refuses a flag: {complaint}")).with_help(HELP))
}
