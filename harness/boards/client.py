"""Requests to a running agent. Both ends notice a silent link within its timeout."""

import contextlib
import itertools
import threading
from collections.abc import Iterator
from typing import Any, cast

from harness.agent import frames
from harness.agent.frames import Message
from harness.agent.protocol import ServerApi
from harness.boards.shell import AgentStream
from harness.errors import LinkError, MeasureError

_PINGS_A_TIMEOUT = 4


class WorkerDiedError(MeasureError):
    """The worker crashed or was killed; another may do better."""


class AgentClient:
    def __init__(self, agent: AgentStream, timeout_s: float) -> None:
        self._stream, self._reader = agent.stream, agent.reader
        self.api = cast(ServerApi, frames.Caller(self._call))
        self._timeout_s = timeout_s
        self._sending = threading.Lock()
        self._closed = threading.Event()
        self._stream.settimeout(timeout_s)
        threading.Thread(target=self._keep_pinging, daemon=True).start()

    def _call(self, request: Message) -> Any:
        payloads = request["kwargs"].get("payloads")
        if payloads is not None:
            request["kwargs"]["payloads"] = None
        self._send(frames.encode(request))
        for payload in () if payloads is None else itertools.chain(payloads, [b""]):
            self._send(frames.encode({}, payload))
        reply = self._reply()
        return self._items() if "items_follow" in reply else reply["result"]

    def _items(self) -> Iterator[Any]:
        while "item" in (reply := self._reply()):
            yield reply["item"]

    def _reply(self) -> Message:
        with self._link_errors():
            while "pong" in (reply := frames.read(self._reader)):
                pass
        if "error" in reply:
            raise (WorkerDiedError if reply["transient"] else MeasureError)(reply["error"])
        return reply

    def close(self) -> None:
        self._closed.set()

    def _send(self, data: bytes) -> None:
        with self._sending, self._link_errors():
            self._stream.sendall(data)

    def _keep_pinging(self) -> None:
        with contextlib.suppress(LinkError):
            while not self._closed.wait(self._timeout_s / _PINGS_A_TIMEOUT):
                self._send(frames.encode({"ping": True}))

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
