//! The settings that tuning tries: the plugin's own flags and enum values, the likeliest first.

use std::collections::{BTreeMap, VecDeque};

use crate::backends::{Description, OptionType, XlaFlag};

/// Parts of the names of flags that have helped some model, in the order in which they are tried.
const LIKELY: [&str; 23] = [
    "enable_command_buffer",
    "graph_min_graph_size",
    "command_buffer_scheduling",
    "command_buffer_unroll",
    "_fusion_type",
    "triton_gemm",
    "cublaslt",
    "cudnn_gemm_fusion",
    "while_loop_double",
    "while_loop_unroll",
    "force_conv",
    "concurren",
    "scheduler",
    "vector_width",
    "opt_preset",
    "multi_thread",
    "onednn",
    "xnn",
    "latency_hiding",
    "dynamic_slice_fusion",
    "cudnn",
    "dot_merger",
    "fusion",
];
/// Those of flags that change numbers on purpose, check or record things, or steer only compiling.
const NEVER: [&str; 38] = [
    "fast_m",
    "ftz",
    "_math",
    "alg_dot",
    "deterministic",
    "unsafe",
    "unsupported",
    "mock",
    "dump",
    "debug",
    "verif",
    "check",
    "detect",
    "log_",
    "trac",
    "stats",
    "print",
    "line_info",
    "timeout",
    "terminate",
    "autotun",
    "exhaustive",
    "require",
    "fail",
    "crash",
    "compilation",
    "libnv",
    "binary_libraries",
    "gpuasm",
    "buffer_saver",
    "deviceless",
    "rocm",
    "xprof",
    "entry_points",
    "update_mode",
    "acl",
    "cupti",
    "spilling",
];
/// With this analysis, copy insertion drops copies that nested loops need, as in diffrax's solvers.
/// Whether that shows depends on the path that the inputs take, so no check can clear it.
const MISCOMPILES: &str = "copy_insertion_use_region_analysis";
/// Those of flags that matter only between devices.
const BETWEEN_DEVICES: [&str; 14] = [
    "collective",
    "nccl",
    "all_",
    "reduce_scatter",
    "p2p",
    "windowed",
    "pipeline",
    "_ar",
    "latency_",
    "async",
    "offload",
    "spmd",
    "stream",
    "pgle",
];
/// A plugin does not say which numbers make sense.
const NUMBERS: [(&str, &[&str]); 7] = [
    ("xla_gpu_graph_min_graph_size", &["1"]),
    ("xla_gpu_cudnn_gemm_fusion_level", &["1", "3"]),
    ("xla_gpu_dot_merger_threshold_mb", &["0", "256"]),
    ("xla_gpu_all_reduce_combine_threshold_bytes", &["268435456"]),
    ("xla_gpu_all_gather_combine_threshold_bytes", &["268435456"]),
    (
        "xla_gpu_reduce_scatter_combine_threshold_bytes",
        &["268435456"],
    ),
    ("xla_cpu_prefer_vector_width", &["256", "512"]),
];

/// The values that a compilation had, where its dump tells them.
pub struct Defaults(Option<BTreeMap<String, Vec<String>>>);

impl Defaults {
    /// `config` is an `HloModuleConfigProto` as text.
    pub fn read(config: Option<&str>) -> Self {
        let read = |text: &str| {
            let mut values: BTreeMap<String, Vec<String>> = BTreeMap::new();
            for (name, value) in text.lines().filter_map(|line| line.trim().split_once(": ")) {
                values
                    .entry(name.to_owned())
                    .or_default()
                    .push(value.to_owned());
            }
            values
        };
        Self(config.map(read))
    }

    fn of(&self, name: &str) -> Option<&[String]> {
        Some(self.0.as_ref()?.get(name).map_or(&[], Vec::as_slice))
    }
}

pub fn is_known_to_miscompile(flag: &XlaFlag) -> bool {
    flag.name.contains(MISCOMPILES) && !["False", "0"].contains(&&*flag.value)
}

