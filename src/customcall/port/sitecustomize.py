"""Python runs this at its start, in the tests of `xlatool port`. Once JAX is imported, it starts the observer."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

HERE = __file__.rpartition("/")[0]


class _AfterJax:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "jax":
            return None
        finders = [finder for finder in sys.meta_path if finder is not self]
        spec = next((found for finder in finders if (found := finder.find_spec(name, path, target))), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_observe(module: ModuleType) -> None:
                execute(module)
                sys.path.append(HERE)
                package = __import__("xlatool_port.observer")
                sys.path.remove(HERE)
                package.observer.install()

            vars(spec.loader)["exec_module"] = execute_and_observe
        return spec


sys.path[:] = [entry for entry in sys.path if entry != HERE]
sys.meta_path.insert(0, _AfterJax())
# The user's own `sitecustomize` takes this one's place. `site` ignores the error if there is none.
del sys.modules["sitecustomize"]
__import__("sitecustomize")
