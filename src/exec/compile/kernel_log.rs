//! How long XLA takes to generate each kernel, by its log, and which source line a kernel is for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::analysis::origin::{self, Origins, Provenance};
use crate::hlo::{Module, Opcode};

/// The files of XLA that tell of kernels, as `TF_CPP_VMODULE` takes them. The last two make
/// `ptxas` name its kernel.
pub(super) const LOGGED: &str =
    "fusion_compiler=1,ir_compiler=1,nvptx_compiler=1,subprocess_compilation=2,ptx_compiler_impl=2";

/// One line of XLA's log, or a line that continues it.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    /// Seconds of the day.
    pub time: f64,
    pub thread: &'a str,
    pub text: &'a str,
}

#[derive(Serialize)]
pub struct KernelCompileTime {
    pub kernel: String,
    /// In the optimized module.
    #[serde(flatten)]
    pub owner: Owner,
    /// On the thread that compiled it.
    pub ms: f64,
    /// The compilation timed out before this kernel was done.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
}

#[derive(Serialize)]
pub struct LineCompileTime {
    pub source: Option<String>,
    pub kernels: usize,
    pub ms: f64,
}

/// The instruction that a kernel is for.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Owner {
    pub instruction: Option<String>,
    pub op: Option<String>,
    /// How many instructions the kernel holds.
    pub size: Option<usize>,
    #[serde(flatten)]
    pub provenance: Provenance,
}

/// By the name that XLA gives a kernel.
#[derive(Default, Serialize, Deserialize)]
pub struct Owners(BTreeMap<String, Owner>);

/// XLA's spelling of a name as a symbol.
fn symbol(name: &str) -> String {
    name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_")
}

impl Owners {
    pub fn of(module: &Module) -> Self {
        let mut owners = BTreeMap::new();
        let origins = Origins::new(module);
        let mut pending = vec![module.entry_id()];
        let mut is_done = vec![false; module.id_limit()];
        while let Some(next) = pending.pop() {
            if std::mem::replace(&mut is_done[next.index()], true) {
                continue;
            }
            let computation = &module[next];
            for (id, instruction) in computation.instructions() {
                if matches!(
                    instruction.opcode,
                    Opcode::Parameter | Opcode::Constant | Opcode::Tuple | Opcode::GetTupleElement
                ) {
                    continue;
                }
                let callees = || instruction.callees().map(|callee| &module[callee]);
                let owner = Owner {
                    instruction: Some(instruction.name().to_owned()),
                    op: Some(origin::op_of(module, instruction).to_owned()),
                    size: Some(callees().map(|each| each.ids().len()).sum::<usize>().max(1)),
                    provenance: origins.of(next, id),
                };
                // A comparator is named after its computation, and a GPU's sort after what a
                // fusion holds.
                let inner = callees().flat_map(|callee| {
                    let sorts = callee.instructions().map(|(_, each)| each);
                    let sorts = sorts.filter(|each| each.opcode == Opcode::Sort);
                    sorts.map(|sort| sort.name()).chain([&*callee.name])
                });
                for name in inner {
                    owners.entry(symbol(name)).or_insert_with(|| owner.clone());
                }
                owners.insert(symbol(instruction.name()), owner);
                if instruction.opcode != Opcode::Fusion {
                    pending.extend(instruction.callees());
                }
            }
        }
        Self(owners)
    }

    /// An instruction's further kernels have a number after its name.
    fn find(&self, kernel: &str) -> Option<&Owner> {
        let name = symbol(kernel);
        let unnumbered = name.rsplit_once('_').and_then(|(stem, number)| {
            number.parse::<u32>().ok()?;
            self.0.get(stem.trim_end_matches('_'))
        });
        self.0.get(&name).or(unnumbered)
    }
}

/// `NAME time: 16.3 ms (16288 us) ...` gives the name and the milliseconds.
fn timer(text: &str) -> Option<(&str, f64)> {
    let (name, rest) = text.split_once(" time: ")?;
    let microseconds = rest.split_once('(')?.1.split_once(" us)")?.0;
    Some((name, microseconds.parse::<f64>().ok()? / 1e3))
}

/// Of a module of MLIR or LLVM on the CPU.
fn kernel_name(mut module: &str) -> &str {
    while let Some(rest) = module.strip_prefix("__compute_module_") {
        module = rest;
    }
    let endings = [
        "_elemental_kernel_module",
        "_computation_kernel_module",
        "_kernel_module",
        "_comparator_module",
    ];
    let stem = endings.iter().find_map(|end| module.strip_suffix(end));
    stem.unwrap_or(module)
}

#[derive(Default)]
struct Progress {
    ms: f64,
    /// When its MLIR began to be lowered, if that has not ended.
    lowering_since: Option<f64>,
    /// When that ended, if LLVM has not.
    waiting_since: Option<f64>,
}

