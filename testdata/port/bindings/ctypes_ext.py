import ctypes
from pathlib import Path

import jax

library = ctypes.CDLL(str(Path(__file__).with_name("libext.so")))
SYMBOLS = {"weigh_f32": "weigh_f32", "weigh_f64": "weigh_f64", "shift": "shift_cpu"}


def registrations():
    return {name: jax.ffi.pycapsule(getattr(library, symbol)) for name, symbol in SYMBOLS.items()}
