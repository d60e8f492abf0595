"""When the two sides of a gate or a comparison may be set against each other."""

from typing import NamedTuple

from harness.analysis.verdicts import CellVerdict
from harness.store.record import CellKey
from harness.workspace.workload import PIPELINES


class Allowed(NamedTuple):
    """What the user has said may pass."""

    unlike: bool = False
    removed: bool = False
    new: bool = False


def gone(key: CellKey, allowed: Allowed) -> CellVerdict:
    details = [] if allowed.removed else ["Only the baseline has it. If that is meant, pass --allow-removed."]
    return CellVerdict(**key._asdict(), verdict="removed" if allowed.removed else "vanished", details=details)


def do_unlike_work(old_pipeline: str, new_pipeline: str) -> bool:
    """Built-in pipelines each give another kind of answer. Moving to or from one's own code is a change to gate.

    `tensor` is what a model falls to when nothing fits it, so there post-processing may have been lost unnoticed.
    """
    are_built_in = old_pipeline in PIPELINES and new_pipeline in PIPELINES
    return old_pipeline != new_pipeline and (are_built_in or new_pipeline == "tensor")
