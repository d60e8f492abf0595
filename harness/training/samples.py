"""Training images, grouped so that no picture can land on both sides of a split."""

from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from scipy.cluster.hierarchy import DisjointSet

from harness.agent.inference.images import crop_box, open_image
from harness.datasets.boxes import Box
from harness.datasets.coco import read_coco
from harness.datasets.labels import read_labels
from harness.errors import UsageError
from harness.files import StoredFile
from harness.training.progress import Report


@dataclass(frozen=True)
class Sample:
    path: Path
    digest: str
    group: str
    label: int = 0
    boxes: tuple[Box, ...] = ()
    patch: Box | None = None  # set when the sample is a crop of the image

    def open(self) -> Image.Image:
        try:
            image = open_image(self.path)
        except (OSError, ValueError) as error:
            raise UsageError(f"{self.path} is not a readable image ({error}). Replace or unlist it.") from error
        return image if self.patch is None else crop_box(image, self.patch)

    def identity(self) -> tuple[object, ...]:
        """All that training depends on. The path is not: data may move."""
        return self.digest, self.group, self.label, self.boxes, self.patch


@dataclass(frozen=True)
class LabelledSet:
    classes: tuple[str, ...]
    samples: list[Sample]
    order_is_known: bool


@dataclass(frozen=True)
class LabelOptions:
    images_dir: Path | None = None
    classes: tuple[str, ...] | None = None
    raters: str = "all"


def read_labelled_set(path: Path, options: LabelOptions, report: Report) -> LabelledSet:
    """Copies of one file share a group, whatever their names and the groups that they were given."""
    labels = read_labels(path, options.images_dir, options.classes, options.raters)
    for text in labels.notes:
        report(text)
    digests = [StoredFile.of(item.path).sha256 for item in labels.items]
    linked = DisjointSet(digests)
    first_of_group: dict[str, str] = {}
    for item, digest in zip(labels.items, digests, strict=True):
        if item.group:
            linked.merge(first_of_group.setdefault(item.group, digest), digest)
    samples = [
        Sample(item.path, digest, linked[digest], item.label)
        for item, digest in zip(labels.items, digests, strict=True)
    ]
    present = {sample.label for sample in samples}
    if len(present) < 2:
        raise UsageError(f"{path} has images of only one class. A classifier needs at least two.")
    if absent := [name for label, name in enumerate(labels.classes) if label not in present]:
        raise UsageError(f"{path} has no image of the class {absent[0]}. Add some, or list the others in --classes.")
    return LabelledSet(labels.classes, samples, labels.order_is_known)


def read_box_set(path: Path) -> list[Sample]:
    """Categories are dropped: to a saliency detector every box is just an object. A crowd is none."""
    samples = []
    for image in read_coco(path).images:
        digest = StoredFile.of(image.path).sha256
        boxes = tuple(box for box, crowd in zip(image.boxes, image.crowds, strict=True) if not crowd)
        samples.append(Sample(image.path, digest, digest, boxes=boxes))
    if not any(sample.boxes for sample in samples):
        raise UsageError(f"{path} marks only crowds. Give a file with boxes of single objects.")
    return samples
