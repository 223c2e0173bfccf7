"""Runs the tests here with `lit lit-tests`. XLATOOL names the binary; `filecheck` comes from the PATH."""

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

import lit.formats

# lit defines these two before it runs this file.
config: Any = globals()["config"]
lit_config: Any = globals()["lit_config"]

HERE = Path(__file__).resolve().parent
xlatool = Path(os.environ.get("XLATOOL", HERE.parent / "target/debug/xlatool")).resolve()
filecheck = shutil.which("filecheck", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
if not xlatool.is_file():
    lit_config.fatal(f"{xlatool} does not exist: build it, or set XLATOOL")
if filecheck is None:
    lit_config.fatal("filecheck is missing: pip install filecheck")

config.name = "xlatool"
config.test_format = lit.formats.ShTest()
config.suffixes = [".hlo", ".mlir"]
config.test_source_root = str(HERE)
config.test_exec_root = str(HERE.parent / "target/lit")
config.substitutions += [
    (r"(?<![\w/.-])xlatool(?= )", shlex.quote(str(xlatool))),
    (r"\bFileCheck\b", shlex.quote(str(filecheck))),
]
# These say where the plugins are.
config.environment |= {
    name: value
    for name, value in os.environ.items()
    if name.startswith("XLATOOL_") or name in ("HOME", "XDG_CACHE_HOME", "VIRTUAL_ENV")
}
