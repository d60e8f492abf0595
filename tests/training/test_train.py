"""`harness train`, through to what `run` and `evaluate` make of its workloads."""

import json
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from harness.training import loop
from harness.training.scenes import write_scenes

NARROW = "--backbone mobilenet-v1-0.2 --untrained --size 64 --detector-size 96"


def test_a_pipeline_trained_on_drawn_scenes_has_learned_and_runs(harness):
    write_scenes(Path("scenes"), 800, seed=1)
    train = f"train mood --boxes scenes/boxes.json --labels scenes/labels.csv {NARROW} --detector-epochs 10"
    result = harness(train)
    assert result.code == 0, result.text
    record = json.loads(Path("models/mood/training.json").read_text())
    assert record["held_out_images"] == 80
    assert record["detector_held_out"]["scenes/boxes.json"]["map_50"]["value"] > 0.5

    result = harness("evaluate --out scored")
    assert result.code == 0, result.text
    accuracy = pd.read_csv("scored/accuracy.csv").set_index(["precision", "method"])["accuracy"]
    for precision in ("fp32", "fp16", "int8"):
        assert accuracy[precision, "image"] > 0.7  # chance is 0.5
        assert accuracy[precision, "fused"] > 0.8

    result = harness("run --runs 6 --out timed")
    summary = pd.read_csv("timed/summary.csv")
    assert list(summary["precision"]) == ["fp32", "fp16", "int8"], result.text
    assert (summary["mean_ms"] > 0).all()

    result = harness(f"train crops --only patch --labels scenes/labels.csv --detector models/mood.toml {NARROW}")
    assert "already trained" in result.text  # the same crops, so the same network
    assert Path("models/crops/fp32.tflite").read_bytes() == Path("models/mood/patch_fp32.tflite").read_bytes()


def test_a_detector_is_tuned_on_sets_in_turn_and_never_on_an_image_that_one_holds_out(
    harness, few_scenes, weights, monkeypatch
):
    write_scenes(Path("more"), 120, seed=5)  # its first 80 images are those of `few_scenes`
    fit, seen = loop.Trainer.fit, []

    def watched_fit(trainer, samples, **options):
        seen.append({sample.path.name for sample in samples})
        return fit(trainer, samples, **options)

    monkeypatch.setattr(loop.Trainer, "fit", watched_fit)
    result = harness(
        f"train boxes --boxes more/boxes.json --boxes {few_scenes}/boxes.json --backbone test_efficientnet "
        f"--weights {weights} --detector-size 96 --detector-epochs 2 --detector-tune-stages 1"
    )
    assert result.code == 0, result.text
    images = json.loads(Path("models/boxes/held_out.json").read_text())["images"]
    held_out = {Path(image["file_name"]).name for image in images}
    assert len(held_out) == 8
    assert len(seen) == 2
    assert len(seen[0]) > len(seen[1]) > 50
    assert not held_out & (seen[0] | seen[1])
    assert harness("evaluate --precisions fp32").code == 0


def test_folds_hold_each_image_out_once_and_keep_groups_and_copies_together(harness, few_scenes, weights):
    shutil.copytree(few_scenes, "data")
    shutil.copy("data/images/scene_0000.jpg", "data/images/copy.jpg")
    labels = pd.read_csv("data/labels.csv")
    labels["group"] = labels.index // 4
    labels.loc[80] = ["images/copy.jpg", "negative", 19]
    labels.to_csv("data/labels.csv", index=False)
    result = harness(
        f"train head --labels data/labels.csv --folds 2 --backbone test_resnet --weights {weights} "
        "--size 64 --tune-stages 0"
    )
    assert result.code == 0, result.text
    fold_of = {}
    for fold in (1, 2):
        folder = Path(f"models/head-fold{fold}")
        held_out = [folder / name for name in pd.read_csv(folder / "held_out.csv")["image"]]
        assert not {path.read_bytes() for path in held_out} & {p.read_bytes() for p in folder.glob("images/*")}
        for path in held_out:
            assert fold_of.setdefault(f"images/{path.name}", fold) == fold
    assert set(fold_of) == set(labels["image"])
    assert (labels["image"].map(fold_of).groupby(labels["group"]).nunique() == 1).all()
    assert fold_of["images/copy.jpg"] == fold_of["images/scene_0000.jpg"]


def test_an_interrupted_training_resumes_and_ends_as_an_unbroken_one(harness, few_scenes, weights, monkeypatch):
    train = (
        f"train tuned --labels {few_scenes}/labels.csv --backbone test_efficientnet --weights {weights} "
        "--size 64 --tune-stages 2 --epochs 3"
    )
    assert harness(f"{train} --out unbroken").code == 0
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("other-cache").absolute()))
    save = loop.Trainer._save

    def save_and_interrupt(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(loop.Trainer, "_save", save_and_interrupt)
        assert harness(train).code == 130
    assert not Path("models").exists()
    result = harness(train)
    assert "resuming after epoch 1" in result.text
    assert "epoch 1/3" not in result.text
    assert Path("models/tuned/fp32.tflite").read_bytes() == Path("unbroken/tuned/fp32.tflite").read_bytes()

    Path("models/tuned/images/sample_099.png").write_text("left by another split")
    Path("models/tuned/notes.txt").write_text("mine")
    assert "--force" in harness(train).text
    assert harness(f'{train} --force --about a"b\\c').code == 0
    assert tomllib.loads(Path("models/tuned.toml").read_text())["about"] == 'a"b\\c'
    assert not Path("models/tuned/images/sample_099.png").exists()
    assert Path("models/tuned/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("x", "Give --labels, --boxes"),
        ("../x --labels labels.csv", "cannot name a workload"),
        ("x --only patch --labels labels.csv", "needs a detector"),
        ("x --only image --boxes boxes.json", "Give --labels"),
        ("x --boxes boxes.json --folds 3", "--folds is for classifiers"),
        ("x --boxes labels.csv", "not in COCO form"),
        ("x --labels labels.csv --folds 50", "Too few images"),
        ("x --labels labels.csv --backbone nonesuch", "no network called"),
        ("x --labels labels.csv --backbone mobilenet-v1-0.2", "no pretrained weights"),
        ("x --labels labels.csv --weights images", "holds no weights"),
        ("x --labels pets.csv --boxes boxes.json", "which of cat and dog is negative"),
        ("x --labels broken.csv --untrained --backbone test_resnet", "not a readable image"),
        ("x --boxes boxes.json --untrained --backbone test_vit --detector-size 160", "SSD needs a backbone"),
    ],
)
def test_a_mistake_is_explained_and_nothing_is_written(harness, few_scenes, arguments, words):
    shutil.copytree(few_scenes, ".", dirs_exist_ok=True)
    labels = Path("labels.csv").read_text()
    Path("pets.csv").write_text(labels.replace("negative", "cat").replace("positive", "dog"))
    Path("broken.jpg").write_text("not an image")
    Path("broken.csv").write_text(labels + "broken.jpg,positive\n")
    result = harness(f"train {arguments}")
    assert (result.code, words in result.text) == (2, True), result.text
    assert not Path("models").exists()
