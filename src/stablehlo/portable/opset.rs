//! The versions of each `vhlo` op, and how their flat attributes map to StableHLO's.

use crate::stablehlo::Version;
use crate::stablehlo::tree::{Dense, MlirAttr, TensorType, Type};

/// One version of an op.
#[derive(Clone, Copy)]
pub struct Form {
    pub op: &'static str,
    pub number: u32,
    pub since: Version,
    /// Its attributes; `@kind` stands for all the fields of that [`Group`].
    attrs: &'static str,
}

const fn form(
    op: &'static str,
    number: u32,
    [major, minor]: [u32; 2],
    attrs: &'static str,
) -> Form {
    Form {
        op,
        number,
        since: [major, minor, 0],
        attrs,
    }
}

/// Ops with one version and no attributes.
const PLAIN: &str = "abs add after_all and atan2 bitcast_convert case ceil clamp complex convert \
     count_leading_zeros create_token divide dynamic_pad dynamic_reshape dynamic_update_slice \
     floor if imag is_finite maximum minimum multiply negate not optimization_barrier or \
     partition_id popcnt power real real_dynamic_slice remainder replica_id reshape return \
     round_nearest_afz round_nearest_even select shift_left shift_right_arithmetic \
     shift_right_logical sign subtract tuple uniform_dequantize uniform_quantize while xor";

/// Ops whose second version added `result_accuracy`.
const ACCURATE: &str = "cbrt cosine exponential exponential_minus_one log log_plus_one logistic \
                        rsqrt sine sqrt tan tanh";

#[rustfmt::skip]
const FORMS: &[Form] = &[
    form("all_gather", 1, [0, 9], "all_gather_dim replica_groups channel_id use_global_device_ids"),
    form("all_gather", 2, [1, 5], "all_gather_dim replica_groups channel_id use_global_device_ids"),
    form("all_reduce", 1, [0, 9], "replica_groups channel_id use_global_device_ids"),
    form("all_reduce", 2, [1, 5], "replica_groups channel_id use_global_device_ids"),
    form("all_to_all", 1, [0, 9], "split_dimension concat_dimension split_count replica_groups channel_id"),
    form("all_to_all", 2, [1, 5], "split_dimension concat_dimension split_count replica_groups channel_id"),
    form("async_done", 1, [1, 15], ""),
    form("async_start", 1, [1, 15], ""),
    form("batch_norm_grad", 1, [0, 9], "epsilon feature_index"),
    form("batch_norm_inference", 1, [0, 9], "epsilon feature_index"),
    form("batch_norm_training", 1, [0, 9], "epsilon feature_index"),
    form("broadcast", 1, [0, 9], "broadcast_sizes"),
    form("broadcast_in_dim", 1, [0, 9], "broadcast_dimensions"),
    form("call", 1, [0, 9], "callee"),
    form("cholesky", 1, [0, 9], "lower"),
    form("collective_broadcast", 1, [0, 16], "replica_groups channel_id"),
    form("collective_broadcast", 2, [1, 20], "replica_groups channel_id has_dynamic_root"),
    form("collective_permute", 1, [0, 9], "source_target_pairs channel_id"),
    form("collective_reduce", 1, [1, 19], "replica_groups channel_id use_global_device_ids has_dynamic_root"),
    form("compare", 1, [0, 9], "comparison_direction compare_type"),
    form("composite", 1, [0, 19], "name composite_attributes decomposition version"),
    form("composite", 2, [1, 14], "name composite_attributes decomposition version"),
    form("concatenate", 1, [0, 9], "dimension"),
    form("constant", 1, [0, 9], "value"),
    form("convolution", 1, [0, 9], "window_strides padding lhs_dilation rhs_dilation window_reversal @conv \
        feature_group_count batch_group_count precision_config"),
    form("cross-replica-sum", 1, [0, 9], "replica_groups"),
    form("custom_call", 1, [0, 9], "call_target_name has_side_effect backend_config api_version called_computations \
        operand_layouts result_layouts output_operand_aliases"),
    form("custom_call", 2, [1, 18], "call_target_name has_side_effect backend_config api_version called_computations \
        operand_layouts result_layouts output_operand_aliases result_tilings"),
    form("dot", 1, [0, 9], "precision_config"),
    form("dot_general", 1, [0, 9], "@dot precision_config"),
    form("dot_general", 2, [1, 6], "@dot precision_config @dot_algorithm"),
    form("dynamic_broadcast_in_dim", 1, [0, 9], "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions"),
    form("dynamic_conv", 1, [0, 9], "window_strides padding lhs_dilation rhs_dilation window_reversal @conv \
        feature_group_count batch_group_count precision_config"),
    form("dynamic_conv", 2, [0, 20], "window_strides lhs_dilation rhs_dilation window_reversal @conv feature_group_count \
        batch_group_count precision_config"),
    form("dynamic_gather", 1, [0, 9], "offset_dims collapsed_slice_dims start_index_map index_vector_dim indices_are_sorted"),
    form("dynamic_gather", 2, [1, 1], "@gather indices_are_sorted"),
    form("dynamic_iota", 1, [0, 9], "iota_dimension"),
    form("dynamic_slice", 1, [0, 9], "slice_sizes"),
    form("einsum", 1, [0, 9], "einsum_config"),
    form("exp2", 1, [1, 23], "result_accuracy"),
    form("fft", 1, [0, 9], "fft_type fft_length"),
    form("fma", 1, [1, 24], ""),
    form("func", 1, [0, 9], "sym_name function_type sym_visibility arg_attrs res_attrs"),
    form("gather", 1, [0, 9], "offset_dims collapsed_slice_dims start_index_map index_vector_dim slice_sizes \
        indices_are_sorted"),
    form("gather", 2, [1, 1], "@gather slice_sizes indices_are_sorted"),
    form("get_dimension_size", 1, [0, 9], "dimension"),
    form("get_tuple_element", 1, [0, 9], "index"),
    form("infeed", 1, [0, 9], "infeed_config layout"),
    form("iota", 1, [0, 9], "iota_dimension"),
    form("log2", 1, [1, 23], "result_accuracy"),
    form("map", 1, [0, 9], "dimensions"),
    form("outfeed", 1, [0, 9], "outfeed_config"),
    form("pad", 1, [0, 9], "edge_padding_low edge_padding_high interior_padding"),
    form("recv", 1, [0, 9], "channel_id channel_type is_host_transfer"),
    form("recv", 2, [1, 12], "channel_id channel_type is_host_transfer source_target_pairs"),
    form("reduce", 1, [0, 9], "dimensions"),
    form("reduce_precision", 1, [0, 9], "exponent_bits mantissa_bits"),
    form("reduce_scatter", 1, [0, 9], "scatter_dimension replica_groups channel_id use_global_device_ids"),
    form("reduce_window", 1, [0, 9], "window_dimensions window_strides base_dilations window_dilations padding"),
    form("reverse", 1, [0, 9], "dimensions"),
    form("rng", 1, [0, 9], "rng_distribution"),
    form("rng_bit_generator", 1, [0, 9], "rng_algorithm"),
    form("scatter", 1, [0, 9], "update_window_dims inserted_window_dims scatter_dims_to_operand_dims \
        index_vector_dim indices_are_sorted unique_indices"),
    form("scatter", 2, [1, 1], "@scatter indices_are_sorted unique_indices"),
    form("select_and_scatter", 1, [0, 9], "window_dimensions window_strides padding"),
    form("send", 1, [0, 9], "channel_id channel_type is_host_transfer"),
    form("send", 2, [1, 12], "channel_id channel_type is_host_transfer source_target_pairs"),
    form("set_dimension_size", 1, [0, 9], "dimension"),
    form("slice", 1, [0, 9], "start_indices limit_indices strides"),
    form("sort", 1, [0, 9], "dimension is_stable"),
    form("torch_index_select", 1, [0, 9], "dim batch_dims"),
    form("transpose", 1, [0, 9], "permutation"),
    form("triangular_solve", 1, [0, 9], "left_side lower unit_diagonal transpose_a"),
    form("unary_einsum", 1, [0, 9], "einsum_config"),
];

