"""A model file, with how it is to be fed."""

import math
from dataclasses import dataclass, field

from harness.agent.job import SINGLE_ROLE, NetworkSpec
from harness.errors import UsageError
from harness.files import StoredFile
from harness.tflite.graph import Graph, Signature, Subgraph
from harness.tflite.yolo import Yolo


@dataclass
class Model:
    """One network of a variant."""

    role: str
    graph: Graph
    file: StoredFile
    precision: str | None
    signature: Signature
    spec: NetworkSpec
    yolo: Yolo | None = None
    class_names: tuple[str, ...] = ()  # as its file gives them
    assumed_scaling: str | None = None  # what is assumed, and why
    notes: list[str] = field(default_factory=list)
    image_notes: list[str] = field(default_factory=list)  # they hold only when it is fed images

    @property
    def subgraph(self) -> Subgraph:
        return self.graph.subgraphs[self.signature.subgraph]

    @property
    def takes_image(self) -> bool:
        return len(self.spec["inputs"]) == 1 and self.spec["inputs"][0]["image"] is not None

    @property
    def is_resized(self) -> bool:
        return any(tensor["resized"] for tensor in self.spec["inputs"])

    @property
    def class_count(self) -> int | None:
        """None unless its first output is one score a class."""
        shape = self.spec["outputs"][0]["shape"] if self.spec["outputs"] else []
        per_image = shape[1:] if len(shape) > 1 else shape
        return max(math.prod(per_image), 2) if shape and sum(length > 1 for length in per_image) <= 1 else None

    def require_scaling(self, who: str) -> None:
        if self.assumed_scaling:
            table = "[input]" if self.role == SINGLE_ROLE else f"[input.{self.role}]"
            raise UsageError(
                f"{who} needs the input scaling of {self.graph.shown_as}, which the file does not give. "
                f"Set `mean` and `std` under {table}, or pass --mean and --std: value = (pixel - mean) / std."
            )
