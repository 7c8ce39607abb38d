"""Just enough gRPC for one call over a unix socket: HTTP/2 framing (RFC 9113) and protobuf's wire format."""

from __future__ import annotations

import socket
import struct
import time
from collections.abc import Iterator

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RST_STREAM, _SETTINGS, _PING, _GOAWAY, _WINDOW_UPDATE = 0, 1, 3, 4, 6, 7, 8
_END_STREAM, _ACK, _END_HEADERS, _PADDED = 0x1, 0x1, 0x4, 0x8
_INITIAL_WINDOW_SIZE = 4
_STREAM = 1
# containerd's own limit on a message. Granting it all at the start spares us flow control.
_MAX_REPLY = 16 * 1024 * 1024

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class ProtocolError(Exception):
    """The peer does not speak gRPC, or broke off."""


def call(connection: socket.socket, method: str, request: bytes, deadline: float) -> bytes | None:
    """The reply to a unary call, or None if the server declined it. `deadline` is on the monotonic clock.

    The reason for declining is in compressed headers, which are not worth a Huffman decoder.
    """
    headers = {
        ":method": "POST",
        ":scheme": "http",
        ":path": method,
        ":authority": "localhost",
        "content-type": "application/grpc",
        "te": "trailers",
    }
    block = b"".join(b"\0" + _literal(name) + _literal(value) for name, value in headers.items())
    connection.sendall(
        _PREFACE
        + _frame(_SETTINGS, 0, 0, struct.pack(">HI", _INITIAL_WINDOW_SIZE, _MAX_REPLY))
        + _frame(_WINDOW_UPDATE, 0, 0, struct.pack(">I", _MAX_REPLY))
        + _frame(_HEADERS, _END_HEADERS, _STREAM, block)
        + _frame(_DATA, _END_STREAM, _STREAM, struct.pack(">BI", 0, len(request)) + request)
    )
    body = _receive_body(connection, deadline)
    if not body:
        return None
    if body[:5] != struct.pack(">BI", 0, max(len(body) - 5, 0)):
        raise ProtocolError("the reply is not one whole gRPC message")
    return body[5:]


def fields(message: bytes, number: int) -> list[bytes]:
    """The strings or messages in field `number`."""
    return [value for found, value in _decode(message) if found == number and isinstance(value, bytes)]


def flag(message: bytes, number: int) -> bool:
    return (number, 1) in _decode(message)


def _receive_body(connection: socket.socket, deadline: float) -> bytes:
    body = bytearray()
    while len(body) <= _MAX_REPLY:
        size, kind, flags, stream = struct.unpack(">3sBBI", _receive(connection, 9, deadline))
        payload = _receive(connection, int.from_bytes(size, "big"), deadline)
        if kind in (_RST_STREAM, _GOAWAY):
            raise ProtocolError("the server broke off the call")
        if kind in (_SETTINGS, _PING) and not flags & _ACK:
            connection.sendall(_frame(kind, _ACK, 0, payload if kind == _PING else b""))
        if kind == _DATA and payload:
            body += payload[1 : len(payload) - payload[0]] if flags & _PADDED else payload
        if kind in (_DATA, _HEADERS) and stream == _STREAM and flags & _END_STREAM:
            return bytes(body)
    raise ProtocolError("the reply is too long")


def _receive(connection: socket.socket, size: int, deadline: float) -> bytes:
    data = bytearray()
    while len(data) < size:
        remaining = deadline - time.monotonic()
        if remaining <= 0:
            raise TimeoutError("timed out")
        connection.settimeout(remaining)
        chunk = connection.recv(size - len(data))
        if not chunk:
            raise ProtocolError("the server closed the connection")
        data += chunk
    return bytes(data)


def _frame(kind: int, flags: int, stream: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def _literal(text: str) -> bytes:
    """An uncompressed HPACK string of under 127 bytes."""
    return bytes([len(text)]) + text.encode()


def _decode(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    position = 0
    while position < len(message):
        tag, position = _varint(message, position)
        number, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            value, position = _varint(message, position)
            yield number, value
        elif wire_type == _LENGTH_DELIMITED:
            size, position = _varint(message, position)
            yield number, message[position : position + size]
            position += size
        elif wire_type in _FIXED_SIZES:
            position += _FIXED_SIZES[wire_type]
        else:
            raise ProtocolError("the reply is not protobuf")


def _varint(message: bytes, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << (7 * index)
        if byte < 0x80:
            return value, start + index + 1
    raise ProtocolError("the reply is not protobuf")
