"""Boxes in COCO's JSON form."""

from pathlib import Path

import msgspec

from harness.datasets.boxes import Box, BoxedImage, BoxSet
from harness.datasets.labels import locate_images
from harness.errors import UsageError
from harness.files import regular
from harness.workspace.reading import Positive, read_text

MAX_COCO_FILE_MB = 1000


class _Image(msgspec.Struct):
    id: int | str
    file_name: str
    width: Positive | None = None
    height: Positive | None = None


class _Annotation(msgspec.Struct):
    image_id: int | str
    bbox: Box
    category_id: int = 1
    iscrowd: bool | float | None = False


class _Category(msgspec.Struct):
    id: int
    name: str | int | None = None


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category] = []


def read_coco(path: Path, images_dir: Path | None = None) -> BoxSet:
    try:
        content = msgspec.json.decode(read_text(path, MAX_COCO_FILE_MB), type=_File, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(
            f"{path} is not in COCO form: {error}. It needs `images` (id, file_name) "
            "and `annotations` (image_id, and bbox as x, y, width, height in pixels)."
        ) from None
    paths = locate_images(path, [image.file_name for image in content.images], images_dir)
    images, sizes = {}, {}
    for image, image_path in zip(content.images, paths, strict=True):
        if str(image.id) in images:
            raise UsageError(f"{path}: two images have the id {image.id}. Give each its own.")
        images[str(image.id)] = BoxedImage(image_path, image.file_name, [], [], [])
        sizes[str(image.id)] = (image.width, image.height) if image.width and image.height else _size(image_path)
    for annotation in content.annotations:
        key, (x, y, box_width, box_height) = str(annotation.image_id), annotation.bbox
        if key not in images:
            raise UsageError(f"{path}: a box belongs to image {key}, which `images` does not list. Add it there.")
        if box_width < 0 or box_height < 0:
            raise UsageError(f"{path}: a box of image {key} has a negative size. A bbox is x, y, width, height.")
        width, height = sizes[key]
        images[key].boxes.append((x / width, y / height, (x + box_width) / width, (y + box_height) / height))
        images[key].categories.append(annotation.category_id)
        images[key].crowds.append(bool(annotation.iscrowd))
    if not content.annotations:
        raise UsageError(f"{path} holds no boxes. Add `annotations`, or name another file.")
    if all(max(each.bbox) <= 1 for each in content.annotations):
        raise UsageError(f"{path} gives its boxes as fractions. COCO's are x, y, width, height in pixels.")
    category_ids = {each.id for each in content.categories} | {each.category_id for each in content.annotations}
    names = {each.id: str(each.name) for each in content.categories if each.name is not None}
    return BoxSet(tuple(images.values()), tuple(sorted(category_ids)), names)


def _size(path: Path) -> tuple[float, float]:
    from harness.agent.inference.images import open_image

    try:
        return open_image(regular(path)).size
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the image {path}: {error}. Replace it.") from None
