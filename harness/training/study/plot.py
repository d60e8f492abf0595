"""The survey's consistency plot."""

import io

import pandas as pd
from matplotlib.figure import Figure


def rank_plot(ranks: pd.DataFrame) -> bytes:
    """A PNG with one panel for each configuration."""
    panels = ranks.groupby("configuration", sort=False)
    height_inches = 1.2 + 0.4 * ranks["backbone"].nunique()
    figure = Figure(figsize=(2 + 3 * len(panels), height_inches), layout="constrained")
    row = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (configuration, panel) in zip(row, panels, strict=True):
        axes.bar_label(axes.barh(panel["backbone"], panel["rank_sum"]), padding=2)
        axes.set(title=configuration, xlabel="sum of ranks (lower is better)")
        axes.margins(x=0.15)
    row[0].invert_yaxis()
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=120)
    return buffer.getvalue()