/// The slowest first. `cut_at` is the time at which a compilation was stopped, and `ms` gives the
/// time between two.
pub(super) fn kernels<'a>(
    entries: impl Iterator<Item = Entry<'a>>,
    owners: &Owners,
    cut_at: Option<f64>,
    ms: impl Fn(f64, f64) -> f64,
) -> Vec<KernelCompileTime> {
    let mut kernels: BTreeMap<&str, Progress> = BTreeMap::new();
    // For a GPU, one thread takes a kernel through LLVM and then through `ptxas`, which names it.
    let mut threads: BTreeMap<&str, (Option<&str>, f64)> = BTreeMap::new();
    let mut last_llvm_end = None;
    for Entry { time, thread, text } in entries {
        let timed = |start: &str| timer(text.strip_prefix(start)?);
        if let Some(rest) = text.strip_prefix("Compiling MLIR module: ") {
            let name = kernel_name(rest.split_once(", with").map_or(rest, |(name, _)| name));
            kernels.entry(name).or_default().lowering_since = Some(time);
        } else if let Some((name, took)) = timed("Compiled MLIR module: ") {
            let kernel = kernels.entry(kernel_name(name)).or_default();
            kernel.ms += took;
            (kernel.lowering_since, kernel.waiting_since) = (None, Some(time));
        } else if let Some((name, took)) = timed("Compiled LLVM module: ") {
            let kernel = kernels.entry(kernel_name(name)).or_default();
            kernel.ms += took;
            (kernel.waiting_since, last_llvm_end) = (None, Some(time));
        } else if let Some((step, took)) = timed("NVPTXCompiler::CompileTargetBinary - ") {
            threads.entry(thread).or_default().1 += took;
            if step.starts_with("PtxToCubin")
                && let Some((name, took)) = threads.remove(thread)
            {
                kernels.entry(name.unwrap_or("(constants)")).or_default().ms += took;
            }
        } else if let Some((_, rest)) = text.split_once("Compiling entry function '") {
            let name = rest.split_once('\'').map_or(rest, |(name, _)| name);
            threads.entry(thread).or_default().0.get_or_insert(name);
        }
    }
    let row = |(name, progress): (&str, Progress)| {
        // The log does not say when LLVM takes a kernel up, but it was no later than this.
        let in_llvm = progress.waiting_since.and(last_llvm_end);
        let running = progress.lowering_since.or(in_llvm).zip(cut_at);
        let is_open = progress.lowering_since.or(progress.waiting_since).is_some();
        KernelCompileTime {
            kernel: name.to_owned(),
            owner: owners.find(name).cloned().unwrap_or_default(),
            ms: progress.ms + running.map_or(0.0, |(since, end)| ms(since, end)),
            unfinished: is_open && cut_at.is_some(),
        }
    };
    let mut rows: Vec<_> = kernels.into_iter().map(row).collect();
    rows.sort_by(|a, b| b.ms.total_cmp(&a.ms));
    rows
}

/// The slowest first.
pub(super) fn lines(kernels: &[KernelCompileTime]) -> Vec<LineCompileTime> {
    let times = kernels.iter();
    let sums = origin::sum_by_key(times.map(|each| (&each.owner.provenance.source, each.ms)));
    let mut lines = Vec::from_iter(sums.into_iter().map(|(source, ms, kernels)| {
        let source = source.clone();
        LineCompileTime {
            source,
            kernels,
            ms,
        }
    }));
    lines.sort_by(|a, b| b.ms.total_cmp(&a.ms));
    lines
}

#[test]
fn a_gpu_kernel_gets_the_times_of_the_thread_that_names_it() {
    let timer = |step: &str, us: u32| {
        format!(
            "NVPTXCompiler::CompileTargetBinary - {step} for m time: 1 ms ({us} us) (max: 1 ms)"
        )
    };
    let named = |name: &str| format!("ptxas info : Compiling entry function '{name}' for 'sm_90a'");
    let log = [
        ("1", timer("CompileToPtx", 1000)),
        ("2", timer("CompileToPtx", 20_000)),
        ("2", named("sort_6")),
        ("1", named("fusion_1")),
        ("1", timer("PtxToCubin", 2000)),
        ("2", timer("PtxToCubin", 40_000)),
    ];
    let entries = log.iter().map(|(thread, text)| Entry {
        time: 0.0,
        thread,
        text,
    });
    let found = kernels(entries, &Owners::default(), None, |_, _| 0.0);
    let times = Vec::from_iter(found.iter().map(|each| (&*each.kernel, each.ms)));
    assert_eq!(times, [("sort_6", 60.0), ("fusion_1", 3.0)]);
}
