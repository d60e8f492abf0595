"""This machine as a target."""

import contextlib
import socket
import subprocess

from harness.workspace.target import Target


class LocalTransport:
    def __init__(self, target: Target) -> None:
        self._environment = target.environment_without_secrets()
        self._shells: list[tuple[subprocess.Popen[bytes], socket.socket]] = []

    def start_shell(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            end = theirs.fileno()
            # In its own session, Ctrl-C reaches only the controller, as it would with a board.
            shell = subprocess.Popen(
                ["sh"],
                stdin=end,
                stdout=end,
                stderr=end,
                env=self._environment,
                start_new_session=True,
            )
        self._shells.append((shell, ours))
        return ours

    def close(self) -> None:
        for shell, stream in self._shells:
            with contextlib.suppress(OSError):
                stream.shutdown(socket.SHUT_RDWR)
            stream.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                shell.wait(5)
