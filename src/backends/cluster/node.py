"""This process in XLA's coordination service, which jaxlib serves."""

from __future__ import annotations

import os
import threading
import time
from typing import Any

import xlatool_releases as releases

FOR_EVER_MS = 7 * 24 * 3600 * 1000
# Below gRPC's usual limit on a message, also as hexadecimal text.
CHUNK_BYTES = 1 << 20
# Its value is the first failure, or empty once all went well.
VERDICT = "xlatool/verdict"
# How long the coordinator stays after a failure, so that the others hear of it.
LINGER_SECONDS = 1


class Membership:
    service: Any = None
    client: Any = None
    node = 0
    nodes = 1
    loopback: str | None = None
    has_failed = False


own = Membership()


def join(address: str, nodes: int, node: int, loopback: str | None, patience: int, silence: int, sign: str) -> None:
    xla, heartbeat = releases.xla, releases.heartbeat(silence)
    own.node, own.nodes, own.loopback = node, nodes, loopback
    if node == 0:
        own.service = xla.get_distributed_runtime_service(
            address, nodes, cluster_register_timeout=patience, **heartbeat
        )
    # The service gives up first, since it knows who is missing.
    own.client = xla.get_distributed_runtime_client(
        address, node, init_timeout=patience + 2, shutdown_on_destruction=False, **heartbeat
    )
    own.client.connect()
    threading.Thread(target=_await_verdict, args=[sign], daemon=True).start()


def _await_verdict(sign: str) -> None:
    verdict = own.client.blocking_key_value_get(VERDICT, FOR_EVER_MS)
    if verdict and not own.has_failed:
        os.write(2, f"\n{sign}{verdict}\n".encode())
        time.sleep(LINGER_SECONDS if own.service else 0)
        os._exit(1)


def cpu_options() -> dict[str, object]:
    """What makes a CPU client one of many."""
    # Gloo reports each connection on standard output, and that belongs in the log.
    os.dup2(2, 1)
    gloo = releases.xla.make_gloo_tcp_collectives(own.client, hostname=own.loopback)
    return {"distributed_client": own.client, "node_id": own.node, "num_nodes": own.nodes, "collectives": gloo}


def put(value: bytes, key: str) -> None:
    releases.store(own.client, key, value)


def get(key: str, milliseconds: int = FOR_EVER_MS) -> bytes:
    return bytes(releases.stored(own.client, key, milliseconds))


def send(value: bytes, key: str) -> None:
    starts = range(0, len(value), CHUNK_BYTES)
    for index, start in enumerate(starts):
        put(value[start : start + CHUNK_BYTES], f"xlatool/{key}/{index}")
    put(str(len(starts)).encode(), f"xlatool/{key}/chunks")


def receive(key: str) -> bytes:
    return b"".join(get(f"xlatool/{key}/{index}") for index in range(int(get(f"xlatool/{key}/chunks"))))


def fail(message: str) -> None:
    own.has_failed = True
    try:
        own.client.key_value_set(VERDICT, message)
    finally:
        time.sleep(LINGER_SECONDS if own.service else 0)


def leave() -> None:
    own.client.wait_at_barrier("xlatool/done", FOR_EVER_MS)
    if own.service:
        own.client.key_value_set(VERDICT, "")
    own.client.shutdown()
    if own.service:
        own.service.shutdown()
