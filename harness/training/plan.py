"""What `harness train` was asked to make."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from harness.errors import UsageError
from harness.training.catalog import ROLES
from harness.training.recipe import Recipe
from harness.training.samples import LabelOptions


@dataclass(frozen=True)
class Plan:
    name: str
    out: Path
    detector: Recipe
    classifier: Recipe
    box_sets: tuple[Path, ...] = ()
    labels: Path | None = None
    label_options: LabelOptions = field(default_factory=LabelOptions)
    only: str | None = None
    detector_workload: Path | None = None  # gives the patch classifier its crops, in place of `box_sets`
    folds: int | None = None
    about: str | None = None
    force: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*", self.name):
            raise UsageError(f"{self.name!r} cannot name a workload. Use letters, digits, '-', '_' and '.'.")
        if not self.box_sets and not self.labels:
            raise UsageError("There is nothing to train on. Give --labels, --boxes, or both.")
        if self.detector_workload and (self.only != "patch" or self.box_sets):
            raise UsageError("--detector only supplies crops. Use it with --only patch and without --boxes.")
        if self.only in ("image", "patch") and not self.labels:
            raise UsageError(f"The {self.only} classifier learns from labelled images. Give --labels.")
        if self.only in ("detector", "patch") and not (self.box_sets or self.detector_workload):
            other = ", or a trained one with --detector" if self.only == "patch" else ""
            raise UsageError(f"--only {self.only} needs a detector. Give its boxes with --boxes{other}.")
        if self.folds and self.roles == ("detector",):
            raise UsageError("--folds is for classifiers. The detector holds out 10% of each set; leave it out.")

    @property
    def roles(self) -> tuple[str, ...]:
        if self.only:
            return (self.only,)
        if self.box_sets and self.labels:
            return ROLES
        return ("detector",) if self.box_sets else ("image",)

    @property
    def workload_names(self) -> list[str]:
        return [f"{self.name}-fold{fold + 1}" for fold in range(self.folds)] if self.folds else [self.name]
