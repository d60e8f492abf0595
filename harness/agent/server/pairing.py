"""One round of a gate: two fresh processes take turns on one core, input by input."""

from __future__ import annotations

import contextlib
import time

from harness.agent.frames import Message
from harness.agent.job import BACKGROUND_STAGE, Job
from harness.agent.server.measuring import loaded_worker
from harness.agent.server.watch import Watch
from harness.agent.server.worker_process import Launcher, WorkerProcess
from harness.agent.system import read_mb

_MIN_ROUND_S = 0.3
_MAX_PAIRS = 600
_MEMORY_MARGIN = 1.2


class Round:
    def __init__(self, launcher: Launcher, watch: Watch, request: Message) -> None:
        self._launcher = launcher
        self._watch = watch
        self._jobs: list[Job] = request["jobs"]
        self._first_source: int = request["first_source"]
        self._max_s: float = request["max_s"]
        self._long_lived_pairs: int | None = request["long_lived_pairs"]
        self._sides = [0, 1] if request["number"] % 2 == 0 else [1, 0]
        self._source_count = len(self._jobs[0]["sources"])
        self._turns: list[list[Message]] = [[], []]
        self._facts: list[Message] = [{}, {}]

    def together(self) -> Message:
        with contextlib.ExitStack() as stack:
            workers = {side: stack.enter_context(self._worker(side)) for side in self._sides}
            self._watch.begin(workers[0])
            start_s, pairs = time.monotonic(), 0
            while not self._is_complete(pairs, time.monotonic() - start_s):
                # AB, BA, AB...; and each input meets both orders in turn.
                flipped = sum(divmod(pairs, self._source_count)) % 2
                for side in reversed(self._sides) if flipped else self._sides:
                    self._time(workers[side], side, pairs)
                pairs += 1
            for side, worker in workers.items():
                self._finish(worker, side)
        return self._result()

    def apart(self) -> Message:
        """One process after the other, for sides that do not fit in memory together."""
        pairs = 0
        for side in self._sides:
            with self._worker(side) as worker:
                self._watch.begin(worker)
                start_s, done = time.monotonic(), 0
                while done < pairs if pairs else not self._is_complete(done, 2 * (time.monotonic() - start_s)):
                    self._time(worker, side, done)
                    done += 1
                pairs = done
                self._finish(worker, side)
        return self._result()

    def _worker(self, side: int) -> contextlib.AbstractContextManager[WorkerProcess]:
        return loaded_worker(self._launcher, self._jobs[side], self._first_source, own_time=True)

    def _is_complete(self, pairs: int, elapsed_s: float) -> bool:
        """Whole passes over the inputs, unless the model is too slow for that."""
        if pairs == 0 or pairs % 2:
            return False
        if self._long_lived_pairs:
            return pairs >= self._long_lived_pairs or elapsed_s >= self._max_s
        whole_passes = pairs % self._source_count == 0
        return elapsed_s >= self._max_s or (whole_passes and (elapsed_s >= _MIN_ROUND_S or pairs >= _MAX_PAIRS))

    def _source(self, pair: int) -> int:
        return (self._first_source + pair) % self._source_count

    def _time(self, worker: WorkerProcess, side: int, pair: int) -> None:
        turn = worker.ask({"op": "turn", "source": self._source(pair)})
        # What a pipeline's helpers do while the other side has its turn would hold up its next input in real use.
        # Before the first turn, it is the end of loading.
        if (background_ns := turn.pop("background_ns")) and pair:
            turn["stages_ns"][BACKGROUND_STAGE] = turn["stages_ns"].get(BACKGROUND_STAGE, 0) + background_ns
        self._turns[side].append(turn)

    def _finish(self, worker: WorkerProcess, side: int) -> None:
        state = worker.ask({"op": "state"})
        self._facts[side] = {**worker.facts, **state, **self._watch.assess(worker, state)}

    def _result(self) -> Message:
        # Heat and neighbours hit both sides alike. Only a lost pin parts them.
        pinned = all(facts["pinned"] for facts in self._facts)
        return {
            "sources": [self._source(pair) for pair in range(len(self._turns[0]))],
            "turns": self._turns,
            "facts": self._facts,
            "spoiled": "" if pinned else "unpinned",
        }


def fit_together(launcher: Launcher, jobs: list[Job], model_mb: list[float], limit_mb: float | None) -> bool:
    """Loads each side alone to see its peak, unless the files are so small that there is no doubt."""
    known = [mb for mb in (limit_mb, read_mb("/proc/meminfo", "MemAvailable")) if mb]
    if not known or min(known) > 2000 + 20 * sum(model_mb):
        return True
    needed_mb = 0.0
    for job in jobs:
        with loaded_worker(launcher, job, 0) as worker:
            needed_mb += worker.facts["peak_rss_mb"] or 0
    return needed_mb * _MEMORY_MARGIN < min(known)
