"""The server's end of the connection. It ends the process when the controller is gone."""

from __future__ import annotations

import os
import queue
import select
import signal
import threading
import time
from typing import Callable

from harness.agent import frames
from harness.agent.frames import Message
from harness.agent.protocol import SIGNS_OF_LIFE_A_TIMEOUT

_QUEUED_MESSAGES = 16  # bounds memory while files arrive faster than the disk takes them
_CLEAN_UP_LIMIT_S = 15


class Link:
    def __init__(self, on_exit: Callable[[], None]) -> None:
        self.silence_limit_s = 60.0
        self._on_exit = on_exit
        self._requests: queue.Queue[Message] = queue.Queue(_QUEUED_MESSAGES)
        self._sending = threading.Lock()
        self._ending = threading.Lock()
        self._last_pong_s = time.monotonic()
        self._output = os.fdopen(os.dup(1), "wb")
        # Nothing else may write into the stream of messages.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
        threading.Thread(target=self._listen, daemon=True).start()

    def next_request(self) -> Message:
        return self._requests.get()

    def send(self, message: Message) -> None:
        with self._sending:
            self._write(message)

    def end(self) -> None:
        """A signal may call it again in the middle. That call returns, so that the first goes on."""
        if self._ending.acquire(blocking=False):
            signal.alarm(_CLEAN_UP_LIMIT_S)
            try:
                self._on_exit()
            finally:
                os._exit(0)

    def _write(self, message: Message) -> None:
        try:
            self._output.write(frames.encode(message))
            self._output.flush()
        except OSError:
            self.end()
            threading.Event().wait()  # for the thread that is cleaning up

    def _receive(self, size: int) -> bytes:
        readable, _, _ = select.select([0], [], [], self.silence_limit_s)
        data = os.read(0, size) if readable else b""
        # Whatever arrives is answered, since on a slow link the pings wait behind an upload.
        if data and time.monotonic() - self._last_pong_s > self.silence_limit_s / SIGNS_OF_LIFE_A_TIMEOUT / 2:
            self._last_pong_s = time.monotonic()
            self._pong()
        return data

    def _listen(self) -> None:
        stream = frames.buffered(self._receive)
        try:
            while True:
                message = frames.read(stream)
                if "ping" not in message:
                    self._requests.put(message)
        except (EOFError, OSError):
            self.end()

    def _pong(self) -> None:
        # This thread is the watchdog, so it must never wait behind a stalled write.
        if self._sending.acquire(blocking=False):
            try:
                if select.select([], [self._output], [], 0)[1]:
                    self._write({"pong": True})
            finally:
                self._sending.release()
