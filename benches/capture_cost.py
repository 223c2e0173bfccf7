"""What `capture` adds to a step of 1 ms, after the step's first call.

usage: capture_cost.py XLATOOL

Two long-lived Pythons, one of them under `capture`, take turns to run the same training step. A function that does
nearly nothing shows the cost of one call more exactly.
"""

import statistics
import subprocess
import sys
import tempfile

STEPS = """
import sys, time, jax, jax.numpy as jnp

@jax.jit
def step(params, x):
    def loss(params):
        hidden = x
        for weights in params:
            hidden = jnp.tanh(hidden @ weights)
        return (hidden ** 2).mean()
    return jax.tree.map(lambda p, g: p - 1e-3 * g, params, jax.grad(loss)(params))

@jax.jit
def nothing(params, x):
    return x

params = [jnp.eye(128)] * 4
for line in sys.stdin:
    name, rows = line.split()
    function, x, times = globals()[name], jnp.ones((int(rows), 128)), []
    for _ in range(50):
        start = time.perf_counter()
        jax.block_until_ready(function(params, x))
        times.append(time.perf_counter() - start)
    print(sorted(times)[25], flush=True)
"""
ROUNDS = 100
MOST_ADDED = 0.02


def median_ms(process: "subprocess.Popen[str]", name: str, rows: int) -> float:
    assert process.stdin and process.stdout
    print(name, rows, file=process.stdin, flush=True)
    return 1e3 * float(process.stdout.readline())


def rounds(sides: "list[subprocess.Popen[str]]", name: str, rows: int) -> list[list[float]]:
    """Each side goes first in turn."""
    orders = [1, -1] * (ROUNDS // 2)
    return [[median_ms(side, name, rows) for side in sides[::order]][::order] for order in orders]


def main(tool: str) -> int:
    python = [sys.executable, "-c", STEPS]
    with tempfile.TemporaryDirectory() as folder:
        commands = [python, [tool, "capture", "-o", folder, "--", *python]]
        sides = [subprocess.Popen(each, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for each in commands]
        rows = min((16, 32, 48, 64, 96, 128, 192, 256), key=lambda rows: abs(median_ms(sides[0], "step", rows) - 1))
        steps, calls = rounds(sides, "step", rows), rounds(sides, "nothing", 1)
        for side in sides:
            side.communicate()
    alone, captured = (statistics.median(times) for times in zip(*steps, strict=True))
    ratio = statistics.median(new / old for old, new in steps)
    added_ms = statistics.median(new - old for old, new in calls)
    print(f"a step: {alone:.3f} ms alone, {captured:.3f} ms captured; median ratio of {ROUNDS} rounds {ratio:.3f}")
    print(f"a call: {1e3 * added_ms:+.2f} µs, which is {added_ms:.2%} of 1 ms")
    return int(max(ratio - 1, added_ms) > MOST_ADDED)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
