"""Reads users' text and TOML files, with errors that name the file and the key."""

import difflib
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from harness.errors import UsageError

MAX_TOML_MB = 1

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
Count = Annotated[int, msgspec.Meta(ge=1)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Table(msgspec.Struct, frozen=True, kw_only=True):
    """A TOML table with a fixed set of keys."""


AnyTable = TypeVar("AnyTable", bound=Table)


def read_text(path: Path, limit_mb: int, shown_as: str | None = None) -> str:
    shown_as = shown_as or str(path)
    try:
        if path.stat().st_size > limit_mb * 10**6:
            raise UsageError(f"{shown_as} is over the limit of {limit_mb} MB for such a file. Check the path.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{shown_as} is not UTF-8 text. Save it again with the encoding UTF-8.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {shown_as}: {error.strerror}. Check the path.") from None


def read_toml(path: Path, shown_as: str) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, MAX_TOML_MB, shown_as))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"{shown_as} is not valid TOML: {error}. "
            'Write each setting once, as key = "text" or key = 1.5, with straight quotes and / in paths.'
        ) from None
    except RecursionError:
        raise UsageError(f"{shown_as} is nested too deeply. Settings need three levels at most.") from None


def normal_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def convert(data: object, kind: type[AnyTable], where: str, choices: Iterable[str] = ()) -> AnyTable:
    """Keys are read in any letter case, and so are the values of the keys named in `choices`."""
    if not isinstance(data, dict):
        raise UsageError(f"{where} must be a table: a [heading] with its keys on the lines below.")
    fields: dict[str, Any] = {}
    for written, value in data.items():
        key = normal_key(written)
        if key not in kind.__struct_fields__:
            raise UsageError(f"{where}: unknown key `{written}`. {suggest(key, kind.__struct_fields__)}")
        if key in fields:
            raise UsageError(f"{where}: `{key}` is given twice. Remove one.")
        fields[key] = value.strip().lower() if key in choices and isinstance(value, str) else value
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        key = re.split(r"\W", place)[0]
        if problem.startswith("Invalid enum"):
            annotation = next(field.type for field in msgspec.structs.fields(kind) if field.name == key)
            allowed = ", ".join(re.findall("'(.+?)'", str(annotation)))
            problem = f"{fields[key]!r} is not one of {allowed}"
        problem = problem.replace(" | null", "").replace("`str`", "text in quotes").replace("`object`", "a table")
        raise UsageError(f"{where}: wrong value for `{key}`. {problem}.") from None


def suggest(word: str, known: Iterable[str]) -> str:
    known = list(known)
    close = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"The choices are: {', '.join(known) or 'none'}."


def resolve(folder: Path, written: str) -> Path:
    """A path as a file gives it: relative to that file, with either kind of slash."""
    if "\0" in written:
        raise UsageError(f"The path {written!r} holds a NUL character. Use / between folders.")
    try:
        return folder / Path(written.strip().replace("\\", "/")).expanduser()
    except RuntimeError:  # ~name, where there is no such user
        return folder / written
