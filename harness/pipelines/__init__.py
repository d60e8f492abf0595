"""What the controller knows of each pipeline: its checks, scoring and drawing. Its other half runs in the agent."""

from harness.pipelines.base import PipelineKind, Tensor
from harness.pipelines.classify import Classify
from harness.pipelines.detect import Detect
from harness.pipelines.polarity import Polarity

BUILT_IN = {"classify": Classify(), "detect": Detect(), "polarity": Polarity(), "tensor": Tensor()}


def kind_of(pipeline: str | None) -> PipelineKind:
    return BUILT_IN.get(pipeline or "") or PipelineKind()
