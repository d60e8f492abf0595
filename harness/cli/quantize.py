"""`harness quantize`"""

from pathlib import Path
from typing import Any

import click

from harness.cli import options
from harness.cli.output import print_json, print_table


@click.command("quantize")
@options.workloads
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="quantized",
    help="The folder to write to.",
    show_default=True,
)
@click.option("--force", is_flag=True, help="Replace files there that differ.")
@options.as_json
def command(out: Path, force: bool, as_json: bool, **chosen: Any) -> None:
    """Make fp16 and int8 variants of fp32 models.

    By default it makes those under the workload's `quantize`, or else fp16, int8, int8-dynamic and
    int8-weights. int8 is calibrated on the workload's images.

    \b
    Example:
      harness quantize model.tflite --images photos --mean 127.5 --std 127.5
    """
    from harness.cli.progress import Terminal
    from harness.commands.quantize import write_quantized

    with Terminal() as terminal:
        products = write_quantized(options.workspace(), options.selection(chosen), out, terminal, force=force)
    if as_json:
        print_json([product._asdict() for product in products])
        return
    rows = [
        [
            *(each.workload, each.precision, f"{each.size_bytes / 1e6:.3g}", f"{each.size_ratio:.0%}"),
            "" if each.agreement is None else f"{each.agreement:.1%}",
            ", ".join(map(str, each.files)),
        ]
        for each in products
    ]
    title = (
        "Agreement with fp32 is on this machine and the calibration inputs; `harness evaluate` measures it on a board"
    )
    print_table(title, ["workload", "precision", "MB", "of fp32", "agreement", "files"], rows)
