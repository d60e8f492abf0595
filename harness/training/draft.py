"""A workload that is ready to be written: its TOML document and the files that it names."""

import io
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from harness.errors import UsageError
from harness.training.networks.anchors import BOX_SCALES
from harness.training.networks.inputs import InputFormat
from harness.training.store import write_file

SAMPLE_PREFIX = "sample_"
NMS_IOU = 0.45


@dataclass(frozen=True)
class Exported:
    content: bytes
    input: InputFormat
    anchors: np.ndarray | None = None  # of a detector
    background: bool = False  # whether a detector's first score is no class


@dataclass
class Draft:
    name: str
    document: dict[str, Any]
    files: dict[str, bytes] = field(default_factory=dict)  # by path, relative to the workload file

    def add_networks(self, networks: dict[str, Exported], prefix: str) -> None:
        """All three roles make a polarity pipeline; one alone detects or classifies."""
        alone = len(networks) == 1
        files = {role: f"{prefix}{'' if alone else role + '_'}fp32.tflite" for role in networks}
        inputs = {role: network.input.table() for role, network in networks.items()}
        self.files |= {files[role]: network.content for role, network in networks.items()}
        if alone:
            (role,) = networks
            pipeline = "detect" if role == "detector" else "classify"
            tables: dict[str, Any] = {"precisions": {"fp32": files[role]}, "input": inputs[role]}
        else:
            pipeline, tables = "polarity", {"precisions": {"fp32": files}, "input": inputs}
        self.document = {"pipeline": pipeline} | self.document | tables
        if detector := networks.get("detector"):
            self._add_decoding(detector, f"{prefix}anchors.npy")

    def _add_decoding(self, detector: Exported, anchors_file: str) -> None:
        np.save(buffer := io.BytesIO(), np.asarray(detector.anchors, dtype=np.float32))
        self.files[anchors_file] = buffer.getvalue()
        self.document["detect"] = {
            "boxes": "ssd",
            "anchors": anchors_file,
            "box_scales": list(BOX_SCALES),
            "scores": "sigmoid",
            "background": detector.background,
            "min_score": 0.3,
            "max_boxes": 10,
            "nms_iou": NMS_IOU,
        }

    def add_images(self, folder: str, images: list[tuple[str, bytes]]) -> None:
        """Each image is its file's suffix and content."""
        self.document["images"] = folder
        for index, (suffix, content) in enumerate(images):
            self.files[f"{folder}/{SAMPLE_PREFIX}{index:03}{suffix}"] = content

    def save(self, out: Path) -> Path:
        path = out / f"{self.name}.toml"
        for name, content in self.files.items():
            write_file(out / name, content)
        # Images left by an earlier split could be held out by this one.
        for folder in {(out / name).parent for name in self.files if f"/{SAMPLE_PREFIX}" in name}:
            for image in folder.glob(f"{SAMPLE_PREFIX}[0-9][0-9][0-9].*"):
                if image.relative_to(out).as_posix() not in self.files:
                    image.unlink()
        write_file(path, tomlkit.dumps(self.document).encode())
        return path


def refuse_to_replace(paths: list[Path]) -> None:
    if taken := [path for path in paths if path.exists()]:
        raise UsageError(f"{taken[0]} already exists. Pass --force to replace it, or choose another --out.")
