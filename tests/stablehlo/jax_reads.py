"""Fails unless JAX's own StableHLO and Shardy read and verify each portable artifact.

usage: jax_reads.py ARTIFACT...
"""

import sys
from pathlib import Path

from jax.extend import mlir
from jax.interpreters.mlir import make_ir_context

if __name__ == "__main__":
    for name in sys.argv[1:]:
        with make_ir_context() as context:
            mlir.deserialize_portable_artifact(Path(name).read_bytes(), context).operation.verify()
