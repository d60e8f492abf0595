"""`harness study`, and the arithmetic of its tables."""

import math
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from harness.training.features import Features
from harness.training.loop import Trainer
from harness.training.study import tables
from harness.training.study.configurations import Contender
from harness.training.study.costs import Size, training_macs
from harness.training.study.trials import Trial


def trial(backbone="a", fold=1, accuracy=0.5, successful=True, configuration="replacement"):
    return Trial("set", configuration, backbone, fold, 1, 10, accuracy, 0.6, successful, "", 100, 300)


def test_a_study_fills_every_cell_and_repeats_no_work(harness, few_scenes, weights, monkeypatch):
    pixels, decoded = Features._pixels, []
    monkeypatch.setattr(Features, "_pixels", lambda self, views: decoded.extend(views) or pixels(self, views))
    study = (
        f"study {few_scenes}/labels.csv --backbone test_resnet --backbone test_efficientnet "
        f"--weights {weights} "
        "--size 72 --folds 2 --runs 2 --epochs 2 --hidden 4 --hidden 8 --tune-stages 0"
    )
    result = harness(f"{study} --out first")
    assert result.code == 0, result.text
    assert len(decoded) == 2 * 80  # once for each backbone
    trials = pd.read_csv("first/trials.csv")
    assert trials.groupby("configuration").size().to_dict() == {"replacement": 8, "addition": 8, "svm": 4}
    assert set(trials.groupby(["configuration", "backbone", "run"])["n"].sum()) == {80}
    assert set(trials.query("configuration == 'addition'")["chosen"]) <= {"hidden=4", "hidden=8"}
    assert len(pd.read_csv("first/accuracy.csv").dropna()) == 6
    assert set(pd.read_csv("first/ranks.csv").groupby("configuration")["rank_sum"].sum()) == {2 * (1 + 2)}
    assert Image.open("first/ranks.png").format == "PNG"

    assert "--force" in harness(f"{study} --out first").text
    monkeypatch.setattr(Contender, "run_trial", None)
    assert harness(f"{study} --out second").code == 0
    assert Path("second/trials.csv").read_text() == Path("first/trials.csv").read_text()


def test_the_svm_learns_a_plain_rule_and_latency_is_measured(harness, weights):
    for index in range(40):
        name, colour = ("red", (200, index, 0)) if index % 4 else ("blue", (0, index * 2, 200))
        Path("colours", name).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (20, 20), colour).save(f"colours/{name}/{index}.png")
    result = harness(
        f"study colours --backbone test_resnet --weights {weights} --size 64 --folds 2 --runs 1 --epochs 2 "
        "--hidden 4 --oversample --target local --out out"
    )
    svm = pd.read_csv("out/trials.csv").query("configuration == 'svm'")
    assert list(svm["accuracy"]) == [1, 1], result.text
    assert list(svm["n"]) == [20, 20]  # the test side is never oversampled
    assert list(svm["training_images"]) == [30, 30]
    latency = pd.read_csv("out/latency.csv").iloc[0]
    assert (latency["backbone"], latency["target"]) == ("test_resnet", "local")
    assert latency["invoke_median_ms"] > 0


@pytest.mark.parametrize("option", ["", "--tune-stages 1"])
def test_fine_tuning_moves_the_backbone_and_each_trial_starts_afresh(harness, few_scenes, weights, monkeypatch, option):
    fit, moves = Trainer.fit, []

    def watched_fit(trainer, *samples):
        weight = next(trainer.learner.body.parameters())
        before = weight.detach().clone()
        fitted = fit(trainer, *samples)
        moves.append((before, weight.detach()))
        return fitted

    monkeypatch.setattr(Trainer, "fit", watched_fit)
    result = harness(
        f"study {few_scenes}/labels.csv --backbone test_resnet --weights {weights} --size 64 --folds 2 --runs 1 "
        f"--epochs 1 --configuration replacement {option}"
    )
    assert result.code == 0, result.text
    (first_start, first_end), (second_start, _) = moves
    assert not first_end.equal(first_start)
    assert second_start.equal(first_start)


def test_an_unknown_target_is_refused_before_any_trial(harness, few_scenes):
    result = harness(f"study {few_scenes}/labels.csv --backbone test_resnet --untrained --target nowhere")
    assert result.code == 2
    assert "nowhere" in result.text
    assert not Path("studies").exists()


def test_uncertainty_is_the_standard_error_and_unknown_stays_empty():
    trials = [trial(accuracy=0.6), trial(accuracy=0.8), trial(fold=2, accuracy=0.4, successful=False)]
    table = tables.trial_table([*trials, trial("b", successful=False)])
    every, single = tables.accuracy_table(table, successful_only=False).itertuples()
    assert (every.accuracy, every.uncertainty) == pytest.approx((0.6, 0.2 / math.sqrt(3)))
    assert every.fold_uncertainty == pytest.approx(0.15)
    assert math.isnan(single.uncertainty)
    some, none = tables.accuracy_table(table, successful_only=True).itertuples()
    assert (some.successful_trials, some.accuracy) == (2, pytest.approx(0.7))
    assert math.isnan(none.accuracy)


def test_backbones_are_ranked_by_their_best_run_and_share_ties():
    runs = [("a", 1, 0.9), ("a", 1, 0.1), ("b", 1, 0.8), ("b", 1, 0.8), ("a", 2, 0.7), ("b", 2, 0.7)]
    ranks = tables.rank_table(tables.trial_table([trial(*run) for run in runs]))
    assert dict(zip(ranks["backbone"], ranks["rank_sum"], strict=True)) == {"a": 2.5, "b": 3.5}


def test_costs_follow_the_surveys_equations():
    assert training_macs(trial(), Size(0, 0, macs=50, frozen_macs=0)) == 300 * 3 * 50
    assert training_macs(trial(), Size(0, 0, macs=50, frozen_macs=40)) == 100 * 40 + 300 * 3 * 10
    assert training_macs(trial(configuration="svm"), Size(0, 0, 50, 0)) == 100 * 50 + 100**3
