"""Times two actions in turns, so that a machine whose speed drifts slows both alike."""

import statistics
import time
from collections.abc import Callable

ROUNDS = 7


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def ratio(slow: Callable[[], object], fast: Callable[[], object]) -> tuple[float, str]:
    """The median of the pairs' ratios, and both median times in words."""
    pairs = [(seconds(slow), seconds(fast)) for _ in range(ROUNDS + 1)][1:]
    detail = " against ".join(f"{statistics.median(times) * 1e3:.0f} ms" for times in zip(*pairs, strict=True))
    return statistics.median(a / b for a, b in pairs), detail
