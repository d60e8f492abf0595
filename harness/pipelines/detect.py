"""One image in, boxes out: how a detector's outputs are read and drawn."""

import math
from typing import Any

import msgspec

from harness.datasets.inputs import Inputs
from harness.errors import UsageError
from harness.pipelines.base import Answer, Outline, Tensor
from harness.tflite import roles
from harness.tflite.model import Model
from harness.workspace.workload import Workload


class Detect(Tensor):
    needs_images = True
    scored_on = ("boxes",)
    method = "detect"

    def prepare(self, workload: Workload, models: dict[str, Model], inputs: Inputs) -> dict[str, Any]:
        super().prepare(workload, models, inputs)
        return detection_settings(workload, *models.values())

    def outlines(self, answer: Answer, classes: tuple[str, ...]) -> list[Outline]:
        names = dict(enumerate(classes))
        return [
            Outline(box["box"], f"{names.get(box['class'], box['class'])}: {box['score']:.2f}")
            for box in reversed(answer["boxes"])
        ]


def detection_settings(workload: Workload, model: Model) -> dict[str, Any]:
    given, name = workload.detect, model.graph.shown_as
    where = f"[detect] in {workload.shown_as}"
    shapes = [output["shape"] for output in model.spec["outputs"]]
    outputs = list(given.outputs or roles.detection_outputs(model.subgraph) or ())
    if not outputs and len(shapes) == 2:
        with_four = [position for position, shape in enumerate(shapes) if shape[-1:] == [4]]
        outputs = [with_four[0], 1 - with_four[0]] if len(with_four) == 1 else []
    if len(outputs) not in (2, 4) or max(outputs) >= len(shapes):
        raise UsageError(
            f"Cannot tell the boxes from the scores in the outputs of {name}, {shapes}. Give their positions "
            f"under {where}: outputs = [boxes, scores], or [boxes, scores, classes, count] if already suppressed."
        )
    settings: dict[str, Any] = msgspec.structs.asdict(given) | {"outputs": outputs}
    if len(outputs) == 4:
        return settings | {"boxes": "xyxy" if given.boxes == "xyxy" else "yxyx"}
    is_probability = model.spec["outputs"][outputs[1]]["is_probability"]
    settings["scores"] = given.scores or ("probabilities" if is_probability else None)
    settings["boxes"] = given.boxes or ("ssd" if given.anchors else None)
    if not settings["boxes"] or not settings["scores"]:
        raise UsageError(
            f'{name} gives raw boxes and scores. Say what they are under {where}: boxes = "ssd", "yxyx" or "xyxy"; '
            'scores = "sigmoid", "softmax" or "probabilities"; and background = true if the first class is that.'
        )
    if settings["boxes"] == "ssd":
        _check_anchors(workload, math.prod(shapes[outputs[0]][:-1]), where)
    return settings


def _check_anchors(workload: Workload, box_count: int, where: str) -> None:
    import numpy as np

    try:
        fits = np.load(workload.files["anchors"]).shape[-2:] == (box_count, 4)
    except (KeyError, OSError, ValueError, EOFError, AttributeError):
        fits = False
    if not fits:
        raise UsageError(
            f"{where} needs `anchors`: an .npy file of {box_count} rows of centre y, centre x, height and width."
        )
