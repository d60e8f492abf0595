"""Thresholds, durations and shapes, as users type them in options and files."""

import re

from harness.errors import UsageError

_NUMBER = r"(\d+(?:[.,]\d+)?|\.\d+)"
# Nobody gates at a quarter of a percent, so up to here a bare number can only be a fraction.
_LARGEST_BARE_FRACTION = 0.25
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
_MAX_DURATION_S = 7 * 24 * 3600


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def parse_threshold(written: str | float, where: str) -> float:
    """2.5% or 0.025, as a fraction."""
    match = re.fullmatch(_NUMBER + r"\s*(%?)", str(written).strip())
    if not match or _number(match[1]) == 0:
        raise UsageError(f'{where}: {written!r} is not a threshold. Write a percentage above 0, such as "2.5%".')
    number = _number(match[1])
    if match[2]:
        return number / 100
    if number > _LARGEST_BARE_FRACTION:
        raise UsageError(f'{where}: {written} is ambiguous. Write "{number:g}%" or "{number * 100:g}%".')
    return number


def parse_share(written: str | float, where: str) -> float:
    """80% or 0.8, as a fraction."""
    match = re.fullmatch(_NUMBER + r"\s*(%?)", str(written).strip())
    share = _number(match[1]) / (100 if match[2] else 1) if match else -1
    if not 0 <= share <= 1:
        raise UsageError(f'{where}: {written!r} is not a share. Write it as "80%" or 0.8.')
    return share


def parse_duration_s(written: str | float, where: str) -> float:
    match = re.fullmatch(_NUMBER + r"\s*(s|m|min|h|)", str(written).strip().lower())
    seconds = _number(match[1]) * _SECONDS[match[2]] if match else 0
    if not 0 < seconds <= _MAX_DURATION_S:
        raise UsageError(f"{where}: {written!r} is not a duration of up to a week. Write it as 90s, 10m or 1h.")
    return seconds


def parse_shape(written: str) -> tuple[str | None, tuple[int, ...]]:
    """1,224,224,3 or NAME=1x224x224x3."""
    name, _, lengths = written.rpartition("=")
    parts = re.split(r"\s*[,x ]\s*", lengths.strip("[]() "))
    if not all(part.isdecimal() and int(part) > 0 for part in parts):
        raise UsageError(f"--shape: {written!r} is not a shape. Write it as 1,224,224,3 or NAME=1,224,224,3.")
    return name or None, tuple(map(int, parts))


def parse_numbers(words: list[str], where: str) -> list[float]:
    try:
        return list(map(float, words))
    except ValueError:
        raise UsageError(f"{where}: write one number, or one for each channel: 123.7,116.3,103.5") from None
