"""Times `simplify` and `diff` against `parse`, and counts the tests that `reduce` needs for a fault in a ViT.

usage: passes.py XLATOOL MODEL.hlo [VIT.hlo]    `vit.py` writes the ViT
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from pairs import ratio

MOST_TIMES_PARSE = 3
MOST_GROWTH = 14
# One copy of a model fits into the processor's cache and ten do not, which would look like faster than linear growth.
LEAST_COPIES = 3
MOST_INSTRUCTIONS, MOST_TESTS = 9, 299

# Each is interesting only while several instructions, far from the root, stay connected as they are.
FAULTS = {
    "an exponential of a subtract of a dot": ["exponential", "subtract", "dot"],
    "an rsqrt of an add of a divide": ["rsqrt", "add", "divide"],
}


def action(*command: object) -> Callable[[], object]:
    return lambda: subprocess.run([str(word) for word in command], stdout=subprocess.DEVNULL, check=True)


def repeated(text: str, copies: int) -> str:
    """A module that calls several copies of another, each on parameters of its own."""
    body = text[re.search(r"(?m)^(ENTRY |%?[\w.-]+ [({])", text).start() :]  # type: ignore[union-attr]
    names = set(re.findall(r"(?m)^\s*(?:ENTRY |ROOT )?%?([\w.-]+) (?:= |[({])", body))
    entry = body[body.index("ENTRY ") :].split("\n}")[0]
    entry_name = entry.split()[1].lstrip("%")
    parameters = sorted((int(number), shape) for shape, number in re.findall(r" = (.*?) parameter\((\d+)\)", entry))
    result = re.findall(r"ROOT \S+ = (.*?) [a-z-]+\(", entry)[0]
    pieces = re.split(r'("(?:[^"\\]|\\.)*"|[\w.-]+(?![\w.(\[=-]))', body.replace("ENTRY ", ""))
    computations, lines = [], []
    for copy in range(copies):
        computations.append("".join(f"c{copy}_{piece}" if piece in names else piece for piece in pieces))
        lines += [f"p{copy}_{n} = {shape} parameter({copy * len(parameters) + n})" for n, shape in parameters]
        arguments = ", ".join(f"p{copy}_{number}" for number, _ in parameters)
        lines.append(f"r{copy} = {result} call({arguments}), to_apply=c{copy}_{entry_name}")
    lines.append(f"ROOT all = ({', '.join([result] * copies)}) tuple({', '.join(f'r{n}' for n in range(copies))})")
    return "\n".join(["HloModule repeated", *computations, "ENTRY repeated {", *lines, "}\n"])


def speed(xlatool: str, model: Path, folder: Path) -> bool:
    small, large = folder / "once.hlo", folder / "ten-times.hlo"
    small.write_text(repeated(model.read_text(), LEAST_COPIES))
    large.write_text(repeated(model.read_text(), 10 * LEAST_COPIES))
    holds = True
    for name in ("simplify", "diff"):
        own, once, ten_times = (
            action(xlatool, *(["diff", path, path] if name == "diff" else ["opt", path, "--passes", name]))
            for path in (model, small, large)
        )
        (times_parse, detail), (growth, _) = ratio(own, action(xlatool, "parse", model)), ratio(ten_times, once)
        print(f"{name:9} {times_parse:.2f} times parse ({detail}); ten times the size: {growth:.1f} times")
        holds &= times_parse < MOST_TIMES_PARSE and growth <= MOST_GROWTH
    return holds


def has_chain(text: str, opcodes: list[str]) -> bool:
    """Whether an instruction with the first opcode uses one with the second, and so on."""
    instructions = {
        name: (opcode, re.findall(r"[\w.-]+", operands))
        for name, opcode, operands in re.findall(r"([\w.-]+) = .*? ([a-z-]+)\((.*?)\)", text)
    }
    names = set(instructions)
    for opcode in opcodes:
        found = [instructions[name][1] for name in names & instructions.keys() if instructions[name][0] == opcode]
        if not found:
            return False
        names = {operand for operands in found for operand in operands}
    return True


def reduction(xlatool: str, vit: Path, folder: Path) -> bool:
    holds = True
    for name, opcodes in FAULTS.items():
        test = f"'{sys.executable}' '{__file__}' --has-chain \"$1\" {' '.join(opcodes)}"
        command = [xlatool, "reduce", str(vit), "--test", test, "-o", str(folder / "small.hlo")]
        summary = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()[-1]
        print(f"{name}: {summary}")
        _, instructions, tests = map(int, re.findall(r"\d+", summary))
        holds &= instructions <= MOST_INSTRUCTIONS and tests <= MOST_TESTS
    return holds


def main() -> bool:
    match sys.argv[1:]:
        case ["--has-chain", path, *opcodes]:
            return has_chain(Path(path).read_text(), opcodes)
        case [xlatool, model, *vits]:
            with tempfile.TemporaryDirectory() as folder:
                fast = speed(xlatool, Path(model), Path(folder))
                return all([fast, *(reduction(xlatool, Path(vit), Path(folder)) for vit in vits)])
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(not main())
