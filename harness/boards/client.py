"""Requests to a running agent. Both ends notice a silent link within its timeout."""

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from harness.agent import frames
from harness.agent.frames import Message
from harness.boards.shell import AgentStream
from harness.errors import LinkError, MeasureError

_PINGS_A_TIMEOUT = 4


class WorkerDiedError(MeasureError):
    """The worker crashed or was killed; another may do better."""


class AgentClient:
    def __init__(self, agent: AgentStream, timeout_s: float) -> None:
        self._stream, self._reader = agent.stream, agent.reader
        self._timeout_s = timeout_s
        self._sending = threading.Lock()
        self._closed = threading.Event()
        self._stream.settimeout(timeout_s)
        threading.Thread(target=self._keep_pinging, daemon=True).start()

    def call(
        self,
        op: str,
        *,
        on_event: Callable[[Message], None] = lambda event: None,
        payloads: Iterable[bytes] = (),
        **arguments: Any,
    ) -> Any:
        self._send(frames.encode({"op": op, **arguments}))
        for payload in payloads:
            self._send(frames.encode({"op": "payload"}, payload))
        while True:
            with self._link_errors():
                message = frames.read(self._reader)
            if "result" in message:
                return message["result"]
            if "error" in message:
                raise (WorkerDiedError if message["transient"] else MeasureError)(message["error"])
            if message["event"] != "pong":
                on_event(message)

    def close(self) -> None:
        self._closed.set()

    def _send(self, data: bytes) -> None:
        with self._sending, self._link_errors():
            self._stream.sendall(data)

    def _keep_pinging(self) -> None:
        with contextlib.suppress(LinkError):
            while not self._closed.wait(self._timeout_s / _PINGS_A_TIMEOUT):
                self._send(frames.encode({"op": "ping"}))

    @contextlib.contextmanager
    def _link_errors(self) -> Iterator[None]:
        cure = "Check the board's power and network; on a phone, that Android has not stopped Termux."
        try:
            yield
        except TimeoutError:
            raise LinkError(f"The link was silent for {self._timeout_s:g} s. {cure}") from None
        except (OSError, EOFError):
            raise LinkError(f"The link was lost. {cure}") from None
        except ValueError:
            raise LinkError("Something else wrote into the link. Stop what the login scripts start.") from None
