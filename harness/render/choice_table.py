"""Which model to ship: accuracy beside cost, for all that were scored on one device and the same labels."""

from harness.analysis.choice import Choice, beaten_by, choice_of
from harness.render.tables import Table, mean_and_std, rounded
from harness.store.archive import Scored
from harness.store.record import CellKey

_TITLES = {"accuracy": "accuracy %", "map_50_95": "mAP 50-95", "map_50": "mAP 50"}


def choice_table(group: list[Scored]) -> Table:
    """Most accurate first. Evaluations from before mAP 50-95 are in groups of their own."""
    metric = next(name for name in _TITLES if all(each.row.get(name) for each in group))
    choices = sorted((choice_of(each, metric) for each in group), key=lambda each: -each.score)
    winners, cell = beaten_by(choices), group[0].cell
    rows = [
        [
            *(each.key.workload, each.key.precision, f"{each.score * 100:.1f}", *_costs(each), f"{each.size_mb:.3g}"),
            _verdict(each, winners.get(each.key)),
        ]
        for each in choices
    ]
    header = ["workload", "precision", _TITLES[metric], "ms (std)", "FPS", "peak MB", "file MB", "beaten by"]
    return Table(
        f"Which to ship on {cell.target}, scored on {cell.input_count} labelled inputs (* none beats it)", header, rows
    )


def _costs(choice: Choice) -> list[str]:
    if not (timing := choice.timing):
        return ["", "", ""]
    return [mean_and_std(timing.mean_ms, timing.std_ms), rounded(1000 / timing.mean_ms), rounded(timing.peak_rss_mb)]


def _verdict(choice: Choice, winner: CellKey | None) -> str:
    if not winner:
        return "*" if choice.timing else "not timed"
    return winner.precision if winner.workload == choice.key.workload else f"{winner.workload} {winner.precision}"