/// A StableHLO attribute that `vhlo` spreads over one attribute for each field.
pub struct Group {
    pub kind: &'static str,
    pub attr: &'static str,
    fields: &'static str,
}

const GROUPS: [Group; 5] = [
    Group {
        kind: "conv",
        attr: "dimension_numbers",
        fields: "input_batch_dimension input_feature_dimension input_spatial_dimensions \
                 kernel_input_feature_dimension kernel_output_feature_dimension \
                 kernel_spatial_dimensions output_batch_dimension output_feature_dimension \
                 output_spatial_dimensions",
    },
    Group {
        kind: "dot",
        attr: "dot_dimension_numbers",
        fields: "lhs_batching_dimensions rhs_batching_dimensions lhs_contracting_dimensions \
                 rhs_contracting_dimensions",
    },
    Group {
        kind: "dot_algorithm",
        attr: "algorithm",
        fields: "lhs_precision_type rhs_precision_type accumulation_type lhs_component_count \
                 rhs_component_count num_primitive_operations allow_imprecise_accumulation",
    },
    Group {
        kind: "gather",
        attr: "dimension_numbers",
        fields: "offset_dims collapsed_slice_dims operand_batching_dims \
                 start_indices_batching_dims start_index_map index_vector_dim",
    },
    Group {
        kind: "scatter",
        attr: "scatter_dimension_numbers",
        fields: "update_window_dims inserted_window_dims input_batching_dims \
                 scatter_indices_batching_dims scatter_dims_to_operand_dims index_vector_dim",
    },
];

impl Group {
    fn named(word: &str) -> Option<&'static Self> {
        GROUPS
            .iter()
            .find(|group| Some(group.kind) == word.strip_prefix('@'))
    }

    pub fn fields(&self) -> impl Iterator<Item = &'static str> {
        self.fields.split(' ')
    }
}

