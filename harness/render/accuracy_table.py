"""An evaluation's accuracy.csv, as a table to read."""

from harness.render.tables import Table
from harness.store.csv_log import read_rows
from harness.store.layout import ACCURACY_FILE
from harness.store.run import Run

_SHARES = ("accuracy", "class_precision", "recall", "f1", "map_75", "map_50", "agreement", "output_error")


def accuracy_table(run: Run) -> Table:
    """With the columns that hold something."""
    rows = list(read_rows(run.folder / ACCURACY_FILE))
    counts, shares = (
        [name for name in names if any(row[name] for _, row in rows)] for names in (("n", "boxes"), _SHARES)
    )
    lines = [
        [
            *(key.workload, key.target, key.precision, row["method"], f"{float(row['model_mb']):.3g}"),
            *(row[name] for name in counts),
            *(_percent(row, name) for name in shares),
        ]
        for key, row in rows
    ]
    title = "Accuracy, and agreement with fp32, in percent (95% interval)"
    return Table(title, ["workload", "device", "precision", "method", "MB", *counts, *shares], lines)


def _percent(row: dict[str, str], name: str) -> str:
    if not row[name]:
        return ""
    text = f"{float(row[name]) * 100:.1f}"
    if name in ("accuracy", "agreement"):
        text += f" ({float(row[name + '_low']) * 100:.1f}-{float(row[name + '_high']) * 100:.1f})"
    return text
