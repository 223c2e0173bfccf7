//! Names for a folder's modules that stay the same from one dump to the next.

use std::collections::HashMap;
use std::path::Path;

use crate::formats::dump::DumpedModule;

/// XLA numbers all modules of a process, so one more eager op renumbers the rest. A dumped module
/// goes by its name, and the second of that name by `NAME#2`.
#[derive(Default)]
pub(super) struct Names(HashMap<String, usize>);

impl Names {
    /// `file` counts from the suite's folder. Files must come in the order of their numbers.
    pub fn next(&mut self, file: &Path) -> String {
        let Some((module, _)) = DumpedModule::around(file) else {
            return file.to_string_lossy().into_owned();
        };
        // A dump's StableHLO lies in a folder of its module's own.
        let depth = if file.ends_with("module.mlir") { 2 } else { 1 };
        let (Some(_), Some(folder)) = (module.number(), file.ancestors().nth(depth)) else {
            return file.to_string_lossy().into_owned();
        };
        let name = folder.join(module.name()).to_string_lossy().into_owned();
        let count = self.0.entry(name.clone()).or_default();
        *count += 1;
        match *count {
            1 => name,
            count => format!("{name}#{count}"),
        }
    }
}
