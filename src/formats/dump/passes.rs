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

impl DumpedModule {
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
