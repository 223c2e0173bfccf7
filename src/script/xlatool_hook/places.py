"""Which lines are the user's."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterable, Iterator
from types import FrameType

import jax

_JAX = os.path.dirname(jax.__file__) + os.sep
_HOOK = os.path.dirname(__file__) + os.sep
_STANDARD = os.path.dirname(os.__file__) + os.sep


def is_in_jax(file: str) -> bool:
    return file.startswith(_JAX)


@functools.cache
def _is_plumbing(file: str) -> bool:
    is_standard = file.startswith((_STANDARD, "<frozen ")) and not _is_installed(file)
    return is_standard or file.startswith((_JAX, _HOOK))


def _is_installed(file: str) -> bool:
    return f"{os.sep}site-packages{os.sep}" in file or f"{os.sep}dist-packages{os.sep}" in file


def is_users(file: str) -> bool:
    return not _is_plumbing(file) and not _is_installed(file)


def users_line(lines: Iterable[tuple[str, int]]) -> str | None:
    """The innermost line outside site-packages, else the innermost outside JAX."""
    outside = [(file, line) for file, line in lines if not _is_plumbing(file)]
    found = [each for each in outside if is_users(each[0])] or outside
    return "{}:{}".format(*found[0]) if found else None


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def calling_line() -> str | None:
    return users_line((frame.f_code.co_filename, frame.f_lineno) for frame in _stack())


def frames_in_jax() -> Iterator[FrameType]:
    """From here out to the code that called JAX."""
    for frame in _stack():
        if not _is_plumbing(frame.f_code.co_filename):
            return
        if is_in_jax(frame.f_code.co_filename):
            yield frame
