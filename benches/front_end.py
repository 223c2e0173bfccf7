"""Times `verify` against XLA's parser, other commands against `parse`, and measures growth and memory.

usage: front_end.py XLATOOL [--huge] [MODULE.hlo...]

Without modules it takes the training step of a deep transformer. --huge adds a constant of 1 GB.
Prints Markdown, and exits 1 when a target is missed.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
from jaxlib import _hlo
from pairs import ratio

LEAST_SPEEDUP = 5
MOST_MEMORY_PER_BYTE = 8
MOST_DIFF_PER_PARSE = 3
MOST_TABLE_PER_PARSE = 3
MOST_GROWTH = 14

# A child's peak memory starts at its parent's, so a parent smaller than this process has to start it.
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


@dataclass
class Figure:
    what: str
    ratio: float
    detail: str
    least: float = 0
    most: float = float("inf")

    def row(self) -> str:
        target = f"at least {self.least}" if self.least else f"at most {self.most}"
        return f"| {self.what} | {self.ratio:.1f} | {target}{'' if self.holds() else ', MISSED'} | {self.detail} |"

    def holds(self) -> bool:
        return self.least <= self.ratio <= self.most


def xlatool(*words: object, code: int = 0) -> None:
    done = subprocess.run([sys.argv[1], *map(str, words)], stdout=subprocess.DEVNULL, check=False)
    if done.returncode != code:
        sys.exit(f"xlatool {words} exited with {done.returncode}")


def memory(path: Path, *command: str) -> tuple[float, str]:
    """What the file adds to the peak of the same command on one instruction, which is the program's own pages."""
    words = [sys.executable, "-S", "-c", PEAK_MEMORY, sys.argv[1], *command, "--max-module-size=8G"]
    smallest = subprocess.check_output([*words, "-"], input=b"ENTRY main { ROOT x = f32[] parameter(0) }")
    peak, size = int(subprocess.check_output([*words, str(path)])) - int(smallest), path.stat().st_size
    return peak / size, f"{peak / 1e6:.0f} MB for {size / 1e6:.1f} MB"


def transformer_step(layers: int) -> str:
    def loss(weights: list[jax.Array], x: jax.Array) -> jax.Array:
        for w in weights:
            normal = (x - x.mean(-1, keepdims=True)) * jax.lax.rsqrt(x.var(-1, keepdims=True) + 1e-6)
            x = x + jax.nn.softmax((normal @ w[0]) @ (normal @ w[1]).T) @ normal
            x = x + jax.nn.gelu(x @ w[2]) @ w[3]
        return jnp.mean(x**2)

    weights = [jax.ShapeDtypeStruct((4, 512, 512), jnp.float32)] * layers
    return str(jax.jit(jax.grad(loss)).lower(weights, jax.ShapeDtypeStruct((128, 512), jnp.float32)).as_text("hlo"))


def with_edit(path: Path, folder: Path) -> Path:
    """A copy in which the middle `add` is a `subtract`."""
    text = path.read_text()
    adds = list(re.finditer(r" add\(", text))
    start, end = adds[len(adds) // 2].span()
    edited = folder / f"edited-{path.name}"
    edited.write_text(f"{text[:start]} subtract({text[end:]}")
    return edited


def model_figures(path: Path, folder: Path) -> Iterator[Figure]:
    theirs, ours = partial(_hlo.hlo_module_from_text, path.read_text()), partial(xlatool, "verify", path)
    yield Figure(f"{path.stem}: XLA's parser / `verify`", *ratio(theirs, ours), least=LEAST_SPEEDUP)
    yield Figure(f"{path.stem}: memory of `verify` / file", *memory(path, "verify"), most=MOST_MEMORY_PER_BYTE)
    diff, parse = partial(xlatool, "diff", path, with_edit(path, folder), code=1), partial(xlatool, "parse", path)
    yield Figure(f"{path.stem}: `diff` / `parse`", *ratio(diff, parse), most=MOST_DIFF_PER_PARSE)
    for form in ("--json", "--csv"):
        table = partial(xlatool, "inspect", path, "--instructions", form)
        what = f"{path.stem}: `inspect --instructions {form}` / `parse`"
        yield Figure(what, *ratio(table, parse), most=MOST_TABLE_PER_PARSE)


def growth_figures(folder: Path) -> Iterator[Figure]:
    def chain(length: int) -> Path:
        path = folder / f"chain-{length}.hlo"
        body = "".join(f"  v{i + 1} = f32[8] add(v{i}, v0)\n" for i in range(length))
        path.write_text(f"HloModule m\nENTRY main {{\n  v0 = f32[8] parameter(0)\n{body}}}\n")
        return path

    long, short = chain(1_000_000), chain(100_000)
    commands: dict[str, Callable[[Path], Callable[[], None]]] = {
        "verify": lambda path: partial(xlatool, "verify", path),
        "parse --to proto": lambda path: partial(xlatool, "parse", path, "--to", "proto"),
        "diff": lambda path: partial(xlatool, "diff", path, with_edit(path, folder), code=1),
    }
    for name, command in commands.items():
        yield Figure(
            f"`{name}`: 1,000,000 / 100,000 instructions", *ratio(command(long), command(short)), most=MOST_GROWTH
        )
    yield Figure(
        "1,000,000 instructions: memory of `verify` / file", *memory(long, "verify"), most=MOST_MEMORY_PER_BYTE
    )


def constant_figure(folder: Path) -> Figure:
    path, rows, row = folder / "constant.hlo", 250_000, ", ".join(f"{i % 9}.5" for i in range(1000))
    with path.open("w") as file:
        file.write(f"HloModule m\nENTRY main {{\n  c = f32[{rows},1000] constant({{{{{row}}}")
        file.writelines(f", {{{row}}}" for _ in range(rows - 1))
        file.write("})\n}\n")
    figure = memory(path, "parse", "--to=proto", "-o", os.devnull)
    return Figure("1 GB constant: memory of `parse --to proto` / file", *figure, most=MOST_MEMORY_PER_BYTE)


def figures(folder: Path) -> Iterator[Figure]:
    models = [Path(word) for word in sys.argv[2:] if word != "--huge"]
    if not models:
        models = [folder / "transformer.hlo"]
        models[0].write_text(transformer_step(layers=200))
    for model in models:
        yield from model_figures(model, folder)
    yield from growth_figures(folder)
    if "--huge" in sys.argv:
        yield constant_figure(folder)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    print("| Ratio | Value | Target | Measured |\n| --- | --: | --- | --- |")
    holds = True
    with tempfile.TemporaryDirectory() as folder:
        for figure in figures(Path(folder)):
            print(figure.row(), flush=True)
            holds &= figure.holds()
    sys.exit(0 if holds else 1)


if __name__ == "__main__":
    main()
