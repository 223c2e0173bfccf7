"""Every check that needs a real NVIDIA GPU.

usage: check.py XLATOOL [CHECK...]

Needs JAX with its CUDA plugin in this Python, nvcc, g++ and make. `solver`, `captures` and `attention` need diffrax and
flax, `port` pybind11, and `iree` IREE's runtime and its compiler, or VMFB naming testdata/mlp.hlo compiled for CUDA.
"""

import importlib
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "benches"))
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import numpy as np
from vit import Vit, vit

MLP = ROOT / "testdata/mlp.hlo"
GPU = ("--device", "cuda:0")
CHECKS: dict[str, Callable[[], str]] = {}
tool = "xlatool"


def check(function: Callable[[], str]) -> Callable[[], str]:
    CHECKS[function.__name__] = function
    return function


def xlatool(*args: object, exits: int = 0) -> str:
    """Gives stdout, or stderr when a failure is expected."""
    done = subprocess.run([tool, *map(str, args)], capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == exits, f"{args[:2]} exited {done.returncode}: {done.stderr[-1200:]}"
    assert exits or "I0000" not in done.stderr, f"the plugin's log shows: {done.stderr[:300]}"
    return done.stderr if exits else done.stdout


def report(*args: object) -> Any:
    return json.loads(xlatool("run", *args, "--json"))


def module(name: str, *lines: str, header: str = "") -> Path:
    path = Path(f"{name}.hlo")
    path.write_text(f"HloModule {name}{header}\nENTRY main {{\n" + "\n".join(lines) + "\n}\n")
    return path


def script(*command: object) -> str:
    sys.stdout.flush()
    assert subprocess.run([sys.executable, *map(str, command)], check=False).returncode == 0, "see above"
    return ""


@check
def largest() -> str:
    """It comes first, while this process holds none of the card."""
    return script(ROOT / "scripts/gpu/largest.py", tool)


@check
def devices() -> str:
    (cuda,) = (p for p in json.loads(xlatool("devices", "--json"))["plugins"] if p["topology"]["platform"] == "cuda")
    card = cuda["topology"]["devices"][0]
    assert "device" in card["memories"] and card["memory_bytes"] > 1 << 30, card
    assert "there is no cuda:63" in xlatool("run", MLP, "--device", "cuda:63", exits=3)
    assert "spans 64 devices" in xlatool("run", MLP, *GPU, "--replicas", 64, exits=3)
    return f"{card['model']}, {cuda['name']}"


@check
def arrays() -> str:
    values = {"pred": "1,0,1,1,0,0", "s4": "-8,-1,0,1,2,7", "bf16": "1,2,3,4,5,6", "f8e4m3fn": "1,2,3,4,5,6"}
    values |= {"c64": "1,2,3,4,5,6", "f64": "1,2,3,4,5,6"}
    types = [f"{element}[2,3]{{0,1}}" for element in values]
    lines = [f"p{i} = {shape} parameter({i})" for i, shape in enumerate(types)]
    results = ", ".join(shape.replace("{0,1}", "{1,0}") for shape in types)
    lines += ["t = token[] parameter(6)", "e = f32[0,3] parameter(7)"]
    lines += [f"ROOT r = ({results}, token[], f32[0,3]) tuple(p0, p1, p2, p3, p4, p5, t, e)"]
    flags = [word for element, list_ in values.items() for word in ("FLAG", f"2x3x{element}={list_}")]
    given, expected = ([flag if word == "FLAG" else word for word in flags] for flag in ("--input", "--expect"))
    xlatool("run", module("arrays", *lines), *GPU, *given, *expected)
    return "every kind of element, column-major parameters, a token, an empty array"


@check
def donation() -> str:
    lines = ("x = f32[16777216] parameter(0)", "ROOT y = f32[16777216] add(x, x)")
    path = module("donate", *lines, header=", input_output_alias={ {}: (0, {}, must-alias) }")
    xlatool("run", path, *GPU, "--input", "16777216xf32=1", "--repeat", 3, "--expect", "16777216xf32=2")
    return "a donated argument is supplied again"


@check
def host_transfers() -> str:
    feeds = ("--infeed", "2xf32=1,2", "--recv", "1=2xf32=10,20")
    xlatool("run", ROOT / "testdata/run/host_transfers.hlo", *GPU, *feeds, "--output-dir", "sent")
    assert np.load("sent/outfeed_0.npy").tolist() == [11, 22] and np.load("sent/send2_0.npy").tolist() == [10, 40]
    return "infeed, outfeed, send and recv"


@check
def products() -> str:
    xlatool("compile", MLP, *GPU, "-o", "mlp.exe")
    assert report("mlp.exe", *GPU)["results"] == report(MLP, *GPU, "--check-determinism", 3)["results"]
    assert ".entry" in xlatool("compile", MLP, *GPU, "--emit", "ptx")
    assert "nvptx64" in xlatool("compile", MLP, *GPU, "--emit", "llvm")
    assert "is_scheduled=true" in xlatool("compile", MLP, *GPU, "--emit", "optimized-hlo")
    assert json.loads(xlatool("compile", MLP, *GPU, "--emit", "report", "--json"))["memory"]["argument_bytes"] > 0
    return "executable, ptx, llvm, optimized-hlo, report"


@check
def reference() -> str:
    xlatool("run", MLP, *GPU, "--reference", "cpu", "--rtol", 1e-2, "--atol", 1e-2)
    said = xlatool("run", MLP, *GPU, "--reference", "cpu", "--rtol", 0, "--atol", 0, "--localize", exits=1)
    assert "is the first instruction that differs" in said, said
    xlatool("compile", MLP, "-o", "cpu.exe")
    assert "made for cpu" in xlatool("run", "cpu.exe", *GPU, exits=1)
    return "the CPU agrees, --localize names an instruction, and the CPU's executable is refused"


@check
def precision() -> str:
    programs = ROOT / "tests/run/numerical_faults.py"
    script(programs)
    lines = programs.read_text().splitlines()
    localize, seconds = ("--reference", "exact", "--localize"), []
    for name, device, flags, cause in (
        ("layer_norm", "cuda:0", localize, "adds the most error"),
        ("long_sum", "jax:cuda:0", localize, "adds the most error"),
        ("behind_mask", "cuda:0", ("--find-inf",), "it overflows f32"),
        ("backward", "cuda:0", ("--find-nan",), "that infinity starts here"),
        ("cholesky", "cuda:0", ("--find-nan",), "not positive definite"),
        ("ill_conditioned", "cuda:0", localize, "adds the most error"),
    ):
        start = time.perf_counter()
        said = xlatool("run", f"{name}.hlo", "--inputs", f"{name}.npz", "--device", device, *flags, exits=1)
        line = next(number for number, text in enumerate(lines, 1) if text.endswith(f"# {name}"))
        assert cause in said and f"{programs.name}:{line}" in said, said
        seconds.append(f"{name} {time.perf_counter() - start:.0f} s")
    return "each fault ends at its line: " + ", ".join(seconds)


@check
def chain() -> str:
    small = module("small", "x = f32[1024] parameter(0)", "ROOT y = f32[1024] add(x, x)")
    first, second = report(small, small, *GPU, "--input", "1024xf32=1", "--expect", "1024xf32=4")["stages"]
    assert second["parameters"][0]["residency"] == "device", second
    assert first["transfers"]["to_host_bytes"] == second["transfers"]["to_device_bytes"] == 0
    return "results stay on the card"


@check
def auto() -> str:
    small = module("small", "x = f32[1024] parameter(0)", "ROOT y = f32[1024] add(x, x)")
    dot = "ROOT y = f32[4096,4096] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
    large = module("large", "x = f32[4096,4096] parameter(0)", dot)
    runs = ((small, "--device", "auto"), (small, small, "--device", "cuda:0,auto"), (large, "--device", "auto"))
    placements = [report(*run)["placement"][0] for run in runs]
    assert [placement["chosen"] for placement in placements] == ["cpu", "cuda:0", "cuda:0"], placements
    report(small, small, small, "--device", "cpu,cuda:0,cpu", "--input", "1024xf32=1", "--expect", "1024xf32=8")
    return "small on the host: cpu; the same on the card: cuda:0; a large product: cuda:0"


@check
def transfer() -> str:
    count = 1 << 28
    array = np.arange(count, dtype=np.uint32)
    np.save("large.npy", array)
    np.save("ends.npy", array[12345::1000003])
    kept = len(array[12345::1000003])
    path = module(
        "ends", f"x = u32[{count}] parameter(0)", f"ROOT y = u32[{kept}] slice(x), slice={{[12345:{count}:1000003]}}"
    )
    timings = [report(path, *GPU, "--input", "@large.npy", "--expect", "@ends.npy")["timing"] for _ in range(3)]
    ours = array.nbytes / statistics.median(timing["to_device_ms"] for timing in timings) / 1e6
    card = json.loads(xlatool("devices", "--measure", "--json"))["nvidia_driver"]["cards"][0]
    pinned = card["pinned_copy_bytes_per_second"] / 1e9
    figure = f"1 GiB from a file at {ours:.1f} GB/s, {ours / pinned:.0%} of a pinned copy's {pinned:.1f} GB/s"
    assert ours >= 0.8 * pinned, figure
    return figure


@check
def many_transfers() -> str:
    sizes = [1, 3, 131_071, 131_073, 2_097_152, 2_097_153, 9_000_001, *range(100, 900, 50), 5_000_003]
    arrays = [np.random.default_rng(size).integers(1 << 32, size=size, dtype=np.uint32) for size in sizes]
    lines = [f"p{i} = u32[{size}] parameter({i})\nn{i} = not(p{i})" for i, size in enumerate(sizes)]
    path = module("many", *lines, f"ROOT r = tuple({', '.join(f'n{i}' for i in range(len(sizes)))})")
    np.savez("many.npz", *arrays)
    xlatool("run", path, *GPU, "--inputs", "many.npz", "--output-dir", "many")
    assert all(np.array_equal(np.load(f"many/out{i}.npy"), ~array) for i, array in enumerate(arrays))
    return f"{len(sizes)} arrays of odd sizes arrive whole"


@check
def vit_forms() -> str:
    model, figures = Vit("tiny-4"), []
    path, inputs = model.write(Path()), model.inputs()
    function, arguments = jax.jit(vit), jax.device_put(inputs)
    np.savez("vit.npz", *inputs)
    np.save("vit.npy", function(*arguments))
    for form in (path, path.with_suffix(".hlo")):
        flags = ("--inputs", "vit.npz", "--expect", "@vit.npy", "--rtol", 1e-2, "--atol", 1e-2)
        ours = report(form, *GPU, *flags, "--warmup", 50, "--repeat", 300)["timing"]["execute_ms"]["median"]
        theirs = []
        for _ in range(350):
            start = time.perf_counter()
            function(*arguments).block_until_ready()
            theirs.append((time.perf_counter() - start) * 1e3)
        figures.append(f"{form.suffix} {ours:.3f} ms, JAX {statistics.median(theirs[50:]):.3f} ms")
        assert ours <= 1.03 * statistics.median(theirs[50:]), figures
    return "; ".join(figures)


@check
def profile() -> str:
    run = report(Vit("base-32").write(Path()), *GPU, "--warmup", 5, "--repeat", 20, "--profile", "trace.json")
    kernels, measured = run["profile"]["device_ms"], run["timing"]["execute_ms"]["median"]
    assert any(event["ph"] == "X" for event in json.loads(Path("trace.json").read_text())["traceEvents"])
    assert any(kernel["instruction"] for kernel in run["profile"]["kernels"])
    figure = f"ViT base's kernels add up to {kernels:.2f} ms of the measured {measured:.2f} ms"
    assert abs(kernels / measured - 1) <= 0.1, figure
    return figure


@check
def iree() -> str:
    vmfb = os.environ.get("VMFB", "mlp.vmfb")
    if "VMFB" not in os.environ:
        xlatool("compile", MLP, "--device", "iree:cuda", "-o", vmfb)
    xlatool("run", MLP, *GPU, "--output-dir", "xla")
    run = report(vmfb, "--device", "iree:cuda", "--expect", "@xla/out0.npy", "--rtol", 1e-2, "--atol", 1e-2)
    return f"a CUDA vmfb agrees with XLA, in {run['timing']['execute_ms']['median']:.3f} ms"


def replay(name: str, *tolerance: object) -> Any:
    """Holds a program's dump, before and after optimization, to JAX's results. Gives the latter's report."""
    script(ROOT / "scripts/gpu/dump_programs.py", name)
    run = (name, *GPU, "--module", "program", "--inputs", f"{name}/inputs.npz", "--expect", f"@{name}/results.npz")
    assert report(*run, *tolerance)["hlo_passes"] == "ran"
    # With the same kernels it gives the same bits.
    optimized = report(*run, "--stage", "optimized", "--rtol", 0, "--atol", 0, "--repeat", 100)
    assert optimized["hlo_passes"] == "skipped", f"{name} was compiled anew"
    return optimized


@check
def dumps() -> str:
    for name in ("mlp", "convolution", "attention", "solve"):
        replay(name, "--rtol", 1e-3, "--atol", 1e-4)
    anew = ("mlp", *GPU, "--module", "program", "--stage", "optimized", "--reoptimize", "--inputs", "mlp/inputs.npz")
    assert report(*anew, "--expect", "@mlp/results.npz", "--rtol", 1e-2)["hlo_passes"] == "ran"
    return "an MLP, a convolution, cuDNN attention and linalg.solve, before and after optimization"


@check
def pallas_dumps() -> str:
    replay("pallas_triton")
    replay("pallas_mosaic")
    return "Triton and Mosaic kernels, before and after optimization"


@check
def vit_dump() -> str:
    ours = replay("vit_base", "--rtol", 1e-2, "--atol", 1e-2)["timing"]["execute_ms"]["median"]
    theirs = float(Path("vit_base/median_ms").read_text())
    assert ours < 1.03 * theirs, f"{ours:.2f} ms against JAX's {theirs:.2f} ms"
    return f"the optimized dump takes {ours:.2f} ms, and took {theirs:.2f} ms under JAX"


@check
def newer_ops() -> str:
    lines = [f"{name} = f32[2] parameter({number})" for number, name in enumerate("abc")]
    lines += ["f = f32[2] fma(a, b, c)", "e = f32[2] exp2(b)", "ROOT r = (f32[2], f32[2]) tuple(f, e)"]
    # The product needs more bits than f32 has, so rounding it first gives 0.
    given = ("-i", "4097,1", "-i", "4097,3", "--input=-16785408,2")
    xlatool("run", module("newer", *lines), *GPU, *given, "--expect", "1,5", "--expect", "inf,8")
    return "fma rounds once"


@check
def solver() -> str:
    diffrax = importlib.import_module("diffrax")

    def solve(start: jax.Array, rate: jax.Array) -> Any:
        term, steps = diffrax.ODETerm(lambda t, y, _: -rate * y), diffrax.PIDController(1e-5, 1e-5)
        return diffrax.diffeqsolve(term, diffrax.Tsit5(), 0, 1, 0.1, start, stepsize_controller=steps).ys

    arguments = np.ones(3, np.float32), np.float32(2)
    Path("ode.mlir").write_text(jax.jit(solve).lower(*arguments).as_text(debug_info=True))
    np.save("ode.npy", jax.jit(solve)(*arguments))
    for device in ("cuda:0", "jax:cuda:0"):
        xlatool("run", "ode.mlir", "--device", device, "-i", 1, "-i", 2, "--expect", "@ode.npy")
        said = xlatool("run", "ode.mlir", "--device", device, "-i", 1, "-i", "nan", exits=1)
        assert "reached a Python callback" in said and "check.py:" in said, said
    return "a diffrax solve gives JAX's result, and one that fails names its line"


@check
def flag_spellings() -> str:
    edit = ("--xla-flag", "xla_gpu_enable_command_buffer=+WHILE,-CUBLAS")
    for device in ("cuda:0", "jax:cuda:0"):
        xlatool("compile", MLP, "--device", device, *edit, "-o", "edited.exe")
        xlatool("run", "edited.exe", "--device", device)
        wrong = xlatool("run", MLP, "--device", device, "--xla-flag", "xla_gpu_enable_command_buffer=+NONE", exits=2)
        assert "NONE" in wrong, wrong
    return "a list takes edits, as in XLA_FLAGS"


@check
def stored_flags() -> str:
    root = module("root", "x = f32[1024] parameter(0)", "ROOT y = f32[1024] sqrt(x)")
    xlatool("compile", root, *GPU, "--xla-flag", "xla_gpu_detect_nan=DETECTION_MODE_FAIL", "-o", "root.exe")
    xlatool("run", "root.exe", *GPU, "-i", 1)
    assert "Float check failed" in xlatool("run", "root.exe", *GPU, "--input=-1", exits=4)

    convolve = "f32[8,32,32,16] convolution({}, w), window={{size=3x3 pad=1_1x1_1}}, dim_labels=b01f_01io->b01f"
    lines = ["c0 = f32[8,32,32,16] parameter(0)", "w = f32[3,3,16,16] parameter(1)"]
    lines += [f"c{i + 1} = {convolve.format(f'c{i}')}" for i in range(8)]
    deep = module("convolutions", *lines)
    graphs = ("--xla-flag", "xla_gpu_enable_command_buffer=FUSION,CUDNN,CONVOLUTION")
    # With shared autotuning results, cuDNN fails in a graph whoever compiles, JAX too.
    with patch.dict(os.environ, XLA_FLAGS=""):
        xlatool("compile", deep, *GPU, *graphs, "--no-cache", "-o", "deep.exe")
        runs = [report(deep, *GPU, *graphs, "--repeat", 3) for _ in range(3)]
        runs.append(report("deep.exe", *GPU, "--repeat", 3))
    assert all(run["results"][0]["nan_count"] == 0 for run in runs), runs
    return "a stored executable still detects NaNs, and convolutions in CUDA graphs run again and again"


def sharded_step(devices: int) -> Path:
    path = Path(f"step{devices}.mlir")
    path.write_bytes(subprocess.check_output([sys.executable, ROOT / "scripts/gpu/sharded_step.py", str(devices)]))
    return path


@check
def jax_device() -> str:
    on_jax = ("--device", "jax:cuda:0")
    compiler = report(MLP, *on_jax, "--reference", "cuda:0", "--rtol", 1e-3, "--repeat", 3)["plugin"]
    assert report(MLP, *on_jax, "--expect", "0", "--atol", 1)["cached"], "the second run compiled again"
    for name in ("convolution", "solve"):
        script(ROOT / "scripts/gpu/dump_programs.py", name)
        run = (name, *on_jax, "--module", "program", "--stage", "optimized", "--inputs", f"{name}/inputs.npz")
        exact = ("--expect", f"@{name}/results.npz", "--rtol", 0, "--atol", 0)
        assert report(*run, *exact)["hlo_passes"] == "skipped", f"{name} was compiled anew"
    return f"{compiler} matches cuda:0, and runs optimized dumps as they are"


@check
def two_processes() -> str:
    xlatool("run", sharded_step(1), *GPU, "--output", "whole.npz")
    for device in ("cuda", "jax:cuda"):
        with socket.create_server(("127.0.0.1", 0)) as server:
            address = f"127.0.0.1:{server.getsockname()[1]}"
        run = [tool, "run", sharded_step(2), "--device", device, "--num-nodes", "2", "--coordinator", address]
        run += ["--expect", "@whole.npz", "--rtol", "1e-3", "--repeat", "3", "--timeout", "90", "--json"]
        # NCCL refuses two ranks on one card, unless it takes them for two machines.
        nodes = [
            subprocess.Popen(
                [*map(str, run), "--node-id", str(node)],
                env=os.environ | {"NCCL_HOSTID": f"node{node}"},
                stdout=subprocess.PIPE,
            )
            for node in range(2)
        ]
        printed = [node.communicate()[0] for node in nodes]
        assert [node.returncode for node in nodes] == [0, 0], f"on {device}: see above"
        assert len(json.loads(printed[0])["nodes"]) == 2
    return "a training step over NCCL gives one card's results, through the plugin and through jaxlib"


@check
def simulate() -> str:
    step = sharded_step(8)
    simulated = report(step, *GPU, "--simulate", "--repeat", 20)
    assert simulated["simulated"] and simulated["partitions"] == 8, simulated
    assert "all-gather" in xlatool("compile", step, *GPU, "--emit", "optimized-hlo")
    return f"one shard of an 8-way training step takes {simulated['timing']['execute_ms']['median']:.2f} ms"


@check
def custom_calls() -> str:
    return script(ROOT / "scripts/gpu/custom_calls.py", tool)


@check
def old_kernels() -> str:
    return script(ROOT / "scripts/gpu/old_kernels.py", tool)


@check
def port() -> str:
    return script(ROOT / "scripts/gpu/port.py", tool)


@check
def memory() -> str:
    return script(ROOT / "scripts/gpu/memory.py", tool)


@check
def diagnosis() -> str:
    """Those that need no ResNet-50."""
    return script(ROOT / "scripts/gpu/diagnosis.py", tool, "profile", "time_passes")


@check
def captures() -> str:
    return script(ROOT / "scripts/check_captures.py", tool, "cuda:0", "flax_linen", "flax_nnx", "diffrax_ode")


@check
def attention() -> str:
    return script(ROOT / "tests/passes/attention.py", tool, "cuda:0", "--flax")


@check
def rewrites() -> str:
    return script(ROOT / "tests/passes/rewrites.py", tool, 0, 1, "contractions", "slices", "loops")


@check
def xla_passes() -> str:
    for name in ("algsimp", "cse", "constant-folding", "layout-assignment", "fusion"):
        text = xlatool("opt", MLP, *GPU, "--passes", f"xla:{name}", "--check-equivalence")
        assert (" fusion(" in text) == (name == "fusion") and text.count(" dot(") == 2, f"after {name}: {text}"
    xlatool("compile", MLP, *GPU, "--emit", "optimized-hlo", "-o", "whole.hlo")
    xlatool("extract", "whole.hlo", "--split", "fusion", "-o", "parts")
    timed = json.loads(xlatool("bench", "parts", *GPU, "--max-time", 0.1, "--format", "json"))["benchmarks"]
    assert len(timed) == len(json.loads(Path("parts/parts.json").read_text())["parts"]), timed
    return f"five passes run alone and agree; {len(timed)} fusions are timed"


@check
def speedup() -> str:
    return script(ROOT / "benches/speedups.py", tool, 60, "equinox_gru")


@check
def step_time() -> str:
    return script(ROOT / "scripts/gpu/step_time.py", tool)


@check
def vit_speed() -> str:
    return script(ROOT / "benches/vit_vs_jax.py", tool, "cuda:0", "tiny-4", "base-32")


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
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(CHECKS):
        sys.exit(f"{__doc__}\nchecks: {' '.join(CHECKS)}")
    tool = str(Path(sys.argv[1]).resolve())
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        # Both sides get the same autotuned kernels, or the autotuner's luck would outweigh the difference.
        os.environ["XLA_FLAGS"] = f"--xla_gpu_per_fusion_autotune_cache_dir={scratch}"
        sys.exit(main(sys.argv[2:] or list(CHECKS)))
