"""`evaluate` and `predict`: every variant's answers on every target."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from harness.analysis import scoring
from harness.boards.fleet import Board, Fleet
from harness.commands.steps.answers import Answers
from harness.commands.steps.output_check import fail_wrong_outputs
from harness.commands.steps.recording import Recording, plan_cell
from harness.commands.steps.timing import PlannedCell
from harness.errors import MeasureError
from harness.files import Folder, write_csv
from harness.observer import Observer
from harness.pipelines.base import Row
from harness.plan.evaluation import prepare_for_predictions, prepare_for_scores
from harness.plan.variants import Variant
from harness.render.predictions import PREDICTION_COLUMNS, prediction_row
from harness.store.layout import (
    ACCURACY_FILE,
    ANSWERS_FOLDER,
    OUTPUTS_FOLDER,
    PREDICTIONS_FILE,
    RANKING_FILE,
    inner_path,
)
from harness.store.record import CellKey, CellRecord
from harness.store.run import Run
from harness.workspace.folder import Workspace
from harness.workspace.reading import read_flag
from harness.workspace.references import Name
from harness.workspace.selection import read_selection, select_workloads


@dataclass
class Evaluation:
    run: Run
    cells: list[PlannedCell]
    answers: dict[CellKey, Answers] = field(default_factory=dict)
    scores: dict[CellKey, dict[str, list[Row]]] = field(default_factory=dict)  # rows by file name
    pictures: int = 0

    def rows(self, file_name: str) -> list[Row]:
        keys = [cell.key for cell, _ in self.cells if cell.key in self.scores]
        return [key._asdict() | row for key in keys for row in self.scores[key].get(file_name, ())]

    def predictions(self) -> Iterator[Row]:
        for cell, variant in self.cells:
            labels = variant.inputs.labels
            classes = labels.classes if labels else variant.classes or ()
            for position, answer in enumerate(self.answers.get(cell.key, ())):
                row = prediction_row(answer, classes) | cell.key._asdict()
                row["label"] = classes[labels.items[position].label] if labels else None
                yield {name: row.get(name) for name in PREDICTION_COLUMNS}


def evaluate(workspace: Workspace, observer: Observer, *, out: Folder | None = None, **options: Any) -> Evaluation:
    return _answer(workspace, observer, "evaluate", out, options)


def predict(
    workspace: Workspace, observer: Observer, *, no_pictures: bool = False, out: Folder | None = None, **options: Any
) -> Evaluation:
    from harness.render.pictures import write_pictures

    done = _answer(workspace, observer, "predict", out, options)
    for cell, variant in () if read_flag(no_pictures, "no_pictures") else done.cells:
        done.pictures += write_pictures(done.run.folder, cell.key, variant, done.answers.get(cell.key, ()))
    return done


def _answer(
    workspace: Workspace, observer: Observer, kind: str, out: Folder | None, options: dict[str, Any]
) -> Evaluation:
    selection, scored = read_selection(options), kind == "evaluate"
    fleet = Fleet(workspace.targets(selection.targets), observer)
    workloads, references = select_workloads(workspace, selection), dict[str, Name]()
    if scored:
        variants, references = prepare_for_scores(workloads, observer, selection.max_inputs)
    else:
        variants = prepare_for_predictions(workloads, observer, selection.max_inputs)
    cells = [(plan_cell(target.name, variant, None), variant) for target in fleet.targets for variant in variants]
    recording = Recording.create(workspace, out, kind, {"selection": selection}, [cell for cell, _ in cells])
    evaluation = Evaluation(recording.run, cells)

    def work(board: Board) -> None:
        own = {number: each for number, each in enumerate(cells, 1) if each[0].target == board.target.name}
        observer.expect(board.target.name, sum(cell.input_count for cell, _ in own.values()))
        fail_wrong_outputs(board, list(own.values()))
        runnable = [each for each in own.items() if not each[1][0].error]
        for number, (cell, variant) in sorted(runnable, key=lambda each: each[1][0].key[1:] not in references.values()):
            cell.answers_file = f"{ANSWERS_FOLDER}/{number}.jsonl"
            outputs_folder = None if scored else OUTPUTS_FOLDER / inner_path(cell.key)
            answers = evaluation.answers[cell.key] = Answers(recording.run.folder / cell.answers_file, outputs_folder)
            try:
                answers.collect(board, variant)
                if scored:
                    _score(evaluation, cell, variant, CellKey(cell.target, *references[cell.workload]))
                cell.finished, cell.inference_s = True, answers.inference_s
            except MeasureError as error:
                cell.error = str(error)
            recording.save()

    try:
        recording.on_targets(fleet, variants, work)
    finally:
        _write_tables(evaluation)
    return evaluation


def _score(evaluation: Evaluation, cell: CellRecord, variant: Variant, reference: CellKey) -> None:
    """A reference is scored before the cells that are compared with it."""
    expected = evaluation.answers[reference] if reference in evaluation.scores else None
    tables = scoring.score(variant, evaluation.answers[cell.key], expected)
    name = reference.precision if reference.workload == cell.workload else f"{reference.workload} {reference.precision}"
    for row in tables[ACCURACY_FILE]:
        row["reference"] = name if "agreement" in row else None
    evaluation.scores[cell.key] = tables


def _write_tables(evaluation: Evaluation) -> None:
    names = {name for files in list(evaluation.scores.values()) for name in files}
    tables = {name: evaluation.rows(name) for name in names}
    tables[RANKING_FILE] = scoring.ranking_rows(tables.get(ACCURACY_FILE, []))
    for name, rows in (each for each in tables.items() if each[1]):
        columns = scoring.ACCURACY_COLUMNS if name == ACCURACY_FILE else list(rows[0])
        write_csv(evaluation.run.folder / name, columns, (map(row.get, columns) for row in rows))
    write_csv(evaluation.run.folder / PREDICTIONS_FILE, PREDICTION_COLUMNS, map(dict.values, evaluation.predictions()))
