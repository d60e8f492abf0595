"""Joins runs, such as those of a CI matrix, into one."""

from pathlib import Path

from harness.errors import UsageError
from harness.store.csv_log import CsvLog, read_chunks
from harness.store.layout import CONDITIONS_FILE, MEMORY_SERIES_FILE, SAMPLES_FILE
from harness.store.record import CellKey, CellRecord
from harness.store.run import Run
from harness.store.writer import RunWriter
from harness.workspace.folder import Workspace


def merge_runs(runs: list[Run], workspace: Workspace, out: Path | None) -> Run:
    """Where several runs hold a cell, the newest counts."""
    chosen: dict[CellKey, tuple[Run, CellRecord]] = {}
    for run in sorted(runs, key=lambda run: run.record.started):
        chosen |= {cell.key: (run, cell) for cell in run.record.cells}
    used = list(dict.fromkeys(run for run, _ in chosen.values()))
    _check_alike(runs, chosen)
    writer = RunWriter.create(workspace, out, "merge", {"runs": [run.record.id for run in used]})
    commits = {run.record.git and run.record.git.commit for run in used}
    writer.record.git = used[0].record.git if len(commits) == 1 else None
    notes = [note for run in used for note in run.record.notes]
    if superseded := sum(len(run.record.cells) for run in runs) - len(chosen):
        notes.append(f"{superseded} cells were measured again in a newer run, which is the one shown.")
    for file_name in (SAMPLES_FILE, MEMORY_SERIES_FILE, CONDITIONS_FILE):
        log = CsvLog(writer.run.folder / file_name, ())
        for run in used:
            for key, columns in read_chunks(run.folder / file_name):
                if key in chosen and chosen[key][0] is run:
                    log.append_columns(columns)
    with writer.recording(notes):
        for key, (run, cell) in chosen.items():
            writer.record.cells.append(cell)
            if key.target in run.record.targets:
                writer.record.targets[key.target] = run.record.targets[key.target]
    return writer.run


def _check_alike(runs: list[Run], chosen: dict[CellKey, tuple[Run, CellRecord]]) -> None:
    """A table's row is one device and runtime, and its column one model on the same inputs."""
    seen: dict[object, tuple[object, Run]] = {}

    def require_same(what: str, value: object, run: Run, cure: str) -> None:
        first_value, first_run = seen.setdefault(what, (value, run))
        if value != first_value:
            raise UsageError(f"Cannot merge {first_run.folder} and {run.folder}: {what} differs between them. {cure}")

    for run in runs:
        for name, target in run.record.targets.items():
            require_same(f"the device named {name}", target.identity(), run, "Give each target a name of its own.")
    for key, (run, cell) in chosen.items():
        cure = "Measure them at one commit with the same options, or see the change with `harness compare`."
        if key.target in run.record.targets:
            require_same(f"the runtime of {key.target}", run.record.targets[key.target].runtime_name, run, cure)
        require_same(f"the model of {key.workload} {key.precision}", cell.variant_sha256, run, cure)
        require_same(f"the input of {key.workload}", (cell.inputs_sha256, cell.decode), run, cure)
        require_same(f"--sustained for {key.workload}", cell.planned is None, run, cure)
