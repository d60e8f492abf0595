"""The packages that a worker's Python has."""

from __future__ import annotations

import contextlib
from importlib import import_module, metadata


def installed_versions() -> dict[str, str]:
    versions = {each.metadata["Name"]: each.version for each in reversed(list(metadata.distributions()))}
    if not any(str(name).lower().startswith("opencv") for name in versions):
        with contextlib.suppress(Exception):  # the systems' own builds of OpenCV are no distribution
            versions["opencv"] = import_module("cv2").__version__
    return {name: version for name, version in versions.items() if name and version}
