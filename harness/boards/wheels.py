"""Downloads a target's wheels on the controller, so that the board needs no internet, pip or venv."""

import hashlib
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

from harness.boards.runtime_choice import version_tuple
from harness.errors import MeasureError
from harness.files import cache_dir

_DOWNLOAD_TIMEOUT_S = 900
_OLDEST_GLIBC_MINOR = 17
_downloading = threading.Lock()


def wheel_set_name(requirements: tuple[str, ...], device: dict[str, Any]) -> str:
    return hashlib.sha256(repr((requirements, _platform_options(device))).encode()).hexdigest()[:16]


def download_wheels(requirements: tuple[str, ...], device: dict[str, Any]) -> list[Path]:
    folder = cache_dir("wheels") / wheel_set_name(requirements, device)
    with _downloading:  # like boards share one download
        if not any(folder.glob("*.whl")):
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                _pip_download(requirements, device, Path(scratch, "wheels"))
                if not any(folder.glob("*.whl")):
                    Path(scratch, "wheels").rename(folder)
    return sorted(folder.glob("*.whl"))


def _platform_options(device: dict[str, Any]) -> list[str]:
    architecture, minor = device["architecture"], version_tuple(device["glibc"])[1]
    tags = [f"manylinux_2_{each}" for each in range(minor, _OLDEST_GLIBC_MINOR - 1, -1)] + ["manylinux2014"]
    python = ".".join(device["python"].split(".")[:2])
    return [
        f"--python-version={python}",
        "--implementation=cp",
        *(f"--platform={tag}_{architecture}" for tag in tags),
    ]


def _pip_download(requirements: tuple[str, ...], device: dict[str, Any], folder: Path) -> None:
    # No dependencies: the interpreter needs only numpy, and pip would judge the rest by this machine.
    options = ["--quiet", "--no-input", "--disable-pip-version-check", "--no-deps", "--only-binary=:all:"]
    argv = [sys.executable, "-m", "pip", "download", *options, *_platform_options(device), f"--dest={folder}"]
    try:
        subprocess.run([*argv, *requirements], capture_output=True, text=True, timeout=_DOWNLOAD_TIMEOUT_S, check=True)
    except subprocess.SubprocessError as error:
        said = error.stderr.strip().splitlines()[-1:] if isinstance(error, subprocess.CalledProcessError) else []
        raise MeasureError(
            f"Cannot download {requirements[0]} for Python {device['python']} on {device['architecture']}: "
            f"{''.join(said) or 'pip took too long'}. Check this machine's network, and `runtime` if you set it."
        ) from None
