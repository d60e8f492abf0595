"""Loads a user's pipeline, and lets it import its helper modules, which the store keeps by hash and not by name."""

from __future__ import annotations

import sys
import types
from collections.abc import Sequence
from importlib.machinery import ModuleSpec

from harness.agent.job import HELPER_FILE_PREFIX, USER_PIPELINE_FILE
from harness.agent.pipelines.base import Pipeline

_USER_MODULE = "harness_user_pipeline"


def load_user_class(name: str, files: dict[str, str]) -> type[Pipeline]:
    sys.meta_path.insert(0, _HelperImporter(helper_paths(files)))
    module = sys.modules[_USER_MODULE] = types.ModuleType(_USER_MODULE)
    _execute(module, files[USER_PIPELINE_FILE], name)
    own = {
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Pipeline) and value.__module__ == _USER_MODULE
    }
    leaves = [kind for kind in own if not own.intersection(kind.__subclasses__())]
    if len(leaves) != 1:
        raise TypeError(f"{name} must define one subclass of harness.agent.pipelines.Pipeline")
    return leaves[0]


def helper_paths(files: dict[str, str]) -> dict[str, str]:
    """By the helpers' paths from the pipeline's folder."""
    return {name[len(HELPER_FILE_PREFIX) :]: files[name] for name in files if name.startswith(HELPER_FILE_PREFIX)}


def _execute(module: types.ModuleType, path: str, shown_as: str) -> None:
    module.__file__ = path
    with open(path, "rb") as file:
        exec(compile(file.read(), shown_as, "exec", dont_inherit=True), module.__dict__)


class _HelperImporter:
    """Python's protocol of a finder and a loader. importlib.abc is slow to import, and would count as load time."""

    def __init__(self, paths: dict[str, str]) -> None:
        self._paths = paths

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        stem = name.replace(".", "/")
        origin = next((each for each in (f"{stem}/__init__.py", f"{stem}.py") if each in self._paths), None)
        is_package = any(each.startswith(stem + "/") for each in self._paths)
        return ModuleSpec(name, self, origin=origin, is_package=is_package) if origin or is_package else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The default kind will do."""

    def exec_module(self, module: types.ModuleType) -> None:
        if origin := module.__spec__ and module.__spec__.origin:
            _execute(module, self._paths[origin], origin)
