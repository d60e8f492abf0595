"""A workload: a file in models/, or bare model files."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from harness.agent.job import SINGLE_ROLE
from harness.datasets.input_files import printable
from harness.errors import UsageError
from harness.workspace.limits import WorkloadLimits, read_workload_limits
from harness.workspace.reading import (
    Count,
    Positive,
    Share,
    Table,
    convert,
    normal_key,
    read_toml,
    resolve,
    suggest,
)

PRECISIONS = ("fp32", "fp16", "int8", "uint8", "int8-dynamic", "int8-weights", "int16x8")
DERIVABLE = ("fp16", "int8", "int8-dynamic", "int8-weights")
PIPELINES = ("classify", "detect", "polarity", "tensor")
POLARITY_ROLES = ("detector", "image", "patch")

Finite = Annotated[float, msgspec.Meta(ge=-1e30, le=1e30)]
Pair = Annotated[tuple[Finite, ...], msgspec.Meta(min_length=2, max_length=2)]
Locate = Callable[[Path], Path]


class InputSettings(Table, frozen=True):
    mean: Finite | tuple[Finite, ...] | None = None
    std: Positive | tuple[Positive, ...] | None = None
    layout: Literal["nhwc", "nchw"] | None = None
    channels: Literal["rgb", "bgr"] | None = None
    crop: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None
    resample: Literal["bilinear", "nearest", "bicubic", "lanczos", "box"] | None = None
    shape: tuple[Count, ...] | None = None
    range: Pair | None = None

    def overridden_by(self, other: "InputSettings | None") -> "InputSettings":
        given = msgspec.structs.asdict(other) if other else {}
        return msgspec.structs.replace(self, **{key: value for key, value in given.items() if value is not None})


class DetectSettings(Table, frozen=True):
    min_score: Share = 0.3
    max_boxes: Count = 10
    nms_iou: Share = 0.6
    boxes: Literal["ssd", "yxyx", "xyxy"] | None = None
    scores: Literal["sigmoid", "softmax", "probabilities"] | None = None
    background: bool = False
    anchors: str | None = None
    box_scales: tuple[Positive, Positive, Positive, Positive] = (10, 10, 5, 5)
    outputs: tuple[Annotated[int, msgspec.Meta(ge=0)], ...] | None = None
    category_ids: tuple[int, ...] | None = None
    first_category_id: int | None = None


class WorkloadSettings(Table, frozen=True):
    pipeline: str | None = None
    about: str = ""
    untrained: bool = False
    images: str | None = None
    inputs: str | None = None
    max_inputs: Count = 30
    calibration: str | None = None
    labels: str | None = None
    classes: tuple[str, ...] | None = None
    raters: Literal["all", "majority"] = "all"
    quantize: str | tuple[str, ...] = ()
    decode: Literal["full", "scaled"] = "full"
    signature: str | None = None
    xnnpack: bool = True
    check_outputs: bool = True
    timeout_s: Positive = 120
    # msgspec copies these defaults.
    precisions: dict[str, str | dict[str, str]] = {}  # noqa: RUF012
    input: dict[str, Any] = {}  # noqa: RUF012
    detect: dict[str, Any] = {}  # noqa: RUF012
    settings: dict[str, Any] = {}  # noqa: RUF012
    files: dict[str, str] = {}  # noqa: RUF012
    gate: dict[str, Any] = {}  # noqa: RUF012


@dataclass(frozen=True)
class ModelFile:
    path: Path
    shown_as: str


@dataclass(frozen=True)
class Workload:
    name: str
    shown_as: str
    variants: dict[str, dict[str, ModelFile]]  # precision -> role -> file
    settings: WorkloadSettings = field(default_factory=WorkloadSettings)
    pipeline: str | None = None  # None: the one that fits the model
    pipeline_file: Path | None = None
    quantize: tuple[str, ...] = ()
    selected: tuple[str, ...] | None = None  # the precisions asked for; None is all
    images: Path | None = None
    inputs: Path | None = None
    calibration: Path | None = None
    labels: Path | None = None
    files: dict[str, Path] = field(default_factory=dict)
    input: InputSettings = field(default_factory=InputSettings)
    named_inputs: dict[str, InputSettings] = field(default_factory=dict)  # by role or tensor name
    detect: DetectSettings = field(default_factory=DetectSettings)
    limits: WorkloadLimits = field(default_factory=WorkloadLimits)


def normal_precision(written: str) -> str:
    """A standard precision in its standard spelling; a user's own label as it is."""
    standard = written.strip().lower().replace("_", "-").replace("float", "fp")
    return standard if standard in PRECISIONS else written.strip()


