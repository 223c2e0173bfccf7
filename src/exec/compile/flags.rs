//! The debug options of one compilation. Each source overrides those before it:
//! our defaults, the dump's options, `XLA_FLAGS`, and `--xla-flag`.

use super::xla_flags::{ONLY_PASSES, environment};
use crate::backends::cluster::Deployment;
use crate::backends::host::Processor;
use crate::backends::{CompileOptions, Compiler, Description, Effort, OptionType, XlaFlag};
use crate::exec::lower::{DISABLED_PASSES, Input};
use crate::exec::plan::{BuildOptions, Plan};
use crate::exec::read::Program;
use crate::formats::dump::CompilerOptions;
use crate::support::error::{Error, Result};
use crate::worker;

/// All that a plan's program is compiled or loaded with.
pub(super) fn of_plan(plan: &Plan<'_>, options: &BuildOptions) -> Result<Vec<XlaFlag>> {
    Ok(match &plan.lowered.input {
        Input::Job(job) => {
            settle(
                job.options.clone(),
                plan.program,
                plan.compiler(),
                &options.flags,
            )?
            .flags
        }
        Input::Stored(stored) => for_loading(&stored.header.flags),
        Input::Bare(_) => Vec::new(),
    })
}

/// `options` come from lowering, with the flags that it needs.
pub(super) fn settle(
    mut options: CompileOptions,
    program: &Program,
    compiler: &Description,
    user: &[XlaFlag],
) -> Result<CompileOptions> {
    if compiler.compiler == Compiler::Iree {
        return if user.is_empty() {
            Ok(options)
        } else {
            Err(Error::usage("IREE takes no --xla-flag"))
        };
    }
    let environment = environment();
    let is_free = |flag: &XlaFlag| {
        !environment
            .iter()
            .chain(user)
            .any(|other| other.name == flag.name)
    };
    let defaults = defaults(compiler);
    let dumped = from_dump(&program.dumped_options, compiler, |flag| {
        is_free(flag) && !defaults.contains(flag)
    });
    let (disabling, needed): (Vec<_>, Vec<_>) = options
        .flags
        .drain(..)
        .partition(|flag| flag.name == DISABLED_PASSES);
    let ours = defaults.into_iter().chain(needed).filter(is_free);
    options.flags = ours.chain(dumped).chain(user.iter().cloned()).collect();

    let latest = |name: &str| {
        environment
            .iter()
            .chain(&options.flags)
            .rfind(|flag| flag.name == name)
    };
    // XLA aborts when it has both lists.
    if !disabling.is_empty() && latest(ONLY_PASSES).is_none() {
        let lists = disabling
            .iter()
            .chain(latest(DISABLED_PASSES))
            .map(|flag| flag.value.as_str());
        let all = lists
            .filter(|list| !list.is_empty())
            .collect::<Vec<_>>()
            .join(",");
        options.flags.push(XlaFlag::new(DISABLED_PASSES, &all));
    }
    let CompilerOptions {
        optimization_level,
        memory_fitting_level,
        ..
    } = program.dumped_options;
    options.effort = Effort {
        optimization: optimization_level,
        memory_fitting: memory_fitting_level,
    };
    Ok(options)
}

/// The passes that the user has disabled, in the source that overrides the others.
pub fn disabled_passes(program: &Program, user: &[XlaFlag]) -> Result<Vec<String>> {
    let dumped = program.dumped_options.flags.iter();
    let dumped = Vec::from_iter(dumped.map(|(name, value)| XlaFlag::new(name, value)));
    let environment = environment();
    let values = |flags: &[XlaFlag], name: &str| {
        let named = flags.iter().filter(|flag| flag.name == name);
        Vec::from_iter(named.map(|flag| flag.value.clone()))
    };
    let list = |name: &str| {
        // XLA joins the lists in its variable.
        let inherited = values(&environment, name)
            .into_iter()
            .reduce(|a, b| a + "," + &b);
        let list = values(user, name).pop().or(inherited);
        list.or(values(&dumped, name).pop()).unwrap_or_default()
    };
    if !list(ONLY_PASSES).is_empty() {
        let message = format!("XLA cannot leave out a pass while {ONLY_PASSES} is set");
        return Err(Error::usage(message).with_help(format!("use {DISABLED_PASSES} instead")));
    }
    let disabled = list(DISABLED_PASSES);
    let names = disabled.split(',').filter(|name| !name.is_empty());
    Ok(names.map(str::to_owned).collect())
}

fn defaults(compiler: &Description) -> Vec<XlaFlag> {
    if matches!(compiler.deployment, Deployment::Simulated) {
        // The nodes would share the tuning, and those that do not exist never answer.
        return vec![XlaFlag::new("xla_gpu_shard_autotuning", "false")];
    }
    if !compiler.is_xla_cpu() {
        return Vec::new();
    }
    // The fast forms lose NaNs, which JAX does not allow either.
    let mut flags = vec![XlaFlag::new("xla_cpu_enable_fast_min_max", "false")];
    // A release of JAX is to give JAX's own code.
    if compiler.compiler == Compiler::Pjrt && Processor::detect().has("avx512f") {
        flags.push(XlaFlag::new("xla_cpu_prefer_vector_width", "512"));
    }
    flags
}

