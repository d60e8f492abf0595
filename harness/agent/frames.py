"""Messages on a byte stream: a JSON line, then `payload_bytes` raw bytes where it names any."""

from __future__ import annotations

import io
import json
from typing import IO, Any, Callable

Message = dict[str, Any]


class AgentError(Exception):
    """A failure on the target, worded for the user."""

    def __init__(self, message: str, *, transient: bool = False) -> None:
        super().__init__(message)
        self.transient = transient


def encode(message: Message, payload: bytes = b"") -> bytes:
    if payload:
        message = {**message, "payload_bytes": len(payload)}
    return json.dumps(message, default=_plain).encode() + b"\n" + payload


class Caller:
    """Turns each method call into a request. It is cast to the far end's interface in protocol.py."""

    def __init__(self, ask: Callable[[Message], Any]) -> None:
        self._ask = ask

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *args, **kwargs: self._ask({"method": method, "args": args, "kwargs": kwargs})


def dispatch(receiver: object, request: Message) -> Any:
    return getattr(receiver, request["method"])(*request["args"], **request["kwargs"])


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def read(stream: IO[bytes]) -> Message:
    """Raises EOFError when the stream ends, even in the middle of a message."""
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    message: Message = json.loads(line)
    if "payload_bytes" in message:
        message["payload"] = stream.read(message["payload_bytes"])
        if len(message["payload"]) < message["payload_bytes"]:
            raise EOFError
    return message


class _Received(io.RawIOBase):
    def __init__(self, receive: Callable[[int], bytes]) -> None:
        self._receive = receive

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._receive(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def buffered(receive: Callable[[int], bytes]) -> IO[bytes]:
    """A stream over a `recv`-like function, which is where the caller puts its deadline."""
    return io.BufferedReader(_Received(receive), 1 << 16)
