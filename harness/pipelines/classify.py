"""One image in, the top class out."""

from typing import Any

from harness.datasets.inputs import Inputs
from harness.errors import UsageError
from harness.pipelines.base import Tensor
from harness.tflite.model import Model
from harness.workspace.workload import Workload


class Classify(Tensor):
    needs_images = True
    method = "image"

    def prepare(self, workload: Workload, models: dict[str, Model], inputs: Inputs) -> dict[str, Any]:
        settings, (model,) = super().prepare(workload, models, inputs), models.values()
        if not model.class_count and (shape := model.spec["outputs"][0]["shape"]):
            raise UsageError(f'{model.graph.shown_as} gives {shape}, not a score a class. Set pipeline = "tensor".')
        return settings

    def class_count(self, workload: Workload, model: Model) -> int | None:
        return super().class_count(workload, model) if len(model.spec["outputs"]) == 1 else model.class_count