/// Those that can change numbers or speed on this device, and that `is_wanted`. Tells the user.
fn from_dump(
    dumped: &CompilerOptions,
    compiler: &Description,
    is_wanted: impl Fn(&XlaFlag) -> bool,
) -> Vec<XlaFlag> {
    let other_platform = if compiler.is_gpu {
        "xla_cpu_"
    } else {
        "xla_gpu_"
    };
    let flags = dumped
        .flags
        .iter()
        .map(|(name, value)| XlaFlag::new(name, value));
    let relevant = flags.filter(|flag| {
        !flag.name.starts_with(other_platform) && !is_about_files(flag) && is_wanted(flag)
    });
    let (known, unknown): (Vec<_>, Vec<_>) = relevant.partition(|flag| can_set(flag, compiler));
    let spell = |flags: &[XlaFlag]| {
        flags
            .iter()
            .map(XlaFlag::to_string)
            .collect::<Vec<_>>()
            .join(" ")
    };
    if !known.is_empty() {
        worker::note(format!(
            "note: compiling with the dump's options: {}",
            spell(&known)
        ));
    }
    if dumped.optimization_level != 0 {
        worker::note(format!(
            "note: compiling with the dump's optimization level, O{}",
            dumped.optimization_level / 10
        ));
    }
    if !unknown.is_empty() {
        worker::note(format!(
            "warning: {} cannot take these options of the dump: {}",
            compiler.title,
            spell(&unknown)
        ));
    }
    known
}

/// Dumps, caches and tools of the machine that it ran on. A dump is data, and chooses no file here.
fn is_about_files(flag: &XlaFlag) -> bool {
    const WORDS: [&str; 9] = [
        "dump",
        "_dir",
        "_path",
        "_file",
        "_from",
        "_to",
        "log",
        "host_platform",
        "cache_mode",
    ];
    let is_word = |word: &&str| {
        if word.starts_with('_') {
            flag.name.ends_with(word)
        } else {
            flag.name.contains(word)
        }
    };
    WORDS.iter().any(is_word)
}

fn can_set(flag: &XlaFlag, compiler: &Description) -> bool {
    const HARMLESS_TEXTS: [&str; 3] = [DISABLED_PASSES, ONLY_PASSES, "xla_cpu_max_isa"];
    match compiler.schema.option(&flag.name) {
        Some(OptionType::Boolean | OptionType::Number) => true,
        Some(OptionType::Choice(words) | OptionType::Choices(words)) => flag
            .value
            .split_terminator(',')
            .all(|word| words.iter().any(|known| known == word)),
        Some(OptionType::Text) => HARMLESS_TEXTS.contains(&flag.name.as_str()),
        Some(OptionType::Message) | None => false,
    }
}

pub(super) fn asks_for_dump(options: &CompileOptions) -> bool {
    options.flags.iter().chain(&environment()).any(is_for_dumps)
}

fn is_for_dumps(flag: &XlaFlag) -> bool {
    flag.name.starts_with("xla_dump")
}

/// The user's flags with every dump turned off, those of `XLA_FLAGS` too. `None` if none is on.
pub(in crate::exec) fn without_dumps(
    user: &[XlaFlag],
    compiler: &Description,
) -> Option<Vec<XlaFlag>> {
    let inherited: Vec<XlaFlag> = environment().into_iter().filter(is_for_dumps).collect();
    if inherited.is_empty() && !user.iter().any(is_for_dumps) {
        return None;
    }
    let turn_off = |flag: &XlaFlag| match compiler.schema.option(&flag.name)? {
        OptionType::Boolean => Some(XlaFlag::new(&flag.name, "false")),
        OptionType::Text => Some(XlaFlag::new(&flag.name, "")),
        _ => None,
    };
    let kept = user.iter().filter(|flag| !is_for_dumps(flag)).cloned();
    Some(kept.chain(inherited.iter().filter_map(turn_off)).collect())
}

/// All that an executable must be loaded with, wherever it was set.
pub(super) fn to_store(flags: Vec<XlaFlag>, compiler: &Description) -> Vec<XlaFlag> {
    let inherited = environment()
        .into_iter()
        .filter(|flag| can_set(flag, compiler));
    inherited
        .chain(flags)
        .filter(|flag| !is_about_files(flag))
        .collect()
}

/// The flags of an executable in a file. Today's `XLA_FLAGS` only fill in what they leave open.
pub(super) fn for_loading(stored: &[XlaFlag]) -> Vec<XlaFlag> {
    stored
        .iter()
        .filter(|flag| !is_about_files(flag))
        .cloned()
        .collect()
}

/// Whether CUDA graphs are to hold convolutions.
pub(super) fn records_convolutions(flags: &[XlaFlag]) -> bool {
    let environment = environment();
    let latest = environment
        .iter()
        .chain(flags)
        .rfind(|flag| flag.name == "xla_gpu_enable_command_buffer");
    latest.is_some_and(|flag| flag.value.contains("CONVOLUTION"))
}

/// Whether the autotuner may find all its answers ready, and so run nothing.
pub(super) fn shares_autotuning(flags: &[XlaFlag]) -> bool {
    const SOURCES: [&str; 2] = [
        "xla_gpu_per_fusion_autotune_cache_dir",
        "xla_gpu_load_autotune_results_from",
    ];
    let is_source = |flag: &XlaFlag| SOURCES.contains(&flag.name.as_str());
    environment().iter().chain(flags).any(is_source)
}
