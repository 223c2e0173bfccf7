//! The files that `--xla_dump_hlo_pass_re` writes: a module after each pass that changed it.

use std::path::PathBuf;

use serde::Serialize;

use super::DumpedModule;
use crate::support::error::Result;
use crate::support::files;

#[derive(Serialize)]
pub struct PassStage {
    /// With `_` for what a file's name cannot hold. The first stage has `input`.
    pub pass: String,
    pub pipeline: String,
    pub instructions: usize,
    #[serde(skip)]
    pub file: PathBuf,
}

/// For `xla_dump_hlo_pass_re`, to get [`DumpedModule::propagated`].
pub const SHARDING_PASSES: &str = "shardy-xla|sharding-propagation|spmd-partitioning";

impl DumpedModule {
    /// The module just before partitioning, where every op has its sharding.
    pub fn propagated(&self) -> Option<PathBuf> {
        const SIGNS: [&str; 3] = [
            ".after_shardy-xla.",
            ".after_sharding-propagation.",
            ".before_spmd-partitioning.",
        ];
        let start = format!("{}.", self.stem);
        let is_one = |name: &String| {
            name.starts_with(&start)
                && name.ends_with(".txt")
                && SIGNS.iter().any(|sign| name.contains(sign))
        };
        let last = files::names_in(&self.folder)
            .into_iter()
            .filter(is_one)
            .max()?;
        Some(self.folder.join(last))
    }

    /// In order, and without those that equal the one before.
    pub fn pass_stages(&self) -> Result<Vec<PassStage>> {
        let entries = std::fs::read_dir(&self.folder)
            .map_err(|error| files::cannot_read(&self.folder, &error))?;
        // STEM.0012.PIPELINE.after_PASS.before_NEXT.txt
        let step = |entry: std::fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let (number, rest) = name
                .strip_prefix(&self.stem)?
                .strip_prefix('.')?
                .strip_suffix(".txt")?
                .split_once('.')?;
            let (pipeline, rest) = rest.split_once(".after_")?;
            let pass = rest.rsplit_once(".before_")?.0;
            Some((
                number.parse::<u64>().ok()?,
                pipeline.to_owned(),
                pass.to_owned(),
                entry.path(),
            ))
        };
        let mut steps: Vec<_> = entries.flatten().filter_map(step).collect();
        steps.sort();
        let mut stages = Vec::new();
        let mut before = Vec::new();
        for (_, pipeline, pass, file) in steps {
            let text = std::fs::read(&file).map_err(|error| files::cannot_read(&file, &error))?;
            if text == before {
                continue;
            }
            let is_instruction = |line: &&[u8]| {
                line.starts_with(b"  ") && memchr::memmem::find(line, b" = ").is_some()
            };
            let instructions = text
                .split(|&byte| byte == b'\n')
                .filter(is_instruction)
                .count();
            let pass = match &*pass {
                _ if stages.is_empty() => "input".to_owned(),
                "pipeline-start" => "(outside the passes)".to_owned(),
                _ => pass,
            };
            stages.push(PassStage {
                pass,
                pipeline,
                instructions,
                file,
            });
            before = text;
        }
        Ok(stages)
    }
}
