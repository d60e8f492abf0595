"""Labelled inputs, from class folders or a label file. Nothing is skipped or guessed in silence."""

import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from harness.datasets.input_files import IMAGE_SUFFIXES, find_files
from harness.datasets.label_rows import Row, read_rows
from harness.errors import UsageError
from harness.workspace.class_names import MAX_CLASSES
from harness.workspace.reading import resolve

POLARITY_CLASSES = ("negative", "positive")
_WITH_NEUTRAL = ("negative", "neutral", "positive")
_DATA_SET_FOLDERS = ("Agg_AMT_Candidates", "data", "images")
_WORDNET_ID = re.compile(r"^n\d{8}\b")


class Labelled(NamedTuple):
    path: Path
    label: int
    group: str | None
    name: str


@dataclass(frozen=True)
class Labels:
    classes: tuple[str, ...]
    items: tuple[Labelled, ...]
    order_is_known: bool  # False: the classes are merely sorted by name
    notes: tuple[str, ...]


def read_labels(
    path: Path,
    images_dir: Path | None = None,
    classes: Sequence[str] | None = None,
    raters: str = "all",
    suffixes: Sequence[str] | None = IMAGE_SUFFIXES,
) -> Labels:
    """`suffixes` are those of the inputs. None is any, and needs a label file."""
    rows = _folder_rows(path, suffixes or ()) if path.is_dir() else read_rows(path, raters, suffixes)
    notes = []
    if disputed := sum(row.label is None for row in rows):
        notes.append(f'{path.name}: {disputed} images are left out, as their raters disagree (raters = "{raters}").')
    rows = [row for row in rows if row.label is not None]
    written = {row.label: row.line for row in reversed(rows) if row.label}
    names, indices, order_is_known = _number_classes(path, written, classes)
    if neutral := sum(indices[row.label or ""] is None for row in rows):
        notes.append(f"{path.name}: {neutral} neutral images are left out, as there are two classes.")
    kept = [(row, index) for row in rows if (index := indices[row.label or ""]) is not None]
    if not kept:
        raise UsageError(
            f"{path} holds no labelled image. Give it the columns `image` and `label`, and a row an image."
        )
    paths = locate_images(path, [row.image for row, _ in kept], images_dir)
    items: dict[str, Labelled] = {}
    for (row, index), image_path in zip(kept, paths, strict=True):
        item = Labelled(image_path, index, row.group, row.image.replace("\\", "/"))
        if items.setdefault(os.path.normpath(image_path), item).label != index:
            raise UsageError(f"{path}, line {row.line}: {row.image} has another label above. Keep one.")
    if len(items) < len(kept):
        notes.append(f"{path.name}: {len(kept) - len(items)} repeated rows count once.")
    return Labels(names, tuple(items.values()), order_is_known, tuple(notes))


def _folder_rows(folder: Path, suffixes: Sequence[str]) -> list[Row]:
    names = list(find_files(folder, suffixes, "`labels`").paths)
    if loose := [name for name in names if "/" not in name]:
        raise UsageError(
            f"{folder / loose[0]} is in no class's folder. Move it into one, or name a label file. "
            "Segmentation masks cannot be scored."
        )
    return [Row(number, name, name.partition("/")[0]) for number, name in enumerate(names, 1)]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split())).casefold()


def class_lookup(classes: Sequence[str]) -> Callable[[str], list[int]]:
    """Finds the classes that a label may mean: by the whole name, or else by a synonym or a WordNet id in it."""
    tables: list[dict[str, list[int]]] = [{}, {}, {}]

    def loose(text: str) -> str:
        return _folded(re.sub("[-_]", " ", text))

    for index, name in enumerate(classes):
        words = _WORDNET_ID.sub("", name)
        parts = {*map(loose, words.split(",")), *_WORDNET_ID.findall(name)}
        for table, keys in zip(tables, ({_folded(name)}, {loose(name), loose(words)}, parts), strict=True):
            for key in keys:
                table.setdefault(key, []).append(index)
    return lambda label: tables[0].get(_folded(label)) or tables[1].get(loose(label)) or tables[2].get(loose(label), [])


