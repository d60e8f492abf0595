"""Measures cells on one board, and records every block as it arrives."""

from collections.abc import Iterator
from functools import partial

from harness.agent.frames import Message
from harness.deploy.client import AgentClient
from harness.deploy.fleet import Board
from harness.errors import MeasureError
from harness.measure.variants import Variant
from harness.results.record import CellRecord, ModelRecord
from harness.results.writer import RunWriter

PlannedCell = tuple[CellRecord, Variant]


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
        assumed_scaling=variant.assumes_scaling,
        calibration=calibration.kind if calibration else None,
    )


def measure_cells(board: Board, writer: RunWriter, cells: list[PlannedCell], processes: int) -> None:
    board.observer.expect(board.target.name, sum((cell.planned or 0) - writer.sound_count(cell) for cell, _ in cells))
    for share, (cell, variant) in _rotated(cells, processes):
        assert cell.planned
        # The share ends here, so a resumed or retried one measures only what it lacks.
        end = -(-cell.planned * (share + 1) // processes)
        if writer.sound_count(cell) < end and not (cell.error or cell.stayed_spoiled):
            board.observer.status(
                board.target.name, f"{cell.workload} {cell.precision}, process {share + 1} of {processes}"
            )
            _run(board, writer, cell, partial(_measure_share, board, writer, cell, variant, end))


def sustain_cells(board: Board, writer: RunWriter, cells: list[PlannedCell], seconds: float) -> None:
    for cell, variant in cells:
        if not cell.finished:
            board.observer.status(
                board.target.name, f"{cell.workload} {cell.precision}, without rest for {seconds:g} s"
            )
            _run(board, writer, cell, partial(_sustain, board, writer, cell, variant, seconds))


def _rotated(cells: list[PlannedCell], processes: int) -> Iterator[tuple[int, PlannedCell]]:
    """Each pass starts one precision further on, so that heat and drift favour none."""
    workloads: dict[str, list[PlannedCell]] = {}
    for cell in cells:
        workloads.setdefault(cell[0].workload, []).append(cell)
    for share in range(processes):
        for row in workloads.values():
            for position in range(len(row)):
                yield share, row[(position + share) % len(row)]


def _run(board: Board, writer: RunWriter, cell: CellRecord, step: partial[None]) -> None:
    try:
        board.attempt(step)
    except MeasureError as error:
        cell.error = str(error)
    writer.save()


def _measure_share(
    board: Board, writer: RunWriter, cell: CellRecord, variant: Variant, end: int, agent: AgentClient
) -> None:
    done = writer.sound_count(cell)
    if done < end:
        cooldown_s = board.target.settings.cooldown_s
        record = partial(_record, board, writer, cell, variant)
        agent.call(
            "measure",
            on_event=record,
            job=variant.job,
            first_source=done,
            count=end - done,
            cooldown_s=cooldown_s,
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
