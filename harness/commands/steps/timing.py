"""Measures cells on one board, and records every block as it arrives."""

import math
import time
from collections.abc import Iterator
from functools import partial

from harness.agent.frames import Message
from harness.analysis.speedups import LOOKS, reference_of, speedup
from harness.boards.client import AgentClient
from harness.boards.fleet import Board
from harness.errors import MeasureError
from harness.plan.variants import Variant
from harness.store.record import CellRecord, ModelRecord
from harness.store.writer import RunWriter

PlannedCell = tuple[CellRecord, Variant]

_ADDED_PROCESSES_CAP_S = 15.0  # a target
_NARROW_ENOUGH = 0.04  # the width of a tie's interval


def plan_cell(target: str, variant: Variant, planned: int | None) -> CellRecord:
    settings, calibration = variant.workload.settings, variant.calibration
    return CellRecord(
        target=target,
        workload=variant.workload.name,
        precision=variant.precision,
        planned=planned,
        pipeline=variant.job["pipeline"],
        decode=variant.job["decode"],
        inputs=variant.inputs.kind,
        input_count=len(variant.inputs.sources),
        inputs_sha256=variant.inputs.sha256,
        variant_sha256=variant.sha256,
        models={
            role: ModelRecord(model.graph.shown_as, model.file.sha256, model.file.size_bytes, model.precision)
            for role, model in variant.models.items()
        },
        about=settings.about,
        untrained=settings.untrained,
        assumed_scaling=variant.with_inputs(calibration or variant.inputs).assumes_scaling or variant.assumes_scaling,
        calibration=calibration.kind if calibration else None,
    )


def measure_cells(board: Board, writer: RunWriter, cells: list[PlannedCell], processes: int) -> None:
    board.observer.expect(board.target.name, sum((cell.planned or 0) - writer.sound_count(cell) for cell, _ in cells))
    for share, (cell, variant) in ((at, each) for at in range(processes) for each in _rotated(cells, at)):
        assert cell.planned
        # The share ends here, so a resumed or retried one measures only what it lacks.
        end = -(-cell.planned * (share + 1) // processes)
        if writer.sound_count(cell) < end and not (cell.error or cell.stayed_spoiled):
            board.observer.status(
                board.target.name, f"{cell.workload} {cell.precision}, process {share + 1} of {processes}"
            )
            cooldown_s = board.target.settings.cooldown_s
            _run(board, writer, cell, partial(_measure_share, board, writer, cell, variant, end, cooldown_s=cooldown_s))


def narrow_speedups(board: Board, writer: RunWriter, cells: list[PlannedCell], pass_s: float) -> None:
    """Adds a process at a time to every cell of each row whose speed-ups are in doubt. `pass_s` is what that takes."""
    deadline_s = time.monotonic() + _ADDED_PROCESSES_CAP_S
    for share in range(LOOKS[0], LOOKS[-1]):
        with writer.lock:
            cells = [each for each in cells if each[0].open_ended and writer.run.status(each[0]) == "ok"]
            if share in LOOKS:
                in_doubt = {cell.workload for cell, _ in cells if _is_in_doubt(writer, cell)}
                cells = [each for each in cells if each[0].workload in in_doubt]
        start_s = time.monotonic()
        if not cells or start_s + pass_s > deadline_s:
            return
        for cell, variant in _rotated(cells, share):
            assert cell.planned
            board.observer.status(
                cell.target, f"{cell.workload} {cell.precision}, process {share + 1}, for a clear speed-up"
            )
            end = cell.planned // LOOKS[0] * (share + 1)
            _run(board, writer, cell, partial(_measure_share, board, writer, cell, variant, end, cooldown_s=0))
            if cell.stayed_spoiled:  # what was planned has been measured soundly, and stands
                cell.stayed_spoiled = None
                return
        pass_s = time.monotonic() - start_s


def _is_in_doubt(writer: RunWriter, cell: CellRecord) -> bool:
    found = speedup(writer.run, cell, reference_of(writer.run, cell))
    return found is not None and not found.is_clear and (found.high or math.inf) - (found.low or 0) > _NARROW_ENOUGH


def sustain_cells(board: Board, writer: RunWriter, cells: list[PlannedCell], seconds: float) -> None:
    for cell, variant in cells:
        if not (cell.finished or cell.error):
            board.observer.status(
                board.target.name, f"{cell.workload} {cell.precision}, without rest for {seconds:g} s"
            )
            _run(board, writer, cell, partial(_sustain, board, writer, cell, variant, seconds))


def _rotated(cells: list[PlannedCell], share: int) -> Iterator[PlannedCell]:
    """Each pass starts one precision further on, so that heat and drift favour none."""
    workloads: dict[str, list[PlannedCell]] = {}
    for cell in cells:
        workloads.setdefault(cell[0].workload, []).append(cell)
    for row in workloads.values():
        for position in range(len(row)):
            yield row[(position + share) % len(row)]


def _run(board: Board, writer: RunWriter, cell: CellRecord, step: partial[None]) -> None:
    try:
        board.attempt(step)
    except MeasureError as error:
        cell.error = str(error)
    writer.save()


def _measure_share(
    board: Board, writer: RunWriter, cell: CellRecord, variant: Variant, end: int, agent: AgentClient, cooldown_s: float
) -> None:
    done = writer.sound_count(cell)
    if done < end:
        record = partial(_record, board, writer, cell, variant)
        agent.call(
            "measure",
            on_event=record,
            job=variant.job,
            first_source=done,
            count=end - done,
            cooldown_s=cooldown_s,
            max_s=None,
        )


def _sustain(
    board: Board, writer: RunWriter, cell: CellRecord, variant: Variant, seconds: float, agent: AgentClient
) -> None:
    agent.call("sustain", on_event=partial(_record, board, writer, cell, variant), job=variant.job, seconds=seconds)
    cell.finished = not cell.stayed_spoiled


def _record(board: Board, writer: RunWriter, cell: CellRecord, variant: Variant, event: Message) -> None:
    match event["event"]:
        case "process":
            writer.add_process(cell, event)
        case "block":
            writer.add_block(cell, event, variant.inputs.sources)
            if not event["spoiled"] and cell.planned:
                board.observer.advance(cell.target, len(event["samples"]))
            elif event["spoiled"] and cell.planned:
                board.observer.status(
                    cell.target, f"{cell.workload} {cell.precision}: a block is spoiled ({event['spoiled']})"
                )
        case "stayed_spoiled":
            cell.stayed_spoiled = event["reason"]
