"""The checks of `run --profile`, `compile --time-passes` and `tune` that need a real NVIDIA GPU.

usage: diagnosis.py XLATOOL [RESNET.hlo] [CHECK...]

Needs JAX with its CUDA plugin in this Python. RESNET.hlo is ResNet-50, or a corpus (`.jsonl.xz`) that holds it;
`tune_resnet` and `known_flags` need it. `tune_resnet` takes about four minutes, and `tune_vit` about two.
"""

import json
import lzma
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "benches"))
# JAX only writes modules here.
os.environ["JAX_PLATFORMS"] = "cpu"
# Autotuning is among what is measured, so it takes no results from the caller's cache.
os.environ.pop("XLA_FLAGS", None)

from vit import Vit

GPU = ("--device", "cuda:0")
# XLA's default list, with the two that gave ResNet-50 2.4x on an H200.
KNOWN_FLAG = (
    "xla_gpu_enable_command_buffer="
    "CONDITIONAL,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,DYNAMIC_SLICE_FUSION,FUSION,CONVOLUTION,WHILE"
)
RESNET_ID = "resnet50_keras_jax_f32"
CHECKS: dict[str, Callable[[], str]] = {}
tool = "xlatool"
resnet_source: Path | None = None


def check(function: Callable[[], str]) -> Callable[[], str]:
    CHECKS[function.__name__] = function
    return function


