"""Measures cells on one board, and records every block as it arrives."""

import math
import time
from collections.abc import Callable, Iterable, Iterator

from harness.agent.protocol import Event, ServerApi
from harness.analysis.speedups import LOOKS, reference_of, speedup
from harness.boards.fleet import Board
from harness.errors import MeasureError
from harness.plan.variants import Variant
from harness.store.record import CellRecord
from harness.store.writer import RunWriter

PlannedCell = tuple[CellRecord, Variant]

MAX_RUNS = 10_000_000
_ADDED_PROCESSES_CAP_S = 15.0  # a target
_NARROW_ENOUGH = 0.04  # the width of a tie's interval


def process_count(runs: int | None, processes: int | None) -> int:
    return min(processes or LOOKS[0], runs or MAX_RUNS)


def planned_samples(variant: Variant, runs: int | None, processes: int) -> int:
    """By default each process sees every input equally often, and 30 inputs at the least."""
    count = len(variant.inputs.names)
    return runs or processes * count * math.ceil(30 / count)


class Timing:
    def __init__(self, board: Board, writer: RunWriter) -> None:
        self._board = board
        self._writer = writer
        self._name = board.target.name

    def measure(self, cells: list[PlannedCell], processes: int) -> None:
        writer, cooldown_s = self._writer, self._board.target.cooldown_s
        self._board.observer.expect(
            self._name, sum((cell.planned or 0) - writer.sound_count(cell) for cell, _ in cells)
        )
        for number, (cell, variant) in ((at + 1, each) for at in range(processes) for each in _rotated(cells, at)):
            end = math.ceil((cell.planned or 0) * number / processes)
            if writer.sound_count(cell) < end and not (cell.error or cell.stayed_spoiled):
                self._board.status(f"{variant}, process {number} of {processes}")
                self._measure_up_to(cell, variant, end, cooldown_s)

    def narrow_speedups(self, cells: list[PlannedCell], pass_s: float) -> None:
        """Adds a process at a time to every cell of each row whose speed-ups are in doubt. That takes `pass_s`."""
        writer, deadline_s = self._writer, time.monotonic() + _ADDED_PROCESSES_CAP_S
        for done in range(LOOKS[0], LOOKS[-1]):
            with writer.lock:
                cells = [each for each in cells if each[0].open_ended and writer.run.status(each[0]) == "ok"]
                if done in LOOKS:
                    in_doubt = {cell.workload for cell, _ in cells if _is_in_doubt(writer, cell)}
                    cells = [each for each in cells if each[0].workload in in_doubt]
            start_s = time.monotonic()
            if not cells or start_s + pass_s > deadline_s:
                return
            for cell, variant in _rotated(cells, done):
                self._board.status(f"{variant}, process {done + 1}, for a clear speed-up")
                self._measure_up_to(cell, variant, (cell.planned or 0) // LOOKS[0] * (done + 1), cooldown_s=0)
                if cell.stayed_spoiled:  # what was planned has been measured soundly, and stands
                    cell.stayed_spoiled = None
                    return
            pass_s = time.monotonic() - start_s

    def sustain(self, cell: CellRecord, variant: Variant, seconds: float) -> None:
        if not (cell.finished or cell.error):
            self._board.status(f"{variant}, without rest for {seconds:g} s")
            self._record(cell, variant, lambda agent: agent.sustain(variant.job, seconds))
            cell.finished = not (cell.stayed_spoiled or cell.error)
            self._writer.save()

    def _measure_up_to(self, cell: CellRecord, variant: Variant, end: int, cooldown_s: float) -> None:
        """In a fresh process. After a fault or a resume, it measures only the samples that the cell lacks."""

        def events(agent: ServerApi) -> Iterable[Event]:
            done = self._writer.sound_count(cell)
            return agent.measure(variant.job, done, end - done, cooldown_s, None) if done < end else ()

        self._record(cell, variant, events)

    def _record(self, cell: CellRecord, variant: Variant, events: Callable[[ServerApi], Iterable[Event]]) -> None:
        def record(agent: ServerApi) -> None:
            for event in events(agent):
                cell.stayed_spoiled = event.get("stayed_spoiled")
                if "process" in event:
                    self._writer.add_process(cell, event["process"])
                elif block := event.get("block"):
                    self._writer.add_block(cell, block, variant.inputs.names)
                    if cell.planned and (reason := block["conditions"]["spoiled"]):
                        self._board.status(f"{variant}: a block is spoiled ({reason})")
                    elif cell.planned:
                        self._board.observer.advance(self._name, len(block["samples"]))

        try:
            self._board.attempt(record)
        except MeasureError as error:
            cell.error = str(error)
        self._writer.save()


def _is_in_doubt(writer: RunWriter, cell: CellRecord) -> bool:
    found = speedup(writer.run, cell, reference_of(writer.run, cell))
    return found is not None and not found.is_clear and (found.high or math.inf) - (found.low or 0) > _NARROW_ENOUGH


def _rotated(cells: list[PlannedCell], number: int) -> Iterator[PlannedCell]:
    """Each pass starts one precision further on, so that heat and drift favour none."""
    workloads: dict[str, list[PlannedCell]] = {}
    for cell in cells:
        workloads.setdefault(cell[0].workload, []).append(cell)
    for row in workloads.values():
        for position in range(len(row)):
            yield row[(position + number) % len(row)]
