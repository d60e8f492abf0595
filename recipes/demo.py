"""Rebuild models/demo.toml and models/demo/ from drawn scenes. Needs the `train` extra.

python recipes/demo.py
"""

import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import tomlkit

from harness.observer import Observer
from harness.plan.prepare import prepare_variants
from harness.training.scenes import write_scenes
from harness.workspace.workload import read_workload

MODELS = Path(__file__).resolve().parent.parent / "models"
ABOUT = "Three small networks trained on drawn scenes with generated labels; they know nothing of photographs."
TRAINING_SCENES, SHIPPED_SCENES = 2000, 60
TRAIN = (
    "train demo --boxes scenes/boxes.json --labels scenes/labels.csv --backbone mobilenet-v1-0.2 --untrained "
    "--size 96 --detector-size 128 --epochs 12 --detector-epochs 20"
)


def train(workspace: Path) -> Path:
    write_scenes(workspace / "scenes", TRAINING_SCENES, seed=1)
    subprocess.run([sys.executable, "-m", "harness", *TRAIN.split(), "--about", ABOUT], cwd=workspace, check=True)
    return workspace / "models" / "demo.toml"


def ship(trained: Path) -> None:
    """Every precision as files, with scenes that neither training nor calibration saw."""
    variants = prepare_variants(read_workload(trained, trained.name), Observer(), limit=None)
    folder = MODELS / "demo"
    shutil.rmtree(folder, ignore_errors=True)
    write_scenes(folder, SHIPPED_SCENES, seed=2)
    shutil.copy(trained.parent / "demo" / "anchors.npy", folder)
    document = tomllib.loads(trained.read_text())
    del document["quantize"]
    document |= {"images": "demo/images", "labels": "demo/labels.csv"}
    for variant in variants:
        files = {role: f"demo/{role}_{variant.precision}.tflite" for role in variant.models}
        document["precisions"][variant.precision] = files
        for role, model in variant.models.items():
            shutil.copyfile(model.file.path, MODELS / files[role])
    (MODELS / "demo.toml").write_text(tomlkit.dumps(document))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        ship(train(Path(scratch)))
