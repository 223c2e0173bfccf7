"""Python runs this at its start. It waits for `import jax`, then installs the hook.

It imports nothing that Python has not loaded already, since the script may have a module of the same name.
"""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

HERE = os.path.dirname(os.path.abspath(__file__))
# Each command's folder. `capture` comes first, so that it records what `apply` hands to the compiler.
COMMANDS = ("capture", "apply", "port")
FOLDERS = {name: folder for name in COMMANDS if (folder := os.environ.get(f"XLATOOL_{name.upper()}"))}


def _say(command: str, message: str) -> None:
    os.write(2, f"xlatool {command}: {message}\n".encode(errors="backslashreplace"))


def _load_hook() -> ModuleType:
    from importlib import util

    spec = util.spec_from_file_location("xlatool_hook", os.path.join(HERE, "xlatool_hook", "__init__.py"))
    assert spec and spec.loader
    hook = sys.modules["xlatool_hook"] = util.module_from_spec(spec)
    spec.loader.exec_module(hook)
    hook.hide_own_frames()
    return hook


def _install() -> None:
    hook = None
    for command, folder in FOLDERS.items():
        try:
            hook = hook or _load_hook()
            getattr(hook, command)(folder)
        except Exception as error:  # noqa: BLE001 - no fault of ours may reach the script
            _say(command, f"this process runs without the hook: {error!r}")


class _JaxFinder:
    """Lets the other finders find `jax`, and runs `_install` once it is loaded."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "jax":
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.loader is None:
            return spec
        load = spec.loader.exec_module

        def load_and_install(module: ModuleType) -> None:
            load(module)
            if module.__name__ == "jax" and self in sys.meta_path:
                sys.meta_path.remove(self)
                _install()

        vars(spec.loader)["exec_module"] = load_and_install
        return spec


def _say_if_idle(pid: int) -> None:
    if os.getpid() != pid:
        return
    folder = FOLDERS.get("capture", "")
    if os.path.isdir(folder) and not any(name.startswith("module_") for name in os.listdir(folder)):
        has_problems = os.path.exists(os.path.join(folder, "problems.jsonl"))
        _say("capture", f"nothing was recorded in {folder}{'' if has_problems else ': no JAX program was compiled'}")
    if "apply" in FOLDERS and "jax" not in sys.modules:
        _say("apply", "nothing was replaced in this process: it did not import JAX")


sys.path[:] = [entry for entry in sys.path if entry != HERE]
if FOLDERS:
    if "jax" in sys.modules:
        _install()
    else:
        sys.meta_path.insert(0, _JaxFinder())
    if os.environ.get("XLATOOL_COMMAND_PID") == str(os.getpid()):
        atexit.register(_say_if_idle, os.getpid())

# The user's own `sitecustomize` takes this one's place. `site` ignores the error if there is none.
del sys.modules["sitecustomize"]
__import__("sitecustomize")
