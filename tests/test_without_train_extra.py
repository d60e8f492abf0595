"""Without the extra, its commands say how to get it, and nothing else needs it."""

import subprocess
import sys

import pytest

# None in sys.modules makes a module look absent, so this holds where the extra is installed too.
WITHOUT_TORCH = """
import sys
sys.modules.update(torch=None, timm=None, litert_torch=None)
from harness.cli.main import main
main()
"""


def harness_without_torch(folder, *arguments):
    command = [sys.executable, "-c", WITHOUT_TORCH, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("command", ["zoo", "zoo alexnet", "train mood --labels .", "study . --backbone alexnet"])
def test_the_command_says_how_to_install_the_extra(tmp_path, command):
    result = harness_without_torch(tmp_path, *command.split())
    assert result.returncode == 2
    assert "pip install '.[train]'" in " ".join(result.stderr.split())
    assert "Traceback" not in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["zoo", "train", "study"])
def test_help_needs_no_extra(tmp_path, command):
    result = harness_without_torch(tmp_path, command, "--help")
    assert result.returncode == 0
    assert f"  harness {command}" in result.stdout
