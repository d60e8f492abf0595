"""What differs between a gate's two sides, and which operators explain a slower invoke."""

import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np

from harness.agent.job import HELPER_FILE_PREFIX, SINGLE_ROLE, USER_PIPELINE_FILE
from harness.agent.protocol import Profile
from harness.analysis.alignment import align, differing
from harness.analysis.operator_times import operator_times
from harness.analysis.verdicts import Cause
from harness.plan.variants import Variant
from harness.tflite import contents
from harness.tflite.graph import Operator
from harness.tflite.layers import layer_name, shape_text
from harness.tflite.model import Model

_NOTABLE_SHARE = 0.05  # of all that was added
_MOST_CAUSES = 5
_SHOWN_CHARS = 60
_LEFT_OUT = 20  # the cost of an operator with no counterpart. Pairing two unlike ones costs more than two of these
_IMAGE_KEYS = ("mean", "std", "crop", "resample", "letterbox")


def differences(old: Variant, new: Variant) -> list[str]:
    before, after = _facts(old), _facts(new)
    changed = [name for name in {**before, **after} if before.get(name) != after.get(name)]
    return [f"{name}: {_shown(before.get(name))} -> {_shown(after.get(name))}" for name in changed]


def _shown(value: object) -> str:
    return "none" if value is None else str(value)[:_SHOWN_CHARS]


def _facts(variant: Variant) -> dict[str, Any]:
    facts: dict[str, Any] = {"pipeline": variant.pipeline, "requirements": ", ".join(variant.workload.requirements)}
    for role, model in variant.models.items():
        prefix = "" if role == SINGLE_ROLE else f"{role} "
        facts |= {prefix + name: value for name, value in _model_facts(model, variant.inputs.kind != "generated")}
    for name, file in variant.pipeline_files.items():
        shown = "the pipeline's code" if name == USER_PIPELINE_FILE else f"file {name.removeprefix(HELPER_FILE_PREFIX)}"
        facts[shown] = f"{file.size_bytes:,} bytes ({file.sha256[:8]})"
    facts |= {f"setting {key}": value for key, value in variant.pipeline_settings.items()}
    return {name: value for name, value in facts.items() if value != ""}


def _model_facts(model: Model, has_real_inputs: bool) -> Iterator[tuple[str, Any]]:
    yield "file", f"{model.file.size_bytes / 1e6:.3g} MB ({model.file.sha256[:8]})"
    yield "precision", model.precision
    yield "input", ", ".join(f"{each['dtype']} {each['shape']}" for each in model.spec["inputs"])
    yield "parameters", f"{contents.parameters(model.graph):,}"
    macs = None if model.is_resized else contents.macs(model.subgraph)
    yield "multiply-adds", macs and f"{macs:,}"
    for image in filter(None, (each["image"] for each in model.spec["inputs"] if has_real_inputs)):
        yield "channels", "bgr" if image["bgr"] else "rgb"
        yield from ((key, image.get(key)) for key in _IMAGE_KEYS)


def operator_causes(sides: tuple[Variant, Variant], profiles: list[Profile]) -> list[Cause]:
    """The largest first, in ms an input. Operators are matched by structure, since exports rename them."""
    causes: list[Cause] = []
    for role in sides[1].models.keys() & sides[0].models.keys():
        old, new = (_Timed(side.models[role], profile) for side, profile in zip(sides, profiles, strict=True))
        if old.is_split and new.is_split:
            causes += _causes(old, new)
    causes.sort(key=lambda cause: -abs(cause.change_ms))
    least_ms = _NOTABLE_SHARE * sum(cause.change_ms for cause in causes if cause.change_ms > 0)
    slower = [cause for cause in causes if cause.change_ms >= least_ms > 0]
    removed = [cause for cause in causes if cause.change == "removed" and -cause.change_ms >= least_ms]
    return slower[:_MOST_CAUSES] + removed[:_MOST_CAUSES]


class _Timed:
    def __init__(self, model: Model, profile: Profile) -> None:
        self.role, subgraph = model.role, model.subgraph
        self.calls = statistics.fmean(each[self.role] for each in profile["calls"])
        rows = operator_times(subgraph, profile["networks"][self.role])
        self.is_split = bool(rows) and not any(row.is_whole_partition for row in rows)
        self.ms = {row.index: row.ms for row in rows}
        self.backends = {index: row.backend for row in rows for index in (row.index, *row.fused)}
        self.indices = sorted(self.backends)
        self.operators = [subgraph.operators[index] for index in self.indices]


def _shapes(operator: Operator) -> tuple[object, ...]:
    return tuple(each and each.shape for each in (*operator.inputs, *operator.outputs))


def _causes(old: _Timed, new: _Timed) -> Iterator[Cause]:
    def cost(weight: int, key: Any) -> np.ndarray:
        return differing(list(map(key, old.operators)), list(map(key, new.operators)), weight)

    costs = cost(2 * _LEFT_OUT + 1, lambda each: each.name) + cost(6, _shapes)
    costs += cost(6, lambda each: shape_text(each.outputs)) + cost(1, layer_name)
    for before, after in align(costs, np.full(len(old.operators), _LEFT_OUT), np.full(len(new.operators), _LEFT_OUT)):
        # A network's own calls may differ too; both are counted at the candidate's, so that this is the layer's doing.
        old_ms = 0 if before is None else old.ms.get(old.indices[before], 0) * new.calls
        new_ms = 0 if after is None else new.ms.get(new.indices[after], 0) * new.calls
        side, position = (new, after) if after is not None else (old, before or 0)
        operator, how = side.operators[position], None
        if before is not None and after is not None:
            how = _how(
                old.operators[before], operator, old.backends[old.indices[before]], new.backends[new.indices[after]]
            )
        change = "added" if before is None else "removed" if after is None else "slowed"
        yield Cause(side.role, side.indices[position], operator.name, layer_name(operator), change, old_ms, new_ms, how)


def _how(old: Operator, new: Operator, old_backend: str, new_backend: str) -> str | None:
    parts = [f"{old_backend} -> {new_backend}"] * (old_backend != new_backend)
    shapes = {"weights": [shape_text(each.inputs[1:2]) for each in (old, new)]} if contents.operator_macs(new) else {}
    for name, (before, after) in {**shapes, "output": [shape_text(each.outputs) for each in (old, new)]}.items():
        parts += [f"{name} {before} -> {after}"] * (before != after)
    return ", ".join(parts) or None


def newly_undelegated(old: list[str], new: list[str]) -> list[str]:
    lost = [name for name in new if name not in old]
    return [f"XNNPACK no longer takes: {', '.join(lost)}"] * bool(lost)
