"""Supplies the names that JAX has removed and old libraries use. Written by xlatool.

A name that JAX has is left alone, but for the few that took other arguments once. Those take both kinds.
"""

from __future__ import annotations

import collections
import functools
import importlib
import sys
import types
import warnings
from typing import Any, NoReturn

import jax
import numpy as np

from . import hlo_helpers, old_primitive


def _module(name: str) -> Any:
    return importlib.import_module(name)


# For each module, the homes that its names have now, and those names.
_MOVED: dict[str, tuple[str, str]] = {
    "jax": (
        "jax.tree_util",
        "tree_flatten tree_leaves tree_map tree_structure tree_transpose tree_unflatten treedef_is_leaf",
    ),
    "jax.abstract_arrays": ("jax._src.core jax._src.abstract_arrays", "ShapedArray array_types"),
    "jax.core": (
        "jax.extend.core jax._src.core",
        """AbstractToken ClosedJaxpr ConcretizationTypeError DimSize DropVar Effect Effects
        InconclusiveDimensionOperation Jaxpr JaxprEqn JaxprTypeError Literal Shape Token Var abstract_token
        axis_frame call_p canonicalize_shape check_jaxpr closed_call_p concrete_or_error definitely_equal
        dimension_as_value find_top_trace full_lower gensym is_concrete is_constant_dim is_constant_shape jaxpr_as_fun
        jaxprs_in_params join_effects mapped_aval new_jaxpr_eqn no_effects primal_dtype_to_tangent_dtype subjaxprs
        trace_state_clean typecheck typecompat typematch unmapped_aval valid_jaxtype""",
    ),
    "jax.errors": ("jax._src.core", "ConcretizationTypeError"),
    "jax.extend.ffi": ("jax.ffi", "ffi_call ffi_lowering include_dir pycapsule register_ffi_target"),
    "jax.interpreters.ad": (
        "jax._src.interpreters.ad jax._src.ad_util",
        """bilinear_transpose defjvp_zero linear_jvp linear_transpose linear_transpose2 standard_jvp standard_jvp2
        zero_jvp zeros_like_jaxval""",
    ),
    "jax.interpreters.batching": (
        "jax._src.interpreters.batching",
        """BatchTrace BatchTracer NotMapped broadcast_batcher is_vmappable matchaxis moveaxis reducer_batcher
        vectorized_batcher""",
    ),
    "jax.interpreters.mlir": ("jax._src.interpreters.mlir", "func_dialect hlo"),
    "jax.interpreters.xla": ("jax._src.core jax._src.dispatch", "ShapedArray apply_primitive pytype_aval_mappings"),
    "jax.lib.xla_bridge": ("jax._src.xla_bridge jax._src.compiler", "default_backend get_backend get_compile_options"),
    "jax.linear_util": ("jax.extend.linear_util", "WrappedFun cache transformation transformation_with_aux wrap_init"),
    "jax.util": (
        "jax._src.util",
        "HashableFunction cache safe_map safe_zip split_list subvals toposort unzip2 unzip3 wrap_name wraps",
    ),
}
# What built calls with an `XlaBuilder`, which is gone from XLA's Python bindings.
_BUILDER_NAMES = "XlaBuilder XlaOp ops dtype_to_etype shape_from_pyval"

# Where each rule for an `XlaBuilder` is, by its primitive's name.
builder_rules: dict[str, str] = {}


class Gone:
    """A name that an old library may mention, and cannot use."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Gone:
        if name.startswith("__"):
            raise AttributeError(name)
        return Gone(f"{self._name}.{name}")

    def __call__(self, *args: object, **keys: object) -> NoReturn:
        caller = sys._getframe(1)
        raise NotImplementedError(
            f"{caller.f_code.co_filename}:{caller.f_lineno}: {self._name} needs an XlaBuilder, which JAX no longer has"
        )


class _BuilderRules(dict[Any, Any]):
    """Takes the rules of one platform. A primitive that has no other lowering then says where its rule is."""

    def __setitem__(self, primitive: Any, rule: Any) -> None:
        super().__setitem__(primitive, rule)
        while isinstance(rule, functools.partial):
            rule = rule.func
        code = getattr(rule, "__code__", None) or sys._getframe(1).f_code
        place = builder_rules[primitive.name] = f"{code.co_filename}:{code.co_firstlineno}"

        def refuse(*args: object, **keys: object) -> NoReturn:
            raise NotImplementedError(f"{place}: the rule of {primitive.name} needs an XlaBuilder: port it to jax.ffi")

        mlir = _module("jax._src.interpreters.mlir")
        if primitive not in mlir._lowerings:
            mlir.register_lowering(primitive, refuse)


def supply() -> None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        _add_module("jaxlib.hlo_helpers", hlo_helpers)
        _add("jaxlib.xla_client", **{name: Gone(f"xla_client.{name}") for name in _BUILDER_NAMES.split()})
        _add("jaxlib.xla_client", XlaRuntimeError=jax.errors.JaxRuntimeError, bfloat16=jax.dtypes.bfloat16)
        _add_module("jax.lib.xla_client", _module("jaxlib.xla_client"))
        for name in ("jaxlib.xla_extension", "jax.lib.xla_extension"):
            _add_module(name, _module("jaxlib.xla_client")._xla)
        for module, (homes, names) in _MOVED.items():
            for home in map(_module, homes.split()):
                _add(module, **{name: getattr(home, name) for name in names.split() if hasattr(home, name)})
        _add_rewritten()
        _accept_old_arguments()


def _add_module(name: str, module: Any) -> Any:
    """Gives JAX's own, if it has one."""
    try:
        return _module(name)
    except ImportError:
        parent, _, last = name.rpartition(".")
        sys.modules[name] = module
        setattr(_module(parent), last, module)
        return module


