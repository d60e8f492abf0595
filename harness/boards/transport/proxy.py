"""A ProxyCommand, run through the user's shell as ssh runs it."""

import contextlib
import os
import socket
import subprocess
import tempfile


class Proxy:
    def __init__(self, command: str, environment: dict[str, str]) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._link, theirs = socket.socketpair()
        with theirs:
            argv, end = [os.environ.get("SHELL") or "/bin/sh", "-c", f"exec {command}"], theirs.fileno()
            self._process = subprocess.Popen(argv, stdin=end, stdout=end, stderr=self._errors, env=environment)

    def link(self, timeout_s: float, *, is_passed: bool) -> socket.socket:
        """With ProxyUseFdpass, the command hands over a socket of its own."""
        self._link.settimeout(timeout_s)
        if not is_passed:
            return self._link
        if not (descriptors := socket.recv_fds(self._link, 1, 1)[1]):
            raise EOFError
        return socket.socket(fileno=descriptors[0])

    def last_words(self) -> str:
        size = os.fstat(self._errors.fileno()).st_size
        return " ".join(os.pread(self._errors.fileno(), 300, max(size - 300, 0)).decode(errors="replace").split())

    def close(self) -> None:
        self._link.close()
        self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self._process.kill()
