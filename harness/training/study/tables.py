"""From trials to the survey's tables."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

import pandas as pd

from harness.training.study.costs import Size, training_macs
from harness.training.study.trials import Trial

CELL = ["dataset", "configuration", "backbone"]


def trial_table(trials: Sequence[Trial]) -> pd.DataFrame:
    return pd.DataFrame(map(asdict, trials))


def accuracy_table(trials: pd.DataFrame, *, successful_only: bool) -> pd.DataFrame:
    """`uncertainty` is the standard error over trials, as in the survey.

    Runs of one fold share their test images, so `fold_uncertainty` treats each fold as one value.
    """
    rows = []
    for key, cell in trials.groupby(CELL, sort=False):
        counted = cell[cell["successful"]] if successful_only else cell
        figures = {
            "trials": len(cell),
            "successful_trials": int(cell["successful"].sum()),
            "accuracy": counted["accuracy"].mean(),
            "uncertainty": counted["accuracy"].sem(),
            "fold_uncertainty": counted.groupby("fold")["accuracy"].mean().sem(),
        }
        rows.append(dict(zip(CELL, key, strict=True)) | figures)
    return pd.DataFrame(rows)


def rank_table(trials: pd.DataFrame) -> pd.DataFrame:
    """Rank the backbones on each fold by their best run, and add the ranks up. Ties share theirs."""
    contest = ["configuration", "dataset", "fold"]
    best = trials.groupby([*contest, "backbone"], sort=False)["accuracy"].max()
    ranks = best.groupby(contest, sort=False).rank(ascending=False)
    return ranks.groupby(["configuration", "backbone"], sort=False).sum().rename("rank_sum").reset_index()


def cost_table(trials: Sequence[Trial], sizes: Mapping[str, Size]) -> pd.DataFrame:
    table = trial_table(trials)
    table["training_macs"] = [float(training_macs(trial, sizes[trial.backbone])) for trial in trials]
    costs = table.groupby(CELL, sort=False)[["training_macs"]].mean().reset_index()
    for column in ("parameters", "macs", "cubed_parameters"):
        costs[column] = [getattr(sizes[name], column) for name in costs["backbone"]]
    return costs
