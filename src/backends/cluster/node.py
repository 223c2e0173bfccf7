"""This process in XLA's coordination service, which jaxlib serves."""

from __future__ import annotations

import os
import socket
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
    # The address by which the other nodes reach this one.
    host = ""
    has_failed = False


own = Membership()


def serve(host: str, nodes: int, patience: int, silence: int) -> int:
    """Starts the service on a free port, and gives the port."""
    family, written = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    # While this socket is bound, the system offers its port to nobody else.
    with socket.socket(family) as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind((host, 0))
        port: int = reserved.getsockname()[1]
        own.service = releases.xla.get_distributed_runtime_service(
            f"{written}:{port}", nodes, cluster_register_timeout=patience, **releases.heartbeat(silence)
        )
    return port


def join(service: str, nodes: int, node: int, host: str, patience: int, silence: int, sign: str) -> None:
    own.node, own.nodes, own.host = node, nodes, host
    # The service gives up first, since it knows who is missing.
    own.client = releases.xla.get_distributed_runtime_client(
        service, node, init_timeout=patience + 2, shutdown_on_destruction=False, **releases.heartbeat(silence)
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
    gloo = releases.xla.make_gloo_tcp_collectives(own.client, hostname=own.host)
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