impl Form {
    /// Every version of an op, oldest first.
    pub fn all(op: &str) -> Vec<Self> {
        let listed = |names: &'static str| names.split(' ').find(|name| *name == op);
        match (listed(PLAIN), listed(ACCURATE)) {
            (Some(op), _) => vec![form(op, 1, [0, 9], "")],
            (_, Some(op)) => {
                let first = form(op, 1, if op == "tan" { [1, 4] } else { [0, 9] }, "");
                vec![
                    first,
                    form(
                        op,
                        2,
                        [1, if op == "exponential" { 9 } else { 10 }],
                        "result_accuracy",
                    ),
                ]
            }
            _ => FORMS.iter().filter(|form| form.op == op).copied().collect(),
        }
    }

    /// The form of a name such as `gather_v2`.
    pub fn named(name: &str) -> Option<Self> {
        let (op, number) = name.rsplit_once("_v")?;
        Self::all(op)
            .into_iter()
            .find(|form| number.parse() == Ok(form.number))
    }

    pub fn attrs(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.attrs.split_whitespace().flat_map(|word| {
            Group::named(word)
                .map_or(word, |group| group.fields)
                .split(' ')
        })
    }

    /// The order in which bytecode stores them.
    pub fn sorted_attrs(&self) -> Vec<&'static str> {
        let mut names: Vec<_> = self.attrs().collect();
        names.sort_unstable();
        names
    }

    pub fn groups(&self) -> impl Iterator<Item = &'static Group> + use<> {
        self.attrs.split_whitespace().filter_map(Group::named)
    }
}

/// The op of a name such as `gather_v2`.
pub fn kind_of(name: &str) -> &str {
    name.rsplit_once("_v").map_or(name, |(kind, _)| kind)
}

/// What `vhlo` stores where StableHLO leaves an attribute out. `rank` counts a window's dimensions.
pub fn default(op: &str, name: &str, rank: usize) -> Option<MlirAttr> {
    let filled = |dims: &[i64], element, value| {
        let values = vec![value; dims.iter().product::<i64>() as usize];
        MlirAttr::Dense(Dense::from_ints(TensorType::new(dims, element), &values))
    };
    let rank = rank as i64;
    Some(match name {
        "window_strides" | "lhs_dilation" | "rhs_dilation" | "base_dilations"
        | "window_dilations" => filled(&[rank], "i64", 1),
        "window_dimensions" if op == "select_and_scatter" => filled(&[rank], "i64", 1),
        "window_reversal" => filled(&[rank], "i1", 0),
        "padding" => filled(&[rank, 2], "i64", 0),
        "source_target_pairs" if op != "collective_permute" => filled(&[0], "i64", 0),
        _ if name.starts_with("known_") || name.ends_with("_batching_dims") => {
            filled(&[0], "i64", 0)
        }
        "has_side_effect"
        | "indices_are_sorted"
        | "unique_indices"
        | "is_stable"
        | "is_host_transfer"
        | "use_global_device_ids"
        | "has_dynamic_root" => MlirAttr::Bool(false),
        "lower" if op == "cholesky" => MlirAttr::Bool(false),
        "dimension" if op == "sort" => MlirAttr::int(-1),
        "channel_id" | "channel_type" => MlirAttr::int(0),
        "version" => MlirAttr::int32(0),
        "api_version" => MlirAttr::int32(1),
        "sym_visibility" | "backend_config" | "infeed_config" | "outfeed_config" => {
            MlirAttr::string("")
        }
        "arg_attrs"
        | "res_attrs"
        | "called_computations"
        | "operand_layouts"
        | "result_layouts"
        | "layout"
        | "output_operand_aliases"
        | "result_tilings" => MlirAttr::List(Vec::new()),
        "composite_attributes" => MlirAttr::Dict(Default::default()),
        "compare_type" => MlirAttr::case("comparison_type", "NOTYPE"),
        "precision_config" => MlirAttr::List(vec![MlirAttr::case("precision", "DEFAULT"); 2]),
        "result_accuracy" => {
            let zero = MlirAttr::Float(0.0, String::new());
            let mode = "#stablehlo.result_accuracy_mode<DEFAULT>".to_owned();
            let fields = [
                ("atol", zero.clone()),
                ("rtol", zero),
                ("ulps", MlirAttr::number(0)),
                ("mode", MlirAttr::Raw(mode)),
            ];
            MlirAttr::record(name, fields)
        }
        _ if GROUPS[2].fields().any(|field| field == name) => {
            MlirAttr::Type(Type::Other("none".to_owned()))
        }
        _ => return None,
    })
}

/// Whether an attribute means the same as a [`default`], whatever its integers' width and however
/// they are listed.
pub fn same(attr: &MlirAttr, default: &MlirAttr) -> bool {
    match default {
        MlirAttr::Int(value, _) => attr.as_int() == Some(*value),
        MlirAttr::Dense(dense) => attr.as_ints() == dense.ints(),
        _ => attr == default,
    }
}
