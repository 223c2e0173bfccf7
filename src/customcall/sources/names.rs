//! The names of JAX that old libraries use, and what stands in their place today.

use std::collections::BTreeMap;
use std::sync::LazyLock;

/// A name's part in a custom call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    None,
    /// Registers a legacy kernel unless `api_version` says otherwise.
    LegacyRegistration,
    /// Registers a typed handler unless `api_version` says otherwise.
    TypedRegistration,
    /// `custom_call`, which is at version 2 unless told.
    Helper,
    /// The op's own constructor, which is at version 1 unless told.
    Op,
    FfiCall,
    FfiLowering,
    /// `ir_constant`, which took Python's numbers at 64 bits.
    Constant,
    Capsule,
    /// It builds calls with an `XlaBuilder`.
    Builder,
}

/// In a template, `$0` is an argument, `{a.b}` a name to import, and `{}` the old name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fix {
    /// JAX still has it.
    Keep,
    /// To this module.
    Moved(&'static str),
    Renamed(&'static str),
    Value(&'static str),
    /// A template for each number of arguments, from one up.
    Call(&'static [&'static str]),
    /// JAX still has it, and a call with this many arguments is an old one.
    OldArguments(usize, &'static str),
    ByHand(&'static str),
    /// A whole module is gone.
    Module,
}

#[derive(Debug)]
pub struct Name {
    pub full: String,
    pub role: Role,
    pub fix: Fix,
}

const CLIENT: &str = "jax.lib.xla_client jax._src.lib.xla_client jaxlib.xla_client";
const FFI: &str = "jax.ffi";
const OLD_FFI: &str = "jax.extend.ffi jax._src.extend.ffi";
const MLIR: &str = "jax.interpreters.mlir";
const HELPERS: &str = "jaxlib.hlo_helpers jaxlib.mhlo_helpers";
const DIALECTS: &str = "jaxlib.mlir.dialects.stablehlo jaxlib.mlir.dialects.mhlo \
                        jax._src.lib.mlir.dialects.hlo jax._src.lib.mlir.dialects.mhlo \
                        jax.extend.mlir.dialects.stablehlo jax.interpreters.mlir.hlo";
const AVALS: &str = "jax.core jax.abstract_arrays jax._src.core";
const REGISTER: Fix = Fix::Renamed("jax.ffi.register_ffi_target");
const BUILDER: Fix = Fix::ByHand(
    "write the rule as a function that uses jax.ffi.ffi_call, and register it with \
     mlir.register_lowering(primitive, mlir.lower_fun(function))",
);
const PRIVATE: Fix = Fix::ByHand("it has no public successor, so write out what it did");
const TENSOR_TYPE: &str = "{jax.interpreters.mlir.ir}.RankedTensorType.get($0, \
                           {jax.interpreters.mlir.dtype_to_ir_type}({numpy.dtype}($1)))";

/// Modules, their names, and what holds for each name in each module.
#[rustfmt::skip]
const TABLE: &[(&str, &str, Role, Fix)] = &[
    (CLIENT, "register_custom_call_target register_cpu_custom_call_target", Role::LegacyRegistration, REGISTER),
    (FFI, "register_ffi_target", Role::TypedRegistration, Fix::Keep),
    (FFI, "ffi_call", Role::FfiCall, Fix::Keep),
    (FFI, "ffi_lowering build_ffi_lowering_function", Role::FfiLowering, Fix::Keep),
    (FFI, "pycapsule", Role::Capsule, Fix::Keep),
    (OLD_FFI, "register_ffi_target", Role::TypedRegistration, Fix::Moved(FFI)),
    (OLD_FFI, "ffi_call", Role::FfiCall, Fix::Moved(FFI)),
    (OLD_FFI, "ffi_lowering", Role::FfiLowering, Fix::Moved(FFI)),
    (OLD_FFI, "pycapsule", Role::Capsule, Fix::Moved(FFI)),
    (OLD_FFI, "include_dir", Role::None, Fix::Moved(FFI)),
    (HELPERS, "custom_call", Role::Helper, Fix::ByHand("use jax.ffi.ffi_lowering")),
    (MLIR, "custom_call", Role::Helper, Fix::ByHand("use jax.ffi.ffi_lowering")),
    ("jax._src.interpreters.mlir", "custom_call", Role::Helper, Fix::Keep),
    (DIALECTS, "CustomCallOp custom_call", Role::Op, Fix::Keep),
    (MLIR, "ir_constant ir_constants", Role::Constant, Fix::Keep),
    (CLIENT, "XlaBuilder XlaOp ops dtype_to_etype shape_from_pyval", Role::Builder, BUILDER),
    ("jax.interpreters.xla jax._src.interpreters.xla",
        "translations backend_specific_translations register_translation _translations _backend_specific_translations \
         TranslationContext TranslationRule XlaOp xla_destructure", Role::Builder, BUILDER),

    ("jax", "abstract_arrays linear_util util", Role::None, Fix::Module),
    ("jax.lib", "xla_client xla_bridge xla_extension", Role::None, Fix::Module),
    ("jax.extend jax._src.extend", "ffi", Role::None, Fix::Module),
    ("jaxlib", "hlo_helpers mhlo_helpers xla_extension", Role::None, Fix::Module),

    ("jax", "tree_flatten tree_leaves tree_map tree_structure tree_transpose tree_unflatten treedef_is_leaf",
        Role::None, Fix::Moved("jax.tree_util")),
    ("jax", "clear_backends", Role::None, Fix::Moved("jax.extend.backend")),
    ("jax", "ShapedArray", Role::None, Fix::Moved("jax.core")),
    ("jax.config", "config", Role::None, Fix::Moved("jax")),
    ("jax.abstract_arrays jax.interpreters.xla", "ShapedArray", Role::None, Fix::Moved("jax.core")),
    ("jax.abstract_arrays", "array_types", Role::None, Fix::Moved("jax.extend.core")),
    ("jax.core",
        "AbstractToken ClosedJaxpr DropVar Effect Effects InconclusiveDimensionOperation Jaxpr JaxprEqn JaxprTypeError \
         Literal Primitive Token Var check_jaxpr concrete_or_error find_top_trace gensym jaxpr_as_fun jaxprs_in_params \
         mapped_aval new_jaxpr_eqn no_effects primal_dtype_to_tangent_dtype subjaxprs unmapped_aval valid_jaxtype",
        Role::None, Fix::Moved("jax.extend.core")),
    ("jax.core", "ConcretizationTypeError", Role::None, Fix::Moved("jax.errors")),
    ("jax.core", "abstract_token", Role::None, Fix::Moved(FFI)),
    ("jax.core jax._src.core", "get_aval", Role::None, Fix::Renamed("jax.typeof")),
    ("jax.interpreters.xla", "abstractify", Role::None, Fix::Renamed("jax.typeof")),
    ("jax.interpreters.xla", "canonicalize_dtype", Role::None, Fix::Renamed("jax.numpy.asarray")),
    (AVALS, "raise_to_shaped", Role::None, Fix::Call(&["$0", "$0.update(weak_type=$1)"])),
    ("jax.core jax.abstract_arrays", "UnshapedArray", Role::None, Fix::Renamed("jax.core.ShapedArray")),
    (AVALS, "ConcreteArray", Role::None, Fix::ByHand("test the value: not isinstance(x, jax.core.Tracer)")),
    ("jax.lax", "zeros_like_array", Role::None, Fix::Renamed("jax.numpy.zeros_like")),
    ("jax.numpy", "round_", Role::None, Fix::Renamed("jax.numpy.round")),
    ("jax.numpy", "fix", Role::None, Fix::Renamed("jax.numpy.trunc")),
    ("jax.numpy", "product", Role::None, Fix::Renamed("jax.numpy.prod")),
    ("jax.numpy", "DeviceArray", Role::None, Fix::Renamed("jax.Array")),
    ("jax.experimental", "enable_x64", Role::None, Fix::ByHand("use jax.enable_x64(True)")),
    ("jax.experimental", "disable_x64", Role::None, Fix::ByHand("use jax.enable_x64(False)")),
    ("jax.interpreters.ad", "zeros_like_jaxval", Role::None, Fix::Renamed("jax.numpy.zeros_like")),
    ("jax.interpreters.ad.Zero", "from_value from_primal_value", Role::None,
        Fix::Call(&["{jax.interpreters.ad.Zero}({jax.typeof}($0).to_tangent_aval())"])),
    ("jax.interpreters.batching", "not_mapped", Role::None, Fix::Value("None")),
    ("jax.interpreters.batching", "moveaxis", Role::None, Fix::Moved("jax.numpy")),
    ("jax.interpreters.batching", "broadcast", Role::None, Fix::OldArguments(3, "{}($0, $1, $2, None)")),
    (MLIR, "aval_to_ir_type", Role::None, Fix::OldArguments(1, "{}($context, $0)")),
    (MLIR, "aval_to_ir_types", Role::None, Fix::OldArguments(1, "({jax.interpreters.mlir.aval_to_ir_type}($context, $0),)")),
    (MLIR, "hlo", Role::None, Fix::Renamed("jax.extend.mlir.dialects.stablehlo")),
    (MLIR, "dense_int_array_v6", Role::None, Fix::Renamed("jax.interpreters.mlir.dense_int_array")),
    (HELPERS, "dense_int_array", Role::None, Fix::Moved(MLIR)),
    (HELPERS, "dtype_to_ir_type", Role::None, Fix::Call(&["{jax.interpreters.mlir.dtype_to_ir_type}({numpy.dtype}($0))"])),
    (HELPERS, "shape_dtype_to_ir_type", Role::None, Fix::Call(&["", TENSOR_TYPE])),
    (HELPERS, "hlo_const", Role::None, Fix::Call(&["{jax.interpreters.mlir.ir_constant}({numpy.asarray}($0))"])),
    (HELPERS, "hlo_s32", Role::None, Fix::Call(&["{jax.interpreters.mlir.ir_constant}({numpy.int32}($0))"])),
    (HELPERS, "hlo_u8", Role::None, Fix::Call(&["{jax.interpreters.mlir.ir_constant}({numpy.uint8}($0))"])),
    ("jax.lib.xla_bridge", "get_backend get_compile_options", Role::None, Fix::Moved("jax.extend.backend")),
    ("jax.lib.xla_bridge", "default_backend device_count devices local_devices", Role::None, Fix::Moved("jax")),
    ("jax.lib.xla_client jax.lib.xla_extension jaxlib.xla_extension", "XlaRuntimeError", Role::None,
        Fix::Renamed("jax.errors.JaxRuntimeError")),
    ("jax.lib.xla_client", "bfloat16", Role::None, Fix::Moved("jax.dtypes")),
    ("jax.lib.xla_client", "Device", Role::None, Fix::Moved("jax")),
    ("jax.linear_util", "WrappedFun cache transformation transformation_with_aux wrap_init", Role::None,
        Fix::Moved("jax.extend.linear_util")),
    ("jax.core",
        "DimSize Shape axis_frame call_p canonicalize_shape closed_call_p definitely_equal dimension_as_value full_lower \
         is_concrete is_constant_dim is_constant_shape join_effects trace_state_clean typecheck typecompat typematch",
        Role::None, PRIVATE),
    ("jax.interpreters.ad",
        "bilinear_transpose defjvp_zero linear_jvp linear_transpose linear_transpose2 standard_jvp standard_jvp2 zero_jvp",
        Role::None, Fix::ByHand("use ad.defjvp, ad.deflinear2 or ad.defbilinear, or write the rule out")),
    ("jax.interpreters.batching", "broadcast_batcher reducer_batcher vectorized_batcher", Role::None,
        Fix::ByHand("use batching.defbroadcasting, defreducer or defvectorized")),
    ("jax.interpreters.batching", "BatchTrace BatchTracer NotMapped is_vmappable matchaxis", Role::None, PRIVATE),
    ("jax.lax", "tie_in", Role::None, Fix::Call(&["", "$1"])),
    ("jax.util", "safe_zip safe_map", Role::None, Fix::ByHand("use list(zip(..., strict=True)), or list(map(...))")),
];

static NAMES: LazyLock<BTreeMap<String, Name>> = LazyLock::new(|| {
    let mut all = BTreeMap::new();
    for &(modules, names, role, fix) in TABLE {
        for module in modules.split_whitespace() {
            for name in names.split_whitespace() {
                let full = format!("{module}.{name}");
                all.insert(full.clone(), Name { full, role, fix });
            }
        }
    }
    all
});

impl Name {
    pub fn find(full: &str) -> Option<&'static Self> {
        NAMES.get(full)
    }

    /// The entry of a name, or of the nearest module that holds it.
    pub fn covering(full: &str) -> Option<&'static Self> {
        let ends = full.rmatch_indices('.').map(|(end, _)| end);
        let mut prefixes = [full.len()].into_iter().chain(ends).map(|end| &full[..end]);
        prefixes.find_map(Self::find)
    }

    /// The names that a module has in the table.
    pub fn inside(module: &str) -> impl Iterator<Item = &'static Self> {
        NAMES.values().filter(move |name| {
            name.full
                .rsplit_once('.')
                .is_some_and(|(of, _)| of == module)
        })
    }

    pub fn last(&self) -> &str {
        self.full.rsplit('.').next().unwrap_or_default()
    }

    pub fn is_removed(&self) -> bool {
        // jaxlib's own client is private, and still there.
        let is_private = self.full.starts_with("jaxlib.xla_client.")
            || self.full.starts_with("jax._src.lib.xla_client.");
        let is_still_there = is_private && self.last() == "register_custom_call_target";
        !is_still_there && !matches!(self.fix, Fix::Keep | Fix::OldArguments(..))
    }

    /// Its name today, if only that has changed.
    pub fn successor(&self) -> Option<String> {
        match self.fix {
            Fix::Moved(module) => Some(format!("{module}.{}", self.last())),
            Fix::Renamed(full) => Some(full.to_owned()),
            _ => None,
        }
    }

    /// What to write in its place, for a person.
    pub fn advice(&self) -> String {
        let template = match self.fix {
            Fix::Keep | Fix::Moved(_) | Fix::Renamed(_) => {
                return format!("use {}", self.successor().unwrap_or_default());
            }
            Fix::ByHand(advice) => return advice.to_owned(),
            Fix::Module => {
                return "remove it, and use JAX's public names for what it supplied".to_owned();
            }
            Fix::Value(template) | Fix::OldArguments(_, template) => template,
            Fix::Call(templates) => templates.iter().find(|it| !it.is_empty()).unwrap_or(&""),
        };
        let words = [
            ("{}", self.last()),
            ("{", ""),
            ("}", ""),
            ("$context", "ctx.module_context"),
        ];
        let words = words
            .into_iter()
            .chain([("$0", "x"), ("$1", "y"), ("$2", "z")]);
        let text = words.fold(template.to_owned(), |text, (from, to)| {
            text.replace(from, to)
        });
        if text.len() == 1 {
            "use its last argument as it is".to_owned()
        } else {
            format!("write {text}")
        }
    }
}

#[test]
fn the_installed_jax_lacks_each_removed_name_and_has_each_successor() {
    let mut expected = Vec::new();
    for name in NAMES.values().filter(|name| name.role != Role::Op) {
        expected.push((name.full.clone(), !name.is_removed()));
        expected.extend(name.successor().map(|full| (full, true)));
    }
    let check = "import json, pkgutil, sys, warnings\nwarnings.simplefilter('ignore')\n\
        def has(name):\n try: pkgutil.resolve_name(name)\n except (ImportError, AttributeError): return False\n return True\n\
        print([name for name, is_there in json.loads(sys.argv[1]) if has(name) != is_there])";
    let mut python = std::process::Command::new(crate::python::command());
    let wrong = python
        .args(["-c", check, &serde_json::to_string(&expected).unwrap()])
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&wrong.stdout), "[]\n");
}
