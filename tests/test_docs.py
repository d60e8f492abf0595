"""The manual's commands and examples, run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness.workspace.target import TARGET_KEYS
from harness.workspace.workload import WORKLOAD_KEYS, DetectSettings, InputSettings
from recipes.networks import equal_layers
from tests.support import models
from tests.support.workspace import REPOSITORY


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (REPOSITORY / page).read_text(), re.DOTALL | re.MULTILINE)
    assert found
    return found


def run_in(ws, *argv, **variables):
    identity = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    environment = ws.env | identity | variables | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(argv, cwd=ws.root, env=environment, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_quick_start(ws):
    printed = run_in(ws, "bash", "-ec", "\n".join(blocks("docs/quick-start.md", "sh")))
    assert re.search(r"demo +local +(\d+\.\d+ \(\d+\.\d+\) +){3}", printed)
    assert "Pass: this workspace against HEAD" in printed
    assert list(ws.root.glob("results/*/report.html")) and (ws.root / "quantized/mine_int8.tflite").exists()


def test_the_readmes_commands_for_a_board(ws):
    for name, side in (("model", 16), ("old", 64)):
        models.colour_classifier(ws.root / f"{name}.tflite", side=side)
    models.colour_images(ws.root / "photos")
    script = blocks("README.md", "sh")[-1].replace("ssh://pi@raspberrypi.local", "local")
    assert "Faster" in run_in(ws, "bash", "-ec", script)


def test_the_python_examples(ws):
    ws("init")
    assert run_in(ws, sys.executable, "-c", *blocks("docs/results.md", "python")).startswith("True")
    ws.write("pytest.ini", "[pytest]\n")
    ws.write("test_example.py", *blocks("docs/ci.md", "python"))
    assert "1 passed" in run_in(ws, "pytest")
    ws.write("models/mine.py", *blocks("docs/pipelines.md", "python"))
    ws.workload(
        "mine",
        "demo/image_fp32.tflite",
        pipeline="mine.py",
        labels="demo/labels.csv",
        input={"mean": 127.5, "std": 127.5},
    )
    assert ws("evaluate", "--model", "mine", "--json").json["accuracy"][0]["accuracy"] > 0.8


def test_the_github_examples_gate_step(ws, sshd):
    ws.target("pi4", **sshd.settings(identity_file=None))
    ws.workload("net", equal_layers(ws.root / "models/net.tflite", 4).name)
    ws.commit()
    equal_layers(ws.root / "models/net.tflite", 1)
    step = re.search(r"run: \|\n(.*?)\n +- uses", blocks("docs/ci.md", "yaml")[0], re.DOTALL)[1]
    assert "Faster" in run_in(
        ws, "bash", "-ec", step, SSH_KEY=sshd.identity_file.read_text(), BASE="main", TARGET="pi4"
    )


@pytest.mark.quick
def test_every_key_is_documented():
    keys = [key for table in (InputSettings, DetectSettings) for key in table.__struct_fields__]
    text = "".join((REPOSITORY / "docs" / page).read_text() for page in ("files.md", "pipelines.md"))
    assert [key for key in (*keys, *TARGET_KEYS, *WORKLOAD_KEYS) if not re.search(rf"`\[?{key}\]?`", text)] == []
