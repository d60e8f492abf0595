"""Starts a shell on a target and streams bytes to and from it. Nothing above knows if that is over SSH."""

from typing import Protocol

from harness.observer import Asker
from harness.workspace.target import Target


class Stream(Protocol):
    """A shell's stdin, and its stdout and stderr as one. Raises TimeoutError or another OSError."""

    def recv(self, size: int, /) -> bytes: ...
    def send(self, data: bytes, /) -> int: ...
    def sendall(self, data: bytes, /) -> None: ...
    def settimeout(self, seconds: float, /) -> None: ...
    def close(self) -> None: ...


class Transport(Protocol):
    def start_shell(self) -> Stream: ...
    def close(self) -> None: ...


def connect(target: Target, asker: Asker | None) -> Transport:
    """`asker` is None where nobody can be asked."""
    if target.host is None:
        from harness.boards.transport.local import LocalTransport

        return LocalTransport(target)
    from harness.boards.transport.ssh import SshTransport

    return SshTransport(target, asker)
