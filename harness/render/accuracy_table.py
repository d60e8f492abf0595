"""An evaluation's scores, as tables to read."""

from harness.files import unescape_text
from harness.render.tables import Table
from harness.store.csv_log import read_rows
from harness.store.layout import ACCURACY_FILE, CLASSES_FILE, CONFUSION_FILE
from harness.store.record import CellKey
from harness.store.run import Run

_SHARES = ("accuracy", "top5", "class_precision", "recall", "f1", "map_50_95", "map_75", "map_50")
_WITH_INTERVALS = ("accuracy", "map_50_95", "agreement")
_MATRIX_CLASSES = 12
_MATRIX_NAME_CHARS = 12
_WEAKEST_CLASSES = 5


def accuracy_table(run: Run) -> Table:
    """With the columns that hold something."""
    rows = list(read_rows(run.folder / ACCURACY_FILE))
    counts, shares = (
        [name for name in names if any(row.get(name) for _, row in rows)]
        for names in (("n", "boxes"), (*_SHARES, "agreement", "output_error"))
    )
    references = dict.fromkeys(reference_name(row) for _, row in rows if row["agreement"])
    lines = [
        [
            *(key.workload, key.target, key.precision, row["method"], f"{float(row['model_mb']):.3g}"),
            *(row[name] for name in counts),
            *(_percent(row, name) for name in shares),
            *[reference_name(row) if row["agreement"] else ""] * (len(references) > 1),
        ]
        for key, row in rows
    ]
    against = "".join(f" with {name}" for name in references) if len(references) == 1 else ""
    header = [
        "workload",
        "device",
        "precision",
        "method",
        "MB",
        *counts,
        *shares,
        *["reference"] * (len(references) > 1),
    ]
    return Table(
        f"Accuracy{f', and agreement{against},' if references else ''} in percent (95% interval)", header, lines
    )


def reference_name(row: dict[str, str]) -> str:
    """Evaluations that do not name it compared with fp32."""
    return unescape_text(row.get("reference") or "fp32")


def class_tables(run: Run) -> list[Table]:
    """A confusion matrix for each cell that has few classes, and the weakest classes of the others."""
    confusions: dict[CellKey, dict[tuple[str, str], int]] = {}
    for key, row in read_rows(run.folder / CONFUSION_FILE):
        pair, counts = (unescape_text(row["label"]), unescape_text(row["prediction"])), confusions.setdefault(key, {})
        counts[pair] = counts.get(pair, 0) + int(row["count"])
    matrices = {key: table for key, counts in confusions.items() if (table := _matrix(key, counts))}
    recalls: dict[CellKey, list[tuple[float, int, str]]] = {}
    for key, row in read_rows(run.folder / CLASSES_FILE):
        if key in confusions and key not in matrices:
            recalls.setdefault(key, []).append((float(row["recall"]), -int(row["n"]), unescape_text(row["class"])))
    lines = [
        [key.workload, key.target, key.precision, name[:40], str(-count), f"{recall * 100:.1f}"]
        for key, classes in recalls.items()
        for recall, count, name in sorted(classes)[:_WEAKEST_CLASSES]
    ]
    header = ["workload", "device", "precision", "class", "n", "recall"]
    weakest = Table(f"The classes of the lowest recall, in percent (all are in {CLASSES_FILE})", header, lines)
    return [*matrices.values(), *[weakest] * bool(lines)]


def _matrix(key: CellKey, counts: dict[tuple[str, str], int]) -> Table | None:
    labels = list(dict.fromkeys(label for label, _ in counts))
    answers = list(dict.fromkeys([*labels, *(said for _, said in counts)]))
    if len(answers) > _MATRIX_CLASSES:
        return None
    rows = []
    for label in labels:
        row = [counts.get((label, said), 0) for said in answers]
        rows.append([label[: 2 * _MATRIX_NAME_CHARS], *map(str, row), f"{row[answers.index(label)] / sum(row):.1%}"])
    header = ["label", *(name[:_MATRIX_NAME_CHARS] for name in answers), "recall"]
    return Table(f"What {key} answered for each label", header, rows)


def _percent(row: dict[str, str], name: str) -> str:
    if not row[name]:
        return ""
    text = f"{float(row[name]) * 100:.1f}"
    if name in _WITH_INTERVALS and row[name + "_low"]:
        text += f" ({float(row[name + '_low']) * 100:.1f}-{float(row[name + '_high']) * 100:.1f})"
    return text
