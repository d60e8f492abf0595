"""What the workspace's other stored runs add to a report: history, and accuracy for the same models."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from harness.errors import UsageError
from harness.store.csv_log import read_rows
from harness.store.fingerprint import SETTINGS, Fingerprint
from harness.store.layout import ACCURACY_FILE, RESAMPLES_FILE, SUMMARY_FILE
from harness.store.record import CellKey, CellRecord
from harness.store.run import Run, stored_runs


class Past(NamedTuple):
    started: str
    run_id: str
    commit: str
    mean_ms: float


class _Model(NamedTuple):
    """What decides a cell's answers, whatever its workload and precision are called."""

    target: str
    device: str | None
    sha256: str
    decoding: str | None


class Scored(NamedTuple):
    cell: CellRecord
    row: dict[str, str]  # of accuracy.csv
    resamples: list[float]
    timed: tuple[Run, CellRecord] | None


class Archive:
    def __init__(self, results_dir: Path, given: Iterable[Run]) -> None:
        stored, self.unreadable = stored_runs(results_dir)
        runs = {run.record.id: run for run in (*stored, *given)}
        self.runs = sorted(runs.values(), key=lambda run: run.record.started)

    def newest_timings_of(self, answered: Run) -> Run | None:
        """The latest `harness run` of a model that this run evaluated."""
        return next((run for run in reversed(self.runs) if run.has_timings and _same_answers(run, answered)), None)

    def newest_profile_of(self, shown: Run) -> Run | None:
        profiles = (run for run in reversed(self.runs) if run.record.kind == "profile")
        return next((run for run in profiles if len(_same_answers(run, shown)) == len(run.record.cells)), None)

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

    def scored_alike(self, named: list[Run]) -> list[list[Scored]]:
        """The models of the named runs, each with all others that were scored on its device and labels.

        A named run counts before the rest, and a newer one before an older.
        """
        ids = {run.record.id for run in named}
        runs = sorted(self.runs, key=lambda run: (run.record.id in ids, run.record.started), reverse=True)
        shown = {
            cell.key: _model(run, cell) for run in reversed(runs) if run.record.id in ids for cell in run.record.cells
        }
        groups: dict[object, dict[CellKey, tuple[Run, CellRecord, dict[str, str]]]] = {}
        wanted: dict[_Model, object] = {}
        for run in (run for run in runs if run.record.kind == "evaluate"):
            cells = {cell.key: cell for cell in run.record.cells if run.status(cell) == "ok"}
            for key, row in self._rows(run.folder / ACCURACY_FILE):
                cell = cells.pop(key, None)  # its first row is the pipeline's own
                if cell and (row["accuracy"] or row["map_50"]) and shown.get(key, model := _model(run, cell)) == model:
                    labels = (model.target, model.device, cell.labels_sha256 or cell.inputs_sha256)
                    groups.setdefault(labels, {}).setdefault(key, (run, cell, row))
                    if model in shown.values():
                        wanted.setdefault(model, labels)
        return [self._with_timings(list(groups[labels].values()), runs) for labels in dict.fromkeys(wanted.values())]

    def has_scores_of_others(self, shown: Run) -> bool:
        """Whether cells of the same names were ever scored on labels."""
        keys = {cell.key for cell in shown.record.cells}
        return any(cell.labels_sha256 and cell.key in keys for run in self.runs for cell in run.record.cells)

    def _with_timings(self, group: list[tuple[Run, CellRecord, dict[str, str]]], runs: list[Run]) -> list[Scored]:
        """Latencies stand side by side only from the same inputs and runtime: those that most of the models share."""
        scored = {_model(run, cell): (run, cell, row) for run, cell, row in reversed(group)}
        hashes = {model.sha256 for model in scored}
        timings: dict[object, dict[_Model, tuple[Run, CellRecord]]] = {}
        for run, cell in [(each, cell) for each in runs if each.has_timings for cell in each.record.cells]:
            if cell.variant_sha256 in hashes and (model := _model(run, cell)) in scored:
                aspects = run.fingerprint(cell).aspects
                alike = timings.setdefault(tuple(aspects[name] for name in ("inputs", "duration", "runtime")), {})
                if model not in alike and self._is_sound(run, cell):
                    alike[model] = run, cell
        timed = max(timings.values(), key=len, default={})
        return [
            Scored(cell, row, self._resamples(run, cell), timed.get(model))
            for model, (run, cell, row) in scored.items()
        ]

    def _is_sound(self, run: Run, cell: CellRecord) -> bool:
        try:
            return run.status(cell) == "ok"
        except UsageError as error:
            self.unreadable.append(str(error))
            return False

    def _resamples(self, run: Run, cell: CellRecord) -> list[float]:
        return [float(row["score"] or "nan") for key, row in self._rows(run.folder / RESAMPLES_FILE) if key == cell.key]

    def _rows(self, path: Path) -> list[tuple[CellKey, dict[str, str]]]:
        try:
            return list(read_rows(path))
        except UsageError as error:
            self.unreadable.append(str(error))
            return []


def _model(run: Run, cell: CellRecord) -> _Model:
    aspects = run.fingerprint(cell).aspects
    return _Model(cell.target, aspects["device"], cell.variant_sha256, aspects["decoding"])


def _matching(
    run: Run, shown: Run, differ: Callable[[Fingerprint, Fingerprint], list[str]]
) -> dict[CellKey, CellRecord]:
    wanted = {cell.key: shown.fingerprint(cell) for cell in shown.record.cells}
    shared = (cell for cell in run.record.cells if cell.key in wanted)
    return {cell.key: cell for cell in shared if not differ(run.fingerprint(cell), wanted[cell.key])}


def _same_answers(run: Run, shown: Run) -> dict[CellKey, CellRecord]:
    return _matching(run, shown, lambda old, new: old.differences(new, ("device", "model", *SETTINGS)))
