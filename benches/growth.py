"""Times commands on inputs of one and ten times a size, and prints a Markdown table.

usage: growth.py XLATOOL

Exits 1 when one takes over twice as long as linear growth would.
"""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

MOST_GROWTH = 20
# Below this, a time is mostly the start of the process.
LEAST_SECONDS = 0.01
ARRAY = "f32[4]"


def computation(head: str, lines: Iterable[str]) -> str:
    return head + " {\n" + "\n".join(lines) + "\n}\n"


def tuple_of(count: int) -> str:
    return f"({', '.join([ARRAY] * count)})"


def gathered(prefix: str, count: int) -> str:
    return f"ROOT all = {tuple_of(count)} tuple({', '.join(f'{prefix}{i}' for i in range(count))})"


def parameters(count: int) -> str:
    aliases = ", ".join(f"{{{i}}}: ({i}, {{}})" for i in range(count))
    lines = [f"p{i} = {ARRAY} parameter({i})" for i in range(count)]
    header = f"HloModule m, input_output_alias={{{aliases}}}\n"
    return header + computation("ENTRY main", [*lines, gathered("p", count)])


def tuple_width(count: int) -> str:
    state = f"state = {tuple_of(count)} parameter(0)"
    steps = [f"e{i} = {ARRAY} get-tuple-element(state), index={i}\nc{i} = {ARRAY} cosine(e{i})" for i in range(count)]
    loop = f"ROOT loop = {tuple_of(count)} while(state), condition=goes_on, body=step"
    return (
        computation("goes_on", [state, "ROOT no = pred[] constant(false)"])
        + computation("step", [state, *steps, gathered("c", count)])
        + computation("ENTRY main", [state, loop])
    )


def chain(count: int, link: Callable[[int], str]) -> str:
    lines = [f"v{i + 1} = {link(i)}" for i in range(count)]
    return "HloModule m\n" + computation("ENTRY main", [f"v0 = {ARRAY} parameter(0)", *lines])


def targets(count: int) -> str:
    return chain(count, lambda i: f'{ARRAY} custom-call(v{i}), custom_call_target="k{i}"')


def calls(count: int) -> str:
    return chain(count, lambda i: f'{ARRAY} custom-call(v{i}), custom_call_target="k", backend_config="{i}"')


def calls_on_one_line(count: int) -> str:
    return targets(count).replace("\n", " ")


def errors_on_one_line(count: int) -> str:
    return chain(count, lambda i: f"f32[{5 + i % 2}] cosine(v{i})").replace("\n", " ")


def depth(count: int) -> str:
    parameter = f"x = {ARRAY} parameter(0)"
    callers = [computation(f"f{i + 1}", [parameter, f"ROOT y = {ARRAY} call(x), to_apply=f{i}"]) for i in range(count)]
    return computation("f0", [parameter]) + "".join(callers)


def layers(count: int) -> str:
    matrix, product = "f32[256,256]", "lhs_contracting_dims={1}, rhs_contracting_dims={0}"
    lines = [f"v0 = {matrix} parameter(0)"]
    for i in range(count):
        lines += [f"w{i} = {matrix} parameter({i + 1})", f"d{i} = {matrix} dot(v{i}, w{i}), {product}"]
        lines += [f'v{i + 1} = {matrix} tanh(d{i}), metadata={{op_name="jit(f)/layer_{i}/tanh"}}']
    return "HloModule m\n" + computation("ENTRY main", lines)


