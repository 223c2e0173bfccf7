"""Captures scripts that use published libraries, and replays each of their modules against its recorded results.

usage: check_captures.py XLATOOL DEVICE [SCRIPT...]

The scripts are those of testdata/scripts/, without `.py`. This Python needs JAX and the libraries that they import.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parents[1] / "testdata/scripts"


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{' '.join(map(str, command))}\n{done.stderr[-1500:]}"
    return done.stdout


def check(tool: str, device: str, script: Path, capture: str) -> str:
    alone = output_of(sys.executable, script)
    inside = output_of(tool, "capture", "-o", capture, "--", sys.executable, script)
    assert inside == alone, f"it printed {inside!r}, and {alone!r} alone"
    report = json.loads(output_of(tool, "inspect", capture, "--json"))
    assert not report["problems"], report["problems"]
    modules = [module for function in report["functions"] for module in function["modules"] if module["calls"]]
    exact = 0
    for module in modules:
        replay = output_of(tool, "run", capture, "--module", module["number"], "--device", device, "--json")
        exact += all(each["worst"] is None for each in json.loads(replay)["comparisons"])
    names = [function["name"] for function in report["functions"] if not function["eager"]]
    return f"{len(modules)} modules replay, {exact} of them bit for bit; its own are {', '.join(names)}"


def main(tool: str, device: str, *names: str) -> int:
    failed = 0
    for script in [SCRIPTS / f"{name}.py" for name in names] or sorted(SCRIPTS.glob("*.py")):
        with tempfile.TemporaryDirectory() as capture:
            try:
                print(f"ok    {script.stem}: {check(tool, device, script, capture)}", flush=True)
            except AssertionError as error:
                print(f"FAIL  {script.stem}: {error}", flush=True)
                failed += 1
    return min(failed, 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
