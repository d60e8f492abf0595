"""The Python interface: measure or load a run, and get its tables as pandas DataFrames."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from harness.analysis.summary import SUMMARY_COLUMNS, summarize
from harness.commands.run import RunSettings, start_run
from harness.errors import HarnessError, MeasureError, UsageError
from harness.observer import Observer
from harness.render.remarks import problems, remarks
from harness.store.csv_log import TEXT_COLUMNS, read_chunks
from harness.store.layout import ACCURACY_FILE, SAMPLES_FILE
from harness.store.run import LATEST, Run, find_run
from harness.workspace.folder import Workspace
from harness.workspace.selection import Selection

__all__ = ["HarnessError", "MeasureError", "Results", "UsageError", "load", "run"]

PathLike = str | os.PathLike[str]
_LISTS = ("files", "targets", "models", "precisions", "shapes", "mean", "std")


class Results:
    def __init__(self, stored: Run) -> None:
        self._run = stored
        self.folder = stored.folder

    @property
    def ok(self) -> bool:
        """Whether every cell was measured soundly."""
        return self._run.is_sound

    @property
    def problems(self) -> list[str]:
        return problems(self._run)

    @property
    def notes(self) -> list[str]:
        return self._run.record.notes + remarks(self._run)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row a cell, as in summary.csv."""
        frame = pd.DataFrame(summarize(self._run) if self._run.has_timings else [], columns=list(SUMMARY_COLUMNS))
        return frame.astype({name: float for name in SUMMARY_COLUMNS if re.search("_ms$|_mb$|^speedup", name)})

    @cached_property
    def samples(self) -> pd.DataFrame:
        """One row a timed inference. Those whose `spoiled` is "" make the summary."""
        return self._table(SAMPLES_FILE)

    @cached_property
    def accuracy(self) -> pd.DataFrame:
        """Of `harness evaluate`; empty for other runs."""
        return self._table(ACCURACY_FILE)

    def _table(self, name: str) -> pd.DataFrame:
        chunks = [pd.DataFrame(columns) for _, columns in read_chunks(self.folder / name)]
        frame = pd.concat(chunks, ignore_index=True) if chunks else pd.DataFrame()
        for column in frame.columns.difference([*TEXT_COLUMNS, *["method"] * (name == ACCURACY_FILE)]):
            frame[column] = pd.to_numeric(frame[column])
        return frame


def load(folder: PathLike = LATEST, *, workspace: PathLike = ".") -> Results:
    """A run's folder, or its name under the workspace's results/."""
    return Results(Run(find_run(os.fspath(folder), Workspace(Path(workspace)).results_dir)))


def run(
    files: PathLike | Sequence[PathLike] = (),
    *,
    workspace: PathLike = ".",
    runs: int | None = None,
    processes: int | None = None,
    out: PathLike | None = None,
    **options: Any,
) -> Results:
    """As `harness run`. The options are targets, models, precisions, images, inputs, max_inputs, decode,
    mean, std, shapes and signature. It never prompts. A cell that fails shows in `status`, not as an exception.
    """
    given = {key: value for key, value in {"files": files, **options}.items() if value is not None}
    for key in given.keys() & _LISTS:
        given[key] = [given[key]] if isinstance(given[key], str | os.PathLike | int | float) else given[key]
    try:
        selection = msgspec.convert(msgspec.to_builtins(given, enc_hook=os.fspath), Selection)
        settings = msgspec.convert({"selection": selection, "runs": runs, "processes": processes}, RunSettings)
    except msgspec.ValidationError as error:
        raise UsageError(f"harness.api.run: {error}.") from None
    return Results(start_run(Workspace(Path(workspace)), settings, Path(out) if out else None, Observer()))
