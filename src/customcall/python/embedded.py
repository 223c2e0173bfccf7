"""Runs inside xlatool: finds the addresses of kernels."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from xlatool_loader import Capsule, KernelError, address_of, capsules, load_module


def find(wanted: dict[str, Any], platform: str) -> int | None:
    """A request without `capsule` asks whether a module registers a target."""
    if "capsule" in wanted:
        return Capsule(**wanted).load(Path(), platform)
    module = load_module(wanted["module"], None, None)
    if hasattr(module, "initialize"):
        load_module(wanted["module"], None, "initialize")
    registered = capsules(module, "registrations", platform)
    return address_of(registered[wanted["key"]]) if wanted["key"] in registered else None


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
