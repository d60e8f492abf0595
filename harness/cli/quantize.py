"""`harness quantize`"""

from typing import Any

import click

from harness.cli import options
from harness.cli.output import print_json, print_table


@click.command("quantize")
@options.workloads
@click.option("--out", type=click.Path(file_okay=False), help="The folder; quantized/ by default.")
@click.option("--force", is_flag=True, help="Replace files there that differ.")
@options.as_json
def command(as_json: bool, **chosen: Any) -> None:
    """Make fp16 and int8 variants of fp32 models.

    By default it makes those under the workload's `quantize`, or else fp16, int8, int8-dynamic and
    int8-weights. int8 is calibrated on the workload's images.

    \b
    Example:
      harness quantize model.tflite --images photos --mean 127.5 --std 127.5
    """
    from harness.commands.quantize import quantize

    products = options.call(quantize, **chosen)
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
