"""What the controller asks a worker to run. Files are named by their key in the store."""

from __future__ import annotations

from typing import Any, TypedDict


class TensorSpec(TypedDict):
    name: str
    index: int
    dtype: str
    shape: list[int]
    scale: float  # 0 where the tensor is not quantized
    zero_point: int


class ImageSpec(TypedDict):
    width: int
    height: int
    channels: int
    channels_first: bool
    bgr: bool
    crop: float | None
    resample: str
    mean: list[float] | None  # None: the pixels span the whole range of an 8-bit tensor
    std: list[float] | None


class InputSpec(TensorSpec):
    resized: bool
    image: ImageSpec | None
    generated_range: list[float]


class OutputSpec(TensorSpec):
    is_probability: bool


class _OtherState(TypedDict, total=False):
    """State that the runtime's own reset misses. The keys are absent where there is none."""

    initializers: list[int]  # the subgraphs that give resource variables their first values
    variables: list[TensorSpec]  # the variable tensors of a subgraph other than the first


class NetworkSpec(_OtherState):
    file: str
    subgraph: int
    stateful: bool
    inputs: list[InputSpec]
    outputs: list[OutputSpec]


class Source(TypedDict):
    """One input of a workload: a file, or the seed of generated values."""

    name: str
    kind: str  # image, arrays or generated
    file: str
    seed: int


class Execution(TypedDict):
    """How the networks are run. Each field is a key of a workload, and part of a cell's fingerprint."""

    xnnpack: bool


class Job(TypedDict):
    pipeline: str  # a built-in's name, or the name of the user's file
    networks: dict[str, NetworkSpec]
    sources: list[Source]
    files: dict[str, str]
    settings: dict[str, Any]
    class_outputs: list[int]  # the positions of the outputs that are known to be class scores
    decode: str
    execution: Execution
    timeout_s: float


SINGLE_ROLE = "model"
BACKGROUND_STAGE = "background"
USER_PIPELINE_FILE = ".pipeline"


def is_user_pipeline(job: Job) -> bool:
    return USER_PIPELINE_FILE in job["files"]


def stage_name(role: str, stage: str) -> str:
    return stage if role == SINGLE_ROLE else f"{role}_{stage}"


def is_invoke_stage(stage: str) -> bool:
    return stage == "invoke" or stage.endswith("_invoke")
