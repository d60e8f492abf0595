"""Boxes in YOLO's form: a data.yaml, and a text file for each image."""

import os
import re
from pathlib import Path
from typing import Any

from harness.datasets.boxes import Box, BoxedImage, BoxSet
from harness.datasets.input_files import IMAGE_SUFFIXES, find_files
from harness.datasets.label_rows import MAX_LABEL_FILE_MB
from harness.errors import UsageError
from harness.files import printable
from harness.workspace.class_names import MAX_CLASS_FILE_MB, MAX_CLASSES, listed_names, read_class_names
from harness.workspace.reading import normal_key, parse_yaml, read_text, resolve

_SPLITS = ("val", "valid", "validation", "test", "train")
_FURTHEST_EDGE = 1.5  # a box may reach past its image, but not as far as one in pixels does
_ROW_FORM = "Write class, centre x, centre y, width and height, as fractions of the image."


def read_yolo_data(path: Path) -> BoxSet:
    content = parse_yaml(read_text(path, MAX_CLASS_FILE_MB), str(path))
    keys = {normal_key(key): value for key, value in content.items()} if isinstance(content, dict) else {}
    split = next((name for name in _SPLITS if keys.get(name) and keys[name] not in ("null", "~", "None")), None)
    entries = [] if not split else keys[split] if isinstance(keys[split], list) else [keys[split]]
    if not entries or not all(isinstance(each, str) for each in (*entries, keys.get("path", ""))):
        raise UsageError(f"{path} names no images. Give it `val:` with their folder, or a text file that lists them.")
    roots, names = _roots(path, keys.get("path", "")), _class_names(path, keys)
    paths = sorted({image for entry in entries for image in _images(_find(entry, roots, path), roots, path)})
    if not paths:
        raise UsageError(f"`{split}` in {path} lists no image. Add some.")
    common, label_files = os.path.commonpath([each.parent for each in paths]), list(map(_label_file, paths))
    images = []
    for image, file in zip(paths, label_files, strict=True):
        rows = _rows(file, len(names), has_key_points="kpt_shape" in keys) if file else []
        boxes, categories = [box for _, box in rows], [category for category, _ in rows]
        images.append(
            BoxedImage(image, printable(str(image.relative_to(common))), boxes, categories, [False] * len(rows))
        )
    if not any(image.boxes for image in images):
        raise UsageError(
            f"No image of {path} has a box. Those of images/a.jpg belong in labels/a.txt; "
            f"the first image is {paths[0]}."
        )
    notes = [f"{path.name} has no `val`, so `{split}` is used."] * (split in ("test", "train"))
    if missing := label_files.count(None):
        notes.append(f"{path.name}: {missing} of the {len(paths)} images have no label file, and so show no object.")
    return BoxSet(tuple(images), tuple(range(len(names))), dict(enumerate(names)), True, tuple(notes))


def _class_names(path: Path, keys: dict[str, Any]) -> tuple[str, ...]:
    written, count = keys.get("names"), str(keys.get("nc", "")).removesuffix(".0")
    if not written:
        if not (re.fullmatch(r"\d{1,9}", count) and 0 < int(count) <= MAX_CLASSES):
            raise UsageError(f"{path} has no `names`. List its classes there, in order.")
        return tuple(map(str, range(int(count))))
    if isinstance(written, str):
        names = read_class_names(resolve(path.parent, written))
    else:
        names = listed_names(written, f"`names` in {path}")
    if count and count != str(len(names)):
        raise UsageError(f"{path} has {len(names)} `names`, but `nc` is {count}. Correct one.")
    return names


def _roots(path: Path, written: str) -> list[Path]:
    """`path:` is often relative to a folder of data sets, or is of the machine that the model was trained on."""
    home = path.absolute().parent
    return [resolve(base, written) for base in (home, home.parent, Path.cwd()) if written] + [home]


def _find(written: str, roots: list[Path], source: Path) -> Path:
    """Failing the whole path, its longest tail: Roboflow writes ../valid/images for a folder beside the file."""
    parts = resolve(Path(), written).parts
    tails = [Path(*parts[start:]) for start in range(len(parts)) if not start or ".." in parts[start - 1 : start]]
    tails += [Path(*parts[start:]) for start in range(1, len(parts) - 1) if parts[0] == "/" or ":" in parts[0]]
    for candidate in (root / tail for tail in tails or [Path()] for root in roots):
        if os.path.exists(found := os.path.normpath(candidate)):
            return Path(found)
    raise UsageError(f"{source} names {written}, which is missing. Paths are relative to `path:`, or to that file.")


def _images(location: Path, roots: list[Path], source: Path) -> list[Path]:
    if location.is_dir() or location.suffix.lower() in IMAGE_SUFFIXES:
        return list(find_files(location, IMAGE_SUFFIXES, str(source)).paths.values())
    lines = (line.strip().strip('"') for line in read_text(location, MAX_LABEL_FILE_MB).splitlines())
    return [_find(line, [location.parent, *roots], location) for line in lines if line and not line.startswith("#")]


def _label_file(image: Path) -> Path | None:
    """With `labels` for the last folder called `images`, or else beside the image."""
    beside = str(image.with_suffix(".txt"))
    apart = [
        re.sub("(.*)/images/", rf"\1/{name}/", beside, count=1, flags=re.IGNORECASE) for name in ("labels", "Labels")
    ]
    return next((Path(each) for each in (*apart, beside) if os.path.isfile(each)), None)


def _rows(file: Path, class_count: int, *, has_key_points: bool) -> list[tuple[int, Box]]:
    """A row that is repeated counts once, and a polygon as the box around it."""
    rows: dict[tuple[float, ...], tuple[int, Box]] = {}
    for number, line in enumerate(read_text(file, MAX_LABEL_FILE_MB).splitlines(), 1):
        where, line = f"{file}, line {number}", line.replace('"', " ").strip(",;| \t\x1a")
        if not line or line.startswith("#"):
            continue
        words = re.split(r"[\s;|]+", line)
        has_decimal_commas = len(words) >= 5 and "." not in line and ", " not in line
        try:
            values = [
                float(word.replace(",", ".")) for word in (words if has_decimal_commas else re.split(r"[\s,;|]+", line))
            ]
        except ValueError:
            raise UsageError(f"{where} is not a row of numbers. {_ROW_FORM}") from None
        category, *coordinates = values[:5] if has_key_points else values
        if len(coordinates) < 4 or len(coordinates) % 2:
            raise UsageError(f"{where} has {len(values)} numbers, not 5. {_ROW_FORM}")
        if not (category.is_integer() and 0 <= category < class_count):
            raise UsageError(
                f"{where} has the class {category:g}, but `names` has 0 to {class_count - 1}. Correct one."
            )
        is_box = len(coordinates) == 4
        if not all(1 - _FURTHEST_EDGE <= each <= _FURTHEST_EDGE for each in coordinates) or (
            is_box and min(coordinates[2:]) < 0
        ):
            raise UsageError(f"{where} holds a box in pixels, or of a negative size. {_ROW_FORM}")
        xs, ys = coordinates[::2], coordinates[1::2]
        if is_box:
            xs, ys = ([centre - length / 2, centre + length / 2] for centre, length in (xs, ys))
        rows[category, *coordinates] = int(category), (min(xs), min(ys), max(xs), max(ys))
    return list(rows.values())
