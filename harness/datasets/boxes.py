"""Images with labelled boxes, whatever form they came in."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

Box = tuple[float, float, float, float]


class BoxedImage(NamedTuple):
    path: Path
    name: str
    boxes: list[Box]  # left, top, right, bottom, as fractions
    categories: list[int]
    crowds: list[bool]


@dataclass(frozen=True)
class BoxSet:
    images: tuple[BoxedImage, ...]
    category_ids: tuple[int, ...]
    names: dict[int, str]  # of the categories that have one
    names_every_class: bool = False  # of the model that is meant for it. A COCO file may hold only some
    notes: tuple[str, ...] = ()
