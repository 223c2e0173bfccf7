"""Answers xlatool's calls. Usage: python -c SOURCE fork|serve CONTROL_FD [FOLDER]

FOLDER holds packages that come before this Python's own. Messages on a control socket are JSON, and may carry file
descriptors. Standard output is never used, since a Python may print anything as it starts.
"""

import sys

# The working folder holds the user's files, and no modules.
sys.path[:] = [*sys.argv[3:], *filter(None, sys.path)]

import gc

# Collecting takes a tenth of the imports' time, and would disturb timings later.
gc.disable()

import _socket
import _thread
import importlib.util
import json
import mmap
import os
import select
import signal
import types

LONGEST_MESSAGE = 1 << 17
STACK_BYTES = 64 << 20
HUGE_PAGE_BYTES = 2 << 20
PR_SET_PDEATHSIG = 1


def text_of(path: str) -> str:
    """xlatool reads UTF-8, whatever the locale."""
    return os.fsencode(path).decode(errors="replace")


def folders(package: str) -> "list[str]":
    found = importlib.util.find_spec(package)
    return [text_of(folder) for folder in found.submodule_search_locations or []] if found else []


def describe() -> "dict[str, object]":
    return {
        "executable": text_of(sys.executable),
        "version": sys.version_info[:2],
        "is_free_threaded": "t" in sys.abiflags,
        "jaxlib": next(iter(folders("jaxlib")), None),
        "plugin_folders": folders("jax_plugins"),
    }


def shared_library() -> "str | None":
    import sysconfig

    get = sysconfig.get_config_var
    names = [get("INSTSONAME"), f"libpython{get('LDVERSION')}.so.1.0", f"libpython{get('LDVERSION')}.so"]
    places = [os.path.join(sys.base_prefix, "lib"), get("LIBDIR"), get("LIBPL")]
    paths = [os.path.join(place, name) for place in places if place for name in names if name and ".so" in name]
    return next(map(text_of, filter(os.path.exists, paths)), None)


def define(name: str, source: str) -> None:
    """Makes a module, unless that has been done."""
    if name not in sys.modules:
        module = sys.modules[name] = types.ModuleType(name)
        try:
            exec(compile(source, name, "exec"), vars(module))  # noqa: S102 (the source is xlatool's own)
        except BaseException:
            del sys.modules[name]
            raise


def call(path: str, keywords: "dict[str, object]", blobs: "list[object]") -> "tuple[object, memoryview]":
    """A function gives what JSON can hold, or bytes, or a pair of the two."""
    module, _, function = path.rpartition(".")
    try:
        result = getattr(sys.modules[module], function)(*blobs, **keywords)
    except BaseException as error:  # noqa: BLE001 (foreign code may raise anything)
        is_from_xla = type(error).__name__.endswith("RuntimeError")
        return {"Err": str(error) if is_from_xla else f"{type(error).__name__}: {error}"}, memoryview(b"")
    if isinstance(result, bytes):
        result = None, result
    answer, data = result if isinstance(result, tuple) else (result, b"")
    return {"Ok": answer}, memoryview(data)


def fill(connection: _socket.socket, buffer: memoryview) -> memoryview:
    rest = buffer
    while rest:
        count = connection.recv_into(rest, min(len(rest), 1 << 30), _socket.MSG_WAITALL)
        if not count:
            raise EOFError
        rest = rest[count:]
    return buffer


def receive_blob(connection: _socket.socket, size: int, is_array: bool, address: "int | None") -> object:
    if not (is_array and size):
        return bytes(fill(connection, memoryview(bytearray(size))))
    if address is not None:
        import ctypes

        return memoryview((ctypes.c_char * size).from_address(address)).toreadonly()
    # Pages are aligned, so XLA uses them in place.
    pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    if size >= HUGE_PAGE_BYTES and os.path.exists("/sys/kernel/mm/transparent_hugepage"):
        pages.madvise(mmap.MADV_HUGEPAGE)
    return fill(connection, memoryview(pages))


