//! What `compile` shows of XLA's passes.

use std::path::Path;

use xlatool::exec::PassTimes;
use xlatool::exec::timing::show_ms;
use xlatool::formats::dump::PassStage;
use xlatool::support::error::{Error, Result};
use xlatool::support::table::Table;
use xlatool::support::{files, inputs};

pub fn times(times: &PassTimes) -> String {
    const MOST_PASSES: usize = 15;
    let share = |ms: f64| format!("{:.1}%", 100.0 * ms / times.compile_ms);
    let mut phases = Table::new(&["phase", "time", "share"]).numbers_from(1);
    for (name, ms) in [
        ("import", times.import_ms),
        ("HLO passes", times.passes_ms),
        ("autotuning", times.autotuning_ms),
        ("code generation", times.code_generation_ms),
        ("all", times.compile_ms),
    ] {
        phases.row([name.to_owned(), show_ms(ms), share(ms)]);
    }
    let mut passes = Table::new(&["pass", "runs", "time", "share"]).numbers_from(1);
    let (shown, rest) = times.passes.split_at(times.passes.len().min(MOST_PASSES));
    for pass in shown {
        passes.row([
            pass.name.clone(),
            pass.runs.to_string(),
            show_ms(pass.ms),
            share(pass.ms),
        ]);
    }
    if !rest.is_empty() {
        let (runs, ms) = rest.iter().fold((0, 0.0), |(runs, ms), pass| {
            (runs + pass.runs, ms + pass.ms)
        });
        passes.row([
            format!("{} others", rest.len()),
            runs.to_string(),
            show_ms(ms),
            share(ms),
        ]);
    }
    format!("{phases}\n{passes}")
}

fn file_name(number: usize, stage: &PassStage) -> String {
    format!(
        "{number:03}-{}.hlo",
        stage
            .pass
            .replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
    )
}

pub fn stages(stages: &[PassStage]) -> String {
    let mut table =
        Table::new(&["stage", "pass", "pipeline", "instructions", "change"]).numbers_from(3);
    for (number, stage) in stages.iter().enumerate() {
        let before = number
            .checked_sub(1)
            .map(|before| stages[before].instructions);
        let change =
            before.map(|before| format!("{:+}", stage.instructions as i64 - before as i64));
        table.row([
            format!("{number:03}"),
            stage.pass.clone(),
            stage.pipeline.clone(),
            stage.instructions.to_string(),
            change.unwrap_or_default(),
        ]);
    }
    table.to_string()
}

/// The stages that an earlier command wrote into the folder. Files that only look like some are an
/// error, since they can be neither removed nor told from the new ones.
pub fn earlier_stages(folder: &Path) -> Result<Vec<String>> {
    fn number(name: &str) -> Option<&str> {
        let (number, _) = name.strip_suffix(".hlo")?.split_once('-')?;
        (number.len() >= 3 && number.bytes().all(|byte| byte.is_ascii_digit())).then_some(number)
    }
    let mut names = files::names_in(folder);
    names.retain(|name| number(name).is_some());
    let is_one_series = names.first().is_none_or(|first| first == "000-input.hlo")
        && names
            .windows(2)
            .all(|pair| number(&pair[0]) != number(&pair[1]));
    if !is_one_series {
        return Err(Error::usage(format!(
            "{} holds files that are named like stages, but are not those of one module",
            folder.display()
        ))
        .with_help("move them away, or give -o a new folder"));
    }
    for name in &names {
        inputs::reserve_output(&folder.join(name))?;
    }
    Ok(names)
}

/// They take the place of the `earlier` ones.
pub fn write_stages(stages: &[PassStage], folder: &Path, mut earlier: Vec<String>) -> Result<()> {
    files::create_folder(folder)?;
    let mut replacements = files::Replacements::default();
    for (number, stage) in stages.iter().enumerate() {
        let name = file_name(number, stage);
        replacements.prepare(&folder.join(&name), &files::read(&stage.file)?)?;
        earlier.retain(|old| *old != name);
    }
    for name in earlier {
        replacements.remove(&folder.join(name))?;
    }
    replacements.commit(crate::terminal::note)
}
