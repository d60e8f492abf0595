"""Turns a workload into jobs, one for each precision, checking all that needs no board."""

import hashlib
import math
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from harness.agent.job import SINGLE_ROLE, USER_PIPELINE_FILE, Job
from harness.datasets import input_files
from harness.datasets.ground_truth import read_truth
from harness.datasets.inputs import Inputs, check_arrays, folder_inputs, generated_inputs, labelled_inputs
from harness.errors import UsageError
from harness.files import StoredFile
from harness.pipelines.detect import detection_settings
from harness.plan.networks import Model, load_model
from harness.tflite import roles
from harness.workspace.reading import suggest
from harness.workspace.workload import PRECISIONS, Workload


@dataclass(frozen=True)
class Variant:
    """A workload in one precision."""

    workload: Workload
    precision: str
    models: dict[str, Model]
    inputs: Inputs
    job: Job
    own_files: tuple[StoredFile, ...]
    notes: tuple[str, ...]
    recipe_sha256: str | None = None  # for a derived one: what it was made from, and how
    calibration: Inputs | None = None

    @property
    def files(self) -> tuple[StoredFile, ...]:
        return (*self.own_files, *self.inputs.files)

    @property
    def assumes_scaling(self) -> bool:
        return self.inputs.kind == "image" and any(model.assumes_scaling for model in self.models.values())

    @property
    def work(self) -> str:
        """Its pipeline. A graph that decodes and suppresses its own boxes detects, even when it is run as `tensor`."""
        is_detector = any(roles.detection_outputs(model.subgraph) for model in self.models.values())
        return "detect" if is_detector and self.job["pipeline"] == "tensor" else self.job["pipeline"]

    @property
    def size_bytes(self) -> int:
        return sum(model.file.size_bytes for model in self.models.values())

    @property
    def sha256(self) -> str:
        """Of all that decides the answers, inputs and decoding aside. The same on any controller."""
        aside = ("sources", "decode", "timeout_s", "class_outputs")
        decisive = {key: value for key, value in self.job.items() if key not in aside}
        return self.recipe_sha256 or hashlib.sha256(msgspec.json.encode(decisive, order="sorted")).hexdigest()

    def with_inputs(self, inputs: Inputs) -> "Variant":
        job = self.job | {"sources": inputs.sources}
        if inputs.kind == "arrays" and not self.workload.pipeline_file:  # they go straight into the network
            job["pipeline"] = "tensor"
        return replace(self, inputs=inputs, job=job)


def load_models(workload: Workload, precision: str) -> dict[str, Model]:
    models = {role: load_model(workload, role, file) for role, file in workload.variants[precision].items()}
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
    takes_images = workload.pipeline not in (None, "tensor") or next(iter(models.values())).takes_image
    if workload.images and takes_images:
        inputs = folder_inputs("image", workload.images, limit, workload.shown_as)
        input_files.check_images(inputs.files, whole=limit is not None and limit <= 1000)
        return inputs
    if workload.inputs:
        return folder_inputs("arrays", workload.inputs, limit, workload.shown_as)
    if workload.labels and takes_images:
        return labelled_inputs(*read_truth(workload, limit))
    if workload.pipeline in ("classify", "detect", "polarity"):
        raise UsageError(
            f"{workload.shown_as}: {workload.pipeline} needs images. Set `images` there, or pass --images."
        )
    return generated_inputs(limit or workload.settings.max_inputs)


