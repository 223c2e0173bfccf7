//! XLA's warnings of full rematerialization, in the user's terms: mesh axes and source lines.

use std::collections::BTreeSet;

use crate::analysis::inspect::PartitionSpec;
use crate::analysis::origin::Origins;
use crate::exec::read::Program;
use crate::hlo::{Sharding, ShardingKind, text};
use crate::support::table::printable;

const SIGN: &str = "Involuntary full rematerialization";
const MOST_SHOWN: usize = 10;

struct Warning<'a> {
    from: &'a str,
    to: &'a str,
    op_name: &'a str,
    /// Of one shard.
    shape: &'a str,
}

/// A line for each in a compiler's log.
pub(in crate::exec) fn warnings_in(log: &str, program: &Program) -> Vec<String> {
    let mut logged = log.lines().filter(|line| line.contains(SIGN)).peekable();
    if logged.peek().is_none() {
        return Vec::new();
    }
    let module = program.module().ok();
    let origins = module.as_deref().map(Origins::new);
    let meshes = program.meshes();
    let named = |text: &str| {
        let sharding = text::parse_sharding(text).ok();
        let spec = meshes
            .iter()
            .find_map(|mesh| PartitionSpec::of(sharding.as_ref()?, mesh));
        spec.map_or(text.to_owned(), |spec| spec.to_string())
    };
    let describe = |line: &str| {
        let Some(warning) = Warning::read(line) else {
            return format!(
                "warning: {}",
                printable(&line[line.find(SIGN).unwrap_or(0)..])
            );
        };
        let lines = origins
            .as_ref()
            .map(|origins| warning.lines(origins))
            .unwrap_or_default();
        let place = if lines.is_empty() {
            String::new()
        } else {
            format!("{}: ", lines.join(" or "))
        };
        printable(&format!(
            "warning: {place}involuntary full rematerialization: XLA cannot reshard {} from {} to \
             {} directly, so it gathers all of it on every device; constrain it to a sharding \
             between the two",
            if warning.op_name.is_empty() {
                warning.shape
            } else {
                warning.op_name
            },
            named(warning.from),
            named(warning.to)
        ))
        .into_owned()
    };
    let mut shown: Vec<String> = logged.by_ref().take(MOST_SHOWN).map(describe).collect();
    if logged.next().is_some() {
        shown
            .push("warning: there are more full rematerializations; -v shows XLA's log".to_owned());
    }
    shown
}

impl<'a> Warning<'a> {
    /// Releases differ in the words around these parts.
    fn read(line: &'a str) -> Option<Self> {
        let between =
            |text: &'a str, start, end| Some(text.split_once(start)?.1.split_once(end)?.0);
        let (from, rest) = line.split_once("from sharding ")?.1.split_once(" to ")?;
        let to = rest
            .split_once(" efficiently")
            .or(rest.split_once(" without doing"))?
            .0;
        Some(Self {
            from,
            to,
            op_name: between(rest, "op_name=\"", "\"").unwrap_or_default(),
            shape: between(rest, " = ", " ")?,
        })
    }

    /// The log numbers its stack frames by a table that it lacks. So the op is found by its name and
    /// its shape, and among several by the sharding that it states.
    fn lines(&self, origins: &Origins<'_>) -> Vec<String> {
        const MOST_LINES: usize = 3;
        let explicit = |sharding: &Sharding| Some(sharding.to_explicit().ok()?.kind);
        let from = text::parse_sharding(self.from)
            .ok()
            .as_ref()
            .and_then(explicit);
        let whole = match (&from, text::parse_shape(self.shape)) {
            (Some(ShardingKind::Tiled(tiling)), Ok(shard)) => {
                let sizes = shard.dimensions().iter().zip(tiling.array_dimensions());
                sizes
                    .map(|(size, &tiles)| size.saturating_mul(tiles))
                    .collect()
            }
            _ => Vec::new(),
        };
        let primitive = self.op_name.rsplit('/').next().unwrap_or_default();
        let mut found = BTreeSet::new();
        for (host, computation) in origins.module.computations() {
            for (id, instruction) in computation.instructions() {
                let own = instruction
                    .metadata()
                    .map_or("", |metadata| &metadata.op_name);
                if own.is_empty() || !own.ends_with(primitive) {
                    continue;
                }
                let site = origins.site(host, id);
                if let Some(source) = site.provenance().source {
                    let differences = [
                        site.op_name != self.op_name,
                        instruction.shape.dimensions() != whole,
                        instruction.sharding().and_then(explicit) != from,
                    ];
                    // Inlining may have changed its name, but not its shape as well.
                    if !primitive.is_empty() && differences[..2] != [true; 2] {
                        found.insert((differences, source));
                    }
                }
            }
        }
        let fewest = found.first().map(|(differences, _)| *differences);
        let best = found
            .into_iter()
            .filter(|(differences, _)| Some(*differences) == fewest);
        best.take(MOST_LINES).map(|(_, source)| source).collect()
    }
}
