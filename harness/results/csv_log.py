"""CSV files that grow as a run goes, and are read back a cell at a time."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, TextIO

from harness.errors import UsageError
from harness.files import csv_text, unescape_text, write_atomically
from harness.results.record import CellKey

_ROWS_A_CHUNK = 20_000


class CsvLog:
    """Rows are dicts. A new key adds a column, since a pipeline's stages show only as it runs."""

    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        self._path = path
        self._columns = list(CellKey._fields) + list(columns)
        if path.exists():
            content = path.read_bytes()
            if not content.endswith(b"\n"):  # the controller was killed in the middle of a row
                write_atomically(path, content[: content.rfind(b"\n") + 1])
            with open(path, encoding="utf-8-sig", newline="") as file:
                self._columns = next(csv.reader(file), self._columns)

    def append(self, key: CellKey, rows: Sequence[dict[str, Any]]) -> None:
        with self._opened(name for row in rows for name in row) as file:
            own_columns = self._columns[len(key) :]
            file.write(csv_text([*key, *map(row.get, own_columns)] for row in rows))

    def append_columns(self, columns: dict[str, Sequence[str]]) -> None:
        """Copies a chunk of another log, whose text is escaped already."""
        with self._opened(columns) as file:
            blank = [""] * len(columns["target"])
            rows = zip(*(columns.get(name, blank) for name in self._columns), strict=True)
            csv.writer(file, lineterminator="\n").writerows(rows)

    def _opened(self, names: Iterable[str]) -> TextIO:
        added = [name for name in dict.fromkeys(names) if name not in self._columns]
        if added or not self._path.exists():
            self._widen(added)
        return open(self._path, "a", encoding="utf-8", errors="replace", newline="")

    def _widen(self, added: list[str]) -> None:
        self._columns += added
        partial = self._path.with_name(f".{self._path.name}.partial")
        with open(partial, "w", encoding="utf-8", newline="") as widened:
            widened.write(csv_text([self._columns]))
            if self._path.exists():
                with open(self._path, encoding="utf-8-sig", newline="") as file:
                    rows = islice(csv.reader(file), 1, None)
                    csv.writer(widened, lineterminator="\n").writerows(row + [""] * len(added) for row in rows)
        partial.replace(self._path)


def read_chunks(path: Path) -> Iterator[tuple[CellKey, dict[str, Sequence[str]]]]:
    """Runs of one cell's rows, as columns of text. A missing file has none."""
    if not path.exists():
        return
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            reader = csv.reader(file)
            header = next(reader, list(CellKey._fields))
            if not set(CellKey._fields) <= set(header):
                raise ValueError("its first line is not the header that the harness wrote")
            key_of = itemgetter(*map(header.index, CellKey._fields))
            for key, rows in groupby(_whole_rows(reader, len(header)), key_of):
                while chunk := list(islice(rows, _ROWS_A_CHUNK)):
                    yield (
                        CellKey(*map(unescape_text, key)),
                        dict(zip(header, zip(*chunk, strict=True), strict=True)),
                    )
    except (csv.Error, ValueError) as error:
        raise UsageError(f"{path} is damaged: {error}. Restore it, or measure again.") from None


def read_rows(path: Path) -> Iterator[tuple[CellKey, dict[str, str]]]:
    for key, columns in read_chunks(path):
        names = [name for name in columns if name not in CellKey._fields]
        for values in zip(*(columns[name] for name in names), strict=True):
            yield key, dict(zip(names, values, strict=True))


def _whole_rows(rows: Iterable[list[str]], width: int) -> Iterator[list[str]]:
    """Only the last row may be short: a killed controller can leave half of one."""
    torn = False
    for row in rows:
        if len(row) == width and not torn:
            if row[0]:
                yield row
        elif any(row):
            if torn or len(row) > width:
                raise ValueError(f"a row has {len(row)} fields, not {width}")
            torn = True
