"""The rows of a label file, whatever its layout."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from harness.errors import UsageError
from harness.workspace.reading import read_text

MAX_LABEL_FILE_MB = 100

# In order of preference, for files with several such columns.
_IMAGE_COLUMNS = (
    "image",
    "imagepath",
    "filepath",
    "path",
    "filename",
    "file",
    "imagename",
    "img",
    "photo",
    "input",
    "audio",
    "wav",
    "name",
)
_LABEL_COLUMNS = ("label", "labels", "class", "classname", "polarity", "sentiment", "category", "target")
_GROUP_COLUMNS = ("group", "theme")
_SEPARATORS = ",;\t|"
_TITLE_LINES = 20
_MVSA_HEADER = re.compile(r'"?id"?\W+text\W*image', re.IGNORECASE)


class Row(NamedTuple):
    line: int
    image: str
    label: str | None  # None: the raters disagree
    group: str | None = None


def read_rows(path: Path, raters: str, suffixes: Sequence[str] | None) -> list[Row]:
    """`suffixes` tell the files' names in a list with no header. None is any."""
    lines = read_text(path, MAX_LABEL_FILE_MB).split("\n")
    try:
        for number, line in enumerate(lines[:_TITLE_LINES], 1):
            if _MVSA_HEADER.match(line.strip()):
                return list(_mvsa_rows(path, lines, number, raters))
            for separator in _SEPARATORS:
                names = [re.sub(r"[\W_]", "", field.lower()) for field in next(_reader(line, separator), [])]
                if set(names) & set(_IMAGE_COLUMNS) and set(names) & set(_LABEL_COLUMNS):
                    return list(_table_rows(path, "\n".join(lines[number:]), number, separator, names))
    except csv.Error as error:
        raise UsageError(f"{path} is not a table that can be read: {error}. Check its quotation marks.") from None
    return list(_bare_rows(path, lines, suffixes))


def _reader(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _is_empty(line: str) -> bool:
    return not line.strip(_SEPARATORS + ' "\xa0\x1a')


def _table_rows(path: Path, body: str, header_line: int, separator: str, names: list[str]) -> Iterator[Row]:
    columns = [
        next((names.index(name) for name in known if name in names), None)
        for known in (_IMAGE_COLUMNS, _LABEL_COLUMNS, _GROUP_COLUMNS)
    ]
    for column in columns:
        if column is not None and names.count(names[column]) > 1:
            raise UsageError(f"{path} has two columns named `{names[column]}`. Remove or rename one.")
    reader = _reader(body, separator)
    for fields in reader:
        if _is_empty("".join(fields)) or [re.sub(r"[\W_]", "", field.lower()) for field in fields] == names:
            continue
        line = header_line + reader.line_num
        image, label, group = (fields[at].strip() if at is not None and at < len(fields) else "" for at in columns)
        if not image or not label:
            missing = "label" if image else "image"
            raise UsageError(f"{path}, line {line}: the {missing} is missing. Fill it in, or remove the line.")
        yield Row(line, image, label, group or None)


def _bare_rows(path: Path, lines: list[str], suffixes: Sequence[str] | None) -> Iterator[Row]:
    """`name.jpg 0`, as in the Twitter set. Lines above the first image are a title."""
    suffix = rf"(?:{'|'.join(map(re.escape, suffixes))})\b" if suffixes else r"\.[a-z]\w{1,7}\b"
    bare_row = re.compile(rf"""["']?(.+{suffix})["']?[\s,;|]+["']?([^,;|\t"]+?)["']?[\s,;|]*""", re.IGNORECASE)
    started = False
    for number, line in enumerate(lines, 1):
        started = started or bool(re.search(suffix, line, re.IGNORECASE))
        if started and not _is_empty(line):
            match = bare_row.fullmatch(line.strip()) if len(line) < 2000 else None
            if not match:
                raise UsageError(
                    f"{path}, line {number}: expected an image and its label. "
                    "A file with more columns needs a header that names `image` and `label`."
                )
            yield Row(number, match[1], match[2].strip())


def _mvsa_rows(path: Path, lines: list[str], header_line: int, raters: str) -> Iterator[Row]:
    for number, line in enumerate(lines[header_line:], header_line + 1):
        if _is_empty(line):
            continue
        identifier, *opinions = re.findall(r"[^\s,;|\"]+", line)
        if not opinions or len(opinions) % 2:
            raise UsageError(f"{path}, line {number}: expected an ID, then a text,image pair for each rater.")
        votes = Counter(opinion.lower() for opinion in opinions[1::2])
        label, count = votes.most_common(1)[0]
        agreed = count == votes.total() if raters == "all" else count * 2 > votes.total()
        yield Row(number, f"{identifier}.jpg", label if agreed else None)