def _number_classes(
    path: Path, written: dict[str, int], classes: Sequence[str] | None
) -> tuple[tuple[str, ...], dict[str, int | None], bool]:
    """The class names, each written label's index (None for a neutral to leave out), and if the order is sure."""
    labels = {label: re.sub(r"^(\d+)[.,]0+$", r"\1", _folded(label)) for label in written}
    used = set(labels.values())
    numeric = all(label.isdecimal() and int(label) < MAX_CLASSES for label in used)
    order_is_known = True
    if classes is None:
        if used and numeric:
            classes = [str(index) for index in range(max(map(int, used)) + 1)]
            order_is_known = "0" in used or len(classes) > len(used) + 1  # else they may count from 1
        elif used <= set(_WITH_NEUTRAL):
            classes = _WITH_NEUTRAL if "neutral" in used else POLARITY_CLASSES
        else:
            classes, order_is_known = sorted(used), False
    find = class_lookup(classes)
    meant: dict[str, Sequence[int | None]] = {label: find(label) for label in used}
    if is_polarity := sorted(map(_folded, classes)) == list(POLARITY_CLASSES):
        meant["neutral"] = [None]
    if numeric and not all(meant.values()):
        if is_polarity and used == {"1", "2"}:
            raise UsageError(
                f"{path} has the labels 1 and 2, which may be negative and positive, or neutral and positive. "
                "Write them as words."
            )
        words = _WITH_NEUTRAL if "2" in used else POLARITY_CLASSES
        indices = [next(iter(find(word)), None) for word in words] if is_polarity else range(len(classes))
        meant = {label: indices[int(label) : int(label) + 1] for label in used}
    if doubtful := [label for label in written if len(meant[labels[label]]) != 1]:
        first = min(doubtful, key=lambda label: written[label])
        place = path / first if path.is_dir() else f"{path}, line {written[first]}"
        if several := meant[labels[first]]:
            raise UsageError(
                f"{place}: the label `{first}` fits the classes {' and '.join(map(str, several))}. "
                "Give each of the model's outputs its own name, or label by number."
            )
        raise UsageError(
            f"{place}: the label `{first}` is not one of {', '.join(classes[:20])[:400]}. "
            "Correct it, or name the model's classes with --classes, or `classes` in the workload's file."
        )
    return tuple(classes), {label: meant[labels[label]][0] for label in written}, order_is_known


def locate_images(label_path: Path, names: list[str], images_dir: Path | None) -> list[Path]:
    """Relative to the label file, the image folder, or the folder that a known data set keeps them in."""
    home = label_path if label_path.is_dir() else label_path.parent
    folders = [home, *([images_dir] if images_dir else []), *(home / name for name in _DATA_SET_FOLDERS)]

    @cache
    def listing(folder: Path) -> dict[str, Path]:
        return {_folded(path.name): path for path in folder.glob("*")}

    def in_any_case(path: Path) -> Path | None:
        """Files written on Windows or macOS may differ from the disk in case or in Unicode form."""
        if os.path.exists(path) or path == path.parent:
            return path
        parent = in_any_case(path.parent)
        return listing(parent).get(_folded(path.name)) if parent else None

    def locate(name: str) -> Path | None:
        exact = next((path for folder in folders if os.path.isfile(path := resolve(folder, name))), None)
        return exact or next(filter(None, (in_any_case(resolve(folder, name)) for folder in folders)), None)

    paths = [locate(name) for name in names]
    if missing := [name for name, path in zip(names, paths, strict=True) if path is None]:
        raise UsageError(
            f"{label_path} names {len(missing)} images that are missing: {', '.join(missing[:5])}"
            f"{' and more' if len(missing) > 5 else ''}. Paths are relative to that file, or to `images`."
        )
    return list(filter(None, paths))
