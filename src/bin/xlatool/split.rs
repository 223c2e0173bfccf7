//! `xlatool extract --split`

use std::path::Path;

use indicatif::HumanBytes;
use serde::{Deserialize, Serialize};
use xlatool::analysis::inspect::metric;
use xlatool::analysis::origin::keep_end;
use xlatool::analysis::split::Part;
use xlatool::hlo::Module;
use xlatool::support::error::{Error, Result};
use xlatool::support::files;
use xlatool::support::table::Table;

use crate::terminal;

const INDEX: &str = "parts.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Index<P> {
    version: u32,
    parts: Vec<Entry<P>>,
}

#[derive(Serialize, Deserialize)]
struct Entry<P> {
    file: String,
    #[serde(flatten)]
    part: P,
}

/// Writes a file for each part and their index, in place of an earlier split, and lists them.
pub fn write(
    parts: &[Part],
    folder: &Path,
    ending: &str,
    encode: impl Fn(&Module) -> Result<Vec<u8>>,
) -> Result<()> {
    let digits = parts.len().to_string().len();
    let entry = |(number, part): (usize, _)| Entry {
        file: format!("{number:0digits$}-{}.{ending}", stem(part)),
        part,
    };
    let index = Index {
        version: VERSION,
        parts: (1..).zip(parts).map(entry).collect(),
    };
    let earlier = earlier_parts(folder)?;
    files::create_folder(folder)?;
    let mut all = files::Replacements::default();
    let mut table =
        Table::new(&["part", "count", "executions", "flops", "bytes accessed"]).numbers_from(1);
    for Entry { file, part } in &index.parts {
        let named = |error: Error| error.context(&part.names[0]);
        all.prepare(&folder.join(file), &encode(&part.module).map_err(named)?)?;
        table.row([
            file.clone(),
            part.count.to_string(),
            part.executions.to_string(),
            metric(part.cost.flops),
            HumanBytes(part.cost.bytes).to_string(),
        ]);
    }
    for stale in earlier
        .iter()
        .filter(|&name| index.parts.iter().all(|it| it.file != *name))
    {
        all.remove(&folder.join(stale))?;
    }
    all.prepare(&folder.join(INDEX), terminal::json(&index)?.as_bytes())?;
    all.commit(terminal::note)?;
    terminal::print(table.to_string())
}

/// The end of its first name, in characters that any file system takes.
fn stem(part: &Part) -> String {
    const LONGEST: usize = 60;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let name = keep_end(&part.names[0], LONGEST);
    let words = name.split(|c| !is_plain(c)).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("_")
}

/// The files of an earlier split that are still there. `bench` would time any other module too.
fn earlier_parts(folder: &Path) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Unread {}
    let text = std::fs::read(folder.join(INDEX)).unwrap_or_default();
    let index = serde_json::from_slice::<Index<Unread>>(&text);
    let mut names = files::names_in(folder);
    match index {
        Ok(index) => names.retain(|name| index.parts.iter().any(|it| it.file == *name)),
        Err(_) if names.is_empty() => {}
        Err(_) => {
            let message = format!(
                "{} holds other files than those of a split",
                folder.display()
            );
            return Err(Error::usage(message).with_help("give -o a new or empty folder"));
        }
    }
    Ok(names)
}
