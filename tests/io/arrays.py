"""Writes array files with NumPy into the current folder, for arrays.rs to read."""

import ml_dtypes
import numpy as np
from numpy.lib import format as npy

NARROW = {
    "bf16": "bfloat16",
    "f8e3m4": "float8_e3m4",
    "f8e4m3": "float8_e4m3",
    "f8e4m3fn": "float8_e4m3fn",
    "f8e4m3b11fnuz": "float8_e4m3b11fnuz",
    "f8e4m3fnuz": "float8_e4m3fnuz",
    "f8e5m2": "float8_e5m2",
    "f8e5m2fnuz": "float8_e5m2fnuz",
    "f8e8m0fnu": "float8_e8m0fnu",
    "f6e2m3fn": "float6_e2m3fn",
    "f6e3m2fn": "float6_e3m2fn",
    "f4e2m1fn": "float4_e2m1fn",
}

x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
np.save("plain.npy", x)
np.save("scalar.npy", np.bool_(True))
np.save("empty.npy", np.zeros((0, 3), np.uint16))
np.save("complex.npy", np.array([1 + 2j], ">c8"))
np.save("fortran.npy", np.asfortranarray(x))
np.save("big-endian.npy", x.astype(">f4"))
np.save("large.npy", np.arange(100_000))
np.save("s4.npy", np.array([-8, 7, -1], ml_dtypes.int4))
np.save("objects.npy", np.array([None], object))
for version in (2, 3):
    with open(f"version{version}.npy", "wb") as file:
        npy.write_array(file, x, (version, 0))
np.savez("numbered.npz", x, np.arange(100_000))
np.savez_compressed("named.npz", w=np.arange(100_000), x=x)

with np.errstate(all="ignore"):
    values = np.arange(1 << 16, dtype=np.uint16).view(np.float16)[::7].astype(np.float32)
    values = values[~np.isnan(values)]
    np.save("values.npy", values)
    for name, dtype in NARROW.items():
        np.save(f"rounded-{name}.npy", values.astype(getattr(ml_dtypes, dtype)))
