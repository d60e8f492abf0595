"""One measurement at a time on a machine, whatever the user, work folder or address."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator

from harness.agent.frames import AgentError

# An abstract socket leaves no file behind, and the kernel frees it however its holder dies.
# The quick tests name a lock of their own, so that they neither wait for a measurement nor hold one up.
_ADDRESS = "\0" + os.environ.get("HARNESS_LOCK_NAME", "edge-harness-board-lock")
_UNKNOWN_HOLDER = "another harness"


def acquire(holder: str, timeout_s: float) -> Iterator[str]:
    """Holds the lock until this process ends. Yields each holder that it waits for, which restarts the timeout."""
    waited_for, deadline = None, 0.0
    while not _try_acquire(holder):
        with socket.socket(socket.AF_UNIX) as watch:
            current = _ask_holder(watch)
            if waited_for is None or current not in (waited_for, _UNKNOWN_HOLDER):
                waited_for, deadline = current, time.monotonic() + timeout_s
                yield current
            if time.monotonic() > deadline:
                raise AgentError(
                    f"{waited_for} still has the board after {timeout_s:g} s. "
                    "Stop that run, or raise `lock_timeout_s` in the target's file."
                )
            if current == _UNKNOWN_HOLDER:
                time.sleep(0.1)
                continue
            # Block on the socket: polling would take CPU time from the holder's measurement.
            watch.settimeout(max(deadline - time.monotonic(), 0.01))
            with contextlib.suppress(OSError):
                watch.recv(1)


def _try_acquire(holder: str) -> bool:
    if sys.platform == "darwin":  # no abstract sockets
        descriptor = os.open("/tmp", os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        return True
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(_ADDRESS)
    except OSError as error:
        listener.close()
        if error.errno == errno.EADDRINUSE:
            return False
        raise
    listener.listen(128)
    threading.Thread(target=_tell_waiters, args=(listener, holder), daemon=True).start()
    return True


def _tell_waiters(listener: socket.socket, holder: str) -> None:
    waiters = []
    while True:
        waiter, _ = listener.accept()
        waiters.append(waiter)
        with contextlib.suppress(OSError):
            waiter.sendall(holder.encode())


def _ask_holder(watch: socket.socket) -> str:
    watch.settimeout(2)
    try:
        watch.connect(_ADDRESS)
        return watch.recv(300).decode(errors="replace") or _UNKNOWN_HOLDER
    except OSError:
        return _UNKNOWN_HOLDER