def xlatool(*args: object) -> str:
    """Its notes and errors go straight to stderr, so that they survive a time limit."""
    environment = {name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"}
    command = [tool, *map(str, args)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=300, env=environment, check=False)
    assert done.returncode == 0, f"{args[:2]} exited {done.returncode}: {done.stdout[-600:]}"
    return done.stdout


def answer(*args: object) -> Any:
    return json.loads(xlatool(*args, "--json"))


def vit(name: str) -> Path:
    path = Path(f"vit-{name}.hlo")
    path.write_text(Vit(name).lowered().as_text("hlo", debug_info=True))
    return path


def resnet() -> Path:
    assert resnet_source, "give the path of ResNet-50"
    if resnet_source.suffix != ".xz":
        return resnet_source
    with lzma.open(resnet_source, "rt") as corpus:
        texts = {entry["id"]: entry["text"] for entry in map(json.loads, corpus)}
    path = Path("resnet.hlo")
    path.write_text(texts[RESNET_ID])
    return path


def compare(module: Path, old: list[str], new: list[str]) -> Any:
    """Both sides get the same autotuned kernels, or the autotuner's luck would outweigh the difference."""
    shared = ("--xla-flag", f"xla_gpu_per_fusion_autotune_cache_dir={Path('autotuning').resolve()}")
    sides = [f"--old-flag={flag}" for flag in old] + [f"--new-flag={flag}" for flag in new]
    loose = ("--rtol", 1e-2, "--atol", 1e-2)
    return answer("compare", module, *GPU, *shared, *sides, *loose, "--rounds", 6, "--no-profile")


def ratio(comparison: Any) -> str:
    low, high = comparison["ratio_interval"]
    old, new = (comparison[side]["execute_ms"] for side in ("old", "new"))
    return f"{new:.3f} ms against {old:.3f} ms, ratio {comparison['ratio']:.3f} ({low:.3f} to {high:.3f})"


def tune(module: Path, budget: int) -> Any:
    """Holds the winner against no flags, in a `compare` of its own."""
    start = time.perf_counter()
    tuning = answer("tune", module, *GPU, "--budget", budget)
    seconds = time.perf_counter() - start
    low, high = tuning["speedup_interval"]
    print(f"      {tuning['device']}: {len(tuning['tried'])} tried in {seconds:.0f} s, {tuning['untried']} left")
    print(f"      {tuning['baseline_ms']:.3f} ms to {tuning['tuned_ms']:.3f} ms, {tuning['speedup']:.2f}x", end=" ")
    print(f"({low:.2f} to {high:.2f}), with {tuning['flags']}", flush=True)
    if tuning["flags"]:
        again = compare(module, [], tuning["flags"])
        print(f"      tuned against no flags: {ratio(again)}", flush=True)
        assert again["verdict"] != "slower", "the tuned flags are slower"
    return tuning | {"seconds": seconds}


@check
def profile() -> str:
    run = answer("run", vit("base-32"), *GPU, "--warmup", 5, "--repeat", 20, "--profile", "trace.json")
    kernels, rows = run["profile"]["kernels"], run["profile"]["instructions"]
    total, measured = run["profile"]["device_ms"], run["timing"]["execute_ms"]["median"]
    for row in rows[:5]:
        print("     ", {key: row[key] for key in ("instruction", "ms", "compute_share", "memory_share", "bound")})
    named = sum(row["ms"] for row in rows) / total
    sourced = sum(row["ms"] for row in rows if row["source"]) / total
    figure = f"{named:.1%} of {total:.2f} ms has an instruction and {sourced:.1%} a line; a run takes {measured:.2f} ms"
    names = {row["instruction"] for row in rows}
    strays = [kernel for kernel in kernels if kernel["instruction"] not in names]
    assert sourced >= 0.95, f"{figure}\n{str(strays[:5])[:1500]}\n{[row for row in rows if not row['source']][:3]}"
    overlap, unexplained, tracer = (run["profile"][f"{part}_ms"] for part in ("overlap", "unexplained", "tracer"))
    figure += f", of which {unexplained:.2f} ms is not explained; the tracer adds {tracer:.2f} ms"
    assert abs(total - overlap + unexplained - measured) < 1e-6 and unexplained <= 0.1 * measured, figure
    assert all(row["compute_share"] is not None for row in rows[:5]), f"{figure}, but no peaks are known"
    return figure


@check
def time_passes() -> str:
    module = vit("tiny-4")
    times = answer("compile", module, *GPU, "--time-passes")
    plain = answer("run", module, *GPU, "--no-cache")["timing"]["compile_ms"]
    parts = {name: times[f"{name}_ms"] for name in ("import", "passes", "autotuning", "code_generation")}
    figure = ", ".join(f"{name} {ms:.0f}" for name, ms in parts.items())
    figure += f" of {times['compile_ms']:.0f} ms; without the log it takes {plain:.0f} ms"
    detail = f"{figure}\n{times['passes'][:8]}"
    assert abs(sum(parts.values()) / times["compile_ms"] - 1) <= 0.01, detail
    assert all(ms > 0 for ms in parts.values()) and parts["autotuning"] > 0.05 * times["compile_ms"], detail
    kernels = times["kernels"]
    total, sourced = sum(row["ms"] for row in kernels), sum(row["ms"] for row in kernels if row["source"])
    assert total > 0 and sourced >= 0.9 * total, f"{figure}\n{kernels[:8]}"
    return f"{figure}; {len(kernels)} kernels take {total:.0f} ms, {sourced / total:.0%} with a line"


@check
def known_flags() -> str:
    """Convolutions in CUDA graphs run when the executable is loaded, and when nothing was autotuned for it."""
    comparison = compare(resnet(), [], [KNOWN_FLAG])
    assert comparison["verdict"] == "faster", ratio(comparison)
    return f"against no flags: {ratio(comparison)}"


@check
def tune_resnet() -> str:
    module = resnet()
    tuning = tune(module, 120)
    comparison = compare(module, [KNOWN_FLAG], tuning["flags"])
    figure = f"tuned against the known flags: {ratio(comparison)}"
    assert comparison["ratio"] <= 1.05, figure
    assert tuning["seconds"] <= 180, f"{figure}, but it took {tuning['seconds']:.0f} s"
    return figure


@check
def tune_vit() -> str:
    return f"{tune(vit('tiny-4'), 90)['speedup']:.2f}x, and no slower"


def main(names: list[str]) -> int:
    failed = 0
    for name in names:
        start = time.perf_counter()
        try:
            line = f"ok    {name}: {CHECKS[name]()}"
        except (AssertionError, LookupError, OSError, ValueError, subprocess.TimeoutExpired) as error:
            line, failed = f"FAIL  {name}: {type(error).__name__}: {error}", failed + 1
        print(f"{line} ({time.perf_counter() - start:.0f} s)", flush=True)
    print(f"{len(names) - failed} passed, {failed} failed")
    return min(failed, 1)


if __name__ == "__main__":
    chosen = sys.argv[2:]
    if chosen and Path(chosen[0]).is_file():
        resnet_source = Path(chosen.pop(0)).resolve()
    if len(sys.argv) < 2 or not set(chosen) <= set(CHECKS):
        sys.exit(f"{__doc__}\nchecks: {' '.join(CHECKS)}")
    tool = str(Path(sys.argv[1]).resolve())
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        sys.exit(main(chosen or list(CHECKS)))
