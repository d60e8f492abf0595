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
from typing import Callable

from harness.agent.frames import AgentError

# An abstract socket leaves no file behind, and the kernel frees it however its holder dies.
_ADDRESS = "\0edge-harness-board-lock"
_UNKNOWN_HOLDER = "another harness"


def acquire(holder: str, timeout_s: float, on_wait: Callable[[str], None]) -> None:
    """Holds the lock until this process ends. Each new holder restarts the timeout."""
    waited_for, deadline = None, 0.0
    while not _try_acquire(holder):
        with socket.socket(socket.AF_UNIX) as watch:
            current = _ask_holder(watch)
            if waited_for is None or current not in (waited_for, _UNKNOWN_HOLDER):
                waited_for, deadline = current, time.monotonic() + timeout_s
                on_wait(current)
            if time.monotonic() > deadline:
                raise AgentError(
                    f"{waited_for} still has the board after {timeout_s:g} s. "
                    "Stop that run, or raise `lock_timeout_s` in the target's file."
                )
            if current == _UNKNOWN_HOLDER:
                time.sleep(0.1)
                continue
            # Asleep until the holder ends, a waiter takes no time from its measurement.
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
