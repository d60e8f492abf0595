"""run.json."""

import json
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from harness.errors import UsageError
from harness.store.layout import RECORD_FILE

FORMAT_VERSION = 1

Stored = TypeVar("Stored")


class CellKey(NamedTuple):
    target: str
    workload: str
    precision: str

    def __str__(self) -> str:
        return f"{self.workload} {self.precision} on {self.target}"


class ModelRecord(msgspec.Struct):
    file: str
    sha256: str
    size_bytes: int
    precision: str | None


class ProcessRecord(msgspec.Struct):
    number: int
    load_ms: float
    first_ms: float
    xnnpack: str
    undelegated: list[str]
    peak_rss_mb: float | None = None
    model_rss_mb: float | None = None


class CellRecord(msgspec.Struct, kw_only=True):
    target: str
    workload: str
    precision: str
    planned: int | None  # None where time decides, or nothing is timed
    pipeline: str
    decode: str
    inputs: str
    input_count: int
    inputs_sha256: str
    variant_sha256: str
    models: dict[str, ModelRecord]
    execution: dict[str, Any] | None = None  # None where the run does not tell
    has_detection_operator: bool | None = None
    labels_sha256: str | None = None  # of an evaluation's inputs and their right answers
    reference: str | None = None  # the precision that speed-ups are against, where the user chose it
    about: str = ""
    untrained: bool = False
    assumed_scaling: bool = False
    calibration: str | None = None
    processes: list[ProcessRecord] = []
    open_ended: bool = False  # processes were to be added until its speed-up was clear
    finished: bool = False  # only for cells with no planned count
    answers_file: str | None = None
    inference_s: float | None = None  # what the answers took on the target
    error: str | None = None
    stayed_spoiled: str | None = None

    @property
    def key(self) -> CellKey:
        return CellKey(self.target, self.workload, self.precision)


class TargetRecord(msgspec.Struct):
    device: dict[str, Any]
    runtime: dict[str, Any]
    conditions_at_start: dict[str, Any] = {}
    withheld_cores: list[int] = []

    @property
    def runtime_name(self) -> str:
        return f"{self.runtime['package']} {self.runtime['version']}"


class GitRecord(msgspec.Struct):
    commit: str
    dirty: bool


class RunRecord(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    harness_version: str
    id: str
    kind: str  # run, gate, compare, evaluate, predict, profile or merge
    state: str = "running"  # then finished or interrupted
    started: str
    ended: str | None = None
    git: GitRecord | None = None
    settings: dict[str, Any] = {}
    notes: list[str] = []
    targets: dict[str, TargetRecord] = {}
    cells: list[CellRecord] = []

    @property
    def can_be_latest(self) -> bool:
        """Comparing with `latest` must not move it."""
        return self.kind != "compare"


class _Versioned(msgspec.Struct):
    format_version: int


def read_record(folder: Path) -> RunRecord:
    if not (folder / RECORD_FILE).is_file():
        raise UsageError(f"{folder} is not a run: it has no {RECORD_FILE}. Name a folder under results/.")
    return read_json(folder / RECORD_FILE, RunRecord)


def read_json(path: Path, kind: type[Stored]) -> Stored:
    try:
        content = json.loads(path.read_bytes())
        if (version := msgspec.convert(content, _Versioned).format_version) > FORMAT_VERSION:
            raise UsageError(f"{path.parent} is in format {version}, from a newer harness. Upgrade to read it.")
        return msgspec.convert(content, kind)
    except (msgspec.ValidationError, ValueError, RecursionError, OSError) as error:
        raise UsageError(f"{path} is damaged: {error}. Restore it, or measure again.") from None
