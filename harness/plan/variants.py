"""A workload in one precision, checked as far as that needs no board, and the job that runs it."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec

from harness.agent.job import SINGLE_ROLE, USER_PIPELINE_FILE, Execution, Job
from harness.datasets import input_files
from harness.datasets.inputs import Inputs, folder_inputs, generated_inputs, labelled_inputs
from harness.errors import UsageError
from harness.files import StoredFile
from harness.pipelines import BUILT_IN, kind_of
from harness.plan.networks import load_model
from harness.tflite import roles
from harness.tflite.model import Model
from harness.workspace.reading import suggest
from harness.workspace.workload import PRECISIONS, Workload


@dataclass(frozen=True)
class Variant:
    workload: Workload
    precision: str
    models: dict[str, Model]  # by role
    inputs: Inputs
    pipeline: str
    pipeline_settings: dict[str, Any]
    pipeline_files: dict[str, StoredFile]
    notes: tuple[str, ...]
    recipe_sha256: str | None = None  # for a derived one: what it was made from, and how
    calibration: Inputs | None = None

    def __str__(self) -> str:
        return f"{self.workload.name} {self.precision}"

    @cached_property
    def job(self) -> Job:
        return Job(
            pipeline=self.pipeline,
            networks={role: model.spec for role, model in self.models.items()},
            sources=self.inputs.sources,
            files={name: file.key for name, file in self.pipeline_files.items()},
            settings=self.pipeline_settings,
            class_outputs=_class_outputs(self.workload, next(iter(self.models.values()))),
            decode=self.workload.decode,
            execution=Execution(xnnpack=self.workload.xnnpack),
            timeout_s=self.workload.timeout_s,
        )

    @property
    def files(self) -> tuple[StoredFile, ...]:
        return (*(model.file for model in self.models.values()), *self.pipeline_files.values(), *self.inputs.files)

    @property
    def assumes_scaling(self) -> bool:
        return self.inputs.kind == "image" and any(model.assumes_scaling for model in self.models.values())

    @property
    def size_bytes(self) -> int:
        return sum(model.file.size_bytes for model in self.models.values())

    @property
    def sha256(self) -> str:
        """Of the networks, the pipeline and their settings. Stored runs hold it, so it must not change."""
        decisive = {
            key: value for key, value in self.job.items() if key in ("pipeline", "networks", "files", "settings")
        }
        content = msgspec.json.encode(decisive | {"xnnpack": self.workload.xnnpack}, order="sorted")
        return self.recipe_sha256 or hashlib.sha256(content).hexdigest()

    def with_inputs(self, inputs: Inputs) -> "Variant":
        go_straight_in = inputs.kind == "arrays" and not self.workload.pipeline_file
        return replace(self, inputs=inputs, pipeline="tensor" if go_straight_in else self.pipeline)

    def require_scaling(self, who: str) -> None:
        for model in self.models.values() if self.inputs.kind == "image" else ():
            model.require_scaling(who)


def load_models(workload: Workload, precision: str) -> dict[str, Model]:
    files, pipeline = workload.precisions[precision], workload.pipeline or "tensor"
    if pipeline not in BUILT_IN and not workload.pipeline_file:
        cure = suggest(pipeline, (*BUILT_IN, "a .py file"))
        raise UsageError(f"{workload.shown_as}: unknown pipeline `{pipeline}`. {cure}")
    if (needed := kind_of(pipeline).roles) and set(files) != set(needed):
        raise UsageError(
            f"{workload.shown_as}: [precisions.{precision}] must name exactly {', '.join(needed)}."
            if len(needed) > 1
            else f'{workload.shown_as}: `{precision}` must be one file, as {precision} = "a.tflite". '
            "Several networks need a `pipeline` that takes them, or a .py file."
        )
    models = {role: load_model(workload, role, file) for role, file in files.items()}
    for model in models.values():
        if precision in PRECISIONS and model.precision != precision:
            raise UsageError(
                f"{model.graph.shown_as} holds {model.precision}, not {precision}. "
                f"List it as `{model.precision}`, or under a label of your own, such as `mixed`."
            )
    return models


def check_named_inputs(workload: Workload, loaded: list[dict[str, Model]]) -> None:
    models = [model for each in loaded for model in each.values()]
    known = [model.role for model in models if model.role != SINGLE_ROLE]
    known += [name for model in models for pair in model.signature.inputs.items() for name in (pair[0], pair[1].name)]
    for name in workload.named_inputs.keys() - {*known, SINGLE_ROLE}:
        raise UsageError(
            f"{workload.shown_as}: no network or input is named `{name}`. {suggest(name, dict.fromkeys(known))}"
        )


def find_inputs(workload: Workload, models: dict[str, Model], limit: int | None) -> Inputs:
    """At most `limit` inputs; None is all that the folder holds."""
    kind = kind_of(workload.pipeline)
    takes_images = workload.pipeline not in (None, "tensor") or next(iter(models.values())).takes_image
    if workload.images and takes_images:
        inputs = folder_inputs("image", workload.images, limit, workload.shown_as)
        input_files.check_images(inputs.files, whole=limit is not None and limit <= 1000)
        return inputs
    if workload.inputs:
        return folder_inputs("arrays", workload.inputs, limit, workload.shown_as)
    if workload.labels and takes_images:  # the labels only name the images here
        return replace(labelled_inputs(workload, kind.classes(workload), limit), labels=None, boxes=None)
    if kind.needs_images:
        raise UsageError(f"{workload.shown_as}: {workload.pipeline} needs images. Set `images`, or pass --images.")
    return generated_inputs(limit or workload.max_inputs)


def build_variant(workload: Workload, precision: str, models: dict[str, Model], inputs: Inputs) -> Variant:
    pipeline = workload.pipeline or _fitting_pipeline(next(iter(models.values())), inputs)
    notes = [note for model in models.values() for note in model.notes]
    if inputs.kind == "image":
        notes += [note for model in models.values() for note in model.image_notes]
    elif workload.images:
        notes.append("it takes no single image, so the images are not used.")
    files = {name: input_files.stored(path) for name, path in workload.files.items()}
    if workload.pipeline_file:
        files[USER_PIPELINE_FILE] = _checked_source(workload)
    settings = kind_of(pipeline).prepare(workload, models, inputs)
    return Variant(workload, precision, models, inputs, pipeline, settings, files, tuple(notes))


def _class_outputs(workload: Workload, model: Model) -> list[int]:
    outputs = list(model.signature.outputs.values())
    if workload.pipeline == "classify" or (len(outputs) == 1 and (workload.classes or workload.labels)):
        return [0]
    return [position for position, tensor in enumerate(outputs) if roles.is_class_scores(model.subgraph, tensor)]


def _fitting_pipeline(model: Model, inputs: Inputs) -> str:
    if inputs.kind != "image":
        return "tensor"
    if roles.detection_outputs(model.subgraph):
        return "detect"
    return "classify" if len(model.spec["outputs"]) == 1 and model.class_count else "tensor"


def _checked_source(workload: Workload) -> StoredFile:
    assert workload.pipeline_file
    file = input_files.stored(workload.pipeline_file)
    try:
        compile(file.path.read_bytes(), workload.pipeline or "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{workload.pipeline} (in {workload.shown_as}) is not valid Python: {error}.") from None
    return file