def answer_calls(connection: _socket.socket) -> None:
    """A call is its length, its JSON and its blobs. An answer is two lengths, its JSON and its bytes."""
    try:
        while True:
            length = int.from_bytes(fill(connection, memoryview(bytearray(8))), "little")
            path, keywords, blobs = json.loads(bytes(fill(connection, memoryview(bytearray(length)))))
            answer, data = call(path, keywords, [receive_blob(connection, **blob) for blob in blobs])
            text = json.dumps(answer).encode()
            connection.sendall(len(text).to_bytes(8, "little") + data.nbytes.to_bytes(8, "little") + text)
            if data.nbytes:
                connection.sendall(data)
    except EOFError:
        pass
    except BaseException as error:  # noqa: BLE001 (the caller would wait for ever)
        sys.excepthook(type(error), error, error.__traceback__)
        os._exit(1)


def receive(control: _socket.socket) -> "tuple[bytes, list[int]]":
    message, extras, _, _ = control.recvmsg(LONGEST_MESSAGE, _socket.CMSG_SPACE(16), _socket.MSG_CMSG_CLOEXEC)
    return message, [descriptor for _, _, data in extras for descriptor in memoryview(data).cast("i")]


def serve(control: _socket.socket) -> None:
    """Each connection has a thread, since one call may wait for another."""
    _thread.stack_size(STACK_BYTES)
    while descriptors := receive(control)[1]:
        _thread.start_new_thread(answer_calls, (_socket.socket(fileno=descriptors[0]),))


def become_child(parent: int, xla_flags: "str | None", streams: "list[int]") -> None:
    import ctypes

    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)
    for number, stream in enumerate(streams, 1):
        os.dup2(stream, number)
        os.close(stream)
    os.environ.pop("XLA_FLAGS", None)
    if xla_flags is not None:
        os.environ["XLA_FLAGS"] = xla_flags


class Child:
    """A fork that serves one worker."""

    def __init__(self, pid: int, control: _socket.socket, alive: int) -> None:
        # `alive` is a pipe that closes when the fork ends.
        self.pid, self.control, self.alive = pid, control, alive

    def end(self) -> None:
        """Tells the worker how it ended, if the worker is still there."""
        os.kill(self.pid, signal.SIGKILL)
        status = os.waitpid(self.pid, 0)[1]
        try:
            self.control.send(status.to_bytes(4, "little"))
        except OSError:
            pass
        self.close()

    def close(self) -> None:
        self.control.close()
        os.close(self.alive)


def fork_on_request(control: _socket.socket) -> None:
    """Does each request's imports here, so that later forks have them already."""
    children: list[Child] = []
    while True:
        waiting = select.poll()
        waiting.register(control, select.POLLIN)
        for child in children:
            waiting.register(child.control, select.POLLRDHUP)
            waiting.register(child.alive, select.POLLIN)
        ready = dict(waiting.poll())
        for child in [each for each in children if each.control.fileno() in ready or each.alive in ready]:
            child.end()
            children.remove(child)
        if control.fileno() not in ready:
            continue
        message, descriptors = receive(control)
        if not message:
            return
        request = json.loads(message)
        # The fork repeats these calls, and reports what fails.
        for path, keywords in request["setup"]:
            call(path, keywords, [])
        own_control, (alive, keeps_alive), parent = _socket.socket(fileno=descriptors[0]), os.pipe(), os.getpid()
        pid = os.fork()
        if pid == 0:
            control.close()
            for child in children:
                child.close()
            become_child(parent, request["xla_flags"], descriptors[1:])
            serve(own_control)
            return
        for descriptor in [keeps_alive, *descriptors[1:]]:
            os.close(descriptor)
        children.append(Child(pid, own_control, alive))


def main(role: str, descriptor: int) -> None:
    control = _socket.socket(fileno=os.dup(descriptor))
    if role == "serve":
        # The process is a worker, which Ctrl-C ends at once.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.close(descriptor)
        serve(control)
    else:
        # xlatool decides what Ctrl-C ends, and takes this process with it.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        os.dup2(os.open(os.devnull, os.O_RDONLY), descriptor)
        control.send(json.dumps(describe()).encode())
        fork_on_request(control)
    os._exit(0)


main(sys.argv[1], int(sys.argv[2]))
