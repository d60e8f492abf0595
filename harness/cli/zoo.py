"""`harness zoo`: list the papers' networks, or export one."""

from pathlib import Path

import click

from harness.cli.options import all_of
from harness.cli.output import print_table, say
from harness.render.terminal import plain

FOLDER = click.Path(file_okay=False, path_type=Path)
EXISTING = click.Path(exists=True, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
SIDE_PX = click.IntRange(64, 2048)


def show_progress(text: str) -> None:
    click.echo(plain(text), err=True)


# How a network is loaded; `train` and `study` share these.
source_options = all_of(
    click.option("--weights", type=EXISTING_FOLDER, help="Read pretrained weights from this folder."),
    click.option("--untrained", is_flag=True, help="Use random weights in place of pretrained ones."),
    click.option("--size", type=SIDE_PX, help="Input side in pixels.  [default: the network's own]"),
)


@click.command("zoo")
@click.argument("name", required=False)
@source_options
@click.option("--out", type=FOLDER, default="models", show_default=True, help="Folder for the workload.")
@click.option("--force", is_flag=True, help="Replace a workload of the same name.")
def command(name: str | None, weights: Path | None, untrained: bool, size: int | None, out: Path, force: bool) -> None:
    """List the papers' networks, or export one as a workload.

    NAME is a listed network or any timm name. --untrained is for latency alone, and the results say so.

    \b
    Examples:
      harness zoo
      harness zoo resnet-50 && harness run --model resnet-50
      harness zoo polarity --untrained
    """
    from harness.training.catalog import CATALOG
    from harness.training.extra import require_train_extra

    require_train_extra("zoo")
    if name is None:
        rows = [
            [
                key,
                *(f"{size:g}" if size else "" for size in (each.parameters_millions, each.macs_billions)),
                each.origin,
            ]
            for key, each in CATALOG.items()
        ]
        header = ["name", "parameters (M)", "multiply-adds (G)", "weights"]
        print_table("Networks, with their sizes in the papers", header, rows)
        say("Any timm name works too. Export one with: harness zoo NAME")
        return

    from harness.training.networks.backbones import BackboneSource
    from harness.training.zoo import export_workload

    path = export_workload(BackboneSource(name, not untrained, weights, size), out, show_progress, force=force)
    say(f"Wrote {path}. Measure it with: harness run --model {path.stem}")
