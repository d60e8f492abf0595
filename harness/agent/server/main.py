"""The long-lived process on a target: holds its lock, keeps its store, and directs the workers."""

from __future__ import annotations

import errno
import os
import shutil
import signal
from collections.abc import Iterator
from typing import Any, Callable

from harness.agent import affinity
from harness.agent.frames import AgentError, Message
from harness.agent.job import Job
from harness.agent.server import cpus, lock, measuring, pairing
from harness.agent.server.device import describe_device
from harness.agent.server.link import Link
from harness.agent.server.sensors import Sensors
from harness.agent.server.store import Store
from harness.agent.server.watch import Watch
from harness.agent.server.worker_process import Launcher
from harness.agent.system import command_output

_CHECK_TIMEOUT_S = 60


def serve(store_root: str, agent_dir: str) -> None:
    Server(Store(store_root), agent_dir).serve()


class Server:
    """A request names a `do_` method. It is answered by any events, then a result or an error."""

    _launcher: Launcher
    _watch: Watch

    def __init__(self, store: Store, agent_dir: str) -> None:
        self._store = store
        self._agent_dir = agent_dir
        self._on_exit: list[Callable[[], object]] = [store.discard_incoming]
        self._link = Link(self._clean_up)

    def serve(self) -> None:
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: self._link.end())
        while True:
            request = self._link.next_request()
            try:
                result = getattr(self, "do_" + request.pop("op"))(**request)
                self._link.send({"result": result})
            except AgentError as error:
                self._link.send({"error": str(error), "transient": error.transient})
            except Exception as error:
                self._link.send({"error": self._explain(error), "transient": False})

    def do_open(
        self,
        holder: str,
        python: str,
        core: str | int,
        lock_timeout_s: float,
        link_timeout_s: float,
        keep_awake: bool,
    ) -> Message:
        self._link.silence_limit_s = link_timeout_s
        lock.acquire(holder, lock_timeout_s, lambda other: self._link.send({"event": "waiting", "holder": other}))
        self._store.open()
        self._stay_awake(keep_awake)
        cores, allowed = cpus.read_cores(), affinity.allowed_cores()
        chosen, withheld = cpus.choose_core(core, cores, allowed) if allowed else (None, [])
        if allowed and len(allowed) > 1:
            affinity.pin({number for number in allowed if number != chosen})
        device = describe_device(cores, chosen)
        python = os.path.abspath(os.path.expanduser(python)) if "/" in python else python
        self._launcher = Launcher(python, self._agent_dir, self._store.files_dir, chosen)
        self._on_exit.insert(0, self._launcher.kill_all)
        sensors = Sensors(chosen)
        # A PC's turbo and a VM's neighbours move the probe all the time; it is for boards and phones.
        is_board = device["architecture"].startswith("a") and not (device["emulated"] or device["virtual"])
        use_probe = is_board and chosen is not None and not sensors.has_firmware_flags
        self._watch = Watch(sensors, use_probe=use_probe)
        return {
            "device": device,
            "withheld_cores": withheld,
            "reading": sensors.read(),
            "free_disk_mb": shutil.disk_usage(self._store.root).free // 10**6,
            "runtimes": os.listdir(self._store.runtime_dir("")),
        }

    def do_use_runtime(self, name: str | None, module: str | None) -> Message:
        """Selects an installed runtime, or the Python's own, and proves it on a tiny model."""
        self._launcher.runtime_dir = self._store.runtime_dir(name) if name else None
        self._launcher.runtime_module = module
        with self._launcher.start({"op": "check"}, _CHECK_TIMEOUT_S) as worker:
            if name:
                os.utime(self._store.runtime_dir(name))
            return worker.facts

    def do_make_room(self, files: dict[str, int], limit_bytes: int) -> list[str]:
        """The keys among `files` (key to size) that must be sent."""
        missing = self._store.missing(list(files))
        in_use = {
            *files,
            os.path.basename(self._agent_dir),
            os.path.basename(self._launcher.runtime_dir or ""),
        }
        self._store.prune(limit_bytes - sum(files[key] for key in missing), in_use)
        return missing

    def do_put(self, files: list[tuple[str, int]]) -> None:
        """The files' bytes follow, joined and cut into payloads. An empty one ends them."""
        unread = memoryview(b"")
        ended = False

        def take(size: int) -> Iterator[memoryview]:
            nonlocal unread, ended
            while size and not ended:
                if not unread:
                    unread = memoryview(self._link.next_request().get("payload", b""))
                    ended = not unread
                chunk, unread = unread[:size], unread[size:]
                size -= len(chunk)
                yield chunk

        try:
            for key, size in files:
                self._store.put(key, take(size))
        except Exception:
            self._store.open()  # discards the partial file
            raise
        finally:
            while not ended:
                ended = "payload" not in self._link.next_request()

    def do_install(self, name: str, wheels: list[str]) -> None:
        self._store.install_wheels(name, wheels)

    def do_clean(self) -> int:
        return self._store.remove_all()

    def do_measure(self, job: Job, first_source: int, count: int, cooldown_s: float, max_s: float | None) -> None:
        self._report(measuring.measure(self._launcher, self._watch, job, first_source, count, cooldown_s, max_s))

    def do_sustain(self, job: Job, seconds: float) -> None:
        self._report(measuring.sustain(self._launcher, self._watch, job, seconds))

    def do_trial(self, job: Job, seconds: float) -> Message:
        return measuring.trial(self._launcher, self._watch, job, seconds)

    def do_predict(self, job: Job, first_source: int) -> None:
        self._report(measuring.predict(self._launcher, job, first_source))

    def do_sample_outputs(self, requests: list[Message]) -> list[Message]:
        return measuring.sample_outputs(self._launcher, requests)

    def do_fit_together(self, jobs: list[Job], model_mb: list[float], limit_mb: float | None) -> bool:
        return pairing.fit_together(self._launcher, jobs, model_mb, limit_mb)

    def do_round(self, together: bool, **request: Any) -> Message:
        one_round = pairing.Round(self._launcher, self._watch, request)
        return one_round.together() if together else one_round.apart()

    def _report(self, events: Iterator[Message]) -> None:
        for event in events:
            self._link.send(event)

    def _stay_awake(self, keep_awake: bool) -> None:
        if shutil.which("termux-wake-lock"):
            command_output("termux-wake-lock")
            if not keep_awake:
                self._on_exit.append(lambda: command_output("termux-wake-unlock"))

    def _clean_up(self) -> None:
        for action in self._on_exit:
            action()

    def _explain(self, error: Exception) -> str:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return f"The disk that holds {self._store.root} is full. Free some space, or set another `workdir`."
        return f"{type(error).__name__}: {error}"
