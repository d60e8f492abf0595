"""Files that name a model's classes: a name a line, numbered lines, a table, JSON, YAML or a label map."""

import csv
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

from harness.errors import UsageError
from harness.workspace.reading import parse_yaml, read_text

MAX_CLASS_FILE_MB = 10
MAX_CLASSES = 1_000_000
BACKGROUND = "background"

_SUFFIXES = (".txt", ".names", ".labels", ".csv", ".tsv", ".json", ".yaml", ".yml", ".pbtxt")
_NUMBERED = re.compile(r"\{?\s*\"?(\d{1,9})(?:\.0)?\"?(?:\s*[:,;|=\t]|[.)]?\s)\s*(\S.*)")
_NUMBER_LAST = re.compile(r"^(.{1,500}?)\s*[:,;|=\t]\s*(\d+)$")
_HEADER = re.compile(r"(class|label|category|display)?[ _]?(names?)?|classes|labels", re.IGNORECASE)
_TITLE_LINES = 3
_SEPARATORS = ",;\t|"


def names_a_file(written: str) -> bool:
    """Whether the value of `--classes` is a file's path, and not names with commas."""
    return written.lower().endswith(_SUFFIXES) or (len(written) < 255 and Path(written).is_file())


def read_class_names(path: Path, shown_as: str | None = None) -> tuple[str, ...]:
    shown_as, suffix = shown_as or str(path), path.suffix.lower()
    text = read_text(path, MAX_CLASS_FILE_MB, shown_as)
    if suffix not in (".json", ".yaml", ".yml"):
        return parse_class_names(text, shown_as)
    content = parse_yaml(text, shown_as)  # JSON is YAML too
    inner = (content.get("names") or content.get("id2label")) if isinstance(content, dict) else None
    return listed_names(inner or content, shown_as)


def listed_names(content: Any, shown_as: str) -> tuple[str, ...]:
    """From a list of names, or a map between numbers and names."""
    items: Any = (
        content.items() if isinstance(content, dict) else enumerate(content if isinstance(content, list) else ())
    )
    # Keras' ImageNet index gives each number a WordNet id and a name.
    pairs = [(str(key), " ".join(name) if _is_text_list(name) else name) for key, name in items]
    if pairs and all(isinstance(name, str) and name.strip() for _, name in pairs):
        for numbered in (pairs, [(number, name) for name, number in pairs]):
            if all(re.fullmatch(r"\d{1,9}", number) for number, _ in numbered):
                return _in_order([(int(number), name.strip()) for number, name in numbered], shown_as)
    raise UsageError(f"{shown_as} holds no class names. Give a list of them, or a map from 0, 1, 2... to each.")


def parse_class_names(text: str, shown_as: str) -> tuple[str, ...]:
    if items := re.findall(r"^\s*item\s*:?\s*\{([^{}]*)", text, re.MULTILINE):
        return _in_order([_label_map_item(item, shown_as) for item in items], shown_as)
    lines = [line for raw in text.splitlines() if (line := raw.strip().strip(_SEPARATORS + " \x1a"))]
    lines = [line for line in lines if not line.startswith(("# ", "```")) and line not in ("{", "}", "sep=", '""')]
    if numbered := _numbered(lines) or _numbered([_NUMBER_LAST.sub(r"\2 \1", line) for line in lines]):
        return _in_order(numbered, shown_as)
    if len(lines) == 1:
        lines = re.split(f"[{_SEPARATORS}]", lines[0])
    if not lines:
        raise UsageError(f"{shown_as} holds no class names. Write one a line, in the order of the model's outputs.")
    return tuple(map(_unquoted, lines))


def is_heading(name: str) -> bool:
    return bool(_HEADER.fullmatch(name))


def _is_text_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _unquoted(name: str) -> str:
    match = re.fullmatch(r"""u?(['"])(.*)\1\s*\}?""", name.strip())
    return match[2].replace('""', '"').strip() if match else name.strip()


def _label_map_item(item: str, shown_as: str) -> tuple[int, str]:
    fields = {key: value for key, _, value in re.findall(r"""(\w+)\s*:\s*(['"]?)((?<=['"]).*?|\d{1,9})\2""", item)}
    if not (fields.get("id", "").isdecimal() and (name := fields.get("display_name") or fields.get("name"))):
        raise UsageError(f"{shown_as}: an item lacks its `id` or its `name`. Add it.")
    return int(fields["id"]), name


def _numbered(lines: list[str]) -> list[tuple[int, str]] | None:
    """None unless the numbers are indices. In "1 euro", "2 euro" and "5 euro" they belong to the names."""
    start = next((at for at, line in enumerate(lines[: _TITLE_LINES + 1]) if _NUMBERED.fullmatch(line)), None)
    matches = [] if start is None else list(filter(None, map(_NUMBERED.fullmatch, lines[start:])))
    if start is None or len(matches) < len(lines) - start or min(int(match[1]) for match in matches) > 1:
        return None
    if len(matches) == 1 and (start or matches[0][1] != "0"):
        return None
    names = [match[2] for match in matches]
    for separator in _SEPARATORS if start else ():  # under a header of three columns or more, such as YAMNet's
        header = next(csv.reader([lines[start - 1].lower()], delimiter=separator))
        if len(header) > 2 and (columns := [at for at, title in enumerate(header) if at and is_heading(title.strip())]):
            rows = csv.reader(lines[start:], delimiter=separator)
            names = ["".join(row[columns[-1] : columns[-1] + 1]) for row in rows]
    if len(set(names)) * 2 <= len(names):
        return None
    return [(int(match[1]), _unquoted(name)) for match, name in zip(matches, names, strict=False)]


def _in_order(numbered: list[tuple[int, str]], shown_as: str) -> tuple[str, ...]:
    """A number that is left out is its own name. Where they count from 1, 0 is the background."""
    names = dict(numbered)
    if len(names) < len(numbered):
        twice = next(number for (number, _), (other, _) in pairwise(sorted(numbered)) if number == other)
        raise UsageError(f"{shown_as} gives the number {twice} twice. Give each class its own.")
    if max(names) >= MAX_CLASSES:
        raise UsageError(f"{shown_as} is over the limit of {MAX_CLASSES:,} classes. Number them from 0.")
    return tuple(names.get(number, str(number) if number else BACKGROUND) for number in range(max(names) + 1))