def _add(module_name: str, /, **names: object) -> None:
    module = _add_module(module_name, types.ModuleType(module_name))
    for name, value in names.items():
        if not hasattr(module, name):
            setattr(module, name, value)


def _raise_to_shaped(aval: Any, weak_type: bool | None = None) -> Any:
    return aval if weak_type is None else aval.update(weak_type=weak_type)


def _add_rewritten() -> None:
    core, ad = _module("jax._src.core"), _module("jax._src.interpreters.ad")
    typeof = getattr(jax, "typeof", None) or core.get_aval
    # No abstract value is concrete any more, so nothing is an instance of this class.
    concrete = type("ConcreteArray", (), {})
    for module in ("jax.core", "jax.abstract_arrays"):
        _add(module, get_aval=typeof, concrete_aval=typeof, raise_to_shaped=_raise_to_shaped)
        _add(module, ConcreteArray=concrete, UnshapedArray=core.ShapedArray)
    _add("jax.core", Primitive=old_primitive.Primitive)
    _add("jax._src.core", get_aval=typeof, raise_to_shaped=_raise_to_shaped)
    _add("jax", clear_backends=_module("jax.extend.backend").clear_backends)
    _add("jax.lax", zeros_like_array=jax.numpy.zeros_like, tie_in=lambda _, value: value)
    _add("jax.numpy", round_=jax.numpy.round, fix=jax.numpy.trunc, product=jax.numpy.prod)
    _add("jax.interpreters.batching", not_mapped=None)
    _add("jax.interpreters.mlir", custom_call=hlo_helpers.custom_call, dense_int_array_v6=hlo_helpers.dense_int_array)
    if hasattr(jax, "enable_x64"):
        switch: Any = jax.enable_x64
        _add("jax.experimental", enable_x64=lambda on=True: switch(on), disable_x64=lambda: switch(False))
    if not hasattr(ad.Zero, "from_value"):
        ad.Zero.from_value = staticmethod(lambda value: ad.Zero(typeof(value).to_tangent_aval()))

    rules = _BuilderRules()
    by_platform: dict[str, _BuilderRules] = collections.defaultdict(_BuilderRules)
    _add("jax._src.interpreters.xla", _translations=rules, _backend_specific_translations=by_platform)
    _add(
        "jax.interpreters.xla",
        abstractify=typeof,
        canonicalize_dtype=lambda value: np.asarray(value, jax.dtypes.result_type(value)),
        translations=rules,
        backend_specific_translations=by_platform,
        register_translation=lambda primitive, rule, **_: rules.__setitem__(primitive, rule),
        xb=_module("jax.lib.xla_bridge"),
        xc=_module("jaxlib.xla_client"),
        xe=_module("jax.lib.xla_extension"),
        **{name: Gone(f"xla.{name}") for name in ("TranslationContext", "TranslationRule", "XlaOp", "xla_destructure")},
    )


def _accept_old_arguments() -> None:
    mlir, batching = _module("jax.interpreters.mlir"), _module("jax.interpreters.batching")
    to_type, to_types, constant, broadcast = (
        mlir.aval_to_ir_type,
        mlir.aval_to_ir_types,
        mlir.ir_constant,
        batching.broadcast,
    )
    register = mlir.register_lowering
    handlers = _module("jax._src.interpreters.mlir").ir_type_handlers

    @functools.wraps(to_type)
    def aval_to_ir_type(*args: Any, **keys: Any) -> Any:
        return handlers[type(args[0])](args[0]) if len(args) == 1 and not keys else to_type(*args, **keys)

    @functools.wraps(to_types)
    def aval_to_ir_types(*args: Any, **keys: Any) -> Any:
        return (aval_to_ir_type(*args),) if len(args) == 1 and not keys else to_types(*args, **keys)

    @functools.wraps(constant)
    def ir_constant(val: Any, canonicalize_types: bool = False, **keys: Any) -> Any:
        if canonicalize_types:
            val = np.asarray(val, jax.dtypes.result_type(val))
        # A Python number had 64 bits even with x64 off, and kernels read that many.
        elif type(val) in (bool, int, float, complex) and keys.get("aval") is None:
            val = np.asarray(val)
        return constant(val, **keys)

    @functools.wraps(register)
    def register_lowering(prim: Any, rule: Any, platform: str | None = None, *args: Any, **keys: Any) -> Any:
        # A rule for a platform that is not installed was kept, and never used.
        if platform is None or _module("jax._src.xla_bridge").is_known_platform(platform):
            register(prim, rule, platform, *args, **keys)
        return rule

    @functools.wraps(broadcast)
    def broadcast_over(x: Any, sz: Any, axis: int, mesh_axis: Any = None) -> Any:
        return broadcast(x, sz, axis, mesh_axis)

    vars(mlir).update(aval_to_ir_type=aval_to_ir_type, aval_to_ir_types=aval_to_ir_types, ir_constant=ir_constant)
    vars(mlir).update(
        register_lowering=register_lowering, ir_constants=lambda *args, **keys: (ir_constant(*args, **keys),)
    )
    if "mesh_axis" in broadcast.__code__.co_varnames:
        batching.broadcast = broadcast_over
