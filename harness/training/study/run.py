"""A whole study: the trials, then its tables on disk."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import pandas as pd
import torch

from harness.errors import UsageError
from harness.files import write_csv
from harness.training.networks.backbones import Backbone, BackboneSource, load_backbone
from harness.training.progress import Report
from harness.training.samples import LabelOptions, read_labelled_set
from harness.training.splits import make_folds
from harness.training.store import write_file
from harness.training.study import tables
from harness.training.study.costs import measure_size
from harness.training.study.plot import rank_plot
from harness.training.study.protocol import Protocol
from harness.training.study.trials import Dataset, Trial, run_trials
from harness.training.zoo import workload_name

TABLE_FILES = (
    "trials.csv",
    "accuracy.csv",
    "ranks.csv",
    "ranks.png",
    "costs.csv",
    "latency.csv",
    "study.json",
)


def read_datasets(paths: Sequence[Path], options: LabelOptions, protocol: Protocol, report: Report) -> list[Dataset]:
    """Each is named after its file, and after its folder too where the files' names are alike."""
    paths = [path.absolute() for path in paths]
    names = [path.stem for path in paths]
    if len(set(names)) < len(names):
        names = [f"{path.parent.name}/{path.stem}" for path in paths]
    if len(set(names)) < len(names):
        raise UsageError("Two data sets have the same folder and file name. Give each once, or rename one.")
    datasets = []
    for name, path in zip(names, paths, strict=True):
        labelled = read_labelled_set(path, options, report)
        folds = make_folds(labelled.samples, protocol.folds, protocol.seed)
        datasets.append(Dataset(name, len(labelled.classes), folds))
    return datasets


def run_study(
    datasets: Sequence[Dataset],
    sources: Sequence[BackboneSource],
    configurations: Sequence[str],
    protocol: Protocol,
    out: Path,
    report: Report,
) -> dict[str, pd.DataFrame]:
    """The tables by name, each also saved in `out`."""
    # All are loaded first: a wrong name should not show after hours of trials.
    backbones = {workload_name(source.name): _load(source, protocol.seed) for source in sources}
    sizes = {name: measure_size(backbone, protocol.tuned_stages) for name, backbone in backbones.items()}
    settings = asdict(protocol) | {
        "pretrained": all(source.pretrained for source in sources),
        "side_px": {name: backbone.input.side_px for name, backbone in backbones.items()},
    }
    trials: list[Trial] = []
    for name in list(backbones):
        trials += run_trials(name, backbones.pop(name), datasets, configurations, protocol, report)
    trial_table = tables.trial_table(trials)
    results = {
        "trials": trial_table,
        "accuracy": tables.accuracy_table(trial_table, successful_only=protocol.oversample),
        "ranks": tables.rank_table(trial_table),
        "costs": tables.cost_table(trials, sizes),
    }
    (out / "latency.csv").unlink(missing_ok=True)  # an earlier study's, under --force
    write_file(out / "study.json", json.dumps(settings, indent=2))
    for name, table in results.items():
        save_table(table, out / f"{name}.csv")
    write_file(out / "ranks.png", rank_plot(results["ranks"]))
    return results


def save_table(table: pd.DataFrame, path: Path) -> None:
    write_csv(path, list(table.columns), table.itertuples(index=False))


def _load(source: BackboneSource, seed: int) -> Backbone:
    torch.manual_seed(seed)
    return load_backbone(source)
