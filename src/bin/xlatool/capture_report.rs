//! What `xlatool inspect` shows of a capture.

use std::collections::BTreeMap;
use std::path::Path;

use indicatif::HumanBytes;
use xlatool::analysis::capture::{Function, Recompilation, Summary, Times};
use xlatool::exec::timing::show_ms;
use xlatool::formats::capture::Cause;
use xlatool::support::table::{Table, printable_lines};

use crate::terminal::count;

/// How many recompilations of one function are shown.
const MOST_RECOMPILATIONS: usize = 5;

/// `most` is the number of functions to show.
pub fn text(summary: &Summary, most: usize) -> String {
    let (eager, own): (Vec<&Function>, Vec<&Function>) =
        summary.functions.iter().partition(|each| each.eager);
    let Times {
        trace_ms,
        lower_ms,
        compile_ms,
    } = summary.times;
    let heading = format!(
        "Start-up took {}: {} to trace, {} to lower and {} to compile.\n",
        show_ms(summary.times.total_ms()),
        show_ms(trace_ms),
        show_ms(lower_ms),
        show_ms(compile_ms)
    );
    let shown = &own[..own.len().min(most)];
    let mut parts = vec![heading, table(shown, &eager).to_string()];
    parts.extend(shown.iter().map(|function| findings(function)));
    parts.push(eager_recompilations(&eager));
    parts.push(non_finite_calls(summary));
    parts.push(lacks(summary, &own));
    parts.retain(|part| !part.is_empty());
    printable_lines(&parts.join("\n"))
}

fn table(own: &[&Function], eager: &[&Function]) -> Table {
    let heading = [
        "function",
        "source",
        "calls",
        "compiles",
        "trace",
        "lower",
        "compile",
        "peak memory",
    ];
    let mut table = Table::new(&heading).numbers_from(2);
    let mut add = |name: String, source: &str, functions: &[&Function]| {
        let each = || functions.iter();
        let times: Times = each().map(|function| function.times).sum();
        let modules = || each().flat_map(|function| &function.modules);
        let cached = match modules().filter(|module| module.from_cache).count() {
            0 => String::new(),
            cached => format!(" ({cached} cached)"),
        };
        let peak = each().filter_map(|function| function.peak_bytes).max();
        table.row([
            name,
            near(source).to_owned(),
            each()
                .map(|function| function.calls)
                .sum::<u64>()
                .to_string(),
            format!("{}{cached}", modules().count()),
            show_ms(times.trace_ms),
            show_ms(times.lower_ms),
            show_ms(times.compile_ms),
            peak.map_or("-".to_owned(), |bytes| HumanBytes(bytes).to_string()),
        ]);
    };
    for function in own {
        add(
            function.name.clone(),
            function.source.as_deref().unwrap_or("-"),
            &[function],
        );
    }
    if !eager.is_empty() {
        add(format!("({})", count(eager.len(), "eager op")), "", eager);
    }
    table
}

/// A place under the working folder loses that folder's name, and one in a library its prefix.
pub fn near(place: &str) -> &str {
    if let Some((_, in_library)) = place.rsplit_once("-packages/") {
        return in_library;
    }
    let here = std::env::current_dir().unwrap_or_default();
    let inside = Path::new(place).strip_prefix(here).ok();
    inside.and_then(Path::to_str).unwrap_or(place)
}

fn at(source: Option<&str>) -> String {
    source.map_or(String::new(), |source| format!(" at {}", near(source)))
}

fn findings(function: &Function) -> String {
    let name = &function.name;
    let mut text = recompilations(name, &Vec::from_iter(&function.recompiles));
    for found in &function.unrolled_loops {
        text += &format!(
            "{name} unrolls the Python loop{} into about {} copies, {} ops in all.\n  \
             cure: write the loop with jax.lax.scan or jax.lax.fori_loop\n",
            at(Some(&found.source)),
            found.copies,
            found.ops
        );
    }
    for found in &function.large_constants {
        text += &format!(
            "{name} captures a constant {} of {}, used{}.\n  cure: pass the array as an argument\n",
            found.shape,
            HumanBytes(found.bytes),
            at(found.source.as_deref())
        );
    }
    text
}

fn recompilations(name: &str, all: &[&Recompilation]) -> String {
    if all.is_empty() {
        return String::new();
    }
    let lost = show_ms(all.iter().map(|each| each.lost_ms).sum());
    let mut text = format!(
        "{name} was recompiled {}, which took {lost}:\n",
        count(all.len(), "time")
    );
    for each in all.iter().take(MOST_RECOMPILATIONS) {
        let (module, called) = (each.module, at(each.source.as_deref()));
        text += &format!(
            "  module {module}, called{called}, {}: {}\n",
            show_ms(each.lost_ms),
            reason(each)
        );
    }
    if all.len() > MOST_RECOMPILATIONS {
        text += &format!(
            "  and {} more, which --json lists\n",
            all.len() - MOST_RECOMPILATIONS
        );
    }
    let mut cures = Vec::from_iter(all.iter().map(|each| each.cure));
    cures.sort_unstable();
    cures.dedup();
    text.extend(cures.iter().map(|cure| format!("  cure: {cure}\n")));
    text
}

fn reason(recompilation: &Recompilation) -> String {
    let change = &recompilation.change;
    let what = match change.cause {
        Cause::NewFunction => return "it is a new function object".to_owned(),
        Cause::Other => return "its arguments are as before".to_owned(),
        Cause::Shape => "the shape of",
        Cause::Dtype => "the dtype of",
        Cause::WeakType => "the type of",
        Cause::Sharding => "the sharding of",
        Cause::Structure => "the structure of",
        Cause::Static => "the static argument",
    };
    let [argument, old, new] = [&change.argument, &change.old, &change.new]
        .map(|text| text.as_deref().unwrap_or("?").replace('\n', " "));
    format!("{what} `{argument}` went from {old} to {new}")
}

/// Only a line that recompiles again and again is worth a look.
fn eager_recompilations(eager: &[&Function]) -> String {
    const FEWEST: usize = 10;
    let mut by_line: BTreeMap<_, Vec<&Recompilation>> = BTreeMap::new();
    for function in eager {
        for each in &function.recompiles {
            by_line
                .entry((&each.source, &function.name))
                .or_default()
                .push(each);
        }
    }
    by_line.retain(|_, all| all.len() >= FEWEST);
    let each = by_line.iter();
    each.map(|((_, name), all)| recompilations(&format!("The eager op {name}"), all))
        .collect()
}

fn non_finite_calls(summary: &Summary) -> String {
    let mut text = String::new();
    for function in &summary.functions {
        for module in &function.modules {
            let Some(made) = module.made else { continue };
            let call = module
                .recorded_call
                .map_or("A call".to_owned(), |call| format!("Call {call}"));
            text += &format!(
                "{call} of {} (module {}) made {made}.\n",
                function.name, module.number
            );
        }
    }
    text
}

fn lacks(summary: &Summary, own: &[&Function]) -> String {
    let unfinished = own.iter().filter(|function| {
        function
            .modules
            .iter()
            .any(|module| module.compile_ms.is_none())
    });
    let unfinished =
        unfinished.map(|each| format!("a compilation of {} failed, or did not finish", each.name));
    let lines = summary.problems.iter().cloned().chain(unfinished);
    let lines: String = lines.map(|line| format!("  {line}\n")).collect();
    match lines.is_empty() {
        true => lines,
        false => format!("The capture is incomplete:\n{lines}"),
    }
}
