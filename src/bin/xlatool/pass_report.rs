//! What `compile` shows of XLA's passes.

use std::path::Path;

use xlatool::analysis::origin::keep_end;
use xlatool::exec::PassTimes;
use xlatool::exec::timing::show_ms;
use xlatool::formats::dump::PassStage;
use xlatool::support::error::{Error, Result, clip};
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
        let is_running = times.running.as_ref().is_some_and(|at| at.phase == name);
        let remark = if is_running { " (was running)" } else { "" };
        phases.row([format!("{name}{remark}"), show_ms(ms), share(ms)]);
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
    let mut text = phases.to_string();
    if !times.passes.is_empty() {
        text += &format!("\n{passes}");
    }
    if !times.kernels.is_empty() {
        text += &kernels(times);
    }
    text
}

fn kernels(times: &PassTimes) -> String {
    const MOST_ROWS: usize = 10;
    let total_ms: f64 = times.kernels.iter().map(|kernel| kernel.ms).sum();
    let time = |ms: f64| {
        [
            format!("{:>8}", show_ms(ms)),
            format!("{:>5.1}%", 100.0 * ms / total_ms),
        ]
    };
    let mut kernels = Table::new(&["    time", " share", "kernel", "instructions", "source"]);
    for kernel in times.kernels.iter().take(MOST_ROWS) {
        let remark = if kernel.unfinished {
            " (unfinished)"
        } else {
            ""
        };
        let size = kernel.owner.size.map(|size| format!("{size:>12}"));
        kernels.row(time(kernel.ms).into_iter().chain([
            clip(&kernel.kernel, 40) + remark,
            size.unwrap_or_default(),
            kernel.owner.provenance.brief(),
        ]));
    }
    let mut text = format!("\n{kernels}");
    if times.lines.iter().any(|line| line.source.is_some()) {
        let mut lines = Table::new(&["    time", " share", "kernels", "source"]);
        for line in times.lines.iter().take(MOST_ROWS) {
            lines.row(time(line.ms).into_iter().chain([
                format!("{:>7}", line.kernels),
                keep_end(line.source.as_deref().unwrap_or("(unknown)"), 100),
            ]));
        }
        text += &format!("\n{lines}");
    }
    let (count, total) = (times.kernels.len(), show_ms(total_ms));
    text + &format!("\n{count} kernels take {total} to generate, summed over all threads.\n")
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
