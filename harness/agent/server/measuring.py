"""What the server does with its workers. It reports between blocks, never inside a timing."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterator
from typing import Any

from harness.agent.frames import AgentError, Message
from harness.agent.job import Job
from harness.agent.server.watch import Watch
from harness.agent.server.worker_process import Launcher, WorkerProcess

BLOCK_S = 0.5
_NEIGHBOUR_WAIT_S = 10.0  # heat takes long to pass; a neighbour that stays this long is there to stay
_SUSTAINED_SAMPLES_A_BLOCK = 100  # bounds what a tiny model stores in a long run
HEATING = "heating"


def loaded_worker(
    launcher: Launcher,
    job: Job,
    first_source: int,
    *,
    warm_up: bool = True,
    with_series: bool = False,
    own_time: bool = False,
) -> contextlib.AbstractContextManager[WorkerProcess]:
    request = {"op": "load", "job": job, "first_source": first_source % len(job["sources"])}
    request.update(warm_up=warm_up, own_time=own_time)
    return launcher.start(request, job["timeout_s"], with_series=with_series)


def _block(worker: WorkerProcess, first_source: int, count: int, **options: Any) -> Message:
    request = {"op": "block", "first_source": first_source, "count": count, "seconds": BLOCK_S, **options}
    return {**worker.ask(request, BLOCK_S), "memory_series": worker.series.take() if worker.series else []}


def measure(
    launcher: Launcher, watch: Watch, job: Job, first_source: int, count: int, cooldown_s: float, max_s: float | None
) -> Iterator[Message]:
    """`count` sound inferences in one fresh process. Ends early after `max_s` of them, or if a block stays spoiled."""
    with loaded_worker(launcher, job, first_source, with_series=True) as worker:
        yield {"event": "process", **worker.facts}
        watch.begin(worker)
        done, give_up_s, left_s = 0, None, max_s or math.inf
        while done < count and left_s > 0:
            block = _block(worker, first_source + done, count - done)
            block.update(watch.assess(worker, block))
            yield {"event": "block", **block}
            if not block["spoiled"]:
                done, give_up_s, left_s = done + len(block["samples"]), None, left_s - block["wall_s"]
                continue
            if give_up_s is None:
                give_up_s = time.monotonic() + min(
                    cooldown_s, _NEIGHBOUR_WAIT_S if block["spoiled"] == "busy" else cooldown_s
                )
            elif time.monotonic() >= give_up_s:
                yield {"event": "stayed_spoiled", "reason": block["spoiled"]}
                return
            watch.cool_down(worker, block["spoiled"], give_up_s)
            worker.ask({"op": "warm_up", "first_source": first_source + done})
            watch.begin(worker)


def sustain(launcher: Launcher, watch: Watch, job: Job, seconds: float) -> Iterator[Message]:
    """Runs without rest. The first half heats the device; the second is the measurement, throttled or not."""
    with loaded_worker(launcher, job, 0, with_series=True) as worker:
        yield {"event": "process", **worker.facts}
        watch.begin(worker)
        start_s, position = time.monotonic(), 0
        hot_reasons: list[str] = []
        while (elapsed_s := time.monotonic() - start_s) < seconds or not hot_reasons:
            block = _block(worker, position, _SUSTAINED_SAMPLES_A_BLOCK)
            position += len(block["samples"])
            filler_s = min(BLOCK_S, seconds / 10) - block["wall_s"]
            if len(block["samples"]) == _SUSTAINED_SAMPLES_A_BLOCK and filler_s > 0:
                worker.ask({"op": "keep_running", "seconds": filler_s})
            block.update(watch.assess(worker, block))
            if elapsed_s < seconds / 2:
                block["spoiled"] = HEATING
            else:
                block["spoiled"] = "" if block["spoiled"] == "throttled" else block["spoiled"]
                hot_reasons.append(block["spoiled"])
            yield {"event": "block", **block}
            if not block["pinned"]:
                worker.ask({"op": "spin", "seconds": 0})
        spoiled = [reason for reason in hot_reasons if reason]
        if len(spoiled) * 2 >= len(hot_reasons):
            yield {"event": "stayed_spoiled", "reason": spoiled[-1]}


def trial(launcher: Launcher, watch: Watch, job: Job, seconds: float) -> Message:
    """The conditions under a short load."""
    with loaded_worker(launcher, job, 0) as worker:
        watch.begin(worker)
        return watch.assess(worker, worker.ask({"op": "spin", "seconds": seconds}))


def predict(launcher: Launcher, job: Job, first_source: int) -> Iterator[Message]:
    """The answer to each source from `first_source` on."""
    with loaded_worker(launcher, job, first_source, warm_up=False) as worker:
        while first_source < len(job["sources"]):
            samples = _block(worker, first_source, len(job["sources"]) - first_source, with_answers=True)["samples"]
            first_source += len(samples)
            yield {"event": "answers", "samples": samples}


def sample_outputs(launcher: Launcher, requests: list[Message]) -> list[Message]:
    """A result or an error for each request. One worker serves them all, unless it fails."""
    results: list[Message] = []
    while len(results) < len(requests):
        left = [{"op": "sample_outputs", **request} for request in requests[len(results) :]]
        try:
            with launcher.start(left[0], max(request["job"]["timeout_s"] for request in left)) as worker:
                results.append(worker.facts)
                for request in left[1:]:
                    results.append(worker.ask(request))
        except AgentError as error:
            results.append({"error": str(error)})
    return results
