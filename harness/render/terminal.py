"""Text and tables for a terminal."""

import re
from collections.abc import Iterable, Sequence


def plain(text: object) -> str:
    """Text from a device or a file name must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", str(text))


def aligned(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Never wrapped or cut to a width: CI logs have none."""
    lines = [[plain("" if cell is None else cell).replace("\n", " ") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "".join("  ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)
