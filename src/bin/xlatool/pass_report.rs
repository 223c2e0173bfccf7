//! What `compile` shows of XLA's passes.

use std::path::Path;

use xlatool::exec::PassTimes;
use xlatool::exec::timing::show_ms;
use xlatool::formats::dump::PassStage;
use xlatool::support::error::Result;
use xlatool::support::files;
use xlatool::support::table::Table;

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

pub fn write_stages(stages: &[PassStage], folder: &Path) -> Result<()> {
    files::create_folder(folder)?;
    for (number, stage) in stages.iter().enumerate() {
        let text =
            std::fs::read(&stage.file).map_err(|error| files::cannot_read(&stage.file, &error))?;
        files::write_atomic(&folder.join(file_name(number, stage)), &text)?;
    }
    Ok(())
}
