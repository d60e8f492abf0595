"""Inside a worker: loads a pipeline, and times it."""

from __future__ import annotations

import gc
import os
import time
import zlib
from typing import Any, Callable

import numpy as np
import PIL

from harness.agent import affinity, memory
from harness.agent.frames import Message
from harness.agent.inference import allocator, images
from harness.agent.inference.runtime import Runtime
from harness.agent.inference.stopwatch import Clock, Stopwatch
from harness.agent.job import Job, is_invoke_stage, is_user_pipeline
from harness.agent.worker.loading import LoadedPipeline
from harness.agent.worker.own_clock import OwnClock, cpu_clock_is_fine

_WARM_UP_INFERENCES = 3
_WARM_UP_MIN_S = 0.02
_WARM_UP_MAX_S = 1.0
_SHORT_INFERENCE_NS = 10_000_000
_BLOCK_MAX_SAMPLES = 1000
_PREPARED_IMAGES = 256


class Bench:
    _pipeline: LoadedPipeline

    def __init__(self, runtime: Runtime, files_dir: str, core: int | None, on_progress: Callable[[], None]) -> None:
        self._runtime = runtime
        self._files_dir = files_dir
        self._core = core
        self._on_progress = on_progress
        self._stopwatch = Stopwatch()
        self._own_clock = OwnClock()
        self._may_have_helpers = False

    def handle(self, request: Message) -> Message:
        operation: Callable[..., Message] = getattr(self, "do_" + request.pop("op"))
        return operation(**request)

    def do_check(self) -> Message:
        """Runs a tiny model: a broken runtime often imports well and fails later."""
        model_path = os.path.join(os.path.dirname(__file__), "doubler.tflite")
        interpreter = self._runtime.interpreter.Interpreter(model_path=model_path, num_threads=1)
        interpreter.allocate_tensors()
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.full((1, 4), 21, np.float32))
        interpreter.invoke()
        if not np.all(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]) == 42):
            raise ArithmeticError("the runtime computed a wrong result")
        return {
            "package": self._runtime.package,
            "version": self._runtime.version,
            "numpy": np.__version__,
            "pillow": PIL.__version__,
            "has_xnnpack": any(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details()),
        }

    def do_load(self, job: Job, first_source: int, warm_up: bool, own_time: bool) -> Message:
        """With `own_time`, every timing leaves out what neighbours took."""
        self._may_have_helpers = is_user_pipeline(job)
        clock = self._stopwatch.clock = self._own_clock if own_time and cpu_clock_is_fine() else time.perf_counter_ns
        for source in job["sources"][:_PREPARED_IMAGES]:
            if source["kind"] == "image":
                images.load_decoder(self._locate(source["file"]))
        rss_before_mb, start_ns = memory.rss_mb(), clock()
        self._pipeline = LoadedPipeline(job, self._runtime, self._locate, self._stopwatch)
        load_ms = (clock() - start_ns) / 1e6
        rss_loaded_mb = memory.rss_mb()
        facts = {"load_ms": load_ms, **self._pipeline.delegation()}
        if warm_up:
            self._on_progress()
            facts["first_ms"], first_invoke_mb = self._first_inference(first_source, clock)
            if rss_before_mb and rss_loaded_mb:
                facts["model_rss_mb"] = rss_loaded_mb - rss_before_mb + first_invoke_mb
            allocator.keep_freed_memory()
            self._warm_up(first_source)
            self._restart_own_clock()
        gc.freeze()  # a collection inside a sample then walks only what the pipeline made
        return {**facts, "peak_rss_mb": memory.peak_mb()}

    def do_sample_outputs(
        self, job: Job, detectors: dict[str, list[int]], paths: dict[str, str] | None = None
    ) -> Message:
        """`paths` are given on the controller, which has no store."""
        from harness.agent.worker.output_samples import sample_outputs

        locate = paths.__getitem__ if paths else self._locate
        return {"networks": sample_outputs(job, detectors, self._runtime, locate, self._on_progress)}

    def do_warm_up(self, first_source: int) -> Message:
        self._warm_up(first_source)
        return {}

    def do_turn(self, source: int) -> Message:
        """One inference of a gate's round."""
        self._pipeline.run(source, self._restart_own_clock)
        usage = self._own_clock.usage()
        return {"stages_ns": self._stopwatch.stages_ns(), "background_ns": self._own_clock.background_ns, **usage}

    def do_block(self, first_source: int, count: int, seconds: float, with_answers: bool = False) -> Message:
        samples = []

        def work(deadline_s: float) -> None:
            for position in range(first_source, first_source + min(count, _BLOCK_MAX_SAMPLES)):
                source = position % self._pipeline.source_count
                result = self._pipeline.run(source)
                sample = {
                    "source": source,
                    "stages_ns": self._stopwatch.stages_ns(),
                    "counts": self._stopwatch.counts,
                }
                if with_answers:
                    sample["answer"] = self._pipeline.describe(result)
                del result  # or it would count towards the next inference's peak
                samples.append(sample)
                if time.perf_counter() > deadline_s:
                    break

        # A very short inference would show the idle moment between blocks.
        if 0 < self._stopwatch.total_ns() < _SHORT_INFERENCE_NS and not with_answers:
            self._pipeline.run((first_source - 1) % self._pipeline.source_count)
        state = self._observed(work, seconds)
        return {**state, "samples": samples}

    def do_keep_running(self, seconds: float) -> Message:
        """Untimed inferences, which keep the device hot."""
        deadline_s = time.perf_counter() + seconds
        while time.perf_counter() < deadline_s:
            self._pipeline.run(0)
        return {}

    def do_spin(self, seconds: float) -> Message:
        """A block without a model, to see whether the trouble has passed. Restores a lost pin."""

        def work(deadline_s: float) -> None:
            while time.perf_counter() < deadline_s:
                pass

        if self._core is not None:
            affinity.pin({self._core})
        return self._observed(work, seconds)

    def do_state(self) -> Message:
        return {**self._observed(lambda deadline_s: None, 0), "wall_s": 0}

    def do_probe(self) -> Message:
        """A small fixed workload, whose best time follows the core's clock."""
        data, times_s = bytes(1 << 14), []
        for _ in range(20):
            start_s = time.perf_counter()
            for _ in range(40):
                zlib.adler32(data)
            times_s.append(time.perf_counter() - start_s)
        return {"probe_s": min(times_s)}

    def _restart_own_clock(self) -> None:
        self._own_clock.restart(find_helpers=self._may_have_helpers)

    def _observed(self, work: Callable[[float], None], seconds: float) -> Message:
        self._restart_own_clock()
        start_ns = self._own_clock()
        work(time.perf_counter() + seconds)
        if self._may_have_helpers:
            self._own_clock.helpers.find()
        own_ns, usage = self._own_clock() - start_ns, self._own_clock.usage()
        wall_ns, cpu_ns = usage.pop("wall_ns"), usage.pop("cpu_ns")
        return {
            **usage,
            "wall_s": wall_ns / 1e9,
            "cpu_s": cpu_ns / 1e9,
            "lost_s": (wall_ns - own_ns) / 1e9,
            "pinned": self._core is None or affinity.allowed_cores() == {self._core},
            "peak_rss_mb": memory.peak_mb(),
        }

    def _locate(self, key: str) -> str:
        return os.path.join(self._files_dir, key)

    def _first_inference(self, source: int, clock: Clock) -> tuple[float, float]:
        """Its time in ms, and the MB that the networks' invokes added, decoding left out."""
        rss_mb: list[Any] = []
        paused_ns = 0

        def clock_that_reads_memory() -> int:
            nonlocal paused_ns
            now_ns = clock()
            rss_mb.append(memory.rss_mb() or 0)
            reading_ns = now_ns - paused_ns
            paused_ns += clock() - now_ns
            return reading_ns

        self._stopwatch.clock = clock_that_reads_memory
        self._pipeline.run(source)
        self._stopwatch.clock = clock
        laps = zip(self._stopwatch.lap_names(), rss_mb, rss_mb[1:])
        grown_mb = sum(after - before for stage, before, after in laps if is_invoke_stage(stage))
        return self._stopwatch.total_ns() / 1e6, grown_mb

    def _warm_up(self, first_source: int) -> None:
        start_s, done = time.perf_counter(), 0
        while (elapsed_s := time.perf_counter() - start_s) < _WARM_UP_MAX_S and (
            done < _WARM_UP_INFERENCES or elapsed_s < _WARM_UP_MIN_S
        ):
            self._on_progress()
            done += 1
            # Backwards, so that no timed input is one that was decoded a moment ago.
            self._pipeline.run((first_source - done) % self._pipeline.source_count)
