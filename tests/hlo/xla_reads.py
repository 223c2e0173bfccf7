"""XLA's own view of a module, as text or as a proto on stdout.

usage: xla_reads.py FILE text|proto    FILE is a proto if it ends in .pb
"""

import sys
from pathlib import Path

from jaxlib import _hlo


def main() -> None:
    path = Path(sys.argv[1])
    if path.suffix == ".pb":
        module = _hlo.HloModule.from_serialized_hlo_module_proto(path.read_bytes())
    else:
        module = _hlo.hlo_module_from_text(path.read_text())
    if sys.argv[2] == "proto":
        sys.stdout.buffer.write(module.as_serialized_hlo_module_proto())
        return
    options = _hlo.HloPrintOptions()
    options.print_large_constants = True
    print("\n".join(sorted(module.to_string(options).splitlines())))


if __name__ == "__main__":
    main()
