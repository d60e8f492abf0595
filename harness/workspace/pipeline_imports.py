"""What a user's pipeline needs beside itself: its helper modules, and packages."""

import ast
import contextlib
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from harness.errors import UsageError
from harness.workspace.reading import MAX_TOML_MB, read_text

_PROVIDED = {"harness", "numpy", "PIL", *sys.stdlib_module_names}


class PipelineCode(NamedTuple):
    file: Path
    helpers: dict[str, Path]  # by their paths from the pipeline's folder
    sets_images: bool  # False: it never has the harness turn an image into a network's input


def read_pipeline(path: Path, held: Callable[[Path], Path]) -> PipelineCode:
    """Follows its imports through its folder. `held` gives the file that stands for a path, or raises UsageError."""
    files, pending, sets_images = {path.name: held(path)}, [path.name], False
    tried = set(files)
    while pending:
        name = pending.pop()
        try:
            nodes = list(ast.walk(ast.parse(files[name].read_bytes(), name)))
        except (SyntaxError, ValueError, RecursionError) as error:
            raise UsageError(f"{path.parent / name} is not valid Python: {error}.") from None
        modules = [module for node in nodes for module in _imported(node, name.split("/")[:-1])]
        sets_images |= any(isinstance(node, ast.Attribute) and node.attr == "set_image" for node in nodes)
        sets_images |= any(module[:3] == ["harness", "agent", "pipelines"] and len(module) > 4 for module in modules)
        for candidate in dict.fromkeys(each for module in modules for each in _files_of(module)):
            if candidate not in tried:
                tried.add(candidate)
                with contextlib.suppress(UsageError):
                    files[candidate] = held(path.parent / candidate)
                    pending.append(candidate)
    return PipelineCode(files.pop(path.name), files, sets_images)


def _imported(node: ast.AST, package: list[str]) -> Iterator[list[str]]:
    """Each dotted name that may be a module, in its parts."""
    if isinstance(node, ast.Import):
        yield from (each.name.split(".") for each in node.names)
    elif isinstance(node, ast.ImportFrom):
        start = package[: len(package) - node.level + 1] if node.level else []
        yield from ([*start, *filter(None, (node.module or "").split(".")), each.name] for each in node.names)


def _files_of(module: list[str]) -> Iterator[str]:
    for depth in range(len(module)) if module[0] not in _PROVIDED else ():
        stem = "/".join(module[: depth + 1])
        yield from (f"{stem}/__init__.py", f"{stem}.py")


def read_requirements(written: tuple[str, ...], held: Callable[[str], Path], shown_as: str) -> tuple[str, ...]:
    """Each is a package's name, with versions if wanted, or a requirements.txt of those."""
    from packaging.requirements import InvalidRequirement, Requirement

    lines = []
    for each in written:
        lines += read_text(held(each), MAX_TOML_MB).splitlines() if each.lower().endswith(".txt") else [each]
    found = set()
    for line in filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in lines)):
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            requirement = None
        if not requirement or requirement.url or requirement.marker or requirement.name.endswith(".whl"):
            raise UsageError(
                f"{shown_as}: {line!r} under `requirements` is not a package with its versions. "
                'Write it as "scipy" or "opencv-python-headless==4.10.0.84".'
            )
        found.add(str(requirement))
    return tuple(sorted(found))
