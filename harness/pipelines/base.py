"""The controller's half of a pipeline."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from harness.agent.job import SINGLE_ROLE, class_axis
from harness.datasets.inputs import Inputs, check_arrays
from harness.datasets.labels import Labels
from harness.errors import UsageError
from harness.tflite.model import Model
from harness.workspace.workload import Workload

Answer = dict[str, Any]
Row = dict[str, Any]

_BOX_KEYS = {"box", "score", "class"}


class Outline(NamedTuple):
    box: list[float]  # left, top, right, bottom, as fractions
    text: str
    colour: tuple[int, int, int] = (20, 90, 220)
    is_frame: bool = False


def has_boxes(answer: Answer) -> bool:
    """A user's pipeline may keep anything under that key."""
    boxes = answer.get("boxes")
    return isinstance(boxes, list) and all(isinstance(box, dict) and box.keys() >= _BOX_KEYS for box in boxes)


class PipelineKind:
    """As it stands, it serves a user's own pipeline, of which nothing is assumed."""

    roles: tuple[str, ...] = ()  # the networks that it takes; empty for any
    needs_images = False
    scored_on: tuple[str, ...] = ("labels", "boxes")
    method = "pipeline"  # its answers' name in accuracy.csv

    def prepare(self, workload: Workload, models: dict[str, Model], inputs: Inputs) -> dict[str, Any]:
        """Checks that these fit, and gives the settings for the agent's half."""
        return dict(msgspec.to_builtins(workload.settings))

    def classes(self, workload: Workload) -> tuple[str, ...] | None:
        return workload.classes

    def class_count(self, workload: Workload, model: Model) -> int | None:
        """How many classes its answers can name. None where the model does not tell."""
        return None

    def other_methods(self, answers: Iterable[Answer], labels: Labels | None) -> dict[str, list[Answer]]:
        """Further answers that follow from its own. Each gets a row in accuracy.csv."""
        return {}

    def other_tables(self, answers: Iterable[Answer], labels: Labels) -> dict[str, list[Row]]:
        """By file name, which store/layout.py must reserve."""
        return {}

    def outlines(self, answer: Answer, classes: tuple[str, ...]) -> list[Outline] | None:
        """What to draw on the image; None for no picture."""
        if not has_boxes(answer):
            return None
        names = dict(enumerate(classes))
        return [
            Outline(box["box"], f"{names.get(box['class'], box['class'])}: {box['score']:.2f}")
            for box in reversed(answer["boxes"])
        ]


class Tensor(PipelineKind):
    """One network, fed directly. The other built-in pipelines make its checks too."""

    roles: tuple[str, ...] = (SINGLE_ROLE,)
    scored_on: tuple[str, ...] = ("labels",)
    method = "tensor"

    def prepare(self, workload: Workload, models: dict[str, Model], inputs: Inputs) -> dict[str, Any]:
        if inputs.kind == "arrays" and self.needs_images:
            raise UsageError(f'{workload.shown_as}: {workload.pipeline} takes images. For arrays, use "tensor".')
        for model in models.values():
            if inputs.kind == "arrays":
                model.notes += check_arrays(inputs, model.spec["inputs"], model.graph.shown_as)
            elif inputs.kind == "image" and not model.takes_image:
                shapes = " and ".join(f"{each['dtype']} {each['shape']}" for each in model.spec["inputs"])
                cure = 'Set pipeline = "tensor", or `layout` under [input].'
                raise UsageError(f"{model.graph.shown_as} takes {shapes}, not one image. {cure}")
        return super().prepare(workload, models, inputs)

    def class_count(self, workload: Workload, model: Model) -> int | None:
        if len(model.spec["outputs"]) != 1 or (model.yolo and model.yolo.task != "classify"):
            return None
        output = model.spec["outputs"][0]
        if "int" in output["dtype"] and not output["scale"] and output["dtype"] not in ("int8", "uint8"):
            return None  # it holds the classes themselves
        last = output["shape"][class_axis(output["shape"])] if output["shape"] else 0
        return model.class_count or (last if last > 1 else None)
