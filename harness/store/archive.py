"""What the workspace's other stored runs add to a report: history, and accuracy for the same models."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from harness.errors import UsageError
from harness.store.csv_log import read_rows
from harness.store.fingerprint import SETTINGS, Fingerprint
from harness.store.layout import ACCURACY_FILE, SUMMARY_FILE
from harness.store.record import CellKey, CellRecord
from harness.store.run import Run, stored_runs


class Past(NamedTuple):
    started: str
    run_id: str
    commit: str
    mean_ms: float


class Archive:
    def __init__(self, results_dir: Path, given: Iterable[Run]) -> None:
        stored, self.unreadable = stored_runs(results_dir)
        runs = {run.record.id: run for run in (*stored, *given)}
        self.runs = sorted(runs.values(), key=lambda run: run.record.started)

    def newest_timings_of(self, answered: Run) -> Run | None:
        """The latest `harness run` of a model that this run evaluated."""
        return next((run for run in reversed(self.runs) if run.has_timings and _same_answers(run, answered)), None)

    def history(self, shown: Run) -> dict[CellKey, list[Past]]:
        """Each cell's sound means in the runs that it is comparable with, oldest first."""
        found: dict[CellKey, list[Past]] = {}
        for run in (run for run in self.runs if run.record.kind == "run"):
            alike = _matching(run, shown, Fingerprint.unlike)
            git = run.record.git
            commit = git.commit[:8] + "+" * git.dirty if git else ""
            for key, row in self._rows(run.folder / SUMMARY_FILE) if alike else ():
                if key in alike and row.get("status") == "ok":
                    past = Past(run.record.started, run.record.id, commit, float(row["mean_ms"]))
                    found.setdefault(key, []).append(past)
        return found

    def accuracy(self, shown: Run) -> dict[CellKey, dict[str, str]]:
        """For each cell, the newest evaluation of the very same model, by the pipeline's own answer."""
        found: dict[CellKey, dict[str, str]] = {}
        evaluated_on: dict[tuple[str, str], str] = {}
        for run in (run for run in reversed(self.runs) if run.record.kind == "evaluate"):
            same = _same_answers(run, shown)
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


def _matching(
    run: Run, shown: Run, differ: Callable[[Fingerprint, Fingerprint], list[str]]
) -> dict[CellKey, CellRecord]:
    wanted = {cell.key: shown.fingerprint(cell) for cell in shown.record.cells}
    shared = (cell for cell in run.record.cells if cell.key in wanted)
    return {cell.key: cell for cell in shared if not differ(run.fingerprint(cell), wanted[cell.key])}


def _same_answers(run: Run, shown: Run) -> dict[CellKey, CellRecord]:
    return _matching(run, shown, lambda old, new: old.differences(new, ("device", "model", *SETTINGS)))
