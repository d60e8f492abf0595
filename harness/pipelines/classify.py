"""One image in, the top class out."""

from typing import Any

from harness.datasets.inputs import Inputs
from harness.errors import UsageError
from harness.pipelines.base import Tensor
from harness.tflite.model import Model
from harness.workspace.workload import Workload


class Classify(Tensor):
    needs_images = True
    scored_on = ("labels",)
    method = "image"

    def prepare(self, workload: Workload, models: dict[str, Model], inputs: Inputs) -> dict[str, Any]:
        settings, (model,) = super().prepare(workload, models, inputs), models.values()
        if not (outputs := model.class_count) and (shape := model.spec["outputs"][0]["shape"]):
            raise UsageError(f'{model.graph.shown_as} gives {shape}, not a score a class. Set pipeline = "tensor".')
        classes = inputs.labels.classes if inputs.labels else ()
        are_indices = classes == tuple(map(str, range(len(classes))))
        if outputs and (len(classes) > outputs or (len(classes) < outputs and not are_indices)):
            raise UsageError(
                f"{workload.name} has {outputs} outputs, but there are {len(classes)} classes "
                f"({', '.join(classes[:10])}). Name each output in order, as `classes` or --classes; "
                "with negative,positive, neutral images are left out."
            )
        return settings
