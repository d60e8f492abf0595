"""What the workspace's other stored runs add to a report: history, and accuracy for the same models."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from harness.errors import UsageError
from harness.store.csv_log import read_rows
from harness.store.layout import ACCURACY_FILE, RECORD_FILE, SUMMARY_FILE
from harness.store.record import CellKey, CellRecord
from harness.store.run import Run


class Past(NamedTuple):
    started: str
    run_id: str
    commit: str
    mean_ms: float


class Archive:
    def __init__(self, results_dir: Path, given: Iterable[Run]) -> None:
        runs = {run.record.id: run for run in given}
        known = {run.folder for run in runs.values()}
        self.unreadable: list[str] = []
        for path in results_dir.resolve().glob(f"*/{RECORD_FILE}"):
            if path.parent not in known and not path.parent.is_symlink():
                try:
                    run = Run(path.parent)
                    runs.setdefault(run.record.id, run)
                except UsageError as error:
                    self.unreadable.append(str(error))
        self.runs = sorted(runs.values(), key=lambda run: run.record.started)

    def newest_timings_of(self, answered: Run) -> Run | None:
        """The latest `harness run` of a model that this run evaluated."""
        wanted = {(cell.key, cell.variant_sha256) for cell in answered.record.cells}
        timed = (run for run in reversed(self.runs) if run.has_timings)
        return next((run for run in timed if wanted & {(c.key, c.variant_sha256) for c in run.record.cells}), None)

    def history(self, shown: Run) -> dict[CellKey, list[Past]]:
        """Each cell's sound means on the same kind of device and the same inputs, oldest first."""
        wanted = {cell.key: _conditions(shown, cell) for cell in shown.record.cells}
        found: dict[CellKey, list[Past]] = {}
        for run in (run for run in self.runs if run.record.kind == "run"):
            alike = {cell.key for cell in run.record.cells if wanted.get(cell.key) == _conditions(run, cell)}
            git = run.record.git
            commit = git.commit[:8] + "+" * git.dirty if git else ""
            for key, row in self._rows(run.folder / SUMMARY_FILE) if alike else ():
                if key in alike and row.get("status") == "ok":
                    found.setdefault(key, []).append(
                        Past(run.record.started, run.record.id, commit, float(row["mean_ms"]))
                    )
        return found

    def accuracy(self, shown: Run) -> dict[CellKey, dict[str, str]]:
        """For each cell, the newest evaluation of the very same model, by the pipeline's own answer."""
        wanted = {(cell.key, cell.variant_sha256, cell.decode) for cell in shown.record.cells}
        found: dict[CellKey, dict[str, str]] = {}
        evaluated_on: dict[tuple[str, str], str] = {}
        for run in (run for run in reversed(self.runs) if run.record.kind == "evaluate"):
            same = {
                cell.key: cell for cell in run.record.cells if (cell.key, cell.variant_sha256, cell.decode) in wanted
            }
            for key, row in self._rows(run.folder / ACCURACY_FILE) if same else ():
                # Precisions can be set against each other only on one set of images.
                if key in same and evaluated_on.setdefault(key[:2], same[key].inputs_sha256) == same[key].inputs_sha256:
                    found.setdefault(key, row)
        return found

    def _rows(self, path: Path) -> list[tuple[CellKey, dict[str, str]]]:
        try:
            return list(read_rows(path))
        except UsageError as error:
            self.unreadable.append(str(error))
            return []


def _conditions(run: Run, cell: CellRecord) -> object:
    target = run.record.targets.get(cell.target)
    return target and target.identity(), cell.inputs_sha256, cell.planned is None
