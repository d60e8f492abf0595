"""The TFLite runtime, under either of its names."""

from __future__ import annotations

import importlib
import importlib.util
import warnings
from typing import Any, NamedTuple

from harness.agent.frames import AgentError

MODULES = ("ai_edge_litert", "tflite_runtime")


class Runtime(NamedTuple):
    package: str
    version: str
    interpreter: Any  # the package's `interpreter` module


def import_runtime(module: str | None = None) -> Runtime:
    module = module or next((name for name in MODULES if importlib.util.find_spec(name)), None)
    if module is None:
        raise AgentError("Neither ai-edge-litert nor tflite-runtime is installed.")
    warnings.filterwarnings("ignore", message="(?s).*tf.lite.Interpreter is deprecated")
    version = getattr(importlib.import_module(module), "__version__", "unknown")
    return Runtime(module.replace("_", "-"), version, importlib.import_module(module + ".interpreter"))