def writes_in_a_loop(count: int) -> str:
    array = "f32[32768]"
    shape = f"(s32[], {', '.join([array] * count)})"
    start = [f"state = {shape} parameter(0)", "i = s32[] get-tuple-element(state), index=0"]
    step = [*start, "one = s32[] constant(1)", "next = s32[] add(i, one)"]
    for i in range(count):
        step += [f"e{i} = {array} get-tuple-element(state), index={i + 1}"]
        step += [f"s{i} = f32[1] dynamic-slice(e{i}, next), dynamic_slice_sizes={{1}}"]
        step += [f"w{i} = {array} dynamic-update-slice(e{i}, s{i}, i)"]
    step += [f"ROOT all = {shape} tuple(next, {', '.join(f'w{i}' for i in range(count))})"]
    entry = ["zero = s32[] constant(0)", *(f"p{i} = {array} parameter({i})" for i in range(count))]
    entry += [f"first = {shape} tuple(zero, {', '.join(f'p{i}' for i in range(count))})"]
    return (
        computation("goes_on", [*start, "end = s32[] constant(99)", "ROOT less = pred[] compare(i, end), direction=LT"])
        + computation("step", step)
        + computation("ENTRY main", [*entry, f"ROOT loop = {shape} while(first), condition=goes_on, body=step"])
    )


def python_calls(count: int) -> str:
    rule = (
        "def rule_{0}(x):\n    version = 2\n    return jax.ffi.ffi_call('k{0}', x, custom_call_api_version=version)\n"
    )
    return "import jax\n" + "".join(rule.format(i) for i in range(count))


def kernels(count: int) -> str:
    return "".join(f'extern "C" void k{i}(void* out, const void** in) {{}}\n' for i in range(count))


def yaml_depth(count: int) -> str:
    return "benchmarks: " + "[" * count + "]" * count


ANY_MODULE = ["verify M", "inspect M", "inspect M --by op", "graph M", "diff M M", "parse M --to proto -o out"]
ANY_MODULE += ["opt M --passes simplify", "opt M --passes convert-type", "calls M"]
ANY_MODULE += ["lint M", "inspect M --instructions", "parse M --to json -o out"]
CONVERT = "parse M --to stablehlo"
TRAMPOLINES = "migrate M -o out --trampolines folder"
# What grows, its smaller size, the commands, and their exit code.
CASES: list[tuple[Callable[[int], str], int, list[str], int]] = [
    (parameters, 2000, [*ANY_MODULE, CONVERT], 0),
    (tuple_width, 2000, [*ANY_MODULE, CONVERT, "parse M --to export -o out", "opt M --passes exec=cat"], 0),
    (depth, 2000, ANY_MODULE, 0),
    (layers, 1000, ["lint M", "inspect M --by scope", "graph M -o out.html", "extract M --scope layer_7"], 0),
    (writes_in_a_loop, 1000, ["lint M"], 0),
    (targets, 2000, ["calls M", "migrate M --upgrade -o out", TRAMPOLINES], 0),
    (calls, 2000, [TRAMPOLINES, f"{TRAMPOLINES} --to unified"], 0),
    (calls_on_one_line, 2000, ["calls M", "calls M --format json"], 0),
    (errors_on_one_line, 2000, ["verify M --format json"], 1),
    (python_calls, 200, ["migrate M.py --check"], 1),
    (kernels, 200, ["migrate M.cc --check"], 1),
    (yaml_depth, 5000, ["bench M"], 1),
]


def cpu_seconds(tool: Path, command: str, text: str, exits: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        name = next(word for word in command.split() if word.startswith("M"))
        Path(folder, name).write_text(text)
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        done = subprocess.run([tool, *command.split()], cwd=folder, capture_output=True, check=False)
        if done.returncode != exits:
            sys.exit(f"`{command}` exited {done.returncode}: {done.stderr[-500:].decode(errors='replace')}")
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before


def measure(tool: Path) -> bool:
    print("| Grows | Command | Once | Ten times | Growth |\n|---|---|--:|--:|--:|")
    holds = True
    for generate, size, commands, exits in CASES:
        texts = generate(size), generate(10 * size)
        for command in commands:
            small, large = (cpu_seconds(tool, command, text, exits) for text in texts)
            growth = large / max(small, LEAST_SECONDS)
            holds &= growth <= MOST_GROWTH
            times = f"{small * 1e3:.0f} ms | {large * 1e3:.0f} ms"
            print(f"| {generate.__name__} | `{command}` | {times} | {growth:.1f} |", flush=True)
    return holds


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.exit(not measure(Path(sys.argv[1]).resolve()))
