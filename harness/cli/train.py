"""`harness train`: from labelled images to a workload."""

import math
from pathlib import Path
from typing import Any

import click

from harness.cli.output import print_table, say
from harness.cli.zoo import EXISTING, EXISTING_FOLDER, FOLDER, SIDE_PX, show_progress, source_options

POSITIVE = click.IntRange(min=1)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _class_names(_context: click.Context, _option: click.Parameter, text: str | None) -> tuple[str, ...] | None:
    from harness.workspace.selection import read_selection

    return read_selection({"classes": text}).classes


classes_option = click.option(
    "--classes", metavar="FILE|A,B", callback=_class_names, help="The class names in order, negative first."
)
raters_option = click.option(
    "--raters",
    type=click.Choice(["all", "majority"]),
    default="all",
    help="Who must agree, in an MVSA label file.",
)
seed_option = click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Of splits and weights.")
tune_stages_option = click.option(
    "--tune-stages",
    type=click.IntRange(min=0),
    help="Tune only a classifier's last N stages; 0 trains its head alone.  [default: all]",
)


def with_error(value: float | None, error: float | None, number_format: str) -> str:
    """As `0.77 (0.05)`. What is unknown, None or NaN, is left out."""
    shown = ["" if each is None or math.isnan(each) else format(each, number_format) for each in (value, error)]
    return f"{shown[0]} ({shown[1]})" if all(shown) else shown[0]


@click.command("train", context_settings={"show_default": True})
@click.argument("name")
@click.option("--boxes", type=EXISTING_FILE, multiple=True, help="COCO-form boxes; repeat it to tune on sets in turn.")
@click.option("--labels", type=EXISTING, help="A label file, or a folder of class folders.")
@click.option("--images", type=EXISTING_FOLDER, help="Where the label file's images are.")
@classes_option
@raters_option
@click.option("--only", type=click.Choice(["detector", "image", "patch"]), help="Train one network alone.")
@click.option("--detector", type=EXISTING_FILE, help="With --only patch: the workload whose detector gives the crops.")
@click.option("--folds", type=click.IntRange(min=2), help="Write one workload for each fold.  [default: hold out 10%]")
@click.option("--backbone", default="mobilenet-v1", help="A name from `harness zoo`, or any timm name.")
@source_options
@click.option("--epochs", type=POSITIVE, default=10, help="At most, for each classifier.")
@tune_stages_option
@click.option("--views", type=POSITIVE, default=4, help="Augmented views of an image, where stages are frozen.")
@click.option("--detector-backbone", help="[default: --backbone]")
@click.option("--detector-size", type=SIDE_PX, default=300, help="The detector's input side in pixels.")
@click.option("--detector-epochs", type=POSITIVE, default=30, help="For each box set.")
@click.option("--detector-tune-stages", type=POSITIVE, help="As --tune-stages.  [default: all]")
@click.option("--detector-views", type=POSITIVE, default=6, help="As --views.")
@click.option("--batch-size", type=click.IntRange(min=2), default=16, help="Images in a training step.")
@seed_option
@click.option("--about", help="Text that goes into the workload's results.")
@click.option("--out", type=FOLDER, default="models", help="Folder for the workload.")
@click.option("--force", is_flag=True, help="Replace a workload of the same name.")
def command(**given: Any) -> None:
    """Train the paper's networks, and export them as the workload NAME.

    --boxes alone makes a detector, --labels alone a classifier, and both the polarity pipeline.
    To resume after an interruption, repeat the command.

    \b
    Examples:
      harness train mood --boxes salient.json --labels labels.csv
      harness train pets --labels photos/ --backbone resnet-50 --tune-stages 0
      harness train crops --only patch --labels labels.csv --detector models/ssd.toml
    """
    from harness.training.extra import require_train_extra

    require_train_extra("train")

    from harness.training.networks.backbones import BackboneSource
    from harness.training.plan import Plan
    from harness.training.recipe import Recipe
    from harness.training.samples import LabelOptions
    from harness.training.train import train_workloads

    def recipe(prefix: str) -> Recipe:
        backbone = given[f"{prefix}backbone"] or given["backbone"]
        source = BackboneSource(backbone, not given["untrained"], given["weights"], given[f"{prefix}size"])
        epochs, stages, views = (given[prefix + key] for key in ("epochs", "tune_stages", "views"))
        return Recipe(source, epochs, stages, views, given["batch_size"], given["seed"])

    plan = Plan(
        detector=recipe("detector_"),
        classifier=recipe(""),
        box_sets=given["boxes"],
        label_options=LabelOptions(given["images"], given["classes"], given["raters"]),
        detector_workload=given["detector"],
        **{key: given[key] for key in ("name", "out", "labels", "only", "folds", "about", "force")},
    )
    trained = list(train_workloads(plan, show_progress))
    rows = [
        [each.workload.stem, path, *map(str, (score.images, score.true_boxes, score.found_boxes))]
        + [with_error(one.value, one.standard_error, ".2f") for one in (score.map_50, score.map_75)]
        for each in trained
        for path, score in each.detector_scores.items()
    ]
    if rows:
        header = ["workload", "set", "images", "boxes", "found", "mAP 0.5", "mAP 0.75"]
        print_table("The exported detector on held-out images (standard error)", header, rows)
    for each in trained:
        say(f"Wrote {each.workload}")
    models = " ".join(f"--model {each.workload.stem}" for each in trained)
    say(f"Measure held-out accuracy with: harness evaluate {models}")