def build_variant(workload: Workload, precision: str, models: dict[str, Model], inputs: Inputs) -> Variant:
    first = next(iter(models.values()))
    pipeline = workload.pipeline or _fitting_pipeline(first, inputs)
    notes = [note for model in models.values() for note in model.notes]
    if inputs.kind == "image":
        notes += [note for model in models.values() for note in model.image_notes]
    elif workload.images:
        notes.append("it takes no single image, so the images are not used.")
    files = {name: input_files.stored(path) for name, path in workload.files.items()}
    settings: dict[str, Any] = msgspec.to_builtins(workload.settings.settings)
    if workload.pipeline_file:
        files[USER_PIPELINE_FILE] = _checked_source(workload)
    else:
        _check_fit(workload, pipeline, models, inputs)
    if pipeline in ("detect", "polarity"):
        settings = detection_settings(workload, models.get("detector", first))
    job = Job(
        pipeline=pipeline,
        networks={role: model.spec for role, model in models.items()},
        sources=inputs.sources,
        files={name: file.key for name, file in files.items()},
        settings=settings,
        class_outputs=_class_outputs(workload, first),
        decode=workload.settings.decode,
        xnnpack=workload.settings.xnnpack,
        timeout_s=workload.settings.timeout_s,
    )
    own_files = (*(model.file for model in models.values()), *files.values())
    variant = Variant(workload, precision, models, inputs, job, own_files, tuple(notes))
    if pipeline == "polarity":  # the boxes decide how many patches are timed
        require_scaling(variant, "The detector", [models["detector"]])
    return variant


def require_scaling(variant: Variant, who: str, models: list[Model] | None = None) -> None:
    for model in models or variant.models.values():
        if model.assumes_scaling and variant.inputs.kind == "image":
            table = "[input]" if model.role == SINGLE_ROLE else f"[input.{model.role}]"
            raise UsageError(
                f"{who} needs the input scaling of {model.graph.shown_as}, which the file does not give. "
                f"Set `mean` and `std` under {table}, or pass --mean and --std: value = (pixel - mean) / std."
            )


def class_count(model: Model) -> int | None:
    """None unless the model's first output is one score a class."""
    shape = model.spec["outputs"][0]["shape"] if model.spec["outputs"] else []
    per_image = shape[1:] if len(shape) > 1 else shape
    return max(math.prod(per_image), 2) if shape and sum(length > 1 for length in per_image) <= 1 else None


def _class_outputs(workload: Workload, model: Model) -> list[int]:
    outputs = list(model.signature.outputs.values())
    if workload.pipeline == "classify" or (len(outputs) == 1 and (workload.settings.classes or workload.labels)):
        return [0]
    return [position for position, tensor in enumerate(outputs) if roles.is_class_scores(model.subgraph, tensor)]


def _fitting_pipeline(model: Model, inputs: Inputs) -> str:
    if inputs.kind != "image":
        return "tensor"
    if roles.detection_outputs(model.subgraph):
        return "detect"
    return "classify" if len(model.spec["outputs"]) == 1 and class_count(model) else "tensor"


def _check_fit(workload: Workload, pipeline: str, models: dict[str, Model], inputs: Inputs) -> None:
    for role, model in models.items():
        name = model.graph.shown_as
        if inputs.kind == "arrays":
            if pipeline != "tensor":
                raise UsageError(f'{workload.shown_as}: {pipeline} takes images. For arrays, set pipeline = "tensor".')
            check_arrays(inputs, model.spec["inputs"], name)
        if inputs.kind == "image" and not model.takes_image:
            shapes = " and ".join(f"{each['dtype']} {each['shape']}" for each in model.spec["inputs"])
            raise UsageError(
                f'{name} takes {shapes}, not one image. Set pipeline = "tensor", or `layout` under [input].'
            )
        if pipeline == "classify" and not class_count(model) and model.spec["outputs"][0]["shape"]:
            raise UsageError(
                f'{name} gives {model.spec["outputs"][0]["shape"]}, not a score a class. Set pipeline = "tensor".'
            )
        if pipeline == "polarity" and role != "detector" and class_count(model) != 2:
            raise UsageError(f"{name} must give [negative, positive], but gives {model.spec['outputs'][0]['shape']}.")


def _checked_source(workload: Workload) -> StoredFile:
    assert workload.pipeline_file
    file = input_files.stored(workload.pipeline_file)
    try:
        compile(file.path.read_bytes(), workload.pipeline or "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{workload.pipeline} (in {workload.shown_as}) is not valid Python: {error}.") from None
    return file
