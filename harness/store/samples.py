"""One cell's timed inferences."""

import math
from array import array
from collections.abc import Sequence
from itertools import compress
from sys import intern
from typing import Any

import numpy as np

from harness.agent.job import is_invoke_stage
from harness.agent.protocol import Block
from harness.store.csv_log import TEXT_COLUMNS

SAMPLE_COLUMNS = ("process", "input", "total_ms", "invoke_ms", "spoiled")


def sample_row(stages_ns: dict[str, int], counts: dict[str, float] | None = None) -> dict[str, Any]:
    """A sample's numbers by column. A user's stage or count cannot take the name of a fixed column."""
    row = {
        "total_ms": sum(stages_ns.values()) / 1e6,
        "invoke_ms": sum(ns for stage, ns in stages_ns.items() if is_invoke_stage(stage)) / 1e6,
    }
    for stage, ns in stages_ns.items():
        if stage != "invoke":
            row[("stage_total" if stage == "total" else stage) + "_ms"] = ns / 1e6
    for name, number in (counts or {}).items():
        is_taken = name in SAMPLE_COLUMNS or name in TEXT_COLUMNS or name.endswith("_ms")
        row[name + "_count" if is_taken else name] = number
    return row


def block_rows(block: Block, process: int, input_names: Sequence[str]) -> list[dict[str, Any]]:
    shared = {"process": process, "spoiled": block["conditions"]["spoiled"]}
    return [
        shared | {"input": input_names[sample["source"]]} | sample_row(sample["stages_ns"], sample["counts"])
        for sample in block["samples"]
    ]


class Samples:
    def __init__(self) -> None:
        self.inputs: list[str] = []
        self.spoiled: list[str] = []
        self.sound_count = 0
        self._numbers: dict[str, array[float]] = {}

    def add_rows(self, rows: list[dict[str, Any]]) -> None:
        names = dict.fromkeys(name for row in rows for name in row)
        self.extend({name: [row.get(name, "") for row in rows] for name in names})

    def extend(self, columns: dict[str, Sequence[Any]]) -> None:
        """Numbers may be text. Empty is NaN."""
        before = len(self.inputs)
        self.inputs += map(intern, columns["input"])
        self.spoiled += map(intern, columns["spoiled"])
        self.sound_count += columns["spoiled"].count("")
        for name, values in columns.items():
            blanks = values.count("")
            if name not in TEXT_COLUMNS and blanks < len(values):
                numbers = self._numbers.setdefault(name, array("d", [math.nan]) * before)
                numbers.extend(map(float, [math.nan if each == "" else each for each in values] if blanks else values))
        for numbers in self._numbers.values():
            numbers.extend([math.nan] * (len(self.inputs) - len(numbers)))

    def every(self, column: str) -> np.ndarray:
        return np.array(self._numbers.get(column, ()), np.float64)

    def sound(self, column: str) -> np.ndarray:
        values = self.every(column)
        return values if self.sound_count == len(self.inputs) else values[[not reason for reason in self.spoiled]]

    def sound_inputs(self) -> list[str]:
        return list(compress(self.inputs, (not reason for reason in self.spoiled)))

    def stage_means_ms(self) -> dict[str, float]:
        """They add up to the mean total. A stage that an input did not reach took it no time."""
        stages = [name.removesuffix("_ms") for name in self._numbers if name.endswith("_ms") and name != "total_ms"]
        if not self.sound_count:
            return {}
        means = {stage: float(np.nansum(self.sound(stage + "_ms"))) / self.sound_count for stage in stages}
        # invoke_ms is the sum over all networks, those with a column of their own included.
        means["invoke"] -= sum(ms for stage, ms in means.items() if stage.endswith("_invoke"))
        return {stage: ms for stage, ms in means.items() if stage != "invoke" or ms > 1e-6}
