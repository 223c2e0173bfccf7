"""Writes into the capture folder, which all of the command's processes share.

Invariant: a file appears whole or not at all, so a kill leaves a folder that can be read.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import mmap
import os
import struct
import threading
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

# The number of modules, and the bytes of all arrays and of the arrays of eager ops.
LEDGER = struct.Struct("<3Q")
COUNTERS_PER_FILE = 512
# Setting a model up op by op must leave room for its training step.
EAGER_SHARE = 0.25


class NoRoomError(Exception):
    """Its text completes "the arrays are missing: ..."."""


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class Folder:
    def __init__(self, path: str) -> None:
        self.path = path
        with open(os.path.join(path, "capture.json"), encoding="utf-8") as file:
            settings = json.load(file)
        self.keeps_arrays: bool = settings["arrays"]
        self.on_nan: bool = settings["on_nan"]
        self.max_bytes: int = settings["max_bytes"]
        self._reported: set[str] = set()
        self._start_process()
        os.register_at_fork(after_in_child=self._start_process)

    def _start_process(self) -> None:
        self._lock = threading.Lock()
        self._free_counters: list[tuple[str, memoryview, int]] = []

    def report(self, problem: str) -> None:
        """Says it once, on standard error and in the capture."""
        if problem in self._reported:
            return
        self._reported.add(problem)
        with contextlib.suppress(OSError):
            os.write(2, f"xlatool capture: {problem}\n".encode(errors="backslashreplace"))
        path = os.path.join(self.path, "problems.jsonl")
        with contextlib.suppress(OSError), open(path, "ab", buffering=0, opener=_private) as file:
            file.write(f"{json.dumps(problem)}\n".encode())

    @contextlib.contextmanager
    def guard(self, consequence: str) -> Iterator[None]:
        """No fault of ours reaches the script."""
        try:
            yield
        except Exception as error:  # noqa: BLE001
            reason = error.strerror if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
            self.report(f"{consequence} ({' '.join(str(reason).split())[:300]})")

    @contextlib.contextmanager
    def _ledger(self) -> Iterator[list[int]]:
        with self._lock:
            file = _private(os.path.join(self.path, "ledger"), os.O_RDWR | os.O_CREAT)
            try:
                fcntl.lockf(file, fcntl.LOCK_EX)
                entries = list(LEDGER.unpack(os.pread(file, LEDGER.size, 0).ljust(LEDGER.size, b"\0")))
                yield entries
                os.pwrite(file, LEDGER.pack(*entries), 0)
            finally:
                os.close(file)

    def new_module(self, name: str) -> str:
        """Makes its folder, and gives the name of that folder."""
        with self._ledger() as entries:
            number = entries[0]
            entries[0] += 1
        safe = "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in name[:150])
        stem = f"module_{number:04}.{safe}"
        os.mkdir(os.path.join(self.path, stem), 0o700)
        return stem

    def new_counter(self) -> tuple[str, memoryview, int]:
        """A file's name, its integers and an index. The file is mapped, so a count survives a kill."""
        with self._lock:
            if not self._free_counters:
                name = os.urandom(8).hex()
                self.write(f"calls/{name}", bytes(8 * COUNTERS_PER_FILE))
                with open(os.path.join(self.path, "calls", name), "r+b") as file:
                    counts = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")
                self._free_counters = [(name, counts, index) for index in reversed(range(COUNTERS_PER_FILE))]
            return self._free_counters.pop()

    @contextlib.contextmanager
    def _replacing(self, name: str) -> Iterator[IO[bytes]]:
        partial = os.path.join(self.path, f".partial-{os.urandom(8).hex()}")
        try:
            with open(partial, "wb", opener=_private) as file:
                yield file
            os.replace(partial, os.path.join(self.path, name))
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(partial)

    def write(self, name: str, content: bytes) -> None:
        with self._replacing(name) as file:
            file.write(content)

    def check_size(self, size: int, is_eager: bool) -> None:
        if not self.keeps_arrays:
            raise NoRoomError("--no-arrays left them out")
        if is_eager and size > self.max_bytes * EAGER_SHARE:
            raise NoRoomError("eager ops have used their quarter of --max-size")
        if size > self.max_bytes:
            raise NoRoomError("they would exceed --max-size")

    def reserve(self, size: int, is_eager: bool) -> None:
        disk = os.statvfs(self.path)
        if 2 * size > disk.f_bavail * disk.f_frsize:
            raise NoRoomError("they would take more than half of the free space on the disk")
        with self._ledger() as entries:
            entries[1] += size
            entries[2] += size if is_eager else 0
            self.check_size(entries[2], is_eager)
            self.check_size(entries[1], is_eager=False)

    def store(self, arrays: Sequence[np.ndarray[Any, Any] | None], is_eager: bool) -> list[str | None]:
        """Stores all or none, each under the digest of its content."""
        digests = [None if array is None else _digest(array) for array in arrays]
        named = {f"arrays/{digest}.npy": array for digest, array in zip(digests, arrays) if array is not None}
        new = {name: array for name, array in named.items() if not os.path.exists(os.path.join(self.path, name))}
        self.reserve(sum(array.nbytes for array in new.values()), is_eager)
        for name, array in new.items():
            is_numpys = array.dtype.type.__module__ == "numpy"
            with self._replacing(name) as file:
                np.save(file, array if is_numpys else array.view(f"V{array.itemsize}"), allow_pickle=False)
        return digests


def _digest(array: np.ndarray[Any, Any]) -> str:
    digest = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
    digest.update(array.ravel().view(np.uint8).data)
    return digest.hexdigest()[:32]
