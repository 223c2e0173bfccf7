"""Runs inside xlatool: finds the addresses of kernels."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from xlatool_loader import Capsule, KernelError, address_of, capsules, load_module


def stages(kernel: Any) -> list[int]:
    """The address of each stage, or 0."""
    bundle = kernel if isinstance(kernel, Mapping) else {"execute": kernel}
    earlier = [bundle.get(stage) for stage in ("instantiate", "prepare", "initialize")]
    return [*(0 if stage is None else address_of(stage) for stage in earlier), address_of(bundle.get("execute"))]


def find(wanted: dict[str, Any], platform: str) -> list[int] | None:
    """A request without `capsule` asks whether a module registers a target."""
    if "capsule" in wanted:
        return stages(Capsule(**wanted).find(Path(), platform))
    module = load_module(wanted["module"], None, None)
    if hasattr(module, "initialize"):
        load_module(wanted["module"], None, "initialize")
    registered = capsules(module, "registrations", platform)
    return stages(registered[wanted["key"]]) if wanted["key"] in registered else None


def answer(requests: list[dict[str, Any]], platform: str) -> list[dict[str, object]]:
    answers: list[dict[str, object]] = []
    for wanted in requests:
        try:
            answers.append({"Ok": find(wanted, platform)})
        except KernelError as error:
            answers.append({"Err": str(error)})
        except Exception as error:  # noqa: BLE001 (a user's module may raise anything)
            answers.append({"Err": f"{wanted['module']} raised {type(error).__name__}: {error}"})
    return answers