def read_workload(path: Path, shown_as: str, locate: Locate = lambda path: path) -> Workload:
    """`locate` gives the file that stands for a path, which for a git baseline is a copy."""
    settings = convert(read_toml(locate(path), shown_as), WorkloadSettings, shown_as, choices=("decode", "raters"))

    def held(written: str) -> Path:
        found = locate(resolve(path.parent, written))
        if not found.is_file():
            raise UsageError(f"{shown_as} names {written}, which is not a file. Paths are relative to {path.name}.")
        return found

    def data(written: str | None) -> Path | None:
        return resolve(path.parent, written) if written else None

    pipeline, pipeline_file = (settings.pipeline or "").strip().lower() or None, None
    if settings.pipeline and pipeline and pipeline.endswith(".py"):
        pipeline_file = held(settings.pipeline)
        pipeline = resolve(path.parent, settings.pipeline).name
    elif pipeline and pipeline not in PIPELINES:
        raise UsageError(f"{shown_as}: unknown pipeline `{pipeline}`. {suggest(pipeline, (*PIPELINES, 'a .py file'))}")
    variants = _variants(settings, shown_as, held, pipeline)
    detect = convert(settings.detect, DetectSettings, f"{shown_as} [detect]", choices=("boxes", "scores"))
    files = settings.files | ({"anchors": detect.anchors} if detect.anchors else {})
    if settings.images and settings.inputs:
        raise UsageError(f"{shown_as} has both `images` and `inputs`. Keep one.")
    named = {name: table for name, table in settings.input.items() if isinstance(table, dict)}
    general = {key: value for key, value in settings.input.items() if key not in named}
    return Workload(
        name=printable(path.stem),
        shown_as=shown_as,
        variants=variants,
        settings=settings,
        pipeline=pipeline,
        pipeline_file=pipeline_file,
        quantize=_derived(settings, shown_as, variants),
        images=data(settings.images),
        inputs=data(settings.inputs),
        calibration=data(settings.calibration),
        labels=data(settings.labels),
        files={name: held(written) for name, written in files.items()},
        input=_input_settings(general, f"{shown_as} [input]"),
        named_inputs={name: _input_settings(table, f"{shown_as} [input.{name}]") for name, table in named.items()},
        detect=detect,
        limits=read_workload_limits(settings.gate, shown_as),
    )


def _input_settings(table: dict[str, Any], where: str) -> InputSettings:
    return convert(table, InputSettings, where, choices=("layout", "channels", "resample"))


def _variants(
    settings: WorkloadSettings, shown_as: str, held: Callable[[str], Path], pipeline: str | None
) -> dict[str, dict[str, ModelFile]]:
    if not settings.precisions:
        raise UsageError(f'{shown_as} names no model. Add a [precisions] table, with a line like fp32 = "a.tflite".')
    variants: dict[str, dict[str, ModelFile]] = {}
    for key, entry in settings.precisions.items():
        precision = normal_precision(key)
        if normal_key(key) in WorkloadSettings.__struct_fields__:
            raise UsageError(f"{shown_as}: `{key}` stands under [precisions]. Move it above the first [heading].")
        if precision in variants or precision in ("", "workload", "device", "hardware", "runtime"):
            raise UsageError(f"{shown_as}: the name `{key}` under [precisions] is taken. Choose another.")
        roles = {SINGLE_ROLE: entry} if isinstance(entry, str) else {normal_key(role): entry[role] for role in entry}
        if pipeline == "polarity" and set(roles) != set(POLARITY_ROLES):
            raise UsageError(f"{shown_as}: [precisions.{key}] must name exactly {', '.join(POLARITY_ROLES)}.")
        if pipeline in (None, "classify", "detect", "tensor") and set(roles) != {SINGLE_ROLE}:
            raise UsageError(
                f'{shown_as}: `{key}` must be one file, as {key} = "a.tflite". '
                'Several networks need pipeline = "polarity", or a .py file.'
            )
        if not roles:
            raise UsageError(f"{shown_as}: [precisions.{key}] is empty. Name a file for each network.")
        variants[precision] = {
            role: ModelFile(held(written), f"{written} (in {shown_as})") for role, written in roles.items()
        }
    return variants


def _derived(settings: WorkloadSettings, shown_as: str, variants: dict[str, Any]) -> tuple[str, ...]:
    written = re.findall(r"[^,\s]+", settings.quantize) if isinstance(settings.quantize, str) else settings.quantize
    derived = tuple(dict.fromkeys(map(normal_precision, written)))
    for precision in derived:
        if precision not in DERIVABLE:
            raise UsageError(f"{shown_as}: cannot quantize to `{precision}`. {suggest(precision, DERIVABLE)}")
        if precision in variants:
            raise UsageError(f"{shown_as}: {precision} is both under `quantize` and [precisions]. Keep one.")
    if derived and "fp32" not in variants:
        raise UsageError(f"{shown_as}: `quantize` starts from fp32. Add that file under [precisions].")
    return derived
