"""gRPC with the kubelet. Its messages hold only strings and other messages, so they need no generated code."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc

# It takes the request and gRPC's context.
Method = Callable[[bytes, Any], Any]


def field(number: int, *values: str | bytes) -> bytes:
    """Encode a field, once for each value. Fields are joined by adding them."""
    encoded = (value.encode() if isinstance(value, str) else value for value in values)
    return b"".join(_varint(number << 3 | 2) + _varint(len(data)) + data for data in encoded)


def fields(message: bytes) -> dict[int, list[bytes]]:
    found = defaultdict(list)
    stream = iter(message)
    for tag in stream:
        length = shift = 0
        for byte in stream:
            length |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                break
        found[tag >> 3].append(bytes(next(stream) for __ in range(length)))
    return found


@contextlib.contextmanager
def serving(socket: Path, service: str, methods: Mapping[str, Method]) -> Iterator[None]:
    handlers = {
        name: (grpc.unary_stream_rpc_method_handler if "Watch" in name else grpc.unary_unary_rpc_method_handler)(method)
        for name, method in methods.items()
    }
    server = grpc.server(ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler(service, handlers)])
    socket.parent.mkdir(parents=True, exist_ok=True)
    server.add_insecure_port(f"unix:{socket}")
    server.start()
    try:
        yield
    finally:
        server.stop(None).wait(2)


def call(socket: Path, method: str, request: bytes) -> None:
    options = [("grpc.default_authority", "localhost"), ("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(f"unix:{socket}", options) as channel:
        channel.unary_unary(method)(request, timeout=5)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