pub fn list(compiler: &Description, defaults: &Defaults, spans_devices: bool) -> Vec<XlaFlag> {
    let prefix = if compiler.is_gpu {
        "xla_gpu_"
    } else {
        "xla_cpu_"
    };
    let has = |name: &str, parts: &[&str]| parts.iter().any(|part| name.contains(part));
    let is_fit = |name: &str| {
        name.starts_with(prefix)
            && !has(name, &NEVER)
            && !name.contains(MISCOMPILES)
            && (spans_devices || !has(name, &BETWEEN_DEVICES))
    };
    let mut ranked = Vec::new();
    for (name, of_type) in compiler.schema.options().filter(|(name, _)| is_fit(name)) {
        let rank = LIKELY
            .iter()
            .position(|part| name.contains(part))
            .unwrap_or(LIKELY.len());
        let values = other_values(name, of_type, defaults.of(name), spans_devices);
        // One value of each likely flag comes before a third of any.
        ranked.extend(values.into_iter().enumerate().map(|(order, value)| {
            (
                rank + order / 2 * LIKELY.len() / 2,
                XlaFlag::new(name, &value),
            )
        }));
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, flag)| flag).collect()
}

/// A list of all of an enum's values is tried before each value alone. Once it is kept they have
/// nothing to add, and once it is `broken` one of them may still have the gain.
pub fn reorder(pending: &mut VecDeque<XlaFlag>, kept: &[XlaFlag], broken: &[XlaFlag]) {
    let is_part_of = |flag: &XlaFlag, lists: &[XlaFlag]| {
        lists.iter().any(|list| {
            let is_listed = |word| list.value.split(',').any(|other| other == word);
            list.name == flag.name && flag.value.split(',').all(is_listed)
        })
    };
    pending.retain(|flag| !is_part_of(flag, kept));
    pending
        .make_contiguous()
        .sort_by_key(|flag| !is_part_of(flag, broken));
}

fn other_values(
    name: &str,
    of_type: &OptionType,
    default: Option<&[String]>,
    spans_devices: bool,
) -> Vec<String> {
    let is_meant = |word: &&String| {
        !["INVALID", "UNSET", "UNSPECIFIED"]
            .iter()
            .any(|part| word.contains(part))
            && (spans_devices || *word != "COLLECTIVES")
    };
    let now = default.unwrap_or_default();
    let values: Vec<String> = match of_type {
        // Protobuf leaves a false value out.
        OptionType::Boolean if default == Some(&[]) => vec!["true".to_owned()],
        OptionType::Boolean => vec!["true".to_owned(), "false".to_owned()],
        OptionType::Choice(words) => words.iter().filter(is_meant).cloned().collect(),
        OptionType::Choices(words) => {
            let all: Vec<String> = words.iter().filter(is_meant).cloned().collect();
            let added = all
                .iter()
                .filter(|word| !now.contains(word))
                .map(|word| [now, std::slice::from_ref(word)].concat().join(","));
            [all.join(","), String::new()]
                .into_iter()
                .chain(added)
                .collect()
        }
        OptionType::Number => NUMBERS
            .iter()
            .filter(|(known, _)| *known == name)
            .flat_map(|(_, values)| values.iter().map(ToString::to_string))
            .collect(),
        OptionType::Text | OptionType::Message => Vec::new(),
    };
    values
        .into_iter()
        .filter(|value| default.is_none() || *value != now.join(","))
        .collect()
}

#[test]
fn the_parts_of_a_list_go_first_when_it_breaks_and_go_when_it_is_kept() {
    let [other, part, whole] =
        [("b", "1"), ("a", "X,Y"), ("a", "X,Y,Z")].map(|(name, value)| XlaFlag::new(name, value));
    let mut pending = VecDeque::from([other.clone(), part.clone()]);
    reorder(&mut pending, &[], std::slice::from_ref(&whole));
    assert!(pending == [part, other.clone()]);
    reorder(&mut pending, &[whole], &[]);
    assert!(pending == [other]);
}
