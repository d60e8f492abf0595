"""The oldest Python that the agent supports."""

import glob
import os
import shutil
import subprocess
from pathlib import Path

import pytest


def python_3_9():
    pyenv = glob.glob(str(Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), "versions/3.9.*/bin/python3.9")))
    for path in filter(None, [*pyenv, shutil.which("python3.9")]):
        if subprocess.run([path, "-c", ""], capture_output=True).returncode == 0:
            return path
    return pytest.skip("there is no python3.9; tests/run provides one")
